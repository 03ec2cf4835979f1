"""A burst is several photos of one individual from one sighting. Matching them would inflate a score."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise

import numpy as np

from mindreid.config.data import DataConfig
from mindreid.data.hashing import distances
from mindreid.data.image_info import ImageInfo, perceptual_hashes
from mindreid.data.images import Crop
from mindreid.data.likeness import are_copies, are_near_duplicates, confirmed
from mindreid.data.samples import Sample, cameras_of

Pair = tuple[int, int]

BURST = "burst:"  # how the name of a sequence that was found starts

_MOST_BITS = 88
_CANDIDATES = 2  # for each image, among the earlier ones of its identity
_BLOCK = 1024  # and in a large identity, among the last one or two thousand
_MOST_PHOTOS_A_SECOND = 30


def stopped_clocks(samples: Sequence[Sample], infos: Mapping[str, ImageInfo]) -> set[int]:
    """Returns the EXIF times that cannot be true, as many photos of several individuals share them."""
    paths, names = defaultdict(set), defaultdict(set)
    for sample in samples:
        if (image := infos.get(sample.path)) and image.taken is not None:
            paths[image.taken].add(sample.path)
            names[image.taken].add(sample.identity)
    return {time for time in paths if len(paths[time]) > _MOST_PHOTOS_A_SECOND and len(names[time]) > 1}


def moments_apart(samples: Sequence[Sample], infos: Mapping[str, ImageInfo], seconds: int) -> list[Pair]:
    """Pairs each photo with the next of its individual, if soon after and from the same camera."""
    if not seconds:
        return []
    untimed = {None, *stopped_clocks(samples, infos)}
    timed = sorted(
        ((sample.identity, sample.camera, sample.modality), image.taken or 0, row)
        for row, sample in enumerate(samples)
        if (image := infos.get(sample.path)) and image.taken not in untimed
    )
    return [
        (row, next_row)
        for (view, time, row), (next_view, next_time, next_row) in pairwise(timed)
        if view == next_view and next_time - time <= seconds
    ]


def _lookalikes(samples: Sequence[Sample], hashes: np.ndarray, groups: np.ndarray) -> Iterator[Pair]:
    rows_of = defaultdict(list)
    for row in np.flatnonzero(hashes.any(1)).tolist():
        rows_of[samples[row].identity].append(row)
    for rows in map(np.array, rows_of.values()):
        for first in range(1, len(rows), _BLOCK):
            later, earlier = rows[first : first + _BLOCK], rows[max(first - _BLOCK, 0) : first + _BLOCK]
            table = distances(hashes[later], hashes[earlier])
            table[(later[:, None] <= earlier) | (groups[later, None] == groups[earlier])] = np.inf
            best = np.argsort(table, axis=1, kind="stable")[:, :_CANDIDATES]
            at, nth = np.nonzero(np.take_along_axis(table, best, 1) <= _MOST_BITS)
            yield from zip(earlier[best[at, nth]].tolist(), later[at].tolist(), strict=True)


def _joined(count: int, pairs: Sequence[Pair]) -> np.ndarray:
    """Returns a group number for each row. Rows that `pairs` connect share a number."""
    if not pairs:
        return np.arange(count)

    from scipy.sparse import coo_array, csgraph  # SciPy is slow to import

    links = coo_array((np.ones(len(pairs)), tuple(np.array(pairs).T)), (count, count))
    return np.asarray(csgraph.connected_components(links, directed=False)[1])


class Bursts:
    """Joins the samples of one identity by their own sequences, their times and their looks."""

    def __init__(
        self,
        samples: Sequence[Sample],
        crops: Sequence[Crop],
        infos: Mapping[str, ImageInfo],
        data: DataConfig,
    ) -> None:
        firsts: dict[tuple[str, str], int] = {}
        given = [
            (firsts.setdefault((sample.identity, sample.sequence), row), row)
            for row, sample in enumerate(samples)
            if sample.sequence
        ]
        groups = _joined(len(samples), given)
        timed = moments_apart(samples, infos, data.burst_seconds)
        self.timed = [(one, other) for one, other in timed if groups[one] != groups[other]]
        self.alike: list[Pair] = []
        across: list[Pair] = []
        if data.near_duplicates:
            groups = _joined(len(samples), given + self.timed)
            candidates = list(_lookalikes(samples, perceptual_hashes(samples, infos), groups))
            for one, other in confirmed(crops, candidates, are_near_duplicates):
                cameras = cameras_of((samples[one], samples[other]))
                (self.alike if len(cameras) < 2 else across).append((one, other))
            self.alike += confirmed(crops, across, are_copies)  # no burst spans two cameras
        found = self.timed + self.alike
        groups = _joined(len(samples), given + found)
        is_joined = np.isin(groups, [groups[row] for row, _ in found])
        self._samples = samples
        self.sequences = {samples[row]: f"{BURST}{groups[row]}" for row in np.flatnonzero(is_joined)}

    def describe(self) -> str:
        by_time, by_look = (
            len({row for pair in pairs for row in pair}) for pairs in (self.timed, self.alike)
        )
        one, other = (self._samples[row].path for row in (self.alike or self.timed)[0])
        return (
            f"Grouped {len(self.sequences):,} images into {len(set(self.sequences.values())):,} sequences: "
            f"{by_time:,} taken moments apart and {by_look:,} near-duplicates, such as {one} and {other}."
        )
