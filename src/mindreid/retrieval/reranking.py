"""This module does query expansion and k-reciprocal re-ranking, on sparse matrices."""

from collections.abc import Iterator

import numpy as np
from scipy.sparse import csr_matrix

from mindreid.retrieval.choices import Expansion, Reranking
from mindreid.retrieval.neighbours import neighbours
from mindreid.retrieval.similarity import TIE, Similarity, inverse_lengths


def neighbour_graph(places: np.ndarray, weights: np.ndarray | float = 1) -> csr_matrix:
    count, width = places.shape
    values = np.broadcast_to(weights, places.shape).astype(np.float32).ravel()
    return csr_matrix((values, places.flatten(), np.arange(count + 1) * width), (count, count))


def expand(pool: np.ndarray, metric: str, settings: Expansion) -> np.ndarray:
    """Each vector becomes the mean of its nearest by cosine, weighted by a power of that cosine."""
    places, cosines, _ = neighbours(Similarity(pool, pool), settings.k)
    weights = np.maximum(cosines, 0) ** settings.alpha / places.shape[1]
    return (
        neighbour_graph(places, weights * inverse_lengths(pool)[places] if metric == "cosine" else weights)
        @ pool
    )


def _reciprocal(places: np.ndarray) -> csr_matrix:
    graph = neighbour_graph(places)
    graph.sum_duplicates()
    graph.data[:] = 1  # a place may be listed twice
    return graph.multiply(graph.T).tocsr()


def expanded_sets(places: np.ndarray, k1: int) -> csr_matrix:
    """Joins an image's reciprocal neighbours with their closer ones, if over two thirds overlap."""
    wide, close = _reciprocal(places[:, : k1 + 1]), _reciprocal(places[:, : round(k1 / 2) + 1])
    shared = (wide @ close).multiply(wide).tocsr()  # `close` is symmetric
    shared.data = (3 * shared.data > 2 * close.getnnz(1)[shared.indices]).astype(np.float32)
    shared.eliminate_zeros()
    return (wide + shared @ close).tocsr()


class Reranked:
    """Gives 1 minus the re-ranked distance from the first `queries` of `pool` to its last `gallery`."""

    def __init__(
        self, pool: np.ndarray, queries: int, gallery: int, metric: str, settings: Reranking
    ) -> None:
        self._plain, self._weight = Similarity(pool, pool, metric), settings.original_weight
        places, _, lowest = neighbours(self._plain, max(settings.k1 + 1, settings.k2))
        self._farthest = np.maximum(1 - lowest, np.float32(TIE))  # each image's distances are shares of it
        sets = expanded_sets(places, settings.k1)
        for image in range(len(pool)):
            span = slice(*sets.indptr[image : image + 2])
            weights = np.exp((self._plain.to_some(image, sets.indices[span]) - 1) / self._farthest[image])
            sets.data[span] = weights / max(weights.sum(), 1e-30)
        nearest = places[:, : settings.k2]
        encodings = neighbour_graph(nearest, 1 / nearest.shape[1]) @ sets
        self._queries, self._holders = encodings[:queries], encodings[len(pool) - gallery :].T.tocsr()
        self.shape, self.block = (queries, gallery), self._plain.block
        self.ties = TIE * (1 - self._weight + self._weight / self._farthest[:queries])

    def _overlaps(self, query: int) -> np.ndarray:
        """Sums, for each gallery image, the smaller of the two weights of each neighbour."""
        span = slice(*self._queries.indptr[query : query + 2])
        holders = self._holders[self._queries.indices[span]]
        smaller = np.minimum(holders.data, np.repeat(self._queries.data[span], np.diff(holders.indptr)))
        return np.bincount(holders.indices, smaller, self.shape[1]).astype(np.float32)

    def rows(self, queries: np.ndarray, room: np.ndarray | None = None) -> Iterator[np.ndarray]:
        for query, plain in zip(queries, self._plain.rows(queries, room), strict=True):
            overlaps, original = self._overlaps(query), (1 - plain[-self.shape[1] :]) / self._farthest[query]
            yield (1 - self._weight) * overlaps / (2 - overlaps) + self._weight * (1 - original)
