"""Normalisation of rows with the operations that are quickest on CPU."""

from mindspore import Tensor, ops

from mindreid.layers.lowered.rows import (
    add,
    as_rows,
    by_column,
    column_sums,
    matmul,
    multiply,
    ones,
    reshape,
)
from mindreid.layers.norm import Affine, Normalise
from mindreid.layers.space import Space


class RowNormalise(Normalise):
    """Batch normalisation of NHWC."""

    def channels_second(self, x: Tensor) -> Tensor:
        return as_rows(x)

    def total(self, x: Tensor) -> Tensor:
        return column_sums(x)

    def scale(self, x: Tensor, factors: Tensor) -> Tensor:
        return by_column(x, factors)


class LayerNorm(Affine):
    def __init__(self, width: int, epsilon: float, space: Space) -> None:
        super().__init__(width)
        self.width, self.epsilon, self.space = width, epsilon, space

    def construct(self, rows: Tensor) -> Tensor:
        column, share = ones(self.width, 1), 1 / self.width
        centred = add(rows, matmul(multiply(matmul(rows, column), -share), ones(1, self.width)))
        variance = multiply(matmul(multiply(centred, centred), column), share)
        scale = matmul(ops.rsqrt(add(variance, self.epsilon)), reshape(self.gamma, (1, -1)))
        return self.space.shift(multiply(centred, scale), self.beta)
