"""The step over flat buffers. It needs few kernels, and the host never waits for the overflow flag."""

from collections.abc import Callable, Hashable, Sequence
from typing import Any

import mindspore as ms
from mindspore import Parameter, ParameterTuple, Tensor, nn, ops

from mindreid.device.flat import FlatBuffer
from mindreid.device.ranks import Ranks
from mindreid.layers.units import half_precision_parameters
from mindreid.training.buckets import Layout, plan_buckets
from mindreid.training.optimizers import Group, Optimizer
from mindreid.training.step import LossScaleStep

_assign = ops.Assign()


class FlatState:
    """Moves the weights, the optimiser's state and the statistics into flat buffers.

    A layer that computes in half precision gets a copy of its weight in that type, so that one cast for each
    buffer replaces two for each layer. The float32 parameters keep their names and shapes, as views.
    """

    def __init__(
        self,
        network: nn.Cell,
        groups: Sequence[Group],
        statistics: Sequence[Parameter],
        precision: ms.Type,
        kind: Callable[[Parameter], Hashable],
        ranks: Ranks,
    ) -> None:
        copies: dict[str, Parameter] = {}
        for layer, attribute in half_precision_parameters(network) if precision != ms.float32 else ():
            master = getattr(layer, attribute)
            copy = Parameter(Tensor(master.asnumpy(), precision), f"half.{master.name}", master.requires_grad)
            copies[master.name] = copy
            setattr(layer, attribute, copy)
        self.statistics = FlatBuffer(statistics) if statistics else None
        self.buffers = [self.statistics] if self.statistics else []
        for group in groups:
            layout = plan_buckets(group.parameters, lambda each: (each.name in copies, kind(each)), ranks)
            self.buffers += group.flatten(layout, copies)

    def require_shared(self) -> None:
        for buffer in self.buffers:
            buffer.require_shared()


class FlatStep(LossScaleStep):
    """Takes an optimiser whose groups a `FlatState` has flattened. It skips a step with no branch."""

    def __init__(
        self, objective: nn.Cell, optimizer: Optimizer, *arguments: Any, state: FlatState, **options: Any
    ) -> None:
        super().__init__(objective, optimizer, *arguments, rollback=(), **options)
        live = [state.statistics.parameter] if state.statistics else []
        self.statistics = ParameterTuple(live)
        self.accepted = ParameterTuple(
            Parameter(Tensor(each.asnumpy().copy()), "accepted_statistics", False) for each in live
        )

    def bucket_layout(self, ranks: Ranks, sharded: set[str]) -> Layout:
        return self.optimizer.bucket_layout()

    def written_state(self, gradients: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        return tuple([ops.depend(live, gradients) for live in self.statistics])  # after the layers wrote them

    def update(self, gradients: tuple[Tensor, ...], overflow: Tensor) -> Tensor:
        self.optimizer(gradients, overflow)
        for index in range(len(self.statistics)):
            kept = ops.select(overflow, self.accepted[index], self.statistics[index])
            _assign(self.statistics[index], kept)
            _assign(self.accepted[index], kept)
        return overflow
