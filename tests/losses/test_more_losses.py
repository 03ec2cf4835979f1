"""The losses beyond the triplet and the cross-entropy, against float64 loops."""

import numpy as np
import pytest

from mindreid.losses import (
    BatchHardTriplet,
    CentreLoss,
    CircleLoss,
    CosinePairLoss,
    CrossEntropy,
    Margin,
    WeightedTriplet,
)
from tests.losses import plain
from tests.losses.test_losses import WithGradient

pytestmark = pytest.mark.usefixtures("either_mode")

CENTRES = CentreLoss(6, 4).centres.asnumpy().astype(np.float64)

# Each plain form takes the values, the labels, and the values again, held fixed.
ON_FEATURES = {
    "weighted triplet": (WeightedTriplet, lambda x, labels, _: plain.plain_weighted_triplet(x, labels)),
    "circle": (lambda: CircleLoss(0.25, 128), lambda *given: plain.plain_circle(*given, 0.25, 128)),
    "pairs": (
        lambda: CosinePairLoss(0.8, 0.2),
        lambda x, labels, _: plain.plain_cosine_pairs(x, labels, 0.8, 0.2),
    ),
    "unit triplet": (
        lambda: BatchHardTriplet(0.3, "unit_euclidean"),
        lambda x, labels, _: plain.plain_triplet(x / np.linalg.norm(x, axis=1, keepdims=True), labels),
    ),
    "centre": (lambda: CentreLoss(6, 4), lambda x, labels, _: ((x - CENTRES[labels]) ** 2).sum() / len(x)),
}


def with_margin(kind):
    def reference(cosines, labels, fixed):
        return plain.plain_cross_entropy(
            plain.plain_margin_logits(cosines, labels, fixed, kind, 64, 0.35), labels
        )

    return lambda: CrossEntropy(0.1, Margin(kind, 64, 0.35)), reference


ON_LOGITS = {kind: with_margin(kind) for kind in ("normalised", "cosface", "arcface", "circle")} | {
    "focal": (lambda: CrossEntropy(0, gamma=1.5), lambda x, labels, _: plain.plain_focal(x, labels, 1.5))
}
CASES = [(ON_FEATURES, name, 4) for name in ON_FEATURES] + [(ON_LOGITS, name, 6) for name in ON_LOGITS]


@pytest.mark.parametrize(
    ("table", "name", "width"), CASES, ids=[f"{name} {width}" for _, name, width in CASES]
)
def test_matches_a_plain_loop_and_stays_finite(table, name, width):
    make, reference = table[name]
    cell = WithGradient(make())
    for seed in range(4):
        rng = np.random.default_rng(seed)
        values, labels = (
            rng.uniform(-0.95, 0.95, (10, width)).astype(np.float32),
            rng.integers(6, size=10, dtype=np.int32),
        )
        loss, gradient = cell.on(values, labels)
        expected = plain.plain_gradient(lambda x: reference(x, labels, values), values)  # noqa: B023
        assert loss == pytest.approx(reference(np.float64(values), labels, values), rel=1e-5)
        np.testing.assert_allclose(gradient, expected, atol=1e-4 * np.abs(expected).max())

    # Mixed precision hands over float16, whose squares and exponentials would overflow.
    largest = 1 if table is ON_LOGITS and name != "focal" else 3e4
    for extreme in (np.sign(values) * largest, np.ones_like(values)):
        for some_labels in (labels, labels * 0, np.arange(10, dtype=np.int32) % 6):
            assert all(
                np.isfinite(result).all() for result in cell.on(extreme.astype(np.float16), some_labels)
            )
