import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from mindreid.storage.state import newest_intact_step, read_checkpoint
from tests.launch.jobs import on_ranks, succeeds


@pytest.mark.slow
def test_two_ranks_each_need_at_most_65_percent_of_one():
    reports, rows = {}, {}
    for ranks in (1, 2):
        run = Path(f"run{ranks}")
        succeeds(on_ranks(ranks, "-m", "tests.launch.million", run))
        reports[ranks] = [json.loads((run / f"{rank}.json").read_text()) for rank in range(ranks)]
        assert newest_intact_step(run) == 3
        rows[ranks] = read_checkpoint(run, 3, slice(499_000, 501_000))[1]["moment1.classifier.weight"]
        shutil.rmtree(run)  # 3 GB
    print(reports)
    (alone,) = reports[1]
    assert alone["losses"][-1] < alone["losses"][0] - 0.05
    for report in reports[2]:
        assert report["losses"] == pytest.approx(alone["losses"], rel=1e-4)
        assert report["peak_mb"] <= 0.65 * alone["peak_mb"]
    assert np.linalg.norm(rows[2] - rows[1]) < 1e-2 * np.linalg.norm(rows[1])
