"""Clustering, audit and linking on seeded features, against SciPy and plain loops."""

from itertools import combinations

import numpy as np
import pytest
from scipy.cluster.hierarchy import fcluster, linkage
from scipy.sparse import csr_matrix
from scipy.spatial.distance import squareform

from mindreid.errors import UserError
from mindreid.retrieval.audit import audit_vectors
from mindreid.retrieval.cluster_scores import score_groups
from mindreid.retrieval.clustering import cluster_vectors
from mindreid.retrieval.features import Features, pool_sequences
from mindreid.retrieval.labels import Labels, SplitLabels
from mindreid.retrieval.linkage import average_linkage, sharing
from mindreid.retrieval.tracks import link_tracks


def herd(individuals, each, noise=0.7, seed=0):
    random, truth = np.random.RandomState(seed), np.repeat(np.arange(individuals), each)
    return (random.randn(individuals, 64)[truth] + noise * random.randn(len(truth), 64)).astype("f4"), truth


def together(groups):
    return groups[:, None] == groups


@pytest.mark.parametrize("seed", range(8))
def test_linkage_is_scipys_and_keeps_barred_pairs_apart(seed):
    random = np.random.RandomState(seed)
    values = np.triu(random.rand(60, 60) * (random.rand(60, 60) < 0.4), 1)
    values, cut = values + values.T, random.uniform(0.15, 0.6)
    expected = fcluster(linkage(squareform(1 - values, checks=False), "average"), 1 - cut, "distance")
    assert (together(average_linkage(csr_matrix(values), cut)) == together(expected)).all()
    frames = random.randint(0, 10, 60)
    groups = average_linkage(csr_matrix(values) + sharing(np.arange(60), frames, 60), cut)
    assert groups.max() < 50
    assert (together(groups) & together(frames)).sum() == 60


def test_scores_follow_their_definitions():
    random = np.random.RandomState(0)
    groups, names = random.randint(-1, 5, 40), random.choice(["a", "b", "c", ""], 40)
    rows = np.flatnonzero(names != "")
    found = together(np.where(groups < 0, 100 + np.arange(40), groups)[rows])
    true, scores = together(names[rows]), score_groups(groups, names)
    for kind, whole in (("precision", found), ("recall", true)):
        assert getattr(scores.bcubed, kind) == pytest.approx(((found & true).sum(1) / whole.sum(1)).mean())
        right = [found[pair] & true[pair] for pair in combinations(range(len(rows)), 2) if whole[pair]]
        assert getattr(scores.pairwise, kind) == pytest.approx(np.mean(right))
    assert score_groups(groups, np.full(40, "")) is None


@pytest.mark.parametrize(("individuals", "each"), [(150, 4), (40, 12), (15, 40), (5, 4)])
def test_finds_individuals_of_any_size_with_no_setting(individuals, each):
    vectors, truth = herd(individuals, each)
    assert score_groups(cluster_vectors(vectors), truth).bcubed.f > 0.93


def test_the_parts_of_individuals_with_hundreds_of_images_are_joined():
    random, truth = np.random.RandomState(0), np.repeat(np.arange(6), 400)
    vectors = random.randn(6, 128)[truth] + 0.3 * random.randn(2400, 8) @ random.randn(8, 128)
    vectors += 0.5 * random.randn(2400, 128)
    assert score_groups(cluster_vectors(vectors.astype("f4")), truth).bcubed.f > 0.9


def test_a_cameras_offset_does_not_split_an_individual():
    vectors, truth = herd(100, 8, 0.9)
    cameras = np.arange(800) % 2
    vectors += np.random.RandomState(1).randn(2, 64).astype("f4")[cameras] * 0.9
    with_cameras, without = (score_groups(cluster_vectors(vectors, each), truth) for each in (cameras, None))
    assert with_cameras.bcubed.f > max(0.9, without.bcubed.f)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("count", [1, 2, 3, 7, 130])
def test_tiny_sets_and_copies_do_no_harm(count):
    for vectors in (np.ones((count, 8), "f4"), herd(count, 1)[0]):
        assert len(cluster_vectors(vectors)) == count
        for identities in (np.arange(count), np.zeros(count, int)):
            assert all(0 <= each.score <= 1 for each in audit_vectors(vectors, identities))


def test_an_audit_finds_what_was_planted_and_nothing_else():
    vectors, labels = herd(40, 12)
    assert audit_vectors(vectors, labels) == []
    labels[[5, 100]], labels[240:246] = [30, 2], 40
    vectors[300] = np.random.RandomState(1).randn(64)
    assert {(each.finding, each.row, each.suggestion) for each in audit_vectors(vectors, labels)} == {
        ("wrong_label", 5, 0),
        ("wrong_label", 100, 8),
        ("same_individual", None, 40),
        ("outlier", 300, None),
    }


def test_the_frames_of_a_mislabelled_sequence_do_not_vouch_for_each_other():
    vectors, labels = herd(30, 8, 0.5)
    vectors, labels = np.r_[vectors, vectors[:1] + 0.01 * vectors[100:120]], np.r_[labels, [9] * 20]
    found = audit_vectors(vectors, labels, np.minimum(np.arange(260), 240))
    assert {(each.row, each.suggestion) for each in found[:20]} == {(row, 0) for row in range(240, 260)}


def test_links_pieces_but_never_twins_that_share_a_frame():
    vectors, truth = herd(10, 12)
    vectors[12:24] = vectors[:12]
    links = link_tracks(
        vectors, np.arange(120) // 4, np.zeros(30, int), sharing(np.arange(30), np.arange(30) % 3, 30)
    )
    assert (together(links.groups) == together(truth[::4]))[6:].all()
    assert all(links.groups[piece] != links.groups[piece + 3] for piece in range(3))


def test_sequences_are_pooled_wherever_their_frames_lie():
    labels = Labels(np.array(list("abaab")), sequences=np.array(["1", "1", "", "1", ""]))
    pooled = pool_sequences(Features(SplitLabels(labels, None), np.eye(5), None))
    assert pooled.split.query.identities.tolist() == list("abab")
    assert pooled.query == pytest.approx(np.array([[0.5**0.5, 0, 0, 0.5**0.5, 0], *np.eye(5)[[1, 2, 4]]]))
    with pytest.raises(UserError, match="needs sequences"):
        pool_sequences(Features(SplitLabels(Labels(labels.identities), None), np.eye(5), None))
