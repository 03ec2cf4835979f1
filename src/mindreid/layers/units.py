"""Layers with parameters, put together from the parts of either form."""

import mindspore as ms
import numpy as np
from mindspore import Parameter, Tensor, nn, ops

from mindreid.layers.norm import EPSILON, Affine, Norm
from mindreid.layers.space import Space

_add, _relu, _matmul_nt = ops.Add(), ops.ReLU(), ops.MatMul(transpose_b=True)


def half_precision_parameters(network: nn.Cell) -> list[tuple[nn.Cell, str]]:
    """The layer and attribute of each parameter that is cast to the activations' type before it is used."""
    named = (
        (cell, name) for _, cell in network.cells_and_names() for name in getattr(cell, "half_precision", ())
    )
    return [(cell, name) for cell, name in named if getattr(cell, name) is not None]


class ConvNorm(nn.Cell):
    """Convolution, batch normalisation, an optional shortcut added, then an optional ReLU."""

    half_precision: tuple[str, ...] = ("weight",)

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


class Convolve(nn.Cell):
    """It has a bias if it is given a `space` to add it in."""

    half_precision = ("weight", "bias")

    def __init__(self, convolve: nn.Cell, weight: np.ndarray, space: Space | None = None) -> None:
        super().__init__()
        self.convolve, self.weight, self.space = convolve, Parameter(weight), space
        self.bias = None if space is None else Parameter(np.zeros(len(weight), np.float32))

    def construct(self, x: Tensor) -> Tensor:
        y = self.convolve(x, self.weight)
        return y if self.space is None else self.space.shift(y, self.bias)


class Dense(nn.Cell):
    half_precision = ("weight", "bias")

    def __init__(self, weight: np.ndarray, space: Space, precision: ms.Type, bias: bool) -> None:
        super().__init__()
        self.weight = Parameter(weight)
        self.bias = Parameter(np.zeros(len(weight), np.float32)) if bias else None
        self.space, self.precision = space, precision

    def construct(self, rows: Tensor, scale: Tensor | None = None) -> Tensor:
        """`scale` multiplies each output of a layer that has a bias."""
        weight, bias = self.weight, self.bias
        if scale is not None:
            weight, bias = weight * scale.reshape(-1, 1), bias * scale
        product = _matmul_nt(ops.cast(rows, self.precision), ops.cast(weight, self.precision))
        return product if bias is None else self.space.shift(product, bias)


class DropPath(nn.Cell):
    """Stochastic depth (Huang et al., 2016). It returns a residual branch's rows as float32.

    In training, an image loses the branch if its uniform number in `draws` [N, 1] is below `chance`.
    """

    def __init__(self, chance: float, space: Space) -> None:
        super().__init__()
        self.chance, self.space = chance, space

    def construct(self, branch: Tensor, draws: Tensor | None) -> Tensor:
        branch = ops.cast(branch, ms.float32)
        if draws is None or not self.training or self.chance == 0:
            return branch
        kept = ops.cast(draws >= self.chance, ms.float32)
        return self.space.scale_images(branch, kept * (1 / (1 - self.chance)))


def draw_columns(draws: Tensor | None, count: int) -> tuple[Tensor | None, ...]:
    """Splits the draws [N, count] into a column for each `DropPath`."""
    return (None,) * count if draws is None else ops.Split(1, count)(draws)


class InstanceNorm(Affine):
    """From elementary operators, since MindSpore's own is for GPU alone."""

    def __init__(self, channels: int, space: Space) -> None:
        super().__init__(channels)
        self.space = space

    def construct(self, x: Tensor) -> Tensor:
        space, exact = self.space, ops.cast(x, ms.float32)
        centred = _add(exact, space.spread(-space.mean(exact), exact))
        scale = ops.rsqrt(space.mean(centred * centred) + EPSILON) * self.gamma
        return ops.cast(space.shift(centred * space.spread(scale, exact), self.beta), x.dtype)


class InstanceBatchNorm(nn.Cell):
    """IBN-a (Pan et al., 2018): the first half of the channels is normalised within each image.

    Each half has its own convolution, so activations are never split.
    """

    def __init__(self, instance: Convolve, instance_norm: InstanceNorm, batch: nn.Cell, space: Space) -> None:
        super().__init__()
        self.instance, self.instance_norm, self.batch, self.space = instance, instance_norm, batch, space

    def construct(self, x: Tensor) -> Tensor:
        return self.space.join(_relu(self.instance_norm(self.instance(x))), self.batch(x))
