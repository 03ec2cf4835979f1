"""Groups embeddings into individuals, with no count given and no setting to tune.

Two images are alike if they share k-reciprocal neighbours (Zhong et al. 2017), and average linkage joins
them. The data chooses k. A second pass first whitens what varies within the groups of the first.
docs/grouping.md says on which data the constants were chosen.
"""

import numpy as np
from scipy.sparse import csr_matrix, diags, triu, vstack

from mindreid.retrieval.linkage import average_linkage
from mindreid.retrieval.neighbours import neighbours
from mindreid.retrieval.pooling import group_means, unit_rows, without_camera_offsets
from mindreid.retrieval.reranking import expanded_sets, neighbour_graph
from mindreid.retrieval.similarity import Similarity, map_rows

_KS = (3, 5, 8, 12, 18, 27, 40)
_SCALES = (0.6, 1.0, 1.4)  # times the chosen k, as individuals differ in size
_TRIAL_CUT = 0.3
_FILLED = 0.76  # of the best fill so far; less shows that k has passed the individuals' size
_CLEAR, _STILL_CLEAR = (0.25, 0.65), 0.96  # silhouettes, and the share of the best one to keep
_THINNING, _CLOSED = 3, 0.95
_FLOOR = 0.6  # of the way from a stranger's similarity to a nearest neighbour's
_LEAST_OVERLAP = 0.03
_SHRINKAGE = 1.0  # times the mean variance, added to every direction before whitening
_SMALL_SET = 2000  # where every k is cheap to try
_SAMPLE = 20_000
_ROWS_AT_ONCE = 4096


def _close_neighbours(vectors: np.ndarray) -> np.ndarray:
    """In a small set even the fifth nearest is plainly a stranger. The image itself takes such places."""
    places, similarities, _ = neighbours(Similarity(vectors, vectors), _KS[-1] + 1)
    some = vectors[np.random.RandomState(0).permutation(len(vectors))[:1000]]
    stranger, nearest = np.quantile(some @ some.T, 0.25), np.median(similarities[:, 1])
    is_close = similarities >= stranger + _FLOOR * (nearest - stranger) - 1e-5
    return np.where(is_close, places, places[:, :1]).astype(np.int32)


def _overlaps(places: np.ndarray, k: int) -> csr_matrix:
    """A soft Jaccard similarity between the images' neighbourhoods, as an upper triangle."""
    sets = expanded_sets(places, k)
    sets.data[:] = 1
    nearest = places[:, : int(1.3 * k**0.5)]
    shares = diags(1 / sets.getnnz(1).astype(np.float32)) @ sets
    roots = (neighbour_graph(nearest, 1 / nearest.shape[1]) @ shares).sqrt()
    blocks, holders = [], roots.T.tocsr()
    for first in range(0, len(places), _ROWS_AT_ONCE):
        block = roots[first : first + _ROWS_AT_ONCE] @ holders
        block.data /= 2 - block.data
        block.data[block.data < _LEAST_OVERLAP] = 0
        block.eliminate_zeros()
        blocks.append(triu(block, first + 1, "csr"))
    return vstack(blocks, "csr")


