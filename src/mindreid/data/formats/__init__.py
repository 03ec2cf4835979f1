"""Recognises what `--data_dir` names, and reads it into the sample table. No image is decoded."""

from pathlib import Path

from mindreid.config.data import DataConfig
from mindreid.data.formats.benchmarks import read_benchmark
from mindreid.data.formats.folders import read_folders
from mindreid.data.formats.manifest import read_manifest
from mindreid.data.samples import Dataset
from mindreid.errors import UserError


def read_dataset(source: Path, data: DataConfig) -> Dataset:
    if source.is_file():
        return read_manifest(source)
    if not source.is_dir():
        raise UserError(f"There is no data folder or manifest at {source}. Check --data_dir.")
    return read_benchmark(source, data) or read_folders(source, data.folders)
