"""The lowered form: NHWC float32 layers built from Gather and MatMul, the operators that are fast on CPU."""

from dataclasses import dataclass

from mindspore import nn

from mindreid.layers.base import Layers
from mindreid.layers.lowered.activations import Gelu, Softmax
from mindreid.layers.lowered.depthwise import FourierDepthwise
from mindreid.layers.lowered.direct import DirectConvolution
from mindreid.layers.lowered.norm import LayerNorm, RowNormalise
from mindreid.layers.lowered.pointwise import PointwiseNormalise, pays_to_normalise_weights
from mindreid.layers.lowered.pool import Halve, MaxPool
from mindreid.layers.lowered.space import ChannelsLast
from mindreid.layers.lowered.units import FoldingConvNorm, PointwiseConvNorm, SeparableConvNorm
from mindreid.layers.lowered.winograd import WinogradConvolution
from mindreid.layers.norm import MomentNorm
from mindreid.layers.space import Space

_WIDE = 256


@dataclass
class LoweredLayers(Layers):
    one_image: bool = False  # too few tiles to repay a wide layer's Winograd filters, of four times the size

    def space(self) -> Space:
        return self.shared(ChannelsLast)

    def convolution(self, outputs: int, size: int, stride: int, padding: int) -> nn.Cell:
        if (size, stride, padding) == (3, 1, 1) and not (self.one_image and outputs >= _WIDE):
            return self.shared(WinogradConvolution)
        return self.shared(DirectConvolution, size, stride, padding)

    def depthwise_convolution(self, channels: int, size: int) -> nn.Cell:
        return self.shared(FourierDepthwise)

    def _norm(self, channels: int, normalise: type[RowNormalise] = RowNormalise) -> MomentNorm:
        return MomentNorm(channels, self.shared(normalise, self.ranks))

    def conv_norm(self, inputs: int, outputs: int, size: int, stride: int = 1, relu: bool = True) -> nn.Cell:
        convolve, weight = (
            self.convolution(outputs, size, stride, size // 2),
            self.filters(inputs, outputs, size),
        )
        if isinstance(convolve, DirectConvolution) and pays_to_normalise_weights(weight[0].size, outputs):
            return PointwiseConvNorm(
                convolve, weight, self._norm(outputs, PointwiseNormalise), relu, self.space()
            )
        return FoldingConvNorm(convolve, weight, self._norm(outputs), relu, self.space())

    def separable_conv_norm(self, channels: int) -> nn.Cell:
        weights = self.filters(channels, channels, 1), self.filters(1, channels, 3)
        return SeparableConvNorm(
            self.convolution(channels, 3, 1, 1), *weights, self._norm(channels), self.space()
        )

    def max_pool(self, relu: bool = True, ceil: bool = False) -> nn.Cell:
        return MaxPool(relu, ceil)

    def halve(self) -> nn.Cell:
        return Halve()

    def gelu(self) -> nn.Cell:
        return self.shared(Gelu)

    def softmax(self) -> nn.Cell:
        return self.shared(Softmax)

    def layer_norm(self, width: int, epsilon: float) -> nn.Cell:
        return LayerNorm(width, epsilon, self.space())
