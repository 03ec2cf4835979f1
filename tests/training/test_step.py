import mindspore as ms
import numpy as np
import pytest
from mindspore import Tensor, nn

from mindreid.errors import RunError
from mindreid.training import LossScale, LossScaleStep, Objective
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
    for name, expected in copied(unbroken.network.get_parameters()).items():
        np.testing.assert_allclose(copied(step.network.get_parameters())[name], expected, rtol=1e-4)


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


@pytest.mark.parametrize(
    "scale",
    [
        lambda: Tensor(256.0),
        lambda: nn.FixedLossScaleUpdateCell(256),
        lambda: nn.DynamicLossScaleUpdateCell(2**21, 8, 2),
    ],
    ids=["tensor", "fixed", "dynamic"],
)
def test_matches_mindspores_own_cell_with_its_own_scales(scale):
    ours, theirs = SmallLoss(), SmallLoss()
    step = LossScaleStep(ours, nn.SGD(ours.trainable_params(), 0.1, 0.9), scale(), rollback=())
    optimizer = nn.SGD(theirs.trainable_params(), 0.1, 0.9)
    stock = nn.TrainOneStepWithLossScaleCell(theirs, optimizer, scale()).set_train()
    stock.ascend_910b_target, stock.enable_allfinite = True, False  # which lets it compile on CPU
    overflows = []
    for seed in range(6):
        (loss, overflow, _), (stock_loss, stock_overflow, _) = step(batch(seed)), stock(batch(seed))
        assert float(loss) == pytest.approx(float(stock_loss), rel=1e-5)
        assert (bool(overflow), float(step.loss_scale.value)) == (
            bool(stock_overflow),
            float(stock.scale_sense),
        )
        overflows.append(bool(overflow))
    assert set(overflows) == {False, step.loss_scale.dynamic}
    for name, expected in copied(theirs.get_parameters()).items():
        np.testing.assert_allclose(copied(ours.get_parameters())[name], expected, rtol=1e-5)


class Network(nn.Cell):
    def __init__(self):
        super().__init__()
        self.dense = nn.Dense(4, 4, Tensor(np.eye(4, dtype=np.float32)), "zeros")

    def construct(self, x):
        return self.dense(x), self.dense(x)


def test_trains_under_mindspores_model_whose_monitor_shows_the_total_loss(capsys):
    def make():
        objective = Objective(Network())
        return LossScaleStep(objective, nn.Adam(objective.trainable_params(), 0.05), LossScale(8))

    x, labels = batch().asnumpy(), np.arange(8, dtype=np.int32) // 2
    step, by_hand = make(), make()
    assert isinstance(step, nn.TrainOneStepCell)
    data = ms.dataset.NumpySlicesDataset((x, labels), shuffle=False).batch(8)
    ms.Model(step).train(3, data, callbacks=[ms.LossMonitor()])
    shown = [float(line.rpartition(" ")[2]) for line in capsys.readouterr().out.splitlines()]
    expected = []
    for _ in range(3):
        (loss, identity, triplet), _, _ = by_hand(Tensor(x), Tensor(labels))
        expected.append(float(identity) + float(triplet))
        assert float(loss) == pytest.approx(expected[-1])
    assert shown == pytest.approx(expected)
    assert shown[-1] < shown[0]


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
