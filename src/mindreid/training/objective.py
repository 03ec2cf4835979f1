"""Batch-hard triplet plus identity cross-entropy, around a network."""

from typing import Any

import mindspore as ms
from mindspore import Tensor, nn, ops

from mindreid.device.collectives import JoinRanks
from mindreid.device.ranks import ALONE, Ranks
from mindreid.losses import BatchHardTriplet, CrossEntropy


def as_tuple(outputs: Any) -> tuple[Tensor, ...]:
    return tuple(outputs) if isinstance(outputs, (tuple, list)) else (outputs,)


class Objective(nn.Cell):
    """Called with images, labels and optionally anchor weights, it returns float32 (loss, identity, triplet).

    `network(images)` returns (features, logits). Either may be a list, as from a model with parts; each
    term is then the mean over its list. The terms are returned before their weights. Triplets are mined
    over the batches of all of `mining_ranks`.
    """

    terms = ("loss", "identity_loss", "triplet_loss")

    def __init__(
        self,
        network: nn.Cell,
        identity: nn.Cell | None = None,
        triplet: nn.Cell | None = None,
        identity_weight: float = 1.0,
        triplet_weight: float = 1.0,
        mining_ranks: Ranks = ALONE,
    ) -> None:
        super().__init__(auto_prefix=False)
        self.network = network
        self.identity = CrossEntropy() if identity is None else identity
        self.triplet = BatchHardTriplet() if triplet is None else triplet
        self.identity_weight, self.triplet_weight = float(identity_weight), float(triplet_weight)
        self.mines_globally = mining_ranks.size > 1
        self.join_ranks = JoinRanks(mining_ranks)

    def joined(self, rows: Tensor | None) -> Tensor | None:
        if rows is None or not self.mines_globally:
            return rows
        return self.join_ranks(ops.cast(rows, ms.float32))  # exact for labels up to 2**24

    def construct(
        self, images: Tensor, labels: Tensor, anchor_weights: Tensor | None = None
    ) -> tuple[Tensor, Tensor, Tensor]:
        features, logits = self.network(images)
        all_labels, all_weights = self.joined(labels), self.joined(anchor_weights)
        identities = [self.identity(part, labels) for part in as_tuple(logits)]
        triplets = [self.triplet(self.joined(part), all_labels, all_weights) for part in as_tuple(features)]
        identity, triplet = ops.stack(identities).mean(), ops.stack(triplets).mean()
        return self.identity_weight * identity + self.triplet_weight * triplet, identity, triplet
