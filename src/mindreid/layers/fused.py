"""The fused form: the native layers on Ascend's ACLNN operators, for training.

These operators have no CPU kernels, so no test checks their numbers. Each cell here replaces one native cell
with the same inputs. `mindreid doctor` compares the pairs on a card, and `device.fused=false` turns all off.
"""

import mindspore as ms
import numpy as np
from mindspore import Tensor, mint, nn, ops
from mindspore.ops import auto_generate as aclnn

from mindreid.device.collectives import SumRanks
from mindreid.device.ranks import Ranks
from mindreid.layers.native import NativeLayers
from mindreid.layers.norm import EPSILON, MOMENTUM, Norm

_convolve, _batch_norm = aclnn.Conv2DExt(), aclnn.BatchNormExt()
_moments, _join_moments = aclnn.BatchNormStats(), aclnn.BatchNormGatherStatsWithCounts()
_concat, _halve, _halve_columns = ops.Concat(), ops.Split(0, 2), ops.Split(1, 2)
_normalise = aclnn.BatchNormElemt()
_gradient_sums, _input_gradient = aclnn.BatchNormReduceGrad(), aclnn.BatchNormElemtGrad()


class FusedConvolution(nn.Cell):
    def __init__(self, stride: int, padding: int, groups: int) -> None:
        super().__init__()
        self.stride, self.padding, self.groups = (stride, stride), (padding, padding), groups

    def construct(self, x: Tensor, weight: Tensor) -> Tensor:
        return _convolve(x, ops.cast(weight, x.dtype), None, self.stride, self.padding, (1, 1), self.groups)


class FusedNorm(Norm):
    def normalise_and_track(self, x: Tensor) -> Tensor:
        return _batch_norm(x, *self.state(), True, MOMENTUM, EPSILON)[0]

    def normalise_by_history(self, x: Tensor) -> Tensor:
        return _batch_norm(x, *self.state(), False, MOMENTUM, EPSILON)[0]


@ops.constexpr
def _counts(shape: tuple[int, ...], ranks: int) -> Tensor:
    return Tensor(np.full(ranks, np.prod(shape) // shape[1], np.float32))


class _SyncNormalise(nn.Cell):
    """The kernels of `mint.nn.SyncBatchNorm`. Every rank has as many images, so the counts are not sent."""

    def __init__(self, ranks: Ranks) -> None:
        super().__init__()
        self.ranks, self.gather, self.sum_ranks = ranks.size, ops.AllGather(), SumRanks(ranks)

    def construct(
        self, x: Tensor, gamma: Tensor, beta: Tensor, moving_mean: Tensor, moving_variance: Tensor
    ) -> tuple[Tensor, ...]:
        gathered = self.gather(_concat(_moments(x, EPSILON)).reshape(1, -1))
        means, inverse_stds = _halve_columns(gathered)
        counts = _counts(x.shape, self.ranks)
        mean, inverse_std = _join_moments(
            x, means, inverse_stds, moving_mean, moving_variance, MOMENTUM, EPSILON, counts
        )
        return _normalise(x, gamma, beta, mean, inverse_std, EPSILON), mean, inverse_std

    def bprop(
        self,
        x: Tensor,
        gamma: Tensor,
        beta: Tensor,
        moving_mean: Tensor,
        moving_variance: Tensor,
        out: tuple[Tensor, ...],
        dout: tuple[Tensor, ...],
    ) -> tuple[Tensor, ...]:
        dy, mean, inverse_std = dout[0], out[1], out[2]
        # The kernel's own two sums have the type of x, where they overflow. These give the same in float32.
        dgamma, dbeta = _gradient_sums(dy, x, mean, inverse_std, gamma, True, True, True)[2:]
        of_dy, of_products = _halve(self.sum_ranks(_concat((dbeta, dgamma / inverse_std))))
        dx = _input_gradient(
            dy, x, mean, inverse_std, gamma, of_dy, of_products, _counts(x.shape, self.ranks)
        )
        return dx, dgamma, dbeta, dout[1], dout[2]


class FusedSyncNorm(FusedNorm):
    def __init__(self, channels: int, normalise: _SyncNormalise) -> None:
        super().__init__(channels)
        self.normalise = normalise

    def normalise_and_track(self, x: Tensor) -> Tensor:
        exact = ops.cast(x, ms.float32) if x.dtype == ms.bfloat16 else x  # BatchNormStats takes no bfloat16
        return ops.cast(self.normalise(exact, *self.state())[0], x.dtype)


class _InFloat32(nn.Cell):
    """MindSpore documents no pooling in bfloat16."""

    def __init__(self, pool: nn.Cell) -> None:
        super().__init__()
        self.pool = pool

    def construct(self, x: Tensor) -> Tensor:
        if x.dtype != ms.bfloat16:
            return self.pool(x)
        return ops.cast(self.pool(ops.cast(x, ms.float32)), x.dtype)


class FusedAttention(nn.Cell):
    """FlashAttention, which takes only float16 and bfloat16."""

    def __init__(self, tokens: int, heads: int, width: int) -> None:
        super().__init__()
        self.by_image, scale = (-1, tokens, width), (width // heads) ** -0.5
        self.attend = aclnn.FlashAttentionScore(heads, scale_value=scale, input_layout="BSH")

    def construct(self, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        shape = self.by_image
        outputs = self.attend(query.reshape(shape), key.reshape(shape), value.reshape(shape))
        return outputs[3].reshape(query.shape)


class FusedGelu(nn.Cell):
    def construct(self, x: Tensor) -> Tensor:
        return mint.nn.functional.gelu(x)


class FusedLayers(NativeLayers):
    def convolution(self, outputs: int, size: int, stride: int, padding: int, groups: int = 1) -> nn.Cell:
        return self.shared(FusedConvolution, stride, padding, groups)

    def batch_norm(self, channels: int, ranks: Ranks) -> Norm:
        if ranks.size == 1:
            return FusedNorm(channels)
        return FusedSyncNorm(channels, self.shared(_SyncNormalise, ranks))

    def max_pool(self, relu: bool = True, ceil: bool = False) -> nn.Cell:
        return _InFloat32(super().max_pool(relu, ceil))

    def halve(self) -> nn.Cell:
        return _InFloat32(super().halve())

    def attention(self, tokens: int, heads: int, width: int) -> nn.Cell:
        if self.precision == ms.float32:
            return super().attention(tokens, heads, width)
        return self.shared(FusedAttention, tokens, heads, width)

    def gelu(self) -> nn.Cell:
        return self.shared(FusedGelu)
