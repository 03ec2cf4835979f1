"""A small float16 network with BatchNorm, for tests of the step."""

import mindspore as ms
import numpy as np
from mindspore import Tensor, nn, ops

from mindreid.training import LossScale, LossScaleStep


class SmallLoss(nn.Cell):
    def __init__(self, after_product=None):
        super().__init__()
        self.weight = ms.Parameter(np.random.default_rng(0).standard_normal((4, 3), np.float32))
        self.after_product = after_product or nn.Identity()
        self.norm = nn.BatchNorm2d(3)

    def construct(self, x):
        product = self.after_product(ops.matmul(x.astype(ms.float16), self.weight.astype(ms.float16)))
        normalised = self.norm(product.astype(ms.float32).reshape(-1, 3, 1, 1)).reshape(-1, 3)
        return ops.square(ops.relu(normalised) - ops.sign(x[:, :3])).mean()


def small_step(scale=128, loss=None, dynamic=True, window=1000, **options):
    loss = loss or SmallLoss()
    optimizer = nn.Adam(loss.trainable_params(), 0.01)
    return LossScaleStep(loss, optimizer, LossScale(scale, dynamic, window), **options)


def batch(seed=0, size=1.0):
    return Tensor(np.random.default_rng(seed).standard_normal((8, 4), np.float32) * np.float32(size))


def state_of(step):
    """The weights, the statistics and all of the optimiser's state."""
    parameters = [*step.network.get_parameters(), *step.optimizer.get_parameters()]
    return {parameter.name: parameter.asnumpy().tobytes() for parameter in parameters}
