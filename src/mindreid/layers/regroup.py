"""Moves each image's rows to new places with one Gather. It serves every form, and export."""

import mindspore as ms
import numpy as np
from mindspore import Tensor, nn, ops

from mindreid.layers.lowered.rows import PADDING, Table, inverse_tables, table

_gather, _reshape, _join = ops.Gather(), ops.Reshape(), ops.Concat(1)
_pad = ops.Pad(((0, 0), (0, 1), (0, 0)))


@ops.constexpr
def _zero_row(shape: tuple[int, ...], dtype: ms.Type) -> Tensor:
    return Tensor(np.zeros((shape[0], 1, shape[2])), dtype)


def _take(x: Tensor, rows: Table) -> Tensor:
    if rows[1]:  # Pad is slow on CPU, but an export does not know its batch size
        x = _join((x, _zero_row(x.shape, x.dtype))) if ops.isconstant(x.shape[0]) else _pad(x)
    return _gather(x, rows[0], 1)


def places_of(sources: np.ndarray, count: int) -> np.ndarray:
    """Returns the sources that undo a `Regroup` which uses all of its `count` rows."""
    places = np.empty(count, int)
    places[sources[sources != PADDING]] = np.flatnonzero(sources != PADDING)
    return places


class Regroup(nn.Cell):
    """Reads its input as [N, count, width], and returns [N, sources.size, width].

    `sources` names the row for each new place, or PADDING for zeros. No row may be named twice, so the
    gradient is a Gather too. Gather's own gradient is a scatter, which is slow on every device.
    """

    def __init__(self, sources: np.ndarray, count: int, width: int) -> None:
        super().__init__()
        self.by_image = (-1, count, width)
        self.there, (self.back,) = table(sources, count), inverse_tables(sources, count)

    def construct(self, x: Tensor) -> Tensor:
        return _take(_reshape(x, self.by_image), self.there)

    def bprop(self, x: Tensor, out: Tensor, dout: Tensor) -> tuple[Tensor]:
        return (_reshape(_take(dout, self.back), x.shape),)
