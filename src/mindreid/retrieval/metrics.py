"""This module computes CMC, mAP and mINP from each query's outcome, with intervals and chance levels."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from typing_extensions import TypedDict

_RESAMPLES = 2000
_SHORTEST_CMC = 50
_NEGLIGIBLE = 25  # the tail of a distribution is dropped where it has fallen by e to this power
_NAMES = {"rank1": "rank-1", "rank5": "rank-5", "rank10": "rank-10", "mAP": "mAP", "mINP": "mINP"}


class Outcomes(NamedTuple):
    """Each column has a row for each query with a positive, in each draw."""

    first: np.ndarray  # the rank of the first positive, from 1
    ap: np.ndarray  # average precision
    inp: np.ndarray  # inverse negative penalty
    identities: np.ndarray
    cameras: np.ndarray


@dataclass(frozen=True)
class Scores:
    """Scores are fractions, over the queries that have a positive. The counts are of one draw."""

    rank1: float
    rank5: float
    rank10: float
    mAP: float
    mINP: float
    scored_queries: int
    skipped_queries: int
    chance: dict[str, float] | None = field(default=None, compare=False)  # each score of a random ranking

    @classmethod
    def of(
        cls, outcomes: Outcomes, queries: int, draws: int = 1, chance: dict[str, float] | None = None
    ) -> "Scores":
        rank1, rank5, rank10 = (float(np.mean(outcomes.first <= k)) for k in (1, 5, 10))
        ap, inp = float(outcomes.ap.mean()), float(outcomes.inp.mean())
        scored = len(outcomes.first)
        return cls(rank1, rank5, rank10, ap, inp, scored // draws, (queries - scored) // draws, chance)

    def __str__(self) -> str:
        text = "  ".join(f"{name} {getattr(self, key):.2%}" for key, name in _NAMES.items())
        if self.chance:
            text += f"  (by chance: {', '.join(f'{self.chance[key]:.2%}' for key in _NAMES)})"
        return text


class CameraScores(TypedDict):
    queries: int
    rank1: float
    mAP: float


def cmc(outcomes: Outcomes) -> list[float]:
    """Returns the CMC curve from rank 1, at least until it reaches 1."""
    counts = np.bincount(outcomes.first.astype(np.int64), minlength=_SHORTEST_CMC + 1)[1:]
    return (np.cumsum(counts) / len(outcomes.first)).tolist()


def _sums(groups: np.ndarray, outcomes: Outcomes) -> tuple[np.ndarray, np.ndarray]:
    """Returns the groups' names, and [groups, 3]: their queries, rank-1 hits and summed AP."""
    names, group = np.unique(groups, return_inverse=True)
    columns = (np.ones(len(group)), outcomes.first == 1, outcomes.ap)
    return names, np.stack([np.bincount(group, column) for column in columns], 1)


def intervals(outcomes: Outcomes) -> dict[str, tuple[float, float]] | None:
    """Returns 95% bootstrap intervals. It resamples identities, as one identity's queries fail together."""
    names, sums = _sums(outcomes.identities, outcomes)
    if len(names) < 2:
        return None
    generator, count = np.random.RandomState(0), len(names)
    repeats = (np.bincount(generator.randint(count, size=count), minlength=count) for _ in range(_RESAMPLES))
    columns = np.ascontiguousarray(sums.T)
    totals = np.array([(columns * times).sum(1) for times in repeats])
    rank1, ap = np.quantile(totals[:, 1:] / totals[:, :1], [0.025, 0.975], axis=0).T.tolist()
    return {"rank1": tuple(rank1), "mAP": tuple(ap)}


def by_camera(outcomes: Outcomes, draws: int) -> dict[str, CameraScores]:
    """Scores each camera's queries against the whole gallery."""
    names, sums = _sums(outcomes.cameras, outcomes)
    rows = sorted(zip(names.tolist(), sums.tolist(), strict=True), key=lambda row: (len(row[0]), row[0]))
    return {
        name: {"queries": round(queries / draws), "rank1": hits / queries, "mAP": ap / queries}
        for name, (queries, hits, ap) in rows
        if name
    }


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
    """Returns the mean scores of a random ranking.

    Each scored query gives its counts of positives, of negatives, and of the negatives' ranks in the CMC.
    """
    counts = Counter(map(tuple, queries))
    harmonic = np.r_[0, np.cumsum(1 / np.arange(1, max(each[0] + each[1] for each in counts) + 1))]
    rows = [_of_query(positives, negatives, ranks, harmonic) for positives, negatives, ranks in counts]
    means = np.average(np.array(rows), axis=0, weights=list(counts.values())).tolist()
    return dict(zip(("rank1", "rank5", "rank10", "mAP", "mINP"), means, strict=True))
