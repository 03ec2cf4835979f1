"""The loader makes uint8 training batches. Each is a pure function of the seed and the step."""

import logging
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np

from mindreid.config import Config
from mindreid.data.augment import COLOUR_DRAWS, DRAWS, augment, recolour
from mindreid.data.cache import ImageCache
from mindreid.data.prefetch import prefetch
from mindreid.data.sampler import PKSampler
from mindreid.data.samples import MODALITIES, Dataset, cameras_of
from mindreid.errors import UserError

log = logging.getLogger(__name__)

_AUGMENT_STREAM, _COLOUR_STREAM, _MODEL_STREAM = 1, 4, 6
_MOST_STAND_INS, _MOST_WARNINGS = 10_000, 10


@dataclass(frozen=True)
class Batch:
    """A batch has a row for each image. An objective names the fields that are sent to the device."""

    images: np.ndarray  # uint8 [N, H, W, 3]
    labels: np.ndarray  # int32 [N]
    draws: np.ndarray | None = None  # float32 [N, K], uniform, for a model that needs any
    index: np.ndarray | None = None  # int32 [N], counted through the training splits of all datasets
    camera: np.ndarray | None = None  # int32 [N], by sorted name within each dataset, or -1 if unknown
    modality: np.ndarray | None = None  # int32 [N]: 0 is visible, 1 is infrared, and -1 is unknown


def _camera_numbers(datasets: Sequence[Dataset]) -> np.ndarray:
    """Two datasets never share a camera, even under one name."""
    numbers: list[int] = []
    for dataset in datasets:
        first = max(numbers, default=-1) + 1
        known = {name: number for number, name in enumerate(sorted(cameras_of(dataset.train)), first)}
        numbers += [known.get(sample.camera, -1) for sample in dataset.train]
    return np.array(numbers, np.int32)


class Loader:
    """It yields the `share` of each global batch that one rank trains on."""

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
        self._cameras = _camera_numbers(datasets)
        kinds = {name: number for number, name in enumerate(MODALITIES)}
        self._modalities = np.array(
            [kinds.get(sample.modality, -1) for dataset in datasets for sample in dataset.train], np.int32
        )
        self._skipped: set[int] = set()

    def _stand_ins(self, index: int) -> Iterator[int]:
        """Yields the later images of its identity, then the earlier ones, then those of other identities."""
        rows = np.roll(np.arange(len(self.crops)), -index)
        is_other = self.planner.labels[rows] != self.planner.labels[index]
        yield from rows[np.argsort(is_other, kind="stable")[1:_MOST_STAND_INS]].tolist()

    def _load(self, index: int) -> tuple[int, np.ndarray]:
        """Returns the image with its number. Where unreadable ones are skipped, that may be another's."""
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
        rows = np.array([row for row, _ in loaded], np.int32)
        return Batch(
            images, self.planner.labels[rows], draws, rows, self._cameras[rows], self._modalities[rows]
        )

    def batches(self, steps: range) -> Generator[Batch, None, None]:
        return prefetch(self._batch, self.planner.steps(steps), self._config.data.workers)


class Lookahead:
    """It notices an unreadable image one batch early, so that the run can save before it.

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
