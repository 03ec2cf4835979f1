"""The NPU's overflow checks, as far as a CPU can take them."""

import mindspore as ms
import numpy as np
import pytest
from mindspore import Tensor, nn, ops

from mindreid.device import chips, session
from mindreid.device.overflow import FusedIsFinite, NormIsFinite, StatusRegister, overflow_check
from tests.device.graphs import ancestors, compiled_nodes
from tests.support import tiny_config
from tests.training.small import SmallLoss, batch, small_step, state_of

pytestmark = pytest.mark.usefixtures("graph_mode")


def compile_only(check):
    """Type-checks and optimises the real NPU operators, and stops short of choosing kernels."""
    step = small_step(overflow=check)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MS_DEV_PRECOMPILE_ONLY", "1")
        step.compile(batch())
    return compiled_nodes(step)


def test_the_fused_check_is_one_operator_over_every_gradient():
    nodes = compile_only(FusedIsFinite())
    (check,) = (name for name, node in nodes.items() if node.operator == "AllFinite")
    assert {"BatchNormGrad", "ReluGrad"} <= {nodes[name].operator for name in ancestors(nodes, check)}
    assert "IsFinite" not in {node.operator for node in nodes.values()}


def test_the_register_is_cleared_before_the_forward_pass_and_read_after_the_backward():
    nodes = compile_only(StatusRegister())

    def named(*operators):
        return [name for name, node in nodes.items() if node.operator in operators]

    (clear,), (read,), (branch,) = (
        named("NPUClearFloatStatusV2"),
        named("NPUGetFloatStatusV2"),
        named("Switch"),
    )
    forward, backward = named("BatchNorm"), named("BatchNormGrad", "ReluGrad")
    half_precision = [name for name in named("MatMul", "MatMulExt") if name in ancestors(nodes, read)]
    assert (len(forward), len(backward), len(half_precision)) == (1, 2, 2)
    for name in forward + backward + half_precision:
        assert clear in ancestors(nodes, name)
        assert name in ancestors(nodes, read)
    assert read in ancestors(nodes, branch)


class Saturate(nn.Cell):
    """As on a 910A, an overflow gives the largest float16 and raises a flag."""

    def __init__(self):
        super().__init__()
        self.register = ms.Parameter(np.zeros(8, np.int32), requires_grad=False)

    def construct(self, x):
        flag = (ops.abs(x.astype(ms.float32)) > 65504).any().astype(ms.int32)
        ops.Assign()(self.register, ops.stop_gradient(ops.maximum(self.register, flag)))
        return ops.clip_by_value(x, -65504, 65504)


class Access(nn.Cell):
    def __init__(self, register, clears):
        super().__init__(auto_prefix=False)
        self.register, self.clears = register, clears

    def construct(self, status):
        if self.clears:
            ops.Assign()(self.register, status)
        return self.register + status


def saturating_step(check):
    saturate = Saturate()
    loss = SmallLoss(saturate)
    if isinstance(check, StatusRegister):
        del check.clear, check.read
        check.clear, check.read = Access(saturate.register, True), Access(saturate.register, False)
    return small_step(loss=loss, overflow=check), saturate.register


def test_a_stand_in_register_catches_what_finiteness_cannot():
    huge = Tensor(np.clip(batch(1, size=6e4).asnumpy(), -6e4, 6e4))
    assert not saturating_step(NormIsFinite())[0](huge)[1]

    step, register = saturating_step(StatusRegister())
    assert not step(batch())[1]
    before = state_of(step)
    assert step(huge)[1]
    assert {name for name, value in state_of(step).items() if value != before[name]} == {register.name}
    assert not step(batch())[1], "the flag of the step before was not cleared"
    assert float(step.loss_scale.value) == 64


@pytest.mark.parametrize(
    ("target", "has_infinity", "variable", "expected"),
    [
        ("CPU", True, "MS_ASCEND_CHECK_OVERFLOW_MODE=SATURATION_MODE", NormIsFinite),
        ("GPU", True, "A=b", NormIsFinite),
        ("Ascend", False, "A=b", StatusRegister),
        ("Ascend", True, "A=b", FusedIsFinite),
        ("Ascend", True, "MS_ASCEND_CHECK_OVERFLOW_MODE=SATURATION_MODE", StatusRegister),
        ("Ascend", True, "RANK_TABLE_FILE=table.json", NormIsFinite),
    ],
)
def test_each_chip_gets_its_check(monkeypatch, target, has_infinity, variable, expected):
    monkeypatch.setattr(chips, "current_target", lambda: target)
    monkeypatch.setattr(chips, "has_infinity", lambda: has_infinity)
    monkeypatch.setenv(*variable.split("="))
    assert type(overflow_check()) is expected


def test_mixed_precision_is_the_default_on_ascend_alone():
    targets = [session.Device(name) for name in ("Ascend", "GPU", "CPU")]
    assert [device.mixed_precision(tiny_config()) for device in targets] == [True, False, False]
    assert [device.lowers(tiny_config()) for device in targets] == [False, False, True]
