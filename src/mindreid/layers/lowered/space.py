"""Sums and broadcasts over NHWC as matrix products, which are far quicker on CPU, as are their gradients."""

from mindspore import Tensor, nn

from mindreid.layers.lowered.rows import (
    add_bias,
    as_rows,
    batch_matmul,
    by_column,
    column_sums,
    matmul,
    multiply,
    ones,
    reshape,
)
from mindreid.layers.space import Space


class _Shift(nn.Cell):
    def construct(self, x: Tensor, bias: Tensor) -> Tensor:
        return reshape(add_bias(as_rows(x), bias), x.shape)

    def bprop(self, x: Tensor, bias: Tensor, out: Tensor, dout: Tensor) -> tuple[Tensor, Tensor]:
        return dout, column_sums(as_rows(dout))


class ChannelsLast(Space):
    def __init__(self) -> None:
        super().__init__(channel_axis=3, row_axis=1)
        self.add_bias = _Shift()

    def from_channels_last(self, x: Tensor) -> Tensor:
        return x

    def tokens(self, x: Tensor) -> Tensor:
        return reshape(x, (x.shape[0], -1, x.shape[3]))

    def mean(self, x: Tensor) -> Tensor:
        batch, pixels = x.shape[0], x.shape[1] * x.shape[2]
        return multiply(
            reshape(batch_matmul(ones(batch, 1, pixels), self.tokens(x)), (batch, -1)), 1 / pixels
        )

    def spread(self, values: Tensor, x: Tensor) -> Tensor:
        batch, pixels = x.shape[0], x.shape[1] * x.shape[2]
        return reshape(batch_matmul(ones(batch, pixels, 1), reshape(values, (batch, 1, -1))), x.shape)

    def scale_images(self, rows: Tensor, factors: Tensor) -> Tensor:
        each = rows.shape[0] // factors.shape[0] * rows.shape[1]
        return multiply(rows, reshape(matmul(factors, ones(1, each)), rows.shape))

    def scale_columns(self, rows: Tensor, factors: Tensor) -> Tensor:
        return by_column(rows, factors)

    def shift(self, x: Tensor, bias: Tensor) -> Tensor:
        return self.add_bias(x, bias)
