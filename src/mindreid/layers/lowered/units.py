"""Convolution with batch normalisation, in as few passes over the activations as each case allows."""

import numpy as np
from mindspore import Parameter, Tensor, nn

from mindreid.layers.lowered.rows import multiply, reshape
from mindreid.layers.norm import MomentNorm
from mindreid.layers.space import Space
from mindreid.layers.units import ConvNorm


class FoldingConvNorm(ConvNorm):
    """With fixed statistics, the normalisation folds into the weights."""

    def __init__(
        self, convolve: nn.Cell, weight: np.ndarray, norm: MomentNorm, relu: bool, space: Space
    ) -> None:
        super().__init__(convolve, weight, norm, relu)
        self.space, self.is_baked = space, False

    def dense_weight(self) -> Tensor:
        return self.weight

    def folded(self) -> tuple[Tensor, Tensor]:
        scale, shift = self.norm.affine()
        return self.convolve.arrange(multiply(self.dense_weight(), reshape(scale, (-1, 1, 1, 1)))), shift

    def bake(self) -> None:
        """Folds once and for all, when the parameters will not change again."""
        filters, shift = self.folded()
        self.filters = Parameter(filters, f"{self.weight.name}.filters", requires_grad=False)
        self.shift = Parameter(shift, f"{self.weight.name}.shift", requires_grad=False)
        self.is_baked = True

    def by_batch(self, x: Tensor) -> Tensor:
        norm = self.norm
        return norm.track(norm.normalise(self.convolve(x, self.dense_weight()), *norm.state()))

    def convolve_and_normalise(self, x: Tensor) -> Tensor:
        if self.training:
            return self.by_batch(x)
        filters, shift = (self.filters, self.shift) if self.is_baked else self.folded()
        return self.space.shift(self.convolve.apply_filters(x, filters), shift)


class PointwiseConvNorm(FoldingConvNorm):
    def by_batch(self, x: Tensor) -> Tensor:
        norm, convolve = self.norm, self.convolve
        return norm.track(norm.normalise(convolve.windows(x), convolve.arrange(self.weight), *norm.state()))


class SeparableConvNorm(FoldingConvNorm):
    """The two convolutions run as one dense 3x3, since a depthwise one is very slow on CPU."""

    def __init__(
        self, convolve: nn.Cell, weight: np.ndarray, depthwise: np.ndarray, norm: MomentNorm, space: Space
    ) -> None:
        super().__init__(convolve, weight, norm, True, space)
        self.depthwise = Parameter(depthwise)

    def dense_weight(self) -> Tensor:
        return multiply(self.weight, self.depthwise)


def bake(network: nn.Cell) -> None:
    for _, cell in network.cells_and_names():
        if isinstance(cell, FoldingConvNorm):
            cell.bake()
