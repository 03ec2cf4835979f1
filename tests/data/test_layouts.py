import pytest
from PIL import Image

from mindreid.data.checks import check_scorable
from mindreid.data.layouts import read_dataset
from mindreid.data.samples import Sample, identities_of
from mindreid.errors import UserError


def make_tree(root, *names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        if name.endswith((".db", ".txt")):
            (root / name).write_text("not an image")
        else:
            Image.new("RGB", (2, 2)).save(root / name, "PNG")
    return root


def test_market_layout_from_its_parent(tmp_path):
    root = tmp_path / "0007_c9 archive"
    make_tree(
        root,
        "bounding_box_train/0002_c12s1_000451_03.jpg.jpg",
        "bounding_box_train/Thumbs.db",
        "Query/0001_c1s1_001051_00.JPG",
        "bounding_box_test/-1_c1s1_000401_03.jpg",
        "bounding_box_test/0000_c1s1_000151_01.jpg",
        "bounding_box_test/0001_c2s1_000301_00.jpg",
        "gt_bbox/0003_c1s1_000001_00.jpg",
    )
    dataset = read_dataset(tmp_path)
    assert dataset.train == [Sample("bounding_box_train/0002_c12s1_000451_03.jpg.jpg", "0002", "12")]
    assert (identities_of(dataset.query), identities_of(dataset.gallery)) == (["0001"], ["0000", "0001"])
    assert dataset.skipped == ["bounding_box_train/Thumbs.db"]
    assert dataset.split(0.5, 0) == dataset


def test_identity_folders_keep_names_as_text(tmp_path):
    make_tree(tmp_path, "007/a", "7/a.png", "小白/a.png", "7/notes.txt", ".cache/x/a.png", "__MACOSX/7/a.png")
    dataset = read_dataset(tmp_path)
    assert identities_of(dataset.train) == ["007", "7", "小白"]
    assert dataset.skipped == ["7/notes.txt"]


def test_split_folders(tmp_path):
    dataset = read_dataset(make_tree(tmp_path, "Train/a/1.png", "query/b/1.png", "gallery/b/1.png"))
    assert [[sample.path for sample in samples] for _, samples in dataset.splits()] == [
        ["Train/a/1.png"],
        ["query/b/1.png"],
        ["gallery/b/1.png"],
    ]
    check_scorable(dataset)


def test_split_is_by_identity_and_seeded(tmp_path):
    dataset = read_dataset(make_tree(tmp_path, *(f"{i}/{j}.png" for i in range(20) for j in range(2))))
    split = dataset.split(0.25, seed=0)
    trained, held_out = identities_of(split.train), identities_of(split.query)
    assert (len(trained), len(held_out), len(split.query)) == (15, 5, 10)
    assert not set(trained) & set(held_out)
    assert split == dataset.split(0.25, seed=0) != dataset.split(0.25, seed=1)
    assert dataset.unseen_by(trained) == split
    with pytest.raises(UserError, match="trained on every identity"):
        dataset.unseen_by(trained + held_out)


@pytest.mark.parametrize(
    ("names", "message"),
    [
        ([], "no images"),
        (["a/notes.txt"], "no images"),
        (["1.png"], "in no identity's folder"),
        (["cow17/monday/1.png"], "'cow17' or 'cow17/monday'"),
        (["train/a/1.png", "query/b/1.png"], "no gallery folder"),
        (["bounding_box_train/photo.png"], "not named as in Market-1501"),
        (["train/a/1.png", "test/b/1.png", "test/c/1.png"], "another image"),
        (["query/0001_c1.png", "bounding_box_test/0001_c1.png"], "another camera"),
    ],
)
def test_refusals_name_the_cause(tmp_path, names, message):
    with pytest.raises(UserError, match=message):
        check_scorable(read_dataset(make_tree(tmp_path, *names)))
