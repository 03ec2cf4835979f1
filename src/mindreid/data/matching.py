"""Which images of one identity are too alike to count as finding it."""

from collections.abc import Hashable, Iterable, Mapping
from typing import NamedTuple

import numpy as np

from mindreid.config.schema import DataConfig
from mindreid.data.samples import Dataset, cameras_of
from mindreid.retrieval.metrics import positives


def codes(labels: Iterable[Hashable]) -> np.ndarray:
    """Equal labels get equal numbers, but an empty one equals no other."""
    numbers: dict[Hashable, int] = {}
    return np.array(
        [numbers.setdefault(label, at) if label else at for at, label in enumerate(labels)], np.int64
    )


class Labels(NamedTuple):
    identities: np.ndarray  # [N]
    views: np.ndarray  # [N, 3]: the camera, the sequence and the picture itself


class Matching:
    """A gallery image is dropped for a query of its identity that shares any of its views."""

    def __init__(self, dataset: Dataset, data: DataConfig, digests: Mapping[str, str]) -> None:
        samples, queries = dataset.query + dataset.gallery, len(dataset.query)
        has_cameras = len(cameras_of(samples)) > 1 and not data.match_same_camera
        has_sequences = any(sample.sequence for sample in samples)
        identities = codes(sample.identity for sample in samples)
        columns = (
            codes(sample.camera if has_cameras else "" for sample in samples),
            codes(sample.sequence for sample in samples),
            codes((digests.get(sample.path, sample.path), sample.box) for sample in samples),
        )
        views = np.stack(columns, 1)
        self.query = Labels(identities[:queries], views[:queries])
        self.gallery = Labels(identities[queries:], views[queries:]) if dataset.gallery else self.query

        self.protocol = "standard" if has_cameras else "no cameras"
        self.protocol += ", sequences kept apart" if has_sequences else ""
        self.protocol += "" if dataset.gallery else ", each image against all others"
        self.caveats = [caveat for caveat in (*dataset.caveats, dataset.test_caveat) if caveat]
        if not (has_cameras or has_sequences):
            self.caveats.append(
                "With no cameras or sequences to keep apart, near-duplicates may flatter this score."
            )
        tested = {sample.identity for sample in dataset.query}
        if shared := tested.intersection(sample.identity for sample in dataset.train):
            self.protocol += ", closed-set"
            self.caveats.append(
                f"Closed-set: {len(shared):,} of {len(tested):,} identities are in training too."
            )

    def unmatched_queries(self) -> list[int]:
        lists = positives(*self.query, *self.gallery)
        return [index for index, (_, found) in enumerate(lists) if not len(found)]
