"""A depthwise convolution by Fourier transforms, which are matrix products that all channels share.

The transform across gives complex numbers, as pairs of rows. The transform down gives three real numbers for
each frequency, as in Gauss's complex multiplication. So the filters act by one real multiplication. Both are
circular, and longer than the map by half a filter, so that nothing wraps around into it.
"""

from functools import cache

import mindspore as ms
import numpy as np
from mindspore import Tensor, nn, ops

from mindreid.layers.lowered.rows import batch_matmul, by_column, matmul_nt, reshape

# (a + bi)(c + di) from the products of (a + b, a, b) with (c, d - c, c + d).
_OF_INPUT, _OF_FILTER = np.array([[1, 1], [1, 0], [0, 1]]), np.array([[1, 0], [-1, 1], [1, 1]])
_OF_PRODUCTS = np.array([[1, 0, -1], [1, 1, 0]])


def _waves(count: int, period: int, places: np.ndarray) -> np.ndarray:
    """Returns the Fourier matrix [count, places] of the lowest frequencies."""
    return np.exp(-2j * np.pi * np.outer(np.arange(count), places) / period)


def _parts(numbers: np.ndarray) -> np.ndarray:
    return np.stack([numbers.real, numbers.imag])


def _as_real(matrix: np.ndarray) -> np.ndarray:
    """Returns a complex matrix [R, C] as it acts on real and imaginary parts, [2, R, C, 2]."""
    return np.stack([_parts(matrix), _parts(1j * matrix)], -1)


def _for_each(count: int, matrix: np.ndarray) -> Tensor:
    """BatchMatMul does not broadcast on CPU."""
    return Tensor(np.tile(matrix.astype(np.float32), (count, 1, 1)))


@cache
def _cached_matrices(batch: int, height: int, width: int, size: int) -> tuple[Tensor, ...]:
    tall, wide = height + size // 2, width + size // 2
    kept = wide // 2 + 1  # a real row's other frequencies mirror these
    across, down = _waves(kept, wide, np.arange(width)), _waves(tall, tall, np.arange(height))
    repeats = np.where(2 * np.arange(kept) % wide == 0, 1, 2)[:, None]
    offsets = size // 2 - np.arange(size)
    taps = np.einsum("uy,vx->uvyx", _waves(tall, tall, offsets), _waves(kept, wide, offsets))
    forth = np.tensordot(_OF_INPUT, _as_real(down), 1)
    back = np.einsum("pyuq,qg->ypgu", _as_real(down.conj().T / tall), _OF_PRODUCTS)
    return (
        _for_each(batch * height, _parts(across).reshape(-1, width)),
        _for_each(batch, forth.reshape(3 * tall, -1)),
        Tensor(np.tensordot(_OF_FILTER, _parts(taps), 1).reshape(-1, size * size), ms.float32),
        _for_each(batch, back.reshape(2 * height, -1)),
        _for_each(batch * height, _parts(across * repeats / wide).reshape(-1, width).T),
    )


@ops.constexpr
def _matrices(shape: tuple[int, ...], size: int) -> tuple[Tensor, ...]:
    """The transforms across and down, the filters' transform, and the inverses down and across."""
    return _cached_matrices(*shape[:3], size)


def _transform(matrices: Tensor, x: Tensor) -> Tensor:
    return batch_matmul(matrices, reshape(x, (matrices.shape[0], matrices.shape[2], -1)))


class FourierDepthwise(nn.Cell):
    def construct(self, x: Tensor, weight: Tensor) -> Tensor:
        across, down, of_filters, down_back, across_back = _matrices(x.shape, weight.shape[3])
        spectra = reshape(_transform(down, _transform(across, x)), (x.shape[0], -1))
        products = by_column(spectra, matmul_nt(of_filters, reshape(weight, (x.shape[3], -1))))
        return reshape(_transform(across_back, _transform(down_back, products)), x.shape)
