"""Finds the labels that the embeddings disagree with. Every score runs from 0, borderline, to 1, plain."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from mindreid.retrieval.neighbours import neighbours
from mindreid.retrieval.pooling import group_means, unit_rows, without_camera_offsets
from mindreid.retrieval.similarity import Similarity, map_rows, squared_lengths

# These count robust standard deviations.
_OUTLIER_SPREADS = 4.0  # below the usual similarity of an image to its identity
_FITS_SPREADS = 6.0  # and further below, the nearest other identity is no suggestion
_MARGIN_SPREADS = 1.5  # above the usual lead of another identity over an image's own

_SAME_FROM = 0.7  # of the way from two strangers' similarity to that within an identity
_CROWD, _CROWD_FROM = 5, 0.4  # a name that is like the next few names too is less surely any of them
_PRIOR = 0.3  # pairs of the usual similarity, which steady an identity of few images
_ROWS_AT_ONCE = 8192


class Suspect(NamedTuple):
    finding: str  # wrong_label, outlier or same_individual
    score: float
    identity: int
    row: int | None = None  # the image's, unless it is about two names
    suggestion: int | None = None  # another identity


def _middle_and_spread(values: np.ndarray) -> tuple[float, float]:
    """The suspects themselves barely move these. The spread is a standard deviation, for normal values."""
    middle = float(np.median(values))
    return middle, max(1.4826 * float(np.median(np.abs(values - middle))), 0.01)


class _Fit:
    """Each image's cosine to its own identity's mean, and to the nearest other. Only `trusted` rows count."""

    def __init__(
        self, vectors: np.ndarray, identities: np.ndarray, sightings: np.ndarray, trusted: np.ndarray
    ) -> None:
        kept = vectors * trusted[:, None]
        sums, left_out = (
            group_means(kept, each) * np.bincount(each).astype(np.float32)[:, None]
            for each in (identities, sightings)
        )
        counts = np.bincount(identities, trusted)
        self.has_own = counts[identities] > np.bincount(sightings, trusted)[sightings]
        self.means, self.counts = (sums / counts.clip(1)[:, None]).astype(np.float32), counts
        self.own = np.empty(len(vectors))
        for first in range(0, len(vectors), _ROWS_AT_ONCE):
            rows = slice(first, first + _ROWS_AT_ONCE)
            rest = unit_rows(sums[identities[rows]] - left_out[sightings[rows]])
            self.own[rows] = np.einsum("ij,ij->i", vectors[rows], rest)

        def nearest(image: int, row: np.ndarray) -> tuple[int, float]:
            row[identities[image]] = -2
            return (best := int(row.argmax())), row[best]

        found = map_rows(Similarity(vectors, sums), nearest, "Checking labels")
        self.nearest, self.other = map(np.array, zip(*found, strict=True))


def _stranger(means: np.ndarray) -> float:
    """The usual similarity of two identities. The lower quartile holds even among three names for two."""
    some = means[:: -(-len(means) // 500)]
    return float(np.quantile((some @ some.T)[np.triu_indices(len(some), 1)], 0.25)) if len(means) > 2 else 0.0


def _same_individuals(fit: _Fit) -> Iterator[Suspect]:
    """Two names' images are as alike across the names as within each."""
    means, counts = fit.means, fit.counts
    if len(means) < 2 or counts.max() < 2:
        return
    within = (squared_lengths(means) * counts - 1) / (counts - 1).clip(1)  # the mean over pairs of images
    usual, stranger = float(np.median(within[counts > 1])), _stranger(means)
    within = (within * (counts - 1) + _PRIOR * usual) / (counts - 1 + _PRIOR)
    places = neighbours(Similarity(means, means), _CROWD + 2).places[:, 1:]
    across = np.stack([np.einsum("ij,ij->i", means, means[column]) for column in places.T], 1)
    likeness = (across - stranger) / ((within[:, None] + within[places]) / 2 - stranger).clip(1e-3)
    crowds = (np.sort(likeness, 1)[:, :-1].sum(1) / _CROWD - _CROWD_FROM).clip(0)
    leads = likeness - (crowds[:, None] + crowds[places]) / 4 - _SAME_FROM
    pairs = {
        tuple(sorted((one, int(places[one, at])))): leads[one, at]
        for one, at in np.argwhere(leads > 0).tolist()
    }
    for (one, other), lead in pairs.items():
        yield Suspect("same_individual", float(np.tanh(lead / (1 - _SAME_FROM))), one, None, other)


def _misfits(fit: _Fit, identities: np.ndarray) -> Iterator[Suspect]:
    if not fit.has_own.any():
        return
    usual, spread = _middle_and_spread(fit.own[fit.has_own])
    reach = max(usual - _stranger(unit_rows(fit.means)), spread)
    margins = fit.other - fit.own
    middle, margin_spread = _middle_and_spread(margins[fit.has_own])
    least_margin = max(0.0, middle + _MARGIN_SPREADS * margin_spread)
    is_wrong = (margins > least_margin) & (fit.other > usual - _FITS_SPREADS * spread)
    edge = usual - max(_OUTLIER_SPREADS * spread, reach / 2)
    for row in np.flatnonzero(fit.has_own & (is_wrong | (fit.own < edge))).tolist():
        if is_wrong[row]:
            score = np.tanh(2 * (margins[row] - least_margin) / reach)
            yield Suspect("wrong_label", float(score), int(identities[row]), row, int(fit.nearest[row]))
        else:
            yield Suspect("outlier", float(np.tanh((edge - fit.own[row]) / reach)), int(identities[row]), row)


def audit_vectors(
    vectors: np.ndarray,
    identities: np.ndarray,
    sightings: np.ndarray | None = None,
    cameras: np.ndarray | None = None,
) -> list[Suspect]:
    """The most suspect come first. `identities` and `sightings` are numbers that count from 0, without gaps.

    The images of one sighting have one identity. They do not vouch for each other, as their label is one act.
    """
    vectors = without_camera_offsets(unit_rows(vectors), cameras)
    sightings = np.arange(len(vectors)) if sightings is None else sightings
    fit = _Fit(vectors, identities, sightings, np.ones(len(vectors), bool))
    trusted = np.ones(len(vectors), bool)
    trusted[[each.row for each in _misfits(fit, identities) if each.score > 0.5]] = False
    trusted |= np.bincount(identities, trusted)[identities] < 2
    fit = _Fit(vectors, identities, sightings, trusted)
    pairs = list(_same_individuals(fit))
    # An image that leans to its individual's other name is no further finding.
    twins = {frozenset((each.identity, each.suggestion)) for each in pairs}
    misfits = [
        each
        for each in _misfits(fit, identities)
        if each.score > 0.5 or frozenset((each.identity, each.suggestion)) not in twins
    ]
    return sorted(pairs + misfits, key=lambda each: -each.score)
