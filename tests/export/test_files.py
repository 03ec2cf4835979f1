"""Exports of one small model, run with and without mindreid."""

import json
import os
import resource
import shutil
from dataclasses import replace
from pathlib import Path

import mindspore as ms
import numpy as np
import onnx
import onnxruntime
import psutil
import pytest

from mindreid import Embedder
from mindreid.cli import main
from mindreid.data.samples import Dataset, Sample
from mindreid.data.splits import split_dataset, split_unseen
from mindreid.device.session import Device
from mindreid.embedding import open_embedder, read_card, store_threshold
from mindreid.errors import RunError, UserError
from mindreid.export import mindir, writing
from mindreid.export.check import probe_images
from mindreid.models.weights import arrays_of
from mindreid.storage.card import Threshold
from mindreid.storage.model import SavedModel
from mindreid.training.learner import make_encoder
from tests.support import REPO, run_python, succeeded, tiny_config

THRESHOLD = Threshold(0.61, 0.001, 0.8)
NAMES = ["Ada Lovelace", "张三", "7:30 train", *(f"person {number}" for number in range(9))]
PEOPLE = Dataset(REPO, [Sample(f"{name}/{index}.jpg", name) for name in NAMES for index in range(2)])
IMAGES = probe_images(8, 32, 16)[::-1].copy()


@pytest.fixture(scope="module")
def model():
    ms.set_context(mode=ms.GRAPH_MODE)
    config = tiny_config("model.pretrained=/home/ada/secret.safetensors")
    weights = arrays_of(make_encoder(config, Device("CPU")).get_parameters())
    trained = sorted({sample.identity for sample in split_dataset(PEOPLE, config.data).train})
    return SavedModel(weights, config, trained, 12, np.array([-5, 2**62]), THRESHOLD)


@pytest.fixture(scope="module")
def expected(model):
    return Embedder(model)(IMAGES)


