"""A run's `split.csv` is a manifest that records each sample's labels and split."""

import csv
import os
import posixpath
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice, zip_longest
from pathlib import Path

from mindreid.data.formats.manifest import COLUMNS, from_text, manifest_rows
from mindreid.data.samples import Dataset, Sample
from mindreid.errors import UserError
from mindreid.files import replacing

_ENCODING, _ERRORS = "utf-8-sig", "surrogateescape"  # Excel needs the byte-order mark
_SPLITS = {"database": "train", "test": "query"}


def write_split(path: Path, dataset: Dataset) -> None:
    """Writes a manifest that works from anywhere. Its `name` column is the path, whatever the mount."""
    root = os.fspath(dataset.root.resolve())
    with replacing(path) as draft, draft.open("w", newline="", encoding=_ENCODING, errors=_ERRORS) as file:
        table = csv.writer(file)
        table.writerow([*COLUMNS, "name"])
        paths = (sample.path for _, samples in dataset.splits() for sample in samples)
        for name, row in zip(paths, manifest_rows(dataset), strict=True):
            table.writerow([posixpath.join(root, name), *row[1:], row[0]])


def _rows(path: Path) -> Iterator[list[str]]:
    with path.open(newline="", encoding=_ENCODING, errors=_ERRORS) as file:
        yield from ([row[-1], *row[1:-1]] for row in islice(csv.reader(file), 1, None) if row)


def is_stored(path: Path, dataset: Dataset) -> bool:
    return all(before == now for before, now in zip_longest(_rows(path), manifest_rows(dataset)))


def read_split(path: Path, like: Dataset) -> Dataset:
    """Returns the stored samples, with the root and the protocol of `like`."""
    splits: dict[str, list[Sample]] = {name: [] for name, _ in like.splits()}
    is_gallery = False
    try:
        for name, identity, camera, sequence, modality, x, y, width, height, split in _rows(path):
            box = (int(x), int(y), int(width), int(height)) if x else None
            name, identity, camera, sequence = map(from_text, (name, identity, camera, sequence))
            splits[_SPLITS.get(split, split)].append(Sample(name, identity, camera, sequence, modality, box))
            is_gallery |= split == "database"
    except (KeyError, ValueError, csv.Error):
        raise UserError(
            f"{path} is not as the run wrote it. Put it back, or use another --output_dir."
        ) from None
    train, validation, query, gallery = splits.values()
    undrawn = sorted(set(like.undrawn).difference(gallery))
    return replace(
        like,
        train=train,
        validation=validation,
        query=query,
        gallery=gallery,
        undrawn=undrawn,
        train_is_gallery=is_gallery,
    )
