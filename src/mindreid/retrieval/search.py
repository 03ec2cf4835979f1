"""Each query's nearest gallery images."""

from typing import Any

import numpy as np

from mindreid.retrieval.neighbours import highest
from mindreid.retrieval.sides import Side
from mindreid.retrieval.similarity import Similarity, map_rows


def search(query: Side, gallery: Side, count: int, threshold: float | None = None) -> list[dict[str, Any]]:
    """For JSON. Without a threshold, `match` and `above_threshold` are None."""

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
