"""Validation during training, the best model, and callbacks, in whole runs."""

import json
import shutil
import signal
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from mindspore.graph.api import _cell_graph_executor
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import mindreid
from mindreid.device.collectives import Exchange
from mindreid.device.ranks import ALONE
from mindreid.device.session import Device
from mindreid.errors import RunError, UserError
from mindreid.storage.model import checkpoint_steps, load_model
from mindreid.training.checkpoints import as_model
from mindreid.training.job import prepare_job
from mindreid.training.trainer import Trainer
from mindreid.training.validation import Scorer, Validation
from tests.launch.jobs import on_ranks, succeeds
from tests.support import assert_same_run, metrics, numbers_in, tiny_config, train_words

# An epoch is 7 steps. Flat buffers and a weight average are the state that scoring could most easily disturb.
RECIPE = (
    "data.validation_fraction=0.35",
    "train.epochs=3",
    "device.flat_buffers=true",
    "finetune.average=0.5",
)
ON_VALIDATION = {"data.score_on": "validation"}


class Killed(BaseException):
    pass


class Recorder(mindreid.Callback):
    def __init__(self, dies_at=None, stops_at=None):
        self.calls, self.models, self.dies_at, self.stops_at = [], {}, dies_at, stops_at

    def on_step_end(self, trainer, batch):
        if trainer.step == self.dies_at:
            raise Killed
        if trainer.step == self.stops_at:
            trainer.stop()

    def on_validation(self, trainer, scores):
        self.calls.append(("validation", trainer.step))
        self.models[trainer.step] = trainer.model()

    def on_log(self, trainer, record):
        record.clear()  # it is this callback's own copy

    def on_epoch_end(self, trainer):
        self.calls.append(("epoch", trainer.epoch))

    def on_score(self, trainer, results):
        self.calls.append(("score", results[0].step))

    def on_fit_end(self, trainer):
        self.calls.append(("end", trainer.step))


def fit(data, run, *overrides, callback=None):
    job = prepare_job(tiny_config(*RECIPE, *overrides), [data], Path(run))
    return Trainer(job, Device("CPU"), [callback] if callback else []).fit()


def curve(run):
    return {line["step"]: line["validation_mAP"] for line in metrics(Path(run)) if "validation_mAP" in line}


@pytest.fixture(scope="module")
def whole(pedestrians, tmp_path_factory):
    """This run is made off the main thread, as a server or a notebook's widget would make it."""
    run, recorder, compiled = tmp_path_factory.mktemp("whole"), Recorder(), set()
    compile_graph = _cell_graph_executor.compile

    def watch(cell, *inputs, **options):
        phase, is_new = compile_graph(cell, *inputs, **options)
        compiled.add((type(cell).__name__, phase))
        return phase, is_new

    with pytest.MonkeyPatch.context() as patch, ThreadPoolExecutor(1) as pool:
        patch.chdir(tmp_path_factory.mktemp("cwd"))
        patch.setattr(_cell_graph_executor, "compile", watch)
        pool.submit(fit, pedestrians, run, "train.tensorboard=true", callback=recorder).result()
    return SimpleNamespace(run=run, recorder=recorder, compiled=[name for name, _ in compiled])


def test_one_graph_scores_each_epoch_for_the_metrics_the_summaries_and_callbacks(whole):
    assert whole.compiled.count("Embedding") == 1
    epochs = [call for epoch in (1, 2, 3) for call in (("validation", 7 * epoch), ("epoch", epoch))]
    assert whole.recorder.calls == [("validation", 0), *epochs, ("score", 21), ("end", 21)]
    scores = {0: numbers_in(whole.run / "start-scores.json")["mAP"]} | curve(whole.run)
    assert len(set(scores.values())) == 4
    assert scores[21] == numbers_in(whole.run / "scores.json")["mAP"]
    events = EventAccumulator(str(whole.run), purge_orphaned_data=False).Reload().Scalars("validation_mAP")
    assert {event.step: event.value for event in events} == pytest.approx(scores)


def test_the_best_model_scores_in_eval_as_it_did_in_the_run(whole, pedestrians):
    scores, best = curve(whole.run), whole.run / "best.safetensors"
    step = max(scores, key=scores.get)
    assert load_model(best).card.fingerprint == whole.recorder.models[step].card.fingerprint
    assert mindreid.evaluate(best, pedestrians, overrides=ON_VALIDATION).mAP == scores[step]
    assert load_model(whole.run).step == 21


