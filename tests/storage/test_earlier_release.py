"""Release 0.1, taken from git, stores a run. Today's code must open it, and run that release's snippets."""

import os
import re
import shutil
import subprocess
from pathlib import Path

import numpy as np
import pytest

from mindreid import Embedder
from mindreid.export.writing import write_export
from mindreid.storage.model import load_model
from tests.support import REPO, assert_same_run, numbers_in, run_python, succeeded

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("graph_mode")]

RELEASE = "39be450"
EMBED = """
import sys, numpy, mindreid
assert mindreid.__file__.startswith(sys.argv[1])
numpy.save("embeddings.npy", mindreid.Embedder.load("run")(sys.argv[2:]))
"""


def train_words(old, data, run):
    """SGD at a low rate, so that rounding differences between the releases stay small."""
    recipe = ["--config", old / "tests/tiny.yaml", "optimizer.name=sgd", "optimizer.lr=1e-4"]
    return [*recipe, "train.max_steps=4", "train.checkpoint_every=2", "--data_dir", data, "--output_dir", run]


@pytest.fixture(scope="module")
def old(pedestrians, tmp_path_factory):
    """That release's files, with its `run` and its `embeddings.npy` of the queries."""
    folder = tmp_path_factory.mktemp("release")
    archive = subprocess.run(["git", "-C", REPO, "archive", RELEASE], capture_output=True)
    if archive.returncode:
        pytest.skip(f"this checkout's history lacks {RELEASE}")
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    there = {"cwd": folder, "env": os.environ | {"PYTHONPATH": str(folder / "src")}}
    succeeded(run_python("train.py", *train_words(folder, pedestrians, "run"), **there))
    succeeded(run_python("-c", EMBED, folder, *sorted(pedestrians.glob("query/*")), **there))
    return folder


def test_its_model_embeds_the_same(old, pedestrians):
    found = Embedder.load(old / "run")(sorted(pedestrians.glob("query/*")))
    np.testing.assert_allclose(found, np.load(old / "embeddings.npy"), atol=1e-5)


def test_its_run_resumes_to_the_same_state_and_scores(old, pedestrians):
    run = Path(shutil.copytree(old / "run", "run"))
    shutil.rmtree(run / "checkpoints/step-00000004")
    (run / "model.safetensors").unlink()
    result = succeeded(run_python(old / "train.py", *train_words(old, pedestrians, run)))
    assert "Resuming from step 2." in result.stdout
    assert_same_run(run, old / "run", 1e-3)
    before, now = numbers_in(old / "run/scores.json"), numbers_in(run / "scores.json")
    assert {key: now[key] for key in before} == pytest.approx(before, abs=1e-3)


def test_its_python_page_runs(old, pedestrians):
    Path("run").symlink_to(old / "run")
    for path, name in zip(pedestrians.glob("query/*"), ("a.jpg", "b.jpg"), strict=False):
        shutil.copy(path, name)
    succeeded(run_python(old / "export.py", "--checkpoint", "run", "--file_name", "model"))
    snippets = re.findall(r"(?s)```python\n(.*?)```", (old / "docs/python.md").read_text())
    Path("page.py").write_text("\n".join([*snippets, "assert abs(embeddings[0] - first).max() < 1e-5"]))
    succeeded(run_python("page.py"))


def test_its_run_gives_a_report_and_the_same_scores_in_every_format(old, pedestrians):
    succeeded(run_python("-m", "mindreid", "report", old / "run", "--output", "report.html"))
    stored = numbers_in(old / "run/scores.json")
    assert f"{stored['mAP']:.2%}" in Path("report.html").read_text()
    for kind in ("MINDIR", "ONNX"):
        write_export(load_model(old / "run"), path := Path(f"model.{kind.lower()}"), kind)
        succeeded(run_python(old / "eval.py", "--checkpoint", path, "--data_dir", pedestrians, "--json", "s"))
        assert [numbers_in("s")[key] for key in ("rank1", "mAP")] == pytest.approx(
            [stored["rank1"], stored["mAP"]], abs=1e-4
        )
