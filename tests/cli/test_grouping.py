"""`cluster`, `audit` and `link` as users type them, with a model that embeds an image's colours."""

import csv
import re
import shutil
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from PIL import Image

import mindreid
from mindreid.api.model import OpenModel
from mindreid.cli import main
from mindreid.config.data import DataConfig
from mindreid.data.image_info import byte_hashes, examine_files
from mindreid.data.images import Crop, load_image
from mindreid.data.samples import Sample
from mindreid.device.ranks import ALONE
from mindreid.storage.model import SavedModel
from tests.support import tiny_config

NAMES = ["花花", "=1+1", "<i>", *(f"cow{number}" for number in range(9))]
MODEL = SavedModel({"w": np.ones(1)}, tiny_config(), ["other"], 1)


def picture(individual, shot):
    coat, light = np.random.RandomState(individual).rand(4, 4, 3), np.random.RandomState(shot).rand(8, 8, 1)
    return Image.fromarray((150 * coat.repeat(2, 0).repeat(2, 1) + 100 * light).astype("u1")).resize(
        (48, 32), 0
    )


@pytest.fixture(autouse=True)
def cows(scratch_folder, monkeypatch):
    def embed(self, samples, modality=None, flip=False):
        small = DataConfig(image_size=(32, 32))
        rows = (
            np.array([load_image(Crop(each.path, each.box), small).ravel() for each in samples], "f4") - 125
        )
        return rows[:, ::7] / np.linalg.norm(rows[:, ::7], axis=1, keepdims=True)

    monkeypatch.setattr(OpenModel, "embed", embed)
    monkeypatch.setattr(OpenModel, "embedder", SimpleNamespace(ranks=ALONE))
    MODEL.save(Path("model"))
    for individual, name in enumerate(NAMES):
        Path("cows", name).mkdir(parents=True)
        for shot in range(8):
            picture(individual, 100 + 8 * individual + shot).save(f"cows/{name}/{shot}.png")


def run(words):
    return main([*words.split(), "--checkpoint", "model"])


def table(name):
    return list(csv.DictReader(Path(name).read_text("utf-8-sig").splitlines()))


def test_cluster_writes_a_manifest_that_training_reads(capsys):
    picture(99, 0).save("stranger.png")
    assert run("cluster --images cows stranger.png --csv out/groups.csv --html groups.html") == 0
    assert "BCubed   F 1.000" in capsys.readouterr().out
    *rows, stranger = table("out/groups.csv")
    assert len({(Path(row["path"]).parent, row["identity"]) for row in rows}) == len(NAMES)
    assert stranger["identity"] == ""
    report = mindreid.check_data("out/groups.csv")
    assert (report.faults, report.counts["unlabelled"].images) == ([], 1)
    assert Path("groups.html").read_text().count('width="192" height="128"') == 97
    again = mindreid.cluster("model", "cows")
    assert not {each.identity for each in again} & {row["identity"] for row in rows}


def test_cluster_keeps_a_sequence_whole_and_the_boxes_of_a_frame_apart():
    shutil.move("cows/cow0/0.png", "cows/cow1/odd.png")
    rows = [{"path": str(path), "sequence": ""} for path in Path("cows").glob("*/*")]
    for row in rows:
        row["sequence"] = "walk" * row["path"].endswith(("odd.png", "cow1/0.png", "cow1/1.png", "cow1/2.png"))
    found = mindreid.cluster("model", rows, by_sequence=True)
    assert len({each.identity for each in found if each.sequence}) == 1
    rows = [{"path": row["path"], "x": 0, "y": 0, "w": width, "h": 32} for row in rows for width in (47, 48)]
    found = [each for each in mindreid.cluster("model", rows) if each.identity]
    assert len({(each.path, each.identity) for each in found}) == len(found) > 100


