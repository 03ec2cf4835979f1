"""Losses, one Cell a file. Each computes in float32, in graph and PyNative mode alike."""

from mindreid.losses.cross_entropy import CrossEntropy
from mindreid.losses.triplet import BatchHardTriplet

__all__ = ["BatchHardTriplet", "CrossEntropy"]
