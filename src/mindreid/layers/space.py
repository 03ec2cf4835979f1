"""All that a model may do to activations that depends on the order of their axes."""

from abc import abstractmethod
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import Tensor, nn, ops

_slice = ops.Slice()


@ops.constexpr
def _zeros_around(
    shape: tuple[int, ...], axis: int, start: int, size: int, dtype: ms.Type
) -> tuple[Any, ...]:
    def zeros(length: int) -> tuple[Tensor, ...]:
        return (Tensor(np.zeros((*shape[:axis], length, *shape[axis + 1 :])), dtype),) if length else ()

    return zeros(start), zeros(shape[axis] - start - size)


class _Narrow(nn.Cell):
    """Slice's own gradient runs on Ascend's slow AICPU. This one is a concatenation."""

    def construct(self, x: Tensor, axis: int, start: int, size: int) -> Tensor:
        starts, sizes = [0], [x.shape[0] if ops.isconstant(x.shape[0]) else -1]  # an export's batch is free
        for other in range(1, x.ndim):
            starts.append(start if other == axis else 0)
            sizes.append(size if other == axis else x.shape[other])
        return _slice(x, tuple(starts), tuple(sizes))

    def bprop(
        self, x: Tensor, axis: int, start: int, size: int, out: Tensor, dout: Tensor
    ) -> tuple[Any, ...]:
        before, after = _zeros_around(x.shape, axis, start, size, dout.dtype)
        return ops.cat(before + (dout,) + after, axis), 0, 0, 0  # noqa: RUF005


class Space(nn.Cell):
    def __init__(self, channel_axis: int, row_axis: int) -> None:
        super().__init__()
        self.channel_axis, self.row_axis = channel_axis, row_axis
        self.narrow = _Narrow()  # called with a tensor, an axis other than the batch, a start and a size

    def height(self, x: Tensor) -> int:
        return x.shape[self.row_axis]

    def stripe(self, x: Tensor, top: int, bottom: int) -> Tensor:
        return self.narrow(x, self.row_axis, top, bottom - top)

    def channel(self, x: Tensor, index: int) -> Tensor:
        return self.narrow(x, self.channel_axis, index, 1)

    def join(self, first: Tensor, second: Tensor) -> Tensor:
        return ops.cat((first, second), self.channel_axis)

    def largest(self, x: Tensor) -> Tensor:
        """Each image's maximum of each channel, [N, C]."""
        return ops.amax(x, (self.row_axis, self.row_axis + 1))

    def rows(self, x: Tensor) -> Tensor:
        """Each pixel's channels as a float32 row, [N * pixels, C]."""
        return ops.cast(self.tokens(x), ms.float32).reshape(-1, x.shape[self.channel_axis])

    def from_rows(self, rows: Tensor, grid: tuple[int, int]) -> Tensor:
        """The inverse of `rows`, for maps of the height and width in `grid`."""
        return self.from_channels_last(rows.reshape(-1, grid[0], grid[1], rows.shape[1]))

    @abstractmethod
    def from_channels_last(self, x: Tensor) -> Tensor: ...

    @abstractmethod
    def tokens(self, x: Tensor) -> Tensor:
        """[N, pixels, C]."""

    @abstractmethod
    def mean(self, x: Tensor) -> Tensor:
        """Each image's mean of each channel, as float32 [N, C]."""

    @abstractmethod
    def spread(self, values: Tensor, x: Tensor) -> Tensor:
        """[N, C] as a factor or a term for every pixel of `x`."""

    @abstractmethod
    def scale_images(self, rows: Tensor, factors: Tensor) -> Tensor:
        """Multiplies each image's rows by its own of the factors [N, 1]."""

    @abstractmethod
    def scale_columns(self, rows: Tensor, factors: Tensor) -> Tensor: ...

    @abstractmethod
    def shift(self, x: Tensor, bias: Tensor) -> Tensor:
        """Adds a float32 value to each channel, of activations or of rows."""
