"""Rank-k, mAP and mINP from the rank of each positive, without sorting the gallery."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from mindreid.errors import RunError, UserError

_BLOCK_SIMILARITIES = 2**25


@dataclass(frozen=True)
class Features:
    """A gallery image is dropped for a query that has both its identity and its view."""

    vectors: np.ndarray  # [N, D], compared by their dot product
    identities: np.ndarray
    views: np.ndarray  # the camera, or where there are none, the image itself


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


def _positive_ranks(query: Features, gallery: Features) -> Iterator[np.ndarray]:
    """For each query with a positive, their ranks from 1. A tie ranks the negative first."""
    by_identity = np.argsort(gallery.identities)
    starts, stops = (
        np.searchsorted(gallery.identities, query.identities, side, by_identity) for side in ("left", "right")
    )
    block = max(1, _BLOCK_SIMILARITIES // max(1, len(gallery.vectors)))
    for first in range(0, len(query.vectors), block):
        for index, similarities in enumerate(query.vectors[first : first + block] @ gallery.vectors.T, first):
            same = by_identity[starts[index] : stops[index]]
            positives = np.sort(similarities[same[gallery.views[same] != query.views[index]]])[::-1]
            if len(positives):
                similarities[same] = -np.inf
                rivals = np.sort(similarities[similarities >= positives[-1]])
                yield len(rivals) - np.searchsorted(rivals, positives) + np.arange(1, len(positives) + 1)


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
