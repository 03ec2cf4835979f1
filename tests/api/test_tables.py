"""A table in memory reads as the CSV file with the same cells does."""

import csv
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from mindreid.api.training import training_sources
from mindreid.config.data import DataConfig
from mindreid.data.formats import read_dataset
from mindreid.data.formats.records import as_source
from mindreid.errors import UserError
from mindreid.training.job import prepare_job
from tests.support import make_tree, tiny_config


def read(data):
    return read_dataset(as_source(data), DataConfig())


@pytest.mark.parametrize("seed", range(5))
def test_rows_columns_and_a_data_frame_read_as_the_file_does(seed):
    rng = np.random.default_rng(seed)
    names = [[7, 8, 12, None], ["007", "牛 1", "unknown", None]][seed % 2]
    rows = [
        {
            "File Name": Path(f"images/{number}.jpg"),
            "identity": names[rng.integers(4)],
            "cam_id": [1, 2, None][rng.integers(3)],
            "bbox": [[0, 0, 1, 2], None][rng.integers(2)],
        }
        for number in range(30)
    ]
    make_tree(Path(), *(str(row["File Name"]) for row in rows))
    with Path("labels.csv").open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([rows[0], *(row.values() for row in rows)])
    expected = read("labels.csv")
    assert expected.train and expected.unlabelled and not expected.faults
    frame, columns = pd.DataFrame(rows), {name: [row[name] for row in rows] for name in rows[0]}
    gaps_left_out = [{name: cell for name, cell in row.items() if cell is not None} for row in rows]
    for table in (rows, iter(rows), gaps_left_out, columns, frame, frame.convert_dtypes(), frame[::-1][::-1]):
        found = read(table)
        assert (found.train, found.unlabelled, found.faults) == (expected.train, expected.unlabelled, ())


def test_a_number_that_a_float_has_rounded_is_not_a_name():
    frame = pd.DataFrame({"path": ["a.jpg", "b.jpg"], "identity": [123456789012345678, None]})
    assert "lost its last digits" in read(frame).faults[0]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ([("a.jpg", 1)], "a list of dicts"),
        (7, "a list of dicts"),
        ({"path": "a.jpg", "identity": [1]}, "'path' must be a list"),
        ({"path": ["a.jpg"], "identity": [1, 2]}, "differ in length"),
        ({"path": ["a.jpg"]}, "needs the columns"),
        (pd.DataFrame({"path": [], "identity": []}), "no rows"),
    ],
)
def test_other_shapes_are_refused(table, message):
    with pytest.raises(UserError, match=message):
        read(table)


def test_a_list_is_one_table_or_several_datasets(pedestrians):
    paths = sorted((pedestrians / "bounding_box_train").iterdir())
    rows = [{"path": path, "identity": path.name[:4]} for path in paths]
    columns = {"path": paths, "identity": [path.name[:4] for path in paths]}
    assert [len(training_sources(each)) for each in (rows, columns, "a", pd.DataFrame(rows))] == [1] * 4
    assert len(training_sources([rows, columns, "a", pd.DataFrame(rows)])) == 4
    with pytest.raises(UserError, match="given twice"):
        prepare_job(tiny_config(), training_sources([rows, columns]), Path("run"))
