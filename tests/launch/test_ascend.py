"""Whole commands on MindSpore's Ascend backend, over the stand-in for CANN. No number here means anything."""

import json
import signal
import sys
from pathlib import Path

import pytest

from mindreid.config.shipped import shipped_recipes
from mindreid.data.pedestrians import draw_in_two_modalities
from mindreid.launch.topology import free_port
from mindreid.storage.model import load_model
from tests.launch.jobs import Job, on_ranks, script, succeeds
from tests.stand_in import CHIPS
from tests.support import REPO, metrics, numbers_in, train_words

# A rank of two then has five images, so that no weight has the size of its batch.
TEN_IMAGES = ["data.ids_per_batch=5", "data.images_per_id=2", "train.log_every=1000"]
TINY_IMAGE_BYTES = 32 * 16 * 3
MOST_VOTE_BYTES = 32


def assert_stays_on_the_card(step, inputs, label=""):
    """`inputs` are the bytes of the batch's arrays. A vote of two ranks may fall in any step."""
    votes = [size for name, size in step.collectives() if name == "AllGather" and size <= MOST_VOTE_BYTES]
    assert len(votes) <= 1, label
    assert step.launches().total() > 50, label
    assert not step.aicpu_launches(), label
    assert sum(step.copies("to_card")) == sum(inputs) + sum(votes), label
    assert sum(step.copies("to_host")) <= 1 + 2 * sum(votes), label


def assert_tiny_steps_stay_on_the_card(trace, images):
    """The first step also sends the weights."""
    steps = trace.steps(images * TINY_IMAGE_BYTES)[1:]
    assert len(steps) >= 2
    for step in steps:
        assert_stays_on_the_card(step, [images * TINY_IMAGE_BYTES, images * 4])
    return steps


def test_two_cards_train_save_and_score_with_default_settings(stand_in, pedestrians):
    host = stand_in()
    words = train_words(pedestrians, "run", *TEN_IMAGES, "train.max_steps=5")
    text = succeeds(script("distribute_train", 2, *words), **host.environment())
    assert "on 2 x Ascend (mixed precision" in text
    assert load_model(Path("run")).step == 5
    assert "14 queries scored" in text
    traces = host.traces()
    assert [trace.settings()["device"] for trace in traces] == ["0", "1"]
    for trace in traces:
        assert trace.settings()["HCCL_IF_IP"] == "127.0.0.1"
        for step in assert_tiny_steps_stay_on_the_card(trace, 5):
            assert "AllReduce" in dict(step.collectives())


@pytest.mark.slow
@pytest.mark.parametrize("chip", CHIPS)
def test_every_recipe_trains_saves_and_scores_on_two_cards(stand_in, pedestrians, tmp_path, chip):
    host, both = stand_in(chip), draw_in_two_modalities(tmp_path / "both", 11, 7)
    settings = ["data.ids_per_batch=10", *TEN_IMAGES[1:], "train.max_steps=10"]
    program = ["-m", "tests.launch.ascend_recipes", pedestrians, both, *settings]
    succeeds(on_ranks(2, *program), **host.environment())
    for trace in host.traces():
        for name, run in zip(shipped_recipes(), trace.between_marks(), strict=True):
            model = load_model(Path(name))
            assert model.step == 10
            assert 0 < numbers_in(Path(name, "scores.json"))["mAP"] <= 1
            assert not run.aicpu_launches(), name
            inputs = [10 * size for size in (48 * 24 * 3, 4, 4 * model.config.model.draws_per_image)]
            inputs += [4] if model.config.finetune.average else []  # this step's share of the average
            steps = run.steps(inputs[0])
            assert len(steps) == 9, name
            for step in steps[1:3] + steps[-2:]:  # of the frozen phase, and of the one after it
                assert_stays_on_the_card(step, inputs, name)


def write_table(*servers):
    """Each server is its cards by rank."""
    listed = [
        {
            "server_id": "127.0.0.1",
            "pod_ip": "127.0.0.1",
            "device": [{"device_id": str(card), "rank_id": str(rank)} for rank, card in cards.items()],
        }
        for cards in servers
    ]
    Path("table.json").write_text(json.dumps({"version": "1.0", "server_list": listed}))
    return Path("table.json").resolve()


@pytest.mark.slow
def test_a_rank_table_job_stops_on_a_signal_resumes_and_is_scored(stand_in, pedestrians):
    table, first, second = write_table({1: 6, 0: 7}), stand_in(), stand_in()
    words = train_words(pedestrians, "run", *TEN_IMAGES[:2], "train.epochs=1000")
    with Job(script("rank_table_train", table, *words), **first.environment()) as job:
        job.wait_for_step(Path("run"), 2)
        job.worker(1).send_signal(signal.SIGTERM)
        assert job.finish() == 128 + signal.SIGTERM
    placed = [[trace.settings()[key] for key in ("rank", "device", "rank_table")] for trace in first.traces()]
    assert placed == [["0", "7", str(table)], ["1", "6", str(table)]]

    stopped = load_model(Path("run")).step
    more = [f"train.max_steps={stopped + 4}", TEN_IMAGES[2]]
    text = succeeds(script("rank_table_train", table, *words, *more), **second.environment())
    assert f"Resuming from step {stopped}." in text
    assert metrics(Path("run"))[-1]["step"] == stopped + 4
    assert_tiny_steps_stay_on_the_card(second.traces()[0], 5)

    # The stand-in's embeddings follow the images, so one card must agree with two.
    for cards in ([], [2]):
        words = ["--checkpoint", "run", "--data_dir", pedestrians, "--json", "again.json"]
        succeeds(script("eval", *cards, *words), **stand_in().environment())
        assert numbers_in("again.json") == numbers_in("run/scores.json")


