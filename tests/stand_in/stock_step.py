"""Runs on the stand-in: MindSpore's own loss-scale step, whose result follows the overflow check."""

import json

import mindspore as ms
import numpy as np
from mindspore import Tensor, nn, ops

from tests.stand_in import mark

ms.set_device("Ascend")
ms.set_context(mode=ms.GRAPH_MODE, jit_config={"jit_level": "O0"})


class Sliced(nn.Cell):
    def __init__(self):
        super().__init__()
        self.dense = nn.Dense(16, 16)

    def construct(self, x):
        return ops.Slice()(self.dense(x), (0, 0), (2, 9)).sum()


network = Sliced()
scale = nn.DynamicLossScaleUpdateCell(1024, 2, 1000)
step = nn.TrainOneStepWithLossScaleCell(network, nn.Adam(network.trainable_params()), scale)
for _ in range(3):
    _, overflow, _ = step(Tensor(np.ones((5, 16), np.float32)))
    mark()
print(json.dumps([bool(overflow.asnumpy()), float(step.scale_sense.asnumpy())]))
