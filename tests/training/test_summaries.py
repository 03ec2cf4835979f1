"""One run that was killed and resumed, read back by the real TensorBoard and the real MindInsight."""

import io
import json
import os
import socket
import subprocess
import time
from dataclasses import replace
from types import SimpleNamespace
from urllib.error import HTTPError
from urllib.parse import urlencode
from urllib.request import ProxyHandler, Request, build_opener

import mindspore as ms
import psutil
import pytest
from mindspore.train.lineage_pb2 import LineageEvent
from mindspore.train.summary_pb2 import Event
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from mindreid import Callback
from mindreid.device.session import Device
from mindreid.training import trainer
from mindreid.training.job import prepare_job
from mindreid.training.summaries import Summaries
from mindreid.training.summaries.events import read_events
from tests.support import REPO, metrics, numbers_in, succeeded, tiny_config

CURVES = ("loss", "identity_loss", "triplet_loss", "lr", "loss_scale", "skipped_steps", "images_per_second")
STEPS = 8


class Killed(BaseException):
    pass


@pytest.fixture(scope="module")
def run(pedestrians, tmp_path_factory):
    """Dies at step 6, in the middle of an event, and resumes from step 4."""
    ms.set_context(mode=ms.GRAPH_MODE)
    folder = tmp_path_factory.mktemp("runs") / "第一 run"
    config = tiny_config(f"train.max_steps={STEPS}", "train.checkpoint_every=4", "train.tensorboard=true")
    children = psutil.Process().children()

    class Die(Callback):
        def on_log(self, trainer, record):
            assert psutil.Process().children() == children
            if record["step"] == 6:
                raise Killed

    with pytest.raises(Killed):
        trainer.Trainer(prepare_job(config, [pedestrians], folder), Device("CPU"), [Die()]).fit()
    for path in folder.glob("*events*"):
        os.truncate(path, path.stat().st_size - 9)
    trainer.Trainer(prepare_job(config, [pedestrians], folder), Device("CPU")).fit()
    return folder


def logged(run, name):
    return [(line["step"], pytest.approx(line[name], rel=1e-6)) for line in metrics(run)]


def test_a_resumed_run_has_each_step_once(run):
    (path,) = run.glob("*summary*_MS")
    events = [Event.FromString(event) for event in read_events(path)]
    values = [
        (value.tag, event.step, value.scalar_value) for event in events for value in event.summary.value
    ]
    assert len(metrics(run)) == STEPS
    assert path.stat().st_mode == (run / "metrics.jsonl").stat().st_mode
    for name in CURVES:
        assert [(step, value) for tag, step, value in values if tag == name] == logged(run, name)


def test_tensorboard_reads_the_run(run):
    board = EventAccumulator(str(run), purge_orphaned_data=False).Reload()
    for name in CURVES:
        assert [(event.step, event.value) for event in board.Scalars(name)] == logged(run, name)
    assert [event.value for event in board.Scalars("mAP")] == [
        pytest.approx(numbers_in(run / "scores.json")["mAP"])
    ]
    assert Image.open(io.BytesIO(board.Images("batch")[0].encoded_image_string)).size == (8 * 18, 34)
    assert b"resnet10" in b"".join(board.PluginTagToContent("hparams").values())


def log_one_step(job, start, loss):
    summaries, watched = Summaries(), SimpleNamespace(job=job, step=start, ranks=Device("CPU").ranks)
    summaries.on_fit_start(watched)
    summaries.on_log(watched, {"step": start + 1, "loss": loss})
    summaries.on_fit_end(watched)


def test_summaries_resume_whatever_their_numbers(pedestrians, tmp_path):
    """Read as another kind of event, the bytes of some numbers are invalid."""
    job = prepare_job(tiny_config("train.tensorboard=true"), [pedestrians], tmp_path)
    for count in (1, 150, 10_390):
        job = replace(job, datasets=[SimpleNamespace(train=range(count))])
        for start in (0, 1):
            log_one_step(job, start, count / 7)
        (path,) = tmp_path.glob("*_lineage")
        last = LineageEvent.FromString(list(read_events(path))[-1])
        assert (last.step, last.train_lineage.train_dataset.train_dataset_size) == (2, count)


def test_summaries_can_be_turned_off(pedestrians, tmp_path):
    job = prepare_job(tiny_config("train.summaries=false"), [pedestrians], tmp_path)
    log_one_step(job, 0, 1.0)
    assert not list(tmp_path.iterdir())


def launcher(*words):
    command = ["bash", REPO / "scripts/run_mindinsight.sh", *map(str, words)]
    return subprocess.run(command, capture_output=True, text=True)


@pytest.mark.parametrize(
    ("words", "message"),
    [(["absent"], "no folder absent"), ([".", "--port"], "--port must"), (["--host"], "Unknown")],
)
def test_the_launcher_refuses_before_it_installs(words, message, tmp_path, monkeypatch):
    monkeypatch.setenv("MINDINSIGHT_VENV", str(tmp_path / "venv"))
    result = launcher(*words)
    assert (result.returncode, message in result.stderr, list(tmp_path.iterdir())) == (2, True, [])


def listening_on(port):
    sockets = psutil.net_connections()
    return {each.laddr.ip for each in sockets if each.status == "LISTEN" and each.laddr.port == port}


@pytest.fixture
def mindinsight(run):
    """Asks the server, until its answer shows that it has read far enough."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]

    def ask(path, is_ready, body=None, **query):
        address = f"http://127.0.0.1:{port}/v1/mindinsight/{path}?{urlencode(query)}"
        request = Request(address, body and json.dumps(body).encode(), {"Content-Type": "application/json"})
        for _ in range(120):
            try:
                answer = json.load(build_opener(ProxyHandler({})).open(request))
                if is_ready(answer):
                    return answer
            except HTTPError as error:
                answer = error.read()
            time.sleep(0.5)
        pytest.fail(f"{path} still answers {answer}")

    try:
        succeeded(launcher(run.parent, "--port", port))
        assert listening_on(port) == {"127.0.0.1"}
        yield ask
    finally:
        stopped = launcher("stop", "--port", port)
    succeeded(stopped)
    assert not listening_on(port)


@pytest.mark.slow
def test_mindinsight_shows_one_curve_the_batch_and_the_recipe(run, mindinsight):
    def points(kind, name, count):
        query = {"train_id": f"./{run.name}", "tag": f"{name}/{kind}"}
        answer = mindinsight(
            f"datavisual/{kind}/metadata", lambda found: len(found["metadatas"]) >= count, **query
        )
        return answer["metadatas"]

    score = numbers_in(run / "scores.json")["mAP"]
    assert [(point["step"], point["value"]) for point in points("scalar", "mAP", 1)] == [
        (STEPS, pytest.approx(score))
    ]
    for name in CURVES:
        assert [(point["step"], point["value"]) for point in points("scalar", name, STEPS)] == logged(
            run, name
        )
    assert points("image", "batch", 1)[0]["width"] == 8 * 18

    (lineage,) = mindinsight("lineagemgr/lineages", lambda found: found["object"], {"limit": 10})["object"]
    model = lineage["model_lineage"]
    assert (model["network"], model["batch_size"], model["metric"]["mAP"]) == (
        "resnet10",
        8,
        pytest.approx(score),
    )
    assert model["user_defined"]["loss.triplet_margin"] == 0.3
    assert model["loss"] == pytest.approx(metrics(run)[-1]["loss"])
    compared = mindinsight("optimizer/targets/search", lambda found: found["targets"], {"limit": 10})
    assert "[M]mAP" in [target["name"] for target in compared["targets"]]
