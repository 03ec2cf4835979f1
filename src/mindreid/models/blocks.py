"""Optional parts of a convolutional backbone: non-local blocks, and a stem for each modality."""

import mindspore as ms
import numpy as np
from mindspore import Tensor, nn, ops

from mindreid.layers import Layers


class NonLocal(nn.Cell):
    """fast-reid's non-local block (after Wang et al., 2018), which has one inner channel and no softmax.

    Without a softmax, (theta phi') g equals theta (phi' g), so no pixel-by-pixel matrix is needed.
    """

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


def through_own_stems(
    for_visible: nn.Cell, for_infrared: nn.Cell, x: Tensor, infrared: Tensor | None
) -> Tensor:
    """Without `infrared` flags, images are infrared and visible in turn, as the sampler draws them.

    Each stem's statistics then come from its own modality.
    """
    if infrared is not None:
        chosen = ops.cast(infrared > 0, x.dtype).reshape(-1, 1, 1, 1)
        return for_infrared(x) * chosen + for_visible(x) * (1 - chosen)
    first, second = ops.Split(1, 2)(x.reshape(-1, 2 * x.shape[1], x.shape[2], x.shape[3]))
    pairs = ops.cat((for_infrared(first), for_visible(second)), 1)
    return pairs.reshape(x.shape[0], -1, pairs.shape[2], pairs.shape[3])
