"""Losses, one Cell a file. Each computes in float32, in graph and PyNative mode alike.

A file registers its loss at its end, and `config/learning.py` holds its `NAME_weight` and its other keys.
"""

from mindreid.losses.centre import CentreLoss
from mindreid.losses.circle import CircleLoss
from mindreid.losses.cosine_pairs import CosinePairLoss
from mindreid.losses.cross_entropy import CrossEntropy
from mindreid.losses.margins import Margin
from mindreid.losses.triplet import BatchHardTriplet
from mindreid.losses.weighted_triplet import WeightedTriplet

__all__ = [
    "BatchHardTriplet",
    "CentreLoss",
    "CircleLoss",
    "CosinePairLoss",
    "CrossEntropy",
    "Margin",
    "WeightedTriplet",
]
