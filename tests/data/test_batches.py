import numpy as np
import pytest

from mindreid.config.schema import AugmentConfig, DataConfig
from mindreid.data.augment import DRAWS, augment
from mindreid.data.layouts import read_dataset
from mindreid.data.loader import Loader
from mindreid.data.plan import plan_epoch
from tests.support import tiny_config


@pytest.mark.parametrize("seed", range(30))
def test_batches_hold_distinct_identities_whatever_their_sizes(seed):
    rng = np.random.default_rng(seed)
    ids, each = int(rng.integers(2, 6)), int(rng.integers(1, 5))
    counts = rng.choice([1, 2, 5, 9, 200], ids + rng.integers(8))
    labels = rng.permutation(np.repeat(np.arange(len(counts)), counts))
    plan = plan_epoch(labels, DataConfig(ids_per_batch=ids, images_per_id=each), seed, 0)
    assert plan.shape == (max(1, len(labels) // (ids * each)), ids * each)
    for batch in plan.reshape(-1, ids, each):
        assert len(set(labels[batch[:, 0]])) == ids
        for group in batch:
            (label,) = set(labels[group])
            assert len(set(group)) == min(each, counts[label])


def test_every_image_trains_and_epochs_differ():
    labels = np.repeat(np.arange(40), [1, 2, 7, 12] * 10)
    plans = [plan_epoch(labels, DataConfig(ids_per_batch=4), 0, epoch) for epoch in range(10)]
    assert set(np.ravel(plans)) == set(range(len(labels)))
    assert not np.array_equal(plans[0], plans[1])


def test_batches_depend_on_neither_workers_nor_cache_nor_restarts_nor_ranks(pedestrians):
    def images(steps, share, *overrides):
        loader = Loader(read_dataset(pedestrians), tiny_config(*overrides), share)
        return np.stack([batch.images for batch in loader.batches(steps)])

    whole = images(range(25), slice(None), "data.workers=0", "data.cache_mb=0")
    assert np.array_equal(whole[7:, 3:6], images(range(7, 25), slice(3, 6), "data.workers=3"))
    assert not np.array_equal(whole, images(range(25), slice(None), "train.seed=1"))


IMAGE = np.random.default_rng(0).integers(1, 100, (40, 20, 3), np.uint8)


def augmented(count, **settings):
    draws = np.random.default_rng(1).random((count, DRAWS)).tolist()
    return [
        augment(IMAGE, AugmentConfig(**{"flip": 0.0, "pad": 0, "erase": 0.0} | settings), row)
        for row in draws
    ]


@pytest.mark.parametrize("pad", [2, 25])
def test_shifts_are_crops_of_the_padded_image(pad):
    padded = np.pad(IMAGE, ((pad, pad), (pad, pad), (0, 0)))
    crops = {padded[y : y + 40, x : x + 20].tobytes() for y in range(2 * pad + 1) for x in range(2 * pad + 1)}
    seen = {image.tobytes() for image in augmented(300, pad=pad)}
    assert seen <= crops
    assert len(seen) >= 25


def test_flips_at_the_given_rate():
    flipped = [np.array_equal(image, IMAGE[:, ::-1]) for image in augmented(500, flip=0.3)]
    assert np.mean(flipped) == pytest.approx(0.3, abs=0.06)


def test_erases_one_rectangle_of_the_given_area():
    for image in augmented(100, erase=1.0, erase_area=(0.1, 0.3)):
        erased = (image == (124, 116, 104)).all(2)
        assert erased.sum() == erased.any(0).sum() * erased.any(1).sum()
        assert 0.08 < erased.mean() < 0.33
        assert np.array_equal(image[~erased], IMAGE[~erased])
