"""The objective that a recipe describes."""

from mindspore import Tensor, nn

from mindreid.config import Config
from mindreid.device.ranks import ALONE, Ranks
from mindreid.losses import (
    BatchHardTriplet,
    CentreLoss,
    CircleLoss,
    CosinePairLoss,
    CrossEntropy,
    Margin,
    WeightedTriplet,
)
from mindreid.losses.cross_entropy import ShardedCrossEntropy
from mindreid.models.classifier import Classifier, ClassifyingNetwork
from mindreid.models.encoder import Encoder
from mindreid.training.objective import Objective, Term


class RecipeObjective(Objective):
    """Takes a `Batch`: what follows the labels is for the network."""

    def construct(self, images: Tensor, labels: Tensor, *draws: Tensor) -> tuple[Tensor, ...]:
        return self.losses(self.network(images, *draws), labels, None)


def make_objective(encoder: Encoder, config: Config, classes: int, ranks: Ranks) -> Objective:
    model, loss, seed, is_sharded = (
        config.model,
        config.loss,
        config.train.seed,
        config.parallel.shard_classifier,
    )
    classifier = Classifier(model, encoder.widths["after"], classes, seed, ranks if is_sharded else ALONE)
    margin = None
    if model.classifier != "linear":
        margin = Margin(model.classifier, model.classifier_scale, model.classifier_margin)

    def cross_entropy(smoothing: float, gamma: float) -> nn.Cell:
        if is_sharded:
            return ShardedCrossEntropy(smoothing, classes, ranks, margin, gamma)
        return CrossEntropy(smoothing, margin, gamma)

    makers = {
        "focal": lambda: cross_entropy(0, loss.focal_gamma),
        "unit_triplet": lambda: BatchHardTriplet(loss.unit_triplet_margin, "unit_euclidean"),
        "weighted_triplet": WeightedTriplet,
        "centre": lambda: CentreLoss(classes, encoder.widths[loss.features], seed),
        "circle": lambda: CircleLoss(loss.circle_margin, loss.circle_scale),
        "pair": lambda: CosinePairLoss(loss.pair_positive_margin, loss.pair_negative_margin),
    }
    weights = {name: getattr(loss, f"{name}_weight") for name in makers}
    return RecipeObjective(
        ClassifyingNetwork(encoder, classifier, config),
        cross_entropy(loss.label_smoothing, 0),
        BatchHardTriplet(loss.triplet_margin, loss.triplet_distance),
        loss.identity_weight,
        loss.triplet_weight,
        ranks if config.parallel.global_mining else ALONE,
        [
            Term(name, weights[name], make(), name == "focal")
            for name, make in makers.items()
            if weights[name]
        ],
    )