def test_a_killed_run_ends_the_same_with_or_without_validation(whole, pedestrians):
    handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
    with pytest.raises(Killed):
        fit(pedestrians, "run", callback=(killed := Recorder(dies_at=10)))
    assert (killed.calls[-1], checkpoint_steps(Path("run"))) == (("end", 10), [7])
    assert handlers == [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
    assert curve("run") == {7: pytest.approx(curve(whole.run)[7], abs=1e-3)}

    fit(pedestrians, "run", "train.evaluate=false")
    assert_same_run(Path("run"), whole.run, 1e-5)


@pytest.mark.slow
def test_a_callback_ends_a_run_early_and_the_same_call_continues_it(whole, pedestrians):
    (early,) = fit(pedestrians, "run", callback=Recorder(stops_at=7))
    assert (early.step, list(curve("run"))) == (8, [7, 8])
    fit(pedestrians, "run")
    assert_same_run(Path("run"), whole.run, 1e-5)
    scores = curve("run")
    assert load_model(Path("run/best.safetensors")).step == max(scores, key=scores.get)


def test_a_callback_of_another_kind_is_refused_before_the_work(pedestrians):
    with pytest.raises(UserError, match=r"instance of mindreid\.Callback"):
        fit(pedestrians, "run", callback=Recorder)
    assert not Path("run").exists()


class ScoresInTheWeights:
    """It takes the place of a network: a model's only weight is its mAP, or NaN if it cannot be scored."""

    def score(self, model, index, eval_set):
        if np.isnan(value := model.weights["mAP"].item()):
            raise RunError("The embeddings are not finite.")
        return SimpleNamespace(result=SimpleNamespace(scores=SimpleNamespace(mAP=value, rank1=1.0)))


@pytest.mark.parametrize("seed", range(5))
def test_the_best_file_is_the_first_highest_whatever_the_restarts(pedestrians, seed):
    job, rng = prepare_job(tiny_config(*RECIPE), [pedestrians], Path("run")), np.random.default_rng(seed)
    job.run.path.mkdir()
    step, best, validation = 0, (-1, None), None
    for _ in range(30):
        if validation is None or rng.random() < 0.4:  # a kill, and a checkpoint that may be some way back
            validation = Validation(job, ScoresInTheWeights(), Exchange(ALONE))
            step = max(0, step - int(rng.integers(3)))
        step, value = step + 1, rng.choice([np.nan, *np.arange(1, 20) / 20])
        model = as_model(job, {"mAP": np.array([value])}, step)
        assert validation.keep_if_best(model, validation.score(model)) == (value > best[0])
        best = (value, step) if value > best[0] else best
        if best[1]:
            stored = load_model(job.run.best_model)
            assert (stored.weights["mAP"].item(), stored.step) == best
        if rng.random() < 0.05 and best[1]:
            job.run.best_model.write_bytes(job.run.best_model.read_bytes()[:-3])
            best, validation = (-1, None), None


@pytest.mark.parametrize(
    ("words", "epochs"),
    [
        ("train.epochs=3", [1, 2, 3]),
        ("train.epochs=30", range(3, 31, 3)),
        ("train.epochs=120", range(5, 121, 5)),
        ("train.epochs=5 train.validate_every=2 data.score_on=test", [2, 4]),
        ("train.validate_every=0", []),
        ("train.evaluate=false", []),
        ("data.validation_fraction=0", []),
    ],
)
def test_only_a_validation_split_is_scored_and_on_these_epochs(pedestrians, words, epochs):
    job = prepare_job(tiny_config(*RECIPE, *words.split()), [pedestrians], Path("run"))
    validation = Validation(job, None, Exchange(ALONE))
    assert list(filter(validation.is_due, range(1, job.last_step + 1))) == [7 * epoch for epoch in epochs]
    for eval_set in job.validation_sets.values():
        assert (eval_set.dataset.query, eval_set.dataset.gallery) == (job.datasets[0].validation, [])


def test_a_pretrained_start_is_scored_only_where_that_is_cheap(whole, pedestrians, monkeypatch):
    def is_scored(*words):
        job = prepare_job(tiny_config(*words), [pedestrians], Path("run"))
        return Scorer(job, Exchange(ALONE)).start_is_worth_scoring()

    pretrained = f"model.pretrained={whole.run}"
    assert (is_scored(), is_scored(pretrained), is_scored(pretrained, "train.evaluate=false")) == (0, 1, 0)
    monkeypatch.setattr("mindreid.training.validation._FEW_IMAGES", 10)
    assert (is_scored(pretrained), is_scored(pretrained, "train.epochs=10")) == (False, True)


def test_a_new_run_keeps_a_users_best_file_but_not_a_failed_jobs(whole, pedestrians):
    job = prepare_job(tiny_config(), [pedestrians], Path("run"))
    job.run.path.mkdir()
    shutil.copy(whole.run / "best.safetensors", "run")
    with pytest.raises(UserError, match=r"already holds best\.safetensors"):
        prepare_job(tiny_config(), [pedestrians], Path("run"))
    with job.run.locked():
        job.run.begin(job.config, job.datasets, 0)
    assert not job.run.best_model.exists()


@pytest.mark.slow
def test_two_ranks_score_the_model_that_is_saved(pedestrians):
    """Each rank has its own statistics here, and only rank 0's are saved."""
    words = [*RECIPE, "train.max_steps=9", "parallel.global_backbone_statistics=false"]
    succeeds(on_ranks(2, "-m", "tests.launch.variants", pedestrians, json.dumps({"run": words})))
    scores, best = curve("run"), Path("run/best.safetensors")
    assert load_model(best).step == max(scores, key=scores.get)
    for model in (best, Path("run")):
        result = mindreid.evaluate(model, pedestrians, overrides=ON_VALIDATION)
        assert result.mAP == pytest.approx(scores[result.step], abs=1e-6)


@pytest.mark.slow
def test_validation_leaves_the_steps_on_the_card(stand_in, pedestrians):
    host, images = stand_in(), 10 * 32 * 16 * 3
    words = [*RECIPE[:2], "data.ids_per_batch=5", "train.log_every=1000", "loss.identity_weight=0"]
    words = train_words(pedestrians, "run", *words, "loss.features=after")
    assert "on 1 x Ascend" in succeeds(
        [sys.executable, "-m", "mindreid", "train", *words], **host.environment()
    )
    assert list(curve("run")) == [5, 10, 15]
    steps = host.traces()[0].steps(images)
    for step in steps[1:4] + steps[5:9] + steps[10:14]:  # all but the first, and those that are validated
        assert (sum(step.copies("to_card")), step.copies("to_host"), step.waits()) == (images + 10 * 4, [], 0)
