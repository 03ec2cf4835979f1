"""Embedding, calibrating and searching with one untrained model, checked against `Embedder` and a sort."""

import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from mindreid import Embedder
from mindreid.cli import main
from mindreid.device.session import Device
from mindreid.embedding import read_card
from mindreid.models.weights import arrays_of
from mindreid.storage.model import SavedModel
from mindreid.training.learner import make_encoder
from tests.support import REPO, make_tree, numbers_in, run_python, succeeded, tiny_config

GALLERY = "bounding_box_test"


def command(*words):
    return succeeded(run_python("-m", "mindreid", *words)).stdout


@pytest.fixture(scope="module")
def made(pedestrians, tmp_path_factory):
    """A run with only a model, as an imported one is, its ONNX file, and the features that this gives."""
    folder, config = tmp_path_factory.mktemp("made"), tiny_config()
    (folder / "run").mkdir()
    model = SavedModel(arrays_of(make_encoder(config, Device("CPU")).get_parameters()), config, [], 0)
    model.save(folder / "run/model.safetensors")
    replace(model, weights={name: 2 * each for name, each in model.weights.items()}).save(folder / "other")
    words = ["--checkpoint", folder / "run", "--file_name", folder / "model", "--file_format", "ONNX"]
    succeeded(run_python(REPO / "export.py", *words, cwd=folder))
    command(
        "embed",
        "--checkpoint",
        folder / "model.onnx",
        "--data_dir",
        pedestrians,
        "--output",
        folder / "f.npz",
    )
    return folder


@pytest.fixture(autouse=True)
def here(made, pedestrians, scratch_folder):
    shutil.copy(made / "model.onnx", ".")
    for path in (made / "run", made / "other", made / "f.npz", pedestrians / "query", pedestrians / GALLERY):
        Path(path.name).symlink_to(path)
    shutil.copy(min(Path("query").iterdir()), "a.jpg")


def run(line):
    return main(line.split())


def read(name):
    return json.loads(Path(name).read_text())


def test_saved_features_score_as_the_checkpoint_does(pedestrians):
    command("eval", "--checkpoint", "run", "--data_dir", pedestrians, "--rerank", "--json", "direct")
    assert run("eval --features f.npz --rerank --json saved") == 0
    assert numbers_in("saved") == pytest.approx(numbers_in("direct"), abs=5e-3)
    assert read("saved")["model"] == read("direct")["model"] == read_card("run").fingerprint
    assert "does not record all that it trained on" in read("saved")["caveats"][0]


def test_flip_averages_the_mirror_image_and_says_so(capsys):
    assert run("embed --checkpoint model.onnx --data_dir . --flip --output flipped.npz") == 0
    with Image.open("a.jpg") as image:
        both = Embedder.load("model.onnx")([image, image.transpose(Image.Transpose.FLIP_LEFT_RIGHT)]).sum(0)
    with np.load("flipped.npz") as saved:
        np.testing.assert_allclose(saved["query_features"][0], both / np.linalg.norm(both), atol=1e-5)
    assert run("eval --features flipped.npz") == 0
    assert "post-processing: flip." in capsys.readouterr().out


