"""Collectives. Those in a step are made of the float sum, the one that every device differentiates.

They pair by position alone, so every rank must call the same ones in the same order.
"""

import secrets
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache

import mindspore as ms
import numpy as np
from mindspore import Parameter, Tensor, communication, nn, ops
from numpy.typing import ArrayLike

from mindreid.device.ranks import ALONE, Ranks, launched_size
from mindreid.errors import RunError, UserError

_EXCHANGE_ROWS, _TEXT_BYTES = 256, 512


def connected_ranks() -> Ranks:
    """The ranks that share gradients: those of `nn.TrainOneStepCell` in data-parallel mode.

    Connected ranks count even if that mode was not set, since they would otherwise train a model each.
    """
    if not communication.GlobalComm.INITED:
        if launched_size() > 1:
            raise UserError("This is one of several ranks. Call mindspore.communication.init() first.")
        return ALONE
    automatic = (ms.ParallelMode.SEMI_AUTO_PARALLEL, ms.ParallelMode.AUTO_PARALLEL)
    if ms.get_auto_parallel_context("parallel_mode") in automatic:  # the compiler adds the reductions
        return ALONE
    return Ranks(communication.get_rank(), communication.get_group_size())


class SumRanks(nn.Cell):
    def __init__(self, ranks: Ranks) -> None:
        super().__init__()
        self.all_reduce = ops.AllReduce() if ranks.size > 1 else None

    def construct(self, x: Tensor) -> Tensor:
        return x if self.all_reduce is None else self.all_reduce(x)


class JoinRanks(nn.Cell):
    """Concatenates every rank's float32 rows, in rank order."""

    def __init__(self, ranks: Ranks) -> None:
        super().__init__()
        self.alone = ranks.size == 1
        self.place = Tensor(np.eye(ranks.size)[:, [ranks.rank]], ms.float32)
        self.sum_ranks = SumRanks(ranks)

    def construct(self, x: Tensor) -> Tensor:
        if self.alone:
            return x
        return self.sum_ranks(self.place * x.reshape(1, -1)).reshape((-1,) + x.shape[1:])  # noqa: RUF005


class _FromAll(nn.Cell):
    def __init__(self) -> None:
        super().__init__()
        self.all_gather = ops.AllGather()

    def construct(self, x: Tensor) -> Tensor:
        return self.all_gather(x)


_shared_gather = cache(_FromAll)  # so that a new Exchange compiles nothing


class Exchange:
    """Shares host arrays between the ranks. Each call also waits for all of them.

    The card only carries the bytes. No kernel touches them, so no precision mode can round them.
    """

    def __init__(self, ranks: Ranks) -> None:
        self.ranks = ranks
        self._gather = _shared_gather() if ranks.size > 1 else None

    def __call__(self, values: ArrayLike) -> np.ndarray:
        """Every rank's values as float32, stacked in rank order."""
        row = np.asarray(values, np.float32)[None]
        return row if self._gather is None else self._gather(Tensor(row)).asnumpy().copy()

    def wait_for_all(self) -> None:
        self([0])

    def token(self) -> str:
        """A random name that every rank gets."""
        return "".join(f"{int(part):06x}" for part in self([secrets.randbits(24) for _ in range(4)])[0])

    def text(self, own: str) -> str:
        """Returns the end of one rank's text, which is empty only if all are."""
        padded = own.encode(errors="replace")[-_TEXT_BYTES:].ljust(_TEXT_BYTES)
        return max(bytes(row.astype(np.uint8)).strip() for row in self(list(padded))).decode(errors="replace")

    @contextmanager
    def failing_together(self) -> Iterator[None]:
        """A UserError on one rank raises on all, so that none is left waiting in a later collective."""
        fault = None
        try:
            yield
        except UserError as error:
            fault = error
        if self([fault is not None]).any():
            cause = self.text(str(fault or ""))
            raise fault or RunError(cause)

    def shares(self, rows: np.ndarray, count: int) -> np.ndarray:
        """All `count` rows, from each rank's `Ranks.share` of them."""
        if self.ranks.size == 1:
            return rows
        whole = np.empty((count, rows.shape[1]), np.float32)
        targets = [whole[Ranks(rank, self.ranks.size).share(count)] for rank in range(self.ranks.size)]
        for first in range(0, max(map(len, targets)), _EXCHANGE_ROWS):
            block = slice(first, first + _EXCHANGE_ROWS)
            padded = np.pad(rows[block], ((0, _EXCHANGE_ROWS - len(rows[block])), (0, 0)))
            for target, received in zip(targets, self(padded), strict=True):
                target[block] = received[: len(target[block])]
        return whole


class _FromLeader(nn.Cell):
    def __init__(self) -> None:
        super().__init__()
        self.broadcast = ops.Broadcast(0)

    def construct(self, x: Tensor) -> Tensor:
        return self.broadcast((x,))[0]


def broadcast(parameters: Sequence[Parameter]) -> None:
    """Gives every rank the first rank's values of these float parameters, in one message."""
    flat = np.concatenate([parameter.asnumpy().ravel() for parameter in parameters], dtype=np.float32)
    received = _FromLeader()(Tensor(flat)).asnumpy()
    ends = np.cumsum([parameter.size for parameter in parameters])
    for parameter, values in zip(parameters, np.split(received, ends[:-1]), strict=True):
        parameter.set_data(Tensor(values.reshape(parameter.shape), parameter.dtype))
