"""One small run, as a user makes it, then scored, exported, continued and refused."""

import json
import shutil
from pathlib import Path

import mindspore as ms
import numpy as np
import pytest
from PIL import Image

from mindreid import Embedder
from mindreid.data.images import load_image
from mindreid.data.pedestrians import draw_pedestrians
from mindreid.storage.model import load_model
from tests.support import REPO, metrics, numbers_in, run_python, succeeded, train_words


@pytest.fixture(scope="module")
def photos(pedestrians, tmp_path_factory):
    """A folder for each identity, with no split and no cameras."""
    root = tmp_path_factory.mktemp("my photos")
    for path in pedestrians.glob("*/*.jpg"):
        (root / path.name[:4]).mkdir(exist_ok=True)
        shutil.copy(path, root / path.name[:4])
    (root / "0001" / "notes.txt").write_text("not an image")
    return root


@pytest.fixture(scope="module")
def trained(photos, tmp_path_factory):
    run = tmp_path_factory.mktemp("runs") / "第一 run"
    words = train_words(photos, run, "train.max_steps=20", "data.image_size=[35,19]")
    return run, words, succeeded(run_python(REPO / "train.py", *words, cwd=run.parent))


def test_training_learns_and_logs_plainly(trained):
    run, _, result = trained
    lines = metrics(run)
    assert [line["step"] for line in lines] == list(range(1, 21))
    assert (lines[13]["epoch"], lines[14]["epoch"], lines[0]["lr"]) == (1, 2, pytest.approx(7e-5))
    assert lines[0]["loss"] == pytest.approx(lines[0]["identity_loss"] + lines[0]["triplet_loss"])
    assert np.mean([line["identity_loss"] for line in lines[-5:]]) < 0.9 * lines[0]["identity_loss"]
    assert result.stderr == ""
    for expected in ("not images: 1", "8 images a card", "step 20/20", "rank-1"):
        assert expected in result.stdout


def test_a_model_file_alone_scores_the_same_unseen_identities(trained, photos, tmp_path):
    run = trained[0]
    shutil.copy(run / "model.safetensors", tmp_path / "copy")
    words = ["--checkpoint", tmp_path / "copy", "--data_dir", photos, "--json", tmp_path / "out/scores.json"]
    succeeded(run_python(REPO / "eval.py", *words))
    scores = json.loads((tmp_path / "out/scores.json").read_text())
    assert scores == json.loads((run / "scores.json").read_text())
    assert (scores["scored_queries"], scores["skipped_queries"], scores["reranked"]) == (32, 0, False)
    assert scores["rank1"] < 1, "each image must not find itself"


def test_renamed_training_images_are_not_scored(trained, photos, tmp_path):
    for folder in photos.iterdir():
        shutil.copytree(folder, tmp_path / f"cow{folder.name}")
    result = run_python(REPO / "eval.py", "--checkpoint", trained[0], "--data_dir", tmp_path)
    assert result.returncode == 2
    assert "trained on 112 of the images" in result.stderr


def test_the_runs_split_file_gives_its_score(trained):
    run = trained[0]
    succeeded(
        run_python(REPO / "eval.py", "--checkpoint", run, "--data_dir", run / "split.csv", "--json", "s")
    )
    assert numbers_in("s") == numbers_in(run / "scores.json")


@pytest.mark.usefixtures("graph_mode")
def test_the_export_runs_in_plain_mindspore_at_any_batch_size(trained, photos, tmp_path):
    run = trained[0]
    succeeded(run_python(REPO / "export.py", "--checkpoint", run, "--file_name", tmp_path / "模型 v1.2"))
    graph = ms.nn.GraphCell(ms.load(str((tmp_path / "模型 v1.2.mindir").rename(tmp_path / "a.mindir"))))
    paths, embedder = sorted(photos.glob("*/*.jpg"))[:7], Embedder.load(run)
    images = np.stack([load_image(path, embedder.config.data) for path in paths])
    for count in (7, 2):
        np.testing.assert_allclose(
            graph(ms.Tensor(images[:count])).asnumpy(), embedder(paths)[:count], atol=1e-5
        )


def test_the_embedder_takes_any_kind_and_number_of_images(trained, photos):
    ms.set_context(mode=ms.PYNATIVE_MODE)
    embedder, path = Embedder.load(trained[0]), next(photos.glob("*/*.jpg"))
    with Image.open(path) as image:
        rows = embedder([path, str(path), image, np.asarray(image)] * 17)
    assert (rows.shape, rows.dtype, embedder([]).shape) == ((68, 512), np.float32, (0, 512))
    np.testing.assert_allclose(rows, np.repeat(embedder(path), 68, 0), atol=1e-5)
    np.testing.assert_allclose(np.linalg.norm(rows, axis=1), 1, atol=1e-5)


def test_a_finished_run_exits_0_and_keeps_its_files(trained):
    run, words, _ = trained
    before = [(run / name).read_bytes() for name in ("model.safetensors", "metrics.jsonl", "scores.json")]
    assert (
        "already finished" in succeeded(run_python(REPO / "train.py", *words, "train.evaluate=false")).stdout
    )
    assert [
        (run / name).read_bytes() for name in ("model.safetensors", "metrics.jsonl", "scores.json")
    ] == before


def test_two_datasets_train_together_and_keep_their_tests_for_later(pedestrians, tmp_path):
    draw_pedestrians(tmp_path / "other", train_identities=9, test_identities=3, seed=1)
    settings = [
        "data.validation_fraction=0.2",
        "data.sampler=camera",
        "train.max_steps=2",
        "device.layers=native",
    ]
    words = [*train_words(pedestrians, "run", *settings), "--data_dir", tmp_path / "other"]
    succeeded(run_python(REPO / "train.py", *words))
    assert len(load_model(Path("run")).identities) == 9 + 7
    for name in ("run/scores.json", "run/scores-2.json"):
        assert (numbers_in(name)["split"], numbers_in(name)["scored_queries"]) == ("validation", 16)
    succeeded(
        run_python(REPO / "eval.py", "--checkpoint", "run", "--data_dir", tmp_path / "other", "--json", "s")
    )
    assert (numbers_in("s")["split"], numbers_in("s")["scored_queries"]) == ("test", 6)
