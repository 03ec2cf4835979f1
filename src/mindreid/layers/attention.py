"""A transformer's attention and activation from elementary operators, for every device and for export."""

import mindspore as ms
from mindspore import Tensor, nn, ops

_product, _product_nt = ops.BatchMatMul(), ops.BatchMatMul(transpose_b=True)
_reshape, _transpose, _softmax = ops.Reshape(), ops.Transpose(), ops.Softmax()


class Attention(nn.Cell):
    """Takes the query, key and value as rows [N * tokens, width], and returns such rows."""

    def __init__(self, tokens: int, heads: int, width: int) -> None:
        super().__init__()
        self.width, self.by_head = width, (-1, tokens, heads, width // heads)

    def heads(self, rows: Tensor) -> Tensor:
        return _transpose(_reshape(rows, self.by_head), (0, 2, 1, 3))

    def construct(self, query: Tensor, key: Tensor, value: Tensor) -> Tensor:
        scores = _product_nt(self.heads(query * self.by_head[3] ** -0.5), self.heads(key))
        weights = ops.cast(_softmax(ops.cast(scores, ms.float32)), scores.dtype)
        return _reshape(_transpose(_product(weights, self.heads(value)), (0, 2, 1, 3)), (-1, self.width))


class Gelu(nn.Cell):
    """MindSpore's own operator is the tanh approximation, which the weights were not trained with."""

    def construct(self, x: Tensor) -> Tensor:
        return x * (ops.erf(x * 0.5**0.5) * 0.5 + 0.5)
