"""The lowered form: NHWC float32 layers built from Gather and MatMul, the operators that are fast on CPU."""

from mindspore import Tensor, nn, ops

from mindreid.layers.base import ConvNorm, Layers
from mindreid.layers.lowered.direct import DirectConvolution
from mindreid.layers.lowered.norm import RowNormalise
from mindreid.layers.lowered.pool import MaxPool
from mindreid.layers.lowered.rows import add_bias, as_rows, multiply, reshape
from mindreid.layers.lowered.winograd import WinogradConvolution
from mindreid.layers.norm import MomentNorm


class FoldingConvNorm(ConvNorm):
    """At inference the normalisation folds into the weights, which saves passes over the activations."""

    def convolve_and_normalise(self, x: Tensor) -> Tensor:
        if self.training:
            y = self.convolve(x, self.weight)
            return reshape(self.norm(as_rows(y)), y.shape)
        scale, shift = self.norm.affine()
        y = self.convolve(x, multiply(self.weight, reshape(scale, (-1, 1, 1, 1))))
        return reshape(add_bias(as_rows(y), shift), y.shape)


class AveragePool(nn.Cell):
    def construct(self, x: Tensor) -> Tensor:
        return ops.mean(reshape(x, (x.shape[0], -1, x.shape[3])), 1)


class LoweredLayers(Layers):
    def from_channels_last(self) -> nn.Cell:
        return nn.Identity()

    def conv_norm(self, inputs: int, outputs: int, size: int, stride: int = 1, relu: bool = True) -> nn.Cell:
        convolve = WinogradConvolution() if (size, stride) == (3, 1) else DirectConvolution(size, stride)
        norm = MomentNorm(outputs, RowNormalise(self.ranks))
        return FoldingConvNorm(convolve, self.filters(inputs, outputs, size), norm, relu)

    def max_pool(self) -> nn.Cell:
        return MaxPool()

    def average_pool(self) -> nn.Cell:
        return AveragePool()
