"""The number of ranks changes only the speed."""

import json
from pathlib import Path

import pytest

from mindreid.data.pedestrians import draw_in_two_modalities
from tests.launch.jobs import on_ranks, script, succeeds
from tests.support import NETWORKS, assert_same_run, metrics, numbers_in, train_words

# At a larger rate, one ReLU that rounding tips over moves the loss by more than 1e-4.
SGD = ["optimizer.name=sgd", "optimizer.lr=5e-5", "train.max_steps=5", "data.image_size=[64,32]"]
CLIPPED = "optimizer.clip_norm=10"
QUIET = [*SGD, "train.evaluate=false"]
SHARDED = "parallel.shard_classifier=true"
FLAT = "device.flat_buffers=true"  # as on Ascend


def train_variants(ranks, data, variants):
    succeeds(on_ranks(ranks, "-m", "tests.launch.variants", data, json.dumps(variants)))


def test_two_ranks_train_and_score_as_one(pedestrians, tmp_path):
    one, two = tmp_path / "one rank", tmp_path / "two ranks"
    succeeds(script("standalone_train", *train_words(pedestrians, one, *SGD, CLIPPED)))
    shown = succeeds(script("distribute_train", 2, *train_words(pedestrians, two, *SGD, CLIPPED, SHARDED)))
    assert_same_run(two, one, 1e-4)
    assert numbers_in(two / "scores.json") == pytest.approx(numbers_in(one / "scores.json"), abs=1e-3)
    assert shown.count("4 images a card") == shown.count("rank-1 ") == 1
    assert "step 5/5" in (two / "logs/rank_1.log").read_text()


@pytest.fixture(scope="module")
def alone(pedestrians, tmp_path_factory):
    runs = {form: tmp_path_factory.mktemp(form) for form in ("lowered", "native")}
    with pytest.MonkeyPatch.context() as patch:
        patch.chdir(tmp_path_factory.mktemp("cwd"))
        train_variants(
            1, pedestrians, {str(run): [*QUIET, f"device.layers={form}"] for form, run in runs.items()}
        )
    return runs


@pytest.mark.slow
@pytest.mark.parametrize("ranks", [2, 4])
def test_any_number_of_ranks_gives_the_same_weights(pedestrians, alone, ranks):
    native = [*QUIET, "device.layers=native"]
    train_variants(
        ranks, pedestrians, {"lowered": QUIET, "native": native, "sharded": [*native, SHARDED, FLAT]}
    )
    for name, form in (("lowered", "lowered"), ("native", "native"), ("sharded", "native")):
        assert_same_run(Path(name), alone[form], 1e-4)


@pytest.mark.slow
def test_mining_or_statistics_on_each_rank_gives_another_model(pedestrians, alone):
    native = [*QUIET, "device.layers=native"]
    keys = ("global_mining", "global_backbone_statistics")
    train_variants(2, pedestrians, {key: [*native, f"parallel.{key}=false"] for key in keys})
    for key in keys:
        with pytest.raises(AssertionError):
            assert_same_run(Path(key), alone["native"], 1e-4)
    local, whole = metrics(Path("global_mining"))[0], metrics(alone["native"])[0]
    assert local["identity_loss"] == pytest.approx(whole["identity_loss"], abs=1e-4)
    assert local["triplet_loss"] < whole["triplet_loss"]


@pytest.mark.slow
def test_every_kind_of_network_trains_alike_on_two_ranks_and_in_mixed_precision(tmp_path):
    data = draw_in_two_modalities(tmp_path / "data", 11, 2)
    short = {name: [*QUIET, "train.max_steps=2", *words.split()] for name, words in NETWORKS.items()}
    mixed = {
        f"mixed {name}": [*words, "train.precision=mixed", "train.loss_scale=8"]
        for name, words in short.items()
    }
    train_variants(1, data, short | mixed)
    train_variants(2, data, {f"two {name}": [*words, SHARDED, FLAT] for name, words in short.items()})
    for name in NETWORKS:
        assert_same_run(Path(f"two {name}"), Path(name), 1e-3)
        half, full = metrics(Path(f"mixed {name}")), metrics(Path(name))
        assert half[-1]["skipped_steps"] == 0
        assert half[0]["loss"] == pytest.approx(full[0]["loss"], rel=2e-2)
