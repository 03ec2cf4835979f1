"""The native form: NCHW layers on MindSpore's own operators, for Ascend, GPU and export."""

from dataclasses import dataclass

import mindspore as ms
from mindspore import Tensor, nn, ops

from mindreid.layers.base import ConvNorm, Layers
from mindreid.layers.norm import channels_first_norm


class ToChannelsFirst(nn.Cell):
    def __init__(self, half: bool) -> None:
        super().__init__()
        self.precision = ms.float16 if half else ms.float32

    def construct(self, x: Tensor) -> Tensor:
        return ops.transpose(ops.cast(x, self.precision), (0, 3, 1, 2))


class Convolution(nn.Cell):
    def __init__(self, outputs: int, size: int, stride: int) -> None:
        super().__init__()
        self.convolve = ops.Conv2D(outputs, size, pad_mode="pad", pad=size // 2, stride=stride)

    def construct(self, x: Tensor, weight: Tensor) -> Tensor:
        return self.convolve(x, ops.cast(weight, x.dtype))


class MaxPool(nn.Cell):
    """Pads apart from pooling, since `pad_mode="same"` puts the padding on the other side."""

    def __init__(self) -> None:
        super().__init__()
        self.pad = ops.Pad(((0, 0), (0, 0), (1, 1), (1, 1)))
        self.pool = ops.MaxPool(kernel_size=3, strides=2, pad_mode="valid")

    def construct(self, x: Tensor) -> Tensor:
        return self.pool(self.pad(x))


class AveragePool(nn.Cell):
    def construct(self, x: Tensor) -> Tensor:
        return ops.mean(ops.cast(x, ms.float32), (2, 3))


@dataclass
class NativeLayers(Layers):
    half: bool = False  # float16 activations over float32 parameters

    def from_channels_last(self) -> nn.Cell:
        return ToChannelsFirst(self.half)

    def conv_norm(self, inputs: int, outputs: int, size: int, stride: int = 1, relu: bool = True) -> nn.Cell:
        norm = channels_first_norm(outputs, self.ranks)
        return ConvNorm(Convolution(outputs, size, stride), self.filters(inputs, outputs, size), norm, relu)

    def max_pool(self) -> nn.Cell:
        return MaxPool()

    def average_pool(self) -> nn.Cell:
        return AveragePool()
