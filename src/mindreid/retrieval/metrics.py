"""Rank-k, mAP and mINP from the rank of each positive, without sorting the gallery."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

import numpy as np

from mindreid.errors import RunError, UserError

_BLOCK_SIMILARITIES = 2**25
_SIDES: tuple[Literal["left", "right"], ...] = ("left", "right")


@dataclass(frozen=True)
class Features:
    vectors: np.ndarray  # [N, D], compared by their dot product
    identities: np.ndarray  # [N]
    views: np.ndarray  # [N, V], such as the camera and the sequence


@dataclass(frozen=True)
class Scores:
    """Fractions, over the queries that have a positive."""

    rank1: float
    rank5: float
    rank10: float
    mAP: float
    mINP: float
    scored_queries: int
    skipped_queries: int


def positives(
    identities: np.ndarray, views: np.ndarray, gallery_identities: np.ndarray, gallery_views: np.ndarray
) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """For each query, the gallery images of its identity, and those of them that share none of its views."""
    order = np.argsort(gallery_identities)
    starts, stops = (np.searchsorted(gallery_identities, identities, side, order) for side in _SIDES)
    for start, stop, view in zip(starts, stops, views, strict=True):
        same = order[start:stop]
        yield same, same[(gallery_views[same] != view).all(1)]


def _positive_ranks(query: Features, gallery: Features) -> Iterator[np.ndarray]:
    """For each query with a positive, their ranks from 1. A tie ranks the negative first."""
    block = max(1, _BLOCK_SIMILARITIES // max(1, len(gallery.vectors)))
    firsts = range(0, len(query.vectors), block)
    rows = (row for first in firsts for row in query.vectors[first : first + block] @ gallery.vectors.T)
    matches = positives(query.identities, query.views, gallery.identities, gallery.views)
    for similarities, (same, found) in zip(rows, matches, strict=True):
        if len(found):
            hits = np.sort(similarities[found])[::-1]
            similarities[same] = -np.inf
            rivals = np.sort(similarities[similarities >= hits[-1]])
            yield len(rivals) - np.searchsorted(rivals, hits) + np.arange(1, len(hits) + 1)


def score(query: Features, gallery: Features) -> Scores:
    if not (np.isfinite(query.vectors).all() and np.isfinite(gallery.vectors).all()):
        raise RunError("The embeddings are not finite, so the model has diverged. Lower optimizer.lr.")
    rows = [
        (ranks[0], np.mean(np.arange(1, len(ranks) + 1) / ranks), len(ranks) / ranks[-1])
        for ranks in _positive_ranks(query, gallery)
    ]
    if not rows:
        raise UserError("No query has a match in the gallery, so nothing can be scored.")
    first, precision, penalty = np.array(rows).T
    rank1, rank5, rank10 = (float(np.mean(first <= k)) for k in (1, 5, 10))
    skipped = len(query.vectors) - len(rows)
    return Scores(rank1, rank5, rank10, float(precision.mean()), float(penalty.mean()), len(rows), skipped)
