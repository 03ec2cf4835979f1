"""The loss scale and its counters, kept on the device."""

import math

import mindspore as ms
from mindspore import Parameter, Tensor, nn, ops

from mindreid.errors import RunError

PATIENCE = 10
_LARGEST = 2.0**100

_assign, _select = ops.Assign(), ops.Select()


def _counter(name: str, value: float = 0, dtype: ms.Type = ms.int32) -> Parameter:
    return Parameter(Tensor(value, dtype), f"loss_scale.{name}", requires_grad=False)


class LossScale(nn.Cell):
    """A dynamic scale halves on overflow, down to 1, and doubles after `window` clean steps."""

    def __init__(self, initial: float = 65536.0, dynamic: bool = True, window: int = 1000) -> None:
        super().__init__(auto_prefix=False)
        if not (1 <= initial < math.inf and window >= 1):
            raise ValueError(f"initial and window must be at least 1, not {initial!r} and {window!r}")
        self.dynamic, self.window = dynamic, window
        self.always_one = not dynamic and initial == 1
        self.value = _counter("value", float(initial), ms.float32)
        self.clean_steps = _counter("clean_steps")
        self.skipped_steps = _counter("skipped_steps")
        self.stuck_steps = _counter("stuck_steps")  # overflows in a row that no lower scale will follow
        self.zero, self.largest = Tensor(0, ms.int32), Tensor(_LARGEST, ms.float32)
        self.factors = tuple(Tensor(factor, ms.float32) for factor in (0.5, 1, 2))

    def construct(self, overflow: Tensor) -> Tensor:
        skipped = ops.cast(overflow, ms.int32)
        _assign(self.skipped_steps, self.skipped_steps + skipped)
        stuck = skipped * ops.cast(self.value <= 1, ms.int32) if self.dynamic else skipped
        _assign(self.stuck_steps, (self.stuck_steps + 1) * stuck)
        if self.dynamic:
            self.adapt(overflow)
        return overflow

    def adapt(self, overflow: Tensor) -> None:
        clean_steps = _select(overflow, self.zero, self.clean_steps + 1)
        grows = clean_steps >= self.window
        factor = _select(overflow, self.factors[0], _select(grows, self.factors[2], self.factors[1]))
        _assign(self.value, ops.minimum(ops.maximum(self.value * factor, self.factors[1]), self.largest))
        _assign(self.clean_steps, _select(grows, self.zero, clean_steps))

    def raise_if_stuck(self) -> None:
        """Waits for the device, so call it only where you log."""
        stuck, value = int(self.stuck_steps.asnumpy()), float(self.value.asnumpy())
        if stuck >= PATIENCE:
            mend = (
                "the loss scale, or make it dynamic"
                if value > 1
                else "the learning rate, or clip the gradients"
            )
            raise RunError(
                f"Training cannot stop overflowing: the last {stuck} steps gave values that are not finite "
                f"at loss scale {value:g}. Lower {mend}."
            )


class _ManagedLossScale(LossScale):
    """One of MindSpore's update cells moves the scale."""

    def __init__(self, manager: nn.Cell) -> None:
        super().__init__(
            float(manager.get_loss_scale()), not isinstance(manager, nn.FixedLossScaleUpdateCell)
        )
        self.manager = manager

    def adapt(self, overflow: Tensor) -> None:
        self.manager(self.value, overflow)


def as_loss_scale(given: nn.Cell | Tensor | None) -> LossScale:
    """Takes all that MindSpore's own cell takes as its `scale_sense`."""
    if given is None or isinstance(given, LossScale):
        return LossScale() if given is None else given
    return _ManagedLossScale(given) if isinstance(given, nn.Cell) else LossScale(float(given), dynamic=False)
