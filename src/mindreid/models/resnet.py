"""ResNet (He et al., 2016), with the stride on the 3x3 convolution as in torchvision."""

from mindspore import Tensor, nn

from mindreid.config.model import ModelConfig
from mindreid.layers import Layers
from mindreid.models.modality import through_own_stems
from mindreid.models.non_local import NonLocal
from mindreid.models.shapes import RESNETS, non_local_blocks


class Block(nn.Cell):
    """A residual block: two 3x3 convolutions, or a bottleneck of 1x1, 3x3 and 1x1."""

    def __init__(
        self, layers: Layers, inputs: int, width: int, stride: int, bottleneck: bool, ibn: bool
    ) -> None:
        super().__init__()
        self.channels = 4 * width if bottleneck else width
        self.bottleneck = bottleneck
        first = layers.conv_instance_batch_norm if ibn else layers.conv_norm
        if bottleneck:
            self.conv1 = first(inputs, width, 1)
            self.conv2 = layers.conv_norm(width, width, 3, stride)
            self.conv3 = layers.conv_norm(width, self.channels, 1)
        else:
            self.conv1 = first(inputs, width, 3, stride)
            self.conv2 = layers.conv_norm(width, width, 3)
        reshapes = stride != 1 or inputs != self.channels
        self.downsample = layers.conv_norm(inputs, self.channels, 1, stride, relu=False) if reshapes else None
        self.non_local: nn.Cell | None = None

    def construct(self, x: Tensor) -> Tensor:
        shortcut = x if self.downsample is None else self.downsample(x)
        y = self.conv1(x)
        y = self.conv3(self.conv2(y), shortcut) if self.bottleneck else self.conv2(y, shortcut)
        return y if self.non_local is None else self.non_local(y)


def _blocks(layers: Layers, model: ModelConfig, stage: int, stride: int, first: int = 0) -> list[nn.Cell]:
    """The blocks of a stage, counted from 0, from its `first` on."""
    depths, bottleneck = RESNETS[model.backbone]
    width, expansion = 64 << stage, 4 if bottleneck else 1
    blocks = []
    for index in range(first, depths[stage]):
        inputs = width * expansion if index else width * expansion // 2 if stage else 64
        blocks.append(
            Block(layers, inputs, width, 1 if index else stride, bottleneck, model.ibn and stage < 3)
        )
        if model.non_local and index in non_local_blocks(model.backbone, stage):
            blocks[-1].non_local = NonLocal(layers, width * expansion)
    return blocks


class Branch(nn.Cell):
    """One of MGN's copies of all that follows the third stage's first block. Blocks keep their numbers."""

    def __init__(self, layers: Layers, model: ModelConfig, last_stride: int) -> None:
        super().__init__()
        self.layer3 = nn.SequentialCell([nn.Identity(), *_blocks(layers, model, 2, 1, first=1)])
        self.layer4 = nn.SequentialCell(_blocks(layers, model, 3, last_stride))

    def construct(self, x: Tensor) -> Tensor:
        return self.layer4(self.layer3(x))


class ResNet(nn.Cell):
    """Returns a feature map for each branch."""

    def __init__(self, layers: Layers, model: ModelConfig) -> None:
        super().__init__()
        self.channels = 2048 if RESNETS[model.backbone][1] else 512
        self.conv1 = layers.conv_norm(3, 64, 7, 2, relu=False)
        self.infrared_conv1 = layers.conv_norm(3, 64, 7, 2, relu=False) if model.modality_stems else None
        self.pool = layers.max_pool(relu=model.stem != "bot", ceil=model.stem == "fastreid")
        self.layer1 = nn.SequentialCell(_blocks(layers, model, 0, 1))
        self.layer2 = nn.SequentialCell(_blocks(layers, model, 1, 2))
        third, self.is_branched = _blocks(layers, model, 2, 2), model.parts == "mgn"
        self.layer3 = nn.SequentialCell(third[:1] if self.is_branched else third)
        if self.is_branched:
            self.branches = nn.CellList(
                [Branch(layers, model, stride) for stride in (model.last_stride, 1, 1)]
            )
        else:
            self.layer4 = nn.SequentialCell(_blocks(layers, model, 3, model.last_stride))

    def stages(self) -> list[list[nn.Cell]]:
        ends = list(self.branches) if self.is_branched else [self]
        third = [self.layer3, *(end.layer3 for end in ends)]
        stems = [stem for stem in (self.conv1, self.infrared_conv1) if stem is not None]
        return [stems, [self.layer1], [self.layer2], third, [end.layer4 for end in ends]]

    def construct(self, x: Tensor, infrared: Tensor | None = None) -> tuple[Tensor, ...]:
        if self.infrared_conv1 is None:
            x = self.conv1(x)
        else:
            x = through_own_stems(self.conv1, self.infrared_conv1, x, infrared)
        x = self.layer3(self.layer2(self.layer1(self.pool(x))))
        return tuple([branch(x) for branch in self.branches]) if self.is_branched else (self.layer4(x),)
