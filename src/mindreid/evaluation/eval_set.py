"""An evaluation set is a dataset's held-out images, with the labels that scoring works on."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from mindreid.config.data import DataConfig
from mindreid.data.samples import Dataset, Sample
from mindreid.retrieval.labels import Labels, SplitLabels
from mindreid.retrieval.protocols import Matches, Protocol


def _labels(dataset: Dataset, samples: list[Sample], image_ids: list[int]) -> Labels:
    crops = replace(dataset, root=dataset.root.resolve()).crops(samples)
    return Labels(
        identities=np.array([sample.identity for sample in samples], str),
        cameras=np.array([sample.camera for sample in samples], str),
        sequences=np.array([sample.sequence for sample in samples], str),
        image_ids=np.array(image_ids, np.int64),
        paths=np.array([crop.path for crop in crops], object),
        boxes=np.array([sample.box or (0, 0, 0, 0) for sample in samples], np.int64).reshape(-1, 4),
    )


class EvalSet:
    """`dataset` is what `scored_part` gives. `protocol` and `caveats` describe its own protocol."""

    def __init__(self, dataset: Dataset, data: DataConfig, digests: Mapping[str, str]) -> None:
        self.dataset = dataset
        numbers: dict[object, int] = {}

        def labels(samples: list[Sample]) -> Labels:
            keys = ((digests.get(sample.path, sample.path), sample.box) for sample in samples)
            return _labels(dataset, samples, [numbers.setdefault(key, len(numbers)) for key in keys])

        self.query, gallery = labels(dataset.query), labels(dataset.gallery) if dataset.gallery else None
        if gallery and dataset.draws:
            gallery = replace(gallery, draws=np.array([dataset.draws[each.path] for each in dataset.gallery]))
        self._caveats = list(dataset.caveats)
        tested = {sample.identity for sample in dataset.query}
        if shared := tested.intersection(sample.identity for sample in dataset.train):
            self.add_caveat(f"Closed-set: {len(shared):,} of {len(tested):,} identities are in training too.")
        choice = dataset.protocol or ("no-cameras" if data.match_same_camera else "standard")
        self.split = SplitLabels(
            self.query, gallery, choice, None, data.split_seed, bool(shared), self._caveats
        )
        self._protocol = Protocol(self.split)
        self.protocol, self.has_one_identity = self._protocol.name, self._protocol.has_one_identity

    def add_caveat(self, caveat: str) -> None:
        self._caveats.append(caveat)

    @property
    def caveats(self) -> list[str]:
        return list(dict.fromkeys(self._caveats + self._protocol.caveats))

    def queries(self) -> tuple[int, list[int]]:
        """Returns the first trial's count of queries, and the rows of those without a match."""
        trial = self._protocol.trials[0]
        matches, rows = Matches(self._protocol, trial), np.arange(len(self._protocol.labels))[trial.query]
        return len(rows), [row for query, row in enumerate(rows.tolist()) if not len(matches(query)[0])]
