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
_square = ops.Square()


@ops.constexpr
def _values_per_channel(shape: tuple[int, ...]) -> float:
    return float(math.prod(shape) // shape[1])


@ops.constexpr
def _variance_weight(count: float, momentum: float) -> float:
    """The moving variance is of the unbiased estimate."""
    return momentum * count / max(count - 1, 1)


def moved(
    moving: tuple[Tensor, Tensor], mean: Tensor, variance: Tensor, count: float, momentum: float = MOMENTUM
) -> tuple[Tensor, Tensor]:
    """The moving mean and variance after a batch of `count` values a channel."""
    return (
        _add(_multiply(moving[0], 1 - momentum), _multiply(mean, momentum)),
        _add(_multiply(moving[1], 1 - momentum), _multiply(variance, _variance_weight(count, momentum))),
    )


class Normalise(nn.Cell):
    """Normalises float32 NCHW by the batch's own moments, with one collective each way.

    Returns the result, the new moving mean and variance, then what `bprop` reuses. Every rank must hold
    the same number of values.
    """

    def __init__(self, ranks: Ranks, epsilon: float = EPSILON, momentum: float = MOMENTUM) -> None:
        super().__init__()
        self.ranks, self.epsilon, self.momentum = ranks.size, epsilon, momentum
        self.join_ranks, self.sum_ranks = JoinRanks(ranks), SumRanks(ranks)

    def channels_second(self, x: Tensor) -> Tensor:
        return x

    def total(self, x: Tensor) -> Tensor:
        return _sum(x, (0, 2, 3))

    def scale(self, x: Tensor, factors: Tensor) -> Tensor:
        return _multiply(x, _reshape(factors, (1, -1, 1, 1)))

    def over_ranks(self, dbeta: Tensor, dgamma: Tensor) -> tuple[Tensor, Tensor]:
        """The gradient reducer adds up these two later, so only the input's gradient needs the sums."""
        return _unstack(self.sum_ranks(_stack((dbeta, dgamma)))) if self.ranks > 1 else (dbeta, dgamma)

    def construct(
        self, given: Tensor, gamma: Tensor, beta: Tensor, old_mean: Tensor, old_variance: Tensor
    ) -> tuple[Tensor, ...]:
        x = self.channels_second(given)
        count = _values_per_channel(x.shape)
        mean = _multiply(self.total(x), 1 / count)
        centred = _add_bias(x, _negate(mean))  # E[x^2] - E[x]^2 would cancel in float32
        variance = _multiply(self.total(_square(centred)), 1 / count)
        if self.ranks > 1:
            moments = self.join_ranks(_reshape(_stack((mean, variance)), (1, 2, -1)))
            means, variances = ops.unstack(moments, 1)
            mean = _mean(means, 0)
            variance = _mean(variances + ops.square(means - mean), 0)
            centred = _add_bias(x, _negate(mean))
        inverse_std = _rsqrt(_add(variance, self.epsilon))
        y = _add_bias(self.scale(centred, _multiply(gamma, inverse_std)), beta)
        new_mean, new_variance = moved(
            (old_mean, old_variance), mean, variance, count * self.ranks, self.momentum
        )
        return _reshape(y, given.shape), new_mean, new_variance, centred, inverse_std

    def bprop(
        self,
        given: Tensor,
        gamma: Tensor,
        beta: Tensor,
        old_mean: Tensor,
        old_variance: Tensor,
        out: tuple[Tensor, ...],
        dout: tuple[Tensor, ...],
    ) -> tuple[Tensor, ...]:
        dy, centred, inverse_std = self.channels_second(dout[0]), out[3], out[4]
        dbeta = self.total(dy)
        dgamma = _multiply(self.total(_multiply(dy, centred)), inverse_std)
        all_dbeta, all_dgamma = self.over_ranks(dbeta, dgamma)
        share = -1 / (_values_per_channel(dy.shape) * self.ranks)
        through_variance = self.scale(centred, _multiply(_multiply(all_dgamma, inverse_std), share))
        dx = _add_bias(_add(dy, through_variance), _multiply(all_dbeta, share))
        dx = _reshape(self.scale(dx, _multiply(gamma, inverse_std)), given.shape)
        return dx, dgamma, dbeta, dout[1], dout[2]


class Affine(nn.Cell):
    """The scale and shift that every normalisation learns. They stay float32 whatever the input's type."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.gamma = Parameter(np.ones(channels, np.float32))
        self.beta = Parameter(np.zeros(channels, np.float32))


class Norm(Affine):
    """MindSpore's own operator on NCHW."""

    def __init__(self, channels: int) -> None:
        super().__init__(channels)
        self.moving_mean = Parameter(np.zeros(channels, np.float32), requires_grad=False)
        self.moving_variance = Parameter(np.ones(channels, np.float32), requires_grad=False)
        self.by_batch = ops.BatchNorm(is_training=True, epsilon=EPSILON, momentum=MOMENTUM)
        self.by_history = ops.BatchNorm(is_training=False, epsilon=EPSILON)

    def affine(self) -> tuple[Tensor, Tensor]:
        """The scale and shift that this layer amounts to at inference."""
        scale = _multiply(self.gamma, _rsqrt(_add(self.moving_variance, EPSILON)))
        return scale, _subtract(self.beta, _multiply(self.moving_mean, scale))

    def track(self, out: tuple[Tensor, ...]) -> Tensor:
        """Takes what a normalising cell returned for this layer's `state`, and gives its result."""
        written = _assign(self.moving_mean, out[1]), _assign(self.moving_variance, out[2])
        return ops.depend(out[0], written)  # a flat buffer of statistics has no other way to wait for them

    def state(self) -> tuple[Tensor, Tensor, Tensor, Tensor]:
        return self.gamma, self.beta, self.moving_mean, self.moving_variance

    def normalise_and_track(self, x: Tensor) -> Tensor:
        return self.by_batch(x, *self.state())[0]

    def normalise_by_history(self, x: Tensor) -> Tensor:
        return self.by_history(x, *self.state())[0]

    def construct(self, x: Tensor) -> Tensor:
        return self.normalise_and_track(x) if self.training else self.normalise_by_history(x)


class MomentNorm(Norm):
    """Trains through a `Normalise` cell."""

    def __init__(self, channels: int, normalise: Normalise) -> None:
        super().__init__(channels)
        self.normalise = normalise

    def normalise_and_track(self, x: Tensor) -> Tensor:
        return ops.cast(self.track(self.normalise(ops.cast(x, ms.float32), *self.state())), x.dtype)
