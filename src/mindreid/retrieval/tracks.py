"""Joins a tracker's tracks into individuals, at a threshold that the tracks themselves give."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_matrix, triu
from scipy.special import ndtri

from mindreid.retrieval.linkage import average_linkage
from mindreid.retrieval.neighbours import neighbours
from mindreid.retrieval.pooling import group_means, unit_rows, without_camera_offsets
from mindreid.retrieval.reranking import neighbour_graph
from mindreid.retrieval.similarity import Similarity

_SHARE = 0.55  # of the way from two individuals' similarity to a track's with itself
# A track may have this many strangers above the threshold, if their similarities are normal. The known
# strangers share a camera, and so are more alike than those of two cameras.
_FALSE_LINKS, _FALSE_LINKS_ACROSS = 0.1, 1.0
_CANDIDATES = 100
_MOST_PAIRS = 10_000


class Links(NamedTuple):
    groups: np.ndarray  # for each track
    threshold: float | None  # None if no track is long enough to give one
    vectors: np.ndarray  # for each track


def _with_itself(vectors: np.ndarray, tracks: np.ndarray) -> np.ndarray:
    """This compares the earlier half of each track with its later half."""
    counts = np.bincount(tracks)
    places = np.arange(len(tracks)) - (np.cumsum(counts) - counts)[tracks]
    is_long = counts[tracks] > 1
    if not is_long.any():
        return np.empty(0)
    halves = np.unique((2 * tracks + (2 * places >= counts[tracks]))[is_long], return_inverse=True)[1]
    means = unit_rows(group_means(vectors[is_long], halves))
    return np.einsum("ij,ij->i", means[::2], means[1::2])


def _threshold(same: np.ndarray, different: np.ndarray, rate: float) -> float:
    if not len(different):  # nobody is ever seen with another, so a link must be as close as a track itself
        return float(np.quantile(same, 0.1))
    between = different.mean() + _SHARE * max(0, np.median(same) - different.mean())
    beyond_chance = different.mean() - ndtri(rate) * different.std()
    return float(max(between, min(beyond_chance, np.median(same))))


def link_tracks(vectors: np.ndarray, tracks: np.ndarray, cameras: np.ndarray, apart: csr_matrix) -> Links:
    """`vectors` and `tracks` have a row for each box, by track and then by time. `cameras` has one a track.

    `apart` is what `linkage.sharing` returns. Those pairs also show how alike two individuals look.
    """
    vectors = without_camera_offsets(unit_rows(vectors), cameras[tracks])
    means, same = unit_rows(group_means(vectors, tracks)), _with_itself(vectors, tracks)
    if len(means) < 2 or not len(same):
        return Links(np.arange(len(means)), None, means)
    pairs = triu(apart, 1, "coo")
    step = 1 + pairs.nnz // _MOST_PAIRS
    different = np.einsum("ij,ij->i", means[pairs.row[::step]], means[pairs.col[::step]])
    threshold, across = (
        _threshold(same, different, each / len(means)) for each in (_FALSE_LINKS, _FALSE_LINKS_ACROSS)
    )
    # A pair that is not among the candidates counts as the farthest that is.
    places, similarities, _ = neighbours(Similarity(means, means), _CANDIDATES)
    similarities += (cameras[places] != cameras[:, None]) * np.float32(threshold - across)
    floor = min(float(np.median(similarities[:, -1])), threshold - 0.1)
    graph = neighbour_graph(places, similarities - floor)
    return Links(average_linkage(graph.maximum(graph.T) + apart, threshold - floor), threshold, means)
