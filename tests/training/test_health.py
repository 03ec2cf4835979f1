"""Failed runs end as failures, and healthy ones do not."""

from pathlib import Path

import numpy as np
import pytest

from mindreid.config import load_config
from mindreid.config.shipped import shipped_recipes
from mindreid.training.health import Health, chance_identity_loss, embedding_finding
from tests.launch.jobs import Job, script
from tests.support import REPO, metrics, run_python, tiny_config, train_words

CLASSES, EPOCH = 20, 20
TRIPLET_ALONE = ("loss.identity_weight=0", "model.embedding=before")
# Identity and triplet losses of the tiny recipe on generated pedestrians, as medians of each ten steps.
MEASURED = {
    "healthy": (
        "2.99 2.86 2.59 2.35 2.14 1.97 1.88 1.56 1.58 1.50 1.66 1.66 1.51 1.42 1.49 1.62",
        "1.22 .91 .92 .55 .29 .18 .40 0 .11 0 .08 .19 .11 0 .05 .01",
    ),
    "recovers from a rate of 0.1": (
        "8.45 8.42 3.98 3.57 3.49 2.71 2.77 2.54 2.32 2.25 1.97 2.41 1.95 1.8 1.81 1.86",
        "4.03 2.1 1.4 .58 .41 .55 .71 .28 .28 .26 .27 .2 .21 .16 .23 .17",
    ),
    "a rate of 1": (
        "37 96 137 125 149 129 141 82 63 56 38 27 18 12 10 9",
        "5.2 9 16 17 21 20 18 20 18 17 8.9 4.9 5.2 3.4 2.9 2.4",
    ),
    "a weight decay of 100": (
        "3.009 3 3.005 2.997 2.993 2.997 2.996 2.997 2.996 2.996 2.994 2.996 2.995 2.995 2.996 2.994",
        "1.1 1.5 .9 1.2 1.4 2.5 3.1 2.2 3.1 2.6 1.9 1.7 1.2 1.6 1 .8",
    ),
    "triplets alone at 0.1": (
        "3 " * 16,
        "4.9 1.5 .69 .48 .4 .335 .378 .321 .357 .343 .333 .309 .319 .314 .309 .305",
    ),
}


def line(step, identity, triplet):
    total = None if identity is None else identity + triplet
    return {
        "step": step,
        "loss": total,
        "identity_loss": identity,
        "triplet_loss": triplet,
        "skipped_steps": 0,
    }


def first_finding(config, losses, last=None):
    health, last = Health(config, CLASSES, EPOCH), last or config.train.epochs * EPOCH
    steps = sorted({*range(config.train.log_every, last, config.train.log_every), last})
    return next(
        filter(None, (health.finding(line(step, *losses(step)), step == last) for step in steps)), None
    )


