"""Every stored format states its version, and a file from a newer mindreid is refused and left as it is."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from mindreid.cli import main
from mindreid.errors import UserError
from mindreid.retrieval.features import Origin
from mindreid.retrieval.scoring import score
from mindreid.storage.any_model import read_card
from mindreid.storage.exported import ExportedModel, Signature
from mindreid.storage.features import read_features, write_features
from mindreid.storage.migrations import RUN_FILE, Format
from mindreid.storage.model import SavedModel, checkpoint_steps
from mindreid.storage.run_folder import RunFolder
from mindreid.storage.scores import read_scores, scores_json
from mindreid.storage.state import Draft, newest_intact_step
from mindreid.storage.tensors import read_tensors, write_tensors
from tests.retrieval import plain
from tests.support import tiny_config, train_words

MODEL = SavedModel({"w": np.ones(2)}, tiny_config(), ["a"], 1)
FEATURES = plain.case(0, 12, 40, identities=3)


def write_export(path):
    ExportedModel(path, MODEL.card.for_export(), Signature("ONNX", "uint8_nhwc", None, 8)).write(b"")


def write_run(path):
    path.mkdir()
    RunFolder(path).begin(MODEL.config, [], 0)
    MODEL.save(path / "model.safetensors")


FORMATS = {
    "checkpoint": (MODEL.save, read_card),
    "export": (write_export, read_card),
    "run folder": (write_run, read_card),
    "features": (lambda path: write_features(path, FEATURES), read_features),
    "scores": (lambda path: path.write_text(scores_json(score(FEATURES))), read_scores),
}


def from_the_next_version(monkeypatch, write, *arguments):
    with monkeypatch.context() as patch:
        patch.setattr(Format, "stamp", property(lambda kind: {"format_version": kind.version + 1}))
        write(*arguments)


@pytest.mark.parametrize("name", FORMATS)
def test_the_next_version_is_refused(name, monkeypatch):
    write, read = FORMATS[name]
    write(Path("today"))
    assert read(Path("today"))
    from_the_next_version(monkeypatch, write, Path("later"))
    with pytest.raises(
        UserError, match=f"later was written by a newer mindreid.* the {name} format.*Upgrade"
    ):
        read(Path("later"))


def test_training_leaves_a_newer_run_as_it_is(monkeypatch, pedestrians, capsys):
    from_the_next_version(monkeypatch, write_run, Path("run"))
    before = {path: path.read_bytes() for path in Path("run").iterdir()}
    assert main(["train", *train_words(pedestrians, "run")]) == 2
    assert "newer mindreid" in capsys.readouterr().err
    assert {path: path.read_bytes() for path in Path("run").iterdir()} == before


def test_a_newer_checkpoint_is_not_set_aside_as_damaged(monkeypatch):
    draft = Draft(Path(), 1)
    from_the_next_version(monkeypatch, draft.write_shared, MODEL, {"count": np.ones(1)}, 0)
    draft.commit(2)
    with pytest.raises(UserError, match="newer mindreid"):
        newest_intact_step(Path())
    assert checkpoint_steps(Path()) == [1]


def test_a_recipe_key_from_a_later_release_is_not_taken_for_a_typing_mistake():
    MODEL.save(path := Path("model"))
    arrays, header = read_tensors(path)
    write_tensors(path, arrays, header | {"recipe": header["recipe"] | {"model.wings": 2}})
    with pytest.raises(UserError, match=r"newer mindreid.*model\.wings"):
        read_card(path)


@pytest.mark.parametrize("text", ["", "[1]", "{}", '{"format_version": "2", "started_in_version": 2}'])
def test_a_damaged_run_file_is_named(text):
    write_run(Path("run"))
    Path("run", RUN_FILE).write_text(text)
    with pytest.raises(UserError, match=f"{RUN_FILE} is damaged"):
        read_card("run")


@pytest.mark.parametrize("seed", range(5))
def test_scores_read_back_whole(seed):
    features = plain.case(seed, 12, 40, identities=3)
    query, gallery = (
        replace(side, paths=np.arange(len(side)).astype(str), boxes=np.full((len(side), 4), seed))
        for side in (features.split.query, features.split.gallery)
    )
    split = replace(features.split, query=query, gallery=gallery, caveats=["小白 \udcff"])
    text = scores_json(score(replace(features, split=split, origin=Origin("abc", 7, "32x16 bicubic", True))))
    Path("s").write_text(text)
    assert json.loads(text)["examples"]["worst"]
    assert json.loads(scores_json(read_scores(Path("s")))) == json.loads(text)


@pytest.mark.parametrize(
    "change", [{"cmc": [float("nan")]}, {"intervals": {"mAP": [1]}}, {"roc": {"fpr": []}}]
)
def test_damaged_scores_are_refused(change):
    Path("s").write_text(json.dumps(json.loads(scores_json(score(FEATURES))) | change))
    with pytest.raises(UserError, match="is damaged"):
        read_scores(Path("s"))
