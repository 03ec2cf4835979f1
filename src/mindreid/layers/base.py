"""What a backbone is written against. It never names an axis, so it runs in either form."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable
from dataclasses import dataclass, field
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import nn

from mindreid.device.ranks import ALONE, Ranks
from mindreid.layers.attention import Attention, Gelu
from mindreid.layers.norm import MomentNorm, Norm, Normalise
from mindreid.layers.space import Space
from mindreid.layers.units import Convolve, Dense, DropPath, InstanceBatchNorm, InstanceNorm


@dataclass
class Layers(ABC):
    """Makes layers of one form. Parameters have the same names and shapes in every form."""

    rng: np.random.Generator = field(default_factory=lambda: np.random.default_rng(0))
    ranks: Ranks = ALONE  # those that share normalisation statistics
    precision: ms.Type = field(default_factory=lambda: ms.float32)  # of the activations
    _shared: dict[Hashable, Any] = field(default_factory=dict, init=False)

    def shared(self, make: Callable[..., Any], *settings: Hashable) -> Any:
        """One instance of a cell without parameters, which then compiles once for each shape."""
        if (make, settings) not in self._shared:
            self._shared[make, settings] = make(*settings)
        return self._shared[make, settings]

    def normal(self, std: float, *shape: int) -> np.ndarray:
        return self.rng.standard_normal(shape, np.float32) * np.float32(std)

    def filters(self, inputs: int, outputs: int, size: int) -> np.ndarray:
        """He's initialisation by fan-out, as OIHW."""
        return self.normal(np.sqrt(2 / (outputs * size * size)), outputs, inputs, size, size)

    def conv(self, inputs: int, outputs: int, size: int, stride: int = 1) -> nn.Cell:
        """With a bias, and without padding."""
        weight = self.normal((3 * inputs * size * size) ** -0.5, outputs, inputs, size, size)
        return Convolve(self.convolution(outputs, size, stride, 0), weight, self.space())

    def depthwise(self, channels: int, size: int) -> nn.Cell:
        """A convolution of each channel alone, with a bias. `size` is odd, and the map keeps its shape."""
        weight = self.normal((3 * size * size) ** -0.5, channels, 1, size, size)
        return Convolve(self.depthwise_convolution(channels, size), weight, self.space())

    def dense(self, inputs: int, outputs: int, std: float, bias: bool = True) -> nn.Cell:
        """Of rows [R, inputs]."""
        return Dense(self.normal(std, outputs, inputs), self.space(), self.precision, bias)

    def drop_path(self, chance: float) -> nn.Cell:
        return DropPath(chance, self.space())

    def conv_instance_batch_norm(self, inputs: int, outputs: int, size: int, stride: int = 1) -> nn.Cell:
        half = outputs // 2
        convolve = self.convolution(half, size, stride, size // 2)
        instance = Convolve(convolve, self.filters(inputs, half, size))
        batch = self.conv_norm(inputs, outputs - half, size, stride)
        return InstanceBatchNorm(instance, InstanceNorm(half, self.space()), batch, self.space())

    def batch_norm(self, channels: int, ranks: Ranks) -> Norm:
        """Of NCHW, by statistics over `ranks`."""
        return Norm(channels) if ranks.size == 1 else MomentNorm(channels, self.shared(Normalise, ranks))

    def attention(self, tokens: int, heads: int, width: int) -> nn.Cell:
        return self.shared(Attention, tokens, heads, width)

    def gelu(self) -> nn.Cell:
        return self.shared(Gelu)

    def softmax(self) -> nn.Cell:
        """Along float32 rows [R, width]."""
        return self.shared(nn.Softmax)

    @abstractmethod
    def space(self) -> Space: ...

    @abstractmethod
    def convolution(self, outputs: int, size: int, stride: int, padding: int) -> nn.Cell:
        """Called with activations and an OIHW weight."""

    @abstractmethod
    def depthwise_convolution(self, channels: int, size: int) -> nn.Cell:
        """Called with activations and a weight [C, 1, size, size]."""

    @abstractmethod
    def conv_norm(self, inputs: int, outputs: int, size: int, stride: int = 1, relu: bool = True) -> nn.Cell:
        """A `ConvNorm` with an odd `size`, padded by half of it."""

    @abstractmethod
    def separable_conv_norm(self, channels: int) -> nn.Cell:
        """A `ConvNorm` of a 1x1 `weight` and then a 3x3 `depthwise` convolution."""

    @abstractmethod
    def max_pool(self, relu: bool = True, ceil: bool = False) -> nn.Cell:
        """3x3 at stride 2, padded by 1 all round or, with `ceil`, only where a last window overhangs."""

    @abstractmethod
    def halve(self) -> nn.Cell:
        """2x2 average pooling at stride 2."""

    @abstractmethod
    def layer_norm(self, width: int, epsilon: float) -> nn.Cell:
        """Of float32 rows [R, width]."""
