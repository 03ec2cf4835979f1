import shutil

import pytest

from mindreid.errors import UserError
from mindreid.storage.model import checkpoint_folder
from mindreid.training.job import prepare_job
from tests.support import make_tree, metrics, tiny_config

STEPS = "schedule.name=steps"


@pytest.fixture
def run(pedestrians, tmp_path):
    """A run that has reached step 15 of 22."""
    job = prepare_job(tiny_config(), [pedestrians], tmp_path / "run")
    with job.run.locked():
        job.run.begin(job.config, job.datasets, 0)
    checkpoint_folder(job.run.path, 15).mkdir(parents=True)
    return job.run


def test_harmless_changes_and_a_moved_dataset_continue(run, pedestrians, tmp_path):
    moved = shutil.copytree(pedestrians, tmp_path / "elsewhere")
    config = tiny_config(
        "data.workers=0", "train.max_steps=20", "train.checkpoint_every=3", "device.layers=native"
    )
    assert prepare_job(config, [moved], run.path).last_step == 20


@pytest.mark.parametrize(
    ("word", "message"),
    [
        ("optimizer.lr=0.1", "optimizer.lr was 0.0007, and is now 0.1"),
        ("train.seed=1", "train.seed was 0"),
        ("train.epochs=3", "train.epochs was 2"),  # it would stretch the cosine
    ],
)
def test_a_changed_recipe_is_refused_with_the_difference(run, pedestrians, word, message):
    with pytest.raises(UserError, match=message):
        prepare_job(tiny_config(word), [pedestrians], run.path)


def test_a_schedule_may_change_where_it_has_not_been_used(run, pedestrians):
    job = prepare_job(tiny_config(), [pedestrians], run.path)
    run.begin(tiny_config(STEPS), job.datasets, 15)
    assert prepare_job(
        tiny_config(STEPS, "train.epochs=5", "schedule.milestones=[3]"), [pedestrians], run.path
    )
    with pytest.raises(UserError, match="milestones"):
        prepare_job(tiny_config(STEPS, "schedule.milestones=[1]"), [pedestrians], run.path)


def test_changed_data_is_refused_with_the_difference(run, pedestrians, tmp_path):
    changed = shutil.copytree(pedestrians, tmp_path / "changed")
    old = min(changed.glob("bounding_box_train/*"))
    old.rename(old.with_name("0002_c1_new.jpg"))
    with pytest.raises(UserError, match=rf"(?s)added: \S+_new\.jpg.*missing: \S+{old.name}"):
        prepare_job(tiny_config(), [changed], run.path)


def test_resuming_needs_no_pretrained_file(run, pedestrians):
    config = tiny_config("model.pretrained=gone.safetensors")
    run.begin(config, prepare_job(tiny_config(), [pedestrians], run.path).datasets, 15)
    assert prepare_job(config, [pedestrians], run.path).parent.file is None


def test_another_programs_files_are_not_overwritten(pedestrians, tmp_path):
    (tmp_path / "config.yaml").write_text("mine: true")
    with pytest.raises(UserError, match=r"already holds config\.yaml"):
        prepare_job(tiny_config(), [pedestrians], tmp_path)


def test_one_job_at_a_time(run):
    with run.locked(), pytest.raises(UserError, match="Another job"), run.locked():
        pass


def test_lines_after_the_checkpoint_are_dropped(run, pedestrians):
    run.metrics.write_text('{"step": 15}\n{"step": 16}\n{"st')
    job = prepare_job(tiny_config(), [pedestrians], run.path)
    run.begin(job.config, job.datasets, 15)
    run.log({"step": 16, "again": True})
    assert metrics(run.path) == [{"step": 15}, {"step": 16, "again": True}]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ([], r"ids_per_batch=3 \(6 images\) or data.ids_per_batch=6 \(12 images\)"),
        (["data.ids_per_batch=3", "parallel.global_mining=false"], "whole identities.*ids_per_batch=6"),
    ],
)
def test_an_indivisible_batch_is_refused_with_sizes_that_divide(pedestrians, tmp_path, words, message):
    with pytest.raises(UserError, match=message):
        prepare_job(tiny_config(*words), [pedestrians], tmp_path, ranks=3)


def test_a_job_that_saved_nothing_may_be_tried_another_way(run, pedestrians):
    shutil.rmtree(run.checkpoints)
    assert prepare_job(tiny_config("train.loss_scale=128"), [pedestrians], run.path)


def test_names_that_another_dataset_trains_on_are_labelled(tmp_path):
    cows = [f"cow{number}/{shot}.jpg" for number in range(8) for shot in "ab"]
    second = [*(f"train/{name}" for name in cows), "test/calf/a.jpg", "test/calf/b.jpg"]
    days = [make_tree(tmp_path / "monday", *cows), make_tree(tmp_path / "tuesday", *second)]
    assert "Closed-set" in prepare_job(tiny_config(), days, tmp_path / "run").checks[0].eval_set.caveats[0]


def test_train_and_val_folders_are_used_whole_and_scored(tmp_path):
    make_tree(
        tmp_path, *(f"{top}/{top}{c}/{s}.jpg" for top in ("train", "val") for c in range(4) for s in "ab")
    )
    job = prepare_job(tiny_config(), [tmp_path], tmp_path / ".run")
    assert (len(job.identities), len(job.checks[0].eval_set.query.identities), job.is_scored) == (
        4,
        8,
        True,
    )
