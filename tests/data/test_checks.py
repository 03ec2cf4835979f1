import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from mindreid.config.data import DataConfig
from mindreid.data import image_info
from mindreid.data.formats import read_dataset
from mindreid.data.samples import Dataset, Sample
from mindreid.errors import UserError
from mindreid.evaluation.data_check import check_dataset
from mindreid.evaluation.eval_set import EvalSet
from mindreid.retrieval.protocols import Matches, Protocol
from mindreid.training.job import prepare_job
from tests.support import make_tree, run_python, tiny_config


def test_the_command_reports_every_fault_at_once(tmp_path):
    make_tree(tmp_path, "a.jpg", "b.jpg", "c.jpg", "d.jpg", "e.jpg", "lonely.jpg")
    noise = Image.fromarray(np.random.default_rng(0).integers(0, 256, (64, 64, 3), np.uint8))
    for name in ("cut.jpg", "cut.png"):
        noise.save(tmp_path / name)
        (tmp_path / name).write_bytes((tmp_path / name).read_bytes()[:-500])
    (tmp_path / "junk.jpg").write_text("<html>")
    shutil.copy(tmp_path / "a.jpg", tmp_path / "copy.jpg")
    rows = [f"{name},1,train" for name in ("a.jpg", "cut.jpg", "cut.png", "junk.jpg", "gone.jpg")]
    rows += ["b.jpg,2,train,walk", "c.jpg,2,query,walk", "d.jpg,2,gallery", "copy.jpg,3,gallery"]
    rows += ["lonely.jpg,4,query", "e.jpg,5,train,,9,9,5,5", ",6,train"]
    (tmp_path / "m.csv").write_text("\n".join(["path,identity,split,sequence,x,y,w,h", *rows]))

    result = run_python("-m", "mindreid", "data", "--data_dir", tmp_path / "m.csv", "--json", "out.json")
    with open("out.json") as file:  # noqa: PTH123
        report = json.load(file)
    assert result.returncode == 2
    assert report["train"] == {"images": 7, "identities": 3, "cameras": 0}
    causes = ["row 13", "cut.jpg", "cut.png", "junk.jpg", "gone.jpg", "outside e.jpg", "copy.jpg", "'walk'"]
    for cause, fault in zip(causes, report["faults"], strict=True):
        assert cause in fault
        assert fault in result.stderr
    assert report["protocol"].endswith("closed-set")
    assert "lonely.jpg" in result.stdout


def test_only_changed_files_are_opened_again(tmp_path, monkeypatch):
    dataset = read_dataset(make_tree(tmp_path, "a/1.jpg", "a/2.jpg", "b/1.jpg"), DataConfig())
    assert not check_dataset(dataset, DataConfig(), scored=False).faults
    opened, measure = [], image_info.preview
    monkeypatch.setattr(
        image_info, "preview", lambda path, *a, **k: opened.append(path) or measure(path, *a, **k)
    )
    (tmp_path / "a/2.jpg").write_bytes(b"P6 2 2 255 ")
    (fault,) = check_dataset(dataset, DataConfig(), scored=False).faults
    assert opened == [str(tmp_path / "a/2.jpg")]
    assert "a/2.jpg" in fault


def test_one_dataset_may_not_train_on_anothers_test_images(pedestrians, tmp_path):
    make_tree(
        tmp_path, *(f"train/a/{n}.jpg" for n in range(2)), *(f"test/{n // 2}/{n}.jpg" for n in range(4))
    )
    shutil.copy(min(pedestrians.glob("query/*")), tmp_path / "train/a")
    with pytest.raises(UserError, match=r"is held out, but .* has the same image"):
        prepare_job(tiny_config(), [pedestrians, tmp_path], tmp_path / "run").check_data()


@pytest.mark.parametrize(
    ("views", "matches", "protocol"),
    [
        ([("1", ""), ("1", ""), ("2", ""), ("", "")], [2, 3], "standard"),
        ([("1", "")] * 4, [1, 2, 3], "no cameras"),
        ([("1", "a"), ("1", "b"), ("1", "a"), ("1", "")], [1, 3], "no cameras, sequences kept apart"),
        ([("1", "a"), ("1", "b"), ("2", "a"), ("2", "b")], [3], "standard, sequences kept apart"),
    ],
)
def test_what_the_first_image_may_match(views, matches, protocol):
    samples = [Sample(str(n), "cow", *view) for n, view in enumerate([*views, views[3]])]
    eval_set = EvalSet(Dataset(Path(), [], samples), DataConfig(), {"0": "same bytes", "4": "same bytes"})
    rules = Protocol(eval_set.split)
    assert sorted(Matches(rules, rules.trials[0])(0)[0]) == matches
    assert eval_set.protocol == f"{protocol}, each image against all others"
    assert any("near-duplicates" in caveat for caveat in eval_set.caveats) == (protocol == "no cameras")


def test_a_test_of_one_identity_is_refused(tmp_path):
    make_tree(tmp_path, *(f"train/{n // 2}/{n}.jpg" for n in range(8)), "test/a/1.jpg", "test/a/2.jpg")
    with pytest.raises(UserError, match="all of one identity"):
        prepare_job(tiny_config(), [tmp_path], Path("run")).check_data()
    prepare_job(tiny_config("train.evaluate=false"), [tmp_path], Path("run")).check_data()


@pytest.mark.parametrize("gallery", [[7, 7, 7], [7, 7, -1]])
def test_features_of_one_identity_are_refused(gallery):
    vectors = np.random.default_rng(0).normal(size=(5, 4))
    np.savez(
        "f", query_features=vectors[:2], query_ids=[7, 8], gallery_features=vectors[2:], gallery_ids=gallery
    )
    result = run_python("-m", "mindreid", "eval", "--features", "f.npz")
    assert (result.returncode, "all of one identity" in result.stderr) == (2, True)
