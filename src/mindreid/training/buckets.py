"""Gradients joined into a few flat tensors, each of which is reduced across the ranks in one message."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence

import mindspore as ms
import numpy as np
from mindspore import Parameter, Tensor, nn, ops

from mindreid.device.collectives import SumRanks
from mindreid.device.flat import gaps_after
from mindreid.device.ranks import ALONE, Ranks

Layout = list[list[int]]  # for each bucket, the positions of its weights

_BUCKET_VALUES = 6 * 2**20  # 24 MB. ResNet-50 gets five, so that most are sent during the backward pass

_each, _reshape, _concat, _split = ops.Map(), ops.Reshape(), ops.Concat(), ops.auto_generate.SplitWithSize()


def plan_buckets(weights: Sequence[Parameter], kind: Callable[[Parameter], Hashable], ranks: Ranks) -> Layout:
    """Only weights of one kind share a bucket. The last layers come first, as their gradients do."""
    most = _BUCKET_VALUES if ranks.size > 1 else 16 * _BUCKET_VALUES
    buckets: defaultdict[Hashable, Layout] = defaultdict(lambda: [[]])
    for index, weight in reversed(list(enumerate(weights))):
        alike = buckets[kind(weight)]
        if alike[-1] and weight.size + sum(weights[other].size for other in alike[-1]) > most:
            alike.append([])
        alike[-1].append(index)
    return [bucket for alike in buckets.values() for bucket in alike]


def _item(items: tuple[Tensor, ...], index: int) -> Tensor:
    return items[index]


def pick(items: tuple[Tensor, ...], indices: tuple[int, ...]) -> tuple[Tensor, ...]:
    return _each(ops.partial(_item, items), indices)  # Map compiles in a fraction of a comprehension's time


def flattened(tensor: Tensor) -> Tensor:
    return _reshape(tensor, (-1,))


class Bucket(nn.Cell):
    """Joins some gradients as a `FlatBuffer` lays out their weights, and sums them over `ranks`."""

    def __init__(self, weights: Sequence[Parameter], indices: Sequence[int], ranks: Ranks) -> None:
        super().__init__()
        members = [weights[index] for index in indices]
        self.indices, self.shapes = tuple(indices), tuple(member.shape for member in members)
        self.sum_ranks = SumRanks(ranks)
        gaps: list[Tensor] = []
        pieces: list[tuple[int, int]] = []  # the source and size of each part of the bucket
        for position, gap in enumerate(gaps_after([member.size for member in members])):
            pieces.append((position, members[position].size))
            if gap:
                pieces.append((len(members) + len(gaps), gap))
                gaps.append(Tensor(np.zeros(gap), members[0].dtype))
        self.gaps, (self.sources, self.sizes) = tuple(gaps), zip(*pieces, strict=True)
        self.places = tuple(map(self.sources.index, range(len(members))))

    def construct(self, gradients: tuple[Tensor, ...]) -> Tensor:
        if len(self.indices) == 1:
            joined = gradients[self.indices[0]]
        else:
            joined = _concat(pick(_each(flattened, pick(gradients, self.indices)) + self.gaps, self.sources))
        return self.sum_ranks(ops.cast(joined, ms.float32))

    def apart(self, joined: Tensor) -> tuple[Tensor, ...]:
        if len(self.indices) == 1:
            return (joined,)
        return _each(_reshape, pick(_split(joined, self.sizes, 0), self.places), self.shapes)


class Buckets(nn.Cell):
    """A gradient is copied into its bucket, so two weights may have the very same gradient tensor.

    MindSpore's own fused all-reduce fails on that, as "Memory not enough". `sharded` weights are not summed.
    """

    def __init__(self, weights: Sequence[Parameter], layout: Layout, ranks: Ranks, sharded: set[str]) -> None:
        super().__init__()
        self.is_sharded = [weights[indices[0]].name in sharded for indices in layout]
        self.buckets = nn.CellList(
            [
                Bucket(weights, indices, ALONE if is_sharded else ranks)
                for indices, is_sharded in zip(layout, self.is_sharded, strict=True)
            ]
        )
        self.order = tuple(np.argsort(np.concatenate(layout)).tolist())

    def construct(self, gradients: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        return tuple([bucket(gradients) for bucket in self.buckets])

    def apart(self, joined: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        """Returns a gradient for each weight again."""
        gradients: tuple[Tensor, ...] = ()
        for index in range(len(joined)):
            gradients += self.buckets[index].apart(joined[index])
        return pick(gradients, self.order)
