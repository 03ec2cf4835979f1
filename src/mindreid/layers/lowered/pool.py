"""Pooling at stride 2, one axis at a time."""

from functools import cache

import numpy as np
from mindspore import Tensor, nn, ops
from mindspore.ops.auto_generate import ReluGrad

from mindreid.layers.lowered.rows import (
    PADDING,
    Table,
    add,
    inverse_tables,
    multiply,
    reshape,
    subtract,
    table,
    take,
    take_back,
    windows,
)

_maximum, _where_positive = ops.Maximum(), ReluGrad()


@cache
def _cached_tables(length: int, ceil: bool) -> tuple[tuple[Table, ...], tuple[Table, ...]]:
    # Repeating the edge gives the same maximum as padding with minus infinity.
    taps = np.clip(np.arange(int(ceil), length, 2) + np.array([[-1], [0], [1]]), 0, length - 1)
    return tuple(table(tap, length) for tap in taps), inverse_tables(taps, length)


@ops.constexpr
def _tables(length: int, ceil: bool) -> tuple[tuple[Table, ...], tuple[Table, ...]]:
    return _cached_tables(length, ceil)


class _MaxOfThree(nn.Cell):
    """Pools the middle axis of [B, L, C]. As in the native operator, the first of equal values wins."""

    def __init__(self, ceil: bool) -> None:
        super().__init__()
        self.ceil = ceil

    def construct(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        taps = _tables(x.shape[1], self.ceil)[0]
        first = take(x, taps[0])
        best_of_two = _maximum(first, take(x, taps[1]))
        return _maximum(best_of_two, take(x, taps[2])), best_of_two, first

    def bprop(self, x: Tensor, out: tuple[Tensor, ...], dout: tuple[Tensor, ...]) -> tuple[Tensor]:
        best, best_of_two, first = out
        to_third = _where_positive(dout[0], subtract(best, best_of_two))
        to_others = subtract(dout[0], to_third)
        to_second = _where_positive(to_others, subtract(best_of_two, first))
        parts = subtract(to_others, to_second), to_second, to_third
        return (take_back(parts, _tables(x.shape[1], self.ceil)[1]),)


class MaxPool(nn.Cell):
    def __init__(self, relu: bool, ceil: bool) -> None:
        super().__init__()
        self.pool, self.relu = _MaxOfThree(ceil), relu

    def construct(self, x: Tensor) -> Tensor:
        batch, height, width, channels = x.shape
        across = self.pool(reshape(x, (-1, width, channels)))[0]
        down = self.pool(reshape(across, (batch, height, -1)))[0]
        y = reshape(down, (batch, down.shape[1], -1, channels))
        return ops.relu(y) if self.relu else y  # the same as before pooling, on a quarter of the values


@cache
def _cached_corners(height: int, width: int) -> tuple[tuple[Table, ...], Table]:
    pixels = height * width
    corners = np.moveaxis(windows(np.arange(pixels).reshape(height, width), 2, 2, 0, 0), 2, 0)
    owners = np.full(pixels, PADDING)
    owners[corners.reshape(4, -1)] = np.arange(corners[0].size)
    return tuple(table(corner, pixels) for corner in corners), table(owners, corners[0].size)


@ops.constexpr
def _corners(shape: tuple[int, ...]) -> tuple[tuple[Table, ...], Table]:
    """The pixels at each corner of the 2x2 blocks, and each pixel's block."""
    return _cached_corners(shape[1], shape[2])


class Halve(nn.Cell):
    def construct(self, x: Tensor) -> Tensor:
        batch, height, width, channels = x.shape
        pixels, corners = reshape(x, (batch, -1, channels)), _corners(x.shape)[0]
        top, bottom = [
            add(take(pixels, corners[first]), take(pixels, corners[first + 1])) for first in (0, 2)
        ]
        return reshape(multiply(add(top, bottom), 0.25), (batch, height // 2, width // 2, channels))

    def bprop(self, x: Tensor, out: Tensor, dout: Tensor) -> tuple[Tensor]:
        shares = reshape(multiply(dout, 0.25), (x.shape[0], -1, x.shape[3]))
        return (reshape(take_back((shares,), (_corners(x.shape)[1],)), x.shape),)
