import os
import re

import mindspore as ms
import pytest
from mindspore import nn

from mindreid.device.ranks import ALONE
from mindreid.doctor import checks
from mindreid.doctor.pairs import PAIRS, compare_pair
from mindreid.errors import RunError
from mindreid.layers import NativeLayers
from mindreid.layers.norm import Norm
from tests.launch.jobs import Job, script, succeeds
from tests.losses.plain import plain_cross_entropy, plain_triplet
from tests.support import run_python, succeeded


def results_in(table):
    return dict(re.findall(r"(?m)^\| (.*?) +\| (ok|FAILED|skipped) ", table))


def test_the_known_losses_are_a_plain_loops():
    inputs = checks.loss_inputs()
    assert (plain_triplet(*inputs), plain_cross_entropy(*inputs)) == pytest.approx(
        tuple(checks.KNOWN_LOSSES.values()), rel=1e-5
    )


def test_a_wrong_value_fails_the_doctor():
    program = """
import sys
from mindreid.cli import main
from mindreid.doctor import checks
checks.KNOWN_LOSSES["the triplet loss"] = 1.7
checks.checks_of_numbers = lambda device: {"Losses": checks.check_losses, "Overflow": checks.check_overflow}
sys.exit(main(["doctor"]))
"""
    result = run_python("-c", program)
    assert result.returncode == 1
    assert results_in(result.stdout) == {
        "Losses": "FAILED",
        "Overflow": "ok",
        "Speed, the defaults": "skipped",
    }


class OtherMomentum(Norm):
    def __init__(self, channels):
        super().__init__(channels)
        self.by_batch = ms.ops.BatchNorm(is_training=True, momentum=0.9)


class RightOnlyForward(nn.Cell):
    def construct(self, x):
        return NATIVE_GELU(x)

    def bprop(self, x, out, dout):
        return (dout * (x > 0).astype(x.dtype),)


NATIVE_GELU = NativeLayers().gelu()


class Faulty(NativeLayers):
    def batch_norm(self, channels, ranks):
        return OtherMomentum(channels)

    def gelu(self):
        return RightOnlyForward()


@pytest.mark.usefixtures("graph_mode")
@pytest.mark.parametrize(("name", "culprit"), [("BatchNorm", "moving_"), ("GELU", "gradient 1")])
def test_a_pair_is_compared_in_its_statistics_and_gradients(name, culprit):
    assert "off by 0e+00" in compare_pair(PAIRS[name], NativeLayers, [ms.float16], ALONE)
    with pytest.raises(RunError, match=culprit):
        compare_pair(PAIRS[name], Faulty, [ms.float16], ALONE)


@pytest.mark.slow
def test_every_check_passes_on_two_ranks():
    assert list(results_in(succeeds(script("doctor", 2))).values()) == ["ok"] * 8


@pytest.mark.slow
@pytest.mark.parametrize("chip", ["910A", "910B"])
def test_on_the_stand_in_every_check_runs_and_says_that_its_numbers_are_wrong(stand_in, chip):
    with Job(script("doctor", 2), **stand_in(chip).environment()) as job:
        assert job.finish() == 1
        table = job.text()
    results = results_in(table)
    assert sum(name.startswith("Fused") for name in results) == (len(PAIRS) if chip == "910B" else 0)
    assert {result for name, result in results.items() if name.startswith("Speed")} == {"skipped"}
    computed = ("Losses", "Training step", "Forced overflow", *(name for name in results if "Fused" in name))
    assert {results[name] for name in computed} == {"FAILED"}
    assert not re.search(r"FAILED +\| \w+Error", table), "a check did not run to its end"


@pytest.mark.slow
def test_on_the_stand_in_every_timed_setting_takes_its_steps(stand_in):
    program = """
from mindreid.config import Config
from mindreid.device.session import start_device
from mindreid.doctor.network import SMALL
from mindreid.doctor.speed import settings_to_time, time_steps
from tests.stand_in import mark
device = start_device(Config())
mark()
for settings in settings_to_time(device).values():
    time_steps(device, SMALL | settings)
    mark()
"""
    host = stand_in("910B")
    succeeded(run_python("-c", program, env=os.environ | host.environment()))
    default, unfused, level_one, bfloat16 = host.traces()[0].between_marks()
    assert [bool(each.launches()["aclnn Convolution"]) for each in (default, unfused, bfloat16)] == [1, 0, 1]
    assert level_one.launches("fused") and not default.launches("fused")
