import colorsys
from collections import Counter
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from mindreid.config.data import DataConfig
from mindreid.config.schema import AugmentConfig
from mindreid.data.augment import COLOUR_DRAWS, DRAWS, augment, recolour
from mindreid.data.formats import read_dataset
from mindreid.data.images import load_image
from mindreid.data.loader import Loader
from mindreid.data.sampler import PKSampler
from mindreid.data.samples import MODALITIES, Dataset, Sample
from mindreid.data.splits import class_names
from tests.support import tiny_config


def dataset_of(labels, **columns):
    rows = [{name: str(column[row]) for name, column in columns.items()} for row in range(len(labels))]
    return Dataset(
        Path(), [Sample("", f"{label:03d}", **row) for label, row in zip(labels, rows, strict=True)]
    )


@pytest.mark.parametrize("seed", range(30))
def test_batches_hold_distinct_identities_whatever_their_sizes(seed):
    rng = np.random.default_rng(seed)
    ids, each = int(rng.integers(2, 6)), int(rng.integers(1, 5))
    counts = rng.choice([1, 2, 5, 9, 200], ids + rng.integers(8))
    labels = rng.permutation(np.repeat(np.arange(len(counts)), counts))
    plan = PKSampler([dataset_of(labels)], DataConfig(ids_per_batch=ids, images_per_id=each), seed).epoch(0)
    assert plan.shape == (max(1, len(labels) // (ids * each)), ids * each)
    for batch in plan.reshape(-1, ids, each):
        assert len(set(labels[batch[:, 0]])) == ids
        for group in batch:
            (label,) = set(labels[group])
            assert len(set(group)) == min(each, counts[label])


def test_every_image_trains_and_epochs_differ():
    labels = np.repeat(np.arange(40), [1, 2, 7, 12] * 10)
    plans = list(map(PKSampler([dataset_of(labels)], DataConfig(ids_per_batch=4), 0).epoch, range(10)))
    assert set(np.ravel(plans)) == set(range(len(labels)))
    assert not np.array_equal(plans[0], plans[1])


@pytest.mark.parametrize(("sampler", "kinds"), [("camera", list("abcdef")), ("modality", MODALITIES)])
def test_groups_are_balanced_however_lopsided_the_data(sampler, kinds):
    rng = np.random.default_rng(0)
    labels, weights = rng.integers(12, size=600), 3.0 ** -np.arange(len(kinds))
    column = rng.choice(kinds, 600, p=weights / weights.sum())
    planner = PKSampler(
        [dataset_of(labels, **{sampler: column})], DataConfig(ids_per_batch=3, sampler=sampler), 0
    )
    for group in planner.epoch(0).reshape(-1, 4):
        (label,) = set(labels[group])
        drawn = Counter(column[group])
        assert len(drawn) == min(4, len(set(column[labels == label])))
        assert max(drawn.values()) - min(drawn.values()) <= 1
    assert len(set(np.ravel(list(map(planner.epoch, range(30)))))) > 590


def test_identities_of_several_datasets_do_not_collide():
    datasets = [dataset_of([1, 0, 1]), dataset_of([0, 2])]
    labels = PKSampler(datasets, DataConfig(), 0).labels
    assert [class_names(datasets)[label] for label in labels] == ["1:001", "1:000", "1:001", "2:000", "2:002"]


def test_batches_depend_on_neither_workers_nor_cache_nor_restarts_nor_ranks(pedestrians):
    def images(steps, share, *overrides):
        config = tiny_config("augment={jitter: 0.5, hue: 0.1, greyscale: 0.2, autoaugment: 0.5}", *overrides)
        loader = Loader([read_dataset(pedestrians, config.data)], config, share)
        return np.stack([batch.images for batch in loader.batches(steps)])

    whole = images(range(25), slice(None), "data.workers=0", "data.cache_mb=0")
    for workers in (0, 1, 5):
        assert np.array_equal(whole, images(range(25), slice(None), f"data.workers={workers}"))
    assert np.array_equal(whole[7:, 3:6], images(range(7, 25), slice(3, 6), "data.cache_mb=0"))
    assert not np.array_equal(whole, images(range(25), slice(None), "train.seed=1"))


def test_a_batch_names_each_images_row_camera_and_modality(pedestrians):
    config = tiny_config("augment={flip: 0, pad: 0, erase: 0}")
    first = read_dataset(pedestrians, config.data)
    kinds = ("", *MODALITIES)
    relabelled = [
        sample._replace(camera=("c1", "", "a")[row % 3], modality=kinds[row // 2 % 3])
        for row, sample in enumerate(first.train)
    ]
    samples, cameras = first.train + relabelled, {}
    for batch in Loader([first, replace(first, train=relabelled)], config).batches(range(22)):
        for image, row, camera, modality in zip(
            batch.images, batch.index, batch.camera, batch.modality, strict=True
        ):
            assert np.array_equal(image, load_image(pedestrians / samples[row].path, config.data))
            assert kinds[modality + 1] == samples[row].modality
            assert cameras.setdefault((row >= len(first.train), samples[row].camera), camera) == camera
    assert cameras[True, ""] == -1
    assert [cameras[key] for key in sorted(cameras) if key[1]] == list(range(len(cameras) - 1))


IMAGE = np.random.default_rng(0).integers(1, 100, (40, 20, 3), np.uint8)


def augmented(count, **settings):
    config = AugmentConfig(**{"flip": 0.0, "pad": 0, "erase": 0.0} | settings)
    images = np.zeros((count, *IMAGE.shape), np.uint8)
    for target, draws in zip(images, np.random.default_rng(1).random((count, DRAWS)).tolist(), strict=True):
        augment(IMAGE, config, draws, target)
    return images


def recoloured(count, image=IMAGE, **settings):
    draws = np.random.default_rng(1).random((count, COLOUR_DRAWS)).tolist()
    return np.float32([recolour(image, AugmentConfig(**settings), row) for row in draws])


def test_greyscale_is_the_luma_at_the_given_rate():
    luma = IMAGE @ np.float32([0.299, 0.587, 0.114])
    grey = np.abs(recoloured(300, greyscale=0.3) - luma[..., None]).max((1, 2, 3)) <= 1
    assert grey.mean() == pytest.approx(0.3, abs=0.08)


def test_jitter_spans_its_limits():
    only = {"jitter": 1.0, "brightness": 0.0, "contrast": 0.0, "saturation": 0.0}
    gains = recoloured(200, **only | {"brightness": 0.4}).mean((1, 2, 3)) / IMAGE.mean()
    spreads = recoloured(200, IMAGE + 70, **only | {"contrast": 0.2}).std((1, 2, 3)) / IMAGE.std()
    assert [gains.min(), gains.max(), spreads.min(), spreads.max()] == pytest.approx(
        [0.6, 1.4, 0.8, 1.2], abs=0.03
    )
    pixels = recoloured(200, np.uint8([[[0, 200, 200]]]), **only | {"hue": 0.1})[:, 0, 0]
    hues = [colorsys.rgb_to_hsv(*pixel)[0] for pixel in pixels]
    assert [min(hues), max(hues)] == pytest.approx([0.4, 0.6], abs=0.01)


def test_autoaugment_varies_at_the_given_rate():
    images = recoloured(600, autoaugment=0.5)
    assert 0.3 < (images != IMAGE).any((1, 2, 3)).mean() < 0.5  # a policy sometimes does nothing
    assert len({image.tobytes() for image in images}) > 25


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