@pytest.mark.slow
def test_a_rank_table_spans_servers_with_different_numbers_of_cards(stand_in):
    table, host = write_table({2: 3}, {0: 4, 1: 5}), stand_in("910A")
    program = """
from mindreid.config import Config
from mindreid.device import collectives, session
ranks = session.start_device(Config()).ranks
print("found", collectives.connected_ranks() == ranks, *collectives.Exchange(ranks)(ranks.rank * 10))
"""
    command, variables = (
        on_ranks(table, "-c", program),
        host.environment() | {"MASTER_PORT": str(free_port())},
    )
    with (
        Job(command, NODE_RANK="0", **variables) as first,
        Job(command, NODE_RANK="1", **variables) as second,
    ):
        for job in (first, second):
            assert job.finish() == 0
            assert "found True 0.0 10.0 20.0" in job.text()
    assert [trace.settings()["device"] for trace in host.traces()] == ["4", "5", "3"]


@pytest.mark.slow
@pytest.mark.parametrize("chip", CHIPS)
def test_one_card_in_a_platforms_small_container(stand_in, pedestrians, chip):
    """ModelArts sets a rank table for every job. That, and few cores, each select another runtime."""
    platform = {"RANK_TABLE_FILE": str(write_table({0: 0, 1: 1})), "RANK_SIZE": "2"}

    def run(*words):
        host = stand_in(chip, cores=8)
        text = succeeds([sys.executable, *words], **host.environment(), **platform)
        (trace,) = host.traces()
        assert trace.launches()
        precision = "allow_fp32_to_fp16" if chip == "910A" else "must_keep_origin_dtype"
        assert trace.settings()["option_0"] == precision
        return text, trace

    settings = [*TEN_IMAGES, "train.max_steps=5", "train.deterministic=true"]
    assert_tiny_steps_stay_on_the_card(
        run(REPO / "train.py", *train_words(pedestrians, "run", *settings))[1], 10
    )
    run(REPO / "export.py", "--checkpoint", "run", "--file_name", "model")
    scores = run(REPO / "eval.py", "--checkpoint", "model.mindir", "--data_dir", pedestrians)[0]
    assert "14 queries scored" in scores
    for model in ("run", "model.mindir"):
        run(
            "-c", f"import mindreid, numpy; mindreid.Embedder.load('{model}')(numpy.ones((9, 9, 3), 'uint8'))"
        )


@pytest.mark.slow
def test_an_embedder_keeps_the_programs_own_setup(stand_in):
    program = """
import mindspore as ms
from mindreid.device.session import complete_setup
ms.set_device("Ascend", 3)
ms.device_context.ascend.op_precision.precision_mode("force_fp32")
ms.set_context(jit_config={"jit_level": "O1"})
ms.ops.relu(ms.Tensor([1.0])).asnumpy()
complete_setup()
print("kept", ms.get_context("jit_level"), ms.get_context("mode") == ms.PYNATIVE_MODE)
"""
    host = stand_in()
    assert "kept O1 True" in succeeds([sys.executable, "-c", program], **host.environment())
    assert host.traces()[0].settings()["device"] == "3"


@pytest.mark.slow
def test_level_o1_fuses_and_the_profiler_records(stand_in, pedestrians):
    host = stand_in()
    settings = [*TEN_IMAGES, "train.max_steps=8", "device.jit_level=O1", "train.profile_steps=2"]
    succeeds(script("distribute_train", 2, *train_words(pedestrians, "run", *settings)), **host.environment())
    for trace in host.traces():
        assert all(step.launches("fused") for step in assert_tiny_steps_stay_on_the_card(trace, 5))
        (profiled,) = trace.between_marks()  # the stand-in marks where the profiler starts and stops
        assert profiled.copies("to_card").count(5 * TINY_IMAGE_BYTES) == 2
    assert len(list(Path("run/profile").glob("*/FRAMEWORK"))) == 2


@pytest.mark.slow
@pytest.mark.parametrize("chip", CHIPS)
def test_a_run_that_always_overflows_is_refused(stand_in, pedestrians, chip):
    command = script("standalone_train", *train_words(pedestrians, "run", "train.max_steps=3"))
    with Job(command, **stand_in(chip, overflows=True).environment()) as job:
        assert job.finish() == 1
        assert "all 3 steps were skipped" in job.text()
