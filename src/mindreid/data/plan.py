"""Which images make each batch: a pure function of the seed and the epoch."""

from collections.abc import Iterator

import numpy as np

from mindreid.config.schema import DataConfig

_PLAN_STREAM = 0


def steps_per_epoch(images: int, data: DataConfig) -> int:
    return max(1, images // data.batch_size)


def _groups(labels: np.ndarray, size: int, rng: np.random.Generator) -> np.ndarray:
    """Every image once, in groups of one identity, with each identity's groups spread evenly through them.

    An identity's last group is filled up from the start of its shuffled images.
    """
    shuffled = np.lexsort((rng.random(len(labels)), labels))
    counts = np.bincount(labels)
    group_counts = -(-counts // size)
    owner = np.repeat(np.arange(len(counts)), group_counts)
    nth = np.arange(len(owner)) - (np.cumsum(group_counts) - group_counts)[owner]
    within = (nth[:, None] * size + np.arange(size)) % counts[owner, None]
    groups = shuffled[(np.cumsum(counts) - counts)[owner, None] + within]
    return groups[np.argsort((nth + rng.random(len(owner))) / group_counts[owner])]


def plan_epoch(labels: np.ndarray, data: DataConfig, seed: int, epoch: int) -> np.ndarray:
    """Image numbers as [steps, batch size]. The identities of a batch are distinct.

    The labels must cover 0 to N - 1, with N at least `data.ids_per_batch`.
    """
    rng = np.random.default_rng([seed, _PLAN_STREAM, epoch])
    steps = steps_per_epoch(len(labels), data)
    plan = np.empty((steps, data.ids_per_batch, data.images_per_id), np.int64)
    filled = [0] * steps
    next_free = [0] * (labels.max() + 1)  # for each identity, the batch after its latest
    first_open = 0
    while first_open < steps:
        groups = _groups(labels, data.images_per_id, rng)
        for group, label in zip(groups, labels[groups[:, 0]].tolist(), strict=True):
            batch = max(first_open, next_free[label])
            if batch < steps:
                plan[batch, filled[batch]] = group
                filled[batch] += 1
                next_free[label] = batch + 1
                first_open += filled[batch] == data.ids_per_batch
    return plan.reshape(steps, -1)


def plan_steps(
    labels: np.ndarray, data: DataConfig, seed: int, steps: range
) -> Iterator[tuple[int, np.ndarray]]:
    """Each step with its global batch."""
    per_epoch = steps_per_epoch(len(labels), data)
    for step in steps:
        epoch, index = divmod(step, per_epoch)
        if step == steps.start or index == 0:
            plan = plan_epoch(labels, data, seed, epoch)
        yield step, plan[index]
