"""Any convolution as one MatMul over gathered windows."""

from functools import cache

import numpy as np
from mindspore import Tensor, nn, ops

from mindreid.layers.lowered.rows import (
    Table,
    as_rows,
    inverse_tables,
    matmul,
    matmul_nt,
    reshape,
    sum_of_products,
    table,
    take,
    take_back,
    windows,
    with_channels,
)

_transpose = ops.Transpose()

Windows = tuple[Table, tuple[Table, ...], tuple[int, ...]]


@cache
def _cached_tables(height: int, width: int, size: int, stride: int, padding: int) -> Windows:
    pixels = height * width
    rows = windows(np.arange(pixels).reshape(height, width), size, stride, padding, padding)
    return table(rows, pixels), inverse_tables(rows, pixels), rows.shape[:2]


@ops.constexpr
def _tables(shape: tuple[int, ...], window: tuple[int, int, int]) -> Windows:
    """Pixels to windows, windows to pixels, and the output's height and width."""
    return _cached_tables(shape[1], shape[2], *window)


class Unfold(nn.Cell):
    """[N, H, W, C] to [N, H', W', size * size * C]."""

    def __init__(self, size: int, stride: int, padding: int) -> None:
        super().__init__()
        self.window = size, stride, padding

    def construct(self, x: Tensor) -> Tensor:
        tables = _tables(x.shape, self.window)
        rows = take(reshape(x, (x.shape[0], -1, x.shape[3])), tables[0])
        return reshape(rows, (x.shape[0], tables[2][0], tables[2][1], -1))

    def bprop(self, x: Tensor, out: Tensor, dout: Tensor) -> tuple[Tensor]:
        drows = reshape(dout, (x.shape[0], -1, x.shape[3]))
        return (reshape(take_back((drows,), _tables(x.shape, self.window)[1]), x.shape),)


class _Product(nn.Cell):
    def construct(self, x: Tensor, filters: Tensor) -> Tensor:
        return with_channels(matmul_nt(as_rows(x), filters), x)

    def bprop(self, x: Tensor, filters: Tensor, out: Tensor, dout: Tensor) -> tuple[Tensor, Tensor]:
        dy = as_rows(dout)
        return reshape(matmul(dy, filters), x.shape), sum_of_products(dy, as_rows(x))


class DirectConvolution(nn.Cell):
    def __init__(self, size: int, stride: int, padding: int) -> None:
        super().__init__()
        self.unfold = None if (size, stride) == (1, 1) else Unfold(size, stride, padding)
        self.pointwise, self.product = size == 1, _Product()

    def windows(self, x: Tensor) -> Tensor:
        return x if self.unfold is None else self.unfold(x)

    def arrange(self, weight: Tensor) -> Tensor:
        """OIHW to the filters that `apply_filters` takes."""
        return reshape(weight if self.pointwise else _transpose(weight, (0, 2, 3, 1)), (weight.shape[0], -1))

    def apply_filters(self, x: Tensor, filters: Tensor) -> Tensor:
        return self.product(self.windows(x), filters)

    def construct(self, x: Tensor, weight: Tensor) -> Tensor:
        return self.apply_filters(x, self.arrange(weight))
