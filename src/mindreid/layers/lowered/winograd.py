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
    batch_matmul,
    batch_matmul_nt,
    batch_matmul_tn,
    inverse_tables,
    matmul,
    matmul_nt,
    matmul_tn,
    reshape,
    table,
    take,
    windows,
    with_channels,
)

_POINTS = (0, 2 / 3, -2 / 3, 3 / 2, -3 / 2)  # half the rounding error of the paper's 0, 1, -1, 2, -2


def _evaluation(terms: int) -> np.ndarray:
    """Evaluates a polynomial at the points and at infinity."""
    return np.vstack([np.vander(_POINTS, terms, increasing=True), np.eye(terms)[-1]])


_INPUT, _FILTER, _OUTPUT = np.linalg.inv(_evaluation(6)).T.round(12), _evaluation(3), _evaluation(4).T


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


def _two_sided(matrix: np.ndarray) -> Tensor:
    return Tensor(np.kron(matrix, matrix), ms.float32)


class _Winograd(nn.Cell):
    """Also returns the transformed input, for `bprop` to reuse."""

    def __init__(self) -> None:
        super().__init__()
        self.input, self.output = _two_sided(_INPUT), _two_sided(_OUTPUT)

    def transform(self, x: Tensor, patches: Table) -> Tensor:
        return reshape(matmul(self.input, _pieces(x, patches, 36)), (36, -1, x.shape[3]))

    def restore(self, products: Tensor, pixels: Table, x: Tensor) -> Tensor:
        tiles = reshape(matmul(self.output, reshape(products, (36, -1))), (1, -1, products.shape[2]))
        return with_channels(take(tiles, pixels), x)

    def construct(self, x: Tensor, filters: Tensor) -> tuple[Tensor, Tensor]:
        patches, pixels = _tables(x.shape, False)[:2]
        transformed = self.transform(x, patches)
        return self.restore(batch_matmul_nt(transformed, filters), pixels, x), transformed

    def bprop(
        self, x: Tensor, filters: Tensor, out: tuple[Tensor, ...], dout: tuple[Tensor, ...]
    ) -> tuple[Tensor, Tensor]:
        dy = dout[0]
        dtiles = _pieces(dy, _tables(x.shape, False)[2], 16)
        dproducts = reshape(matmul_tn(self.output, dtiles), (36, -1, dy.shape[3]))
        # The input's gradient convolves with mirrored filters. Mirroring the image instead costs nothing.
        patches, pixels = _tables(x.shape, True)[:2]
        dx = self.restore(batch_matmul(self.transform(dy, patches), filters), pixels, x)
        return dx, batch_matmul_tn(dproducts, out[1])


class _TransformFilters(nn.Cell):
    def __init__(self) -> None:
        super().__init__()
        self.filter = _two_sided(_FILTER)

    def construct(self, weight: Tensor) -> Tensor:
        return reshape(matmul_nt(self.filter, reshape(weight, (-1, 9))), (36, -1, weight.shape[1]))

    def bprop(self, weight: Tensor, out: Tensor, dout: Tensor) -> tuple[Tensor]:
        return (reshape(matmul_tn(reshape(dout, (36, -1)), self.filter), weight.shape),)


class WinogradConvolution(nn.Cell):
    def __init__(self) -> None:
        super().__init__()
        self.convolve, self.transform_filters = _Winograd(), _TransformFilters()

    def arrange(self, weight: Tensor) -> Tensor:
        """OIHW to the filters that `apply_filters` takes."""
        return self.transform_filters(weight)

    def apply_filters(self, x: Tensor, filters: Tensor) -> Tensor:
        return self.convolve(x, filters)[0]

    def construct(self, x: Tensor, weight: Tensor) -> Tensor:
        return self.apply_filters(x, self.arrange(weight))
