"""The rule is checked on fresh strangers that it never saw, and the scores against plain loops."""

import numpy as np
import pytest

from mindreid.retrieval.features import Features
from mindreid.retrieval.identification import calibrate_rule, exceeded_by
from mindreid.retrieval.individuals import Candidates, Enrolled, Individuals
from mindreid.retrieval.labels import Labels, SplitLabels
from mindreid.retrieval.pooling import mean_of_groups, unit_rows
from mindreid.retrieval.scoring import score


class World:
    """Each image is its individual's centre, plus noise."""

    def __init__(self, seed, noise=0.7):
        self.rng, self.noise = np.random.default_rng(seed), noise
        self.centres = self.rng.standard_normal((3000, 32))

    def images(self, individuals):
        noise = self.noise * self.rng.standard_normal((len(individuals), 32))
        return unit_rows((self.centres[individuals] + noise).astype(np.float32))

    def gallery(self, count, each=4, trained=0):
        individuals = np.repeat(np.arange(count), each)
        sightings = np.arange(len(individuals))
        return Individuals(Enrolled(self.images(individuals), individuals, sightings, individuals < trained))

    def strangers(self):
        return self.images(np.arange(1500, 3000))


def candidates(gallery, queries):
    return gallery.map_queries(queries, lambda _, row: Candidates.of(gallery.similarities(row)), "")


def share(status, rule, gallery, queries):
    return np.mean([rule.status(each) == status for each in candidates(gallery, queries)])


@pytest.mark.parametrize("seed", range(3))
def test_similarities_match_a_plain_loop(seed):
    rng = np.random.default_rng(seed)
    vectors, query = (
        rng.standard_normal((60, 8), np.float32),
        unit_rows(rng.standard_normal((1, 8), np.float32)),
    )
    individuals, sightings = rng.permutation(np.arange(60) % 9), rng.integers(3, size=60)
    unit, expected = vectors / np.linalg.norm(vectors, axis=1, keepdims=True), []
    for individual in range(9):
        own = individuals == individual
        centroid = sum(unit[own & (sightings == each)].mean(0) for each in set(sightings[own]))
        expected.append(((unit[own] @ query[0]).max() + centroid @ query[0] / np.linalg.norm(centroid)) / 2)
    (found,) = candidates(Individuals(Enrolled(vectors, individuals, sightings, np.zeros(60, bool))), query)
    order, values = np.argsort(expected)[::-1], np.sort(expected)[::-1]
    plain = order[0], values[0], order[1], values[1], values[0] - 0.75 * values[1:6].mean()
    assert found == pytest.approx(plain, abs=1e-5)


@pytest.mark.parametrize(("count", "rate"), [(100, 0.1), (1000, 0.1), (1000, 0.02), (300, 0.3)])
def test_the_rate_holds_at_any_size_and_the_named_share_is_foreseen(count, rate):
    world = World(count)
    gallery, known = world.gallery(count), np.arange(1000) % count
    rule = calibrate_rule(gallery, rate)
    assert share("known", rule, gallery, world.strangers()) == pytest.approx(rate, rel=0.45)
    found = candidates(gallery, world.images(known))
    named = np.mean(
        [rule.status(each) == "known" and each.best == known[row] for row, each in enumerate(found)]
    )
    assert named - 0.1 < rule.expected_named < named + 0.03
    assert np.mean([rule.status(each) == "new" for each in found]) < 0.13


@pytest.mark.parametrize("count", [12, 30, 500])
@pytest.mark.parametrize("rate", [0.02, 0.1])
def test_few_scores_still_give_about_the_rate(count, rate):
    samples = np.random.default_rng(0).exponential(size=(400, count))
    chance = np.mean([np.exp(-exceeded_by(each, rate)) for each in samples])
    assert chance == pytest.approx(rate, rel=0.2)


def test_a_weak_model_is_called_weak_and_leaves_most_queries_unsure():
    world = World(0, noise=2.5)
    rule = calibrate_rule(gallery := world.gallery(200), 0.1)
    assert any("too weak to trust" in each for each in rule.caveats)
    assert share("unsure", rule, gallery, world.strangers()) > 0.6
    assert not calibrate_rule(World(0, noise=0.4).gallery(200), 0.1).caveats


