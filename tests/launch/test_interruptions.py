"""Real jobs, really killed."""

import random
import shutil
import signal
import sys
import time
from pathlib import Path

import pytest

from mindreid.storage.model import checkpoint_folder, checkpoint_steps, load_model
from tests.launch.jobs import Job, script, succeeds
from tests.support import REPO, metrics, numbers_in, train_words

pytestmark = pytest.mark.slow

ENDLESS = ["train.epochs=1000", "train.evaluate=false", "device.layers=native"]


def test_ten_kills_leave_a_bit_identical_run(pedestrians):
    settings = [
        "train.epochs=6",
        "train.deterministic=true",
        "train.evaluate=false",
        "train.checkpoint_every=3",
    ]
    killed, whole, rng = Path("killed"), Path("whole"), random.Random(0)

    def command(run):
        return [sys.executable, REPO / "train.py", *train_words(pedestrians, run, *settings)]

    def saving():
        return any(killed.glob("checkpoints/*.partial"))

    kills_in_a_save = 0
    with Job(command(whole)) as unbroken:
        for attempt in range(10):
            with Job(command(killed)) as job:
                job.wait_until(lambda: "Compiled" in job.text())
                job.wait_for_step(killed, len(metrics(killed)) + rng.randint(1, 4))
                if attempt % 2:
                    job.wait_until(saving)
                time.sleep(rng.uniform(0, 0.03 if attempt % 2 else 0.3))
                job.process.kill()
                assert job.finish() == -signal.SIGKILL
            kills_in_a_save += saving()
        assert unbroken.finish() == 0
    assert kills_in_a_save >= 2
    assert "Resuming from step" in succeeds(command(killed))
    for name in ("model.safetensors", "state.safetensors"):
        assert len({(checkpoint_folder(run, 66) / name).read_bytes() for run in (killed, whole)}) == 1
    assert [line["loss"] for line in metrics(killed)] == [line["loss"] for line in metrics(whole)]


def test_sigterm_to_anyone_saves_a_run_that_resumes_on_any_ranks(pedestrians):
    run = Path("run")
    words = train_words(pedestrians, run, *ENDLESS, "parallel.shard_classifier=true")
    for victims in (lambda job: [job.process], lambda job: [job.worker(1)], Job.processes):
        with Job(script("distribute_train", 2, *words)) as job:
            job.wait_for_step(run, len(metrics(run)) + 3)
            with Job(script("standalone_train", *words)) as second:
                assert second.finish() == 2
                assert "Another job is running" in second.text()
            for victim in victims(job):
                victim.terminate()
            assert job.finish(120) == 143
        assert checkpoint_steps(run)[0] == metrics(run)[-1]["step"]

    last = len(metrics(run)) + 2
    succeeds(script("standalone_train", *words, f"train.max_steps={last}"))
    assert [line["step"] for line in metrics(run)] == list(range(1, last + 1))
    assert load_model(run).step == last

    for ranks in ([], [3]):
        succeeds(
            script("eval", *ranks, "--checkpoint", run, "--data_dir", pedestrians, "--json", f"{ranks}.json")
        )
    assert numbers_in("[3].json") == pytest.approx(numbers_in("[].json"), abs=1e-3)
    succeeds(script("export", "--checkpoint", run, "--file_name", "my model"))
    assert Path("my model.mindir").stat().st_size > 10**7


def test_a_killed_worker_fails_its_job_and_no_other(pedestrians):
    runs = Path("first"), Path("second")
    commands = [script("distribute_train", 2, *train_words(pedestrians, run, *ENDLESS)) for run in runs]
    with Job(commands[0]) as first, Job(commands[1]) as second:
        first.wait_for_step(runs[0], 2)
        second.wait_for_step(runs[1], 2)
        listeners = [c for p in first.processes() for c in p.net_connections() if c.status == "LISTEN"]
        assert {listener.laddr.ip for listener in listeners} == {"127.0.0.1"}

        first.worker(1).kill()
        assert first.finish(45) == 128 + signal.SIGKILL
        assert "rank_1 failed" in first.text()

        second.wait_for_step(runs[1], len(metrics(runs[1])) + 2)
        second.process.send_signal(signal.SIGINT)
        assert second.finish(120) == 130
        assert checkpoint_steps(runs[1]) == [metrics(runs[1])[-1]["step"]]


@pytest.mark.parametrize("launch", [["standalone_train"], ["distribute_train", 2]])
def test_a_vanished_image_saves_the_run_which_can_go_on_without_it(pedestrians, launch):
    run, data = Path("run"), shutil.copytree(pedestrians, Path("data"))
    command, lost = script(*launch, *train_words(data, run, *ENDLESS)), min(data.glob("bounding_box_train/*"))
    with Job(command) as job:
        job.wait_for_step(run, 2)
        lost.unlink()
        assert job.finish(300) == 1
        assert f"Stopped, with a checkpoint at step {checkpoint_steps(run)[0]}" in job.text()
        assert lost.name in job.text()
    assert checkpoint_steps(run)[0] == metrics(run)[-1]["step"]
    last = len(metrics(run)) + 12
    succeeds([*command, "data.skip_unreadable=true", f"train.max_steps={last}"])
    assert [line["step"] for line in metrics(run)] == list(range(1, last + 1))
