"""The native form: NCHW layers on MindSpore's own operators, for Ascend, GPU and export."""

import mindspore as ms
import numpy as np
from mindspore import Parameter, Tensor, nn, ops

from mindreid.layers.base import Layers
from mindreid.layers.norm import Affine
from mindreid.layers.space import Space
from mindreid.layers.units import ConvNorm

_LOWEST = -6e4  # within float16's range

_add_bias = ops.BiasAdd()


class ChannelsFirst(Space):
    def __init__(self, precision: ms.Type) -> None:
        super().__init__(channel_axis=1, row_axis=2)
        self.precision = precision

    def from_channels_last(self, x: Tensor) -> Tensor:
        return ops.transpose(ops.cast(x, self.precision), (0, 3, 1, 2))

    def tokens(self, x: Tensor) -> Tensor:
        return ops.transpose(x.reshape(-1, x.shape[1], x.shape[2] * x.shape[3]), (0, 2, 1))

    def mean(self, x: Tensor) -> Tensor:
        return ops.mean(ops.cast(x, ms.float32), (2, 3))

    def spread(self, values: Tensor, x: Tensor) -> Tensor:
        return ops.cast(values, x.dtype).reshape(-1, x.shape[1], 1, 1)

    def scale_images(self, rows: Tensor, factors: Tensor) -> Tensor:
        return (rows.reshape(factors.shape[0], -1) * factors).reshape(rows.shape)

    def scale_columns(self, rows: Tensor, factors: Tensor) -> Tensor:
        return rows * factors

    def shift(self, x: Tensor, bias: Tensor) -> Tensor:
        return _add_bias(x, ops.cast(bias, x.dtype))


class Convolution(nn.Cell):
    def __init__(self, outputs: int, size: int, stride: int, padding: int, groups: int = 1) -> None:
        super().__init__()
        self.convolve = ops.Conv2D(outputs, size, pad_mode="pad", pad=padding, stride=stride, group=groups)

    def construct(self, x: Tensor, weight: Tensor) -> Tensor:
        return self.convolve(x, ops.cast(weight, x.dtype))


class SeparableConvNorm(ConvNorm):
    half_precision = ("weight", "depthwise")

    def __init__(self, layers: "NativeLayers", channels: int) -> None:
        weight, depthwise = layers.filters(channels, channels, 1), layers.filters(1, channels, 3)
        norm = layers.batch_norm(channels, layers.ranks)
        super().__init__(layers.convolution(channels, 1, 1, 0), weight, norm, relu=True)
        self.depthwise, self.convolve_each = (
            Parameter(depthwise),
            layers.depthwise_convolution(channels, 3),
        )

    def convolve_and_normalise(self, x: Tensor) -> Tensor:
        return self.norm(self.convolve_each(self.convolve(x, self.weight), self.depthwise))


@ops.constexpr
def _border(height: int, width: int, before: int) -> Tensor:
    return Tensor(np.pad(np.zeros((height, width), np.float32), (before, 1), constant_values=_LOWEST))


class MaxPool(nn.Cell):
    """Pads apart from pooling, since `pad_mode="same"` does not let one choose the side."""

    def __init__(self, relu: bool, ceil: bool) -> None:
        super().__init__()
        self.relu, self.before = relu, 0 if ceil else 1
        self.pad = ops.Pad(((0, 0), (0, 0), (self.before, 1), (self.before, 1)))
        self.pool = ops.MaxPool(kernel_size=3, strides=2, pad_mode="valid")

    def construct(self, x: Tensor) -> Tensor:
        if self.relu:
            return self.pool(self.pad(ops.relu(x)))
        return self.pool(self.pad(x) + ops.cast(_border(x.shape[2], x.shape[3], self.before), x.dtype))


class LayerNorm(Affine):
    def __init__(self, width: int, epsilon: float) -> None:
        super().__init__(width)
        self.normalise = ops.LayerNorm(1, 1, epsilon)

    def construct(self, rows: Tensor) -> Tensor:
        return self.normalise(rows, self.gamma, self.beta)[0]


class NativeLayers(Layers):
    def space(self) -> Space:
        return self.shared(ChannelsFirst, self.precision)

    def convolution(self, outputs: int, size: int, stride: int, padding: int, groups: int = 1) -> nn.Cell:
        return Convolution(outputs, size, stride, padding, groups)

    def depthwise_convolution(self, channels: int, size: int) -> nn.Cell:
        return self.convolution(channels, size, 1, size // 2, channels)

    def conv_norm(self, inputs: int, outputs: int, size: int, stride: int = 1, relu: bool = True) -> nn.Cell:
        convolve = self.convolution(outputs, size, stride, size // 2)
        norm = self.batch_norm(outputs, self.ranks)
        return ConvNorm(convolve, self.filters(inputs, outputs, size), norm, relu)

    def separable_conv_norm(self, channels: int) -> nn.Cell:
        return SeparableConvNorm(self, channels)

    def max_pool(self, relu: bool = True, ceil: bool = False) -> nn.Cell:
        return MaxPool(relu, ceil)

    def halve(self) -> nn.Cell:
        return nn.AvgPool2d(2, 2)

    def layer_norm(self, width: int, epsilon: float) -> nn.Cell:
        return LayerNorm(width, epsilon)
