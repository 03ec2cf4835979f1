"""Finds the images of one set that are the same picture: the same bytes, or saved again."""

import numpy as np

from mindreid.data.hashing import distances
from mindreid.data.leaks import Examined
from mindreid.data.likeness import are_copies, confirmed

_MOST_BITS = 64  # where the pixels then decide
_BLOCK = 2048


def _nearest_earlier(hashes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    rows, gaps = np.zeros(len(hashes), int), np.full(len(hashes), np.inf)
    for start in range(0, len(hashes), _BLOCK):
        later = slice(start, start + _BLOCK)
        for first in range(0, start + 1, _BLOCK):
            table = distances(hashes[later], hashes[first : first + _BLOCK])
            if first == start:
                table[np.triu_indices(len(table))] = np.inf
            rows[later] = np.where(table.min(1) < gaps[later], first + table.argmin(1), rows[later])
            gaps[later] = np.minimum(gaps[later], table.min(1))
    return rows, gaps


def find_copies(images: Examined) -> list[tuple[int, int]]:
    """This returns each copy's row, with the row of the first of that picture."""
    _, firsts, same = np.unique(images.image_hashes, return_index=True, return_inverse=True)
    originals, hashes = firsts[same], images.perceptual_hashes
    rows = np.flatnonzero((originals == np.arange(len(originals))) & hashes.any(1))
    nearest, gaps = _nearest_earlier(hashes[rows])
    pairs = list(
        zip(rows[gaps <= _MOST_BITS].tolist(), rows[nearest[gaps <= _MOST_BITS]].tolist(), strict=True)
    )
    for copy, earlier in confirmed(images.dataset.crops(images.samples), pairs, are_copies):
        originals[copy] = originals[earlier]
    return [(row, int(originals[first])) for row, first in enumerate(originals.tolist()) if first != row]
