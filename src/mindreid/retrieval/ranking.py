"""This module ranks each positive by counting the negatives above it, without sorting the gallery."""

import numpy as np

from mindreid.retrieval.pairs import Pairs
from mindreid.retrieval.protocols import Matches
from mindreid.retrieval.similarity import Similarities, map_rows

_SIMD = np.show_config("dicts").get("SIMD Extensions", {})  # type: ignore[call-arg, func-returns-value, attr-defined]
# Costs in comparisons: of sorting a value, which NumPy does far faster with AVX-512, and of a call.
_SORT_COST = 40 if "AVX512_SKX" in _SIMD.get("found", ()) else 400
_CALL_COST = 15_000


def count_at_least(values: np.ndarray, floors: np.ndarray) -> np.ndarray:
    """Counts the values that reach each descending floor, by passes until sorting is cheaper."""
    counts = np.empty(len(floors), np.int64)
    for at in reversed(range(len(floors))):
        above = values >= floors[at]
        counts[at] = count = np.count_nonzero(above)
        if count * _SORT_COST < at * (len(values) + _CALL_COST):
            rest = np.sort(values if 2 * count > len(values) else values.compress(above))
            counts[:at] = len(rest) - np.searchsorted(rest, floors[:at])
            break
    return counts


def rank_queries(similarities: Similarities, matches: Matches, pairs: Pairs, by_identity: bool) -> np.ndarray:
    """Returns [queries, 8], with NaN for a query without a positive. A tie goes to the negative.

    The columns are the first positive's rank, AP and INP, and then the counts that `chance_scores` takes.
    The last two are the similarities of the best positive and of the best negative.
    """
    wrong_identities = len(np.unique(matches.identities)) - 1 if by_identity else len(matches.identities)

    def rank(query: int, row: np.ndarray) -> tuple[float, ...]:
        positives, others = matches(query)
        hits = np.sort(row[positives])[::-1]
        row[others] = -np.inf
        pairs.add(query, hits, row, len(row) - len(others))
        if not len(hits):
            return (np.nan,) * 8
        floors, found = hits - similarities.ties[query], np.arange(1, len(hits) + 1)
        ranks = count_at_least(row, floors) + found
        first = 1 + len(np.unique(matches.identities[row >= floors[0]])) if by_identity else ranks[0]
        counts = len(hits), (negatives := len(row) - len(others)), min(negatives, wrong_identities)
        return first, (found / ranks).sum() / len(hits), len(hits) / ranks[-1], *counts, hits[0], row.max()

    return np.array(map_rows(similarities, rank, "Ranking"), np.float64).reshape(-1, 8)
