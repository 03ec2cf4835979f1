"""`gallery`, `identify` and `search`, with a stored ONNX file that trained on the people 0001 to 0006."""

import csv
import json
import random
import shlex
import shutil
import tarfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import mindreid
from mindreid.cli import main
from mindreid.storage.exported import ExportedModel
from tests.storage.write_release_0_2 import ARCHIVE

ADD = "gallery add g.db --checkpoint model.onnx --images"
IDENTIFY = "identify --checkpoint model.onnx --gallery g.db"


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored")
    with tarfile.open(ARCHIVE) as archive:
        archive.extractall(
            folder, (each for each in archive if each.name.startswith(("data", "model.onnx"))), filter="data"
        )
    for path in (folder / "data").glob("bounding_box_*/*"):
        (folder / "people" / path.name[:4]).mkdir(parents=True, exist_ok=True)
        shutil.copy(path, folder / "people" / path.name[:4] / path.name[5:])
    model = ExportedModel.read(folder / "model.onnx")
    other = replace(model, path=folder / "other.onnx", card=replace(model.card, fingerprint="f" * 16))
    other.write(model.path.read_bytes())
    return folder


@pytest.fixture(autouse=True)
def here(stored, scratch_folder):
    shutil.copytree(stored / "people", "people")
    for name in ("model.onnx", "other.onnx", "data"):
        Path(name).symlink_to(stored / name)


@pytest.fixture
def run(capsys):
    def command(line, code=0):
        assert main(shlex.split(line)) == code, capsys.readouterr()
        return "".join(capsys.readouterr())

    return command


def counts():
    return {each.name: each.images for each in mindreid.Gallery("g.db").individuals()}


def images(name):
    return sorted(Path("people", name).iterdir())


def rows_of(name):
    with Path(name).open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def test_a_gallery_grows_and_embeds_only_what_is_new(run, monkeypatch):
    shutil.move("people/0012", "later")
    assert "Images added: 78." in run(f"{ADD} people")
    assert "Images added: 6." in run(f"{ADD} later --identity 小花")
    trained = {each.name for each in mindreid.Gallery("g.db").individuals() if each.trained}
    assert trained == {f"000{number}" for number in range(1, 7)}
    assert "Individuals: 12. Images: 84." in run("gallery list g.db")
    assert run("gallery list g.db 小花").count("/later/") == 6

    shutil.copy(min(Path("data/query").iterdir()), images("0007")[0])
    assert "added: 0; unchanged: 77; updated: 1." in run(f"{ADD} people")
    monkeypatch.setattr(mindreid.Embedder, "batches", None)
    Path("people").rename("moved")
    assert "added: 0; updated: 78." in run(f"{ADD} moved")
    shutil.copytree("moved", "copied")
    assert "added: 0; unchanged: 78." in run(f"{ADD} copied")
    assert all(Path(each.path).exists() for each in mindreid.Gallery("g.db").images())


def test_training_images_are_known_by_their_bytes_under_any_name(run):
    run(f"{ADD} people/0001 --identity Ann")
    run(f"{ADD} people/0007 --identity Bob")
    assert [each.trained for each in mindreid.Gallery("g.db").individuals()] == [True, False]


def test_adding_the_folder_again_keeps_renames_and_corrections(run):
    spare = images("0007")[0].rename("spare.png")
    run(f"{ADD} people")
    run("gallery rename g.db 0007 Ann")
    run("gallery merge g.db 0008 0009")
    assert "now have another name" in run(f"{ADD} {images('0010')[0]} --identity 0011")
    spare.rename("people/0007/new.png")
    images("0012")[0].rename("people/0011/sorted.png")
    assert "added: 1; unchanged: 82; renamed: 1." in run(f"{ADD} people")
    untrained = {name: count for name, count in counts().items() if name > "0006"}
    assert untrained == {"Ann": 6, "0009": 12, "0010": 5, "0011": 8, "0012": 5}


def test_a_file_name_that_a_camera_uses_again_loses_nobody(run):
    for name in ("0007", "0008"):
        shutil.copy(images(name)[0], "IMG_1.png")
        run(f"{ADD} IMG_1.png --identity {name}")
    assert [(each.identity, Path(each.path).name) for each in mindreid.Gallery("g.db").images()] == [
        ("0007", ""),
        ("0008", "IMG_1.png"),
    ]
    assert "same picture" in run(f"{ADD} {images('0008')[0]} --identity 0009")
    run(f"{IDENTIFY} --query {images('0007')[0]} --csv out.csv --html out.html")
    assert rows_of("out.csv")[0]["identity"] == "0007"


