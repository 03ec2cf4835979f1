"""uint8 training batches, each a pure function of the seed, the step and the position in the global batch."""

from collections.abc import Generator, Sequence
from typing import NamedTuple

import numpy as np

from mindreid.config import Config
from mindreid.data.ahead import map_ahead
from mindreid.data.augment import DRAWS, augment
from mindreid.data.cache import ImageCache
from mindreid.data.colour import COLOUR_DRAWS, recolour
from mindreid.data.plan import Planner
from mindreid.data.samples import Dataset

_AUGMENT_STREAM, _COLOUR_STREAM, _MODEL_STREAM = 1, 4, 6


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
        self.planner = Planner(datasets, config.data, config.train.seed)
        self.crops = [crop for dataset in datasets for crop in dataset.crops(dataset.train)]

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
        for index, target, shape, colour in zip(indices.tolist(), images, shapes, colours, strict=True):
            image = recolour(self._cache.load(index, self.crops[index]), settings, colour)
            augment(image, settings, shape, target)
        needed = self._config.model.draws_per_image
        draws = np.array(self._draws(_MODEL_STREAM, step, needed), np.float32) if needed else None
        return Batch(images, self.planner.labels[indices], draws)

    def batches(self, steps: range) -> Generator[Batch, None, None]:
        return map_ahead(self._batch, self.planner.steps(steps), self._config.data.workers)
