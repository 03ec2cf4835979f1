"""Average linkage on a sparse graph, in memory that follows the number of edges."""

import numpy as np
from scipy.sparse import coo_matrix, csr_matrix, spmatrix, triu


def sharing(items: np.ndarray, frames: np.ndarray, count: int) -> csr_matrix:
    """Of `count` items, `items[i]` is seen in `frames[i]`. Those that share a frame cannot be one individual.

    They get a similarity of minus infinity. Added to other similarities, it keeps them out of one group.
    """
    frames = np.unique(frames, return_inverse=True)[1]
    seen = csr_matrix((np.ones(len(items), np.float32), (items, frames)), (count, max(1, len(frames))))
    pairs = triu(seen @ seen.T, 1, "csr")
    return (pairs + pairs.T) * np.float32(-np.inf)


def _best_for_both(first: np.ndarray, second: np.ndarray, values: np.ndarray, count: int) -> np.ndarray:
    """Which edges are the best of both their ends. Ties go by chance, or copies would merge one a round."""
    noise = np.random.RandomState(0).random_sample(len(values))
    values, best = values + 1e-9 * noise, np.full(count, -np.inf)
    np.maximum.at(best, first, values)
    np.maximum.at(best, second, values)
    edges = np.flatnonzero((values == best[first]) & (values == best[second]))
    ends = np.stack([first[edges], second[edges]], 1).ravel()
    is_first_use = np.zeros(len(ends), bool)
    is_first_use[np.unique(ends, return_index=True)[1]] = True
    return edges[is_first_use.reshape(-1, 2).all(1)]


def average_linkage(similarities: spmatrix, cut: float) -> np.ndarray:
    """A group's number for each item. Groups merge while the mean similarity between them is above `cut`.

    Only the upper triangle is read, and an absent entry is 0. Each round merges all mutual nearest
    neighbours, which gives the same groups as merging the best pair each time.
    """
    sums = triu(similarities, 1, "coo")
    count = sums.shape[0]
    groups, sizes = np.arange(count), np.ones(count, np.float32)
    while True:
        first, second = sums.row, sums.col
        means = sums.data / (sizes[first] * sizes[second])
        above = np.flatnonzero(means > cut)
        if not len(above):
            return np.unique(groups, return_inverse=True)[1]
        merged = above[_best_for_both(first[above], second[above], means[above], count)]
        into = np.arange(count, dtype=first.dtype)
        into[second[merged]] = first[merged]
        sizes[first[merged]] += sizes[second[merged]]
        groups = into[groups]
        # A mean cannot pass its largest part, so a group with no edge above the cut is final.
        is_open = np.zeros(count, bool)
        is_open[first[above]] = is_open[second[above]] = True
        kept = is_open[first] & is_open[second] & (into[first] != into[second])
        first, second = into[first[kept]], into[second[kept]]
        ends = np.minimum(first, second), np.maximum(first, second)
        sums = coo_matrix((sums.data[kept], ends), sums.shape).tocsr().tocoo()
