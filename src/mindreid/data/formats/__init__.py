"""Recognises what `--data_dir` names, and reads it into the sample table. No image is decoded."""

import logging
import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path

from mindreid.config.data import DataConfig
from mindreid.data.formats.benchmarks import finish_benchmark
from mindreid.data.formats.columns import plain
from mindreid.data.formats.folders import read_folders
from mindreid.data.formats.manifest import read_manifest
from mindreid.data.formats.records import DataSource, Records
from mindreid.data.formats.tracks import mot_sequences, read_mot
from mindreid.data.formats.tree import subfolders
from mindreid.data.samples import Dataset
from mindreid.errors import UserError, some_of
from mindreid.registry import LAYOUTS, LayoutSpec

log = logging.getLogger(__name__)

_METADATA = "metadata.csv"  # as wildlife-datasets names it
_MOST_NEIGHBOURS = 100  # a folder with more holds identities, not datasets


def _is_manifest(path: Path) -> bool:
    """Another table of that name, such as one of weights and ages, leaves the folders to give the labels."""
    if not path.is_file():
        return False
    with path.open(encoding="utf-8", errors="replace") as file:
        return {"path", "identity"} <= set(map(plain, re.split("[,;\t]", file.readline(2**16))))


def _recognise(folder: Path, layouts: Iterable[LayoutSpec]) -> LayoutSpec | None:
    present = subfolders(folder)
    marked = (each for each in layouts for mark in each.marks if mark in present or (folder / mark).exists())
    return next(marked, None)


def _find_layout(folder: Path, data: DataConfig) -> tuple[Path, LayoutSpec] | None:
    """Returns the layout of `folder`, or of its one subfolder that has any, with the folder that has it."""
    layouts = [LAYOUTS[data.layout]] if data.layout else list(LAYOUTS.all().values())
    children = [folder / name for name in subfolders(folder).values()]
    candidates = [folder] if _recognise(folder, layouts) or len(children) > _MOST_NEIGHBOURS else children
    found = {root: layout for root in candidates if (layout := _recognise(root, layouts))}
    if len(found) > 1:
        raise UserError(
            f"There are several datasets in {folder}. Give one as --data_dir: {some_of(list(found), 8)}."
        )
    if found or not data.layout:
        return next(iter(found.items()), None)
    if layouts[0].marks:
        raise UserError(
            f"{folder} does not have the layout {data.layout}, since it lacks {layouts[0].marks[0]}. "
            "Check --data_dir, or set data.layout=null."
        )
    return folder, layouts[0]


def _read_layout(root: Path, layout: LayoutSpec, data: DataConfig) -> Dataset:
    log.info("Reading %s as %s.", root, layout.title)
    if layout in LAYOUTS.built_in().values():
        return finish_benchmark(layout.read(root, **layout.arguments(data)), data)
    rows = layout.read(root.absolute(), **layout.arguments(data))
    try:
        table = Records.of([] if rows is None else rows)
    except UserError as error:
        raise UserError(f"The layout {layout.title} gives no usable table for {root}. {error}") from None
    return read_manifest(replace(table, root=root), data)


def _read(source: Path, data: DataConfig) -> Dataset:
    if source.is_file():
        return read_manifest(source, data)
    if not source.is_dir():
        raise UserError(f"There is no data folder or manifest at {source}. Check --data_dir.")
    if found := _find_layout(source, data):
        return _read_layout(*found, data)
    if sequences := mot_sequences(source):
        log.info("Reading %s as MOT sequences: %s.", source, some_of([path.name for path in sequences], 8))
        return finish_benchmark(read_mot(source, sequences), data)
    if not (data.folders or data.pattern) and _is_manifest(source / _METADATA):
        log.info("Reading %s.", source / _METADATA)
        return read_manifest(source / _METADATA, data)
    return read_folders(source, data)


def read_dataset(source: DataSource, data: DataConfig) -> Dataset:
    dataset = read_manifest(source, data) if isinstance(source, Records) else _read(source, data)
    if dataset.unlabelled:
        log.info("Unlabelled images, which are neither trained on nor scored: %d.", len(dataset.unlabelled))
    return dataset
