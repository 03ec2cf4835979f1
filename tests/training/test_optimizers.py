import numpy as np
import pytest
from mindspore import Parameter, Tensor

from mindreid.config import load_config
from mindreid.config.schema import OptimizerConfig
from mindreid.training.optimizers import Clock, Optimizer, make_group
from mindreid.training.schedule import learning_rates
from tests.support import REPO, tiny_config


def plain_updates(name, weight, gradients, rates, decay):
    first = second = 0
    for step, (gradient, rate) in enumerate(zip(gradients, rates, strict=True), 1):
        if name == "adamw":
            weight = weight * (1 - rate * decay)
        else:
            gradient = gradient + decay * weight
        if name == "sgd":
            first = 0.9 * first + gradient
            weight = weight - rate * first
        else:
            first, second = 0.9 * first + 0.1 * gradient, 0.999 * second + 0.001 * gradient**2
            weight = weight - rate * first / (1 - 0.9**step) / (np.sqrt(second / (1 - 0.999**step)) + 1e-8)
    return weight


@pytest.mark.usefixtures("graph_mode")
@pytest.mark.parametrize("skips", [False, True])
@pytest.mark.parametrize("name", ["adam", "adamw", "sgd"])
def test_follows_the_textbook_with_each_groups_factors(name, skips):
    rng = np.random.default_rng(0)
    start, gradients = rng.standard_normal(6, np.float32), rng.standard_normal((4, 6), np.float32)
    rates = np.float32([0.01, 0.1, 0.05, 0.2])
    parameters = [Parameter(start.copy(), key) for key in ("weight", "norm.gamma")]
    settings, factors = OptimizerConfig(name=name, weight_decay=0.3), [(1, 1), (0.5, 2)]
    groups = [
        make_group(settings, [each], *pair, each.name) for each, pair in zip(parameters, factors, strict=True)
    ]
    optimizer = Optimizer(groups, Clock(rates))
    for gradient in gradients:
        if skips:  # before every step, the first too
            optimizer((Tensor(np.float32([np.nan, np.inf, -np.inf, 1, 1e30, 0])),) * 2, Tensor(True))
        optimizer((Tensor(gradient), Tensor(gradient)), Tensor(False) if skips else None)
    for parameter, (lr_factor, decay_factor) in zip(parameters, factors, strict=True):
        expected = plain_updates(name, np.float64(start), gradients, rates * lr_factor, 0.3 * decay_factor)
        np.testing.assert_allclose(parameter.asnumpy(), expected, atol=1e-5)


def test_strong_baseline_schedule():
    rates = learning_rates(load_config(REPO / "configs/resnet50.yaml"), 10) / 3.5e-4
    assert len(rates) == 1200
    assert rates[[0, 50, 100, 399, 400, 699, 700]] == pytest.approx([0.01, 0.505, 1, 1, 0.1, 0.1, 0.01])


def test_cosine_schedule():
    rates = learning_rates(load_config(REPO / "configs/resnet18.yaml"), 202)
    assert rates[[0, 404, 2222, -1]] == pytest.approx([7e-5, 7e-4, 3.5035e-4, 7e-7], rel=1e-3)


def test_no_warm_up_starts_at_the_full_rate():
    assert learning_rates(tiny_config("schedule.warmup_epochs=0"), 5)[0] == pytest.approx(7e-4)
