import json
import os
from pathlib import Path

import pytest

from tests.support import REPO, run_python

CASES = 300


@pytest.mark.parametrize("kind", ["manifest", "folders", "recipe"])
def test_any_input_gives_a_result_or_exit_code_2(kind):
    paths = os.pathsep.join(filter(None, [os.environ.get("PYTHONPATH"), str(REPO)]))
    # Each thread's stack counts against the cap on memory.
    environment = os.environ | {"PYTHONPATH": paths, "OPENBLAS_NUM_THREADS": "1"}
    result = run_python("-m", "tests.data.fuzzing", kind, CASES, env=environment, errors="replace")
    assert result.returncode == 0, result.stderr[-3000:]
    codes = json.loads(Path("codes.json").read_text())
    assert min(codes["0"], codes["2"]) > CASES // 30  # or the inputs would test only one end
