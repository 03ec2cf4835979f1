"""Tables and pages of results, with hostile names and with pictures of every shape."""

import csv
import re
from pathlib import Path

import numpy as np
import pytest
from openpyxl import load_workbook
from PIL import Image

from mindreid.data.formats.manifest import read_manifest
from mindreid.errors import UserError
from mindreid.reporting.pictures import tile
from mindreid.reporting.review import MOST_STRIPS, ReviewPage, Section, Strip, Tile
from mindreid.reporting.sheet import write_sheet
from mindreid.reporting.tables import ResultTable

NAMES = ["花花", "=1+1", "@SUM(A1)", "-2+3", 'a,"b";=c', "007", "'=x"]
TABLE = ResultTable("test", ("path", "identity", "similarity"))


@pytest.mark.parametrize("name", ["out.csv", "out.xlsx"])
def test_the_manifest_reader_reads_a_table_back(name):
    rows = [
        {"path": f"{at}.jpg", "identity": who, "similarity": np.float32(-0.25), "box": at and (at, 2, 30, 40)}
        for at, who in enumerate([*NAMES, ""])
    ]
    for _ in range(2):
        TABLE.write(Path(name), rows)
    dataset = read_manifest(Path(name))
    assert (dataset.faults, [sample.identity for sample in dataset.train]) == ((), NAMES)
    assert [sample.box for sample in dataset.train[:2]] == [None, (1, 2, 30, 40)]
    assert [sample.path for sample in dataset.unlabelled] == ["7.jpg"]


def test_a_spreadsheet_runs_nothing_and_what_it_saved_is_not_replaced():
    text, workbook = Path("a.csv"), Path("a.xlsx")
    for path in (text, workbook):
        TABLE.write(path, [{"path": "a", "identity": name, "similarity": -0.5} for name in NAMES])
    assert text.read_bytes().startswith(b"\xef\xbb\xbfpath,identity,similarity\n")
    cells = list(csv.reader(text.read_text("utf-8-sig").splitlines()))[1:]
    assert {(row[1][0] in "=+-@", row[2]) for row in cells} == {(False, "-0.5")}
    book = load_workbook(workbook)
    assert {(row[1].data_type, row[2].value) for row in list(book.active.rows)[1:]} == {("s", -0.5)}
    book.save(workbook)
    text.write_bytes(text.read_bytes().replace(b"\n", b"\r\n"))
    for path in (text, workbook):
        with pytest.raises(UserError, match="did not write it"):
            TABLE.write(path, [])


@pytest.mark.parametrize(
    ("size", "box", "shape"),
    [((900, 300), None, 3), ((30, 90), None, 1 / 3), ((900, 300), (800, -50, 400, 250), 0.5)],
)
def test_a_picture_keeps_its_shape(size, box, shape):
    Image.new("RGB", size).save("a.jpg")
    width, height = tile("a.jpg", box).size
    assert width / height == pytest.approx(shape, rel=0.02)


def test_a_page_shows_names_as_text_and_says_how_much_it_leaves_out():
    Image.new("RGB", (60, 20)).save("a.png")
    strips = [Strip("<script>", [Tile("a.png", None, "<i>", '"><img src=x>'), Tile("gone.png")])] * 250
    ReviewPage("test").write(Path("a.html"), "牛", [Section("Doubts", strips), Section("Empty", [])])
    page = Path("a.html").read_text()
    assert page.count('width="192" height="64"') == page.count(">missing<") == MOST_STRIPS
    assert "Doubts (250)" in page
    assert not re.search("<script|<i>|<img src=x|Empty", page)


def test_the_picture_of_a_search_shows_names():
    Image.new("RGB", (60, 20)).save("a.png")
    for name in ("Bella", "Daisy"):
        match = {"path": "a.png", "identity": name, "similarity": 0.5, "match": None}
        write_sheet(Path(f"{name}.png"), [{"path": "a.png", "matches": [match]}])
    first, second = (np.asarray(Image.open(name)) for name in ("Bella.png", "Daisy.png"))
    assert (first[8:72, 8:200] == 0).all()
    assert (first[:72] == second[:72]).all()
    assert (first != second).any()
