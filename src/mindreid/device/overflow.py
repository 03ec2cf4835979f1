"""Ways to learn that a step overflowed."""

import mindspore as ms
from mindspore import Tensor, nn, ops
from mindspore.ops.operations.math_ops import NPUClearFloatStatusV2, NPUGetFloatStatusV2
from mindspore.ops.operations.nn_ops import AllFinite

from mindreid.device import chips

_reshape, _matmul_nt, _each = ops.Reshape(), ops.MatMul(transpose_b=True), ops.Map()


def _as_row(tensor: Tensor) -> Tensor:
    return _reshape(tensor, (1, -1))


def _dot_with_itself(tensor: Tensor) -> Tensor:
    row = _as_row(tensor)
    return _matmul_nt(row, row)


class SquaredNorm(nn.Cell):
    """The sum of the squares of several float32 tensors."""

    def __init__(self) -> None:
        super().__init__()
        self.by_product = chips.current_target() == "CPU"  # there a product is ten times a sum's speed

    def construct(self, tensors: tuple[Tensor, ...]) -> Tensor:
        if self.by_product:
            return _reshape(ops.addn(_each(_dot_with_itself, tensors)), ())
        return ops.square(ops.cat(_each(_as_row, tensors), 1)).sum()


class OverflowCheck(nn.Cell):
    """Called on a step's float32 results, it returns whether the step overflowed."""

    def begin(self, inputs: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        """The step must compute from what this returns."""
        return inputs


class NormIsFinite(OverflowCheck):
    """For any device with inf and NaN. Values too large to square, above 1e19, count as overflow too."""

    def __init__(self) -> None:
        super().__init__()
        self.squared_norm = SquaredNorm()

    def construct(self, results: tuple[Tensor, ...]) -> Tensor:
        return ops.logical_not(ops.isfinite(self.squared_norm(results)))


class FusedIsFinite(OverflowCheck):
    """One kernel for all tensors, on the 910B and later."""

    def __init__(self) -> None:
        super().__init__()
        self.any_overflow = AllFinite()  # despite its name, True means overflow

    def construct(self, results: tuple[Tensor, ...]) -> Tensor:
        return _reshape(self.any_overflow(results), ())


class StatusRegister(OverflowCheck):
    """For chips that saturate. Only data dependencies hold the order: clear, compute, read."""

    def __init__(self) -> None:
        super().__init__()
        self.clear, self.read = NPUClearFloatStatusV2(), NPUGetFloatStatusV2()
        self.status = Tensor([0] * 8, ms.int32)

    def begin(self, inputs: tuple[Tensor, ...]) -> tuple[Tensor, ...]:
        cleared = self.clear(ops.depend(self.status, inputs[0]))
        return tuple([ops.depend(tensor, cleared) for tensor in inputs])

    def construct(self, results: tuple[Tensor, ...]) -> Tensor:
        return (self.read(ops.depend(self.status, results)) != 0).any()


def overflow_check() -> OverflowCheck:
    """The one that suits the current device."""
    if chips.saturates():
        return StatusRegister()
    return FusedIsFinite() if chips.has_all_finite() else NormIsFinite()
