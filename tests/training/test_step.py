import numpy as np
import pytest
from mindspore import Tensor, nn

from mindreid.errors import RunError
from mindreid.training import LossScale, LossScaleStep
from mindreid.training.loss_scale import PATIENCE
from tests.support import copied
from tests.training.small import SmallLoss, batch, small_step, state_of

pytestmark = pytest.mark.usefixtures("graph_mode")


@pytest.mark.usefixtures("either_mode")
def test_a_forward_overflow_leaves_no_trace_but_the_scale():
    step, unbroken = small_step(), small_step()
    for each in (step, unbroken):
        assert not each(batch(0))[1]
    before = state_of(step)
    _, overflow, scale = step(batch(1, size=1e5))
    assert (bool(overflow), float(scale), float(step.loss_scale.value)) == (True, 128, 64)
    assert state_of(step) == before

    for each in (step, unbroken):
        assert not each(batch(2))[1]
    assert state_of(step) != before
    for name, expected in copied(unbroken.objective.get_parameters()).items():
        np.testing.assert_allclose(copied(step.objective.get_parameters())[name], expected, rtol=1e-4)


def test_a_backward_overflow_lowers_the_scale_until_it_trains():
    step = small_step(2**30)
    before = state_of(step)
    for skipped in range(20):
        loss, overflow, scale = step(batch())
        assert np.isfinite(loss.asnumpy())
        assert float(scale) == 2 ** (30 - skipped)
        if not overflow:
            break
        assert state_of(step) == before
        step.loss_scale.raise_if_stuck()
    assert 5 < skipped == int(step.loss_scale.skipped_steps) < 19
    assert state_of(step) != before


def test_the_scale_doubles_after_a_clean_window():
    step = small_step(4, window=3)
    sizes = [1, 1, 1, 1, 1e5, 1, 1, 1, 1]
    assert [float(step(batch(size=size))[2]) for size in sizes] == [4, 4, 4, 8, 8, 4, 4, 4, 8]


@pytest.mark.parametrize(("dynamic", "steps", "last_scale"), [(True, PATIENCE + 2, 1), (False, PATIENCE, 4)])
def test_endless_overflow_is_an_error(dynamic, steps, last_scale):
    step = small_step(4, dynamic=dynamic)
    for _ in range(steps):
        step.loss_scale.raise_if_stuck()
        step(batch(size=1e5))
    with pytest.raises(RunError, match=f"cannot stop overflowing.*scale {last_scale}"):
        step.loss_scale.raise_if_stuck()


def test_matches_mindspores_own_cell():
    ours, theirs = SmallLoss(), SmallLoss()
    step = LossScaleStep(ours, nn.SGD(ours.trainable_params(), 0.1, 0.9), LossScale(256))
    optimizer = nn.SGD(theirs.trainable_params(), 0.1, 0.9)
    stock = nn.TrainOneStepWithLossScaleCell(theirs, optimizer, Tensor(256.0)).set_train()
    stock.ascend_910b_target, stock.enable_allfinite = True, False  # which lets it compile on CPU
    for seed in range(4):
        assert float(step(batch(seed))[0]) == pytest.approx(float(stock(batch(seed))[0]), rel=1e-5)
    for name, expected in copied(theirs.get_parameters()).items():
        np.testing.assert_allclose(copied(ours.get_parameters())[name], expected, rtol=1e-5)


@pytest.mark.parametrize("by_product", [True, False], ids=["cpu", "other devices"])
def test_clips_the_unscaled_global_norm(by_product):
    def update(clip_norm):
        loss = SmallLoss()
        before = copied(loss.trainable_params())
        step = LossScaleStep(loss, nn.SGD(loss.trainable_params(), 1.0), LossScale(1024), clip_norm)
        step.squared_norm.by_product = by_product
        step(batch())
        return np.concatenate(
            [(x - before[name]).ravel() for name, x in copied(loss.trainable_params()).items()]
        )

    free = update(None)
    assert 0.1 < np.linalg.norm(free) < 10
    np.testing.assert_allclose(update(10.0), free, atol=1e-6)
    np.testing.assert_allclose(update(0.1), free * 0.1 / np.linalg.norm(free), atol=1e-6)
