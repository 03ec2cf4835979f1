"""3x3 convolution at stride 1 with a quarter of the multiplications.

This is F(4x4, 3x3) of Lavin and Gray, "Fast Algorithms for Convolutional Neural Networks". Each two-sided
transform is one MatMul by a Kronecker product. Tiles that overhang the image are filled with zeros.
"""

from functools import cache

import mindspore as ms
import numpy as np
from mindspore import Tensor, nn, ops

from mindreid.layers.lowered.rows import (
    Table,
    inverse_tables,
    matmul,
    matmul_nt,
    matmul_tn,
    reshape,
    table,
    take,
    windows,
)

_POINTS = (0, 2 / 3, -2 / 3, 3 / 2, -3 / 2)  # half the rounding error of the paper's 0, 1, -1, 2, -2


def _evaluation(terms: int) -> np.ndarray:
    """Evaluates a polynomial at the points and at infinity."""
    return np.vstack([np.vander(_POINTS, terms, increasing=True), np.eye(terms)[-1]])


_INPUT, _FILTER, _OUTPUT = np.linalg.inv(_evaluation(6)).T.round(12), _evaluation(3), _evaluation(4).T

_batch_matmul = ops.BatchMatMul()
_batch_matmul_tn, _batch_matmul_nt = ops.BatchMatMul(transpose_a=True), ops.BatchMatMul(transpose_b=True)


@cache
def _cached_tables(batch: int, height: int, width: int, mirrored: bool) -> tuple[Table, Table, Table]:
    count = batch * height * width
    pixels = np.arange(count).reshape(batch, height, width)
    if mirrored:
        pixels = pixels[:, ::-1, ::-1]
    patches = windows(pixels, 6, 4, 1, 4).reshape(-1, 36).T
    tiles = windows(pixels, 4, 4, 0, 3).reshape(-1, 16).T
    return table(patches, count), inverse_tables(tiles, count)[0], table(tiles, count)


@ops.constexpr
def _tables(shape: tuple[int, ...], mirrored: bool) -> tuple[Table, Table, Table]:
    """Pixels to 6x6 input patches, 4x4 output tiles to pixels, and pixels to those tiles."""
    return _cached_tables(*shape[:3], mirrored)


def _pieces(x: Tensor, rows: Table, count: int) -> Tensor:
    return reshape(take(reshape(x, (1, -1, x.shape[3])), rows), (count, -1))


class _Winograd(nn.Cell):
    """Also returns the transformed input and filters, for `bprop` to reuse."""

    def __init__(self) -> None:
        super().__init__()
        self.input, self.filter, self.output = (
            Tensor(np.kron(matrix, matrix), ms.float32) for matrix in (_INPUT, _FILTER, _OUTPUT)
        )

    def transform(self, x: Tensor, patches: Table) -> Tensor:
        return reshape(matmul(self.input, _pieces(x, patches, 36)), (36, -1, x.shape[3]))

    def restore(self, products: Tensor, pixels: Table, shape: tuple[int, ...]) -> Tensor:
        channels = products.shape[2]
        tiles = reshape(matmul(self.output, reshape(products, (36, -1))), (1, -1, channels))
        return reshape(take(tiles, pixels), (shape[0], shape[1], shape[2], channels))

    def construct(self, x: Tensor, weight: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        patches, pixels = _tables(x.shape, False)[:2]
        filters = reshape(matmul_nt(self.filter, reshape(weight, (-1, 9))), (36, -1, x.shape[3]))
        transformed = self.transform(x, patches)
        return self.restore(_batch_matmul_nt(transformed, filters), pixels, x.shape), transformed, filters

    def bprop(
        self, x: Tensor, weight: Tensor, out: tuple[Tensor, ...], dout: tuple[Tensor, ...]
    ) -> tuple[Tensor, Tensor]:
        transformed, filters = out[1:]
        dy = dout[0]
        dtiles = _pieces(dy, _tables(x.shape, False)[2], 16)
        dproducts = reshape(matmul_tn(self.output, dtiles), (36, -1, dy.shape[3]))
        dfilters = reshape(_batch_matmul_tn(dproducts, transformed), (36, -1))
        # The input's gradient convolves with mirrored filters. Mirroring the image instead costs nothing.
        patches, pixels = _tables(x.shape, True)[:2]
        dx = self.restore(_batch_matmul(self.transform(dy, patches), filters), pixels, x.shape)
        return dx, reshape(matmul_tn(dfilters, self.filter), weight.shape)


class WinogradConvolution(nn.Cell):
    def __init__(self) -> None:
        super().__init__()
        self.convolve = _Winograd()

    def construct(self, x: Tensor, weight: Tensor) -> Tensor:
        return self.convolve(x, weight)[0]
