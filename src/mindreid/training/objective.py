"""An objective puts the identity loss, the triplet loss and any further terms around a network."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import mindspore as ms
from mindspore import Tensor, nn, ops

from mindreid.device.collectives import JoinRanks
from mindreid.device.ranks import ALONE, Ranks
from mindreid.losses import BatchHardTriplet, CrossEntropy


def as_tuple(outputs: Any) -> tuple[Tensor, ...]:
    return tuple(outputs) if isinstance(outputs, (tuple, list)) else (outputs,)


def _mean(losses: list[Tensor]) -> Tensor:
    return ops.stack(losses).mean() if len(losses) > 1 else losses[0]


class Term(NamedTuple):
    """`loss` is called with the features, or else the logits, and the labels.

    It then gets each of `batch_fields`, such as "camera" or "index", with a row for each label.
    """

    name: str
    weight: float
    loss: nn.Cell
    takes_logits: bool = False
    batch_fields: tuple[str, ...] = ()


class Objective(nn.Cell):
    """Called with images, labels and optionally anchor weights, it returns float32 (loss, identity, triplet).

    `network(images)` returns (features, logits). Either may be a list, as from a model with parts; each
    term is then the mean over its list. The terms are returned before their weights, and any `others` follow
    them. Features are compared over the batches of all of `mining_ranks`.

    A network without a classifier returns (features, None). The identity term is then 0.
    """

    def __init__(
        self,
        network: nn.Cell,
        identity: nn.Cell | None = None,
        triplet: nn.Cell | None = None,
        identity_weight: float = 1.0,
        triplet_weight: float = 1.0,
        mining_ranks: Ranks = ALONE,
        others: Sequence[Term] = (),
    ) -> None:
        super().__init__(auto_prefix=False)
        self.network = network
        self.identity = CrossEntropy() if identity is None else identity
        self.triplet = BatchHardTriplet() if triplet is None else triplet
        self.others = nn.CellList([term.loss for term in others], auto_prefix=False)
        self.takes_logits = tuple(term.takes_logits for term in others)
        self.term_fields = tuple(dict.fromkeys(name for term in others for name in term.batch_fields))
        self.field_places = tuple(tuple(map(self.term_fields.index, term.batch_fields)) for term in others)
        self.no_loss = Tensor(0, ms.float32)
        self.weights = tuple(map(float, (identity_weight, triplet_weight, *(term.weight for term in others))))
        self.terms = ("loss", "identity_loss", "triplet_loss", *(f"{term.name}_loss" for term in others))
        self.mines_globally = mining_ranks.size > 1
        self.join_ranks = JoinRanks(mining_ranks)

    def joined(self, rows: Tensor | None) -> Tensor | None:
        if rows is None or not self.mines_globally:
            return rows
        return self.join_ranks(ops.cast(rows, ms.float32))  # exact for labels up to 2**24

    def losses(
        self,
        outputs: tuple[Any, Any],
        labels: Tensor,
        anchor_weights: Tensor | None,
        fields: tuple[Tensor, ...] = (),
    ) -> tuple[Tensor, ...]:
        """`fields` has a tensor for each of `term_fields`."""
        all_labels, all_weights = self.joined(labels), self.joined(anchor_weights)
        features = [self.joined(part) for part in as_tuple(outputs[0])]
        logits = () if outputs[1] is None else as_tuple(outputs[1])
        terms: tuple[Tensor, ...] = (
            _mean([self.identity(part, labels) for part in logits]) if logits else self.no_loss,
            _mean([self.triplet(part, all_labels, all_weights) for part in features]),
        )
        for index in range(len(self.takes_logits)):
            parts, targets = (logits, labels) if self.takes_logits[index] else (features, all_labels)
            given = [fields[place] for place in self.field_places[index]]
            if not self.takes_logits[index]:
                given = [self.joined(field) for field in given]
            terms += (_mean([self.others[index](part, targets, *given) for part in parts]),)
        total = self.weights[0] * terms[0]
        for index in range(1, len(terms)):
            total = total + self.weights[index] * terms[index]
        return (total,) + terms  # noqa: RUF005

    def construct(
        self, images: Tensor, labels: Tensor, anchor_weights: Tensor | None = None
    ) -> tuple[Tensor, ...]:
        return self.losses(self.network(images), labels, anchor_weights)
