"""An exported file is loaded back and compared with its checkpoint."""

from pathlib import Path

import numpy as np

from mindreid.config import Config
from mindreid.device import chips
from mindreid.embedding.embedder import open_graph
from mindreid.errors import RunError
from mindreid.storage.exported import ExportedModel
from mindreid.storage.model import SavedModel

CHECKED_BATCH_SIZES = (1, 2, 7)
_PROBES = max(CHECKED_BATCH_SIZES)


def probe_images(count: int, height: int, width: int) -> np.ndarray:
    """The images are coloured blocks under noise, so that each has an embedding of its own."""
    rng = np.random.default_rng(0)
    blocks = rng.integers(0, 224, (count, 4, 2, 3))
    images = blocks[:, np.arange(height) * 4 // height][:, :, np.arange(width) * 2 // width]
    return (images + rng.integers(0, 32, images.shape)).astype(np.uint8)


def probe_inputs(config: Config) -> list[np.ndarray]:
    """The inputs are images. A model with two stems is also told which of them are infrared."""
    images, infrared = probe_images(_PROBES, *config.data.image_size), np.arange(_PROBES, dtype=np.uint8) % 2
    return [images, infrared] if config.model.modality_stems else [images]


def check_export(path: Path, model: SavedModel) -> float:
    """This returns the largest distance between two embeddings, or raises if it is more than rounding."""
    exported, inputs = ExportedModel.read(path), probe_inputs(model.config)
    graph, expected = open_graph(exported), open_graph(model)(*inputs)
    tolerance = 1e-3 if chips.current_target() == "CPU" else 2e-2  # matrix units round to 11 bits
    fixed, distances = exported.signature.batch_size, []
    for size in [fixed] if fixed else CHECKED_BATCH_SIZES:
        # Each size starts at another image, and a fixed batch of one sees both modalities.
        for first in (0, 1) if fixed else [size]:
            rows = (first + np.arange(size)) % _PROBES
            found = graph(*(values[rows] for values in inputs))
            is_alike = found.shape == expected[rows].shape
            distances.append(np.linalg.norm(found - expected[rows], axis=1).max() if is_alike else np.inf)
            if not distances[-1] <= tolerance:
                raise RunError(
                    f"In a batch of {size}, the export's embeddings lie up to {distances[-1]:.1e} from "
                    f"the checkpoint's, and {tolerance:g} is allowed. No file was written."
                )
    return float(max(distances))
