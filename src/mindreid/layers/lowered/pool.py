"""3x3 max pooling at stride 2, one axis at a time."""

from functools import cache

import numpy as np
from mindspore import Tensor, nn, ops
from mindspore.ops.auto_generate import ReluGrad

from mindreid.layers.lowered.rows import Table, inverse_tables, reshape, subtract, table, take, take_back

_maximum, _where_positive = ops.Maximum(), ReluGrad()


@cache
def _cached_tables(length: int) -> tuple[tuple[Table, ...], tuple[Table, ...]]:
    # Repeating the edge gives the same maximum as padding with minus infinity.
    taps = np.clip(np.arange(0, length, 2) + np.array([[-1], [0], [1]]), 0, length - 1)
    return tuple(table(tap, length) for tap in taps), inverse_tables(taps, length)


@ops.constexpr
def _tables(length: int) -> tuple[tuple[Table, ...], tuple[Table, ...]]:
    return _cached_tables(length)


class _MaxOfThree(nn.Cell):
    """Pools the middle axis of [B, L, C]. As in the native operator, the first of equal values wins."""

    def construct(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        taps = _tables(x.shape[1])[0]
        first = take(x, taps[0])
        best_of_two = _maximum(first, take(x, taps[1]))
        return _maximum(best_of_two, take(x, taps[2])), best_of_two, first

    def bprop(self, x: Tensor, out: tuple[Tensor, ...], dout: tuple[Tensor, ...]) -> tuple[Tensor]:
        best, best_of_two, first = out
        to_third = _where_positive(dout[0], subtract(best, best_of_two))
        to_others = subtract(dout[0], to_third)
        to_second = _where_positive(to_others, subtract(best_of_two, first))
        return (take_back((subtract(to_others, to_second), to_second, to_third), _tables(x.shape[1])[1]),)


class MaxPool(nn.Cell):
    def __init__(self) -> None:
        super().__init__()
        self.pool = _MaxOfThree()

    def construct(self, x: Tensor) -> Tensor:
        batch, height, width, channels = x.shape
        across = self.pool(reshape(x, (-1, width, channels)))[0]
        down = self.pool(reshape(across, (batch, height, -1)))[0]
        return reshape(down, (batch, down.shape[1], -1, channels))
