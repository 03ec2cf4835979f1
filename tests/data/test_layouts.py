"""Small copies of the benchmarks' layouts, which need no outside data."""

from unittest.mock import Mock

import numpy as np
import pytest
from scipy.io import savemat

from mindreid.config.data import DataConfig
from mindreid.data.formats import read_dataset
from mindreid.data.samples import Sample, identities_of
from mindreid.data.splits import split_dataset
from mindreid.errors import UserError
from mindreid.evaluation.data_check import check_dataset
from mindreid.evaluation.scoring import embed_split
from tests.support import make_tree, tiny_config

ALL = DataConfig(train_on_all=True)


def write(root, files):
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    return root


def test_a_person_numbered_zero_is_no_distractor(tmp_path):
    names = ["bounding_box_train/0001_c1_1.jpg", "query/0000_c1_1.jpg", "bounding_box_test/0000_c2_1.jpg"]
    trained = split_dataset(read_dataset(make_tree(tmp_path, *names), ALL), ALL).train
    assert [sample.path for sample in trained] == names


@pytest.mark.parametrize(("train", "test"), [("train", "test"), ("mask_train_v2", "mask_test_v2")])
def test_msmt17(tmp_path, train, test):
    names = {"train": "000_12", "val": "001_03", "query": "000_01", "gallery": "001_15"}
    paths = {split: f"0000/0000_{name}_0303morning_0006_2_ex.jpg" for split, name in names.items()}
    write(tmp_path, {f"list_{split}.txt": f"{path} 0\r\n" for split, path in paths.items()})
    dataset = read_dataset(make_tree(tmp_path, f"{train}/x.jpg", f"{test}/x.jpg"), DataConfig())
    assert dataset.train + dataset.spare + dataset.query + dataset.gallery == [
        Sample(f"{train}/{paths['train']}", "train-0000", "12"),
        Sample(f"{train}/{paths['val']}", "train-0000", "3"),
        Sample(f"{test}/{paths['query']}", "test-0000", "1"),
        Sample(f"{test}/{paths['gallery']}", "test-0000", "15"),
    ]
    (tmp_path / "list_val.txt").unlink()
    with pytest.raises(UserError, match=r"list_val\.txt is missing"):
        read_dataset(tmp_path, DataConfig())


def test_veri(tmp_path):
    names = [
        "image_train/0001_c001_00016450_0.jpg",
        "image_query/0002_c002_0_0.jpg",
        "image_test/0002_c020_1_0.jpg",
    ]
    dataset = read_dataset(make_tree(tmp_path, *names), DataConfig())
    expected = [
        [Sample(*each)] for each in zip(names, ("0001", "0002", "0002"), ("1", "2", "20"), strict=True)
    ]
    assert [dataset.train, dataset.query, dataset.gallery] == expected


def test_regdb(tmp_path):
    files = {
        f"idx/{side}_{kind.lower()}_{trial}.txt": f"{kind}/{side}{trial}/a.bmp 0\n"
        for side in ("train", "test")
        for kind in ("Visible", "Thermal")
        for trial in (1, 2)
    }
    dataset = read_dataset(write(tmp_path, files), DataConfig(variant=2))
    assert dataset.train + dataset.query + dataset.gallery == [
        Sample(f"{kind}/{side}2/a.bmp", f"regdb2-{side}-000", kind.lower(), modality=modality)
        for side in ("train", "test")
        for kind, modality in (("Visible", "visible"), ("Thermal", "infrared"))
    ]
    assert dataset.protocol == "regdb-visible-thermal"


@pytest.mark.parametrize("release", [1, 2])
def test_veri_wild(tmp_path, release):
    samples = [
        Sample(f"images/0000{who}/00000{n}.jpg", f"0000{who}", str(100 + n)) for n, who in enumerate("12233")
    ]
    stems = [sample.path[7:-4] for sample in samples]
    if release == 1:
        names, lines = ("train_list", "test_3000_query", "test_3000", "test_5000_query", "test_5000"), stems
        info = [f"{stem};{100 + n};2018-03-01 10:00:00;Audi;SUV;black" for n, stem in enumerate(stems)]
        write(tmp_path, {"train_test_split/vehicle_info.txt": "\n".join(["id/image;Camera ID;Time", *info])})
    else:
        names = (
            "train_list_start0",
            "test_3000_id_query",
            "test_3000_id",
            "test_5000_id_query",
            "test_5000_id",
        )
        lines = [f"{stem}.jpg 0 {100 + n}" for n, stem in enumerate(stems)]
    write(tmp_path, {f"train_test_split/{name}.txt": line for name, line in zip(names, lines, strict=True)})
    small, medium = (read_dataset(tmp_path, DataConfig(variant=size)) for size in (None, 5000))
    assert (small.train + small.query + small.gallery + medium.query + medium.gallery, small.caveats) == (
        samples,
        (),
    )


