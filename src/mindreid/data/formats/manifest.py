"""Manifests: a table with a row for each image, as a spreadsheet saves it."""

import csv
import io
import logging
import os
import posixpath
import re
from collections.abc import Iterator
from itertools import islice
from operator import itemgetter
from pathlib import Path
from sys import intern

from mindreid.data.formats.labels import MODALITY_WORDS, SPLITS, assemble
from mindreid.data.images import Box
from mindreid.data.samples import Dataset, Sample
from mindreid.errors import UserError, some_of
from mindreid.text import read_text

log = logging.getLogger(__name__)

COLUMNS = ("path", "identity", "camera", "sequence", "modality", "x", "y", "w", "h", "split")

_MOST_BYTES = 2**31
_GROUPED = re.compile(r"-?[1-9]\d{0,2}([.,])\d{3}")
_MOST_ROWS_ABOVE_HEADER = 50
_FORMULA = re.compile(r"'*[=+\-@\t\r]")


def as_text(cell: str) -> str:
    """An apostrophe stops a spreadsheet from running the cell as a formula."""
    return f"'{cell}" if _FORMULA.match(cell) else cell


def _from_text(cell: str) -> str:
    cell = cell.strip()
    return cell[1:] if cell[:1] == "'" and _FORMULA.match(cell) else cell


def _table(path: Path) -> tuple[list[str], str, Iterator[tuple[int, list[str]]]]:
    """The header's names, the separator, and the rows below, numbered as a spreadsheet shows them."""
    text = io.StringIO(read_text(path, _MOST_BYTES), newline="")
    for delimiter in ",;\t":
        text.seek(0)
        rows = enumerate(csv.reader(text, delimiter=delimiter, skipinitialspace=True), 1)
        for _, row in islice(rows, _MOST_ROWS_ABOVE_HEADER):
            names = ["".join(cell.lower().split()) for cell in row]
            if {"path", "identity"} <= set(names):
                return names, delimiter, rows
    raise UserError(
        f"{path} has no header row with the columns 'path' and 'identity', separated by commas, "
        f"semicolons or tabs. It starts: {text.getvalue().lstrip()[:60]!r}"
    )


def _box(cells: list[str], delimiter: str) -> Box | None:
    if not any(cells):
        return None
    for cell in cells:
        # Spreadsheets that save with semicolons write a thousand as 1.000.
        if (grouped := _GROUPED.fullmatch(cell)) and (grouped[1] == "," or delimiter == ";"):
            raise ValueError(f"'{cell}' could be decimals or thousands: give the box in whole pixels")
    try:
        x, y, width, height = (round(float(cell.replace(",", "."))) for cell in cells)
    except (OverflowError, ValueError):
        raise ValueError(f"the box {cells} is not four plain numbers") from None
    if min(width, height) < 1 or width == height == 1:
        raise ValueError(f"the box {cells} is empty: x, y, w and h are in pixels")
    return x, y, width, height


def _sample(cells: list[str], root: str, delimiter: str) -> Sample:
    path, identity, camera, sequence, modality = cells[:5]
    if not (path and identity):
        raise ValueError(f"the {'identity' if path else 'path'} is empty")
    if "\n" in path or "\n" in identity:
        raise ValueError("a cell runs over several lines, as after a stray quote")
    if modality.lower() not in MODALITY_WORDS:
        raise ValueError(f"the modality '{modality}' is neither visible nor infrared")
    path = posixpath.normpath(path.replace("\\", "/")).removeprefix(root)
    labels = intern(identity), intern(camera), intern(sequence), MODALITY_WORDS[modality.lower()]
    return Sample(path, *labels, _box(cells[5:9], delimiter))


def _read_rows(path: Path, splits: dict[str, list[Sample]], faults: list[str]) -> None:
    names, delimiter, rows = _table(path)
    if repeated := [name for name in COLUMNS if names.count(name) > 1]:
        raise UserError(f"{path} has the column '{repeated[0]}' twice.")
    if 0 < len({"x", "y", "w", "h"} & set(names)) < 4:
        raise UserError(f"{path} has only some of a box's columns, which are x, y, w and h.")
    if unused := [name for name in names if name and name not in COLUMNS]:
        log.info("Columns of %s that are not used: %s.", path.name, some_of(unused, 8))
    pick = itemgetter(*(names.index(name) if name in names else len(names) for name in COLUMNS))
    root, has_splits = f"{os.path.abspath(path.parent)}/", "split" in names  # noqa: PTH100
    for number, row in rows:
        if not "".join(row).strip():
            continue
        try:
            if "".join(row[len(names) :]).strip():
                raise ValueError("it has more cells than the header: quote any that holds the separator")
            cells = [cell and _from_text(cell) for cell in pick(row + [""] * (len(names) + 1 - len(row)))]
            sample, split = _sample(cells, root, delimiter), cells[-1].lower() if has_splits else ""
            if split and split not in SPLITS:
                raise ValueError(f"the split '{cells[-1]}' is not one of {', '.join(SPLITS)}")
        except ValueError as error:
            faults.append(f"{path.name}, row {number}: {error}.")
        else:
            splits.setdefault(SPLITS.get(split, ""), []).append(sample)


def read_manifest(path: Path) -> Dataset:
    """Relative paths start at the manifest's folder."""
    splits: dict[str, list[Sample]] = {}
    faults: list[str] = []
    try:
        _read_rows(path, splits, faults)
    except csv.Error as error:
        raise UserError(f"{path} is not a readable table: {error}. Look for a stray quote.") from None
    if not (splits or faults):
        raise UserError(f"{path} has no rows below its header.")
    unsplit = splits.pop("", [])
    if splits:
        faults += [
            f"{path.name}: the row of {sample.path} has no split, but others do." for sample in unsplit
        ]
    return assemble(path.parent, splits or {"train": unsplit}, faults)


def manifest_rows(dataset: Dataset) -> Iterator[list[str]]:
    """Cells for `COLUMNS`, with paths as the dataset has them."""
    for split, samples in dataset.splits():
        split = "test" if split == "query" and not dataset.gallery else split
        for sample in samples:
            box = map(str, sample.box) if sample.box else ("", "", "", "")
            yield [*(cell and as_text(cell) for cell in sample[:5]), *box, split]
