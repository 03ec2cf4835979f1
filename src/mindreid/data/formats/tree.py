"""Listing a dataset's folders as people and their systems leave them."""

import logging
import os
from collections.abc import Iterator
from pathlib import Path

from mindreid.data.images import is_image
from mindreid.errors import some_of

log = logging.getLogger(__name__)

_LITTER = {"__macosx", "thumbs.db", "desktop.ini", "@eadir"}


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    with os.scandir(folder) as entries:
        shown = [entry for entry in entries if entry.name[0] != "." and entry.name.lower() not in _LITTER]
    return sorted(shown, key=lambda entry: entry.name)


def subfolders(folder: Path) -> dict[str, str]:
    """Names by their lower case."""
    return {entry.name.lower(): entry.name for entry in _entries(folder) if entry.is_dir()}


def _files(root: Path, prefix: str) -> Iterator[tuple[str, bool]]:
    for entry in _entries(root / prefix):
        if entry.is_dir():
            yield from _files(root, f"{prefix}{entry.name}/")
        else:
            yield prefix + entry.name, is_image(entry.path)


def images_below(root: Path, folder: str = "") -> list[str]:
    """Their paths from `root`, in order. Other files are counted aloud."""
    files = list(_files(root, folder and f"{folder}/"))
    if others := [path for path, image in files if not image]:
        log.info("Skipped files that are not images: %d (%s).", len(others), some_of(others))
    return [path for path, image in files if image]
