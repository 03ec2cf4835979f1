import os
from pathlib import Path

import numpy as np
import pytest
from scipy.io import loadmat

from mindreid.config.data import DataConfig
from mindreid.data.formats import read_dataset
from mindreid.data.samples import Sample, cameras_of, identities_of
from mindreid.data.splits import scored_part, split_dataset, split_unseen
from mindreid.errors import UserError
from mindreid.evaluation.eval_set import EvalSet
from mindreid.retrieval.protocols import Matches, Protocol
from tests.support import make_tree


def sizes(dataset):
    return [(len(part), len(identities_of(part))) for part in (dataset.train, dataset.query, dataset.gallery)]


def protocol_of(dataset, choice=None):
    return Protocol(EvalSet(scored_part(dataset, DataConfig())[1], DataConfig(), {}).split, choice)


def positives_and_junk(dataset):
    """For each query, the names of each kind in the gallery."""
    protocol, names = protocol_of(dataset), np.array([Path(sample.path).name for sample in dataset.gallery])
    matches = Matches(protocol, protocol.trials[0])
    for positives, same in map(matches, range(len(matches))):
        yield set(names[positives]), set(names[same]) - set(names[positives])


def test_market_layout_from_its_parent(tmp_path):
    make_tree(
        tmp_path / "0007_c9 archive",
        "bounding_box_train/0002_c12s1_000451_03.jpg.jpg",
        "bounding_box_train/Thumbs.db",
        "Query/0001_c1s1_001051_00.JPG",
        "bounding_box_test/-1_c1s1_000401_03.jpg",
        "bounding_box_test/0000_c1s1_000151_01.jpg",
        "bounding_box_test/0001_c2s1_000301_00.jpg",
        "gt_bbox/0003_c1s1_000001_00.jpg",
    )
    dataset = read_dataset(tmp_path, DataConfig())
    assert dataset.train == [Sample("bounding_box_train/0002_c12s1_000451_03.jpg.jpg", "0002", "12")]
    assert (identities_of(dataset.query), identities_of(dataset.gallery)) == (["0001"], ["0000", "0001"])
    assert split_dataset(dataset, DataConfig()) == dataset
    assert identities_of(split_dataset(dataset, DataConfig(train_on_all=True)).train) == ["0001", "0002"]

    make_tree(tmp_path, "VeRi/image_train/0001_c001_0.jpg")
    with pytest.raises(UserError, match="several datasets"):
        read_dataset(tmp_path, DataConfig())


def test_cuhk03_needs_its_variant_when_both_are_there(tmp_path):
    folders = ("bounding_box_train", "query", "bounding_box_test")
    make_tree(
        tmp_path / "np",
        *(f"{kind}/{name}/0001_c2_1.png" for kind in ("detected", "labeled") for name in folders),
    )
    with pytest.raises(UserError, match="one of: detected, labeled"):
        read_dataset(tmp_path, DataConfig())
    assert read_dataset(tmp_path, DataConfig(variant="labeled")).root == tmp_path / "np/labeled"
    assert read_dataset(tmp_path / "np/detected", DataConfig()).query == [
        Sample("query/0001_c2_1.png", "0001", "2")
    ]


def test_vehicle_id_draws_one_gallery_image_an_identity(tmp_path):
    (tmp_path / "train_test_split").mkdir()
    (tmp_path / "train_test_split/train_list.txt").write_text("0000001 7\r\n0000002 7\r\n\r\n")
    (tmp_path / "train_test_split/test_list_800.txt").write_text(
        "".join(f"1{n:06d} {n % 5}\n" for n in range(20))
    )
    dataset = read_dataset(tmp_path, DataConfig())
    assert sizes(dataset) == [(2, 1), (15, 5), (5, 5)]
    assert dataset.train[0] == Sample("image/0000001.jpg", "7")
    assert dataset.gallery != read_dataset(tmp_path, DataConfig(split_seed=1)).gallery


def touch_all(root, paths):
    """Empty files will do, as reading a layout opens no image."""
    for folder in {os.path.dirname(path) for path in paths}:  # noqa: PTH120
        (root / folder).mkdir(parents=True, exist_ok=True)
    for path in paths:
        os.mknod(f"{root}/{path}")


def first_words(path):
    return [line.split()[0] for line in path.read_text().splitlines()]


