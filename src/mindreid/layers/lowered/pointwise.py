"""A 1x1 convolution and its batch normalisation together, without a pass over the output.

The output z = x W' has mean W m and variance diag(W C W'), for the input's mean m and covariance C. So the
normalisation folds into W in training too, and its gradient takes products of matrices no wider than x.
"""

from mindspore import Tensor, ops

from mindreid.layers.lowered.norm import RowNormalise
from mindreid.layers.lowered.rows import (
    add,
    add_bias,
    as_rows,
    matmul,
    matmul_nt,
    matmul_tn,
    multiply,
    ones,
    reshape,
    sum_of_products,
    with_channels,
)
from mindreid.layers.norm import EPSILON, moved

_negate, _rsqrt = ops.Neg(), ops.Rsqrt()


def pays_to_normalise_weights(inputs: int, outputs: int) -> bool:
    """Two more products and three passes over the input, against ten passes over the output."""
    return inputs * (inputs + 150) < 550 * outputs


def _each_row(matrix: Tensor, factors: Tensor) -> Tensor:
    return multiply(matrix, matmul(reshape(factors, (-1, 1)), ones(1, matrix.shape[1])))


def _row_dots(left: Tensor, right: Tensor) -> Tensor:
    return reshape(matmul_nt(ones(1, left.shape[1]), multiply(left, right)), (-1,))


class PointwiseNormalise(RowNormalise):
    """Takes the convolution's input and its weight [O, I], and returns what `Normalise` would."""

    def construct(  # type: ignore[override]
        self, x: Tensor, weight: Tensor, gamma: Tensor, beta: Tensor, old_mean: Tensor, old_variance: Tensor
    ) -> tuple[Tensor, ...]:
        rows = as_rows(x)
        count = rows.shape[0] * self.ranks
        centre = multiply(self.sum_ranks(self.total(rows)), 1 / count)
        centred = add_bias(rows, _negate(centre))
        covariances = matmul(weight, multiply(self.sum_ranks(sum_of_products(centred, centred)), 1 / count))
        mean = reshape(matmul_nt(reshape(centre, (1, -1)), weight), (-1,))
        variance = ops.relu(_row_dots(covariances, weight))  # rounding can take a flat channel below 0
        inverse_std = _rsqrt(add(variance, EPSILON))
        folded = _each_row(weight, multiply(gamma, inverse_std))
        y = with_channels(add_bias(matmul_nt(centred, folded), beta), x)
        new_mean, new_variance = moved((old_mean, old_variance), mean, variance, count)
        return y, new_mean, new_variance, centred, inverse_std, folded, covariances

    def bprop(  # type: ignore[override]
        self,
        x: Tensor,
        weight: Tensor,
        gamma: Tensor,
        beta: Tensor,
        old_mean: Tensor,
        old_variance: Tensor,
        out: tuple[Tensor, ...],
        dout: tuple[Tensor, ...],
    ) -> tuple[Tensor, ...]:
        centred, inverse_std, folded, covariances = out[3:]
        dy = as_rows(dout[0])
        dbeta, dfolded = self.total(dy), sum_of_products(dy, centred)
        dgamma = multiply(_row_dots(dfolded, weight), inverse_std)
        all_dbeta, all_dgamma = self.over_ranks(dbeta, dgamma)
        share = -1 / (dy.shape[0] * self.ranks)
        through_variance = multiply(multiply(all_dgamma, inverse_std), share)
        bias = reshape(matmul(reshape(multiply(all_dbeta, share), (1, -1)), folded), (-1,))
        mixing = matmul_tn(_each_row(weight, through_variance), folded)
        dx = add_bias(add(matmul(dy, folded), matmul(centred, mixing)), bias)
        dweight = add(dfolded, _each_row(covariances, multiply(through_variance, dy.shape[0])))
        dweight = _each_row(dweight, multiply(gamma, inverse_std))
        return reshape(dx, x.shape), dweight, dgamma, dbeta, dout[1], dout[2]
