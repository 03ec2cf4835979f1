"""Images are gathered from files, folders, manifests and tables, with any labels that those give."""

import logging
import os
from collections import defaultdict
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from mindreid.api.arguments import is_path
from mindreid.config.data import DataConfig
from mindreid.data.faults import refuse_faults
from mindreid.data.formats import read_dataset
from mindreid.data.formats.labels import NEEDS_IDENTITIES
from mindreid.data.formats.records import DataSource, as_source
from mindreid.data.formats.tree import images_below
from mindreid.data.image_info import ImageInfo, examine_files
from mindreid.data.samples import Sample
from mindreid.errors import UserError
from mindreid.evaluation.data_check import box_faults
from mindreid.retrieval.labels import Labels

log = logging.getLogger(__name__)

# An image, a folder or a manifest, a list of those, or a table in memory.
ImagesLike = Any

_MANIFEST_SUFFIXES = (".csv", ".tsv", ".txt", ".xlsx", ".json")


def _sources(images: ImagesLike) -> list[DataSource]:
    if isinstance(images, Iterable) and not (is_path(images) or hasattr(images, "items")):
        images = list(images)
        if not images:
            raise UserError("The list of images is empty.")
        if all(map(is_path, images)):
            return list(map(as_source, images))
    return [as_source(images, needs_identities=False)]


def _read(source: DataSource, data: DataConfig, labelled_folders: bool) -> tuple[Path, list[Sample]]:
    """This returns a folder, and samples whose paths start there."""
    if isinstance(source, Path):
        source = source.absolute()
        if not source.exists():
            raise UserError(f"There is no image or folder at {source}.")
        if source.is_dir() and not labelled_folders:
            return source, [Sample(name, "") for name in images_below(source)]
        if not source.is_dir() and source.suffix.lower() not in _MANIFEST_SUFFIXES:
            return source.parent, [Sample(source.name, "")]
    dataset = read_dataset(source, data)
    refuse_faults([fault for fault in dataset.faults if not fault.endswith(NEEDS_IDENTITIES)])
    labelled = [sample for _, samples in dataset.splits() for sample in samples]
    if labelled_folders and dataset.distractor:  # that name stands for many individuals
        labelled = [
            each._replace(identity="") if each.identity == dataset.distractor else each for each in labelled
        ]
    return dataset.root, labelled + dataset.undrawn + dataset.spare + dataset.unlabelled


def gather_images(images: ImagesLike, data: DataConfig, labelled_folders: bool = False) -> list[Sample]:
    """This returns each image or box once, in the order given, with an absolute path. All can be read.

    A manifest or a table gives labels and boxes, and its splits are joined. A folder gives every image below
    it without labels, unless `labelled_folders` reads it as `--data_dir` would. An unknown label is empty.
    """
    return examine_images(images, data, labelled_folders)[0]


def examine_images(
    images: ImagesLike, data: DataConfig, labelled_folders: bool = False
) -> tuple[list[Sample], dict[str, ImageInfo]]:
    """This returns what `gather_images` does, and what decoding each file showed, by its path."""
    found: list[tuple[Path, Sample]] = []
    by_folder: dict[Path, list[Sample]] = defaultdict(list)
    for source in _sources(images):
        folder, samples = _read(source, data, labelled_folders)
        if not samples:
            raise UserError(f"There are no images in {source}.")
        by_folder[folder] += samples
        found += [(folder, sample) for sample in samples]
    infos, unreadable = {}, []
    for folder, samples in by_folder.items():
        infos[folder], faults = examine_files(folder, samples)
        unreadable += faults
        refuse_faults(box_faults(samples, infos[folder]))
    if not (data.skip_unreadable and any(infos.values())):
        refuse_faults(unreadable)
    elif unreadable:
        log.info("Skipped, as unreadable: %d files. The first: %s", len(unreadable), unreadable[0])
    readable = {
        sample._replace(path=os.path.join(folder, sample.path)): infos[folder][sample.path]  # noqa: PTH118
        for folder, sample in found
        if sample.path in infos[folder]
    }
    return list(readable), {sample.path: info for sample, info in readable.items()}


def labels_of(samples: Sequence[Sample]) -> Labels:
    """The labels have cameras, sequences and boxes only if some sample has one."""
    identities, cameras, sequences = (
        np.array([getattr(sample, name) for sample in samples], str)
        for name in ("identity", "camera", "sequence")
    )
    boxes = np.array([sample.box or (0, 0, 0, 0) for sample in samples], np.int64)
    return Labels(
        identities,
        cameras if (cameras != "").any() else None,
        sequences if (sequences != "").any() else None,
        paths=np.array([sample.path for sample in samples], object),
        boxes=boxes if boxes.any() else None,
    )
