import os
import tempfile

import numpy as np
import pytest
from PIL import Image

from mindreid.config.data import DataConfig
from mindreid.data import cache
from mindreid.data.cache import ImageCache
from mindreid.data.formats import read_dataset
from mindreid.data.images import Crop
from mindreid.data.loader import Loader
from mindreid.errors import UserError
from tests.support import make_tree, tiny_config

DATA = DataConfig(image_size=(256, 256), cache_mb=1)  # room for five


@pytest.fixture
def decodes(monkeypatch):
    calls, load = [], cache.load_image
    monkeypatch.setattr(cache, "load_image", lambda crop, data: calls.append(crop.path) or load(crop, data))
    return calls


def grey(path, level):
    Image.new("L", (4, 4), level).save(path, "BMP")
    return Crop(str(path))


def test_ranks_share_one_budget_and_leave_no_file(tmp_path, decodes, monkeypatch):
    crops, others = [grey(tmp_path / str(level), level) for level in range(8)], []
    (tmp_path / "tmp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path / "tmp"))
    first = ImageCache(DATA, "job", lambda: others.append(ImageCache(DATA, "job")))
    for rank in (first, *others):
        assert [np.unique(rank.load(*item)).item() for item in enumerate(crops)] == list(range(8))
    assert decodes == [crop.path for crop in crops + crops[5:]]
    assert not list((tmp_path / "tmp").iterdir())


def test_a_changed_file_is_never_served_stale(tmp_path):
    images, crop = ImageCache(DATA), grey(tmp_path / "a", 1)
    assert images.load(0, crop).max() == 1
    before = (tmp_path / "a").stat()
    while (tmp_path / "a").stat().st_ctime_ns == before.st_ctime_ns:  # the clock may be coarse
        grey(tmp_path / "a", 2)
    os.utime(tmp_path / "a", ns=(before.st_atime_ns, before.st_mtime_ns))  # as `cp -p` would
    assert images.load(0, crop).min() == 2


def test_a_full_disk_only_costs_time(tmp_path, monkeypatch):
    def no_room(*arguments):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "pwrite", no_room)
    images, crop = ImageCache(DATA), grey(tmp_path / "a", 9)
    assert images.load(0, crop).min() == images.load(0, crop).min() == 9


def test_a_failing_worker_is_an_error_and_the_dataset_is_never_written(tmp_path):
    make_tree(tmp_path, *(f"{name}/{shot}.jpg" for name in "abcd" for shot in "12"))
    files, config = set(tmp_path.rglob("*")), tiny_config("data.workers=3")
    loader = Loader([read_dataset(tmp_path, config.data)], config)
    assert len(list(loader.batches(range(3)))) == 3
    assert set(tmp_path.rglob("*")) == files
    (tmp_path / "b/1.jpg").unlink()
    with pytest.raises(UserError, match=r"b/1\.jpg does not exist"):
        list(loader.batches(range(3)))
