"""The scores that ranking the gallery at random would get, on average."""

from collections import Counter
from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

_NEGLIGIBLE = 25  # the tail of a distribution is dropped where it has fallen by e to this power


def _of_query(positives: int, negatives: int, wrong_ranks: int, harmonic: np.ndarray) -> ArrayLike:
    """The negatives fill `wrong_ranks` ranks. If those are identities, this takes them as equal in size."""
    total = positives + negatives
    passed = np.minimum(np.arange(10), wrong_ranks) * negatives / max(wrong_ranks, 1)
    hits = 1 - np.cumprod((negatives - passed) / (total - passed))
    average_precision = (
        harmonic[total] + (positives - 1) / max(total - 1, 1) * (total - harmonic[total])
    ) / total
    # The chance that the last positive has each rank, from the last one up.
    ranks = np.arange(total, max(positives - 1, total - _NEGLIGIBLE * total // positives), -1)
    chances = np.cumprod(np.r_[positives / total, (ranks[:-1] - positives) / (ranks[:-1] - 1)])
    return [hits[0], hits[4], hits[9], average_precision, (chances * positives / ranks).sum()]


def chance_scores(queries: Iterable[Iterable[int]]) -> dict[str, float]:
    """From each scored query's counts of positives, of negatives, and of the negatives' ranks in the CMC."""
    counts = Counter(map(tuple, queries))
    harmonic = np.r_[0, np.cumsum(1 / np.arange(1, max(each[0] + each[1] for each in counts) + 1))]
    rows = [_of_query(positives, negatives, ranks, harmonic) for positives, negatives, ranks in counts]
    means = np.average(np.array(rows), axis=0, weights=list(counts.values())).tolist()
    return dict(zip(("rank1", "rank5", "rank10", "mAP", "mINP"), means, strict=True))
