"""Pooling turns feature maps into one float32 vector for each image, with its parts in a row."""

import mindspore as ms
import numpy as np
from mindspore import Parameter, Tensor, nn, ops

from mindreid.config.model import ModelConfig
from mindreid.layers import Space

# A part is a branch, and which of how many stripes. MGN's are in fast-reid's order.
_MGN_PARTS = ((0, 0, 1), (1, 0, 1), (2, 0, 1), (1, 0, 2), (1, 1, 2), (2, 0, 3), (2, 1, 3), (2, 2, 3))
_GEM_FLOOR, _TINY = 1e-6, 1e-35


@ops.constexpr
def _bounds(height: int, index: int, count: int, overlapping: bool) -> tuple[int, int]:
    """Where stripes do not divide the height, PCB's overlap, and MGN's last is short."""
    size = -(-height // count)
    if overlapping or size * (count - 1) >= height:
        return index * height // count, -(-(index + 1) * height // count)
    return index * size, min((index + 1) * size, height)


class Pooling(nn.Cell):
    def __init__(self, model: ModelConfig, space: Space) -> None:
        super().__init__()
        count, self.space, self.kind = model.part_count, space, model.pool
        self.overlapping = model.parts != "mgn"
        self.parts = tuple((0, index, count) for index in range(count)) if self.overlapping else _MGN_PARTS
        if self.kind == "gem":
            self.power = Parameter(np.full(count, 3, np.float32))

    def generalised_mean(self, x: Tensor, power: Tensor) -> Tensor:
        floored = ops.relu(ops.cast(x, ms.float32) - _GEM_FLOOR) + _GEM_FLOOR
        return ops.exp(ops.log(self.space.mean(ops.exp(ops.log(floored) * power)) + _TINY) / power)

    def pool(self, x: Tensor, part: int) -> Tensor:
        if self.kind == "gem":
            power = self.power
            if len(self.parts) > 1:
                power = self.space.narrow(power.reshape(1, -1), 1, part, 1).reshape(1)
            return self.generalised_mean(x, power)
        if self.kind == "average":
            return self.space.mean(x)
        largest = ops.cast(self.space.largest(x), ms.float32)
        return largest if self.kind == "max" else largest + self.space.mean(x)

    def construct(self, maps: Tensor | tuple[Tensor, ...]) -> Tensor:
        pooled: tuple[Tensor, ...] = ()
        for part, (branch, index, count) in enumerate(self.parts):
            x = maps[branch] if isinstance(maps, tuple) else maps
            if count > 1:
                x = self.space.stripe(x, *_bounds(self.space.height(x), index, count, self.overlapping))
            pooled += (self.pool(x, part),)
        return ops.cat(pooled, 1) if len(pooled) > 1 else pooled[0]
