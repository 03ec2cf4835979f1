import tracemalloc
from dataclasses import astuple, replace

import numpy as np
import pytest

from mindreid.errors import UserError
from mindreid.retrieval import pairs, ranking, similarity
from mindreid.retrieval.calibration import calibrate
from mindreid.retrieval.choices import METRICS, Expansion, Method, Reranking
from mindreid.retrieval.features import Features
from mindreid.retrieval.labels import Labels, SplitLabels
from mindreid.retrieval.scoring import score
from tests.retrieval import plain


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("seed", range(12))
def test_equals_a_plain_loop_with_ties_and_unmatched_queries(seed, metric, monkeypatch):
    monkeypatch.setattr(similarity, "_BLOCK_SIMILARITIES", 400)
    monkeypatch.setattr(ranking, "_SORT_COST", (0, 2000, 10**9)[seed % 3])  # each way of counting
    features = plain.case(seed, dimensions=3)
    if seed % 2:  # few distinct vectors, so many ties
        features = Features(features.split, np.floor(features.query) + 0.5, np.floor(features.gallery) + 0.5)
    query, result = features.split.query, score(features, Method(metric))
    matrix = plain.distances(features.query, features.gallery, metric)
    rows = plain.outcomes(matrix, query, features.split.gallery)
    assert astuple(result.scores)[:7] == pytest.approx((*plain.figures(rows), len(rows), 25 - len(rows)))
    firsts = np.array([first for first, _, _ in rows.values()])
    assert result.cmc == pytest.approx([np.mean(firsts <= k) for k in range(1, max(50, firsts.max()) + 1)])
    for camera in {query.cameras[index] for index in rows}:
        own = {index: row for index, row in rows.items() if query.cameras[index] == camera}
        expected = {"queries": len(own), "rank1": plain.figures(own)[0], "mAP": plain.figures(own)[3]}
        assert result.cameras[str(camera)] == pytest.approx(expected)


@pytest.mark.parametrize(("scale", "offset"), [(1e-12, 0), (1e15, 0), (1, 300)])
def test_euclidean_scores_do_not_depend_on_units_or_origin(scale, offset):
    features, method = plain.case(0), Method("euclidean")
    moved = Features(features.split, features.query * scale + offset, features.gallery * scale + offset)
    assert score(moved, method).scores == score(features, method).scores


@pytest.mark.parametrize(
    "method",
    [Method(), Method("euclidean"), Method(expansion=Expansion()), Method(reranking=Reranking())],
    ids=["cosine", "euclidean", "expanded", "re-ranked"],
)
@pytest.mark.parametrize("order", [np.arange(200), np.arange(200)[::-1], np.arange(200) * 37 % 200])
def test_a_collapsed_model_scores_chance_or_worse(method, order):
    """Even if its rounding follows the identity, as it may when a batch holds neighbouring files."""
    rng = np.random.default_rng(0)
    identities = order // 4
    vectors = rng.random(2048) * (1 + 1e-7 * rng.normal(size=(50, 2048))[identities])
    result = score(Features(SplitLabels(Labels(identities), None), vectors, None), method)
    assert result.scores.rank1 <= 0.05  # chance is 0.015
    assert result.scores.mAP <= 0.06  # and 0.04
    assert result.tpr_at_fpr["0.01"] <= 0.04


@pytest.mark.parametrize("value", [np.nan, np.inf, 1e300])
def test_refuses_features_that_are_not_finite(value):
    features = plain.case(0)
    gallery = features.gallery.astype(float)
    gallery[7, 2] = value
    with pytest.raises(UserError, match=r"gallery_features is not finite.* rows 7"):
        replace(features, gallery=gallery)


def pair_similarities(features):
    query, gallery = features.split.query, features.split.gallery
    cosines = plain.unit(features.query) @ plain.unit(features.gallery).T
    same = query.identities[:, None] == gallery.identities
    return cosines[same & (query.cameras[:, None] != gallery.cameras)], np.sort(cosines[~same])[::-1]


@pytest.mark.parametrize("kept", [2**20, 2000])
def test_the_roc_equals_a_sort_of_every_pair(kept, monkeypatch):
    monkeypatch.setattr(pairs, "_KEPT", kept)
    features = plain.case(1, 100, 300, identities=30)
    same, different = pair_similarities(features)
    result = score(features, Method(rates=(0.3, 0.02, 1e-3, 1e-9)))
    expected = {f"{r:g}": np.mean(same > different[int(r * len(different))]) for r in (0.02, 1e-3, 0.3)}
    assert result.tpr_at_fpr.pop("0.3") == pytest.approx(
        expected.pop("0.3"), abs=0.02 * (kept == 2000) + 1e-9
    )
    assert result.tpr_at_fpr == pytest.approx(expected)
    assert "too few pairs for an FPR of 1e-09" in result.caveats[0]
    shares = np.histogram(same, result.similarities["edges"])[0] / len(same)
    assert result.similarities["same"] == pytest.approx(shares)


def test_a_threshold_gives_its_rate_and_needs_enough_pairs():
    features = plain.case(2, 100, 300)
    same, different = pair_similarities(features)
    threshold, true_match_rate = calibrate(features, 0.01)
    assert np.sum(different >= threshold) == len(different) // 100
    assert true_match_rate == pytest.approx(np.mean(same >= threshold))
    with pytest.raises(UserError, match="takes 1,000,000 pairs"):
        calibrate(features, 1e-5)


def test_the_interval_counts_identities_rather_than_queries():
    features = plain.case(3, 200, 600, identities=200, dimensions=16)
    result, query = score(features), features.split.query
    rows = plain.outcomes(plain.distances(features.query, features.gallery), query, features.split.gallery)
    errors = np.array([row[1] for row in rows.values()]) - result.scores.mAP
    spread = np.linalg.norm(np.bincount(query.identities[list(rows)], errors)) / len(
        rows
    )  # a cluster's error
    assert result.intervals["mAP"] == pytest.approx(
        result.scores.mAP + np.array([-1.96, 1.96]) * spread, abs=5e-3
    )
    thrice = np.arange(600) % 200
    repeated = Features(
        replace(features.split, query=query[thrice]), features.query[thrice], features.gallery
    )
    assert score(repeated).intervals["rank1"] == pytest.approx(result.intervals["rank1"])


def test_memory_stays_far_below_the_whole_matrix(monkeypatch):
    monkeypatch.setattr(similarity, "_BLOCK_SIMILARITIES", 2**18)
    monkeypatch.setattr(pairs, "_KEPT", 2**14)
    features = plain.case(0, 1000, 20_000, identities=5000)
    tracemalloc.start()
    score(features)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1000 * 20_000 * 4 / 5