def test_audit_names_each_kind_of_fault_and_changes_no_file(capsys):
    shutil.move("cows/花花/0.png", "cows/<i>/wrong.png")
    Path("cows/alias").mkdir()
    for shot in range(4):
        shutil.move(f"cows/cow3/{shot}.png", "cows/alias")
    picture(99, 0).save("cows/cow4/bush.png")
    Image.open("cows/cow5/0.png").save("cows/cow5/again.bmp")
    before = {path: path.read_bytes() for path in Path("cows").glob("*/*")}
    assert run("audit --data_dir cows --csv found.csv --html found.html") == 0
    rows = table("found.csv")
    assert {
        (Path(r["path"]).name, r["identity"], r["finding"], Path(r["suggestion"]).name) for r in rows
    } == {
        ("wrong.png", "<i>", "wrong_label", "花花"),
        ("", "alias", "same_individual", "cow3"),
        ("bush.png", "cow4", "outlier", ""),
        ("again.bmp", "cow5", "duplicate", "0.png"),
    }
    assert (scores := [float(row["score"]) for row in rows]) == sorted(scores, reverse=True)
    assert before == {path: path.read_bytes() for path in Path("cows").glob("*/*")}
    page = Path("found.html").read_text()
    assert (page.count("<h2>"), "<i>" in page, "&lt;i&gt;" in page) == (4, False, True)
    assert "trained on" not in capsys.readouterr().out


def test_audit_says_when_the_model_trained_on_the_images():
    samples = [Sample(f"cow0/{shot}.png", "cow0") for shot in range(8)]
    hashes = byte_hashes(samples, examine_files(Path("cows"), samples)[0])
    replace(MODEL, image_hashes=hashes).save(Path("model"))
    assert "trained on 8 of these 96 images" in str(mindreid.audit("model", "cows"))


def film(camera, cast):
    """Each scene of four frames shows three individuals, under new track numbers."""
    Path(camera, "img1").mkdir(parents=True)
    lines, truth = ["frame,id,x,y,w,h,conf\r\n"], []
    for frame in range(4 * len(cast)):
        canvas = Image.new("RGB", (150, 32))
        for place, individual in enumerate(cast[frame // 4]):
            canvas.paste(picture(individual, 500 + 3 * frame + place), (50 * place, 0))
            lines.append(f"{frame + 1},{70 + frame // 4 * 3 + place},{50 * place + 1}.0,1,48,32,0.90\r\n")
            truth.append(individual)
        canvas.save(f"{camera}/img1/{frame + 1:06d}.png")
    Path(f"{camera}.txt").write_bytes("".join([*lines, "1,99,900,1,5,5,0.1\r\n"]).encode())
    return [*truth, camera]


def test_link_gives_one_number_to_each_individual_in_every_camera(capsys):
    truth = film("gate", [(0, 1, 2), (3, 0, 4), (1, 2, 3)]) + film("barn", [(4, 5, 0), (5, 6, 1)])
    assert run("link --tracks gate.txt barn.txt --output_dir out --html out.html") == 0
    before, after = (
        "".join(Path(at, f"{name}.txt").read_bytes().decode() for name in ("gate", "barn"))
        for at in (".", "out")
    )
    number = re.compile(r"^(\d+),(\d+)", re.MULTILINE)
    assert number.sub(r"\1", before) == number.sub(r"\1", after)
    numbers = [match[2] for match in number.finditer(after)]
    assert len(set(zip(truth, numbers, strict=True))) == len(set(truth)) == len(set(numbers))
    assert len(table("out/links.csv")) == 17
    assert Path("out.html").read_text().count("<img") == 14
    Path("late.txt").write_text("99,1,1,1,9,9\n")
    Path("boxes.txt").write_text("1,-1,1,1,9,9\n")
    for words, cause in (
        ("gate.txt --output_dir out", "is not empty"),
        ("late.txt", "--frames"),
        ("late.txt --frames gate", "has no frame 99"),
        ("boxes.txt --frames gate", "no track numbers"),
        ("gate.txt late.txt --frames gate", "same frames"),
    ):
        assert run(f"link --tracks {words}") == 2
        assert cause in capsys.readouterr().err


def test_eval_scores_each_sequence_as_one_item(capsys):
    # One frame of each sequence is nearer to the other identity, but the mean of its frames is not.
    frames = np.array([[1, 0], [1, 0], [0, 1], [0, 1], [0, 1], [1, 0]])
    sides = {"query_features": frames, "query_ids": list("aaabbb"), "query_sequences": list("111222")}
    np.savez(
        "f.npz", **sides, gallery_features=np.eye(2), gallery_ids=list("ab"), gallery_sequences=list("34")
    )
    assert mindreid.evaluate_features("f.npz").rank1 == pytest.approx(2 / 3)
    assert mindreid.evaluate_features("f.npz", by_sequence=True).rank1 == 1
    assert main(["eval", "--features", "f.npz", "--by_sequence"]) == 0
    assert "the mean of its frames" in capsys.readouterr().out
