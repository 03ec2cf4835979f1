"""Real CPU ranks, with gradient buckets, against one process."""

import numpy as np
import pytest

from tests.launch.jobs import Job, on_ranks, succeeds


@pytest.mark.parametrize(
    ("settings", "cases"),
    [
        ("mindspores_settings", ["public_float32"]),
        pytest.param(
            "no_settings", ["public_mixed", "recipe_float32", "recipe_mixed"], marks=pytest.mark.slow
        ),
    ],
)
def test_two_ranks_give_one_processs_gradients(settings, cases):
    for ranks in (1, 2):
        succeeds(on_ranks(ranks, "-m", "tests.launch.gradients", settings, *cases))
    alone, first, second = (np.load(f"gradients-{name}.npz") for name in ("0-of-1", "0-of-2", "1-of-2"))
    assert len(alone) == 38 * len(cases)
    errors = {}
    for name, expected in alone.items():
        np.testing.assert_array_equal(first[name], second[name])
        errors[name] = np.linalg.norm(first[name] - expected) / np.linalg.norm(expected)
    print({case: max(error for name, error in errors.items() if case in name) for case in cases})
    assert not {name for name, error in errors.items() if not error < (0.1 if "mixed" in name else 1e-3)}


@pytest.mark.slow
def test_ranks_that_are_not_connected_are_refused():
    with Job(on_ranks(2, "-c", "from tests.training.small import small_step; small_step()")) as job:
        assert job.finish() == 1
        assert "Call mindspore.communication.init() first" in job.text()