@pytest.mark.parametrize("folders", [("train", "test"), ("mask_train_v2", "mask_test_v2")])
def test_msmt17(lists, folders):
    for folder in folders:
        (lists / "MSMT17" / folder).mkdir()
    dataset = read_dataset(lists / "MSMT17", DataConfig())
    assert sizes(dataset) == [(30248, 1041), (11659, 3060), (82161, 3060)]
    assert (len(dataset.spare), len(cameras_of(dataset.gallery)), dataset.published) == (2373, 15, True)
    assert dataset.train[0] == Sample(
        f"{folders[0]}/0000/0000_045_12_0303morning_0006_2.jpg", "train-0000", "12"
    )
    assert dataset.query[0].path.startswith(f"{folders[1]}/0000/")
    assert len(identities_of(split_dataset(dataset, DataConfig(train_on_all=True)).train)) == 4101


def test_veri(lists):
    root = lists / "VeRi"
    for split in ("train", "query", "test"):
        touch_all(root, [f"image_{split}/{name}" for name in first_words(root / f"veri_{split}_list.txt")])
    dataset = read_dataset(root, DataConfig())
    assert sizes(dataset) == [(37778, 576), (1678, 200), (11579, 200)]
    assert (len(cameras_of(dataset.train)), dataset.published) == (20, True)

    assert [Path(sample.path).name for sample in dataset.query] == first_words(root / "veri_query_list.txt")
    names = first_words(root / "veri_test_list.txt")
    official = (
        [
            {names[int(number) - 1] for number in line.split()}
            for line in (root / index).read_text().splitlines()
        ]
        for index in ("gt_index.txt", "jk_index.txt")
    )
    assert list(positives_and_junk(dataset)) == list(zip(*official, strict=True))


def test_sysu(lists):
    root = lists / "SYSU-MM01"
    touch_all(root, first_words(root / "all_image_names.txt"))
    dataset = read_dataset(root, DataConfig())
    assert sizes(dataset)[1:] == [(3803, 96), (301, 96)]
    assert len(identities_of(dataset.train)) == 395
    assert [sum(s.modality == kind for s in dataset.train) for kind in ("visible", "infrared")] == [
        22258,
        11909,
    ]
    assert (cameras_of(dataset.query), dataset.published) == ({"3", "6"}, True)

    orders = loadmat(root / "data_split/rand_perm_cam.mat")["rand_perm_cam"]
    for choice, cameras, shots, size in (
        ("sysu-all-single", (1, 2, 4, 5), 1, 301),
        ("sysu-all-multi", (1, 2, 4, 5), 10, 3010),
        ("sysu-indoor-single", (1, 2), 1, 112),
        ("sysu-indoor-multi", (1, 2), 10, 1120),
    ):
        protocol = protocol_of(dataset, choice)
        assert "10 official draws" in protocol.name
        for draw, trial in enumerate(protocol.trials):
            official = {
                f"{root}/cam{camera}/{identity}/{number:04d}.jpg"
                for camera in cameras
                for identity in identities_of(dataset.query)
                if (root / f"cam{camera}" / identity).exists()
                for number in orders[camera - 1, 0][int(identity) - 1, 0][draw, :shots]
            }
            assert (set(protocol.labels.paths[trial.gallery]), len(official)) == (official, size)


def test_regdb(lists):
    first, second = (read_dataset(lists / "RegDB", DataConfig(variant=trial)) for trial in (None, 2))
    assert sizes(first) == sizes(second) == [(4120, 206), (2060, 206), (2060, 206)]
    assert (first.query[0].modality, first.gallery[0].modality, first.published) == (
        "visible",
        "infrared",
        True,
    )
    with pytest.raises(UserError, match="another trial"):
        split_unseen(second, DataConfig(), identities_of(first.train))


@pytest.mark.skipif("MARKET1501" not in os.environ, reason="set MARKET1501 to the dataset's folder")
def test_market1501():
    dataset = read_dataset(Path(os.environ["MARKET1501"]), DataConfig())
    assert sizes(dataset) == [(12936, 751), (3368, 750), (15913, 751)]

    names = sorted(path.name for path in dataset.root.glob("bounding_box_test/*.jpg"))
    for query, (positives, _) in zip(dataset.query, positives_and_junk(dataset), strict=True):
        stem = Path(query.path).name.split(".")[0]
        official = loadmat(dataset.root / f"gt_query/{stem}_good.mat")["good_index"].ravel()
        assert positives == {names[int(number) - 1] for number in official}, stem
