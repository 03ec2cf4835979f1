"""MindIR: uint8 NHWC RGB in at any batch size, unit-length embeddings out."""

import shutil
import tempfile
from pathlib import Path

import mindspore as ms
import numpy as np
from mindspore import Tensor, nn

from mindreid.checkpoint.model import SavedModel
from mindreid.device import chips
from mindreid.device.session import prefer_native_convolution
from mindreid.embedding.embedder import Embedder
from mindreid.errors import RunError
from mindreid.files import prepare_output, replacing
from mindreid.layers import NativeLayers
from mindreid.models.encoder import embedding_cell

CHECKED_BATCH_SIZES = (1, 3)


def probe_images(count: int, height: int, width: int) -> np.ndarray:
    """Coloured blocks under noise, so that each image has an embedding of its own."""
    rng = np.random.default_rng(0)
    blocks = rng.integers(0, 224, (count, 4, 2, 3))
    images = blocks[:, np.arange(height) * 4 // height][:, :, np.arange(width) * 2 // width]
    return (images + rng.integers(0, 32, images.shape)).astype(np.uint8)


def _check(path: Path, model: SavedModel) -> float:
    images = probe_images(sum(CHECKED_BATCH_SIZES), *model.config.data.image_size)
    graph = nn.GraphCell(ms.load(str(path)))
    batches = np.split(images, np.cumsum(CHECKED_BATCH_SIZES)[:-1])
    exported = np.concatenate([graph(Tensor(batch)).asnumpy().copy() for batch in batches])
    distance = float(np.linalg.norm(exported - Embedder(model)(images), axis=1).max())
    tolerance = 1e-3 if chips.current_target() == "CPU" else 2e-2  # matrix units round to 11 bits
    if not distance <= tolerance:
        raise RunError(
            f"The exported graph's embeddings lie up to {distance:.1e} from the checkpoint's, "
            f"and {tolerance:g} is allowed. No file was written."
        )
    return distance


def export_mindir(model: SavedModel, path: Path) -> float:
    """Writes `path` only if the file, loaded back, matches the checkpoint. Returns the largest distance."""
    prefer_native_convolution()
    any_batch = Tensor(shape=[None, *model.config.data.image_size, 3], dtype=ms.uint8)
    prepare_output(path)
    # MindSpore refuses a name with a space or a Chinese character, and makes its files read-only.
    with replacing(path) as draft, tempfile.TemporaryDirectory() as scratch:
        exported = Path(scratch, "model.mindir")
        ms.export(
            embedding_cell(model.weights, model.config, NativeLayers()),
            any_batch,
            file_name=str(exported),
            file_format="MINDIR",
        )
        distance = _check(exported, model)
        shutil.copyfile(exported, draft)
    return distance
