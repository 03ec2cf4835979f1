"""This module runs a checkpoint. It builds the network from the recipe, in the device's form."""

import math
from collections.abc import Sequence
from functools import cached_property, partial

import numpy as np
from mindspore import Tensor

from mindreid.config import Config
from mindreid.device import chips
from mindreid.device.session import Device, prefer_native_convolution
from mindreid.embedding.graphs import COMPILED_BATCH_SIZES
from mindreid.layers import LoweredLayers, NativeLayers
from mindreid.models.encoder import Embedding, embedding_cell
from mindreid.models.weights import arrays_of, load_arrays
from mindreid.storage.model import SavedModel

_WEIGHTS_A_PIXEL = 32  # for each image in the batch
_MOST_PIXELS = 2**19


def _cpu_batch_sizes(model: SavedModel, config: Config) -> list[int]:
    """A small batch stays in the cache, but each batch reads all the weights. This balances the two."""
    pixels = math.prod(config.data.image_size)
    balanced = sum(array.size for array in model.weights.values()) / pixels / _WEIGHTS_A_PIXEL
    most = np.clip(_MOST_PIXELS / pixels, 16, 64)  # more would gain nothing, and pad small inputs further
    largest = 2 ** round(math.log2(np.clip(balanced, 8, most)))
    return [size for size in COMPILED_BATCH_SIZES if 2 * size < largest] + [largest]


class CheckpointGraph:
    def __init__(self, model: SavedModel, config: Config | None) -> None:
        self._is_lowered = Device(chips.current_target()).lowers(
            (config or Config()).model_copy(update={"model": model.config.model})
        )
        if not self._is_lowered:
            prefer_native_convolution()
        recipe = model.config.model_copy(update={"data": (config or model.config).data})
        self._recipe, self._build = recipe, partial(embedding_cell, model.weights, recipe)
        self._cell = self._build(LoweredLayers() if self._is_lowered else NativeLayers())
        self.dimensions: int = self._cell.encoder.width
        self.batch_sizes: Sequence[int] = (
            _cpu_batch_sizes(model, recipe) if self._is_lowered else COMPILED_BATCH_SIZES
        )

    def load_weights(self, model: SavedModel) -> None:
        """Takes the weights of another model of the same recipe, and keeps the compiled graphs."""
        self._build = partial(embedding_cell, model.weights, self._recipe)
        fresh = self._build(LoweredLayers() if self._is_lowered else NativeLayers())  # with BatchNorm folded
        load_arrays(self._cell.get_parameters(), arrays_of(fresh.get_parameters()), "It is another network.")
        vars(self).pop("_cell_for_one", None)

    @cached_property
    def _cell_for_one(self) -> Embedding:
        return self._build(LoweredLayers(one_image=True)) if self._is_lowered else self._cell

    def __call__(self, pixels: np.ndarray, *others: np.ndarray) -> np.ndarray:
        cell = self._cell_for_one if len(pixels) == 1 else self._cell
        return cell.compile_and_run(*map(Tensor.from_numpy, (pixels, *others))).asnumpy().copy()
