"""An ordinary Cell as a backbone, against the same Cell run by MindSpore alone."""

from pathlib import Path

import mindspore as ms
import numpy as np
import pytest
from mindspore import Tensor, nn
from safetensors.numpy import save_file

import mindreid
from mindreid.data.loader import Batch
from mindreid.device.session import Device
from mindreid.errors import UserError
from mindreid.layers import NativeLayers
from mindreid.models.encoder import Encoder
from mindreid.models.plain import _PaddedMaxPool
from mindreid.models.weights import arrays_of, load_arrays
from mindreid.training.job import prepare_job
from mindreid.training.learner import Learner, make_encoder
from mindreid.training.start import first_encoder
from tests.support import copied, tiny_config

pytestmark = pytest.mark.usefixtures("graph_mode")


class Rows(nn.Cell):
    def __init__(self):
        super().__init__()
        self.norm = nn.BatchNorm1d(6)

    def construct(self, x):
        return self.norm(x.mean((2, 3))).reshape(-1, 6, 1, 1)


def network(config):
    first = [nn.Conv2d(3, 4, 3, 2), nn.BatchNorm2d(4), nn.ReLU()]
    return nn.SequentialCell([*first, nn.Conv2d(4, 6, 1), nn.BatchNorm2d(6, eps=0.1, momentum=0.5), Rows()])


@pytest.fixture(autouse=True)
def registered(own_registrations):
    mindreid.register_backbone("plain")(network)


def test_it_computes_and_tracks_as_the_stock_cell_does():
    config = tiny_config("model.backbone=plain")
    encoder, stock = Encoder(config, NativeLayers()), network(config)
    for name, parameter in stock.parameters_and_names():
        parameter.name = f"backbone.{name}"
    load_arrays(stock.get_parameters(), copied(encoder.backbone.get_parameters()), "")
    assert encoder.width == 6
    x = Tensor(np.random.default_rng(0).normal(1, 2, (5, 3, 8, 8)).astype(np.float32))
    for training in (True, False):
        ours, theirs = (cell.set_train(training)(x).asnumpy() for cell in (encoder.backbone, stock))
        np.testing.assert_allclose(ours, theirs, atol=2e-4)
    found = arrays_of(encoder.backbone.get_parameters())
    for name, expected in arrays_of(stock.get_parameters()).items():
        np.testing.assert_allclose(found[name], expected, atol=1e-5, err_msg=name)


def test_padded_max_pooling_gives_the_stock_result():
    ms.set_context(mode=ms.PYNATIVE_MODE)
    rng = np.random.default_rng(0)
    for _ in range(12):
        size, stride, ceil = int(rng.integers(2, 5)), int(rng.integers(1, 4)), bool(rng.integers(2))
        stock = nn.MaxPool2d(size, stride, "pad", int(rng.integers(size // 2 + 1)), ceil_mode=ceil)
        x = Tensor(rng.normal(-3, 1, (2, 3, *rng.integers(4, 10, 2))).astype(np.float32))
        np.testing.assert_array_equal(_PaddedMaxPool(stock)(x).asnumpy(), stock(x).asnumpy())


def test_it_starts_from_a_file_under_other_names_and_leaves_numpys_seed_alone(pedestrians):
    given = np.random.default_rng(0).standard_normal((4, 3, 1, 1), np.float32)
    save_file({"theirs": given}, "w.safetensors")

    @mindreid.register_backbone("renamed", rename=lambda arrays: {"weight": arrays["theirs"]})
    def renamed(config):
        return nn.Conv2d(3, 4, 1)

    config = tiny_config("model.backbone=renamed", "model.pretrained=w.safetensors")
    job, state = prepare_job(config, [pedestrians], Path("run")), np.random.get_state()[1]
    np.testing.assert_array_equal(first_encoder(job, Device("CPU")).backbone.weight.asnumpy(), given)
    np.testing.assert_array_equal(np.random.get_state()[1], state)


def test_the_seed_decides_the_first_weights():
    first, again, other = (
        copied(
            make_encoder(
                tiny_config("model.backbone=plain", f"train.seed={seed}"), Device("CPU")
            ).get_parameters()
        )["backbone.0.weight"]
        for seed in (0, 0, 1)
    )
    np.testing.assert_array_equal(first, again)
    assert not np.array_equal(first, other)


@pytest.mark.parametrize("flat", ["true", "false"])
def test_in_mixed_precision_an_overflow_changes_nothing_and_a_frozen_stage_never_changes(flat):
    words = ["train.precision=mixed", "train.loss_scale=1e30", "finetune.freeze_stages=1"]
    config, rng = (
        tiny_config("model.backbone=plain", f"device.flat_buffers={flat}", *words),
        np.random.default_rng(0),
    )
    learner = Learner(
        make_encoder(config, Device("CPU")), config, 4, np.full(200, 1e-2, np.float32), Device("CPU")
    )
    batch = Batch(rng.integers(0, 256, (8, 32, 16, 3), np.uint8), np.repeat(np.arange(4, dtype=np.int32), 2))
    before = copied(learner.encoder.get_parameters())

    def changed():
        now = copied(learner.encoder.get_parameters())
        return {name for name in before if not np.array_equal(before[name], now[name])}

    assert learner.take_step(1, batch)[1].asnumpy()
    assert changed() == set()
    assert any(not learner.take_step(step, batch)[1].asnumpy() for step in range(2, 200))
    assert {"backbone.3.weight", "backbone.4.moving_mean", "backbone.5.norm.moving_variance"} <= changed()
    assert not [name for name in changed() if name.startswith(("backbone.0.", "backbone.1."))]
    assert all(parameter.dtype == ms.float32 for parameter in learner.encoder.get_parameters())


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda config: "resnet", "must return a MindSpore Cell, not str"),
        (lambda config: nn.Flatten(), r"one feature map \[N, C, H, W\], but returns the shape \(2, 1536\)"),
        (lambda config: nn.SequentialCell([nn.BatchNorm2d(3, use_batch_statistics=True)]), "cannot manage"),
    ],
)
def test_a_cell_that_cannot_serve_is_refused(make, message):
    mindreid.register_backbone("wrong")(make)
    with pytest.raises(UserError, match=message):
        Encoder(tiny_config("model.backbone=wrong"), NativeLayers())
