"""uint8 training batches, each a pure function of the seed, the step and the position in the global batch."""

from collections import deque
from collections.abc import Callable, Generator, Iterable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import NamedTuple, TypeVar

import numpy as np

from mindreid.config import Config
from mindreid.data.augment import DRAWS, augment
from mindreid.data.images import load_image
from mindreid.data.plan import plan_steps
from mindreid.data.samples import Dataset, identities_of

_AUGMENT_STREAM = 1

Item = TypeVar("Item")
Result = TypeVar("Result")


def map_ahead(
    work: Callable[[Item], Result], items: Iterable[Item], workers: int
) -> Generator[Result, None, None]:
    """`map`, with threads that keep a bounded number of results ready."""
    if not workers:
        yield from map(work, items)
        return
    with ThreadPoolExecutor(workers) as pool:
        pending: deque[Future[Result]] = deque()
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


class Batch(NamedTuple):
    images: np.ndarray  # uint8 [N, H, W, 3]
    labels: np.ndarray  # int32 [N]


class Loader:
    """Yields the `share` of each global batch that one rank trains on."""

    def __init__(self, dataset: Dataset, config: Config, share: slice = slice(None)) -> None:
        self._config, self._share = config, share
        self._paths = dataset.paths(dataset.train)
        classes = {name: label for label, name in enumerate(identities_of(dataset.train))}
        self._labels = np.array([classes[sample.identity] for sample in dataset.train], np.int32)
        height, width = config.data.image_size
        self._cache: dict[int, np.ndarray] = {}
        self._cache_capacity = config.data.cache_mb * 2**20 // (height * width * 3)

    def _image(self, index: int) -> np.ndarray:
        image = self._cache.get(index)
        if image is None:
            image = load_image(self._paths[index], self._config.data)
            if len(self._cache) < self._cache_capacity:
                self._cache[index] = image
        return image

    def _batch(self, planned: tuple[int, np.ndarray]) -> Batch:
        step, indices = planned
        rng = np.random.default_rng([self._config.train.seed, _AUGMENT_STREAM, step])
        all_draws = rng.random((len(indices), DRAWS))[self._share].tolist()
        indices = indices[self._share]
        images = [
            augment(self._image(index), self._config.augment, draws)
            for index, draws in zip(indices.tolist(), all_draws, strict=True)
        ]
        return Batch(np.stack(images), self._labels[indices])

    def batches(self, steps: range) -> Generator[Batch, None, None]:
        plan = plan_steps(self._labels, self._config.data, self._config.train.seed, steps)
        return map_ahead(self._batch, plan, self._config.data.workers)
