"""This module computes the ROC, thresholds and histograms from the pairs' similarities, in bounded memory."""

import math
from collections.abc import Sequence
from functools import cached_property
from threading import Lock
from typing import Any

import numpy as np

from mindreid.retrieval.similarity import TIE

_KEPT = 2**20
_BINS = 60
_REPORTED_RATES = (1e-2, 1e-3, 1e-4, 1e-5, 1e-6)


def _stride(count: int) -> int:
    return max(1, count // _KEPT)


class Pairs:
    """Keeps the highest million negatives, which decide low rates exactly, and a sample of each kind."""

    def __init__(self, most_positives: int, most_negatives: int) -> None:
        self._strides = _stride(most_positives), _stride(most_negatives)
        self._samples: tuple[list[np.ndarray], ...] = ([], [])
        self._highest: list[np.ndarray] = []
        self._held, self._floor, self._lock = 0, np.float32(-np.inf), Lock()
        self.positives = self.negatives = 0

    def add(self, query: int, positives: np.ndarray, row: np.ndarray, negatives: int) -> None:
        """`row` is minus infinity where it is not a negative. Several threads may call this."""
        high = row[np.flatnonzero(row > self._floor)]
        for sample, values, stride in zip(self._samples, (positives, row), self._strides, strict=True):
            sample.append(values[query * 2654435761 % (2**32 - 5) % stride :: stride].copy())
        with self._lock:
            self.positives += len(positives)
            self.negatives += negatives
            self._highest.append(high)
            self._held += len(high)
            if self._held > 2 * _KEPT:
                kept = np.partition(np.concatenate(self._highest), -_KEPT)[-_KEPT:].copy()
                self._highest, self._held, self._floor = [kept], _KEPT, kept[0]

    @cached_property
    def _values(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        positives, negatives, highest = (np.concatenate(parts) for parts in (*self._samples, self._highest))
        return positives, negatives[negatives > -np.inf], highest

    def thresholds(self, rates: np.ndarray) -> np.ndarray:
        """Returns, for each false-match rate below 1, the lowest similarity that keeps to that rate."""
        _, sample, highest = self._values
        allowed = np.floor(rates * self.negatives + 1e-9).astype(np.int64)
        is_exact = allowed < (min(_KEPT, len(highest)) if self.negatives > _KEPT else self.negatives)
        found = np.empty(len(rates), np.float32)
        for values, places, chosen in (
            (highest, allowed, is_exact),
            (sample, (rates * len(sample)).astype(np.int64), ~is_exact),
        ):
            if chosen.any():
                found[chosen] = np.sort(values)[-1 - places[chosen]]
        return found + np.float32(TIE)

    def true_match_rates(self, thresholds: np.ndarray) -> np.ndarray:
        positives = np.sort(self._values[0])
        return 1 - np.searchsorted(positives, thresholds) / len(positives)

    def summary(self, wanted: Sequence[float] | None = None) -> dict[str, Any]:
        """Returns the curves for JSON. It leaves out the rates that are below one pair."""
        if not self.negatives:
            return {"tpr_at_fpr": {}, "roc": None, "similarities": None}
        decades = min(7, math.log10(self.negatives))
        curve = {float(f"{10 ** (-tenths / 10):.3g}") for tenths in range(1, int(decades * 10) + 1)}
        given = [rate for rate in wanted or _REPORTED_RATES if rate * self.negatives >= 1 - 1e-9]
        rates = np.array(sorted(curve.union(given)))
        found = dict(zip(rates.tolist(), self.true_match_rates(self.thresholds(rates)).tolist(), strict=True))
        positives, negatives, _ = self._values
        ends = [float(end(values)) for values in (positives, negatives) for end in (np.min, np.max)]
        edges = np.linspace(min(ends) - 1e-4, max(ends) + 1e-4, _BINS + 1)
        return {
            "tpr_at_fpr": {f"{rate:g}": found[rate] for rate in given},
            "roc": {"fpr": [*found, 1.0], "tpr": [*found.values(), 1.0]},
            "similarities": {
                "same_pairs": self.positives,
                "different_pairs": self.negatives,
                "edges": edges.tolist(),
                "same": (np.histogram(positives, edges)[0] / len(positives)).tolist(),
                "different": (np.histogram(negatives, edges)[0] / len(negatives)).tolist(),
            },
        }
