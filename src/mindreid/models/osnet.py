"""OSNet (Zhou et al., "Omni-Scale Feature Learning for Person Re-Identification", 2019)."""

import mindspore as ms
from mindspore import Tensor, nn, ops

from mindreid.config.model import ModelConfig
from mindreid.layers import Layers
from mindreid.models.shapes import OSNETS

_GATE_REDUCTION = 16


class Gate(nn.Cell):
    """Scales each image's channels by a function of their means."""

    def __init__(self, layers: Layers, channels: int) -> None:
        super().__init__()
        hidden, self.space = channels // _GATE_REDUCTION, layers.space()
        self.squeeze = layers.dense(channels, hidden, (2 / hidden) ** 0.5)
        self.excite = layers.dense(hidden, channels, (2 / channels) ** 0.5)

    def construct(self, x: Tensor) -> Tensor:
        logits = ops.cast(self.excite(ops.relu(self.squeeze(self.space.mean(x)))), ms.float32)
        return x * self.space.spread(ops.sigmoid(logits), x)


class OmniScaleBlock(nn.Cell):
    """Four streams of one to four light convolutions, summed under one shared gate."""

    def __init__(self, layers: Layers, inputs: int, outputs: int) -> None:
        super().__init__()
        width = outputs // 4
        self.conv1 = layers.conv_norm(inputs, width, 1)
        self.streams = nn.CellList(
            [
                nn.SequentialCell([layers.separable_conv_norm(width) for _ in range(depth)])
                for depth in (1, 2, 3, 4)
            ]
        )
        self.gate = Gate(layers, width)
        self.conv3 = layers.conv_norm(width, outputs, 1)
        self.downsample = layers.conv_norm(inputs, outputs, 1, relu=False) if inputs != outputs else None

    def construct(self, x: Tensor) -> Tensor:
        narrow = self.conv1(x)
        first, second, third, fourth = [self.gate(stream(narrow)) for stream in self.streams]
        return self.conv3(
            first + second + third + fourth, x if self.downsample is None else self.downsample(x)
        )


def _stage(layers: Layers, inputs: int, outputs: int, halves: bool) -> nn.Cell:
    blocks = [OmniScaleBlock(layers, inputs, outputs), OmniScaleBlock(layers, outputs, outputs)]
    return nn.SequentialCell(
        blocks + ([layers.conv_norm(outputs, outputs, 1), layers.halve()] if halves else [])
    )


class OSNet(nn.Cell):
    def __init__(self, layers: Layers, model: ModelConfig) -> None:
        super().__init__()
        stem, first, second, self.channels = OSNETS[model.backbone]
        self.conv1 = layers.conv_norm(3, stem, 7, 2, relu=False)
        self.pool = layers.max_pool()
        self.conv2 = _stage(layers, stem, first, halves=True)
        self.conv3 = _stage(layers, first, second, halves=True)
        self.conv4 = _stage(layers, second, self.channels, halves=False)
        self.conv5 = layers.conv_norm(self.channels, self.channels, 1)

    def stages(self) -> list[list[nn.Cell]]:
        return [[self.conv1], [self.conv2], [self.conv3], [self.conv4], [self.conv5]]

    def construct(self, x: Tensor) -> tuple[Tensor]:
        return (self.conv5(self.conv4(self.conv3(self.conv2(self.pool(self.conv1(x)))))),)
