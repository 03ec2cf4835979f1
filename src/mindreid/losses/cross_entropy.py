"""Identity cross-entropy with label smoothing, over whole or class-sharded logits."""

import mindspore as ms
import numpy as np
from mindspore import Tensor, nn, ops

from mindreid.config import Config
from mindreid.device.collectives import JoinRanks, SumRanks
from mindreid.device.ranks import ALONE, Ranks
from mindreid.losses.margins import Margin
from mindreid.registry import LOSSES, LossSpec

_TINY = 1e-12


class CrossEntropy(nn.Cell):
    """This is the mean loss of logits [N, C] for labels [N] in [0, C). `smoothing` is spread over C.

    With a `Margin`, it takes cosines. A `gamma` above 0 gives the focal loss (Lin et al., 2017), which
    multiplies each image's loss by (1 - exp(-loss)) to that power.
    """

    def __init__(self, smoothing: float = 0.1, margin: nn.Cell | None = None, gamma: float = 0.0) -> None:
        super().__init__()
        if not 0 <= smoothing <= 1:
            raise ValueError(f"smoothing must be from 0 to 1, not {smoothing!r}")
        self.smoothing, self.margin, self.gamma = float(smoothing), margin, float(gamma)
        self.join_ranks, self.sum_ranks = JoinRanks(ALONE), SumRanks(ALONE)

    def mean_loss(self, logits: Tensor, is_target: Tensor, classes: int) -> Tensor:
        logits, is_target = ops.cast(logits, ms.float32), ops.cast(is_target, ms.float32)
        if self.margin is not None:
            logits = self.margin(logits, is_target)
        peaks = self.join_ranks(ops.amax(ops.stop_gradient(logits), 1).reshape(1, -1))
        shifted = logits - ops.amax(ops.stop_gradient(peaks), 0).reshape(-1, 1)
        targets = is_target * (1 - self.smoothing) + self.smoothing / classes
        sums = self.sum_ranks(ops.stack((ops.exp(shifted).sum(1), (targets * shifted).sum(1))))
        partition, expected = ops.unstack(sums)
        losses = ops.log(partition) - expected
        if self.gamma:
            losses = losses * ops.pow(ops.maximum(1 - ops.exp(-losses), _TINY), self.gamma)
        return losses.mean()

    def construct(self, logits: Tensor, labels: Tensor) -> Tensor:
        classes = logits.shape[1]
        is_target = ops.cast(labels, ms.int32).reshape(-1, 1) == ops.arange(classes, dtype=ms.int32)
        return self.mean_loss(logits, is_target, classes)


class ShardedCrossEntropy(CrossEntropy):
    """It takes the global batch's logits for this rank's share of the classes, and this rank's labels.

    Every rank gets the global batch's loss. Only a few numbers an image cross between them.
    """

    def __init__(
        self, smoothing: float, classes: int, ranks: Ranks, margin: nn.Cell | None = None, gamma: float = 0.0
    ) -> None:
        super().__init__(smoothing, margin, gamma)
        self.classes = classes
        self.own_classes = Tensor(np.arange(classes, dtype=np.float32)[ranks.share(classes)])
        self.join_ranks, self.sum_ranks = JoinRanks(ranks), SumRanks(ranks)

    def construct(self, logits: Tensor, labels: Tensor) -> Tensor:
        all_labels = self.join_ranks(ops.cast(labels, ms.float32))
        return self.mean_loss(logits, all_labels.reshape(-1, 1) == self.own_classes, self.classes)


def _cross_entropy(config: Config, classes: int, ranks: Ranks, smoothing: float, gamma: float) -> nn.Cell:
    model, margin = config.model, None
    if model.classifier != "linear":
        margin = Margin(model.classifier, model.classifier_scale, model.classifier_margin)
    if config.parallel.shard_classifier:
        return ShardedCrossEntropy(smoothing, classes, ranks, margin, gamma)
    return CrossEntropy(smoothing, margin, gamma)


def _identity(config: Config, classes: int, ranks: Ranks) -> nn.Cell:
    return _cross_entropy(config, classes, ranks, config.loss.label_smoothing, 0)


def _focal(config: Config, classes: int, ranks: Ranks) -> nn.Cell:
    return _cross_entropy(config, classes, ranks, 0, config.loss.focal_gamma)


LOSSES.add_built_in({"identity": LossSpec(_identity, "logits"), "focal": LossSpec(_focal, "logits")})
