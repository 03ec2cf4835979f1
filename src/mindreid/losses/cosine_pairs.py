"""The cosine-embedding loss over every pair in the batch."""

from mindspore import Tensor, nn, ops

from mindreid.config import Config
from mindreid.losses.pairs import cosines, pair_masks, weighted_mean
from mindreid.registry import LOSSES, LossSpec


class CosinePairLoss(nn.Cell):
    """This loss pulls positive pairs above one cosine, and pushes negative pairs below another.

    The two means are separate, so the many negatives do not drown the few positives.
    """

    def __init__(self, positive_margin: float = 1.0, negative_margin: float = 0.3) -> None:
        super().__init__()
        self.positive_margin, self.negative_margin = float(positive_margin), float(negative_margin)

    def construct(self, features: Tensor, labels: Tensor) -> Tensor:
        cosine = cosines(features)
        positive, negative = pair_masks(labels)
        pull = weighted_mean(ops.relu(self.positive_margin - cosine), positive)
        return pull + weighted_mean(ops.relu(cosine - self.negative_margin), negative)


def _pair(config: Config) -> nn.Cell:
    return CosinePairLoss(config.loss.pair_positive_margin, config.loss.pair_negative_margin)


LOSSES.add_built_in({"pair": LossSpec(_pair)})
