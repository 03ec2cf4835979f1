import pytest

from mindreid.data.formats import manifest
from mindreid.data.formats.manifest import read_manifest
from mindreid.data.samples import Sample
from mindreid.errors import UserError
from mindreid.storage.split_file import write_split
from mindreid.training.job import prepare_job
from tests.support import tiny_config

CLEAN = """path,identity,camera,x,y,w,h,split
牛/a.jpg,007,东门,,,,,train
牛/b.jpg,7,东门,1,2,30,40,train
c d.jpg,小白,2,,,,,query
e.jpg,小白,3,,,,,gallery
"""
EXPECTED = [
    [Sample("牛/a.jpg", "007", "东门"), Sample("牛/b.jpg", "7", "东门", box=(1, 2, 30, 40))],
    [],
    [Sample("c d.jpg", "小白", "2")],
    [Sample("e.jpg", "小白", "3")],
]
FORMS = {
    "clean": lambda text, root: text,
    "semicolons": lambda text, root: "sep=;\n" + text.replace(",", ";").replace(";30;", ";29,8;"),
    "tabs": lambda text, root: text.replace(",", "\t"),
    "crlf": lambda text, root: text.replace("\n", "\r\n"),
    "cr": lambda text, root: text.replace("\n", "\r"),
    "header": lambda text, root: text.replace("path,identity", " Path , IDENTITY").replace("train", "Train"),
    "spaces": lambda text, root: text.replace(",", " , "),
    "quotes": lambda text, root: '"' + text.strip().replace(",", '", "').replace("\n", '"\n"') + '"',
    "title": lambda text, root: "Herd, spring; 2026\n\n" + text,
    "empty rows": lambda text, root: text.replace("\n", "\n,,,,\n\n"),
    "extra columns": lambda text, root: "".join(f"n,{line},note,\n" for line in text.splitlines()),
    "backslashes": lambda text, root: text.replace("牛/", ".\\牛\\"),
    "absolute": lambda text, root: text.replace("牛/", f"{root}/牛/"),
}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "gbk"])
@pytest.mark.parametrize("form", FORMS)
def test_every_form_reads_as_the_clean_one(tmp_path, form, encoding):
    (tmp_path / "m.csv").write_bytes(FORMS[form](CLEAN, tmp_path).encode(encoding))
    dataset = read_manifest(tmp_path / "m.csv")
    assert ([samples for _, samples in dataset.splits()], dataset.faults) == (EXPECTED, ())


@pytest.mark.parametrize("encoding", ["utf-8", "gbk"])
@pytest.mark.parametrize("name", ["张三", "小白", "一", "牛", "陈伟", "学校", "联通牛", "王喆"])
def test_one_short_name_among_plain_rows_keeps_its_encoding(tmp_path, name, encoding):
    rows = [f"{n}.jpg,{name if n == 700 else n}\n" for n in range(3000)]
    (tmp_path / "m.csv").write_bytes("".join(["path,identity\n", *rows]).encode(encoding))
    names = {sample.identity for sample in read_manifest(tmp_path / "m.csv").train}
    # A lone GBK word can be valid UTF-8 too. It then reads as other letters, but stays its own identity.
    assert len(names) == 3000
    assert name in names or name.encode(encoding).decode("utf-8") in names


def test_all_bad_rows_are_named(tmp_path):
    rows = [
        ",1,,,,,,train",
        "a,9.82E+14,,,,,,train",
        "a,1,,1,2,,,train",
        "a,1,,.1,.1,.6,.7,train",
        "a,1,,,,,,tset",
    ]
    rows += ["a,Smith, Jo,,,,,,train", "nosplit.jpg,1"]
    (tmp_path / "m.csv").write_text(CLEAN + "\n".join(rows))
    causes = [
        "6: the path",
        "7: the name 9.82E+14 has lost",
        "8: the box",
        "in pixels",
        "'tset'",
        "more cells",
        "nosplit.jpg",
    ]
    for cause, fault in zip(causes, read_manifest(tmp_path / "m.csv").faults, strict=True):
        assert cause in fault


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "no header row"),
        (b"what,who\na,1\n", "It starts: 'what,who"),
        (b"path,identity\n", "no rows"),
        (b"path,identity,Identity\na,1,2\n", "'identity' twice"),
        (b"path,identity,x,y\na,1,2,3\n", "x, y, w and h"),
        (b"PK\x03\x04\xff\xff\x80\x00", "Save it as"),
    ],
)
def test_refusals_name_the_cause(tmp_path, content, message):
    (tmp_path / "m.csv").write_bytes(content)
    with pytest.raises(UserError, match=message):
        read_manifest(tmp_path / "m.csv")


def test_a_runs_split_is_a_manifest_whose_names_stay_text(tmp_path):
    names = ["=1+1", "-1", "@a", "007", "7", "a,b", "小白", "'x"]
    rows = [f'{n}/{shot}.jpg,"{name}"' for n, name in enumerate(names) for shot in (0, 1)]
    (tmp_path / "m.csv").write_text("\n".join(["path,identity", *rows]))
    job = prepare_job(tiny_config(), [tmp_path / "m.csv"], tmp_path / "run")
    with job.run.locked():
        job.run.begin(job.config, job.datasets, 0)
    (made,), saved = job.datasets, read_manifest(job.run.split(0))
    assert ",=1+1" not in job.run.split(0).read_text()
    for (_, ours), (_, theirs) in zip(made.splits(), saved.splits(), strict=True):
        assert made.crops(ours) == saved.crops(theirs)
        assert [sample.identity for sample in ours] == [sample.identity for sample in theirs]
    assert set(job.identities) < set(names)


def test_unused_columns_are_named_but_not_in_a_runs_own_split(tmp_path, monkeypatch):
    said = []
    monkeypatch.setattr(manifest.log, "info", lambda text, *values: said.append(text % values))
    (tmp_path / "m.csv").write_text("path,identity,weight\na.jpg,7,510\n")
    write_split(tmp_path / "split.csv", read_manifest(tmp_path / "m.csv"))
    read_manifest(tmp_path / "split.csv")
    assert said == ["Columns of m.csv that are not used: weight."]


@pytest.mark.parametrize(
    ("row", "width"),
    [
        ("a,1,0,0,123.456,9", 123),
        ("a;1;0;0;1300,25;9", 1300),
        ("a;1;0;0;1.300;9", None),
        ("a\t1\t0\t0\t1,300\t9", None),
    ],
)
def test_a_number_that_could_be_thousands_is_refused(tmp_path, row, width):
    (tmp_path / "m.csv").write_text(row[1].join(["path", "identity", *"xywh"]) + f"\n{row}")
    dataset = read_manifest(tmp_path / "m.csv")
    assert [sample.box[2] for sample in dataset.train] == ([width] if width else [])
    assert ["decimals or thousands" in fault for fault in dataset.faults] == ([] if width else [True])
