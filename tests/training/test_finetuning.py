"""Frozen layers, multipliers, the weight average, and starting from a trained model."""

import shutil

import numpy as np
import pytest

from mindreid.config import make_config
from mindreid.data.loader import Loader
from mindreid.data.pedestrians import draw_in_two_modalities, draw_pedestrians
from mindreid.device.session import Device
from mindreid.errors import UserError
from mindreid.models.weights import arrays_of
from mindreid.storage.card import UNRECORDED_CAVEAT, UNRECORDED_IMAGES
from mindreid.storage.model import SavedModel, load_model
from mindreid.training.finetuning import make_groups
from mindreid.training.job import prepare_job
from mindreid.training.learner import Learner, make_encoder
from mindreid.training.start import first_encoder
from mindreid.training.trainer import Trainer
from tests.support import copied, final_state, metrics, tiny_config

pytestmark = pytest.mark.usefixtures("graph_mode")

CPU = Device("CPU")
SMALL = {"data.ids_per_batch": 4, "data.images_per_id": 2, "train.summaries": False, "train.evaluate": False}


def changed(before, after):
    return {name for name in before if not np.array_equal(before[name], after[name])}


def test_freezing_thawing_averaging_and_centres(pedestrians, tmp_path):
    words = "finetune.freeze_epochs=0.2 finetune.freeze_stages=4 finetune.freeze_statistics=true"
    words += " finetune.average=0.15 loss.centre_weight=5e-4 optimizer.weight_decay=0"
    config = tiny_config(*words.split())
    job = prepare_job(config, [pedestrians], tmp_path / "run")
    learner = Learner(first_encoder(job, CPU), config, 11, np.full(22, 1e-3, np.float32), CPU)
    history = [copied(learner.objective.get_parameters())]
    batches = list(Loader(job.datasets, config).batches(range(3)))
    for number, batch in enumerate(batches, 1):
        learner.take_step(number, batch)
        history.append(copied(learner.objective.get_parameters()))

    head = {"neck.gamma", "neck.moving_mean", "neck.moving_variance", "classifier.weight", "centres"}
    assert changed(history[0], history[2]) == head
    last_stage = {name for name in history[0] if ".layer4." in name and "moving_" not in name}
    assert changed(history[2], history[3]) == head | last_stage
    # With its own bias correction, Adam's first step moves a weight by the learning rate.
    name = "backbone.layer4.0.conv2.weight"
    assert np.abs(history[3][name] - history[2][name]).max() == pytest.approx(1e-3, rel=1e-3)

    expected = history[0]["neck.gamma"]
    for decay, state in zip((0.1, 0.15, 0.15), history[1:], strict=True):
        expected = decay * expected + (1 - decay) * state["neck.gamma"]
    np.testing.assert_allclose(learner.weights()["neck.gamma"], expected, rtol=1e-6)

    # SGD at 0.5 on the unweighted loss takes a centre, seen twice in 8 images, a quarter of the way.
    label, moved = batches[0].labels[0], history[1]["centres"] - history[0]["centres"]
    target = history[0]["centres"][label] + 4 * moved[label]
    assert target.min() > -1e-4, "it heads for a mean of features, which follow a ReLU"
    assert np.isclose(target, 0, atol=1e-4).any()
    assert set(np.flatnonzero(moved.any(1))) == set(batches[0].labels)


def test_multipliers_combine_by_place_and_kind():
    words = "backbone_lr=0.1 head_lr=2 bias_lr=3 norm_lr=5 head_decay=7 bias_decay=0 norm_decay=0.5"
    config = tiny_config(
        "model.non_local=true", "optimizer.weight_decay=1", *(f"finetune.{w}" for w in words.split())
    )
    groups = make_groups(make_encoder(config, CPU).trainable_params(), config)[0]
    found = {each.name: (group.lr_factor, group.decay) for group in groups for each in group.parameters}
    assert found["backbone.conv1.weight"] == (0.1, 1)
    assert found["backbone.conv1.norm.beta"] == (0.5, 0.5)
    assert found["backbone.layer2.0.non_local.project.bias"] == pytest.approx((0.3, 0))
    assert found["neck.gamma"] == (10, 3.5)


@pytest.fixture
def trained(pedestrians, tmp_path):
    """A model with a network of its own, which saw the pedestrians' training images."""
    config = tiny_config("model.pool=gem", "model.embedding_size=24", "model.stem=fastreid", "train.seed=5")
    job = prepare_job(config, [pedestrians], tmp_path / "first")
    weights = arrays_of(first_encoder(job, CPU).get_parameters())
    job.run.path.mkdir()
    SavedModel(weights, config, job.identities, 9, job.seen.image_hashes).save(job.run.model)
    return job.run.path


