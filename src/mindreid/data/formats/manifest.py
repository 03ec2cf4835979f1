"""A manifest is a table with a row for each image, as a spreadsheet or a script saves it."""

import csv
import logging
import os
import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from itertools import chain
from operator import itemgetter
from pathlib import Path
from sys import intern

from mindreid.config.data import DataConfig
from mindreid.data.formats.boxes import look_like_corners, read_box
from mindreid.data.formats.coco import coco_table
from mindreid.data.formats.columns import FIELDS, Columns, find_columns, plain
from mindreid.data.formats.file_names import add_pattern, add_usual_names
from mindreid.data.formats.labels import MODALITY_WORDS, SPLITS, Splits, assemble, respell
from mindreid.data.formats.records import DataSource, Records
from mindreid.data.formats.tables import MOST_BYTES, Table, csv_table, workbook_table
from mindreid.data.formats.tree import DiskSpelling, without_excluded
from mindreid.data.formats.wildlife import as_wildlife, is_wildlife
from mindreid.data.images import is_image
from mindreid.data.samples import Dataset, Sample, identities_of
from mindreid.errors import UserError, some_of
from mindreid.names import canonical, folded, is_rounded, is_unknown
from mindreid.text import read_bytes, read_text

log = logging.getLogger(__name__)

COLUMNS = ("path", "identity", "camera", "sequence", "modality", "x", "y", "w", "h", "split")

_RUNS_HEADER = ",".join([*COLUMNS, "name"]).encode("utf-8-sig")
_LONGEST_PATH = 4096
_FORMULA = re.compile(r"'*[=+\-@\t\r]")


def as_text(cell: str) -> str:
    """An apostrophe stops a spreadsheet from running the cell as a formula."""
    return f"'{cell}" if _FORMULA.match(cell) else cell


def from_text(cell: str) -> str:
    return cell[1:] if cell[:1] == "'" and _FORMULA.match(cell) else cell


class _Memo(dict[str, str]):
    """Cells repeat, so each is read once."""

    def __init__(self, read: Callable[[str], str]) -> None:
        self._read = read

    def __missing__(self, cell: str) -> str:
        self[cell] = intern(self._read(cell))
        return self[cell]


def _typed(cell: str) -> str:
    cell = from_text(cell.strip())
    if "\n" in cell:
        raise ValueError("a cell runs over several lines, as after a stray quote")
    return cell


def _name(cell: str) -> str:
    if is_rounded(name := _typed(cell)):
        raise ValueError(
            f"the name {name} has lost its last digits: format the column as text, and enter it again"
        )
    return name


def _choice(kind: str, words: dict[str, str], cell: str) -> str:
    word = folded(cell).lower()
    if word not in words and not is_unknown(word.upper()):
        raise ValueError(f"the {kind} '{cell[:100]}' is not one of {', '.join(filter(None, words))}")
    return words.get(word, "")


def _read_rows(table: Table, columns: Columns, path: Path, is_exact: bool) -> tuple[Splits, list[str]]:
    width, box = len(table.header), columns.box
    pick = itemgetter(*(columns.places.get(field, width) for field in FIELDS))
    names = _Memo(from_text if is_exact else _name)
    modalities = _Memo(partial(_choice, "modality", MODALITY_WORDS))
    split_names = _Memo(partial(_choice, "split", SPLITS))
    root, on_disk = f"{os.path.abspath(path.parent)}/", DiskSpelling(path.parent)  # noqa: PTH100
    splits: Splits = defaultdict(list)
    faults = []
    for number, row in table.rows:
        if row == table.header or not "".join(row).strip():  # files that were joined repeat the header
            continue
        try:
            if len(row) > width and "".join(row[width:]).strip():
                raise ValueError("it has more cells than the header: quote any that holds the separator")
            row[width:] = [""] * max(1, width + 1 - len(row))
            file, identity, camera, sequence, modality, split = pick(row)
            if not (is_exact and file[:1] == "/"):
                if not (file := _typed(file)):
                    raise ValueError("the path is empty")
                file = file.replace("\\", "/")
                file = file if file.isascii() else on_disk(file)
            crop = box and read_box([row[at] for at in box.places], box.order, table.has_decimal_commas)
            file = posixpath.normpath(file).removeprefix(root)
            sample = Sample(file, names[identity], names[camera], names[sequence], modalities[modality], crop)
            splits[split_names[split]].append(sample)
        except ValueError as error:
            faults.append(f"{path.name}, row {number}: {error}.")
    return splits, faults


def _table(path: Path, encoding: str | None) -> tuple[Table, bool]:
    """Opens the table, and tells whether it is a run's own split, whose cells are taken literally."""
    with path.open("rb") as file:
        start = file.read(len(_RUNS_HEADER) + 1)
    if start.rstrip(b"\r\n") == _RUNS_HEADER:  # its paths are as on the disk, which need not be UTF-8
        return csv_table(read_bytes(path, MOST_BYTES).decode("utf-8-sig", "surrogateescape"), path), True
    if start.startswith(b"PK\x03\x04"):
        return workbook_table(path), False
    if start.startswith(b"\xd0\xcf\x11\xe0"):
        raise UserError(f"{path} is an old or a locked workbook. Save it as .xlsx or 'CSV UTF-8'.")
    text = read_text(path, MOST_BYTES, encoding, "data.encoding")
    return (coco_table if path.suffix.lower() == ".json" else csv_table)(text, path), False