@pytest.mark.parametrize("seed", range(4))
def test_files_that_are_numbered_again_lose_no_picture_and_keep_true_paths(seed):
    rng, pool = random.Random(seed), [path.read_bytes() for path in images("0007") + images("0008")]
    gallery, embedder = mindreid.Gallery("g.db", "model.onnx"), mindreid.Embedder.load("model.onnx")
    for _ in range(4):
        shutil.rmtree("herd", ignore_errors=True)
        for place, content in enumerate(rng.sample(pool, 8)):
            (folder := Path("herd", "ab"[place % 2])).mkdir(parents=True, exist_ok=True)
            (folder / f"{place}.png").write_bytes(content)
        gallery.add("herd")
        files = sorted(Path("herd").absolute().glob("*/*"))
        assert sorted(each.path for each in gallery.images() if each.path) == list(map(str, files))
        for path, result in zip(files, gallery.search(embedder(files), top=1), strict=True):
            best = result.matches[0]
            assert (best.path, best.identity, best.similarity > 0.9999) == (str(path), path.parent.name, True)


def test_a_manifest_gives_boxes_cameras_and_sequences(run):
    one, other = images("0007")[0], images("0008")[0]
    width, height = Image.open(one).size
    frame = Image.new("RGB", (2 * width, height))
    for place, path in enumerate((one, other)):
        frame.paste(Image.open(path), (place * width, 0))
    frame.save("frame.png")
    lines = [
        f"frame.png,Ann,gate,t1,0,0,{width},{height}",
        f"frame.png,Bob,gate,t2,{width},0,{width},{height}",
    ]
    lines += [f"{path},Bob,gate,t2,,,," for path in images("0008")[1:3]] + [f"{images('0009')[0]},,,,,,,"]
    Path("m.csv").write_text("\n".join(["path,identity,camera,sequence,x,y,w,h", *lines]))
    assert "left out: 1" in run(f"{ADD} m.csv")
    assert [each[:3] for each in mindreid.Gallery("g.db").individuals()] == [("Ann", 1, 1), ("Bob", 3, 1)]
    best = mindreid.Gallery("g.db", "model.onnx").search(other, top=1)[0].matches[0]
    assert (best.identity, best.camera, best.box) == ("Bob", "gate", [width, 0, width, height])
    assert best.similarity == pytest.approx(1, abs=1e-5)
    run(f"{IDENTIFY} --query m.csv --by_sequence --csv out.csv")
    assert [(row["sequence"], row["frames"]) for row in rows_of("out.csv")] == [
        ("t1", "1"),
        ("t2", "3"),
        ("", "1"),
    ]


def test_near_duplicates_are_one_sighting(run):
    Image.open(images("0007")[0]).save("people/0007/again.jpg", quality=98)
    run(f"{ADD} people/0007 --identity Ann")
    assert mindreid.Gallery("g.db").individuals()[0][:3] == ("Ann", 7, 6)


def test_identify_and_search_follow_one_rule(run):
    run(f"{ADD} people")
    run("gallery rename g.db 0007 '=牛<b>'")
    queries = f"--query {images('0007')[0]} data/query --false_alarm_rate 0.5"
    said = run(f"{IDENTIFY} {queries} --csv out.csv --html out.html")
    assert "About 50% of strangers" in said
    run(f"search --checkpoint model.onnx --gallery g.db {queries} --top 84 --json out.json")
    rows, searched = rows_of("out.csv"), json.loads(Path("out.json").read_text())["queries"]
    assert list(rows[0])[:4] == ["path", "identity", "status", "similarity"]
    assert (len(rows), rows[0]["identity"], rows[0]["nearest"]) == (13, "'=牛<b>", rows[0]["path"])
    assert {"known"} < {row["status"] for row in rows}
    embedder = mindreid.Embedder.load("model.onnx")
    held = embedder([each.path for each in mindreid.Gallery("g.db").images()])
    for row, found in zip(rows, searched, strict=True):
        marked = {each["identity"] for each in found["matches"] if each["match"]}
        assert marked == ({row["identity"].lstrip("'")} if row["status"] == "known" else set())
        cosines = np.sort(held @ embedder(row["path"])[0])[::-1]
        np.testing.assert_allclose([each["similarity"] for each in found["matches"]], cosines, atol=1e-5)
    page = Path("out.html").read_text()
    assert ("=牛&lt;b&gt;" in page, "<b>." in page, page.count('class="example"')) == (True, False, 13)


