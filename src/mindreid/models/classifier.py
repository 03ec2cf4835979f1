"""The identity classifier, which only training uses."""

import numpy as np
from mindspore import Parameter, Tensor, nn, ops

from mindreid.device.collectives import JoinRanks
from mindreid.device.ranks import ALONE, Ranks
from mindreid.models.encoder import Encoder

_CLASSIFIER_STREAM = 3
_BLOCK_CLASSES = 4096


def _first_weights(rows: slice, width: int, std: float, seed: int) -> np.ndarray:
    """Drawn in blocks, so that a class gets the same row however the classes are shared out."""
    weights = np.empty((rows.stop - rows.start, width), np.float32)
    for first in range(rows.start - rows.start % _BLOCK_CLASSES, rows.stop, _BLOCK_CLASSES):
        start, stop = max(first, rows.start), min(first + _BLOCK_CLASSES, rows.stop)
        rng = np.random.default_rng([seed, _CLASSIFIER_STREAM, first])
        block = rng.standard_normal((stop - first, width), np.float32)
        weights[start - rows.start : stop - rows.start] = block[start - first :] * std
    return weights


class LinearClassifier(nn.Cell):
    """Without a bias. Over several `ranks`, it gives the global batch's logits for this rank's classes."""

    def __init__(self, width: int, classes: int, std: float, seed: int, ranks: Ranks = ALONE) -> None:
        super().__init__()
        self.weight = Parameter(_first_weights(ranks.share(classes), width, std, seed))
        self.join_ranks = JoinRanks(ranks)
        self.project = ops.MatMul(transpose_b=True)

    def construct(self, features: Tensor) -> Tensor:
        return self.project(self.join_ranks(features), self.weight)


class ClassifyingNetwork(nn.Cell):
    """Images to the triplet's features and the cross-entropy's logits."""

    def __init__(self, encoder: Encoder, classifier: nn.Cell) -> None:
        super().__init__(auto_prefix=False)
        self.encoder, self.classifier = encoder, classifier
        classifier.update_parameters_name("classifier.")

    def construct(self, images: Tensor) -> tuple[Tensor, Tensor]:
        pooled, necked = self.encoder(images)
        return pooled, self.classifier(necked)
