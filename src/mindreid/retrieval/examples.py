"""This module picks the best, typical and worst queries with their first matches, for a report."""

from typing import cast

import numpy as np

from mindreid.retrieval.labels import Labels
from mindreid.retrieval.neighbours import highest
from mindreid.retrieval.protocols import Matches
from mindreid.retrieval.result import Example
from mindreid.retrieval.similarity import Similarities

_QUERIES, _MATCHES = 4, 10


def _choose(ap: np.ndarray, identities: np.ndarray) -> dict[str, list[int]]:
    """Chooses queries by AP. No query appears twice, nor any identity twice in a group."""
    scored = np.flatnonzero(~np.isnan(ap))
    order = scored[np.argsort(-ap[scored], kind="stable")]
    from_middle = order[np.argsort(np.abs(np.arange(len(order)) - len(order) // 2), kind="stable")]
    groups: dict[str, list[int]] = {}
    taken: set[int] = set()
    for kind, candidates in (("worst", order[::-1]), ("best", order), ("typical", from_middle)):
        chosen: dict[object, int] = {}
        for query in candidates[: max(1, len(order) // 3)].tolist():
            if len(chosen) < _QUERIES and query not in taken:
                chosen.setdefault(identities[query], query)
        groups[kind] = list(chosen.values())
        taken.update(groups[kind])
    return {kind: groups[kind] for kind in ("best", "typical", "worst")}


def examples(
    similarities: Similarities, matches: Matches, ranked: np.ndarray, query: Labels, gallery: Labels
) -> dict[str, list[Example]]:
    """`ranked` is what `rank_queries` returned. The order is the scored one, ties included."""

    def example(index: int, row: np.ndarray) -> Example:
        positives, others = matches(index)
        order, is_right = row.copy(), np.zeros(len(row), bool)
        is_right[positives] = True
        order[others] = -np.inf
        order[positives] = row[positives] - similarities.ties[index]
        shown = [
            gallery.describe(place) | {"similarity": float(row[place]), "right": bool(is_right[place])}
            for place in highest(order, _MATCHES, is_right)
            if order[place] > -np.inf
        ]
        outcome = {"first_rank": int(ranked[index, 0]), "AP": ranked[index, 1], "positives": len(positives)}
        return cast(Example, query.describe(index) | outcome | {"matches": shown})

    groups = _choose(ranked[:, 1], query.identities)
    chosen = [index for group in groups.values() for index in group]
    found = dict(zip(chosen, map(example, chosen, similarities.rows(np.array(chosen, int))), strict=True))
    return {kind: [found[index] for index in group] for kind, group in groups.items()}
