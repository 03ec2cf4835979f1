"""Swin and ConvNeXt against timm's, from the published weights."""

from pathlib import Path

import mindspore as ms
import numpy as np
import pytest
from mindspore import Tensor, nn

from mindreid.config import load_config
from mindreid.data.loader import Loader
from mindreid.device.session import Device
from mindreid.models.weight_names import backbone_weights
from mindreid.training.job import prepare_job
from mindreid.training.start import first_encoder
from tests.support import run_torch

pytestmark = [pytest.mark.parity, pytest.mark.usefixtures("graph_mode")]


class FeaturesAndGradients(nn.Cell):
    def __init__(self, encoder):
        super().__init__(auto_prefix=False)
        self.encoder = encoder
        self.both = ms.value_and_grad(self.loss, None, encoder.backbone.trainable_params(), has_aux=True)

    def loss(self, images, slopes):
        features = self.encoder(images)[0]
        return (features * slopes).sum(), features

    def construct(self, images, slopes):
        outputs, gradients = self.both(images, slopes)
        return outputs[1], gradients


@pytest.mark.parametrize(
    ("recipe", "size", "layers"),
    [
        ("swin", [256, 128], "lowered"),
        ("swin", [224, 224], "native"),
        ("swin", [131, 70], "native"),
        ("convnext", [256, 128], "lowered"),
        ("convnext", [131, 70], "native"),
    ],
)
def test_matches_timm(pedestrians, tmp_path, recipe, size, layers):
    words = [f"data.image_size={size}", f"device.layers={layers}", "data.ids_per_batch=2"]
    config = load_config(Path(recipe), [*words, "data.images_per_id=2"])
    job = prepare_job(config, [pedestrians], tmp_path / "run")
    encoder = first_encoder(job, Device("CPU")).set_train(False)
    images = next(iter(Loader(job.datasets, config).batches(range(1)))).images[1:3]
    slopes = np.random.default_rng(0).standard_normal((2, encoder.width), np.float32)
    np.savez(tmp_path / "inputs.npz", images=images, slopes=slopes)
    run_torch("-m", "tests.parity.timm_side", tmp_path, config.model.pretrained.removeprefix("timm/"))
    theirs = dict(np.load(tmp_path / "timm.npz"))
    expected, theirs = theirs.pop("features"), backbone_weights(theirs, config.model)

    features, gradients = FeaturesAndGradients(encoder)(Tensor(images), Tensor(slopes))
    names = [weight.name for weight in encoder.backbone.trainable_params()]
    assert set(names) == theirs.keys()
    errors = {
        name: np.linalg.norm(ours.asnumpy() - theirs[name]) / np.linalg.norm(theirs[name])
        for name, ours in zip(names, gradients, strict=True)
        if ours.shape == theirs[name].shape  # timm shrinks the table of a small window, and ours stays whole
    }
    error = np.abs(features.asnumpy() - expected).max()
    print(
        f"features of up to {np.abs(expected).max():.1f}: {error:.1e}; gradients: {max(errors.values()):.1e}"
    )
    assert error < 1e-4
    assert len(errors) >= len(names) - 10
    assert max(errors.values()) < 1e-3