def test_search_marks_matches_by_the_pair_threshold_only_where_it_keeps_the_rate(capsys):
    assert run("calibrate --checkpoint model.onnx --data_dir . --false_match_rate 0.1") == 0
    threshold, embedder = read_card("model.onnx").threshold.similarity, Embedder.load("model.onnx")
    queries, gallery = (sorted(Path(name).absolute().iterdir()) for name in ("query", GALLERY))
    cosines = embedder(queries) @ embedder(gallery).T
    different = cosines[[[a.name[:4] != b.name[:4] for b in gallery] for a in queries]]
    assert np.sum(different >= threshold) == pytest.approx(len(different) // 10, abs=1)

    assert run(f"embed --checkpoint model.onnx --images {GALLERY} --output loose.npz") == 0
    search = (
        "search --checkpoint model.onnx --query query --top 20 --json found --picture found.png --gallery"
    )
    for source in (GALLERY, "loose.npz", "f.npz"):
        assert run(f"{search} {source}") == 0
        assert {each["match"] for found in read("found")["queries"] for each in found["matches"]} == {None}
        assert f"pass --threshold {threshold!r}." in capsys.readouterr().out
        assert run(f"{search} {source} --threshold {threshold!r}") == 0
        for row, found in zip(cosines, read("found")["queries"], strict=True):
            best = np.argsort(-row)[:20]
            assert [Path(each["path"]).name for each in found["matches"]] == [gallery[at].name for at in best]
            assert [each["match"] for each in found["matches"]] == (row[best] >= threshold).tolist()
    assert "yes" in capsys.readouterr().out
    with Image.open("found.png") as picture:
        assert picture.size == (21 * 72 + 24, len(queries) * 188 + 8)
    few = f"{search} {shutil.copy(gallery[0], 'one.jpg')}"  # where a stranger has one chance of 0.1
    assert (run(few), read("found")["threshold"]) == (0, threshold)
    for flags in ("--flip", "--false_alarm_rate 0.05"):
        assert (run(f"{few} {flags}"), read("found")["threshold"]) == (0, None)


def test_sysu_is_scored_in_all_its_settings_with_each_images_modality(monkeypatch):
    names = [f"cam{c}/{who:04d}/{n:04d}.jpg" for c in range(1, 7) for who in range(1, 6) for n in (1, 2)]
    root = make_tree(Path("sysu"), *names, "exp/test_id.txt")
    for name, identities in (("train", "1"), ("val", "2"), ("test", "3,4,5")):
        (root / f"exp/{name}_id.txt").write_text(identities)
    given, batches = {}, Embedder.batches

    def recording(self, images, modality, flip):
        given.update(zip((image.path for image in images), modality, strict=True))
        return batches(self, images, modality, flip)

    monkeypatch.setattr(Embedder, "batches", recording)
    assert run("eval --checkpoint model.onnx --data_dir sysu --json direct") == 0
    assert {(Path(path).parts[1], kind) for path, kind in given.items()} == {
        (f"cam{camera}", "infrared" if camera in (3, 6) else "visible") for camera in range(1, 7)
    }
    found = read("direct")
    assert (len(given), found["scored_queries"], len(found["other_protocols"])) == (36, 12, 3)
    assert found["protocol"] == "SYSU-MM01 all-search single-shot, mean of 10 seeded draws"
    assert run("embed --checkpoint model.onnx --data_dir sysu --output sysu.npz") == 0
    assert run("eval --features sysu.npz --json saved") == 0
    assert read("saved") == found


def test_a_report_scores_a_model_that_has_no_history():
    assert run("report run --output bare.html") == 0
    assert "Not scored" in Path("bare.html").read_text()
    assert run("report model.onnx --data_dir . data.workers=0") == 0
    assert "Worst queries" in Path("report.html").read_text()


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("search --checkpoint other --query a.jpg --gallery f.npz", "from another model"),
        ("search --checkpoint run --query a.jpg --gallery foreign.npz", "does not say which model"),
        ("search --checkpoint run --query a.jpg --gallery f.npz data.image_size=[64,32]", "resized to 32x16"),
        ("search --checkpoint run --query a.jpg --gallery f.npz --flip", "without --flip"),
        ("search --checkpoint run --query a.jpg --gallery f.npz --picture a.jpg", "did not write it"),
        ("search --checkpoint run --query a.jpg --gallery f.npz --picture a.pdf", ".png or .jpg"),
        ("search --checkpoint run --query b.jpg --gallery f.npz", "no image or folder"),
        ("search --checkpoint run --query model.onnx --gallery f.npz", "not an image"),
        ("search --checkpoint run --query a.jpg --gallery run", "no images in"),
        ("embed --checkpoint run --images a.jpg --output model.onnx", "did not write it"),
        ("calibrate --checkpoint model.onnx --data_dir .", "takes 10,000 pairs"),
        ("calibrate --checkpoint model.onnx --data_dir . data.image_size=[64,32]", "cannot be set"),
        ("eval --checkpoint run", "needs --data_dir"),
        ("eval --checkpoint run --data_dir . --protocol sysu-all-single", "cameras 3 and 6"),
        ("eval --checkpoint run --data_dir . --metric euclidean", "only for --features"),
        ("report query", "There is no run"),
    ],
)
def test_refuses(line, message, capsys):
    np.savez("foreign.npz", gallery_features=np.ones((2, 512)), gallery_ids=[1, 2])
    assert run(line) == 2
    assert message in capsys.readouterr().err
