"""The weighted regularisation triplet (Ye et al., "Deep Learning for Person Re-identification", 2021)."""

import mindspore as ms
from mindspore import Tensor, nn, ops

from mindreid.layers.lengths import length
from mindreid.losses.pairs import (
    masked_exponentials,
    pair_masks,
    products,
    softplus,
    usable_anchors,
    weighted_mean,
)
from mindreid.registry import LOSSES, LossSpec

_CLOSEST = 1e-8  # as a share of the squared spread. Below it the products hold only rounding


def _distances(features: Tensor) -> Tensor:
    """Centring and scaling keep the products accurate, and in range on chips that multiply in float16."""
    centred = features - features.mean(0)
    spread = ops.stop_gradient(ops.amax(length(centred)))
    scaled = centred / spread
    squares = ops.square(scaled).sum(1)
    return (
        ops.sqrt(ops.maximum(squares.reshape(-1, 1) + squares - 2 * products(scaled, scaled), _CLOSEST))
        * spread
    )


def _soft_largest(scores: Tensor, mask: Tensor) -> Tensor:
    exponentials, totals = masked_exponentials(scores, mask)[:2]
    return (exponentials * scores).sum(1) / totals


class WeightedTriplet(nn.Cell):
    """The soft-margin triplet, with a softmax over all positives and negatives in place of the hardest.

    It takes features [N, D] and labels [N], and returns the mean over anchors that have both.
    """

    def construct(self, features: Tensor, labels: Tensor) -> Tensor:
        distances = _distances(ops.cast(features, ms.float32))
        positive, negative = pair_masks(labels)
        gap = _soft_largest(distances, positive) + _soft_largest(-distances, negative)
        return weighted_mean(softplus(gap), usable_anchors(positive, negative))


LOSSES.add_built_in({"weighted_triplet": LossSpec(lambda config: WeightedTriplet())})
