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
    """It takes the fields of a `Batch` that `batch_fields` names, in that order."""

    @property
    def batch_fields(self) -> tuple[str, ...]:
        return ("images", "labels", *self.term_fields, *self.network.batch_fields)

    def construct(self, images: Tensor, labels: Tensor, *fields: Tensor) -> tuple[Tensor, ...]:
        count = len(self.term_fields)
        return self.losses(self.network(images, *fields[count:]), labels, None, fields[:count])


def make_objective(encoder: Encoder, config: Config, classes: int, ranks: Ranks) -> RecipeObjective:
    model, loss, seed, is_sharded = (
        config.model,
        config.loss,
        config.train.seed,
        config.parallel.shard_classifier,
    )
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
    terms = [
        Term(name, weights[name], make(), name == "focal") for name, make in makers.items() if weights[name]
    ]
    classifier = None
    if loss.identity_weight or any(term.takes_logits for term in terms):
        classifier = Classifier(model, encoder.widths["after"], classes, seed, ranks if is_sharded else ALONE)
    return RecipeObjective(
        ClassifyingNetwork(encoder, classifier, config),
        cross_entropy(loss.label_smoothing, 0),
        BatchHardTriplet(loss.triplet_margin, loss.triplet_distance),
        loss.identity_weight,
        loss.triplet_weight,
        ranks if config.parallel.global_mining else ALONE,
        terms,
    )
