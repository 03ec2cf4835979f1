"""What a backbone is written against. It never names an axis, so it runs in either form."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field

import numpy as np
from mindspore import Parameter, Tensor, nn, ops

from mindreid.device.ranks import ALONE, Ranks
from mindreid.layers.norm import Norm

_add, _relu = ops.Add(), ops.ReLU()


class ConvNorm(nn.Cell):
    """Convolution, batch normalisation, an optional shortcut added, then an optional ReLU."""

    def __init__(self, convolve: nn.Cell, weight: np.ndarray, norm: Norm, relu: bool) -> None:
        super().__init__()
        self.weight = Parameter(weight)
        self.convolve, self.norm, self.relu = convolve, norm, relu

    def convolve_and_normalise(self, x: Tensor) -> Tensor:
        return self.norm(self.convolve(x, self.weight))

    def construct(self, x: Tensor, shortcut: Tensor | None = None) -> Tensor:
        y = self.convolve_and_normalise(x)
        if shortcut is not None:
            y = _add(y, shortcut)
        return _relu(y) if self.relu else y


@dataclass
class Layers(ABC):
    """Makes layers of one form. Parameters have the same names and shapes in every form."""

    rng: np.random.Generator = field(default_factory=np.random.default_rng)
    ranks: Ranks = ALONE  # those that share normalisation statistics

    def filters(self, inputs: int, outputs: int, size: int) -> np.ndarray:
        """He's initialisation by fan-out, as OIHW."""
        std = np.float32(np.sqrt(2 / (outputs * size * size)))
        return self.rng.standard_normal((outputs, inputs, size, size), np.float32) * std

    @abstractmethod
    def from_channels_last(self) -> nn.Cell:
        """From float32 NHWC to this form's activations."""

    @abstractmethod
    def conv_norm(self, inputs: int, outputs: int, size: int, stride: int = 1, relu: bool = True) -> nn.Cell:
        """A `ConvNorm` with an odd `size`, padded by half of it."""

    @abstractmethod
    def max_pool(self) -> nn.Cell:
        """3x3 at stride 2, padded by 1, of activations that are not negative."""

    @abstractmethod
    def average_pool(self) -> nn.Cell:
        """From activations to float32 [N, C]."""
