"""The stand-in itself, against MindSpore's own cells."""

import json
import os

import pytest

from tests.support import run_python, succeeded


@pytest.mark.parametrize(
    ("chip", "overflows"),
    [
        ("910B", True),
        pytest.param("910B", False, marks=pytest.mark.slow),
        pytest.param("910A", True, marks=pytest.mark.slow),
        pytest.param("910A", False, marks=pytest.mark.slow),
    ],
)
def test_the_stock_step_obeys_the_chosen_overflow_and_is_traced(stand_in, chip, overflows):
    host = stand_in(chip, overflows)
    result = succeeded(run_python("-m", "tests.stand_in.stock_step", env=os.environ | host.environment()))
    assert json.loads(result.stdout.splitlines()[-1]) == [overflows, 128 if overflows else 1024]
    (trace,) = host.traces()
    step = trace.between_marks()[-1]
    assert step.launches()["aclop ApplyAdamD"] == (0 if overflows else 2)
    assert step.launches()["aclop NPUGetFloatStatusV2"] == (chip == "910A")
    assert step.aicpu_launches() == {"aclop CustSliceGrad": 1}
    assert 5 * 16 * 4 in step.copies("to_card")