def _closure(places: np.ndarray, groups: np.ndarray, k: int) -> float:
    """This is the share of the images' nearer neighbours that are in their own groups."""
    return float(np.mean(groups[places[:, : k // 2]] == groups[:, None]))


def _silhouette(vectors: np.ndarray, groups: np.ndarray) -> float:
    """Rousseeuw's measure of how well groups stand apart, on a sample of the images."""
    rows = np.arange(0, len(vectors), -(-len(vectors) // 1000))
    means, at = vectors[rows] @ group_means(vectors, groups).T, (np.arange(len(rows)), groups[rows])
    sizes = np.bincount(groups)[groups[rows]]
    own, means[at] = (means[at] * sizes - 1) / (sizes - 1).clip(1), -1
    other = means.max(1)
    return float(
        np.mean((sizes > 1) * (other > -1) * (own - other) / (1 - np.minimum(own, other)).clip(1e-6))
    )


def _choose_k(vectors: np.ndarray, places: np.ndarray) -> tuple[int, float]:
    """Groups grow with k until they are whole individuals. This returns that k, and the cut for it."""
    graph = neighbour_graph(places)
    # Large individuals may show no groups at a small k, but most of their neighbours are mutual.
    may_be_large = graph.multiply(graph.T).nnz > 0.7 * places.size
    fills, silhouettes, spare, last = [], [], [], 0
    for at, k in enumerate(_KS):
        groups = average_linkage(_overlaps(places, k), _TRIAL_CUT)
        fills.append(np.bincount(groups)[groups].mean() / (k + 1))
        # Chance does better in a small set.
        spare.append(fills[-1] - _FILLED * max(fills) - min(2 * k / len(places), 0.15))
        silhouettes.append(_silhouette(vectors, groups))
        # A good model's lookalikes fill any k, but blur the groups. Clearer groups still may be only bursts.
        if _CLEAR[0] < max(silhouettes) < _CLEAR[1]:
            spare[-1] = min(spare[-1], silhouettes[-1] / max(silhouettes) - _STILL_CLEAR)
        if spare[-1] >= 0 and (at == last + 1 or may_be_large or _closure(places, groups, k) >= 0.85):
            last = at
        elif spare[-1] < 0 and not may_be_large and len(places) > _SMALL_SET:
            break
    k = round(float(np.interp(0.0, -np.array(spare[last : last + 2]), _KS[last : len(spare)][:2])))
    # Small neighbourhoods overlap more by chance. A weak model leaves parts, which a lower cut joins.
    strength = max(fills[2 : last + 1], default=1)
    return k, float(np.interp(k, [5, 12], [0.5, np.clip(0.55 * (strength - 0.5), 0.2, 0.5)]))


def _whitened(vectors: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Pose and light vary within a group, so their directions count for less."""
    rows = np.arange(0, len(vectors), -(-len(vectors) // _SAMPLE))
    residuals = vectors[rows] - group_means(vectors, groups)[groups[rows]]
    variances, directions = np.linalg.eigh(residuals.T @ residuals)
    if variances.mean() < 1e-9:
        return vectors
    scales = (variances.clip(0) / variances.mean() + _SHRINKAGE) ** -0.5
    whitened = vectors @ (directions * scales)
    whitened -= whitened.mean(0)
    return unit_rows(whitened, in_place=True)


def _reassigned(vectors: np.ndarray, groups: np.ndarray, barred: csr_matrix) -> np.ndarray:
    """An early merge cannot be undone, so each image then moves to the nearest group, as in k-means."""
    sizes, may_move = np.bincount(groups), barred.getnnz(1) == 0
    kept = np.flatnonzero(sizes > 1)
    if not len(kept):
        return groups
    sums = group_means(vectors, groups)[kept] * sizes[kept, None].astype(np.float32)
    own = np.searchsorted(kept, groups)

    def nearest(image: int, row: np.ndarray) -> int:
        if sizes[groups[image]] == 1 or not may_move[image]:
            return groups[image]
        rest = sums[own[image]] - vectors[image]
        row[own[image]] = rest @ vectors[image] / max(float(np.linalg.norm(rest)), 1e-6)
        return kept[row.argmax()]

    return np.unique(map_rows(Similarity(vectors, sums), nearest, "Grouping"), return_inverse=True)[1]


def _group(vectors: np.ndarray, barred: csr_matrix) -> tuple[np.ndarray, bool]:
    """This also says whether the groups are large and plain: their images' neighbours are in them too."""
    k, cut = _choose_k(vectors, places := _close_neighbours(vectors))
    whitened = _whitened(vectors, average_linkage(_overlaps(places, k) + barred, _TRIAL_CUT))
    near = _close_neighbours(whitened)
    overlaps = sum(_overlaps(near, int(np.clip(round(k * each), _KS[0], _KS[-1]))) for each in _SCALES)
    groups = average_linkage(overlaps / len(_SCALES) + barred, cut)
    for _ in range(2):
        groups = _reassigned(whitened, groups, barred)
    if k == _KS[-1] and len(vectors) > _THINNING * k:
        groups = _join_parts(vectors, groups, barred)
    return groups, k > _KS[-2] and _closure(places, groups, k) >= _CLOSED


def _join_parts(vectors: np.ndarray, parts: np.ndarray, barred: csr_matrix) -> np.ndarray:
    """An individual with far more images than the largest k is in parts, but is whole in a sample."""
    rows = np.random.RandomState(0).permutation(len(vectors))[::_THINNING]
    wholes, are_plain = _group(vectors[rows], barred[rows][:, rows])
    if not are_plain:
        return parts
    members = csr_matrix((np.ones(len(parts), np.float32), (parts, np.arange(len(parts)))))
    votes = members[:, rows] @ csr_matrix((np.ones(len(rows), np.float32), (np.arange(len(rows)), wholes)))
    shares = diags(1 / np.asarray(votes.sum(1)).ravel().clip(1)) @ votes
    return average_linkage(shares @ shares.T + members @ barred @ members.T, 0.5)[parts]


def cluster_vectors(
    vectors: np.ndarray, cameras: np.ndarray | None = None, apart: csr_matrix | None = None
) -> np.ndarray:
    """A group's number for each row, from 0 for the largest. A row that joins no other has one of its own.

    `apart` is what `linkage.sharing` returns: the rows that cannot be one individual.
    """
    if len(vectors) < 3:
        return np.arange(len(vectors))
    barred = csr_matrix((len(vectors),) * 2, dtype=np.float32) if apart is None else apart
    groups, _ = _group(without_camera_offsets(unit_rows(vectors), cameras), barred)
    return np.argsort(np.argsort(-np.bincount(groups), kind="stable"))[groups]
