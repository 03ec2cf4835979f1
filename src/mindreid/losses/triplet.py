"""Batch-hard triplet loss (Hermans, Beyer and Leibe, 2017)."""

import mindspore as ms
from mindspore import Tensor, nn, ops

from mindreid.config import Config
from mindreid.layers.lengths import length, unit_length
from mindreid.losses.pairs import (
    pair_masks,
    products,
    softplus,
    usable_anchors,
    weighted_mean,
)
from mindreid.registry import LOSSES, LossSpec

_DISTANCES = ("euclidean", "squared_euclidean", "cosine", "unit_euclidean")


def _largest(scores: Tensor, allowed: Tensor) -> Tensor:
    """Returns each row's allowed column with the largest score, or any column if none is allowed."""
    below_all = ops.broadcast_to(ops.amin(scores) - 1, scores.shape)
    return ops.Argmax(1)(ops.select(allowed > 0, scores, below_all))


class BatchHardTriplet(nn.Cell):
    """Pulls each anchor's farthest positive closer than its nearest negative, by `margin`.

    Call it with features [N, D], integer labels [N] in any order, and optionally anchor weights [N] that
    are not negative. It returns the (weighted) mean over the anchors that have both another image of their
    identity and a negative, or 0 if there are none. `margin=None` gives the soft margin, log(1 + exp(x)).
    `distance` is "euclidean", "squared_euclidean", "cosine" (one minus the cosine) or "unit_euclidean"
    (between L2-normalised features).
    """

    def __init__(self, margin: float | None = 0.3, distance: str = "euclidean") -> None:
        super().__init__()
        if distance not in _DISTANCES:
            raise ValueError(f"distance must be one of {_DISTANCES}, not {distance!r}")
        if margin is not None and not margin >= 0:
            raise ValueError(f"margin must be at least 0, or None for the soft margin, not {margin!r}")
        self.margin = None if margin is None else float(margin)
        self.distance = distance

    def remoteness(self, features: Tensor) -> Tensor:
        """Returns a matrix [N, N] that orders each row as the distance does.

        Centring and scaling keep it accurate, and in range on chips that multiply matrices in float16.
        """
        if self.distance == "cosine":
            return -products(features, features)
        centred = features - features.mean(0)
        centred = centred / ops.amax(length(centred))
        return ops.square(centred).sum(1) - 2 * products(centred, centred)

    def distance_to(self, features: Tensor, partners: Tensor) -> Tensor:
        """It measures the pairs themselves, since the matrix of products cancels for close ones."""
        others = ops.gather(features, partners, 0)
        if self.distance == "cosine":
            return 1 - (features * others).sum(1)
        if self.distance == "squared_euclidean":
            return ops.square(features - others).sum(1)
        return length(features - others).reshape(-1)

    def construct(self, features: Tensor, labels: Tensor, weights: Tensor | None = None) -> Tensor:
        features = ops.cast(features, ms.float32)
        if self.distance in ("cosine", "unit_euclidean"):
            features = unit_length(features)
        positive, negative = pair_masks(labels)
        remoteness = self.remoteness(ops.stop_gradient(features))
        farthest_positive = self.distance_to(features, _largest(remoteness, positive))
        nearest_negative = self.distance_to(features, _largest(-remoteness, negative))
        gap = farthest_positive - nearest_negative
        losses = softplus(gap) if self.margin is None else ops.relu(gap + self.margin)
        counted = usable_anchors(positive, negative)
        return weighted_mean(losses, counted if weights is None else counted * ops.cast(weights, ms.float32))


def _triplet(config: Config) -> nn.Cell:
    return BatchHardTriplet(config.loss.triplet_margin, config.loss.triplet_distance)


def _unit_triplet(config: Config) -> nn.Cell:
    return BatchHardTriplet(config.loss.unit_triplet_margin, "unit_euclidean")


LOSSES.add_built_in({"triplet": LossSpec(_triplet), "unit_triplet": LossSpec(_unit_triplet)})
