from dataclasses import astuple

import numpy as np
import pytest

from mindreid.errors import RunError
from mindreid.retrieval import metrics
from mindreid.retrieval.metrics import Features, score


def plain_scores(query, gallery):
    rows = []
    for vector, identity, view in zip(*astuple(query), strict=True):
        ranked = sorted(
            (-float(vector @ other), other_identity == identity)
            for other, other_identity, other_view in zip(*astuple(gallery), strict=True)
            if other_identity != identity or not any(other_view == view)
        )
        if hits := [rank for rank, (_, hit) in enumerate(ranked, 1) if hit]:
            precision = np.mean([count / rank for count, rank in enumerate(hits, 1)])
            rows.append([hits[0] <= 1, hits[0] <= 5, hits[0] <= 10, precision, len(hits) / hits[-1]])
    return (*np.mean(rows, 0), len(rows), len(query.vectors) - len(rows))


@pytest.mark.parametrize("seed", range(20))
def test_equals_a_plain_loop_with_ties_and_unmatched_queries(seed, monkeypatch):
    monkeypatch.setattr(metrics, "_BLOCK_SIMILARITIES", 400)
    rng = np.random.default_rng(seed)

    def features(count, identities):
        vectors = rng.integers(-2, 3, (count, 3)).astype(np.float32)
        return Features(
            vectors, rng.integers(identities, size=count).astype(str), rng.integers(5, size=(count, 2))
        )

    query, gallery = features(25, 14), features(60, 11)
    assert astuple(score(query, gallery)) == pytest.approx(plain_scores(query, gallery))


def test_a_collapsed_model_is_not_flattered():
    everyone = Features(np.ones((40, 2), np.float32), np.arange(40) // 2, np.arange(40)[:, None])
    scores = score(everyone, everyone)
    assert (scores.rank10, scores.mAP) == (0, pytest.approx(1 / 39))


def test_refuses_features_that_are_not_finite():
    broken = Features(np.full((4, 2), np.nan), np.arange(4) // 2, np.arange(4)[:, None])
    with pytest.raises(RunError, match="not finite"):
        score(broken, broken)
