"""What the losses on pairs of images share. Masks are float32, since no shape may depend on the data."""

import mindspore as ms
from mindspore import Tensor, ops

from mindreid.layers.lengths import unit_length

products = ops.MatMul(transpose_b=True)


def cosines(features: Tensor) -> Tensor:
    unit = unit_length(ops.cast(features, ms.float32))
    return products(unit, unit)


def pair_masks(labels: Tensor) -> tuple[Tensor, Tensor]:
    """[N, N]: another image of the same identity, and an image of another."""
    positions = ops.arange(labels.shape[0], dtype=ms.int32)
    negative = ops.cast(labels.reshape(-1, 1) != labels.reshape(1, -1), ms.float32)
    return (1 - negative) * ops.cast(positions.reshape(-1, 1) != positions, ms.float32), negative


def usable_anchors(positive: Tensor, negative: Tensor) -> Tensor:
    return ops.amax(positive, 1) * ops.amax(negative, 1)


def weighted_mean(values: Tensor, weights: Tensor) -> Tensor:
    """0 if every weight is."""
    total = weights.sum()
    return (values * weights).sum() / (total + ops.cast(total == 0, ms.float32))


def masked_exponentials(scores: Tensor, mask: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """exp(scores - peak) where `mask` is 1, each row's sum of them (1 for an empty row), and its peak."""
    lowest = ops.amin(scores)
    peaks = ops.stop_gradient(ops.amax(scores * mask + lowest * (1 - mask), 1, keepdims=True))
    exponentials = ops.exp((scores - peaks) * mask) * mask
    return exponentials, exponentials.sum(1) + 1 - ops.amax(mask, 1), peaks.reshape(-1)


def softplus(x: Tensor) -> Tensor:
    return ops.Softplus()(x)