@pytest.mark.parametrize("marked", [True, False])
def test_near_duplicates_do_not_flatter_the_expected_share(marked):
    """A burst is known by its sighting, and a copy by its embedding."""
    world = World(1, noise=1.5)
    gallery = world.gallery(150, each=3)
    vectors, individuals, sightings, trained = (np.repeat(each, 5, axis=0) for each in gallery.enrolled)
    vectors += world.rng.normal(0, 0.03 if marked else 0.001, vectors.shape).astype(np.float32)
    bursts = Enrolled(vectors, individuals, sightings if marked else np.arange(len(vectors)), trained)
    expected = calibrate_rule(gallery, 0.1).expected_named
    assert calibrate_rule(Individuals(bursts), 0.1).expected_named == pytest.approx(expected, abs=0.06)


def test_trained_individuals_do_not_stand_for_strangers():
    """Here the untrained individuals crowd together, as they do under a model that never saw them."""
    world = World(2, noise=0.5)
    world.centres[300:, 12:] = 0
    world.centres[300:] *= 1.6
    gallery = world.gallery(400, trained=300)
    blind = Individuals(gallery.enrolled._replace(trained=np.zeros(1600, bool)))
    assert share("known", calibrate_rule(gallery, 0.1), gallery, world.strangers()) == pytest.approx(
        0.1, abs=0.04
    )
    assert abs(share("known", calibrate_rule(blind, 0.1), gallery, world.strangers()) - 0.1) > 0.04


def test_a_wholly_trained_gallery_is_stricter_unless_real_strangers_are_given():
    world = World(3)
    gallery = world.gallery(300, trained=300)
    allowed, measured = calibrate_rule(gallery, 0.1), calibrate_rule(gallery, 0.1, world.strangers())
    assert share("known", allowed, gallery, world.strangers()) == pytest.approx(0.02, abs=0.012)
    assert share("known", measured, gallery, world.strangers()) == pytest.approx(0.1, abs=0.03)
    assert "trained on most" in allowed.caveats[0]


def test_a_strangers_sequence_is_named_no_more_often_than_its_frames():
    world = World(4, noise=1.2)
    rule = calibrate_rule(gallery := world.gallery(300), 0.1)
    groups = np.repeat(np.arange(300), 8)
    assert share("known", rule, gallery, mean_of_groups(world.images(groups + 1500), groups)) < 0.1
    pooled = share("known", rule, gallery, mean_of_groups(world.images(groups), groups))
    assert pooled > share("known", rule, gallery, world.images(groups)) + 0.1


def test_one_individual_under_two_names_is_unsure():
    world = World(5, noise=0.3)
    enrolled = world.gallery(100).enrolled
    enrolled.vectors[4:8] = enrolled.vectors[:4]
    rule = calibrate_rule(gallery := Individuals(enrolled), 0.1)
    split, whole = candidates(gallery, world.images(np.array([0, 2])))
    assert (rule.status(split), {split.best, split.runner_up}, rule.status(whole)) == (
        "unsure",
        {0, 1},
        "known",
    )


@pytest.mark.parametrize("count", [1, 2, 3, 4])
@pytest.mark.parametrize("each", [1, 3])
def test_a_tiny_gallery_names_nobody_that_it_cannot_calibrate_for(count, each):
    world = World(6, noise=0.1)
    rule = calibrate_rule(gallery := world.gallery(count, each), 0.1)
    (found,) = candidates(gallery, world.images(np.array([0])))
    assert (found.best, rule.status(found)) == (0, "known" if count > 2 else "unsure")
    assert rule.caveats


def test_open_set_scores_match_a_plain_loop():
    world = World(7, noise=1.0)
    asked, held = world.rng.integers(40, size=205), np.repeat(np.arange(50), 3)
    query, gallery = world.images(asked), world.images(held)
    found = score(Features(SplitLabels(Labels(asked), Labels(held)), query, gallery)).open_set
    cosines = query @ gallery.T
    as_stranger = np.where(asked[:, None] == held, -1, cosines).max(1)
    assert list(found) == ["0.1", "0.01"]
    for rate, row in found.items():
        threshold = min(each for each in as_stranger if (as_stranger > each).mean() <= float(rate))
        named = (held[cosines.argmax(1)] == asked) & (cosines.max(1) > threshold)
        known = np.mean([named[asked == each].mean() for each in set(asked)])
        unknown = np.mean([(as_stranger[asked == each] <= threshold).mean() for each in set(asked)])
        plain = threshold, named.mean(), known, unknown, np.sqrt(known * unknown)
        assert tuple(row.values()) == pytest.approx(plain, abs=1e-5)
