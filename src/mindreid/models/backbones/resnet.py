"""ResNet (He et al., 2016), with the stride on the 3x3 convolution as in torchvision."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from mindreid.config import Config
from mindreid.config.model import ModelConfig
from mindreid.models.weight_names import NORM_RULES, fold_bias, renamed
from mindreid.registry import BACKBONES, BackboneSpec, Pretrained
from mindreid.storage.tensors import Arrays

_BYTES = 150  # measured, for a pixel and block. Blocks past the 16th are on small maps, and count half
_RULES = (  # torchvision and IBN-Net
    (r"bn1\.IN\.", "conv1.instance_norm."),
    (r"bn1\.BN\.", "conv1.batch.norm."),
    (r"\bbn(\d)\.", r"conv\1.norm."),
    (r"downsample\.0\.", "downsample."),
    (r"downsample\.1\.", "downsample.norm."),
)
_IBN = Pretrained(
    "weights/resnet50_ibn_a",
    to_bring="resnet50_ibn_a-d9d0bb7b.pth, from the releases of github.com/XingangPan/IBN-Net",
)


@dataclass(frozen=True, kw_only=True)
class ResNet(BackboneSpec):
    depths: tuple[int, int, int, int]
    bottleneck: bool = False
    non_local_counts: tuple[int, int, int, int] = (0, 2, 3, 0)
    keys: tuple[str, ...] = ("last_stride", "stem", "ibn", "non_local", "modality_stems", "pool", "parts")
    has_branches: bool = True

    def build(self, config: Config, layers: Any) -> Any:
        return _network(self, config.model, layers)

    def check(self, config: Config) -> None:
        if config.model.stem == "fastreid" and min(config.data.image_size) < 3:
            raise ValueError("This backbone needs a data.image_size of at least 3 a side.")

    def stage_count(self) -> int:
        return 5

    def image_bytes(self, config: Config) -> float:
        blocks = sum(self.depths)
        size = math.prod(config.data.image_size) * _BYTES * min(blocks, 8 + blocks / 2)
        return size * (0.8 if config.model.last_stride == 2 else 1) * 0.65**config.finetune.freeze_stages

    def convert(self, weights: Arrays, model: ModelConfig) -> Arrays:
        return _convert(weights, self, model)

    def non_local_blocks(self, stage: int) -> range:
        """Returns the blocks of a stage, counted from 0, that a non-local block follows."""
        return range(max(self.depths[stage] - self.non_local_counts[stage], 0), self.depths[stage])


SIZES = {
    "resnet10": ResNet(depths=(1, 1, 1, 1)),
    "resnet18": ResNet(depths=(2, 2, 2, 2), weights=(Pretrained("timm/resnet18.tv_in1k"),)),
    "resnet34": ResNet(depths=(3, 4, 6, 3), weights=(Pretrained("timm/resnet34.tv_in1k"),)),
    "resnet50": ResNet(
        depths=(3, 4, 6, 3),
        bottleneck=True,
        is_large=True,
        weights=(Pretrained("timm/resnet50.tv_in1k"), _IBN),
    ),
    "resnet101": ResNet(
        depths=(3, 4, 23, 3),
        bottleneck=True,
        non_local_counts=(0, 2, 9, 0),
        is_large=True,
        weights=(Pretrained("timm/resnet101.tv_in1k"),),
    ),
}
BACKBONES.add_built_in(SIZES)


def _network(spec: ResNet, model: ModelConfig, layers: Any) -> Any:
    from mindspore import Tensor, nn

    from mindreid.models.blocks import NonLocal, through_own_stems

    class Block(nn.Cell):
        """A residual block has two 3x3 convolutions, or a bottleneck of 1x1, 3x3 and 1x1."""

        def __init__(self, inputs: int, width: int, stride: int, bottleneck: bool, ibn: bool) -> None:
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
            self.downsample = (
                layers.conv_norm(inputs, self.channels, 1, stride, relu=False) if reshapes else None
            )
            self.non_local: nn.Cell | None = None

        def construct(self, x: Tensor) -> Tensor:
            shortcut = x if self.downsample is None else self.downsample(x)
            y = self.conv1(x)
            y = self.conv3(self.conv2(y), shortcut) if self.bottleneck else self.conv2(y, shortcut)
            return y if self.non_local is None else self.non_local(y)

    def blocks_of(stage: int, stride: int, first: int = 0) -> list[nn.Cell]:
        """Makes the blocks of a stage, counted from 0, from its `first` on."""
        depths, bottleneck = spec.depths, spec.bottleneck
        width, expansion = 64 << stage, 4 if bottleneck else 1
        blocks = []
        for index in range(first, depths[stage]):
            inputs = width * expansion if index else width * expansion // 2 if stage else 64
            blocks.append(Block(inputs, width, 1 if index else stride, bottleneck, model.ibn and stage < 3))
            if model.non_local and index in spec.non_local_blocks(stage):
                blocks[-1].non_local = NonLocal(layers, width * expansion)
        return blocks

    class Branch(nn.Cell):
        """Each MGN branch copies all after the third stage's first block. Blocks keep their numbers."""

        def __init__(self, last_stride: int) -> None:
            super().__init__()
            self.layer3 = nn.SequentialCell([nn.Identity(), *blocks_of(2, 1, first=1)])
            self.layer4 = nn.SequentialCell(blocks_of(3, last_stride))

        def construct(self, x: Tensor) -> Tensor:
            return self.layer4(self.layer3(x))

    class Network(nn.Cell):
        """It returns a feature map for each branch."""

        def __init__(self) -> None:
            super().__init__()
            self.channels = 2048 if spec.bottleneck else 512
            self.conv1 = layers.conv_norm(3, 64, 7, 2, relu=False)
            self.infrared_conv1 = layers.conv_norm(3, 64, 7, 2, relu=False) if model.modality_stems else None
            self.pool = layers.max_pool(relu=model.stem != "bot", ceil=model.stem == "fastreid")
            self.layer1 = nn.SequentialCell(blocks_of(0, 1))
            self.layer2 = nn.SequentialCell(blocks_of(1, 2))
            third, self.is_branched = blocks_of(2, 2), model.parts == "mgn"
            self.layer3 = nn.SequentialCell(third[:1] if self.is_branched else third)
            if self.is_branched:
                self.branches = nn.CellList([Branch(stride) for stride in (model.last_stride, 1, 1)])
            else:
                self.layer4 = nn.SequentialCell(blocks_of(3, model.last_stride))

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

    return Network()


