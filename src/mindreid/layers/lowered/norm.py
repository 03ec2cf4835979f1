"""Batch normalisation of [rows, C] with the per-channel operations that are quickest on CPU."""

import math
from functools import cache

import mindspore as ms
import numpy as np
from mindspore import Tensor, ops

from mindreid.layers.lowered.rows import matmul, multiply, reshape, tile
from mindreid.layers.norm import Normalise

_LONGEST_SUM = 512


@cache
def _ones(count: int) -> Tensor:
    return Tensor(np.ones((1, count)), ms.float32)


@ops.constexpr
def _summing_stages(count: int) -> tuple[Tensor, ...]:
    """Rows of ones whose lengths multiply to `count`. One long float32 sum would lose two digits."""
    first = next(size for size in range(math.isqrt(count), 0, -1) if count % size == 0)
    sizes = (first, count // first) if count > _LONGEST_SUM else (count,)
    return tuple(_ones(size) for size in sizes)


class RowNormalise(Normalise):
    def total(self, x: Tensor) -> Tensor:
        for ones in _summing_stages(x.shape[0]):
            x = matmul(ones, reshape(x, (ones.shape[1], -1)))
        return reshape(x, (-1,))

    def scale(self, x: Tensor, factors: Tensor) -> Tensor:
        """A broadcasting Mul is slower, and keeps index tables of four times its output's size for good."""
        return multiply(x, tile(reshape(factors, (1, -1)), (x.shape[0], 1)))
