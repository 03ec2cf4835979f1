import pytest

from mindreid.doctor import checks
from tests.launch.jobs import script, succeeds
from tests.losses.plain import plain_cross_entropy, plain_triplet
from tests.support import run_python


def test_the_known_losses_are_a_plain_loops():
    inputs = checks.loss_inputs()
    assert (plain_triplet(*inputs), plain_cross_entropy(*inputs)) == pytest.approx(
        checks.KNOWN_LOSSES, rel=1e-5
    )


def test_a_wrong_value_fails_the_doctor():
    program = """
import sys
from mindreid.cli import main
from mindreid.doctor import checks
checks.KNOWN_LOSSES = (1.7, 2.5)
checks.CHECKS = {name: checks.CHECKS[name] for name in ("Losses", "Forced overflow")}
sys.exit(main(["doctor"]))
"""
    result = run_python("-c", program)
    assert result.returncode == 1
    assert [row.split("|")[2].strip() for row in result.stdout.splitlines()[-2:]] == ["FAILED", "ok"]


@pytest.mark.slow
def test_every_check_passes_on_two_ranks():
    assert succeeds(script("doctor", 2)).count("| ok ") == len(checks.CHECKS)
