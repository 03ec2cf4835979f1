"""uint8 training batches, each a pure function of the seed, the step and the position in the global batch."""

import logging
from collections.abc import Generator, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from mindreid.config import Config
from mindreid.data.augment import COLOUR_DRAWS, DRAWS, augment, recolour
from mindreid.data.cache import ImageCache
from mindreid.data.prefetch import prefetch
from mindreid.data.sampler import PKSampler
from mindreid.data.samples import Dataset
from mindreid.errors import UserError

log = logging.getLogger(__name__)

_AUGMENT_STREAM, _COLOUR_STREAM, _MODEL_STREAM = 1, 4, 6
_MOST_STAND_INS, _MOST_WARNINGS = 10_000, 10


class Batch(NamedTuple):
    images: np.ndarray  # uint8 [N, H, W, 3]
    labels: np.ndarray  # int32 [N]
    draws: np.ndarray | None = None  # float32 [N, K], uniform, for a model that needs any


class Loader:
    """Yields the `share` of each global batch that one rank trains on."""

    def __init__(
        self,
        datasets: Sequence[Dataset],
        config: Config,
        share: slice = slice(None),
        cache: ImageCache | None = None,
    ) -> None:
        self._config, self._share, self._cache = config, share, cache or ImageCache(config.data)
        self.planner = PKSampler(datasets, config.data, config.train.seed)
        self.crops = [crop for dataset in datasets for crop in dataset.crops(dataset.train)]
        self._skipped: set[int] = set()

    def _stand_ins(self, index: int) -> Iterator[int]:
        """The later images of its identity, then the earlier ones, then those of other identities."""
        rows = np.roll(np.arange(len(self.crops)), -index)
        is_other = self.planner.labels[rows] != self.planner.labels[index]
        yield from rows[np.argsort(is_other, kind="stable")[1:_MOST_STAND_INS]].tolist()

    def _load(self, index: int) -> tuple[int, np.ndarray]:
        """The image with its number. Where unreadable ones are skipped, that may be another's."""
        for row in chain([index], self._stand_ins(index)):
            try:
                return row, self._cache.load(row, self.crops[row])
            except UserError as error:
                if not self._config.data.skip_unreadable:
                    raise
                if row not in self._skipped and len(self._skipped) < _MOST_WARNINGS:
                    self._skipped.add(row)
                    log.warning("WARNING: %s Another image takes its place.", error)
        raise UserError(f"Neither {self.crops[index].path} nor the images after it can be read.")

    def _draws(self, stream: int, step: int, count: int) -> list[list[float]]:
        rng = np.random.default_rng([self._config.train.seed, stream, step])
        return list(rng.random((self._config.data.batch_size, count))[self._share].tolist())

    def _batch(self, planned: tuple[int, np.ndarray]) -> Batch:
        step, indices, settings = planned[0], planned[1][self._share], self._config.augment
        shapes, colours = (
            self._draws(_AUGMENT_STREAM, step, DRAWS),
            self._draws(_COLOUR_STREAM, step, COLOUR_DRAWS),
        )
        images = np.zeros((len(indices), *self._config.data.image_size, 3), np.uint8)
        loaded = [self._load(index) for index in indices.tolist()]
        for (_, image), target, shape, colour in zip(loaded, images, shapes, colours, strict=True):
            augment(recolour(image, settings, colour), settings, shape, target)
        needed = self._config.model.draws_per_image
        draws = np.array(self._draws(_MODEL_STREAM, step, needed), np.float32) if needed else None
        return Batch(images, self.planner.labels[[row for row, _ in loaded]], draws)

    def batches(self, steps: range) -> Generator[Batch, None, None]:
        return prefetch(self._batch, self.planner.steps(steps), self._config.data.workers)


class Lookahead:
    """Batches, with notice of an unreadable image one batch early, so that the run can save before it.

    After a fault the last batch repeats: a rank must keep step with the others until all agree to stop.
    """

    def __init__(self, batches: Iterator[Batch], count: int) -> None:
        self._batches, self._count = batches, count
        self.fault: str | None = None

    def _next(self) -> Batch | None:
        try:
            return next(self._batches, None)
        except UserError as error:
            self.fault = str(error)
            return None

    def __iter__(self) -> Iterator[Batch]:
        batch = self._next()
        for _ in range(self._count):
            if batch is None:
                return
            following = None if self.fault else self._next()
            yield batch
            batch = batch if self.fault else following
