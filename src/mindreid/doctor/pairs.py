"""Compares each fused layer with the native one that CPU tests check, forward and backward."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import mindspore as ms
import numpy as np
from mindspore import Tensor, nn, ops

from mindreid.device.ranks import ALONE, Ranks
from mindreid.doctor.comparing import require_close
from mindreid.layers import Layers, NativeLayers
from mindreid.layers.units import Convolve
from mindreid.storage.tensors import Arrays

_IMAGES, _ROWS = (8, 32, 12, 6), (4 * 17, 128)


class Pair(NamedTuple):
    make: Callable[[Layers], nn.Cell]
    shapes: tuple[tuple[int, ...], ...]


def _convolution(layers: Layers, size: int, stride: int, groups: int) -> nn.Cell:
    assert isinstance(layers, NativeLayers)
    return Convolve(
        layers.convolution(32, size, stride, size // 2, groups), layers.filters(32 // groups, 32, size)
    )


PAIRS = {
    "convolution": Pair(lambda layers: _convolution(layers, 3, 2, 1).set_train(), (_IMAGES,)),
    "depthwise convolution": Pair(lambda layers: _convolution(layers, 3, 1, 32).set_train(), (_IMAGES,)),
    "BatchNorm": Pair(lambda layers: layers.batch_norm(32, ALONE).set_train(), (_IMAGES,)),
    "frozen BatchNorm": Pair(lambda layers: layers.batch_norm(32, ALONE).set_train(False), (_IMAGES,)),
    "SyncBN": Pair(lambda layers: layers.batch_norm(32, layers.ranks).set_train(), (_IMAGES,)),
    "attention": Pair(lambda layers: layers.attention(17, 2, 128), (_ROWS,) * 3),
    "GELU": Pair(lambda layers: layers.gelu(), (_ROWS,)),
}


class _ForwardAndBackward(nn.Cell):
    def __init__(self, layer: nn.Cell, inputs: int) -> None:
        super().__init__(auto_prefix=False)
        self.layer = layer
        weights = layer.trainable_params() or None
        self.gradients = ms.value_and_grad(self.loss, tuple(range(inputs)), weights, has_aux=True)

    def loss(self, *inputs: Tensor) -> tuple[Tensor, Tensor]:
        output = ops.cast(self.layer(*inputs), ms.float32)
        return ops.sin(output + 1).sum(), output  # a plain sum would have no gradient through a normalisation

    def construct(self, *inputs: Tensor) -> tuple[Tensor, ...]:
        outputs, gradients = self.gradients(*inputs)
        return outputs[1], gradients


def _leaves(nested: Tensor | tuple) -> list[Tensor]:
    return [leaf for item in nested for leaf in _leaves(item)] if isinstance(nested, tuple) else [nested]


def _results(pair: Pair, layers: Layers) -> Arrays:
    layer, rng = pair.make(layers), np.random.default_rng(0)
    for parameter in layer.get_parameters():  # away from 0 and 1, which would hide a swap of two inputs
        if parameter.ndim == 1:
            parameter.set_data(Tensor(rng.uniform(0.5, 1.5, parameter.shape), ms.float32))
    rng, rank = np.random.default_rng([1, layers.ranks.rank]), layers.ranks.rank
    inputs = [
        Tensor(rng.normal(0.5 * (rank % 2), 1, shape).astype(np.float32), layers.precision)
        for shape in pair.shapes
    ]
    output, *gradients = _leaves(_ForwardAndBackward(layer, len(inputs))(*inputs))
    found = {"the output": output} | {f"gradient {number}": x for number, x in enumerate(gradients, 1)}
    found |= {parameter.name: parameter for parameter in layer.untrainable_params()}
    return {name: tensor.asnumpy().astype(np.float32) for name, tensor in found.items()}


def compare_pair(pair: Pair, form: type[NativeLayers], precisions: Sequence[ms.Type], ranks: Ranks) -> str:
    """The native layer runs in float16 beside either half precision, since it has no bfloat16 kernels."""
    expected = _results(pair, NativeLayers(ranks=ranks, precision=ms.float16))
    # All run before any comparison raises, so that the ranks stay in step.
    measured = {each: _results(pair, form(ranks=ranks, precision=each)) for each in precisions}
    return "; ".join(
        f"{each} is {require_close(arrays, expected, 1e-2 if each == ms.float16 else 5e-2)}"
        for each, arrays in measured.items()
    )
