"""One training step under a loss scale."""

from collections.abc import Iterator, Sequence
from itertools import accumulate
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import Parameter, ParameterTuple, Tensor, nn, ops

from mindreid.device.collectives import SumRanks, broadcast, connected_ranks
from mindreid.device.overflow import OverflowCheck, SquaredNorm, overflow_check
from mindreid.device.ranks import Ranks
from mindreid.training.buckets import Buckets, Layout, flattened, pick, plan_buckets
from mindreid.training.loss_scale import LossScale, as_loss_scale
from mindreid.training.objective import as_tuple

_assign, _multiply, _reshape, _slice = ops.Assign(), ops.Mul(), ops.Reshape(), ops.Slice()
_each = ops.Map()


def _restore(saved: Tensor, parameter: Tensor, start: tuple[int], size: tuple[int]) -> Tensor:
    return _assign(parameter, _reshape(_slice(saved, start, size), parameter.shape))


def _times(factor: Tensor, tensors: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
    return _each(ops.partial(_multiply, factor), tensors)


def _join_ranks(network: nn.Cell, sharded: set[str]) -> Ranks:
    """Layers draw other first weights on each rank unless they are seeded, so all take rank 0's."""
    ranks = connected_ranks()
    if ranks.size > 1:
        floats = [each for each in network.get_parameters() if each.dtype in (ms.float16, ms.float32)]
        broadcast([parameter for parameter in floats if parameter.name not in sharded])
    return ranks


class Rollback(nn.Cell):
    """Saves and restores float32 state that the forward pass writes, as one flat tensor."""

    def __init__(self, state: Sequence[Parameter]) -> None:
        super().__init__(auto_prefix=False)
        self.state = ParameterTuple(state)
        *starts, total = accumulate((parameter.size for parameter in state), initial=0)
        self.starts, self.sizes = tuple(zip(starts)), tuple((parameter.size,) for parameter in state)
        self.saved = Parameter(np.zeros(total, np.float32), "rollback.saved", requires_grad=False)

    def flat(self) -> Tensor:
        return ops.cat(_each(flattened, self.state))

    def save(self) -> None:
        _assign(self.saved, self.flat())

    def restore(self) -> None:
        _each(ops.partial(_restore, self.saved), self.state, self.starts, self.sizes)


class Losses(Tensor):
    """The total loss, which is what MindSpore's callbacks read. It unpacks into all of the values."""

    def __init__(self, values: Sequence[Tensor]) -> None:
        super().__init__(values[0])
        self._values = tuple(values)

    def __iter__(self) -> Iterator[Tensor]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __getitem__(self, index: Any) -> Any:
        return self._values[index]


class LossScaleStep(nn.TrainOneStepCell):
    """Scales the loss; averages, unscales and optionally clips gradients; updates unless a rank overflowed.

    `objective(*inputs)` returns a scalar loss, or a tuple of scalars that starts with it. The step returns
    those values averaged over the ranks, whether it overflowed, and the scale that it used. An overflowed
    step changes nothing but the loss scale.

    `loss_scale` is a `LossScale`, one of MindSpore's update cells, or a tensor with a fixed scale.
    `rollback` lists the state that the forward pass writes; by default, BatchNorm's moving statistics.
    `sharded` lists the parameters of which each rank holds its own slice, and that are not reduced.

    Without `ranks`, the step joins all connected ranks, and gives them rank 0's first weights.
    """

    def __init__(
        self,
        objective: nn.Cell,
        optimizer: nn.Cell,
        loss_scale: nn.Cell | Tensor | None = None,
        clip_norm: float | None = None,
        *,
        ranks: Ranks | None = None,
        sharded: Sequence[Parameter] = (),
        rollback: Sequence[Parameter] | None = None,
        overflow: OverflowCheck | None = None,
    ) -> None:
        super().__init__(objective, optimizer)
        names = {parameter.name for parameter in sharded}
        ranks = _join_ranks(objective, names) if ranks is None else ranks
        self.loss_scale: LossScale = as_loss_scale(loss_scale)
        self.overflow = overflow_check() if overflow is None else overflow
        if rollback is None:
            rollback = [parameter for parameter in objective.get_parameters() if "moving_" in parameter.name]
        self.rollback = Rollback(rollback) if rollback else None
        self.clip_norm, self.squared_norm = clip_norm, SquaredNorm()
        self.sum_ranks, self.rank_count = SumRanks(ranks), ranks.size

        layout = self.bucket_layout(ranks, names)
        self.buckets = Buckets(self.weights, layout, ranks, names) if layout else None
        is_sharded = self.buckets.is_sharded if self.buckets and ranks.size > 1 else []
        self.own = tuple(index for index, own in enumerate(is_sharded) if own)
        self.shared = tuple(index for index, own in enumerate(is_sharded) if not own)
        self.gradients = ms.value_and_grad(self.scaled_loss, None, self.weights, has_aux=True)
        self.set_train()

    def bucket_layout(self, ranks: Ranks, sharded: set[str]) -> Layout | None:
        """On one rank there is nothing to send, so the gradients stay apart."""
        if ranks.size == 1:
            return None
        return plan_buckets(self.weights, lambda weight: (weight.dtype, weight.name in sharded), ranks)

    def scaled_loss(self, *inputs: Tensor) -> tuple[Tensor, Any]:
        losses = self.network(*inputs)
        return ops.cast(as_tuple(losses)[0], ms.float32) * self.loss_scale.value, losses

    def reduce_and_unscale(self, gradients: tuple[Tensor, ...], scale: Tensor) -> tuple[Tensor, ...]:
        if self.buckets is not None:
            gradients = self.buckets(gradients)
        if self.rank_count == 1 and self.loss_scale.always_one:
            return gradients
        # The buckets hold sums. The mean's division joins the unscaling, which sharded gradients need too.
        return _times(ops.reciprocal(scale * self.rank_count if self.rank_count > 1 else scale), gradients)

    def clip(self, gradients: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        squared = self.squared_norm(pick(gradients, self.shared) if self.own else gradients)
        if self.own:
            own = self.squared_norm(pick(gradients, self.own))
            squared = squared + _reshape(self.sum_ranks(_reshape(own, (1,))), ())
        return _times(self.clip_norm / ops.maximum(ops.sqrt(squared), self.clip_norm), gradients)

    def written_state(self, gradients: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        """On CPU relu(NaN) is 0, so only the statistics may show that the forward pass overflowed."""
        return () if self.rollback is None else (self.rollback.flat(),)

    def update(self, gradients: tuple[Tensor, ...], overflow: Tensor) -> Tensor:
        if not overflow:
            self.optimizer(gradients if self.buckets is None else self.buckets.apart(gradients))
        elif self.rollback is not None:
            self.rollback.restore()
        return overflow  # a branch that returns None would call Python in every step

    def construct(self, *inputs: Tensor) -> tuple[Any, Tensor, Tensor]:
        scale = self.loss_scale.value * 1  # a copy, as the value is about to change
        if self.rollback is not None:
            self.rollback.save()
        outputs, gradients = self.gradients(*self.overflow.begin(inputs))
        gradients = self.reduce_and_unscale(gradients, scale)

        values = tuple([_reshape(ops.cast(loss, ms.float32), ()) for loss in as_tuple(outputs[1])])
        overflow = self.overflow(gradients + (ops.stack(values),) + self.written_state(gradients))  # noqa: RUF005
        if self.rank_count > 1:
            totals = self.sum_ranks(ops.stack(values + (ops.cast(overflow, ms.float32),)))  # noqa: RUF005
            means = ops.unstack(totals / self.rank_count)
            values, overflow = means[:-1], means[-1] > 0
        overflow = self.loss_scale(overflow)
        self.update(gradients if self.clip_norm is None else self.clip(gradients), overflow)
        return values if isinstance(outputs[1], (tuple, list)) else values[0], overflow, scale

    def __call__(self, *inputs: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        losses, overflow, scale = super().__call__(*inputs)
        return Losses(losses) if isinstance(losses, tuple) else losses, overflow, scale
