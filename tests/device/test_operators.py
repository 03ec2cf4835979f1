"""Holds the graphs that Ascend would get against the platforms that MindSpore documents."""

import json
import re
from pathlib import Path

import pytest
from mindspore import ops
from mindspore.ops import auto_generate
from mindspore.ops.operations import math_ops

from tests.launch.jobs import on_ranks, succeeds
from tests.support import REPO

# The compiler's own nodes, which are not kernels. A name with a colon calls a branch.
STRUCTURE = {
    "Constant",
    "Depend",
    "Load",
    "MakeTuple",
    "make_list",
    "Partial",
    "Switch",
    "TupleGetItem",
    "UpdateState",
}


def documented_for_ascend(name):
    operator = next(
        (getattr(module, name) for module in (ops, auto_generate, math_ops) if hasattr(module, name)), None
    )
    text = (operator and operator.__doc__) or ""
    if function := re.search(r"Refer to :func:`mindspore\.ops\.(\w+)`", text):
        text += getattr(ops, function[1], None).__doc__ or ""
    return bool(re.search(r"Supported Platforms:\s*.*Ascend", text))


def test_the_lookup_tells_platforms_apart():
    assert [documented_for_ascend(name) for name in ("Conv2D", "Add", "BesselK0", "Absent")] == [
        True,
        True,
        False,
        False,
    ]


@pytest.mark.slow
def test_every_operator_is_documented_for_ascend_or_named_in_the_manual():
    succeeds(on_ranks(2, "-m", "tests.device.ascend_graphs"))
    first, second = (set(json.loads(Path(f"operators-{rank}.json").read_text())) for rank in (0, 1))
    assert first == second >= {"AllReduce", "Conv2DBackpropFilter", "NPUGetFloatStatusV2", "AllFinite"}
    unconfirmed = {name for name in first - STRUCTURE if ":" not in name and not documented_for_ascend(name)}
    section = (REPO / "docs/ascend.md").read_text().partition("## Operators")[2].partition("\n## ")[0]
    named = {name for row in re.findall(r"(?m)^\|([^|]*)\|", section) for name in re.findall(r"`(\w+)`", row)}
    assert unconfirmed == named
