"""Circle loss on pairs (Sun et al., 2020)."""

from mindspore import Tensor, nn, ops

from mindreid.config import Config
from mindreid.losses.pairs import (
    cosines,
    masked_exponentials,
    pair_masks,
    softplus,
    usable_anchors,
    weighted_mean,
)
from mindreid.registry import LOSSES, LossSpec


def circle_logits(cosine: Tensor, margin: float) -> tuple[Tensor, Tensor]:
    """Returns the unscaled logits of a positive and of a negative pair. The weights carry no gradient."""
    fixed = ops.stop_gradient(cosine)
    return ops.relu(1 + margin - fixed) * (cosine - (1 - margin)), ops.relu(fixed + margin) * (
        cosine - margin
    )


def _log_sum_exp(scores: Tensor, mask: Tensor) -> Tensor:
    totals, peaks = masked_exponentials(scores, mask)[1:]
    return ops.log(totals) + peaks


class CircleLoss(nn.Cell):
    """It takes features [N, D] and labels [N], and averages over anchors with a positive and a negative."""

    def __init__(self, margin: float = 0.25, scale: float = 128.0) -> None:
        super().__init__()
        self.margin, self.scale = float(margin), float(scale)

    def construct(self, features: Tensor, labels: Tensor) -> Tensor:
        as_positive, as_negative = circle_logits(cosines(features), self.margin)
        positive, negative = pair_masks(labels)
        gap = _log_sum_exp(-self.scale * as_positive, positive) + _log_sum_exp(
            self.scale * as_negative, negative
        )
        return weighted_mean(softplus(gap), usable_anchors(positive, negative))


def _circle(config: Config) -> nn.Cell:
    return CircleLoss(config.loss.circle_margin, config.loss.circle_scale)


LOSSES.add_built_in({"circle": LossSpec(_circle)})
