"""ResNet (He et al., 2016), with the stride on the 3x3 convolution as in torchvision."""

from mindspore import Tensor, nn

from mindreid.layers import Layers


class Block(nn.Cell):
    """A residual block: two 3x3 convolutions, or a bottleneck of 1x1, 3x3 and 1x1."""

    def __init__(self, layers: Layers, inputs: int, width: int, stride: int, bottleneck: bool) -> None:
        super().__init__()
        self.channels = 4 * width if bottleneck else width
        self.bottleneck = bottleneck
        if bottleneck:
            self.conv1 = layers.conv_norm(inputs, width, 1)
            self.conv2 = layers.conv_norm(width, width, 3, stride)
            self.conv3 = layers.conv_norm(width, self.channels, 1)
        else:
            self.conv1 = layers.conv_norm(inputs, width, 3, stride)
            self.conv2 = layers.conv_norm(width, width, 3)
        reshapes = stride != 1 or inputs != self.channels
        self.downsample = layers.conv_norm(inputs, self.channels, 1, stride, relu=False) if reshapes else None

    def construct(self, x: Tensor) -> Tensor:
        shortcut = x if self.downsample is None else self.downsample(x)
        if self.bottleneck:
            return self.conv3(self.conv2(self.conv1(x)), shortcut)
        return self.conv2(self.conv1(x), shortcut)


_SHAPES = {
    "resnet10": ((1, 1, 1, 1), False),
    "resnet18": ((2, 2, 2, 2), False),
    "resnet34": ((3, 4, 6, 3), False),
    "resnet50": ((3, 4, 6, 3), True),
    "resnet101": ((3, 4, 23, 3), True),
}


class ResNet(nn.Cell):
    def __init__(self, layers: Layers, name: str, last_stride: int) -> None:
        super().__init__()
        depths, bottleneck = _SHAPES[name]
        self.channels = 64
        self.conv1 = layers.conv_norm(3, self.channels, 7, 2)
        self.pool = layers.max_pool()
        stages = []
        for depth, width, stride in zip(depths, (64, 128, 256, 512), (1, 2, 2, last_stride), strict=True):
            blocks = []
            for index in range(depth):
                blocks.append(Block(layers, self.channels, width, 1 if index else stride, bottleneck))
                self.channels = blocks[-1].channels
            stages.append(nn.SequentialCell(blocks))
        self.layer1, self.layer2, self.layer3, self.layer4 = stages

    def construct(self, x: Tensor) -> Tensor:
        return self.layer4(self.layer3(self.layer2(self.layer1(self.pool(self.conv1(x))))))
