"""Open-set scores tell how often a query is named rightly, when strangers must be turned away.

Each query counts twice: as it is, and as a stranger to the gallery without its own identity.
"""

import numpy as np
from typing_extensions import TypedDict

from mindreid.retrieval.metrics import Outcomes

FALSE_ALARM_RATES = (0.1, 0.01)


class OpenSetScores(TypedDict):
    """DIR is the detection and identification rate. AnimalCLEF's measures weigh individuals alike."""

    threshold: float  # a nearest image above it gives its name
    DIR: float
    BAKS: float  # balanced accuracy on known samples
    BAUS: float  # and on unknown ones
    geometric_mean: float


def open_set_scores(outcomes: Outcomes, best: np.ndarray, trials: int) -> dict[str, OpenSetScores]:
    """`best` has each query's similarity to its best positive, and to its best negative.

    A rate is left out if the queries are too few for it to allow one false alarm.
    """
    best_positive, best_negative = best.T
    individuals = np.unique(outcomes.identities, return_inverse=True)[1]
    weights, descending = 1 / np.bincount(individuals)[individuals], np.sort(best_negative)[::-1]
    scores = {}
    for rate in FALSE_ALARM_RATES:
        allowed = int(rate * len(descending))
        if allowed >= trials and np.isfinite(threshold := float(descending[allowed])):
            is_named = (outcomes.first == 1) & (best_positive > threshold)
            known = float(np.average(is_named, weights=weights))
            unknown = float(np.average(best_negative <= threshold, weights=weights))
            scores[f"{rate:g}"] = OpenSetScores(
                threshold=threshold,
                DIR=float(is_named.mean()),
                BAKS=known,
                BAUS=unknown,
                geometric_mean=(known * unknown) ** 0.5,
            )
    return scores
