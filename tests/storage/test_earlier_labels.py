"""Runs that mindreid 0.2 stored resume and score rightly, although their data is now read otherwise."""

import csv
import shutil

import numpy as np
import pytest
from PIL import Image

from mindreid.api.evaluation import prepare_evaluation
from mindreid.data.images import load_image
from mindreid.errors import UserError
from mindreid.storage.model import SavedModel, load_model
from mindreid.training.job import prepare_job
from mindreid.training.resume import check_continues
from tests.storage.misread import CASES, STORED, WORDS, deep_picture
from tests.support import tiny_config


def stored(name, folder):
    (folder / "data").mkdir()
    return CASES[name](folder / "data"), shutil.copytree(STORED / name, folder / "run")


def rows(run):
    with (run / "split.csv").open(newline="", encoding="utf-8-sig") as file:
        return [row | {"path": ""} for row in csv.DictReader(file)]


def held_out(run, source, *words):
    return prepare_evaluation(run, source, overrides=words)[1].eval_set.dataset


@pytest.mark.parametrize("name", CASES)
def test_it_resumes_twice_with_the_split_and_labels_that_it_had(name, tmp_path):
    source, run = stored(name, tmp_path)
    before, model = rows(run), load_model(run)
    for _ in range(2):
        job = prepare_job(tiny_config(*WORDS.get(name, [])), [source], run)
        job.check_data()
        check_continues(job.run, job.config, job.datasets)
        job.run.begin(job.config, job.datasets, 1)
        assert (rows(run), job.identities) == (before, model.identities)
        assert job.config.data.deep_images == "full_range"
        assert job.seen.image_hashes.tolist() == model.image_hashes.tolist()
        assert not any(job.checks[0].eval_set.query.sequences)
        assert ("another spelling" in str(job.checks[0].eval_set.caveats)) == (name == "floats")


@pytest.mark.parametrize(
    ("name", "old", "new", "difference"),
    [
        ("floats", b"1_1.ppm,1.0", b"1_1.ppm,2.0", "another label.*1_1.ppm"),
        ("floats", b"1_1.ppm,1.0", b"1_1.ppm,unknown", "missing: 1_1.ppm"),
        ("unknown", b"9_0.ppm,unknown", b"9_0.ppm,1\r\nnew.ppm,1", "added: new.ppm"),
        ("bbox", b'1_1.ppm,1,"[2, 4, 12, 24]"', b"", "missing: 1_1.ppm"),
        ("cp1252", b"1_1.ppm,M\xfcller1", b"1_1.ppm,M\xfcller2", "another label.*1_1.ppm"),
    ],
)
def test_a_really_changed_manifest_is_refused_with_the_difference(name, old, new, difference, tmp_path):
    source, run = stored(name, tmp_path)
    source.write_bytes(source.read_bytes().replace(old, new))
    with pytest.raises(UserError, match=difference):
        prepare_job(tiny_config("data.encoding=cp1252"), [source], run)


@pytest.mark.parametrize("name", ["unknown", "bbox", "cp1252", "cameras"])
def test_eval_scores_those_that_it_held_out(name, tmp_path):
    source, run = stored(name, tmp_path)
    part = held_out(run, source, "data.encoding=cp1252")
    expected = {row["name"] for row in rows(run) if row["split"] != "train" and row["identity"] != "unknown"}
    assert {sample.path for sample in part.query + part.gallery} == expected


def test_eval_scores_nobody_that_it_trained_on_under_another_spelling(tmp_path):
    source, run = stored("floats", tmp_path)
    trained = {float(row["identity"]) for row in rows(run) if row["split"] == "train"}
    assert trained == set(range(1, 9))
    with pytest.raises(UserError, match="trained on every identity"):
        held_out(run, source)


def test_eval_groups_its_bursts(tmp_path):
    source, run = stored("bursts", tmp_path)
    with pytest.raises(UserError, match=r"No test query has another image.*other sightings"):
        held_out(run, source)


def test_eval_finds_a_training_image_saved_again_although_the_model_has_no_perceptual_hashes(tmp_path):
    source, run = stored("cameras", tmp_path)
    Image.open(min(source.glob("train/*/*"))).save(source / "gallery/0007/0007_c2s1_000009_00.png")
    with pytest.raises(UserError, match=r"trained on 1 of .*000009"):
        held_out(run, source)


def test_its_model_keeps_its_fingerprint_and_its_grey_levels(tmp_path):
    load_model(STORED / "bursts").save(tmp_path / "again.safetensors")  # as `calibrate` does
    for model in (load_model(STORED / "bursts"), load_model(tmp_path / "again.safetensors")):
        assert model.card.fingerprint == "7375cfb52fb7bbaf92d6613fee847d04"
        assert np.unique(load_image(deep_picture(), model.config.data)).tolist() == list(range(30, 48))
    assert SavedModel(model.weights, tiny_config(), [], 1).card.fingerprint != model.card.fingerprint
