"""One name is one individual, however it is spelt or encoded, and `unknown` is nobody."""

import os
import random
import unicodedata
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from mindreid.config.data import DataConfig
from mindreid.data.formats import read_dataset
from mindreid.data.samples import Sample, cameras_of, identities_of
from mindreid.data.splits import split_dataset, split_unseen
from mindreid.errors import UserError
from mindreid.names import canonical
from mindreid.storage.card import ModelCard
from mindreid.storage.features import read_features
from mindreid.text import read_text
from mindreid.training.job import prepare_job
from tests.support import make_tree, tiny_config

DECOMPOSED = unicodedata.normalize("NFD", "Zoë")
SPELLINGS = {
    "7": ["7", "7.0", "7.00", "7,0", " 7", "\uff17", "7.000000000000000000e+00", "\u200b7"],
    "007": ["007"],
    "7.10": ["7.10"],
    "7.1": ["7.1"],
    "1007": ["1007", "1,007", "1\xa0007"],
    "Zoë": ["Zoë", DECOMPOSED],
    "Big Ben": ["Big Ben", "Big  Ben ", "Big\xa0Ben", "Big\u3000Ben"],
    "a-1": ["a-1", "a\u20131"],
    "Nan": ["Nan"],
    "unknown2": ["unknown2"],
}
UNKNOWN = [
    "unknown",
    "Unknown ",
    "UNIDENTIFIED",
    "new_individual",
    "None",
    "nan",
    "NA",
    "?",
    "-",
    "-1",
    "-1.0",
    "未知",
]


def read(folder, rows, header="path,identity", encoding="utf-8", keys=None):
    lines = [",".join(f'"{cell}"' for cell in row) for row in rows]
    (folder / "m.csv").write_bytes("\n".join([header, *lines]).encode(encoding))
    return read_dataset(folder / "m.csv", DataConfig(**keys or {}))


@pytest.mark.parametrize("source", ["manifest", "folders"])
def test_spellings_are_one_name_and_unknown_is_no_name(tmp_path, source):
    expected = {f"{way}/1.png": name for name, ways in SPELLINGS.items() for way in ways}
    if source == "folders":
        dataset = read_dataset(
            make_tree(tmp_path, *expected, *(f"{word}/1.png" for word in UNKNOWN)), DataConfig()
        )
        assert {sample.path: sample.identity for sample in dataset.train} == expected
    else:
        dataset = read(
            tmp_path, [("a.png", path[:-6]) for path in expected] + [("b.png", word) for word in UNKNOWN]
        )
        assert [sample.identity for sample in dataset.train] == list(expected.values())
    assert [sample.identity for sample in dataset.unlabelled] == [""] * len(UNKNOWN)
    assert identities_of(split_dataset(dataset, DataConfig(train_on_all=True)).train) == sorted(SPELLINGS)


def test_cameras_and_sequences_are_spelt_alike_and_unlabelled_rows_need_no_split(tmp_path):
    rows = [("a.png", "a", "1", "2.0", "train"), ("b.png", "a", "1.0", "2", "train")]
    rows += [
        ("c.png", "NA", "N/A", "nan", "train"),
        ("d.png", "", "", "", ""),
        ("e.png", "unknown", "", "", "nan"),
    ]
    header = "path,identity,camera,sequence,split"
    dataset = read(tmp_path, rows, header)
    assert (dataset.train, dataset.faults) == (
        [Sample(path, "a", "1", "2") for path in ("a.png", "b.png")],
        (),
    )
    assert "3 unlabelled" in dataset.describe()
    own_words = read(tmp_path, rows, header, keys={"unlabelled": ("unknown",)})
    assert (identities_of(own_words.train), cameras_of(own_words.train)) == (["NA", "a"], {"1"})
    assert "All 2 images are unlabelled" in read(tmp_path, rows[3:], header).faults[0]


def test_a_plain_spelling_stays_as_it_is():
    rng = random.Random(0)
    pieces = [
        *"0017.,/ e+-",
        "\xa0",
        "\u200b",
        "\u0301",
        "\uff0e",
        "\xa8",
        "e+00",
        ".0",
        "000",
        "\ufb01",
        "\n",
    ]
    for _ in range(20000):
        name = canonical("".join(rng.choices(pieces, k=rng.randint(1, 6))))
        assert canonical(name) == name


@pytest.mark.parametrize(("typed", "stored"), [("Zoë", DECOMPOSED), (DECOMPOSED, "Zoë"), ("a\xa0b", "a b")])
def test_a_path_finds_its_file_in_another_form(tmp_path, typed, stored):
    make_tree(tmp_path, f"{stored}/{stored}.png")
    assert read(tmp_path, [(f"{typed}/{typed}.png", 1)]).train[0].path == f"{stored}/{stored}.png"


@pytest.mark.parametrize("is_exported", [False, True])
@pytest.mark.parametrize("is_cleaned", [False, True])
def test_a_model_that_trained_on_another_spelling_is_not_scored_on_that_individual(
    tmp_path, is_exported, is_cleaned
):
    trained = ["1.0", DECOMPOSED, "Big\xa0Ben"]
    card = ModelCard(tiny_config(), trained, 1, np.zeros(0, np.int64), "print")
    names = ["1", "Zoë", "Big Ben"] if is_cleaned else trained
    dataset = read(tmp_path, [("a.png", name) for name in [*names, "8", "9"]])
    known = (card.for_export() if is_exported else card).identities_in(dataset.spellings())
    assert identities_of(split_unseen(dataset, DataConfig(), known).query) == ["8", "9"]


