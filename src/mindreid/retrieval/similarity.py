"""Similarities are computed for a block of queries at a time, so that the whole matrix never exists."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from threading import Event, local
from typing import Protocol, TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController
from tqdm import tqdm

from mindreid.errors import UserError
from mindreid.retrieval.choices import METRICS

Result = TypeVar("Result")

TIE = 1e-6  # similarities this close are equal: a few roundings of float32

_BLOCK_SIMILARITIES = 2**26
_MOST_BLOCK_ROWS = 1024
_WORKERS = 2  # one multiplies while the other holds the interpreter's lock


class Similarities(Protocol):
    shape: tuple[int, int]
    block: tuple[int, int]  # the shape of the room that `rows` works in
    ties: np.ndarray  # for each query, the difference that is only rounding

    def rows(self, queries: np.ndarray, room: np.ndarray | None = None) -> Iterator[np.ndarray]:
        """Gives each query's float32 similarity to the whole gallery. The caller may write in it."""


def squared_lengths(vectors: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", vectors, vectors, dtype=np.float64)


def inverse_lengths(vectors: np.ndarray) -> np.ndarray:
    """Returns 1 over each vector's length, or zero for a vector without a direction."""
    lengths = np.sqrt(squared_lengths(vectors))
    return np.divide(1, lengths, out=np.zeros_like(lengths), where=lengths > 1e-30).astype(np.float32)


class Similarity:
    """The similarity is 1 - d²/2: the cosine of unit vectors. For `euclidean`, d is in typical lengths.

    It scales the products rather than the gallery, which it need not copy.
    """

    def __init__(self, query: np.ndarray, gallery: np.ndarray, metric: str = "cosine") -> None:
        if metric not in METRICS:
            raise UserError(f"The metric '{metric}' is not one of {', '.join(METRICS)}.")
        self._query, self._gallery, self._is_cosine = query, gallery, metric == "cosine"
        if self._is_cosine:
            self._query_scales, self._gallery_terms = inverse_lengths(query), inverse_lengths(gallery)
        else:
            self._prepare_distances()
        self.shape = len(query), len(gallery)
        self.ties = np.full(len(query), TIE, np.float32)
        # Thinner blocks would spend their time reading the gallery, and these are half its size at most.
        rows = max(_BLOCK_SIMILARITIES // max(1, len(gallery)), min(256, gallery.shape[1] // 2), 1)
        self.block = max(1, min(rows, _MOST_BLOCK_ROWS, -(-len(query) // _WORKERS))), len(gallery)

    def _prepare_distances(self) -> None:
        sample = self._gallery[:: max(1, len(self._gallery) // 256)]
        centre = np.median(sample, 0)
        offset = squared_lengths(centre[None])[0]
        if offset > 9 * np.median(squared_lengths(sample - centre)):  # the products would cancel
            self._query, self._gallery = self._query - centre, self._gallery - centre
        squares = squared_lengths(self._gallery)
        unit = max(np.median(squares), TIE * offset) or squares.max() or 1
        self._query_scales = np.full(len(self._query), 1 / unit)
        self._query_terms = (1 - squared_lengths(self._query) / (2 * unit)).astype(np.float32)
        self._gallery_terms = (squares / (2 * unit)).astype(np.float32)

    def _scaled(self, queries: np.ndarray | int) -> np.ndarray:
        return (self._query[queries] * self._query_scales[queries, None]).astype(np.float32, copy=False)

    def _finish(self, products: np.ndarray, query: int, gallery_terms: np.ndarray) -> np.ndarray:
        if self._is_cosine:
            products *= gallery_terms
        else:
            products -= gallery_terms
            products += self._query_terms[query]
        return products

    def rows(self, queries: np.ndarray, room: np.ndarray | None = None) -> Iterator[np.ndarray]:
        products = np.matmul(self._scaled(queries), self._gallery.T, out=room)
        for query, row in zip(queries, products, strict=True):
            yield self._finish(row, query, self._gallery_terms)

    def to_some(self, query: int, columns: np.ndarray) -> np.ndarray:
        products = np.einsum("ij,j->i", self._gallery[columns], self._scaled(query))
        return self._finish(products, query, self._gallery_terms[columns])


def map_rows(
    similarities: Similarities, work: Callable[[int, np.ndarray], Result], task: str
) -> list[Result]:
    """Calls `work(query, row)` for every query, in threads. A row is overwritten once its call returns."""
    count, own, stopped = similarities.shape[0], local(), Event()
    rounds = -(-count // (similarities.block[0] * _WORKERS))  # equal blocks, so the workers end together
    blocks = np.array_split(np.arange(count), max(1, rounds * _WORKERS))

    def run(queries: np.ndarray) -> list[Result]:
        if stopped.is_set():
            return []
        if not hasattr(own, "room"):
            own.room = np.empty(similarities.block, np.float32)
        rows = similarities.rows(queries, own.room[: len(queries)])
        return [work(query, row) for query, row in zip(queries.tolist(), rows, strict=True)]

    blas = ThreadpoolController().select(user_api="blas")
    threads = max((library["num_threads"] for library in blas.info()), default=1)
    results: list[Result] = []
    with (
        blas.limit(limits=max(1, threads // _WORKERS)),
        ThreadPoolExecutor(min(threads, _WORKERS)) as pool,
        tqdm(desc=task, total=count, unit="image", leave=False, delay=2, disable=None) as bar,
    ):
        try:
            for block in pool.map(run, blocks):
                results += block
                bar.update(len(block))
        finally:
            stopped.set()  # so that Ctrl-C does not wait for the rest
    return results
