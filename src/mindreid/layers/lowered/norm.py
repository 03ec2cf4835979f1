"""Batch normalisation of [rows, C] with the per-channel operations that are quickest on CPU."""

from functools import cache

import mindspore as ms
import numpy as np
from mindspore import Tensor, ops

from mindreid.layers.lowered.rows import matmul, multiply, reshape
from mindreid.layers.norm import Normalise


@cache
def _cached_ones(count: int) -> Tensor:
    return Tensor(np.ones((1, count)), ms.float32)


@ops.constexpr
def _ones(count: int) -> Tensor:
    return _cached_ones(count)


class RowNormalise(Normalise):
    def total(self, x: Tensor) -> Tensor:
        return reshape(matmul(_ones(x.shape[0]), x), (-1,))

    def scale(self, x: Tensor, factors: Tensor) -> Tensor:
        return multiply(x, factors)
