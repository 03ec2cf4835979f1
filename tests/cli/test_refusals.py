"""Each mistake ends with exit code 2 and its cause, before compiling and with nothing written."""

import numpy as np
import pytest
from safetensors.numpy import save_file

from tests.support import REPO, run_python, train_words


def assert_refused(result, message):
    assert result.returncode == 2, result.stderr
    assert message in result.stderr
    assert "Traceback" not in result.stderr
    assert "Compiling" not in result.stdout


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("optimizer.rl=1", "'optimizer.lr'"),
        ("train.epochs=two", "valid integer"),
        ("--data_dir absent", "no data folder"),
        ("--data_dir .", "no images"),
        ("data.sampler=modality", "both for every identity"),
        ("data.ids_per_batch=12", "data.ids_per_batch=11 or fewer"),
        ("schedule.warmup_epochs=5", "longer than the run"),
        ("train.epochs=1000000000", "limited to"),
        ("model.pretrained=weights/absent.safetensors", "no file at weights/absent.safetensors"),
        ("model.pretrained=nobody/nothing", "huggingface.co/nobody/nothing"),
        ("model.pretrained=other.safetensors", "do not fit model.backbone=resnet10"),
        ("model.pretrained=other.pth", "not a safetensors file"),
        ("--device_target Ascend", "no Ascend device"),
        ("--device_id 3", "no CPU device 3"),
    ],
)
def test_training_refuses(pedestrians, tmp_path, monkeypatch, words, message):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    save_file({"conv1.weight": np.zeros((2, 3, 7, 7), np.float32)}, "other.safetensors")
    (tmp_path / "other.pth").write_bytes(b"PK\x03\x04")
    assert_refused(run_python(REPO / "train.py", *train_words(pedestrians, "run"), *words.split()), message)
    assert not (tmp_path / "run").exists()


@pytest.mark.parametrize("name", ["absent", ".", "text"])
def test_evaluation_and_export_need_a_checkpoint(pedestrians, tmp_path, name):
    (tmp_path / "text").write_text("not a model")
    for command, *words in (("eval.py", "--data_dir", pedestrians), ("export.py", "--file_name", "a")):
        assert_refused(run_python(REPO / command, "--checkpoint", tmp_path / name, *words), "checkpoint")


def test_checking_input_does_not_import_mindspore():
    modules = "mindreid, mindreid.cli, mindreid.api.launching, mindreid.retrieval.metrics"
    assert run_python("-c", f"import sys, {modules}; sys.exit('mindspore' in sys.modules)").returncode == 0
