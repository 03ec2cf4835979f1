"""The rule that calls a query known, new or unsure is calibrated on the gallery itself.

A gallery image, scored against all individuals but its own, stands for a stranger. Scored against its own
individual's other sightings too, it stands for a known individual.
"""

import math
from dataclasses import dataclass, replace
from itertools import compress
from typing import Literal

import numpy as np

from mindreid.retrieval.individuals import Candidates, Individuals
from mindreid.retrieval.pooling import unit_rows
from mindreid.retrieval.similarity import TIE

Status = Literal["known", "new", "unsure"]

FEWEST_INDIVIDUALS = 3
MISS_RATE = 0.1  # the share of known individuals' images that may be called new

# Training pushes its individuals apart, so their images are less like each other than a stranger's are.
# On cow faces, they reached a score a fifth as often as real strangers did.
_TRAINED_RARITY = 5
_ENOUGH_UNTRAINED = 20  # individuals, to calibrate on them alone
_TIE_SPREADS = 0.25  # a lead over the runner-up below this many of the strangers' deviations is a tie

_PROBES_OF_ONE, _MOST_PROBES = 20, 4000
_PAIRS_COMPARED = 3 * 10**8  # a large gallery gets fewer probes,
_ALARMS_WANTED = 30  # but enough for this many to pass the threshold
_FEWEST_ALARMS = 3  # with fewer, the tail is extrapolated
_WEAK = 0.5
_MANY_INDIVIDUALS = 100


@dataclass(frozen=True)
class Rule:
    false_alarm_rate: float
    threshold: float = math.inf  # a score above it is named,
    least_lead: float = 0  # if its similarity is this far above the runner-up's
    new_below: float = -math.inf
    expected_named: float | None = None  # the share of known individuals' images that get the right name
    caveats: tuple[str, ...] = ()

    def status(self, found: Candidates) -> Status:
        if found.score > self.threshold:
            return "known" if found.similarity - found.runner_up_similarity > self.least_lead else "unsure"
        return "new" if found.score < self.new_below else "unsure"

    def doubt(self, found: Candidates) -> float:
        """This orders the queries of one status: the nearer to another status, the higher."""
        if self.status(found) == "known":
            lead = found.similarity - found.runner_up_similarity
            return -min(found.score - self.threshold, lead - self.least_lead)
        return found.score

    def __str__(self) -> str:
        if self.threshold == math.inf:
            return "No query can be named."
        text = f"About {100 * self.false_alarm_rate:g}% of strangers will be given a name."
        if self.expected_named is not None:
            text += (
                f" Expect about {self.expected_named:.0%} of known individuals' images to be named rightly."
            )
        return text


