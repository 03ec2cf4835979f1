"""Moving rows of channels about. Operators are used bare because their wrappers lengthen the compile."""

import math
from functools import cache

import mindspore as ms
import numpy as np
from mindspore import Tensor, ops

PADDING = -1

add, subtract, multiply, add_bias = ops.Add(), ops.Sub(), ops.Mul(), ops.BiasAdd()
reshape, gather, join_rows, tile = ops.Reshape(), ops.Gather(), ops.Concat(1), ops.Tile()
matmul, matmul_tn, matmul_nt = ops.MatMul(), ops.MatMul(transpose_a=True), ops.MatMul(transpose_b=True)
batch_matmul = ops.BatchMatMul()
batch_matmul_tn, batch_matmul_nt = ops.BatchMatMul(transpose_a=True), ops.BatchMatMul(transpose_b=True)
_add_all, _each = ops.AddN(), ops.Map()

Table = tuple[Tensor, bool]


@ops.constexpr
def _rows_shape(shape: tuple[int, ...]) -> tuple[int, ...]:
    return -1, shape[-1]


@ops.constexpr
def _pixels_shape(shape: tuple[int, ...]) -> tuple[int, ...]:
    return *shape[:3], -1


@ops.constexpr
def _repeats(shape: tuple[int, ...]) -> tuple[int, ...]:
    return shape[0], 1


def as_rows(x: Tensor) -> Tensor:
    return reshape(x, _rows_shape(x.shape))


def with_channels(rows: Tensor, x: Tensor) -> Tensor:
    """Rows of any width, laid out as the pixels of `x`."""
    return reshape(rows, _pixels_shape(x.shape))


@cache
def _ones(*shape: int) -> Tensor:
    return Tensor(np.ones(shape), ms.float32)


@ops.constexpr
def ones(*shape: int) -> Tensor:
    return _ones(*shape)


def _root_factor(count: int) -> int:
    return next(size for size in range(math.isqrt(count), 0, -1) if count % size == 0)


@ops.constexpr
def _summing_plan(shape: tuple[int, ...]) -> tuple[Tensor, tuple[int, int], Tensor, tuple[int, int]]:
    first = _root_factor(shape[0])
    second = shape[0] // first
    return _ones(1, first), (first, -1), _ones(1, second), (second, -1)


def column_sums(rows: Tensor) -> Tensor:
    """In two stages, since one long float32 sum would lose two digits."""
    first, first_shape, second, second_shape = _summing_plan(rows.shape)
    partial = matmul(first, reshape(rows, first_shape))
    return reshape(matmul(second, reshape(partial, second_shape)), (-1,))


def by_column(rows: Tensor, factors: Tensor) -> Tensor:
    """A broadcasting Mul is slower, and keeps index tables of four times its output's size for good."""
    return multiply(rows, tile(reshape(factors, (1, -1)), _repeats(rows.shape)))


def sum_of_products(left: Tensor, right: Tensor) -> Tensor:
    """left' right, for many rows."""
    return matmul_tn(left, right)


def table(rows: np.ndarray, length: int) -> Table:
    """For `take`: row numbers with PADDING pointed one past the end, and whether there is any."""
    padding = rows == PADDING
    return Tensor(np.where(padding, length, rows).ravel().astype(np.int32)), bool(padding.any())


def inverse_tables(rows: np.ndarray, length: int) -> tuple[Table, ...]:
    """For `take_back`: the k-th table says where each source row was used for the k-th time."""
    rows = rows.ravel()
    uses = np.flatnonzero(rows != PADDING)
    uses = uses[np.argsort(rows[uses], kind="stable")]
    sources = rows[uses]
    repeat = np.arange(len(uses)) - np.searchsorted(sources, sources)
    inverse = np.full((repeat.max() + 1, length), PADDING)
    inverse[repeat, sources] = uses
    return tuple(table(part, len(rows)) for part in inverse)


def windows(pixels: np.ndarray, size: int, stride: int, before: int, after: int) -> np.ndarray:
    """Each window's pixel numbers, [..., windows down, windows across, size * size]."""
    margins = [(0, 0)] * (pixels.ndim - 2) + [(before, after)] * 2
    padded = np.pad(pixels, margins, constant_values=PADDING)
    views = np.lib.stride_tricks.sliding_window_view(padded, (size, size), axis=(-2, -1))  # type: ignore[call-overload]
    views = views[..., ::stride, ::stride, :, :]
    return views.reshape(*views.shape[:-2], -1)


@ops.constexpr
def _zero_row(shape: tuple[int, ...]) -> Tensor:
    return Tensor(np.zeros((shape[0], 1, shape[2])), ms.float32)


def take(x: Tensor, rows: Table) -> Tensor:
    """Gathers along the middle axis of [B, L, C], with zeros for padding."""
    if rows[1]:
        x = join_rows((x, _zero_row(x.shape)))
    return gather(x, rows[0], 1)


def _gather_rows(x: Tensor, rows: Table) -> Tensor:
    return gather(x, rows[0], 1)


def take_back(parts: tuple[Tensor, ...], inverse: tuple[Table, ...]) -> Tensor:
    """The gradient of `take`, whose own gradient comes in parts, as gathers: a scatter is far slower."""
    joined = join_rows(parts + (_zero_row(parts[0].shape),))  # noqa: RUF005
    return _add_all(_each(ops.partial(_gather_rows, joined), inverse))
