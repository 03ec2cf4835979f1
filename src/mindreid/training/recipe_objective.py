"""The objective that a recipe describes."""

from functools import partial

import mindspore as ms
import numpy as np
from mindspore import Tensor, nn, ops

from mindreid.config import Config
from mindreid.config.learning import BUILT_IN_LOSSES
from mindreid.device.ranks import ALONE, Ranks
from mindreid.models.classifier import Classifier, ClassifyingNetwork
from mindreid.models.encoder import Encoder
from mindreid.models.plain import seeded_cell
from mindreid.registry import LOSSES
from mindreid.training.objective import Objective, Term

_PLUGIN_LOSS_STREAM = 11


class RecipeObjective(Objective):
    """It takes the fields of a `Batch` that `batch_fields` names, in that order."""

    @property
    def batch_fields(self) -> tuple[str, ...]:
        return ("images", "labels", *self.term_fields, *self.network.batch_fields)

    def construct(self, images: Tensor, labels: Tensor, *fields: Tensor) -> tuple[Tensor, ...]:
        count = len(self.term_fields)
        return self.losses(self.network(images, *fields[count:]), labels, None, fields[:count])


class _PluginLoss(nn.Cell):
    """A plugin's loss gets integer labels on any number of ranks, and its parameters get unique names."""

    def __init__(self, name: str, loss: nn.Cell) -> None:
        super().__init__(auto_prefix=False)
        self.loss = loss
        for path, parameter in loss.parameters_and_names():
            parameter.name = f"loss.{name}.{path}"

    def construct(self, inputs: Tensor, *labels: Tensor) -> Tensor:
        """The labels are the identities, and then each of the loss's `batch_fields`."""
        loss = self.loss(ops.cast(inputs, ms.float32), *[ops.cast(each, ms.int32) for each in labels])
        return ops.cast(loss, ms.float32).mean()


def _term(name: str, config: Config, classes: int, width: int, class_ranks: Ranks) -> Term:
    spec = LOSSES[name]
    make = partial(
        spec.make, config, **spec.arguments(name, config.loss.options(name), classes, width, class_ranks)
    )
    if name in BUILT_IN_LOSSES:
        loss = make()
    else:
        rng = np.random.default_rng([config.train.seed, _PLUGIN_LOSS_STREAM, *name.encode()])
        loss = _PluginLoss(name, seeded_cell(make, rng, f"The loss {name}"))
    return Term(name, config.loss.weights()[name], loss, spec.takes == "logits", spec.batch_fields)


def make_objective(encoder: Encoder, config: Config, classes: int, ranks: Ranks) -> RecipeObjective:
    class_ranks = ranks if config.parallel.shard_classifier else ALONE
    classifier = None
    if config.loss.takes_logits():
        classifier = Classifier(
            config.model, encoder.widths["after"], classes, config.train.seed, class_ranks
        )
    terms = {
        name: _term(name, config, classes, encoder.widths[config.loss.features], class_ranks)
        for name, weight in config.loss.weights().items()
        if weight or name in ("identity", "triplet")  # these two are always logged
    }
    identity, triplet = terms.pop("identity"), terms.pop("triplet")
    return RecipeObjective(
        ClassifyingNetwork(encoder, classifier, config),
        identity.loss,
        triplet.loss,
        identity.weight,
        triplet.weight,
        ranks if config.parallel.global_mining else ALONE,
        list(terms.values()),
    )
