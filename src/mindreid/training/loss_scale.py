"""The loss scale and its counters, kept on the device."""

import math

import mindspore as ms
from mindspore import Parameter, Tensor, nn, ops

from mindreid.errors import RunError

PATIENCE = 10
_LARGEST = 2.0**100

_assign = ops.Assign()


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

    def construct(self, overflow: Tensor) -> Tensor:
        skipped = ops.cast(overflow, ms.int32)
        _assign(self.skipped_steps, self.skipped_steps + skipped)
        stuck = skipped * ops.cast(self.value <= 1, ms.int32) if self.dynamic else skipped
        _assign(self.stuck_steps, (self.stuck_steps + 1) * stuck)
        if self.dynamic:
            clean_steps = (self.clean_steps + 1) * (1 - skipped)
            grows = ops.cast(clean_steps >= self.window, ms.int32)
            factor = 1 + ops.cast(grows, ms.float32) - 0.5 * ops.cast(skipped, ms.float32)
            _assign(self.value, ops.minimum(ops.maximum(self.value * factor, 1.0), _LARGEST))
            _assign(self.clean_steps, clean_steps * (1 - grows))
        return overflow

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
