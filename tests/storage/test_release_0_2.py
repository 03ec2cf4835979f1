"""A run, exports and features files that mindreid 0.2 wrote still open, score the same and resume.

`write_release_0_2.py` made the archive. Every expected value comes from a file in it.
"""

import json
import shutil
import tarfile
from pathlib import Path

import numpy as np
import pytest

from mindreid.cli import main
from mindreid.storage.any_model import read_card
from mindreid.storage.run_folder import RunFolder
from mindreid.storage.scores import read_scores, scores_json
from tests.storage.write_release_0_2 import ARCHIVE, TRAIN
from tests.support import final_state, metrics, run_python, succeeded

FIGURES = ("rank1", "rank5", "rank10", "mAP", "mINP", "scored_queries", "skipped_queries", "protocol", "step")
MODELS = ("run", "model.mindir", "model.onnx")


@pytest.fixture(scope="module")
def old(tmp_path_factory):
    folder = tmp_path_factory.mktemp("release_0_2")
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(folder, filter="data")
    yield folder
    shutil.rmtree(folder)  # it unpacks to 200 MB


def scores_in(path, *more):
    values = json.loads(Path(path).read_text())
    return {key: values[key] for key in (*FIGURES, *more)}


def run(*words):
    assert main(list(map(str, words))) == 0


@pytest.mark.parametrize("model", MODELS)
def test_a_model_keeps_its_fingerprint_and_its_threshold(old, model):
    card = read_card(old / model)
    assert card.fingerprint == scores_in(old / "run/scores.json", "model")["model"]
    assert card.threshold.similarity == pytest.approx(0.9217, abs=1e-4)  # as `calibrate` printed it
    assert (card.step, len(card.identities), len(card.image_hashes)) == (4, 6, 48)
    assert card.config.data.deep_images == "full_range"


@pytest.mark.usefixtures("graph_mode")
@pytest.mark.parametrize("model", MODELS)
def test_a_model_embeds_and_scores_the_same(old, model):
    run("embed", "--checkpoint", old / model, "--data_dir", old / "data", "--output", "now.npz")
    with np.load("now.npz") as now, np.load(old / "features.npz") as before:
        assert set(now) == set(before)
        for name in ("query_features", "gallery_features"):
            np.testing.assert_allclose(now[name], before[name], atol=2e-5)
    run("eval", "--features", "now.npz", "--json", "now.json")
    assert scores_in("now.json", "model") == pytest.approx(scores_in(old / "run/scores.json", "model"))


def test_a_features_file_scores_the_same(old):
    run("eval", "--features", old / "features.npz", "--json", "now.json")
    assert scores_in("now.json", "model") == pytest.approx(scores_in(old / "run/scores.json", "model"))


def test_a_features_file_without_labels_is_searched(old):
    query = min(old.glob("data/query/*"))
    words = ["--gallery", old / "gallery.npz", "--query", query, "--json", "found.json"]
    run("search", "--checkpoint", old / "model.onnx", *words)
    best = json.loads(Path("found.json").read_text())["queries"][0]["matches"][0]
    assert (Path(best["path"]).name, best["similarity"]) == (query.name, pytest.approx(1, abs=1e-5))


def test_scores_are_read_whole_and_shown_in_a_report(old):
    before = json.loads((old / "run/scores.json").read_text())
    now = json.loads(scores_json(read_scores(old / "run/scores.json")))
    assert {key: now[key] for key in before} == before
    run("report", old / "run", "--output", "page.html")
    assert f"{before['mAP']:.2%}" in Path("page.html").read_text()


def test_a_run_resumes_to_the_same_state_and_scores(old):
    shutil.copytree(old / "run", "run", ignore=shutil.ignore_patterns("step-00000004", "scores.json"))
    Path("run/model.safetensors").unlink()
    Path("data").symlink_to(old / "data")
    assert "Resuming from step 2." in succeeded(run_python("-m", "mindreid", *TRAIN.split())).stdout

    now, before = (
        [line["loss"] for line in metrics(each) if "loss" in line] for each in (Path("run"), old / "run")
    )
    np.testing.assert_allclose(now, before, atol=1e-4)
    state = final_state(Path("run"))
    for name, expected in final_state(old / "run").items():
        assert np.linalg.norm(state[name] - expected) <= 1e-3 * np.linalg.norm(expected) + 1e-6, name
    assert scores_in("run/scores.json") == pytest.approx(scores_in(old / "run/scores.json"), abs=1e-3)
    assert RunFolder(Path("run")).is_earlier()
    shutil.rmtree("run")
