"""Calibration finds the similarity above which two images count as one individual."""

import numpy as np

from mindreid.errors import RunError, UserError
from mindreid.retrieval.features import Features
from mindreid.retrieval.labels import SplitLabels
from mindreid.retrieval.protocols import Matches, Protocol
from mindreid.retrieval.scoring import rank

_FEWEST_FALSE_MATCHES = 10  # with fewer, the threshold rests on one or two odd pairs


def _every_pair(split: SplitLabels) -> Protocol:
    """Drawn galleries would count some pairs ten times, and others never."""
    return Protocol(split, "no-cameras" if split.protocol == "no-cameras" else "standard")


def require_enough_pairs(split: SplitLabels, rate: float) -> None:
    protocol = _every_pair(split)
    matches = Matches(protocol, protocol.trials[0])
    pairs = len(matches) * len(matches.identities) - matches.most_positives
    pairs //= 2 if split.gallery is None else 1  # each is seen from both ends
    if rate * pairs < _FEWEST_FALSE_MATCHES:
        needed = round(_FEWEST_FALSE_MATCHES / rate)
        mend = "Add identities"
        if pairs > 2 * _FEWEST_FALSE_MATCHES:
            mend += f", or pass --false_match_rate {1.05 * _FEWEST_FALSE_MATCHES / pairs:.2g}"
        raise UserError(
            f"A false-match rate of {rate:g} takes {needed:,} pairs of different identities to measure, "
            f"and the data has {pairs:,}. {mend}."
        )


def calibrate(features: Features, rate: float) -> tuple[float, float]:
    """Returns the lowest cosine whose false-match rate is at most `rate`, and its true-match rate."""
    require_enough_pairs(features.split, rate)
    pairs = rank(features, _every_pair(features.split)).pairs
    thresholds = pairs.thresholds(np.array([rate]))
    accepted = float(pairs.true_match_rates(thresholds)[0])
    if accepted <= rate:
        raise RunError(
            f"At a false-match rate of {rate:g}, a threshold would accept {accepted:.2%} of the matching "
            "pairs, which is no better than chance, so none was stored. "
            "Train the model further, or pass a higher --false_match_rate."
        )
    return float(thresholds[0]), accepted
