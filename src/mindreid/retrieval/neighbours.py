"""This module finds each query's nearest images, without sorting the whole gallery."""

from typing import Any, NamedTuple

import numpy as np

from mindreid.retrieval.features import Side
from mindreid.retrieval.similarity import TIE, Similarity, map_rows

_FOLDS = 32


def highest(row: np.ndarray, count: int, tie_order: np.ndarray | None = None) -> np.ndarray:
    """Returns where the `count` highest values are, best first. Ties follow `tie_order` or their place."""
    width = len(row) // _FOLDS
    if width >= count:
        # At least `count` values reach the count-th highest of the groups' maxima, and few more do.
        maxima = row[: width * _FOLDS].reshape(_FOLDS, width).max(0)
        places = np.flatnonzero(row >= np.partition(maxima, -count)[-count])
    else:
        places = np.arange(len(row))
    return places[np.lexsort((places if tie_order is None else tie_order[places], -row[places]))[:count]]


class Neighbours(NamedTuple):
    places: np.ndarray  # [N, k], nearest first, starting with the image itself
    similarities: np.ndarray  # [N, k]
    lowest: np.ndarray  # [N]: the similarity to the farthest image


def neighbours(among: Similarity, count: int) -> Neighbours:
    """Searches within one set. Files are often in order of identity, so a shuffle breaks ties."""
    shuffle = np.random.RandomState(0).permutation(among.shape[0])

    def nearest(image: int, row: np.ndarray) -> tuple[np.ndarray, np.ndarray, float]:
        lowest, row[image] = row.min(), 1
        places = highest(row, count, shuffle)
        if np.count_nonzero(row[places] >= 1 - 2 * TIE) > 1:  # copies, which only rounding tells apart
            np.minimum(row, 1 - 2 * TIE, out=row)
            row[image] = 1
            places = highest(row, count, shuffle)
        return places, row[places], lowest

    return Neighbours(*map(np.array, zip(*map_rows(among, nearest, "Finding neighbours"), strict=True)))


def search(query: Side, gallery: Side, count: int, threshold: float | None = None) -> list[dict[str, Any]]:
    """Returns each query's matches for JSON. Without a threshold, `match` and `above_threshold` are None."""

    def nearest(index: int, row: np.ndarray) -> dict[str, Any]:
        matches = [
            gallery.labels.describe(place)
            | {
                "rank": rank,
                "similarity": min(1.0, float(row[place])),
                "match": None if threshold is None else bool(row[place] >= np.float32(threshold)),
            }
            for rank, place in enumerate(highest(row, count), 1)
        ]
        above = None if threshold is None else np.count_nonzero(row >= np.float32(threshold))
        return query.labels.describe(index) | {"above_threshold": above, "matches": matches}

    return map_rows(Similarity(query.vectors, gallery.vectors), nearest, "Searching")
