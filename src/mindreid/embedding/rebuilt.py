"""Runs a checkpoint: the network is built from its recipe, in the form that suits the device."""

import math
from collections.abc import Sequence

import numpy as np
from mindspore import Tensor

from mindreid.checkpoint.model import SavedModel
from mindreid.config import Config
from mindreid.device import chips
from mindreid.device.session import Device, prefer_native_convolution
from mindreid.embedding.graphs import COMPILED_BATCH_SIZES
from mindreid.layers import LoweredLayers, NativeLayers
from mindreid.models.encoder import embedding_cell

_WEIGHTS_A_PIXEL = 32  # for each image in the batch


def _cpu_batch_sizes(model: SavedModel, config: Config) -> list[int]:
    """A small batch stays in the cache, but each batch reads all the weights. This balances the two."""
    weights_a_pixel = sum(array.size for array in model.weights.values()) / math.prod(config.data.image_size)
    largest = 2 ** round(math.log2(np.clip(weights_a_pixel / _WEIGHTS_A_PIXEL, 8, 64)))
    return [size for size in COMPILED_BATCH_SIZES if 2 * size < largest] + [largest]


class RebuiltGraph:
    def __init__(self, model: SavedModel, config: Config | None) -> None:
        lowered = Device(chips.current_target()).lowers(config or Config())
        if not lowered:
            prefer_native_convolution()
        recipe = model.config.model_copy(update={"data": (config or model.config).data})
        self._cell = embedding_cell(model.weights, recipe, LoweredLayers() if lowered else NativeLayers())
        self.dimensions: int = self._cell.encoder.width
        self.batch_sizes: Sequence[int] = _cpu_batch_sizes(model, recipe) if lowered else COMPILED_BATCH_SIZES

    def __call__(self, pixels: np.ndarray, *others: np.ndarray) -> np.ndarray:
        return self._cell.compile_and_run(*map(Tensor.from_numpy, (pixels, *others))).asnumpy().copy()
