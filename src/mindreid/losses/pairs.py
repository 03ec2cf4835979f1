"""The losses on pairs share these functions. Masks are float32, since no shape may depend on the data."""

import mindspore as ms
from mindspore import Tensor, ops

from mindreid.layers.lengths import unit_length

products = ops.MatMul(transpose_b=True)


def cosines(features: Tensor) -> Tensor:
    unit = unit_length(ops.cast(features, ms.float32))
    return products(unit, unit)


def pair_masks(labels: Tensor) -> tuple[Tensor, Tensor]:
    """Returns two masks [N, N]: the other images of the same identity, and the images of others."""
    positions = ops.arange(labels.shape[0], dtype=ms.int32)
    negative = ops.cast(labels.reshape(-1, 1) != labels.reshape(1, -1), ms.float32)
    return (1 - negative) * ops.cast(positions.reshape(-1, 1) != positions, ms.float32), negative


def usable_anchors(positive: Tensor, negative: Tensor) -> Tensor:
    return ops.amax(positive, 1) * ops.amax(negative, 1)


def weighted_mean(values: Tensor, weights: Tensor) -> Tensor:
    """The result is 0 if every weight is 0."""
    total = weights.sum()
    return (values * weights).sum() / (total + ops.cast(total == 0, ms.float32))


def masked_exponentials(scores: Tensor, mask: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """Returns exp(scores - peak) where `mask` is 1, each row's sum (1 for an empty row), and its peak."""
    lowest = ops.amin(scores)
    peaks = ops.stop_gradient(ops.amax(scores * mask + lowest * (1 - mask), 1, keepdims=True))
    exponentials = ops.exp((scores - peaks) * mask) * mask
    return exponentials, exponentials.sum(1) + 1 - ops.amax(mask, 1), peaks.reshape(-1)


def softplus(x: Tensor) -> Tensor:
    return ops.Softplus()(x)
