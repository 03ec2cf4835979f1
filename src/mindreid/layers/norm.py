"""Batch normalisation: MindSpore's fused operator, and one written from moments, which can span ranks."""

import math

import mindspore as ms
import numpy as np
from mindspore import Parameter, Tensor, nn, ops

from mindreid.device.collectives import JoinRanks, SumRanks
from mindreid.device.ranks import Ranks

EPSILON = 1e-5
MOMENTUM = 0.1  # the weight of the newest batch

_add, _subtract, _multiply, _add_bias = ops.Add(), ops.Sub(), ops.Mul(), ops.BiasAdd()
_negate, _rsqrt, _reshape, _assign = ops.Neg(), ops.Rsqrt(), ops.Reshape(), ops.Assign()
_sum, _mean, _stack, _unstack = ops.ReduceSum(), ops.ReduceMean(), ops.Stack(), ops.Unstack()


@ops.constexpr
def _values_per_channel(shape: tuple[int, ...], ranks: int) -> float:
    return float(math.prod(shape) // shape[1] * ranks)


@ops.constexpr
def _unbiasing(count: float) -> float:
    return count / max(count - 1, 1)


class Normalise(nn.Cell):
    """Normalises float32 NCHW by the batch's own moments, with one collective each way.

    Returns the result, the mean and the variance, then what `bprop` reuses. Every rank must hold
    the same number of values.
    """

    def __init__(self, ranks: Ranks) -> None:
        super().__init__()
        self.ranks = ranks.size
        self.join_ranks, self.sum_ranks = JoinRanks(ranks), SumRanks(ranks)

    def total(self, x: Tensor) -> Tensor:
        return _sum(x, (0, 2, 3))

    def scale(self, x: Tensor, factors: Tensor) -> Tensor:
        return _multiply(x, _reshape(factors, (1, -1, 1, 1)))

    def construct(self, x: Tensor, gamma: Tensor, beta: Tensor) -> tuple[Tensor, ...]:
        share = 1 / _values_per_channel(x.shape, 1)
        mean = _multiply(self.total(x), share)
        centred = _add_bias(x, _negate(mean))  # E[x^2] - E[x]^2 would cancel in float32
        variance = _multiply(self.total(_multiply(centred, centred)), share)
        if self.ranks > 1:
            moments = self.join_ranks(_reshape(_stack((mean, variance)), (1, 2, -1)))
            means, variances = ops.unstack(moments, 1)
            mean = _mean(means, 0)
            variance = _mean(variances + ops.square(means - mean), 0)
            centred = _add_bias(x, _negate(mean))
        inverse_std = _rsqrt(_add(variance, EPSILON))
        y = _add_bias(self.scale(centred, _multiply(gamma, inverse_std)), beta)
        return y, mean, variance, centred, inverse_std

    def bprop(
        self, x: Tensor, gamma: Tensor, beta: Tensor, out: tuple[Tensor, ...], dout: tuple[Tensor, ...]
    ) -> tuple[Tensor, Tensor, Tensor]:
        dy, centred, inverse_std = dout[0], out[3], out[4]
        dbeta = self.total(dy)
        dgamma = _multiply(self.total(_multiply(dy, centred)), inverse_std)
        # The gradient reducer adds up dgamma and dbeta later, so only the input's gradient needs the sums.
        all_dbeta, all_dgamma = dbeta, dgamma
        if self.ranks > 1:
            all_dbeta, all_dgamma = _unstack(self.sum_ranks(_stack((dbeta, dgamma))))
        share = -1 / _values_per_channel(x.shape, self.ranks)
        through_variance = self.scale(centred, _multiply(_multiply(all_dgamma, inverse_std), share))
        dx = _add_bias(_add(dy, through_variance), _multiply(all_dbeta, share))
        return self.scale(dx, _multiply(gamma, inverse_std)), dgamma, dbeta


class Norm(nn.Cell):
    """MindSpore's own operator on NCHW. The parameters stay float32 whatever the input's type."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.gamma = Parameter(np.ones(channels, np.float32))
        self.beta = Parameter(np.zeros(channels, np.float32))
        self.moving_mean = Parameter(np.zeros(channels, np.float32), requires_grad=False)
        self.moving_variance = Parameter(np.ones(channels, np.float32), requires_grad=False)
        self.by_batch = ops.BatchNorm(is_training=True, epsilon=EPSILON, momentum=MOMENTUM)
        self.by_history = ops.BatchNorm(is_training=False, epsilon=EPSILON)

    def affine(self) -> tuple[Tensor, Tensor]:
        """The scale and shift that this layer amounts to at inference."""
        scale = _multiply(self.gamma, _rsqrt(_add(self.moving_variance, EPSILON)))
        return scale, _subtract(self.beta, _multiply(self.moving_mean, scale))

    def normalise_and_track(self, x: Tensor) -> Tensor:
        return self.by_batch(x, self.gamma, self.beta, self.moving_mean, self.moving_variance)[0]

    def construct(self, x: Tensor) -> Tensor:
        if self.training:
            return self.normalise_and_track(x)
        return self.by_history(x, self.gamma, self.beta, self.moving_mean, self.moving_variance)[0]


def _track(moving: Parameter, value: Tensor, weight: float) -> None:
    _assign(moving, ops.stop_gradient(_add(_multiply(moving, 1 - MOMENTUM), _multiply(value, weight))))


class MomentNorm(Norm):
    """Trains through a `Normalise` cell."""

    def __init__(self, channels: int, normalise: Normalise) -> None:
        super().__init__(channels)
        self.normalise = normalise
        self.ranks = normalise.ranks

    def normalise_and_track(self, x: Tensor) -> Tensor:
        y, mean, variance = self.normalise(ops.cast(x, ms.float32), self.gamma, self.beta)[:3]
        _track(self.moving_mean, mean, MOMENTUM)
        _track(
            self.moving_variance, variance, MOMENTUM * _unbiasing(_values_per_channel(x.shape, self.ranks))
        )
        return ops.cast(y, x.dtype)


def channels_first_norm(channels: int, ranks: Ranks) -> Norm:
    """Normalisation of NCHW by statistics over `ranks`."""
    return Norm(channels) if ranks.size == 1 else MomentNorm(channels, Normalise(ranks))
