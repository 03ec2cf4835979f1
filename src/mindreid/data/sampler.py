"""The PK sampler chooses the images of each batch, as a pure function of the seed and the epoch."""

from collections.abc import Iterator, Sequence

import numpy as np

from mindreid.config.data import DataConfig
from mindreid.data.samples import MODALITIES, Dataset, identities_of
from mindreid.errors import UserError, some_of

_PLAN_STREAM = 0


def steps_per_epoch(datasets: Sequence[Dataset], data: DataConfig) -> int:
    return max(1, sum(len(dataset.train) for dataset in datasets) // data.batch_size)


def check_sampler(dataset: Dataset, data: DataConfig) -> None:
    if data.sampler == "camera" and not any(sample.camera for sample in dataset.train):
        raise UserError(f"data.sampler=camera needs cameras, and {dataset.root} has none.")
    if data.sampler == "modality":
        seen = {(sample.identity, sample.modality) for sample in dataset.train}
        names = identities_of(dataset.train)
        if lacking := [
            n for n in names if (n, "") in seen or any((n, kind) not in seen for kind in MODALITIES)
        ]:
            raise UserError(
                "data.sampler=modality needs a modality for every image, and both for every identity. "
                f"In {dataset.root}, these fall short: {some_of(lacking)}."
            )


def _starts(counts: np.ndarray) -> np.ndarray:
    return np.cumsum(counts) - counts


class PKSampler:
    """Images are numbered through the datasets' training splits, and classes as `class_names` has them."""

    def __init__(self, datasets: Sequence[Dataset], data: DataConfig, seed: int) -> None:
        self._data, self._seed, self._steps = data, seed, steps_per_epoch(datasets, data)
        labels: list[int] = []
        for dataset in datasets:
            first = max(labels, default=-1) + 1
            classes = {name: label for label, name in enumerate(identities_of(dataset.train), first)}
            labels += [classes[sample.identity] for sample in dataset.train]
        self.labels = np.array(labels, np.int32)
        # A pool is an identity's images from one camera or modality, or all of them. Groups draw from
        # an identity's pools in turn.
        kinds = np.zeros(len(labels), np.int64)
        if data.sampler != "identity":
            names = [getattr(sample, data.sampler) for dataset in datasets for sample in dataset.train]
            kinds = np.unique(names, return_inverse=True)[1]
        width = int(kinds.max()) + 1
        pools, self._pool_of = np.unique(self.labels.astype(np.int64) * width + kinds, return_inverse=True)
        self._pool_sizes, self._pool_counts = np.bincount(self._pool_of), np.bincount(pools // width)

    def _groups(self, rng: np.random.Generator) -> np.ndarray:
        """Deals each identity's images into groups, which it spreads evenly among the other identities'."""
        size = self._data.images_per_id
        shuffled = np.lexsort((rng.random(len(self.labels)), self._pool_of))
        group_counts = -(-np.bincount(self.labels) // size)
        owner = np.repeat(np.arange(len(group_counts)), group_counts)
        nth = np.arange(len(owner)) - _starts(group_counts)[owner]
        turns, pool_counts = nth[:, None] * size + np.arange(size), self._pool_counts[owner, None]
        first_pool = rng.integers(self._pool_counts)[owner, None] if self._data.sampler == "camera" else 0
        pools = _starts(self._pool_counts)[owner, None] + (turns + first_pool) % pool_counts
        groups = shuffled[_starts(self._pool_sizes)[pools] + turns // pool_counts % self._pool_sizes[pools]]
        return groups[np.argsort((nth + rng.random(len(owner))) / group_counts[owner])]

    def epoch(self, epoch: int) -> np.ndarray:
        """Returns image numbers as [steps, batch size]. The identities of a batch are distinct."""
        rng, data = np.random.default_rng([self._seed, _PLAN_STREAM, epoch]), self._data
        plan = np.empty((self._steps, data.ids_per_batch, data.images_per_id), np.int64)
        filled = [0] * self._steps
        next_free = [0] * len(self._pool_counts)  # for each identity, the batch after its latest
        first_open = 0
        while first_open < self._steps:
            groups = self._groups(rng)
            for group, label in zip(groups, self.labels[groups[:, 0]].tolist(), strict=True):
                batch = max(first_open, next_free[label])
                if batch < self._steps:
                    plan[batch, filled[batch]] = group
                    filled[batch] += 1
                    next_free[label] = batch + 1
                    first_open += filled[batch] == data.ids_per_batch
        return plan.reshape(self._steps, -1)

    def steps(self, steps: range) -> Iterator[tuple[int, np.ndarray]]:
        """Yields each step with its global batch."""
        for step in steps:
            epoch, index = divmod(step, self._steps)
            if step == steps.start or index == 0:
                plan = self.epoch(epoch)
            yield step, plan[index]
