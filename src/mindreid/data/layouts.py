"""Recognises a dataset folder and reads it into the sample table."""

import logging
import os
import re
from collections.abc import Callable, Iterator
from pathlib import Path

from mindreid.data.images import is_image
from mindreid.data.samples import Dataset, Sample
from mindreid.errors import UserError, some_of

log = logging.getLogger(__name__)

_MARKET_FOLDERS = ("bounding_box_train", "query", "bounding_box_test")
_MARKET_NAME = re.compile(r"(-?\d+)_c(\d+)", re.IGNORECASE)
_MARKET_JUNK = "-1"
_SPLIT_FOLDERS = ("train", "query", "gallery", "test")
_EXPECTED = (
    "Expected Market-1501's folders (bounding_box_train, query, bounding_box_test), or a folder of images "
    "for each identity, with or without train, query and gallery above them."
)


def _entries(folder: str | Path) -> list[os.DirEntry[str]]:
    with os.scandir(folder) as entries:
        shown = [entry for entry in entries if not entry.name.startswith(".") and entry.name != "__MACOSX"]
    return sorted(shown, key=lambda entry: entry.name)


def _subfolders(folder: Path) -> dict[str, str]:
    """Names by their lower case."""
    return {entry.name.lower(): entry.name for entry in _entries(folder) if entry.is_dir()}


class _Reader:
    def __init__(self, root: Path) -> None:
        self.root = root
        self.skipped: list[str] = []

    def images(self, prefix: str) -> Iterator[str]:
        """Every image below `prefix`, which is empty or ends in a slash."""
        for entry in _entries(self.root / prefix):
            if entry.is_dir():
                yield from self.images(f"{prefix}{entry.name}/")
            elif (entry.is_file() or entry.is_symlink()) and is_image(entry.path):
                yield prefix + entry.name
            else:
                self.skipped.append(prefix + entry.name)

    def market_folder(self, prefix: str) -> list[Sample]:
        samples = []
        for path in self.images(prefix):
            name = _MARKET_NAME.match(path.rpartition("/")[2])
            if not name:
                raise UserError(
                    f"{self.root / path} is not named as in Market-1501, where 0001_c1s1_001051_00.jpg "
                    "is identity 1 in camera 1. Rename or remove it."
                )
            if name[1] != _MARKET_JUNK:
                samples.append(Sample(path, f"{int(name[1]):04d}", str(int(name[2]))))
        return samples

    def identity_folders(self, prefix: str) -> list[Sample]:
        samples = []
        for path in self.images(prefix):
            folders = path.removeprefix(prefix).split("/")[:-1]
            if not folders:
                raise UserError(f"The image {self.root / path} is in no identity's folder. {_EXPECTED}")
            if len(folders) > 1:
                raise UserError(
                    f"The identity of {self.root / path} is ambiguous: it could be "
                    f"'{folders[0]}' or '{'/'.join(folders)}'. {_EXPECTED}"
                )
            samples.append(Sample(path, folders[0]))
        return samples

    def splits(self, read: Callable[[str], list[Sample]], names: tuple[str, ...]) -> list[list[Sample]]:
        present = _subfolders(self.root)
        splits = [read(f"{present[name]}/") if name in present else [] for name in names]
        for name, samples in zip(names, splits, strict=True):
            if name in present and not samples:
                raise UserError(f"There are no images in {self.root / present[name]}.")
        return splits


def _is_market(folder: Path) -> bool:
    return any(name.startswith("bounding_box_") for name in _subfolders(folder))


def _read(reader: _Reader) -> tuple[list[Sample], list[Sample], list[Sample]]:
    folders = _subfolders(reader.root)
    if _is_market(reader.root):
        train, query, gallery = reader.splits(reader.market_folder, _MARKET_FOLDERS)
    elif folders.keys() & {"train", "query", "gallery"}:
        train, query, gallery, test = reader.splits(reader.identity_folders, _SPLIT_FOLDERS)
        if unused := [name for lower, name in folders.items() if lower not in _SPLIT_FOLDERS]:
            log.info("Not a split, so not used: %s.", some_of(unused))
        if test and gallery:
            raise UserError(f"{reader.root} has both 'test' and 'gallery'. Keep the one to search in.")
        if test and not query:
            return train, test, []
        gallery = gallery or test
    else:
        return reader.identity_folders(""), [], []
    if bool(query) != bool(gallery):
        raise UserError(f"{reader.root} has no {'gallery' if query else 'query'} folder. {_EXPECTED}")
    return train, query, gallery


def read_dataset(folder: Path) -> Dataset:
    """Opens each file's header, but decodes nothing."""
    if not folder.is_dir():
        raise UserError(f"There is no data folder at {folder}. Check --data_dir.")
    children = [folder / name for name in _subfolders(folder).values()]
    if len(children) == 1 and _is_market(children[0]):  # as its archive unpacks
        folder = children[0]
    reader = _Reader(folder)
    dataset = Dataset(folder, *_read(reader), skipped=reader.skipped)
    if not (dataset.train or dataset.query):
        raise UserError(f"There are no images in {folder}. {_EXPECTED}")
    if dataset.skipped:
        log.info("Skipped files that are not images: %d (%s).", len(reader.skipped), some_of(reader.skipped))
    return dataset
