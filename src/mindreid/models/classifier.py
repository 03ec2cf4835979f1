"""The identity classifier, which only training uses."""

from collections.abc import Sequence

import numpy as np
from mindspore import Parameter, Tensor, nn, ops

from mindreid.config import Config
from mindreid.config.model import ModelConfig
from mindreid.device.collectives import JoinRanks
from mindreid.device.ranks import ALONE, Ranks
from mindreid.layers.lengths import unit_length
from mindreid.models.encoder import Encoder

_CLASSIFIER_STREAM = 3
_BLOCK_CLASSES = 4096


def _first_weights(rows: slice, width: int, std: float, seed: int) -> np.ndarray:
    """The rows are drawn in blocks, so that a class gets the same row however the classes are shared out."""
    weights = np.empty((rows.stop - rows.start, width), np.float32)
    for first in range(rows.start - rows.start % _BLOCK_CLASSES, rows.stop, _BLOCK_CLASSES):
        start, stop = max(first, rows.start), min(first + _BLOCK_CLASSES, rows.stop)
        rng = np.random.default_rng([seed, _CLASSIFIER_STREAM, first])
        block = rng.standard_normal((stop - first, width), np.float32)
        weights[start - rows.start : stop - rows.start] = block[start - first :] * std
    return weights


class Classifier(nn.Cell):
    """The classifier has no bias. It returns each part's logits, or cosines that the loss then scales.

    Over several `ranks`, it gives the global batch's logits for this rank's classes.
    """

    def __init__(self, model: ModelConfig, width: int, classes: int, seed: int, ranks: Ranks = ALONE) -> None:
        super().__init__()
        self.weight = Parameter(_first_weights(ranks.share(classes), width, model.classifier_std, seed))
        self.parts, self.by_cosine = model.part_count, model.classifier != "linear"
        self.join_ranks = JoinRanks(ranks)
        self.project = ops.MatMul(transpose_b=True)

    def logits(self, features: Tensor, weight: Tensor) -> Tensor:
        if self.by_cosine:
            return self.project(unit_length(features), unit_length(weight))
        return self.project(features, weight)

    def construct(self, features: Tensor) -> list[Tensor]:
        features = self.join_ranks(features)
        if self.parts == 1:
            return [self.logits(features, self.weight)]
        split = ops.Split(1, self.parts)
        parts, weights = split(features), split(self.weight)
        return [self.logits(parts[index], weights[index]) for index in range(self.parts)]


class ClassifyingNetwork(nn.Cell):
    """This network returns the features that the losses compare, and the logits."""

    def __init__(self, encoder: Encoder, classifier: Classifier | None, config: Config) -> None:
        super().__init__(auto_prefix=False)
        self.encoder, self.classifier = encoder, classifier
        self.chosen, self.is_branched = int(config.loss.features == "after"), config.model.parts == "mgn"
        self.batch_fields = ("draws",) if config.model.draws_per_image else ()  # its inputs after the images
        if classifier is not None:
            classifier.update_parameters_name("classifier.")

    def construct(self, images: Tensor, *others: Tensor) -> tuple[Sequence[Tensor], list[Tensor] | None]:
        features = self.encoder(images, *others)
        compared: Sequence[Tensor] = (features[self.chosen],)
        if self.is_branched:  # each branch's whole, and each branch's stripes together
            parts = ops.Split(1, 8)(compared[0])
            compared = (parts[0], parts[1], parts[2], ops.cat(parts[3:5], 1), ops.cat(parts[5:], 1))
        return compared, None if self.classifier is None else self.classifier(features[1])