def test_foreign_features_are_spelt_alike():
    np.savez(
        "f.npz",
        query_features=np.eye(4)[:2],
        query_ids=["7.0", DECOMPOSED],
        query_cameras=["1.0", "unknown"],
        gallery_features=np.eye(4) + 1,
        gallery_ids=["7", "Zoë ", "unknown", "007"],
        gallery_cameras=["1", "2", "2", "2"],
    )
    split = read_features(Path("f.npz")).split
    assert (split.query.identities.tolist(), split.query.cameras.tolist()) == (["7", "Zoë"], ["1", ""])
    assert split.gallery.identities.tolist() == ["7", "Zoë", "007"]


def test_valid_utf8_is_always_utf8(tmp_path):
    rng = random.Random(0)
    for _ in range(300):
        first = rng.choice([0xA1, 0xC0, 0x391, 0x410, 0x5D0, 0x4E00, 0xAC00, 0x1F400])
        name = "".join(chr(first + rng.randrange(40)) for _ in range(rng.randint(1, 6)))
        text = "".join(f"{name}{n}/{n}.png,{name}{n}\n" for n in range(rng.choice([1, 400])))
        (tmp_path / "m.csv").write_bytes(text.encode())
        assert read_text(tmp_path / "m.csv", 2**20, rng.choice([None, "cp1252"])) == text


@pytest.mark.parametrize(
    ("encoding", "name"),
    [
        ("cp1252", "Müller"),
        ("cp1252", "Größe"),
        ("cp1251", "Иван"),
        ("cp1253", "Νίκος"),
        ("cp1250", "Dvořák"),
        ("shift_jis", "さくら"),
        ("big5", "黑熊"),
        ("euc_kr", "철수"),
    ],
)
def test_another_encoding_is_refused_until_it_is_named(tmp_path, encoding, name):
    rows = [(f"{n}.png", f"{name}{n // 4}") for n in range(48)]
    with pytest.raises(UserError, match=r"UTF-8.*data\.encoding"):
        read(tmp_path, rows, encoding=encoding)
    assert (
        read(tmp_path, rows, encoding=encoding, keys={"encoding": encoding}).train[0].identity == f"{name}0"
    )


def test_gbk_that_is_also_utf8_can_be_named(tmp_path):
    assert (
        read(tmp_path, [("a.png", "牛")], encoding="gbk", keys={"encoding": "GBK"}).train[0].identity == "牛"
    )


def saved_split(tmp_path, source, change=lambda dataset: dataset):
    job = prepare_job(tiny_config("data.unlabelled=[]"), [source], tmp_path / "run")
    dataset = change(job.datasets[0])
    with job.run.locked():
        job.run.begin(job.config, [dataset], 0)
    return dataset, read_dataset(job.run.split(0), DataConfig())


def test_a_split_reads_back_for_any_name_that_trains(tmp_path):
    names = [
        "=1+1",
        "'=x",
        "a\nb",
        "c\rd",
        "a\\b",
        ' "q" ',
        "NA",
        "a;b",
        DECOMPOSED,
        os.fsdecode(b"\xd0\xa1\xb0\xd7"),
    ]
    make_tree(tmp_path / "data", *(f"{name}/{file}" for name in names for file in ("1.png", "2 ")))
    made, saved = saved_split(tmp_path, tmp_path / "data")
    assert (len(identities_of(saved.train + saved.query)), saved.faults) == (len(names), ())
    for (_, ours), (_, theirs) in zip(made.splits(), saved.splits(), strict=True):
        assert made.crops(ours) == saved.crops(theirs)
        assert [sample[1:] for sample in ours] == [sample[1:] for sample in theirs]


def test_a_split_remembers_that_training_is_the_gallery(tmp_path):
    make_tree(tmp_path / "data", *(f"{name}/{file}.png" for name in "abcdefgh" for file in "12"))
    made, saved = saved_split(
        tmp_path, tmp_path / "data", lambda dataset: replace(dataset, train_is_gallery=True)
    )
    assert (saved.train_is_gallery, len(saved.train), len(saved.query)) == (
        True,
        len(made.train),
        len(made.query),
    )


def test_an_earlier_split_keeps_its_labels_and_says_so(tmp_path):
    rows = [
        f"/d/{n}.png,{name},,,,,,,,train,{n}.png\r\n" for n, name in enumerate(["7", "7.0", "unknown", "a "])
    ]
    text = "".join(["path,identity,camera,sequence,modality,x,y,w,h,split,name\r\n", *rows])
    (tmp_path / "split.csv").write_bytes(text.encode("utf-8-sig"))
    dataset = read_dataset(tmp_path / "split.csv", DataConfig())
    assert [sample.identity for sample in dataset.train] == ["7", "7.0", "unknown", "a "]
    assert "'7', '7.0', 'unknown'." in dataset.caveats[0]
