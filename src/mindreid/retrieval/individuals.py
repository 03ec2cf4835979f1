"""A query is compared with each individual of a gallery, not with each image."""

from collections.abc import Callable
from typing import NamedTuple, TypeVar

import numpy as np

from mindreid.retrieval.neighbours import highest
from mindreid.retrieval.similarity import Similarity, inverse_lengths, map_rows, squared_lengths

Result = TypeVar("Result")

# These were chosen on Market-1501's training identities under an MSMT17 model, and on cow faces.
NEAREST_WEIGHT = 0.5  # the rest goes to the centroid
COHORT, COHORT_WEIGHT = 5, 0.75

_COPY = 0.999  # an image as similar as this is the same picture, saved again
_SUMMED_AT_ONCE = 2**22


class Enrolled(NamedTuple):
    """A gallery has a row in each of these for each image."""

    vectors: np.ndarray
    individuals: np.ndarray  # numbered from 0, with no gap
    sightings: np.ndarray  # equal for the images of one sequence or burst of an individual
    trained: np.ndarray  # whether the model trained on the individual


class Candidates(NamedTuple):
    """These are the two individuals most like a query."""

    best: int
    similarity: float
    runner_up: int  # -1 if there is no other
    runner_up_similarity: float
    score: float  # lower than `similarity` by a share of the next few individuals' mean

    @classmethod
    def of(cls, similarities: np.ndarray) -> "Candidates":
        """A blurred or plain image is like everyone. The cohort's term takes that advantage away."""
        top = highest(similarities, COHORT + 1)
        values = similarities[top][np.isfinite(similarities[top])].astype(float)
        if len(values) == 1:
            return cls(int(top[0]), values[0], -1, -np.inf, values[0])
        return cls(
            int(top[0]), values[0], int(top[1]), values[1], values[0] - COHORT_WEIGHT * values[1:].mean()
        )


class Individuals:
    """An individual's similarity is between that of its nearest image and that of its centroid.

    Each sighting counts once in the centroid, however many frames it has.
    """

    def __init__(self, enrolled: Enrolled) -> None:
        self.enrolled = enrolled
        self._order = np.lexsort((enrolled.sightings, enrolled.individuals))
        individuals, sightings = enrolled.individuals[self._order], enrolled.sightings[self._order]
        is_first = np.r_[True, individuals[1:] != individuals[:-1]]
        self._bounds = np.r_[np.flatnonzero(is_first), len(individuals)]
        opens = np.flatnonzero(is_first | np.r_[True, sightings[1:] != sightings[:-1]])
        frames = np.diff(np.r_[opens, len(individuals)])
        self.sightings = self._order[opens + frames // 2]  # an image of each
        self.trained = np.logical_or.reduceat(enrolled.trained[self._order], self._bounds[:-1])
        self._weights = np.repeat(1 / frames, frames).astype(np.float32)
        self._centroid_scales = self._inverse_centroid_lengths()

    def __len__(self) -> int:
        return len(self._bounds) - 1

    def _inverse_centroid_lengths(self) -> np.ndarray:
        from scipy.sparse import csr_array  # SciPy is slow to import

        vectors = self.enrolled.vectors
        weights = self._weights * inverse_lengths(vectors)[self._order]
        members = csr_array((weights, self._order, self._bounds), (len(self), len(vectors)))
        step = max(1, _SUMMED_AT_ONCE // vectors.shape[1])
        parts = (members[first : first + step] @ vectors for first in range(0, len(self), step))
        return np.concatenate([inverse_lengths(part) for part in parts])

    def images_of(self, individual: int) -> np.ndarray:
        """Nobody, numbered -1, has no images."""
        return self._order[self._bounds[individual] : self._bounds[individual + 1]]

    def similarities(self, row: np.ndarray) -> np.ndarray:
        """This turns a query's cosine to each image into its similarity to each individual."""
        in_order, starts = row.take(self._order), self._bounds[:-1]
        nearest = np.maximum.reduceat(in_order, starts)
        in_order *= self._weights
        centroid = np.add.reduceat(in_order, starts) * self._centroid_scales
        return NEAREST_WEIGHT * nearest + (1 - NEAREST_WEIGHT) * centroid

    def own_similarity(self, image: int, row: np.ndarray) -> float | None:
        """This is a gallery image's similarity to its individual's other sightings, if there are any."""
        vectors, individuals, sightings, _ = self.enrolled
        span = slice(*self._bounds[individuals[image] : individuals[image] + 2])
        own = self._order[span]
        is_other = (sightings[own] != sightings[image]) & (row[own] < _COPY)
        if not is_other.any():
            return None
        others, weights = own[is_other], self._weights[span][is_other]
        centroid = (weights * inverse_lengths(vectors[others])) @ vectors[others]
        to_centroid = weights @ row[others] * inverse_lengths(centroid[None])[0]
        return float(NEAREST_WEIGHT * row[others].max() + (1 - NEAREST_WEIGHT) * to_centroid)

    def map_queries(
        self, queries: np.ndarray, work: Callable[[int, np.ndarray], Result], task: str
    ) -> list[Result]:
        """`work` gets each query's number and its cosine to each image.

        A query that is a mean of unit vectors gets the mean of their cosines. Scaled back to unit length,
        a stranger's sequence would be nearer to everyone than the single images that set the threshold.
        """
        lengths = np.sqrt(squared_lengths(queries)).astype(np.float32)

        def scaled(query: int, row: np.ndarray) -> Result:
            row *= lengths[query]
            return work(query, row)

        return map_rows(Similarity(queries, self.enrolled.vectors), scaled, task)
