"""Each rule of the translation, run by onnxruntime, against MindSpore's own result."""

import mindspore as ms
import numpy as np
import onnxruntime
import pytest
from mindspore import Tensor, nn, ops

from mindreid.errors import RunError
from mindreid.export.mindir import compile_to_mindir
from mindreid.export.onnx import translate

pytestmark = pytest.mark.usefixtures("graph_mode")


def noise(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


class Joined(nn.Cell):
    """Lays the results of `parts` side by side. The input is [N, 4, 6, 5]."""

    def construct(self, x):
        rows = ()
        for part, width in self.parts(x):
            rows += (part.reshape(-1, width),)
        return ops.concat(rows, 1)


class Elementwise(Joined):
    def parts(self, x):
        positive = ops.abs(x) + 0.5
        smooth = ops.erf(x) - ops.exp(-x) * ops.sigmoid(x) / ops.sqrt(positive) + ops.tanh(x) * 3
        powers = ops.log(positive) + positive**2.5 + ops.rsqrt(positive) + ops.square(x) + 1 / positive
        kinks = ops.maximum(x, 0.3) + ops.minimum(x, -0.2) + ops.relu(x) + ops.select(x > 1, x, smooth)
        return (smooth, 120), (powers, 120), (kinks, 120), (ops.cast(x < 0, ms.float32), 120)


class Reductions(Joined):
    def parts(self, x):
        return (
            (ops.amax(x, (2, 3)), 4),
            (ops.mean(x, 1, keep_dims=True) * x, 120),
            (x.mean((1, 3)), 6),
            (x.sum(-1), 24),
            (ops.ReduceSum(True)(x, (1, 2)), 5),
            (ops.softmax(x, 1), 120),
        )


class Slices(Joined):
    def parts(self, x):
        first, second = ops.split(x, 2, 1)
        return (
            (second - 2 * first, 60),
            (x[:, 1:3, :4:2], 20),
            (x[:, 0], 30),
            (x[:, :, -1], 20),
            (ops.slice(x, (0, 1, 2, 0), (-1, 2, 3, -1)), 30),
            (ops.gather(x, Tensor([4, 0]), 3), 48),
            (ops.tile(x, (1, 1, 2, 1)), 240),
            (ops.transpose(x, (0, 3, 1, 2)), 120),
            (ops.squeeze(ops.expand_dims(x, 2), 2), 120),
            (x.reshape(x.shape[0], 120), 120),
        )


class Products(Joined):
    def __init__(self):
        super().__init__()
        self.weight, self.bias = ms.Parameter(noise(3, 5)), ms.Parameter(noise(3))
        self.norm = nn.LayerNorm(
            (5,), gamma_init=Tensor(noise(5)), beta_init=Tensor(noise(5)[::-1].copy()), epsilon=0.1
        )

    def parts(self, x):
        dense = ops.BiasAdd()(ops.MatMul(transpose_b=True)(x.reshape(-1, 5), self.weight), self.bias)
        return (
            (dense, 72),
            (ops.BatchMatMul(transpose_b=True)(x, x), 144),
            (ops.BatchMatMul(transpose_a=True)(x, x), 100),
            (ops.matmul(x, self.weight.T), 72),
            (self.norm(x), 120),
        )


class Windows(Joined):
    def __init__(self):
        super().__init__()
        self.filters = ms.Parameter(noise(6, 2, 3, 3))
        self.grouped = ops.Conv2D(6, 3, pad_mode="pad", pad=(1, 0, 2, 1), stride=(2, 1), group=2)
        self.norm = nn.BatchNorm2d(
            4, eps=0.1, beta_init=Tensor(noise(4)), moving_mean_init=Tensor(noise(4) ** 2)
        )
        self.set_train(False)

    def parts(self, x):
        return (
            (self.grouped(x, self.filters), 108),
            (self.norm(x), 120),
            (ops.MaxPool((3, 2), (1, 2))(ops.Pad(((0, 0), (0, 0), (1, 0), (0, 1)))(x)), 60),
            (ops.MaxPool(3, 2, "same")(x), 36),
            (ops.AvgPool(2, 2)(x), 24),
        )


class StockLayers(Joined):
    def __init__(self):
        super().__init__()
        self.widths = (36, 4, 48, 24, *[120] * 7)
        self.layers = nn.CellList(
            [
                nn.AvgPool2d(3, 2, pad_mode="pad", padding=1),
                nn.AdaptiveAvgPool2d(1),
                nn.AdaptiveAvgPool2d((4, 3)),
                nn.AdaptiveMaxPool2d((3, 2)),
                *(kind() for kind in (nn.ReLU6, nn.SiLU, nn.HSwish, nn.HSigmoid, nn.GELU)),
                nn.PReLU(4, Tensor(noise(4))),
                nn.GroupNorm(2, 4, 0.1, gamma_init=Tensor(noise(4)), beta_init=Tensor(noise(4) ** 2)),
            ]
        )

    def parts(self, x):
        return [(self.layers[index](4 * x), self.widths[index]) for index in range(len(self.widths))]


class Unknown(nn.Cell):
    def construct(self, x):
        return ops.cumsum(x, 1) + 1


def translated(cell):
    return translate(compile_to_mindir(cell, [noise(1, 4, 6, 5)], None), ["x"], "y")


@pytest.mark.parametrize("kind", [Elementwise, Reductions, Slices, Products, Windows, StockLayers])
def test_onnx_gives_mindspores_result_at_any_batch_size(kind):
    session, x = onnxruntime.InferenceSession(translated(kind())), noise(3, 4, 6, 5)
    expected = kind()(Tensor(x)).asnumpy()
    for count in (1, 3):
        np.testing.assert_allclose(session.run(["y"], {"x": x[:count]})[0], expected[:count], 1e-5, 1e-5)


def test_an_operator_without_a_rule_is_named():
    with pytest.raises(RunError, match="CumSum has no ONNX form"):
        translated(Unknown())
