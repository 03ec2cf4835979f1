"""A recipe's schedule, rate and batch, against the run's length and the machine's memory."""

import re
from pathlib import Path

import numpy as np
import pytest

from mindreid import memory
from mindreid.config import load_config
from mindreid.config.shipped import shipped_recipes
from mindreid.device.session import Device
from mindreid.errors import RunError, UserError
from mindreid.storage.model import checkpoint_folder
from mindreid.training import batch_memory
from mindreid.training.batch_memory import check_batch_fits, naming_a_batch_that_fits, peak_bytes
from mindreid.training.job import prepare_job
from mindreid.training.schedule import fit_new_schedule, learning_rates, rate_advice

GIB = 2**30


def recipe(line):
    name, *words = line.split()
    return load_config(Path(name), ["model.pretrained=null", *words])


@pytest.mark.parametrize(
    ("line", "warmup", "milestones"),
    [
        ("resnet50 train.epochs=30", 2.5, (10, 17.5)),
        ("resnet50_8p train.epochs=60", 5, (20, 35)),
        ("infrared train.epochs=40", 5, (10, 25)),
        ("resnet50 train.epochs=31 schedule.warmup_epochs=20", 20, (23, 26)),
        ("resnet50 train.epochs=90", 10, (40, 70)),
        ("resnet50 train.max_steps=5", 10, (40, 70)),
    ],
)
def test_a_new_run_reaches_its_milestones(line, warmup, milestones):
    config = fit_new_schedule(recipe(line))
    assert (config.schedule.warmup_epochs, config.schedule.milestones) == (warmup, milestones)
    rates = learning_rates(config, 10)
    assert (rates.max(), rates[-1]) == pytest.approx(config.optimizer.lr * np.array([1, 0.01]))


def test_the_users_own_milestones_are_refused_rather_than_moved():
    with pytest.raises(UserError, match=r"before the last of schedule.milestones=\[20,30\]"):
        fit_new_schedule(recipe("resnet50 train.epochs=30 schedule.milestones=[20,30]"))


@pytest.mark.parametrize("is_fitted", [True, False], ids=["fitted", "stored by 0.2"])
@pytest.mark.parametrize("epochs", [30, 50, 120])
def test_a_run_resumes_and_extends_with_its_stored_schedule(is_fitted, epochs, pedestrians):
    def job(epochs):
        return prepare_job(
            recipe(f"resnet50 data.ids_per_batch=4 train.epochs={epochs}"), [pedestrians], Path()
        )

    first = job(30)
    stored = first.config if is_fitted else recipe("resnet50 data.ids_per_batch=4 train.epochs=30")
    first.run.begin(stored, first.datasets, 0)
    checkpoint_folder(Path(), first.last_step - 1).mkdir(parents=True)
    resumed = job(epochs).config
    assert resumed.schedule.milestones == ((10, 17.5) if is_fitted else (40, 70))
    assert (resumed.schedule, resumed.train.epochs) == (stored.schedule, epochs)


def test_a_changed_batch_is_told_its_rate():
    def advice(line):
        return rate_advice(recipe(line), Path(line.split()[0]))

    Path("larger.yaml").write_text("base: resnet50\ndata.ids_per_batch: 32")
    Path("own.yaml").write_text("base: resnet50\noptimizer.lr: 2e-4")
    assert advice("larger.yaml").endswith("optimizer.lr=0.0007.")
    assert advice("own.yaml data.ids_per_batch=8").endswith("optimizer.lr=0.0001.")
    assert advice("resnet50 data.ids_per_batch=64").endswith("optimizer.lr=0.0014.")
    assert advice("resnet50_8p data.ids_per_batch=16").endswith("optimizer.lr=0.00035.")
    assert advice("vit data.images_per_id=2").endswith("optimizer.lr=0.004.")
    quiet = ["resnet50 data.ids_per_batch=64 optimizer.lr=1e-3", "resnet50 data.ids_per_batch=12"]
    assert not any(advice(line) for line in [*quiet, *shipped_recipes()])


@pytest.mark.parametrize(
    ("line", "measured"),
    [
        ("resnet18", 1.8),
        ("resnet18 data.ids_per_batch=8 data.image_size=[256,256]", 4.0),
        ("resnet50 data.ids_per_batch=32", 11.6),
        ("resnet50 data.ids_per_batch=8 data.image_size=[288,144]", 5.5),
        ("resnet50 data.ids_per_batch=8 finetune.freeze_stages=2 model.last_stride=2", 2.8),
        ("osnet", 8.6),
        ("animals data.ids_per_batch=8", 10.7),
    ],
)
def test_the_estimate_is_near_the_measured_peaks(line, measured):
    assert peak_bytes(recipe(line)) / GIB == pytest.approx(measured, rel=0.15)


@pytest.mark.parametrize("ranks", [1, 3])
def test_a_batch_that_cannot_fit_is_refused_with_one_that_can(ranks, monkeypatch):
    monkeypatch.setattr(batch_memory, "memory_limit", lambda: 12 * GIB)
    with pytest.raises(UserError, match=r"there is 12\.0 GiB") as refusal:
        check_batch_fits(recipe("resnet50 data.ids_per_batch=300"), ranks)
    identities = int(re.search(r"ids_per_batch=(\d+)", str(refusal.value))[1])
    assert identities % ranks == 0
    assert 6 < ranks * peak_bytes(recipe(f"resnet50 data.ids_per_batch={identities}"), ranks) / GIB < 12


def test_training_refuses_it_before_building_anything(pedestrians, monkeypatch):
    from mindreid.training import trainer

    monkeypatch.setattr(trainer, "first_encoder", None)
    job = prepare_job(
        recipe("resnet50 data.ids_per_batch=8 data.images_per_id=100 data.image_size=[4096,4096]"),
        [pedestrians],
        Path("run"),
    )
    with pytest.raises(UserError, match=r"needs about .* Lower data.image_size"):
        trainer.Trainer(job, Device("CPU")).fit()
    assert not Path("run").exists()


@pytest.mark.parametrize(
    ("membership", "file"),
    [("0::/job/step", "job/memory.max"), ("4:cpu,memory:/docker/x", "memory/memory.limit_in_bytes")],
)
def test_a_control_groups_limit_counts(membership, file, monkeypatch):
    Path("cgroup").write_text(f"1:pids:/\n{membership}\n")
    for name, text in (("job/step/memory.max", "max"), (file, "1000\n")):
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)
    monkeypatch.setattr(memory, "_MEMBERSHIPS", Path("cgroup"))
    monkeypatch.setattr(memory, "_CGROUPS", Path())
    assert memory.memory_limit() == 1000


def test_a_full_card_is_named_and_other_errors_pass():
    def fail(text):
        with naming_a_batch_that_fits(recipe("resnet50_8p"), 8, "Ascend"):
            raise RuntimeError(text)

    with pytest.raises(RunError, match=r"32 images on it\. Try data.ids_per_batch=32 "):
        fail("\n---\n- Memory not enough:\n---\nDevice(id:0) memory isn't enough and alloc failed")
    with pytest.raises(RuntimeError, match="unsupported"):
        fail("unsupported operator")


def test_a_killed_rank_is_told_a_smaller_batch(pedestrians, monkeypatch, capsys):
    from mindreid.cli import main
    from mindreid.launch.supervisor import Supervisor
    from tests.support import train_words

    monkeypatch.setattr(Supervisor, "run", lambda *given, **named: 137)
    assert main(["launch", "train", *train_words(pedestrians, "run")]) == 137
    assert "Try data.ids_per_batch=2 " in capsys.readouterr().err
