"""Means of embeddings: of a group, an identity, a track or a camera."""

import numpy as np

from mindreid.retrieval.similarity import inverse_lengths, squared_lengths

_CAMERA_PRIOR = 50  # rows; the mean of fewer is mostly the individuals that the camera happened to see
_MOST_CAMERA_SHARE = 0.25  # of the variance; a larger offset is an individual that lives at that camera


def unit_rows(vectors: np.ndarray, in_place: bool = False) -> np.ndarray:
    return np.multiply(vectors, inverse_lengths(vectors)[:, None], out=vectors if in_place else None)


def group_means(vectors: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """`groups` counts from 0. A row of the result is one group's mean, and zeros if it has no member."""
    from scipy.sparse import csr_matrix  # SciPy is slow to import

    shares = 1 / np.bincount(groups)[groups].astype(np.float32)
    return np.asarray(csr_matrix((shares, (groups, np.arange(len(groups))))) @ vectors)


def mean_of_groups(vectors: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """This is `group_means` for vectors of any length, each of which counts the same."""
    return group_means(unit_rows(vectors), groups)


def without_camera_offsets(vectors: np.ndarray, cameras: np.ndarray | None) -> np.ndarray:
    """Unit vectors, less what their camera adds to every image."""
    if cameras is None or len((found := np.unique(cameras, return_inverse=True))[0]) < 2:
        return vectors
    counts = np.bincount(numbers := found[1])
    offsets = (centre := vectors.mean(0)) - group_means(vectors, numbers)
    is_camera = squared_lengths(offsets) < _MOST_CAMERA_SHARE * (1 - centre @ centre)
    offsets *= (is_camera * counts / (counts + _CAMERA_PRIOR))[:, None]
    moved = offsets[numbers]
    moved += vectors
    return unit_rows(moved, in_place=True)


def members_of(groups: np.ndarray) -> list[np.ndarray]:
    """This returns the rows of each group, in their order."""
    return np.split(np.argsort(groups, kind="stable"), np.cumsum(np.bincount(groups))[:-1])


def to_own_group(vectors: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """This is each unit vector's mean similarity to the rest of its group, and NaN for one that is alone."""
    similarities = np.full(len(vectors), np.nan)
    for rows in members_of(groups):
        if len(rows) > 1:
            own = vectors[rows]
            similarities[rows] = (own @ own.sum(0) - 1) / (len(rows) - 1)
    return similarities
