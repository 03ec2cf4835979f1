"""Any convolution as one MatMul over gathered windows."""

from functools import cache

import numpy as np
from mindspore import Tensor, nn, ops

from mindreid.layers.lowered.rows import (
    Table,
    as_rows,
    inverse_tables,
    matmul_nt,
    reshape,
    table,
    take,
    take_back,
    windows,
)

_transpose = ops.Transpose()


@cache
def _tables(height: int, width: int, size: int, stride: int) -> tuple[Table, tuple[Table, ...]]:
    pixels = height * width
    rows = windows(np.arange(pixels).reshape(height, width), size, stride, size // 2, size // 2)
    return table(rows, pixels), inverse_tables(rows, pixels)


@ops.constexpr
def _window_table(shape: tuple[int, ...], size: int, stride: int) -> Table:
    return _tables(shape[1], shape[2], size, stride)[0]


@ops.constexpr
def _inverse_table(shape: tuple[int, ...], size: int, stride: int) -> tuple[Table, ...]:
    return _tables(shape[1], shape[2], size, stride)[1]


class Unfold(nn.Cell):
    """[N, H, W, C] to [N, H', W', size * size * C], padded by half the window."""

    def __init__(self, size: int, stride: int) -> None:
        super().__init__()
        self.size, self.stride = size, stride

    def construct(self, x: Tensor) -> Tensor:
        batch, height, width, channels = x.shape
        rows = take(reshape(x, (batch, -1, channels)), _window_table(x.shape, self.size, self.stride))
        return reshape(rows, (batch, (height - 1) // self.stride + 1, (width - 1) // self.stride + 1, -1))

    def bprop(self, x: Tensor, out: Tensor, dout: Tensor) -> tuple[Tensor]:
        drows = reshape(dout, (x.shape[0], -1, x.shape[3]))
        return (reshape(take_back((drows,), _inverse_table(x.shape, self.size, self.stride)), x.shape),)


class DirectConvolution(nn.Cell):
    def __init__(self, size: int, stride: int) -> None:
        super().__init__()
        self.unfold = None if (size, stride) == (1, 1) else Unfold(size, stride)
        self.pointwise = size == 1

    def construct(self, x: Tensor, weight: Tensor) -> Tensor:
        outputs = weight.shape[0]
        if self.unfold is not None:
            x = self.unfold(x)
        if not self.pointwise:
            weight = _transpose(weight, (0, 2, 3, 1))
        batch, height, width = x.shape[:3]
        return reshape(matmul_nt(as_rows(x), reshape(weight, (outputs, -1))), (batch, height, width, outputs))
