"""GELU and softmax in few passes over the activations, with gradients that keep little in memory."""

import math

from mindspore import Tensor, nn, ops

from mindreid.layers.lowered.rows import add, matmul, multiply, ones, subtract

_square, _sigmoid, _exp, _softmax = ops.Square(), ops.Sigmoid(), ops.Exp(), ops.Softmax()
_row_sums = ops.ReduceSum(keep_dims=True)

# A minimax fit: the normal distribution function is sigmoid(x * P(x^2)). The highest power comes first.
_POLYNOMIAL = (
    3.61870512e-9,
    -2.67292851e-7,
    7.94621381e-6,
    -1.10555806e-4,
    -6.59097212e-5,
    7.26678228e-2,
    1.59576899,
)
_DENSITY_AT_0 = 1 / math.sqrt(2 * math.pi)


class _GeluAndSlope(nn.Cell):
    def construct(self, x: Tensor) -> tuple[Tensor, Tensor]:
        squares = _square(x)
        value = add(multiply(squares, _POLYNOMIAL[0]), _POLYNOMIAL[1])
        for coefficient in _POLYNOMIAL[2:]:
            value = add(multiply(value, squares), coefficient)
        share = _sigmoid(multiply(value, x))
        density = multiply(_exp(multiply(squares, -0.5)), _DENSITY_AT_0)
        return multiply(x, share), add(share, multiply(x, density))

    def bprop(self, x: Tensor, out: tuple[Tensor, ...], dout: tuple[Tensor, ...]) -> tuple[Tensor]:
        return (multiply(dout[0], out[1]),)


class Gelu(nn.Cell):
    """It is the exact GELU to about six digits. MindSpore's Erf alone takes longer on CPU."""

    def __init__(self) -> None:
        super().__init__()
        self.with_slope = _GeluAndSlope()

    def construct(self, x: Tensor) -> Tensor:
        return self.with_slope(x)[0]


class Softmax(nn.Cell):
    """The operator's own gradient broadcasts, which is slow and keeps large index tables."""

    def construct(self, rows: Tensor) -> Tensor:
        return _softmax(rows)

    def bprop(self, rows: Tensor, out: Tensor, dout: Tensor) -> tuple[Tensor]:
        means = matmul(_row_sums(multiply(dout, out), 1), ones(1, rows.shape[1]))
        return (multiply(subtract(dout, means), out),)
