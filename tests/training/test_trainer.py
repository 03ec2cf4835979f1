"""Whole runs in this process, where they can be watched and interfered with."""

import os
import signal

import pytest
from mindspore.graph.api import _cell_graph_executor

from mindreid.device.session import Device
from mindreid.errors import RunError, Stopped
from mindreid.storage import state
from mindreid.storage.model import checkpoint_steps, load_model
from mindreid.storage.run_folder import RunFolder
from mindreid.training import trainer
from mindreid.training.job import prepare_job
from tests.support import assert_same_run, metrics, tiny_config

pytestmark = pytest.mark.usefixtures("graph_mode")

MIXED = ("train.precision=mixed", "train.loss_scale=1048576", "optimizer.name=adamw", "train.max_steps=16")


def train(data, run, *overrides):
    trainer.Trainer(
        prepare_job(tiny_config("train.evaluate=false", *overrides), [data], run), Device("CPU")
    ).fit()


def after_step(monkeypatch, step, act):
    def log(run, record):
        write(run, record)
        if record["step"] == step:
            act()

    write = RunFolder.log
    monkeypatch.setattr(RunFolder, "log", log)


def test_a_mixed_precision_run_compiles_once_recovers_and_resumes(pedestrians, tmp_path, monkeypatch):
    compiled, compile_graph = set(), _cell_graph_executor.compile

    def watch(cell, *inputs, **options):
        phase, is_new = compile_graph(cell, *inputs, **options)
        compiled.add(phase)
        return phase, is_new

    with monkeypatch.context() as patch:
        patch.setattr(_cell_graph_executor, "compile", watch)
        train(pedestrians, tmp_path / "whole", *MIXED, "train.checkpoint_every=5")
    assert len(compiled) == 1

    lines = metrics(tmp_path / "whole")
    skipped = lines[-1]["skipped_steps"]
    assert lines[0]["skipped_steps"] == 1
    assert skipped < 14
    assert lines[-1]["loss_scale"] * 2 ** lines[-2]["skipped_steps"] == 2**20
    assert lines[1]["lr"] == lines[0]["lr"] < lines[-1]["lr"]

    with monkeypatch.context() as patch, pytest.raises(Stopped) as stop:
        after_step(patch, 12, lambda: os.kill(os.getpid(), signal.SIGTERM))
        train(pedestrians, tmp_path / "broken", *MIXED)
    assert (stop.value.exit_code, checkpoint_steps(tmp_path / "broken")) == (143, [13])
    train(pedestrians, tmp_path / "broken", *MIXED)
    assert_same_run(tmp_path / "broken", tmp_path / "whole", 1e-6)


def test_a_run_that_cannot_stop_overflowing_says_so(pedestrians, tmp_path):
    with pytest.raises(RunError, match="cannot stop overflowing"):
        train(pedestrians, tmp_path, "optimizer.lr=1e30", "device.layers=native")
    assert len(metrics(tmp_path)) < 22
    assert not (tmp_path / "model.safetensors").exists()


def test_timed_saves_and_a_full_disk(pedestrians, tmp_path, monkeypatch):
    def no_room(*arguments):
        raise OSError(28, "No space left on device")

    after_step(monkeypatch, 4, lambda: monkeypatch.setattr(state, "write_tensors", no_room))
    with pytest.raises(RunError, match=r"Cannot save step 4.*No space left"):
        train(pedestrians, tmp_path, "train.checkpoint_minutes=1e-6", "device.layers=native")
    assert sorted(path.name for path in (tmp_path / "checkpoints").iterdir()) == [
        "step-00000002",
        "step-00000003",
    ]
    assert load_model(tmp_path).step == 3
