"""Every shipped recipe, scaled down, through training, scoring and both exports."""

import json

import pytest

from mindreid import Embedder
from mindreid.config import load_config
from mindreid.config.shipped import shipped_recipes
from mindreid.data.pedestrians import draw_in_two_modalities, draw_pedestrians
from mindreid.device.session import start_device
from mindreid.evaluation.scoring import embed_split
from mindreid.export.writing import write_export
from mindreid.models.weights import arrays_of
from mindreid.registry import BACKBONES
from mindreid.retrieval.scoring import score
from mindreid.storage.model import SavedModel, load_model
from mindreid.storage.scores import scores_json
from mindreid.training import learner
from mindreid.training.job import prepare_job
from mindreid.training.start import first_encoder
from mindreid.training.step import LossScaleStep
from mindreid.training.trainer import Trainer
from tests.support import metrics

pytestmark = pytest.mark.slow

TEST_IDENTITIES = 40
# A small backbone of each kind, and the epochs that it needs.
SMALL = {"resnet10": 3, "osnet_x0_25": 16, "vit_trial": 12, "swin_trial": 18, "convnext_trial": 8}


def scaled_down(path, *overrides):
    """A small network from random weights, for a few epochs. All that makes the recipe what it is stays."""
    full = load_config(path)
    backbone = next(name for name in SMALL if type(BACKBONES[name]) is type(full.model.spec))
    epochs = SMALL[backbone]
    if full.model.modality_stems:  # two stems from random weights must first learn to agree
        epochs *= 2
    words = [
        f"model.backbone={backbone}",
        "model.pretrained=null",
        f"model.last_stride={2 if backbone == 'resnet10' else 1}",
        "data.image_size=[48,24]",
        "data.ids_per_batch=8",
        "data.images_per_id=4",
        "augment.pad=1",
        f"train.epochs={epochs}",
        "train.summaries=false",
        "schedule.warmup_epochs=0.5",
        f"schedule.milestones=[{epochs - 0.5}]",
        f"schedule.flat_epochs={min(full.schedule.flat_epochs, 2)}",
        f"finetune.freeze_epochs={min(full.finetune.freeze_epochs, 0.2)}",
    ]
    if backbone.endswith("_trial"):  # a gentle rate is for pretrained weights
        words.append("finetune.backbone_lr=1")
    return load_config(path, list({word.partition("=")[0]: word for word in [*words, *overrides]}.values()))


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    folder = tmp_path_factory.mktemp("generated")
    draw_pedestrians(folder / "visible", 120, TEST_IDENTITIES)
    return {False: folder / "visible", True: draw_in_two_modalities(folder / "both", 200, TEST_IDENTITIES)}


@pytest.mark.parametrize("name", shipped_recipes())
def test_learns_compiles_once_a_phase_and_exports(name, data, tmp_path, monkeypatch):
    config, steps = scaled_down(shipped_recipes()[name]), []

    def remembered(*given, **named):
        steps.append(LossScaleStep(*given, **named))
        return steps[-1]

    monkeypatch.setattr(learner, "LossScaleStep", remembered)
    device, job = (
        start_device(config),
        prepare_job(config, [data[config.model.modality_stems]], tmp_path / "run"),
    )
    untrained = SavedModel(arrays_of(first_encoder(job, device).get_parameters()), config, [], 0)
    before = json.loads(
        scores_json(score(embed_split(Embedder(untrained), job.datasets[0], job.checks[0].eval_set)))
    )
    after = json.loads(scores_json(Trainer(job, device).fit()[0]))
    print(name, {key: (round(before[key], 3), round(after[key], 3)) for key in ("rank1", "mAP")})

    assert after["mAP"] > before["mAP"] + 0.15
    assert after["rank1"] > 8 / TEST_IDENTITIES
    assert metrics(job.run.path)[-1]["skipped_steps"] == 0
    assert [len(step.compile_cache) for step in steps] == [1] * (1 + bool(config.finetune.freeze_epochs))
    for kind in ("MINDIR", "ONNX"):  # each is compared with the checkpoint at batches of 1, 2 and 7
        assert write_export(load_model(job.run.path), tmp_path / f"model.{kind.lower()}", kind) < 1e-4