@pytest.fixture(scope="module")
def files(model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("导出 files")
    paths = {kind: folder / f"模型 v1.2.{kind.lower()}" for kind in ("checkpoint", "MINDIR", "ONNX")}
    model.save(paths["checkpoint"])
    for kind in ("MINDIR", "ONNX"):
        writing.write_export(model, paths[kind], kind)
    return paths


@pytest.fixture(params=["MINDIR", "ONNX"])
def export(request, files):
    return files[request.param]


def test_plain_mindspore_and_onnxruntime_run_the_files(files, expected):
    graph = ms.nn.GraphCell(ms.load(shutil.copy(files["MINDIR"], "a.mindir")))
    session = onnxruntime.InferenceSession(files["ONNX"])
    onnx.checker.check_model(files["ONNX"], full_check=True)
    assert [each.shape for each in session.get_inputs() + session.get_outputs()] == [
        ["batch", 32, 16, 3],
        ["batch", 512],
    ]
    for count in (5, 3):
        np.testing.assert_allclose(graph(ms.Tensor(IMAGES[:count])).asnumpy(), expected[:count], atol=1e-5)
        np.testing.assert_allclose(
            session.run(None, {"images": IMAGES[:count]})[0], expected[:count], atol=1e-5
        )


def test_an_export_embeds_any_number_and_leaves_no_process(export, expected):
    Path("numpy.py").write_text("raise SystemExit('imported from the working directory')")
    before = psutil.Process().children()
    embedder = Embedder.load(export)
    assert (embedder([]).shape, embedder.step) == ((0, 512), 12)
    np.testing.assert_allclose(embedder(IMAGES[0]), expected[:1], atol=1e-5)
    np.testing.assert_allclose(embedder([*IMAGES] * 9), np.tile(expected, (9, 1)), atol=1e-5)
    both = expected + embedder(IMAGES[:, :, ::-1])
    np.testing.assert_allclose(
        embedder(IMAGES, flip=True), both / np.linalg.norm(both, axis=1, keepdims=True), atol=1e-5
    )
    del embedder
    assert psutil.Process().children() == before


def test_a_mindir_runs_under_the_cap_whatever_this_process_has(files, monkeypatch, capfd):
    monkeypatch.delenv("ONEDNN_MAX_CPU_ISA")
    monkeypatch.setenv("ONEDNN_VERBOSE", "1")
    before = set(psutil.Process().children())
    embedder = Embedder.load(files["MINDIR"])
    embedder(IMAGES[0])
    convolutions = [line for line in capfd.readouterr().out.splitlines() if ",convolution," in line]
    assert convolutions
    assert not [line for line in convolutions if "ref:any" in line]
    assert "ONEDNN_MAX_CPU_ISA" not in os.environ

    (child,) = set(psutil.Process().children()) - before
    child.kill()
    with pytest.raises(RunError, match="has died"):
        embedder(IMAGES[0])


def test_onnx_and_the_cards_need_no_mindspore(files, expected):
    script = """
import sys, numpy as np
sys.modules["mindspore"] = None
from mindreid.embedding import open_embedder, read_card
np.save("found.npy", open_embedder(sys.argv[-1])(np.load("images.npy")))
print(*(read_card(path).fingerprint for path in sys.argv[1:]))
"""
    np.save("images.npy", IMAGES)
    fingerprints = succeeded(run_python("-c", script, *files.values())).stdout.split()
    np.testing.assert_allclose(np.load("found.npy"), expected, atol=1e-5)
    assert fingerprints == [read_card(files["checkpoint"]).fingerprint] * 3


def test_an_export_keeps_the_split_but_names_nobody(export, model):
    card, content = read_card(export), export.read_bytes()
    assert (card.threshold, card.image_hashes.tolist(), card.config.data) == (
        THRESHOLD,
        [-5, 2**62],
        model.config.data,
    )
    for secret in (*NAMES, "/home/ada", str(REPO), str(export.parent), "site-packages"):
        assert secret.encode() not in content
        assert json.dumps(secret)[1:-1].encode() not in content
    unseen = split_unseen(PEOPLE, card.config.data, card.identities_in(PEOPLE.spellings()))
    assert unseen == split_dataset(PEOPLE, model.config.data)


@pytest.mark.parametrize("kind", ["checkpoint", "MINDIR", "ONNX"])
def test_a_new_threshold_changes_nothing_else(kind, files, tmp_path):
    path, newer = shutil.copy(files[kind], tmp_path), Threshold(0.7, 1e-4, 0.5)
    fingerprint = read_card(path).fingerprint
    store_threshold(path, newer, fingerprint)
    assert (read_card(path).threshold, read_card(path).fingerprint) == (newer, fingerprint)
    with pytest.raises(UserError, match="other weights"):
        store_threshold(path, THRESHOLD, "of an earlier step")
    store_threshold(path, THRESHOLD)
    assert (tmp_path / files[kind].name).read_bytes() == files[kind].read_bytes()


def test_the_fingerprint_follows_weights_and_preprocessing_only(model):
    def under(*overrides):
        return replace(model, config=tiny_config(*overrides)).card.fingerprint

    nudged = model.weights | {"neck.gamma": model.weights["neck.gamma"] + 1e-3}
    others = [
        under("data.interpolation=bilinear"),
        under("model.last_stride=2"),
        replace(model, weights=nudged).card.fingerprint,
    ]
    assert under("optimizer.lr=1") == model.card.fingerprint not in others


def test_an_edited_file_runs_its_own_graph_as_another_model(files, expected, caplog):
    edited = onnx.load(files["ONNX"])
    edited.graph.node[-1].op_type = "Neg"
    onnx.save(edited, "edited.onnx")
    embedder = Embedder.load("edited.onnx")
    np.testing.assert_allclose(embedder(IMAGES), -expected, atol=1e-5)
    assert embedder.card.threshold is None
    assert embedder.card.fingerprint != read_card(files["ONNX"]).fingerprint


@pytest.mark.parametrize("suffix", [".mindir", ".onnx"])
def test_a_fixed_batch_of_float_planes(suffix, files, expected, monkeypatch):
    words = ["--file_name", f"a{suffix}", "--batch_size", "3", "--input_format", "float32_nchw"]
    monkeypatch.setenv("TMPDIR", str(files["checkpoint"].parent))  # a name that MindSpore refuses
    result = succeeded(run_python(REPO / "export.py", "--checkpoint", files["checkpoint"], *words))
    assert "float32 RGB [3, 3, 32, 16]" in result.stdout
    planes = IMAGES[:3].transpose(0, 3, 1, 2).astype(np.float32, order="C")
    if suffix == ".onnx":
        found = onnxruntime.InferenceSession("a.onnx").run(None, {"images": planes})[0]
        np.testing.assert_allclose(Embedder.load("a.onnx")(IMAGES), expected, atol=1e-5)
    else:
        found = ms.nn.GraphCell(ms.load("a.mindir"))(ms.Tensor(planes)).asnumpy()
    np.testing.assert_allclose(found, expected[:3], atol=1e-5)


class CentredOverTheBatch(ms.nn.Cell):
    """Right for one image, and wrong for more."""

    def __init__(self, cell):
        super().__init__(auto_prefix=False)
        self.cell = cell

    def construct(self, images):
        rows = self.cell(images)
        return 0.5 * rows + 0.5 * rows.mean(0, keep_dims=True)


def test_a_wrong_export_leaves_the_old_file(model, files, tmp_path, monkeypatch):
    def spoiled(*arguments):
        cell, dimensions = mindir.deployed_cell(*arguments)
        return CentredOverTheBatch(cell), dimensions

    monkeypatch.setattr(writing, "deployed_cell", spoiled)
    shutil.copy(files["ONNX"], tmp_path / "a.onnx")
    with pytest.raises(RunError, match=r"In a batch of 2.*No file was written"):
        writing.write_export(model, tmp_path / "a.onnx", "ONNX")
    assert [path.read_bytes() for path in tmp_path.iterdir()] == [files["ONNX"].read_bytes()]


@pytest.mark.parametrize(
    ("kind", "words", "message"),
    [
        ("checkpoint", ["--file_name", "a.onnx", "--file_format", "mindir"], "ends in .onnx"),
        ("checkpoint", ["--file_name", "a", "--batch_size", "0"], "--batch_size must be"),
        ("checkpoint", ["--file_name", "."], "is a folder"),
        ("ONNX", ["--file_name", "a"], "is an export already"),
    ],
)
def test_bad_arguments_are_refused(kind, words, message, files, capsys):
    assert main(["export", "--checkpoint", str(files[kind]), *words]) == 2
    assert message in capsys.readouterr().err


def test_what_a_file_cannot_do_is_refused(files, tmp_path):
    (tmp_path / "cut.onnx").write_bytes(files["ONNX"].read_bytes()[:100_000])
    with pytest.raises(UserError, match="is damaged"):
        Embedder.load(tmp_path / "cut.onnx")
    with pytest.raises(UserError, match=r"only data.image_size=\[32, 16\]"):
        open_embedder(files["ONNX"], tiny_config("data.image_size=[64,32]"))
    with pytest.raises(UserError, match="runs on the CPU"):
        open_embedder(files["ONNX"], device_target="Ascend")


def test_no_room_for_a_mindirs_temporary_copy_is_named(files, pedestrians):
    """A cap on the size of files stands in for a full folder."""
    words = ["embed", "--checkpoint", files["MINDIR"], "--images", pedestrians / "query", "--output", "f.npz"]
    result = run_python(
        "-m", "mindreid", *words, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (2**20, 2**20))
    )
    assert (result.returncode, "TMPDIR" in result.stderr, "Traceback" in result.stderr) == (1, True, False)
