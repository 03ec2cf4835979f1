"""Embeds images with a trained model."""

import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import numpy as np
from mindspore import Tensor
from PIL import Image

from mindreid.checkpoint.model import SavedModel, load_model
from mindreid.config import Config
from mindreid.data.ahead import map_ahead
from mindreid.data.images import ImageSource, load_image
from mindreid.device import chips
from mindreid.device.session import Device, prefer_native_convolution
from mindreid.layers import Layers, LoweredLayers, NativeLayers
from mindreid.models.encoder import Embedding, Encoder
from mindreid.models.weights import load_arrays

_BATCH_SIZES = (1, 8, 64)  # each costs a compile


def embedding_cell(model: SavedModel, layers: Layers) -> Embedding:
    encoder = Encoder(model.config.model, layers)
    load_arrays(encoder.get_parameters(), model.weights, "The checkpoint does not fit its own recipe.")
    return Embedding(encoder)


class Embedder:
    """Turns paths, Pillow images or uint8 RGB arrays of any size into float32 [N, D] rows of unit length.

    It runs in float32 as a compiled graph, on MindSpore's current device.
    """

    def __init__(self, model: SavedModel, config: Config | None = None) -> None:
        self.config, self.step = config or model.config, model.step
        lowered = Device(chips.current_target()).lowers(config or Config())
        if not lowered:
            prefer_native_convolution()
        self._cell = embedding_cell(model, LoweredLayers() if lowered else NativeLayers())
        self.dimensions: int = self._cell.encoder.width

    @classmethod
    def load(cls, run_or_file: str | os.PathLike[str]) -> "Embedder":
        return cls(load_model(Path(run_or_file)))

    def batches(self, images: Sequence[ImageSource]) -> Iterator[np.ndarray]:
        """The embeddings, a batch at a time."""
        data = self.config.data
        size = next((size for size in _BATCH_SIZES if size >= len(images)), _BATCH_SIZES[-1])

        def load(first: int) -> np.ndarray:
            pixels = np.zeros((size, *data.image_size, 3), np.uint8)
            for row, image in enumerate(images[first : first + size]):
                pixels[row] = load_image(image, data)
            return pixels

        firsts = range(0, len(images), size)
        for first, pixels in zip(firsts, map_ahead(load, firsts, data.workers), strict=True):
            yield (
                self._cell.compile_and_run(Tensor.from_numpy(pixels)).asnumpy()[: len(images) - first].copy()
            )

    def __call__(self, images: Iterable[ImageSource] | ImageSource) -> np.ndarray:
        one_array = isinstance(images, np.ndarray) and images.dtype == np.uint8 and images.ndim < 4
        listed = (
            [images] if one_array or isinstance(images, str | os.PathLike | Image.Image) else list(images)
        )
        return np.concatenate([np.empty((0, self.dimensions), np.float32), *self.batches(listed)])  # type: ignore[arg-type]