def test_mot_sequences(tmp_path):
    lines = ["1,1,91,21,32,64,1,1,1", "2,1,-4,1,31.6,64,1,-1,-1,-1", "2,2,5,5,9,9,0,8,1", "2,3,5,5,9,9", ""]
    for name in ("MOT17-02-DPM", "MOT17-02-SDP", "MOT17-04-DPM"):
        write(tmp_path / "train" / name, {"gt/gt.txt": "\r\n".join(lines)})
        make_tree(tmp_path / "train" / name, "img1/000001.jpg", "img1/000002.jpg")
    make_tree(tmp_path, "test/MOT17-01-DPM/img1/000001.jpg")
    whole = read_dataset(tmp_path, DataConfig())
    assert identities_of(whole.train) == ["MOT17-02/1", "MOT17-02/3", "MOT17-04/1", "MOT17-04/3"]
    assert (len(whole.train), whole.query, whole.faults) == (6, [], ())

    one = write(tmp_path / "train/MOT17-04-DPM", {"gt/gt.txt": "\n".join([*lines[:2], "3,1,1,1,9,9", "1,2"])})
    dataset = read_dataset(one, DataConfig())
    assert dataset.train == [
        Sample("img1/000001.jpg", "MOT17-04/1", box=(90, 20, 32, 64)),
        Sample("img1/000002.jpg", "MOT17-04/1", box=(-5, 0, 32, 64)),
    ]
    assert [fault.partition("line ")[2][:20] for fault in dataset.faults] == [
        "3: the video has no ",
        "4: it is not frame, ",
    ]


def write_mars(root):
    """Tracklets of two frames, each by its identity and camera."""
    tracklets = {"train": [(1, 1), (3, 2)], "test": [(-1, 1), (0, 1), (2, 1), (2, 2), (4, 1), (4, 3)]}
    for side, labels in tracklets.items():
        names = [
            f"{str(who).rjust(4, '0')}C{camera}T0001F00{n}.jpg" for who, camera in labels for n in (1, 2)
        ]
        write(root, {f"info/{side}_name.txt": "\r\n".join(names)})
        make_tree(root, *(f"bbox_{side}/{name[:4]}/{name}" for name in names))
        table = [(2 * n + 1, 2 * n + 2, *each) for n, each in enumerate(labels)]
        savemat(root / f"info/tracks_{side}_info.mat", {f"track_{side}_info": table})
    savemat(root / "info/query_IDX.mat", {"query_IDX": [3, 6]})
    return root


def test_mars_keeps_its_tracklets(tmp_path):
    dataset = read_dataset(write_mars(tmp_path), DataConfig())
    assert dataset.train[1] == Sample("bbox_train/0001/0001C1T0001F002.jpg", "0001", "1", "train-1")
    assert [sample[1:3] for sample in dataset.query] == [("0002", "1")] * 2 + [("0004", "3")] * 2
    assert (len(dataset.gallery), identities_of(dataset.gallery)) == (10, ["0000", "0002", "0004"])
    assert len(split_dataset(dataset, ALL).train) == 12
    write(tmp_path, {"info/test_name.txt": "0002C1T0001F001.jpg"})
    with pytest.raises(UserError, match="does not fit the 1 names"):
        read_dataset(tmp_path, DataConfig())


def test_mars_is_scored_by_the_mean_of_each_tracklet(tmp_path):
    dataset, config = read_dataset(write_mars(tmp_path), DataConfig()), tiny_config()
    paths = [crop.path for crop in dataset.crops(dataset.gallery)]
    embedder = Mock(config=config, dimensions=10)
    embedder.batches = lambda crops, *_: [np.eye(10)[[paths.index(crop.path) for crop in crops]]]
    check = check_dataset(dataset, config.data)
    features = embed_split(embedder, dataset, check.eval_set)
    means = np.eye(5).repeat(2, 1) / np.sqrt(2)
    np.testing.assert_allclose(features.gallery, means, atol=1e-6)
    np.testing.assert_allclose(features.query, means[[1, 4]], atol=1e-6)
    assert (features.split.query.cameras.tolist(), check.faults) == (["1", "3"], [])
