"""Recognises what `--data_dir` names, and reads it into the sample table. No image is decoded."""

import logging
import re
from pathlib import Path

from mindreid.config.data import DataConfig
from mindreid.data.formats.benchmarks import read_benchmark
from mindreid.data.formats.columns import plain
from mindreid.data.formats.folders import read_folders
from mindreid.data.formats.manifest import read_manifest
from mindreid.data.formats.records import DataSource, Records
from mindreid.data.samples import Dataset
from mindreid.errors import UserError

log = logging.getLogger(__name__)

_METADATA = "metadata.csv"  # as wildlife-datasets names it


def _is_manifest(path: Path) -> bool:
    """Another table of that name, such as one of weights and ages, leaves the folders to give the labels."""
    if not path.is_file():
        return False
    with path.open(encoding="utf-8", errors="replace") as file:
        return {"path", "identity"} <= set(map(plain, re.split("[,;\t]", file.readline(2**16))))


def _read(source: Path, data: DataConfig) -> Dataset:
    if source.is_file():
        return read_manifest(source, data)
    if not source.is_dir():
        raise UserError(f"There is no data folder or manifest at {source}. Check --data_dir.")
    if dataset := read_benchmark(source, data):
        return dataset
    if not (data.folders or data.pattern) and _is_manifest(source / _METADATA):
        log.info("Reading %s.", source / _METADATA)
        return read_manifest(source / _METADATA, data)
    return read_folders(source, data)


def read_dataset(source: DataSource, data: DataConfig) -> Dataset:
    dataset = read_manifest(source, data) if isinstance(source, Records) else _read(source, data)
    if dataset.unlabelled:
        log.info("Unlabelled images, which are neither trained on nor scored: %d.", len(dataset.unlabelled))
    return dataset
