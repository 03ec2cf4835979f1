"""One training step under a loss scale."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import mindspore as ms
import numpy as np
from mindspore import Parameter, ParameterTuple, Tensor, nn, ops

from mindreid.device.collectives import SumRanks
from mindreid.device.overflow import OverflowCheck, SquaredNorm, overflow_check
from mindreid.device.ranks import ALONE, Ranks
from mindreid.training.loss_scale import LossScale
from mindreid.training.objective import as_tuple

_assign, _multiply, _reshape, _slice = ops.Assign(), ops.Mul(), ops.Reshape(), ops.Slice()
_each = ops.Map()  # it compiles in a fraction of a comprehension's time


def _flattened(tensor: Tensor) -> Tensor:
    return _reshape(tensor, (-1,))


def _restore(saved: Tensor, parameter: Tensor, start: tuple[int], size: tuple[int]) -> Tensor:
    return _assign(parameter, _reshape(_slice(saved, start, size), parameter.shape))


def _item(items: tuple[Tensor, ...], index: int) -> Tensor:
    return items[index]


def _pick(items: tuple[Tensor, ...], indices: tuple[int, ...]) -> tuple[Tensor, ...]:
    return _each(ops.partial(_item, items), indices)


def _times(factor: Tensor, tensors: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
    return _each(ops.partial(_multiply, factor), tensors)


class Rollback(nn.Cell):
    """Saves and restores float32 state that the forward pass writes, as one flat tensor."""

    def __init__(self, state: Sequence[Parameter]) -> None:
        super().__init__(auto_prefix=False)
        self.state = ParameterTuple(state)
        *starts, total = accumulate((parameter.size for parameter in state), initial=0)
        self.starts, self.sizes = tuple(zip(starts)), tuple((parameter.size,) for parameter in state)
        self.saved = Parameter(np.zeros(total, np.float32), "rollback.saved", requires_grad=False)

    def flat(self) -> Tensor:
        return ops.cat(_each(_flattened, self.state))

    def save(self) -> None:
        _assign(self.saved, self.flat())

    def restore(self) -> None:
        _each(ops.partial(_restore, self.saved), self.state, self.starts, self.sizes)


class LossScaleStep(nn.Cell):
    """Scales the loss; reduces, unscales and optionally clips gradients; updates unless a rank overflowed.

    `objective(*inputs)` returns a scalar loss, or a tuple of scalars that starts with it. The step returns
    those values averaged over the ranks, whether it overflowed, and the scale that it used. An overflowed
    step changes nothing but `loss_scale`.

    `rollback` lists the state that the forward pass writes; by default, BatchNorm's moving statistics.
    `sharded` lists the parameters of which each rank holds its own slice, and that are not reduced.
    """

    def __init__(
        self,
        objective: nn.Cell,
        optimizer: nn.Cell,
        loss_scale: LossScale | None = None,
        clip_norm: float | None = None,
        *,
        ranks: Ranks = ALONE,
        sharded: Sequence[Parameter] = (),
        rollback: Sequence[Parameter] | None = None,
        overflow: OverflowCheck | None = None,
    ) -> None:
        super().__init__(auto_prefix=False)
        self.objective, self.optimizer, self.clip_norm = objective, optimizer, clip_norm
        self.loss_scale = LossScale() if loss_scale is None else loss_scale
        self.overflow = overflow_check() if overflow is None else overflow
        if rollback is None:
            rollback = [parameter for parameter in objective.get_parameters() if "moving_" in parameter.name]
        self.rollback = Rollback(rollback) if rollback else None
        self.squared_norm, self.sum_ranks, self.rank_count = SquaredNorm(), SumRanks(ranks), ranks.size

        names = {parameter.name for parameter in sharded} if ranks.size > 1 else set()
        weights = optimizer.parameters
        self.own = tuple(index for index, weight in enumerate(weights) if weight.name in names)
        self.shared = tuple(index for index, weight in enumerate(weights) if weight.name not in names)
        self.order = tuple(np.argsort(self.shared + self.own).tolist())
        self.reducer = None
        if ranks.size > 1:
            # It sums: the mean's division joins the unscaling, which sharded gradients need as well.
            shared = [weights[index] for index in self.shared]
            self.reducer = nn.DistributedGradReducer(shared, mean=False, degree=ranks.size)
        self.gradients = ms.value_and_grad(self.scaled_loss, None, weights, has_aux=True)
        self.set_train()

    def scaled_loss(self, *inputs: Tensor) -> tuple[Tensor, Any]:
        losses = self.objective(*inputs)
        return ops.cast(as_tuple(losses)[0], ms.float32) * self.loss_scale.value, losses

    def reduce_and_unscale(self, gradients: tuple[Tensor, ...], scale: Tensor) -> tuple[Tensor, ...]:
        if self.reducer is not None:
            reduced = self.reducer(_pick(gradients, self.shared))
            gradients = _pick(reduced + _pick(gradients, self.own), self.order) if self.own else reduced
        elif self.loss_scale.always_one:
            return gradients
        return _times(ops.reciprocal(scale * self.rank_count), gradients)

    def clip(self, gradients: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        squared = self.squared_norm(_pick(gradients, self.shared) if self.own else gradients)
        if self.own:
            own = self.squared_norm(_pick(gradients, self.own))
            squared = squared + _reshape(self.sum_ranks(_reshape(own, (1,))), ())
        return _times(self.clip_norm / ops.maximum(ops.sqrt(squared), self.clip_norm), gradients)

    def construct(self, *inputs: Tensor) -> tuple[Any, Tensor, Tensor]:
        scale = self.loss_scale.value * 1  # a copy, as the value is about to change
        if self.rollback is not None:
            self.rollback.save()
        outputs, gradients = self.gradients(*self.overflow.begin(inputs))
        gradients = self.reduce_and_unscale(gradients, scale)

        losses = ops.stack([_reshape(ops.cast(loss, ms.float32), ()) for loss in as_tuple(outputs[1])])
        # On CPU relu(NaN) is 0, so only the statistics may show that the forward pass overflowed.
        witnesses = (losses,) if self.rollback is None else (losses, self.rollback.flat())
        overflowed_here = ops.cast(self.overflow(gradients + witnesses), ms.float32)
        summed = ops.unstack(self.sum_ranks(ops.cat((_reshape(overflowed_here, (1,)), losses))))
        overflow = self.loss_scale(summed[0] > 0)
        if self.clip_norm is not None:
            gradients = self.clip(gradients)

        if not overflow:
            self.optimizer(gradients)
        elif self.rollback is not None:
            self.rollback.restore()
        means = tuple([total / self.rank_count for total in summed[1:]])
        return means if isinstance(outputs[1], (tuple, list)) else means[0], overflow, scale
