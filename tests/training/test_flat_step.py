"""The step over flat buffers, which Ascend takes, against the step over single tensors."""

import numpy as np
import pytest
from mindspore import Parameter, Tensor

from mindreid.data.loader import Batch
from mindreid.device.flat import FlatBuffer
from mindreid.device.session import Device
from mindreid.errors import RunError, UserError
from mindreid.export.check import probe_images
from mindreid.training.learner import Learner, make_encoder
from tests.support import NETWORKS, tiny_config

pytestmark = pytest.mark.usefixtures("graph_mode")

CPU = Device("CPU")
MIXED = "train.precision=mixed train.loss_scale=64"
SGD = "optimizer.name=sgd data.image_size=[64,32] optimizer.clip_norm=1"
CLIP, SLOW = "optimizer.clip_norm=5", pytest.mark.slow


def learner_for(words):
    config = tiny_config(*words.split())
    return Learner(make_encoder(config, CPU), config, 5, np.full(22, 1e-4, np.float32), CPU), config


def stored(learner):
    return {name: x.copy() for name, x in (learner.weights() | learner.state(sharded=False)).items()}


def batch_for(config, number):
    draws = np.random.default_rng(number).random((8, config.model.draws_per_image), np.float32)
    images = np.roll(probe_images(8, *config.data.image_size), number, 0)
    return Batch(images, np.arange(8, dtype=np.int32) // 2, draws if draws.size else None)


@pytest.mark.parametrize(
    ("words", "tolerance"),
    [
        pytest.param(
            f"{MIXED} model.pool=gem finetune.average=0.5 finetune.head_lr=2 {CLIP}", 1e-4, id="adam"
        ),
        pytest.param(f"{MIXED} optimizer.name=adamw finetune.freeze_epochs=0.1", 1e-4, id="thaw", marks=SLOW),
        # The two graphs add a fork's gradients in different orders, and Adam would magnify that rounding.
        *(pytest.param(f"{SGD} {words}", 2e-2, id=name, marks=SLOW) for name, words in NETWORKS.items()),
    ],
)
def test_it_stores_what_the_plain_step_stores(words, tolerance):
    results = []
    for is_flat in (False, True):
        learner, config = learner_for(f"{words} device.flat_buffers={is_flat}")
        start = stored(learner)
        learner.restore({name: start[name] * 0.9 for name in learner.weights()}, learner.state(sharded=False))
        assert not any(learner.take_step(number, batch_for(config, number))[1] for number in (1, 2, 3))
        results.append(stored(learner))
    plain, flat = results
    assert {name: x.shape for name, x in flat.items()} == {name: x.shape for name, x in plain.items()}
    floor = 1e-6 if SGD in words else 0  # for gradients that are 0 but for rounding
    for name, expected in plain.items():
        assert np.linalg.norm(flat[name] - expected) <= tolerance * np.linalg.norm(expected) + floor, name


def test_an_overflow_in_the_forward_pass_leaves_no_trace_but_the_scale():
    learner, config = learner_for(f"{MIXED} device.flat_buffers=true")
    assert not learner.take_step(1, batch_for(config, 1))[1]
    before, stem = stored(learner), learner.encoder.backbone.conv1.weight.asnumpy()
    healthy, stem[...] = stem.copy(), np.inf
    assert learner.take_step(2, batch_for(config, 2))[1]
    after = stored(learner)
    changed = {name for name in before if before[name].tobytes() != after[name].tobytes()}
    assert changed == {"loss_scale.value", "loss_scale.clean_steps", "loss_scale.skipped_steps"}
    np.testing.assert_array_equal(stem, healthy)  # the half-precision copy is made anew in every step
    assert not learner.take_step(3, batch_for(config, 3))[1]


def test_a_member_that_left_its_buffer_is_an_error():
    members = [Parameter(np.full(size, size, np.float32), f"weight{size}") for size in (3, 40)]
    buffer = FlatBuffer(members)
    assert buffer.parameter.asnumpy().tolist() == [3] * 3 + [0] * 29 + [40] * 40 + [0] * 24
    buffer.require_shared()
    members[1].set_data(Tensor(np.zeros(40, np.float32)))
    with pytest.raises(RunError, match="weight40"):
        buffer.require_shared()


def test_bfloat16_is_refused_off_the_910b():
    with pytest.raises(UserError, match="needs an Ascend 910B"):
        learner_for("train.precision=bfloat16")


@SLOW
def test_an_averaged_run_resumes_exactly_where_its_backbone_thaws():
    words = f"{MIXED} finetune.average=0.5 finetune.freeze_epochs=0.1 device.flat_buffers=true"
    (whole, config), resumed = learner_for(words), learner_for(words)[0]
    whole.take_step(1, batch_for(config, 1))
    before = stored(whole)
    resumed.restore(whole.weights(), whole.state(sharded=False))
    for learner in (whole, resumed):
        assert not any(learner.take_step(number, batch_for(config, number))[1] for number in (2, 3))
    expected = stored(whole)
    assert {name: x.tobytes() for name, x in stored(resumed).items()} == {
        name: x.tobytes() for name, x in expected.items()
    }
    assert not np.array_equal(expected["backbone.conv1.weight"], before["backbone.conv1.weight"])
