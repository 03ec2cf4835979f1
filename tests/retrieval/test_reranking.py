from dataclasses import astuple

import numpy as np
import pytest

from mindreid.retrieval.choices import METRICS, Expansion, Method, Reranking
from mindreid.retrieval.features import Features
from mindreid.retrieval.labels import Labels, SplitLabels
from mindreid.retrieval.neighbours import highest
from mindreid.retrieval.reranking import Reranked
from mindreid.retrieval.scoring import score
from tests.retrieval import plain


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize(
    ("settings", "gallery"),
    [(Reranking(), 120), (Reranking(5, 1, 0), 60), (Reranking(7, 12, 0.8), 60), (Reranking(), 6)],
)
def test_reranking_equals_the_papers_dense_algorithm(metric, settings, gallery):
    features = plain.case(gallery, 12, gallery, identities=5)
    pool = np.concatenate([features.query, features.gallery])
    expected = plain.reranked(plain.distances(pool, pool, metric), 12, *astuple(settings))
    found = list(Reranked(pool, 12, gallery, metric, settings).rows(np.arange(12)))
    np.testing.assert_allclose(1 - np.array(found), expected, atol=1e-5)

    result = score(features, Method(metric, reranking=settings))
    rows = plain.outcomes(expected, features.split.query, features.split.gallery)
    assert astuple(result.scores)[:5] == pytest.approx(plain.figures(rows))
    assert result.reranked
    assert f"re-ranking (k1 {settings.k1}" in str(result)


@pytest.mark.parametrize("seed", range(3))
def test_query_expansion_equals_a_plain_loop(seed):
    features = plain.case(seed)
    pool = plain.unit(np.concatenate([features.query, features.gallery]))
    expanded = np.array(
        [
            sum((other @ row) ** 3 * other for other in sorted(pool, key=lambda v: -v @ row)[:5])
            for row in pool
        ]
    )
    matrix = plain.distances(expanded[:25], expanded[25:])
    result = score(features, Method(expansion=Expansion()))
    expected = plain.figures(plain.outcomes(matrix, features.split.query, features.split.gallery))
    assert astuple(result.scores)[:5] == pytest.approx(expected)
    assert (result.reranked, result.post_processing) == (False, ["query expansion (k 5, alpha 3)"])


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("value", [0, 1])
def test_the_fewest_images_can_be_refined(metric, value):
    split, vectors = SplitLabels(Labels(np.array([7])), Labels(np.array([7, 8]))), np.full((2, 4), value)
    result = score(Features(split, vectors[:1], vectors), Method(metric, Expansion(), Reranking()))
    assert (result.scores.mAP, result.intervals) == (0.5, None)  # a tie ranks the wrong image first


@pytest.mark.parametrize("size", [1, 9, 319, 320, 5003])
def test_the_highest_few_equal_a_stable_sort(size):
    row = np.random.default_rng(size).integers(1 + size // 3, size=size).astype(np.float32)
    assert highest(row, 10).tolist() == np.argsort(-row, kind="stable")[:10].tolist()
