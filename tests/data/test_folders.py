import pytest

from mindreid.config.data import DataConfig
from mindreid.data.formats import read_dataset
from mindreid.data.samples import Sample, identities_of
from mindreid.errors import UserError
from tests.support import make_tree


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
