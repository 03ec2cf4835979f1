"""Centre loss (Wen et al., 2016)."""

import mindspore as ms
import numpy as np
from mindspore import Parameter, Tensor, nn, ops

from mindreid.config import Config
from mindreid.registry import LOSSES, LossSpec

_CENTRES_STREAM = 5


class CentreLoss(nn.Cell):
    """This is the mean squared distance of features [N, D] from the learnt `centres` of their labels."""

    def __init__(self, classes: int, width: int, seed: int = 0) -> None:
        super().__init__()
        rng = np.random.default_rng([seed, _CENTRES_STREAM])
        self.centres = Parameter(rng.standard_normal((classes, width), np.float32), "centres")

    def construct(self, features: Tensor, labels: Tensor) -> Tensor:
        centres = ops.gather(self.centres, ops.cast(labels, ms.int32), 0)
        return ops.square(ops.cast(features, ms.float32) - centres).sum(1).mean()


def _centre(config: Config, classes: int, width: int) -> nn.Cell:
    return CentreLoss(classes, width, config.train.seed)


LOSSES.add_built_in({"centre": LossSpec(_centre)})