def exceeded_by(scores: np.ndarray, rate: float) -> float:
    """This is the value that a further score exceeds with the chance `rate`."""
    ordered = np.sort(scores)[::-1]
    count = len(ordered)
    if (place := int(rate * (count + 1))) >= _FEWEST_ALARMS:
        return float(ordered[min(place, count) - 1])
    tail = min(max(count // 10, _FEWEST_ALARMS), count - 1)  # which is taken to fall exponentially
    # Its scale is only an estimate, and allowing for that turns a logarithm into this power.
    reach = ((tail + 1) / (count + 1) / rate) ** (1 / max(tail, 1)) - 1
    return float(ordered[tail] + reach * (ordered[:tail] - ordered[tail]).sum())


def _probes(gallery: Individuals, rate: float, trained: bool) -> np.ndarray:
    """The probes are one image of each sighting, spread evenly over the trained or the other individuals."""
    images = np.random.RandomState(0).permutation(gallery.sightings)
    images = images[gallery.trained[gallery.enrolled.individuals[images]] == trained]
    owners = gallery.enrolled.individuals[images]
    order, turns = np.argsort(owners, kind="stable"), np.empty(len(images), int)
    turns[order] = np.arange(len(images)) - np.searchsorted(owners[order], owners[order])
    affordable = min(_MOST_PROBES, _PAIRS_COMPARED // len(gallery.enrolled.vectors))
    wanted = max(affordable, round(min(_ALARMS_WANTED / rate, 5 * _MOST_PROBES)))
    return images[np.argsort(turns, kind="stable")[: min(wanted, np.count_nonzero(turns < _PROBES_OF_ONE))]]


def _scores_unless_tied(found: list[Candidates], least_lead: float) -> np.ndarray:
    scores, leads = np.array([(each.score, each.similarity - each.runner_up_similarity) for each in found]).T
    return np.where(leads > least_lead, scores, scores.min())


def _threshold(strangers: list[Candidates], is_trained: np.ndarray, rate: float) -> tuple[float, float]:
    least_lead = max(_TIE_SPREADS * float(np.std([each.score for each in strangers])), 2 * TIE)
    scores = _scores_unless_tied(strangers, least_lead)
    if is_trained.any():
        trained = scores[is_trained]
        scores[is_trained] += exceeded_by(trained, rate / _TRAINED_RARITY) - exceeded_by(trained, rate)
    return exceeded_by(scores, rate) + TIE, least_lead


def _rate_caveats(rate: float, owners: np.ndarray, is_trained: np.ndarray) -> list[str]:
    caveats = []
    if is_trained.any():
        caveats.append(
            "The model trained on most of these individuals, so the threshold has an allowance for that. "
            "For a measured rate, give images of other individuals as --strangers."
            if is_trained.mean() > 0.5
            else "The model trained on some of these individuals, so the threshold has an allowance for that."
        )
    if (count := len(np.unique(owners))) < max(_MANY_INDIVIDUALS, _FEWEST_ALARMS / rate):
        highest = min(1, rate + 2 * math.sqrt(rate * (1 - rate) / count))
        caveats.append(f"The rate rests on {count:,} individuals, so it may be as high as {highest:.1%}.")
    return caveats


def _with_known(rule: Rule, known: list[Candidates], owners: np.ndarray, is_trusted: np.ndarray) -> Rule:
    """Each individual counts once in the share that is named, however many probes it has."""
    is_right = [
        each.best == owner and rule.status(each) == "known" for each, owner in zip(known, owners, strict=True)
    ]
    named = np.average(is_right, weights=1 / np.bincount(owners)[owners])
    scores = np.array([each.score for each in known])
    new_below = -exceeded_by(-scores[is_trusted] if is_trusted.any() else -scores, MISS_RATE)
    return replace(rule, new_below=new_below, expected_named=float(named))


def _naming_caveats(named: float | None, has_trained: bool) -> list[str]:
    if named is None:
        return ["No individual has two sightings, so the share that will be named is unknown."]
    if named < _WEAK:
        return [
            "This model is too weak to trust on this gallery: it fails to name most known individuals. "
            "Check each name by eye. More images of each individual, or a better model, will help."
        ]
    return ["New images will be named less often than those that the model trained on."] * has_trained


def calibrate_rule(gallery: Individuals, rate: float, strangers: np.ndarray | None = None) -> Rule:
    """`strangers` are embeddings of individuals outside the gallery. They then set the threshold."""
    if len(gallery) < (FEWEST_INDIVIDUALS if strangers is None else 1):
        caveat = (
            f"A gallery needs {FEWEST_INDIVIDUALS} individuals to show how a stranger scores. "
            "Add more, or give images of other individuals as --strangers."
        )
        return Rule(rate, caveats=(caveat,))
    has_untrained = np.count_nonzero(~gallery.trained) >= _ENOUGH_UNTRAINED
    trained_rate = rate if has_untrained else rate / _TRAINED_RARITY
    probes = np.r_[_probes(gallery, rate, trained=False), _probes(gallery, trained_rate, trained=True)]
    owners = gallery.enrolled.individuals[probes]
    is_trained = gallery.trained[owners]
    is_trusted = ~(is_trained & has_untrained)

    def as_stranger_and_known(probe: int, row: np.ndarray) -> tuple[Candidates | None, Candidates | None]:
        similarities, own = gallery.similarities(row), gallery.own_similarity(probes[probe], row)
        similarities[owners[probe]] = -np.inf
        stranger = Candidates.of(similarities) if strangers is None else None
        similarities[owners[probe]] = own or 0
        return stranger, None if own is None else Candidates.of(similarities)

    vectors = unit_rows(gallery.enrolled.vectors[probes])
    probed = gallery.map_queries(vectors, as_stranger_and_known, "Calibrating")
    if strangers is None:
        outside = [each for each, _ in compress(probed, is_trusted) if each]
        caveats = _rate_caveats(rate, owners[is_trusted], is_trained[is_trusted])
        threshold, least_lead = _threshold(outside, is_trained[is_trusted], rate)
    else:
        outside = gallery.map_queries(
            unit_rows(strangers), lambda _, row: Candidates.of(gallery.similarities(row)), "Calibrating"
        )
        caveats = [f"The rate is measured on the {len(outside):,} images of strangers that were given."]
        threshold, least_lead = _threshold(outside, np.zeros(len(outside), bool), rate)

    rule = Rule(rate, threshold, least_lead, float(np.median([each.score for each in outside])))
    known = {probe: each for probe, (_, each) in enumerate(probed) if each}
    if known:
        rows = list(known)
        rule = _with_known(rule, list(known.values()), owners[rows], is_trusted[rows])
    return replace(rule, caveats=(*caveats, *_naming_caveats(rule.expected_named, bool(is_trained.any()))))