def test_a_run_takes_a_trained_models_network_and_resumes_without_it(trained, tmp_path):
    draw_pedestrians(tmp_path / "new", 5, 2, seed=1)
    settings = SMALL | {
        "model.pretrained": str(trained),
        "finetune.average": 0.9,
        "finetune.freeze_stages": 5,
    }
    settings |= {"loss.pair_weight": 2, "loss.focal_weight": 3, "train.log_every": 1}

    def job_until(step, name):
        return prepare_job(
            make_config(settings | {"train.max_steps": step}), [tmp_path / "new"], tmp_path / name
        )

    earlier, job = load_model(trained), job_until(2, "broken")
    assert (job.config.model.embedding_size, job.config.data.image_size) == (24, (32, 16))
    np.testing.assert_equal(arrays_of(first_encoder(job, CPU).get_parameters()), earlier.weights)
    Trainer(job, CPU).fit()
    Trainer(job_until(3, "whole"), CPU).fit()
    shutil.rmtree(trained)
    Trainer(job_until(3, "broken"), CPU).fit()
    for name, expected in final_state(tmp_path / "whole").items():
        np.testing.assert_allclose(final_state(tmp_path / "broken")[name], expected, atol=1e-6, err_msg=name)
    assert len(load_model(tmp_path / "broken").image_hashes) == len(earlier.image_hashes) + 5 * 8
    line = metrics(tmp_path / "whole")[0]
    terms = line["identity_loss"] + line["triplet_loss"] + 2 * line["pair_loss"] + 3 * line["focal_loss"]
    assert line["loss"] == pytest.approx(terms, rel=1e-5)


def test_another_head_keeps_the_backbone_and_copies_it_to_branches(trained, pedestrians, tmp_path):
    config = make_config(SMALL | {"model.pretrained": str(trained), "model.parts": "mgn"})
    found = arrays_of(
        first_encoder(prepare_job(config, [pedestrians], tmp_path / "run"), CPU).get_parameters()
    )
    expected = load_model(trained).weights["backbone.layer4.0.conv2.weight"]
    for branch in range(3):
        np.testing.assert_array_equal(found[f"backbone.branches.{branch}.layer4.0.conv2.weight"], expected)


def test_images_that_the_first_model_saw_cannot_be_scored(trained, pedestrians, tmp_path):
    for path in (pedestrians / "bounding_box_train").iterdir():
        (tmp_path / "mine" / path.name[:4]).mkdir(parents=True, exist_ok=True)
        shutil.copy(path, tmp_path / "mine" / path.name[:4])
    config = make_config(SMALL | {"model.pretrained": str(trained), "train.evaluate": True})
    with pytest.raises(UserError, match="trained on 24 of the images that are held out"):
        prepare_job(config, [tmp_path / "mine"], tmp_path / "run").check_data()


def test_each_stem_gets_its_own_modality_on_every_rank(tmp_path):
    manifest = draw_in_two_modalities(tmp_path / "data", 6, 2)
    config = tiny_config("model.modality_stems=true", "data.sampler=modality", "data.ids_per_batch=6")
    with pytest.raises(UserError, match="an even number on each"):
        prepare_job(config, [manifest], tmp_path / "run", ranks=4)
    job = prepare_job(config, [manifest], tmp_path / "run", ranks=2)
    planned = Loader(job.datasets, config).planner.epoch(0).ravel()
    assert [job.datasets[0].train[index].modality for index in planned] == ["infrared", "visible"] * 24


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("loss.identity_weight=0", "no loss reaches the neck"),
        ("finetune.freeze_epochs=2", "never thaw"),
        ("schedule.flat_epochs=30", "never fall"),
    ],
)
def test_a_run_that_would_only_look_healthy_is_refused(words, message, pedestrians, tmp_path):
    with pytest.raises(UserError, match=message):
        prepare_job(tiny_config(words), [pedestrians], tmp_path / "run")


def test_held_out_images_need_their_modality_before_training(tmp_path):
    manifest = draw_in_two_modalities(tmp_path / "data", 6, 2)
    manifest.write_text(manifest.read_text().replace("visible,gallery", ",gallery"))
    config = tiny_config("model.modality_stems=true", "data.sampler=modality")
    with pytest.raises(UserError, match="held-out images too"):
        prepare_job(config, [manifest], tmp_path / "run")


def test_an_imported_transformer_takes_its_own_keys_and_passes_on_its_caveat(pedestrians, tmp_path):
    config = tiny_config("model.backbone=vit_trial")
    SavedModel(arrays_of(make_encoder(config, CPU).get_parameters()), config, [], 0).save(
        tmp_path / "imported"
    )
    settings = SMALL | {
        "model.pretrained": str(tmp_path / "imported"),
        "model.drop_path": 0.1,
        "train.evaluate": True,
    }
    job = prepare_job(make_config(settings), [pedestrians], tmp_path / "run")
    job.check_data()
    assert job.config.model.backbone == "vit_trial"
    assert UNRECORDED_IMAGES in job.seen.image_hashes
    assert UNRECORDED_CAVEAT in job.checks[0].eval_set.caveats