@pytest.mark.parametrize("every", [1, 20, 1000])
@pytest.mark.parametrize(
    ("name", "word"), list(zip(MEASURED, [None, None, "", "collapsed", "collapsed"], strict=True))
)
def test_measured_runs(name, word, every):
    curves = [list(map(float, text.split())) for text in MEASURED[name]]
    config = tiny_config("train.epochs=8", f"train.log_every={every}", *TRIPLET_ALONE * ("alone" in name))
    found = first_finding(config, lambda step: [curve[(step - 1) // 10] for curve in curves])
    assert found is None if word is None else word in found


@pytest.mark.parametrize("epochs", [3, 4, 12])
def test_a_measured_slow_start_that_is_worse_than_guessing_goes_on(epochs):
    """The animals recipe on a small transformer, from random weights. Guessing gives 12.77."""
    curve = (
        "16.7 15.1 14.6 13.5 13.6 14.1 13.6 13.5 13.3 13 12.8 13.1 12.2 12.7 12.7 12.2 11.7 11.6 11.4 11.2"
    )
    config = load_config(Path("animals"), [f"train.epochs={epochs}", "schedule.warmup_epochs=0.5"])
    health, last = Health(config, 120, 30), min(30 * epochs, 200)
    for step, identity in zip(range(10, last + 1, 10), curve.split(), strict=False):
        assert health.finding(line(step, float(identity), 1.0), step == last) is None


def test_a_noisy_loss_that_never_improves_fails_later():
    found = first_finding(tiny_config("train.epochs=30"), lambda step: (3.2 + step % 3 / 10, 1.0))
    assert found.startswith("At step 220, training has collapsed")


@pytest.mark.parametrize("name", shipped_recipes())
def test_every_recipe_may_start_slowly_and_spike_but_not_stay_at_chance(name):
    config, rng = load_config(Path(name)), np.random.default_rng(0)
    chance = chance_identity_loss(config, CLASSES)
    settled = EPOCH * max(config.schedule.warmup_epochs, config.finetune.freeze_epochs)

    def slow(step):
        falling = max(0.3, 1 - max(step - settled, 0) / 1000)
        return chance * falling * (100 if step % 140 == 0 else rng.normal(1, 0.01)), 1.0

    assert first_finding(config, slow) is None
    assert "collapsed" in first_finding(config, lambda step: (chance, 1.0), int(settled) + 140)
    assert "diverged" in first_finding(config, lambda step: (None, None) if step > 20 else (chance, 1.0), 160)
    for losses in ((chance, 1.0), (0.0, 0.0)):
        assert first_finding(config, lambda step, losses=losses: losses, 30) is None


def test_a_resumed_run_remembers_and_the_check_can_be_turned_off():
    earlier, config = [line(step, 500, 1) for step in range(1, 100)], tiny_config("train.epochs=8")
    assert "diverged" in Health(config, CLASSES, EPOCH, earlier).finding(line(100, 500, 1), False)
    assert (
        first_finding(tiny_config("train.epochs=8", "train.check_learning=false"), lambda step: (500, 1))
        is None
    )


@pytest.mark.parametrize("kind", ["linear", "normalised", "cosface", "arcface", "circle"])
def test_chance_is_the_real_loss_of_a_classifier_that_knows_nothing(kind):
    from mindspore import Tensor

    from mindreid.losses import CrossEntropy, Margin

    config = tiny_config(f"model.classifier={kind}")
    loss = CrossEntropy(0.1, None if kind == "linear" else Margin(kind, 30, 0.35))
    real = loss(Tensor(np.zeros((2, CLASSES), np.float32)), Tensor(np.int32([0, 3])))
    assert chance_identity_loss(config, CLASSES) == pytest.approx(float(real), rel=1e-4)


def test_equal_embeddings_are_a_collapse_unless_the_run_was_a_trial():
    config, equal = tiny_config(), np.ones((5, 4)) / 2
    assert "same embedding" in embedding_finding(equal, config, 20)
    assert embedding_finding(equal, config, 5) is None
    assert embedding_finding(equal + 0.01 * np.eye(5, 4), config, 20) is None


def test_a_diverged_run_exits_with_1_and_leaves_no_model(pedestrians):
    words = train_words(pedestrians, "run", "optimizer.lr=10", "train.epochs=50", "device.layers=native")
    result = run_python(REPO / "train.py", *words)
    assert (result.returncode, "has diverged" in result.stderr) == (1, True), result.stderr
    assert len(metrics(Path("run"))) == 100
    assert not list(Path("run").rglob("*.safetensors"))


@pytest.mark.slow
def test_a_run_that_failed_at_its_end_fails_again_from_its_checkpoint(pedestrians):
    words = train_words(pedestrians, "run", "optimizer.lr=10", "train.checkpoint_every=21")
    for _ in range(2):
        result = run_python(REPO / "train.py", *words)
        assert (result.returncode, "At step 22, training has diverged" in result.stderr) == (1, True)
    assert "Resuming from step 21" in result.stdout


@pytest.mark.slow
def test_every_rank_ends_a_diverged_run_at_the_same_step(pedestrians):
    words = train_words(pedestrians, "run", "optimizer.lr=10", "device.layers=native")
    with Job(script("distribute_train", 2, *words)) as job:
        assert job.finish() == 1
    logs = [path.read_text() for path in Path("run/logs").glob("*.log")]
    assert sum("has diverged" in text for text in logs) == 2
    assert not list(Path("run").rglob("*.safetensors"))
