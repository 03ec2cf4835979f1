from functools import partial

import mindspore as ms
import numpy as np
import pytest
from mindspore import Tensor, nn

from mindreid.losses import BatchHardTriplet, CrossEntropy
from mindreid.training import Objective
from tests.losses.plain import plain_cross_entropy, plain_gradient, plain_triplet

pytestmark = pytest.mark.usefixtures("either_mode")

DISTANCES = ["euclidean", "squared_euclidean", "cosine"]


class WithGradient(nn.Cell):
    def __init__(self, loss):
        super().__init__()
        self.both = ms.value_and_grad(loss)

    def construct(self, *inputs):
        return self.both(*inputs)

    def on(self, *arrays):
        return [result.asnumpy() for result in self(*map(Tensor, arrays))]


@pytest.mark.parametrize("margin", [0.3, None])
@pytest.mark.parametrize("distance", DISTANCES)
def test_triplet_and_its_gradient_match_a_plain_loop(distance, margin):
    cell = WithGradient(BatchHardTriplet(margin, distance))
    for seed in range(8):
        rng = np.random.default_rng(seed)
        features, weights = rng.standard_normal((10, 3), np.float32), rng.random(10, np.float32)
        labels = rng.choice([-4, 0, 3, 7, 2**40, 2**40 + 1], 10)
        plain = partial(plain_triplet, labels=labels, margin=margin, distance=distance, weights=weights)
        loss, gradient = cell.on(features, labels, weights)
        assert loss == pytest.approx(plain(features), rel=1e-5)
        np.testing.assert_allclose(gradient, plain_gradient(plain, features), atol=1e-4)


@pytest.mark.parametrize("distance", DISTANCES)
def test_triplet_corner_cases(distance):
    cell = WithGradient(BatchHardTriplet(0.3, distance))
    features = np.random.default_rng(0).standard_normal((6, 4), np.float32)
    for no_triplets in (np.arange(6), np.zeros(6, int)):
        loss, gradient = cell.on(features, no_triplets)
        assert loss == 0
        assert not gradient.any()
    for identical in (np.ones_like(features), np.zeros_like(features)):
        loss, gradient = cell.on(identical, np.arange(6) // 2)
        assert loss == pytest.approx(0.3)
        assert np.isfinite(gradient).all()


def test_triplet_of_one_image_is_zero():
    assert BatchHardTriplet()(Tensor(np.ones((1, 4), np.float32)), Tensor([3])).asnumpy() == 0


@pytest.mark.parametrize(("dtype", "spread", "offset"), [(np.float16, 300, 0), (np.float32, 0.1, 1000)])
def test_triplet_is_accurate_for_large_features(dtype, spread, offset):
    features = (np.random.default_rng(0).normal(offset, spread, (16, 256))).astype(dtype)
    labels = np.arange(16) % 4
    loss = BatchHardTriplet()(Tensor(features), Tensor(labels))
    assert loss.dtype == ms.float32
    assert loss.asnumpy() == pytest.approx(plain_triplet(features, labels), rel=1e-4)


@pytest.mark.parametrize("smoothing", [0, 0.1])
def test_cross_entropy_and_its_gradient_match_a_plain_loop(smoothing):
    cell = WithGradient(CrossEntropy(smoothing))
    for seed, size in enumerate([1, 10, 1000]):
        rng = np.random.default_rng(seed)
        logits, labels = rng.standard_normal((6, 5), np.float32) * size, rng.integers(5, size=6)
        plain = partial(plain_cross_entropy, labels=labels, smoothing=smoothing)
        loss, gradient = cell.on(logits, labels)
        assert loss == pytest.approx(plain(logits), rel=1e-5)
        np.testing.assert_allclose(gradient, plain_gradient(plain, logits), atol=1e-5)


class TwoParts(nn.Cell):
    def construct(self, x):
        return [x, x * x], [x, -x]


def test_objective_weighs_the_means_over_parts_in_float32():
    rng = np.random.default_rng(0)
    x, labels, weights = (
        rng.normal(size=(12, 4)).astype(np.float16),
        np.arange(12) % 4,
        rng.random(12, np.float32),
    )
    objective = Objective(TwoParts(), identity_weight=2, triplet_weight=0.5)
    results = objective(Tensor(x), Tensor(labels), Tensor(weights))
    identity = np.mean([plain_cross_entropy(part, labels) for part in (x, -x)])
    triplet = np.mean([plain_triplet(part, labels, weights=weights) for part in (x, x * x)])
    assert {result.dtype for result in results} == {ms.float32}
    expected = [2 * identity + 0.5 * triplet, identity, triplet]
    assert [float(result.asnumpy()) for result in results] == pytest.approx(expected, rel=1e-5)
