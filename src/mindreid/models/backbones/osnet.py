"""OSNet (Zhou et al., "Omni-Scale Feature Learning for Person Re-Identification", 2019)."""

import math
from dataclasses import dataclass
from typing import Any

from mindreid.config import Config
from mindreid.config.model import ModelConfig
from mindreid.models.weight_names import NORM_RULES, renamed
from mindreid.registry import BACKBONES, BackboneSpec, Pretrained
from mindreid.storage.tensors import Arrays

_GATE_REDUCTION = 16
_BYTES = 57  # measured, for a pixel and channel of the stem
_RULES = (  # torchreid
    (r"^(conv[23]\.2)\.0\.", r"\1."),
    (r"conv2a\.", "conv2a.0."),
    (r"conv2([a-d])\.", lambda match: f"streams.{'abcd'.index(match[1])}."),
    (r"(streams\.\d\.\d)\.conv1\.weight", r"\1.weight"),
    (r"(streams\.\d\.\d)\.conv2\.weight", r"\1.depthwise"),
    (r"\.conv\.weight", ".weight"),
    (r"\.bn\.", ".norm."),
    (r"gate\.fc1", "gate.squeeze"),
    (r"gate\.fc2", "gate.excite"),
)


@dataclass(frozen=True, kw_only=True)
class OSNet(BackboneSpec):
    channels: tuple[int, int, int, int]  # of the stem and of each stage

    def build(self, config: Config, layers: Any) -> Any:
        return _network(self, layers)

    def check(self, config: Config) -> None:
        if min(config.data.image_size) < 16:
            raise ValueError("This backbone needs a data.image_size of at least 16 a side.")

    def stage_count(self) -> int:
        return 5

    def image_bytes(self, config: Config) -> float:
        pixels = math.prod(config.data.image_size)
        return pixels * _BYTES * self.channels[0] * 0.65**config.finetune.freeze_stages

    def convert(self, weights: Arrays, model: ModelConfig) -> Arrays:
        weights = renamed(weights, [*_RULES, *NORM_RULES])
        return {name: x.reshape(x.shape[:2]) if ".gate." in name else x for name, x in weights.items()}


SIZES = {
    name: OSNet(
        channels=channels,
        weights=(Pretrained(f"weights/{name}", to_bring=f"{name}_imagenet.pth, from torchreid's model zoo"),),
    )
    for name, channels in {
        "osnet_x0_25": (16, 64, 96, 128),
        "osnet_x0_5": (32, 128, 192, 256),
        "osnet_x0_75": (48, 192, 288, 384),
        "osnet_x1_0": (64, 256, 384, 512),
    }.items()
}
BACKBONES.add_built_in(SIZES)


def _network(spec: OSNet, layers: Any) -> Any:
    import mindspore as ms
    from mindspore import Tensor, nn, ops

    class Gate(nn.Cell):
        """The gate scales each image's channels by a function of their means."""

        def __init__(self, channels: int) -> None:
            super().__init__()
            hidden, self.space = channels // _GATE_REDUCTION, layers.space()
            self.squeeze = layers.dense(channels, hidden, (2 / hidden) ** 0.5)
            self.excite = layers.dense(hidden, channels, (2 / channels) ** 0.5)

        def construct(self, x: Tensor) -> Tensor:
            logits = ops.cast(self.excite(ops.relu(self.squeeze(self.space.mean(x)))), ms.float32)
            return x * self.space.spread(ops.sigmoid(logits), x)

    class OmniScaleBlock(nn.Cell):
        """Four streams of one to four light convolutions, summed under one shared gate."""

        def __init__(self, inputs: int, outputs: int) -> None:
            super().__init__()
            width = outputs // 4
            self.conv1 = layers.conv_norm(inputs, width, 1)
            self.streams = nn.CellList(
                [
                    nn.SequentialCell([layers.separable_conv_norm(width) for _ in range(depth)])
                    for depth in (1, 2, 3, 4)
                ]
            )
            self.gate = Gate(width)
            self.conv3 = layers.conv_norm(width, outputs, 1)
            self.downsample = layers.conv_norm(inputs, outputs, 1, relu=False) if inputs != outputs else None

        def construct(self, x: Tensor) -> Tensor:
            narrow = self.conv1(x)
            first, second, third, fourth = [self.gate(stream(narrow)) for stream in self.streams]
            return self.conv3(
                first + second + third + fourth, x if self.downsample is None else self.downsample(x)
            )

    def stage(inputs: int, outputs: int, halves: bool) -> nn.Cell:
        blocks = [OmniScaleBlock(inputs, outputs), OmniScaleBlock(outputs, outputs)]
        return nn.SequentialCell(
            blocks + ([layers.conv_norm(outputs, outputs, 1), layers.halve()] if halves else [])
        )

    class Network(nn.Cell):
        def __init__(self) -> None:
            super().__init__()
            stem, first, second, self.channels = spec.channels
            self.conv1 = layers.conv_norm(3, stem, 7, 2, relu=False)
            self.pool = layers.max_pool()
            self.conv2 = stage(stem, first, halves=True)
            self.conv3 = stage(first, second, halves=True)
            self.conv4 = stage(second, self.channels, halves=False)
            self.conv5 = layers.conv_norm(self.channels, self.channels, 1)

        def stages(self) -> list[list[nn.Cell]]:
            return [[self.conv1], [self.conv2], [self.conv3], [self.conv4], [self.conv5]]

        def construct(self, x: Tensor) -> tuple[Tensor]:
            return (self.conv5(self.conv4(self.conv3(self.conv2(self.pool(self.conv1(x)))))),)

    return Network()