def _convert_non_local(arrays: Arrays, spec: ResNet) -> Arrays:
    """fast-reid keeps a list of these blocks for each stage."""
    for stage in range(4):
        for number, block in enumerate(spec.non_local_blocks(stage)):
            theirs, ours = f"NL_{stage + 1}.{number}", f"layer{stage + 1}.{block}.non_local"
            arrays = renamed(
                arrays,
                [
                    (rf"^{theirs}\.W\.0", f"{ours}.output"),
                    (rf"^{theirs}\.W\.1", f"{ours}.output.norm"),
                    *NORM_RULES,
                ],
            )
            fold_bias(arrays, f"{ours}.output.bias", f"{ours}.output.norm")
            for kind in ("weight", "bias"):
                names = [f"{theirs}.{name}.{kind}" for name in ("theta", "phi", "g")]
                if all(name in arrays for name in names):
                    arrays[f"{ours}.project.{kind}"] = np.concatenate([arrays.pop(name) for name in names])
    return arrays


def _convert(arrays: Arrays, spec: ResNet, model: ModelConfig) -> Arrays:
    arrays = renamed(arrays, [*_RULES, *NORM_RULES])
    for unit in [
        name.removesuffix(".instance_norm.gamma") for name in arrays if "instance_norm.gamma" in name
    ]:
        if (weight := arrays.pop(f"{unit}.weight", None)) is not None:
            half = len(weight) // 2
            arrays |= {f"{unit}.instance.weight": weight[:half], f"{unit}.batch.weight": weight[half:]}
    return _convert_non_local(arrays, spec) if model.non_local else arrays
