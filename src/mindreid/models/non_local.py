"""fast-reid's non-local block (after Wang et al., 2018), which has one inner channel and no softmax."""

import mindspore as ms
import numpy as np
from mindspore import Tensor, nn, ops

from mindreid.layers import Layers


class NonLocal(nn.Cell):
    """Without a softmax, (theta phi') g equals theta (phi' g), so no pixel-by-pixel matrix is needed."""

    def __init__(self, layers: Layers, channels: int) -> None:
        super().__init__()
        self.space = layers.space()
        self.project = layers.conv(channels, 3, 1)  # theta, phi and g
        self.output = layers.conv_norm(1, channels, 1, relu=False)
        self.output.norm.gamma.set_data(Tensor(np.zeros(channels, np.float32)))  # it starts as the identity

    def construct(self, x: Tensor) -> Tensor:
        projected = ops.cast(self.project(x), ms.float32)
        theta, phi, g = [self.space.channel(projected, index) for index in range(3)]
        attended = theta * self.space.spread(self.space.mean(phi * g), theta)
        return self.output(ops.cast(attended, x.dtype), x)