def test_a_folder_is_one_query_by_sequence(run):
    run(f"{ADD} people")
    gallery = mindreid.Gallery("g.db", "model.onnx")
    found = gallery.identify(["people/0008", "people/0009"], by_sequence=True)
    assert [(each.identity, each.frames) for each in found] == [("0008", 6), ("0009", 6)]
    embedder = mindreid.Embedder.load("model.onnx")
    mean = embedder(images("0008")).mean(0)
    for source, scale in ((gallery, 1), ("people", np.linalg.norm(mean))):
        (result,) = mindreid.search("model.onnx", "people/0008", source, by_sequence=True)
        best = result.matches[0]
        assert best.similarity == pytest.approx(embedder(best.path)[0] @ mean / scale, abs=1e-5)


def test_another_model_is_refused_with_the_command_that_embeds_again(run):
    run(f"{ADD} people")
    run("gallery rename g.db 0007 Ann")
    for line in (f"{ADD} people", f"{IDENTIFY} --query data/query"):
        assert "gallery embed" in run(line.replace("model.onnx", "other.onnx"), 2)
    said = run("search --checkpoint other.onnx --gallery g.db --query data/query", 2)
    command = said.partition("run: mindreid ")[2].replace("MODEL", "other.onnx")
    images("0008")[0].unlink()
    shutil.copy(images("0010")[0], images("0009")[0])
    assert "2 of the 84 images" in run(command, 2)
    assert "Images embedded again: 82." in run(f"{command} --drop_missing")
    assert mindreid.identify("other.onnx", images("0007")[0], "g.db")[0].identity == "Ann"
    assert "another model" in run(f"{IDENTIFY} --query data/query", 2)


def test_saved_features_and_flipping_give_the_same_gallery(run):
    run("embed --checkpoint model.onnx --images people/0007 --flip --output f.npz")
    assert "another model" in run(
        "gallery add g.db --checkpoint other.onnx --features f.npz --identity Ann", 2
    )
    run("gallery add g.db --features f.npz --identity Ann")
    run(f"{ADD} people/0008 --identity Bob")
    for name in ("0007", "0008"):
        best = mindreid.search("model.onnx", images(name)[0], "g.db")[0].matches[0]
        assert best.similarity == pytest.approx(1, abs=1e-6)
    assert "again: 12." in run("gallery embed g.db --checkpoint other.onnx")


def test_images_are_removed_by_file_or_folder(run):
    run(f"{ADD} people")
    shutil.rmtree("people/0008")
    assert "gallery: 7." in run(f"gallery remove g.db --images people/0008 {images('0007')[0]}")
    assert (counts()["0007"], "0008" in counts(), b"0008" in Path("g.db").read_bytes()) == (5, False, False)


def test_mistakes_are_refused_and_change_nothing(run):
    run(f"{ADD} people")
    before = Path("g.db").read_bytes()
    Path("twice.csv").write_text(f"path,identity\n{images('0007')[0]},a\n{images('0007')[0]},b\n")
    for line, message in {
        f"{ADD} people/0007": "--identity NAME",
        f"{ADD} {images('0007')[0]}": "no names",
        f"{ADD} people/0007 --identity unknown": "nobody knows",
        f"{ADD} twice.csv": "as 'a' and as 'b'",
        f"{ADD} twice.csv --identity c": "already have names",
        f"{ADD} people --flip": "with --flip",
        "gallery add g.db --images people": "need a model",
        "gallery remove g.db": "Give either",
        "gallery remove g.db 0007 nobody": "nobody named 'nobody'",
        "gallery remove g.db --images people/000": "has no image from",
        "gallery rename g.db 0007 0008": "gallery merge",
        "gallery merge g.db 0007 0008 0009": "--into",
        "gallery list absent.db": "There is no gallery",
        "gallery remove absent.db 0007": "There is no gallery",
        f"{IDENTIFY} --query data/query --strangers {images('0007')[0]}": "takes 10 images",
        "identify --checkpoint model.onnx --gallery people --query data/query": "is not a gallery",
    }.items():
        assert message in run(line, 2), line
    assert (Path("g.db").read_bytes() == before, Path("absent.db").exists()) == (True, False)
