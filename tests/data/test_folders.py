import pytest

from mindreid.config.data import DataConfig
from mindreid.data.formats import read_dataset
from mindreid.data.samples import Sample, cameras_of, identities_of
from mindreid.errors import UserError
from tests.support import make_tree, tiny_config


def read(root, names, folders=None):
    return read_dataset(make_tree(root, *names), DataConfig(folders=folders))


def test_names_stay_text_and_litter_is_ignored(tmp_path, caplog):
    caplog.set_level("INFO")
    litter = ["7/Thumbs.db", "7/._a.png", "7/.DS_Store", ".cache/x/a.png", "__MACOSX/7/a.png"]
    dataset = read(tmp_path, ["007/a", "7/a.PNG", "小白/a.png", "test/a.png", "7/notes.txt", *litter])
    assert [sample.path for sample in dataset.train] == ["007/a", "7/a.PNG", "test/a.png", "小白/a.png"]
    assert identities_of(dataset.train) == ["007", "7", "test", "小白"]
    assert "not images: 1 (7/notes.txt)" in caplog.text


@pytest.mark.parametrize(
    ("tops", "expected"),
    [
        ("Train QUERY gallery", ["Train", "", "QUERY", "gallery"]),
        ("train val test", ["train", "val", "test", ""]),
        ("query test", ["", "", "query", "test"]),
        ("test", ["", "", "test", ""]),
    ],
)
def test_split_folders(tmp_path, tops, expected):
    dataset = read(tmp_path, [f"{top}/a/1.png" for top in tops.split()])
    assert [
        "".join(s.path.removesuffix("/a/1.png") for s in samples) for _, samples in dataset.splits()
    ] == expected
    assert not dataset.faults


@pytest.mark.parametrize(
    ("folders", "path", "labels"),
    [
        ("identity/identity", "Greek/c01/1.png", ("Greek/c01",)),
        ("Identity\\sequence/", "cow17/monday/1.png", ("cow17", "", "monday")),
        ("camera/identity/sequence", "gate/cow17/t1/1.png", ("cow17", "gate", "gate/t1")),
        ("ignore/modality/identity", "2026/IR/cow17/1.png", ("cow17", "", "", "infrared")),
        ("identity/sequence", "cow17/1.png", ("cow17",)),
    ],
)
def test_the_option_names_the_levels(tmp_path, folders, path, labels):
    assert read(tmp_path, [path], folders).train == [Sample(path, *labels)]


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ([], "no images"),
        (["a/notes.txt"], "no images"),
        (["1.png"], "a manifest file"),
        (["cow17/monday/1.png"], r"identity/sequence +identity 'cow17', sequence 'monday'"),
        (["cow17/monday/1.png"], r"identity/identity +identity 'cow17/monday'"),
    ],
)
def test_refusals_name_the_cause(tmp_path, names, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path, names)


def test_images_at_another_depth_are_faults(tmp_path):
    dataset = read(tmp_path, ["a/1.png", "a/2.png", "a/old/3.png", "4.png"])
    assert [fault.split()[0] for fault in dataset.faults] == ["4.png", "a/old/3.png"]


def test_market_sorted_into_identity_folders_reads_as_the_original(tmp_path):
    names = {
        "bounding_box_train": [
            f"000{who}_c{camera}s1_000001_00.jpg" for who in (2, 7) for camera in (1, 2, 12)
        ],
        "query": ["0001_c1s1_000001_00.jpg"],
        "bounding_box_test": [
            f"{who}_c{n}s1_000002_00.jpg" for who in ("-1", "0000", "0001") for n in (1, 2)
        ],
    }
    original = read(tmp_path / "a", [f"{top}/{name}" for top in names for name in names[top]])
    train, query, gallery = names.values()
    tops = {"train_all": train, "val": train[::3], "train": set(train) - set(train[::3]), "query": query}
    tops |= {"gallery": gallery, "multi-query": query}
    ours = read(tmp_path / "b", [f"{top}/{name.split('_')[0]}/{name}" for top in tops for name in tops[top]])
    for (_, expected), (_, samples) in zip(original.splits(), ours.splits(), strict=True):
        assert [sample[1:] for sample in samples] == [sample[1:] for sample in expected]
    assert (len(ours.unlabelled), ours.distractor, ours.faults) == (2, "0000", ())
    assert not cameras_of(read_dataset(tmp_path / "b", DataConfig(pattern="*")).train)


@pytest.mark.parametrize(
    ("names", "labels"),
    [
        (["v1/0001_c002_00030600_0.jpg"], [("v1", "2", "")]),
        (["0000/0000_045_12_0303morning_0006_2.jpg"], [("0000", "12", "")]),
        (["0001/0001C6T0003F001.jpg"], [("0001", "6", "C6T0003")]),
        (["train/0001_c3s1_1.jpg"], [("0001", "3", "")]),
        (["a/Cam02-1.jpg", "a/a_c1_1.jpg", "a/x.jpg"], [("a", "2", ""), ("a", "1", ""), ("a", "", "")]),
        (["c1/herd_c1_1.jpg", "c2/herd_c2_1.jpg"], [("c1", "", ""), ("c2", "", "")]),
    ],
)
def test_usual_file_names_give_cameras(tmp_path, names, labels):
    assert [sample[1:4] for sample in read(tmp_path, names).train] == labels


@pytest.mark.parametrize(
    ("pattern", "path", "labels"),
    [
        ("{identity}_{camera}_*", "cow17_gate_1_2.jpg", ("cow17", "gate")),
        ("*-K{camera}.JPG", "cow17/a-k3.jpg", ("cow17", "3")),
        ("{camera}/{identity} ({sequence})", "2026/gate/Big Ben (2).png", ("Big Ben", "gate", "gate/2")),
        ("{modality}_{ignore}_{identity}", "IR_5_7.0.png", ("7", "", "", "infrared")),
    ],
)
def test_a_pattern_names_the_fields(tmp_path, pattern, path, labels):
    data = tiny_config(f"data.pattern={pattern}").data
    dataset = read_dataset(make_tree(tmp_path, path, "other/x.png"), data)
    assert dataset.train == [Sample(path, *labels)]
    assert dataset.faults == (f"other/x.png does not fit data.pattern={pattern}.",)


@pytest.mark.parametrize("word", ['[masks, "*_MASK.png"]', "*mask*"])
def test_excluded_files_are_in_no_source(tmp_path, word):
    masks = ["a/1_mask.png", "a/masks/1.png", "a/masks/2.png", "a/masks/3.png", "masks/a/1.png"]
    make_tree(tmp_path / "own", "a/1.png", *masks)
    (tmp_path / "own/m.csv").write_text(
        "\n".join(["path,identity", *(f"{path},a" for path in ["a/1.png", *masks])])
    )
    make_tree(tmp_path / "market/bounding_box_train", "0001_c1_1.png", "0001_c1_1_mask.png", "masks/1.png")
    for source in ("own", "own/m.csv", "market"):
        dataset = read_dataset(tmp_path / source, tiny_config(f"data.exclude={word}").data)
        assert (len(dataset.train), dataset.faults) == (1, ())


def test_a_link_to_a_folder_above_is_refused(tmp_path):
    (make_tree(tmp_path, "a/1.png") / "a/loop").symlink_to(tmp_path)
    with pytest.raises(UserError, match="links to a folder that holds it"):
        read_dataset(tmp_path, DataConfig())