def _name_tracks(splits: Splits) -> None:
    """A tracker counts from the start in each video. Within its video, a track has no sequences."""
    for samples in splits.values():
        samples[:] = [
            s._replace(identity=f"{s.sequence}/{s.identity}", sequence="") if s.identity and s.sequence else s
            for s in samples
        ]


def _stored_caveats(dataset: Dataset) -> tuple[str, ...]:
    """A run keeps the labels that it started with, also those that are now read otherwise."""
    names = identities_of(sample for _, samples in dataset.splits() for sample in samples)
    counts = Counter(map(canonical, names))
    doubtful = [repr(name) for name in names if counts[canonical(name)] > 1 or is_unknown(canonical(name))]
    caveat = f"This split counts each of these as an individual of its own: {some_of(doubtful, 6)}."
    return (caveat,) if doubtful else ()


def _describe(columns: Columns, header: list[str], path: Path) -> None:
    read = [
        f"'{header[at]}' as the {field}" for field, at in columns.places.items() if plain(header[at]) != field
    ]
    if columns.box:
        box = ", ".join(header[at].strip() for at in columns.box.places)
        read += [f"'{box}' as a box in the order {columns.box.order or 'xywh'}"] * (box != "x, y, w, h")
    if read:
        log.info("Reading %s in %s.", ", ".join(read), path.name)
    if columns.unused:
        log.info("Columns of %s that are not used: %s.", path.name, some_of(columns.unused, 8))


def read_manifest(source: DataSource, data: DataConfig | None = None) -> Dataset:
    """Relative paths start at the manifest's folder."""
    data = data or DataConfig()
    path = source.root / str(source) if isinstance(source, Records) else source
    try:
        table, is_exact = (
            (source.table(), False) if isinstance(source, Records) else _table(path, data.encoding)
        )
        columns = find_columns(table.header, str(source))
        is_dated = is_wildlife(table.header) and "sequence" not in columns.places and "date" in table.header
        if is_dated:
            unused = [name for name in columns.unused if name != "date"]
            places = columns.places | {"sequence": table.header.index("date")}
            columns = replace(columns, places=places, unused=unused)
        if not is_exact:  # a run's own split has a column of names for people to read
            _describe(columns, table.header, path)
        splits, faults = _read_rows(table, columns, path, is_exact)
    except csv.Error as error:
        raise UserError(f"{path} is not a readable table: {error}. Look for a stray quote.") from None
    if not (splits or faults):
        raise UserError(f"{source} has no rows below its header.")
    splits = without_excluded(splits, data)
    if data.pattern and not is_exact:
        faults += add_pattern(splits, data.pattern, set(FIELDS) - columns.places.keys())
    elif "camera" not in columns.places and not columns.are_tracks:
        add_usual_names(splits)
    respelt = {} if is_exact else respell(splits, data)
    if columns.are_tracks:
        _name_tracks(splits)
    if any(sample.identity for name, samples in splits.items() if name for sample in samples):
        unsplit = [sample.path for sample in splits.get("", ()) if sample.identity]
        faults += [f"{path.name}: the row of {name} has no split, but others do." for name in unsplit]
    else:
        splits = {"train": [sample for samples in splits.values() for sample in samples]}
    caveats = as_wildlife(splits, is_dated) if is_wildlife(table.header) else ()
    # A row of totals, or one with another separator, has no identity either.
    unlabelled = (sample.path for samples in splits.values() for sample in samples if not sample.identity)
    faults += [
        f"{path.name}: the row of '{name[:100]}' has neither an identity nor an image."
        for name in unlabelled
        if not (len(name) < _LONGEST_PATH and is_image(os.path.join(path.parent, name)))  # noqa: PTH118
    ]
    dataset = assemble(path.parent, splits, faults, respelt)
    if columns.box and not columns.box.order and look_like_corners(path.parent, chain(*splits.values())):
        raise UserError(
            f"As x, y, w, h, the boxes in {source} pass the edges of their images, but as corners they "
            "would fit. Name the column bbox_xyxy if they are corners, or bbox_xywh if not."
        )
    return replace(dataset, caveats=_stored_caveats(dataset) if is_exact else caveats)


def manifest_rows(dataset: Dataset) -> Iterator[list[str]]:
    """Yields the cells for `COLUMNS`, with paths as the dataset has them."""
    for split, samples in dataset.splits():
        split = "test" if split == "query" and not dataset.gallery else split
        split = "database" if split == "train" and dataset.train_is_gallery and dataset.query else split
        for sample in samples:
            box = map(str, sample.box) if sample.box else ("", "", "", "")
            yield [*(cell and as_text(cell) for cell in sample[:5]), *box, split]
