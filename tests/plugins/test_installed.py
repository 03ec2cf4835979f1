"""A separate package is installed, and the commands find its backbone, losses and layout on every rank."""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest

from mindreid.storage.model import load_model
from tests.launch.jobs import script, succeeds
from tests.support import REPO, assert_same_run, final_state, metrics, run_python, succeeded, train_words

WORDS = [
    "model.backbone=small",
    "model.options.width=12",
    "loss.extra.proxy.weight=0.5",
    "loss.extra.proxy.scale=2",
    "loss.extra.brier=1",
    "train.max_steps=3",
    "optimizer.name=sgd",
]
WITHOUT_MINDSPORE = """
import sys, mindreid
print(mindreid.Embedder.load("small.onnx")([sys.argv[1]]).shape[1], "mindspore" in sys.modules)
"""


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    """Returns the variables of an environment that has the package."""
    folder = tmp_path_factory.mktemp("plugin")
    source = shutil.copytree(Path(__file__).with_name("example"), folder / "source")
    offline = ["--no-index", "--no-deps", "--no-build-isolation", "--disable-pip-version-check"]
    succeeded(run_python("-m", "pip", "install", *offline, "--target", folder / "site", source))
    return {"PYTHONPATH": os.pathsep.join(filter(None, [str(folder / "site"), os.getenv("PYTHONPATH")]))}


@pytest.fixture(scope="module")
def sightings(pedestrians, tmp_path_factory):
    folder = tmp_path_factory.mktemp("sightings")
    with (folder / "sightings.jsonl").open("w") as lines:
        for number, path in enumerate(sorted(pedestrians.glob("bounding_box_train/*.jpg"))):
            shutil.copy(path, folder / (name := f"{number}.jpg"))
            row = {"file": name, "who": f"bird{path.name[:4]}", "where": path.name[6], "year": 2024}
            print(json.dumps(row), file=lines)
    return folder


def test_it_trains_on_two_ranks_as_on_one_and_its_export_needs_no_plugin(installed, sightings):
    def command(*words, **variables):
        return run_python("-m", "mindreid", *words, env=os.environ | variables)

    text = succeeds(script("distribute_train", 2, *train_words(sightings, "two", *WORDS)), **installed)
    assert "queries scored" in text
    succeeded(command("train", *train_words(sightings, "one", *WORDS, "train.evaluate=false"), **installed))
    assert_same_run(Path("two"), Path("one"), 1e-4)
    last, state = metrics(Path("two"))[-1], final_state(Path("two"))
    terms = last["identity_loss"] + last["triplet_loss"] + 0.5 * last["proxy_loss"] + last["brier_loss"]
    assert last["loss"] == pytest.approx(terms, rel=1e-4)
    assert state["loss.proxy.proxies"].shape[1] == 12
    assert np.abs(state["loss.proxy.proxies"]).max() > 0
    assert all(name.lower().startswith("bird") for name in load_model(Path("two")).identities)

    for name in ("small.onnx", "small.mindir"):  # an export checks itself against the checkpoint
        succeeded(command("export", "--checkpoint", "two", "--file_name", name, **installed))
    assert succeeded(run_python("-c", WITHOUT_MINDSPORE, sightings / "0.jpg")).stdout.split() == [
        "12",
        "False",
    ]
    refused = command("export", "--checkpoint", "two", "--file_name", "again.onnx")
    assert refused.returncode == 2
    assert "no installed plugin registers it" in refused.stderr


@pytest.mark.slow
@pytest.mark.parametrize("chip", ["910A", "910B"])
def test_it_trains_on_two_ascend_cards_of_the_stand_in(installed, sightings, stand_in, chip):
    host = stand_in(chip)
    environment = host.environment()
    environment["PYTHONPATH"] = os.pathsep.join(
        [environment.get("PYTHONPATH", str(REPO)), installed["PYTHONPATH"]]
    )
    text = succeeds(script("distribute_train", 2, *train_words(sightings, "run", *WORDS)), **environment)
    assert "on 2 x Ascend (mixed precision" in text
    assert load_model(Path("run")).step == 3
