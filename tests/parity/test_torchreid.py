import os
import subprocess

import pytest

from benchmarks.retrieval import Size, generated, measure

pytestmark = pytest.mark.parity


@pytest.mark.parametrize(("task", "tolerance"), [("cosine", 1e-4), ("euclidean", 1e-4), ("rerank", 5e-4)])
def test_scores_equal_torchreids(task, tolerance):
    python = os.environ["TORCH_PYTHON"]
    if subprocess.run([python, "-c", "import torchreid"], capture_output=True).returncode:
        pytest.skip("TORCH_PYTHON cannot import torchreid: put its built checkout on PYTHONPATH")
    with generated(Size(300, 1500, 64, 100, 6), clustered=True) as features:
        ours, theirs = measure("mindreid", task, features), measure("torchreid", task, features, python)
    assert 0.1 < theirs["mAP"] < 0.99
    for name in ("rank1", "rank5", "rank10", "mAP"):
        assert ours[name] == pytest.approx(theirs[name], abs=tolerance)
