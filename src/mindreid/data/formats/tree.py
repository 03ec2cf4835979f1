"""This module lists a dataset's folders, without the stray files that people and systems leave there."""

import logging
import os
import re
import unicodedata
from collections.abc import Callable, Iterator
from contextlib import suppress
from fnmatch import translate
from pathlib import Path

from mindreid.config.data import DataConfig
from mindreid.data.images import is_image
from mindreid.data.samples import Sample
from mindreid.errors import UserError, some_of
from mindreid.names import folded

log = logging.getLogger(__name__)

_LITTER = {"__macosx", "thumbs.db", "desktop.ini", "@eadir"}
_MOST_DEPTH = 32


def _entries(folder: Path) -> list[os.DirEntry[str]]:
    with os.scandir(folder) as entries:
        shown = [entry for entry in entries if entry.name[0] != "." and entry.name.lower() not in _LITTER]
    return sorted(shown, key=lambda entry: entry.name)


def subfolders(folder: Path) -> dict[str, str]:
    """Maps each subfolder's name in lower case to its real name."""
    return {entry.name.lower(): entry.name for entry in _entries(folder) if entry.is_dir()}


def exclusion(data: DataConfig) -> Callable[[str], bool]:
    """Returns a test of whether data.exclude matches a path's end or a folder above it, in any case."""
    given = [data.exclude] if isinstance(data.exclude, str) else data.exclude
    globs = [folded(glob).replace("\\", "/").removeprefix("./").strip("/") for glob in given]
    forms = re.compile("|".join(translate(f"*/{glob}/*") for glob in globs), re.IGNORECASE)
    return lambda path: bool(globs and forms.match(f"/{folded(path)}/"))


def without_excluded(splits: dict[str, list[Sample]], data: DataConfig) -> dict[str, list[Sample]]:
    if not data.exclude:
        return splits
    is_excluded = exclusion(data)
    kept = {
        name: [each for each in samples if not is_excluded(each.path)] for name, samples in splits.items()
    }
    log.info("Left out by data.exclude: %d.", sum(map(len, splits.values())) - sum(map(len, kept.values())))
    return kept


class DiskSpelling:
    """Finds a file whose name is in another Unicode form on the disk, as after a copy from a Mac."""

    def __init__(self, root: Path) -> None:
        self._root = os.fspath(root)
        self._listings: dict[str, dict[str, str]] = {}

    def _in(self, folder: str, name: str) -> str:
        if folder not in self._listings:
            self._listings[folder] = {}
            with suppress(OSError, ValueError):
                names = sorted(os.listdir(os.path.join(self._root, folder)))  # noqa: PTH118, PTH208
                self._listings[folder] = {folded(each): each for each in names} | {
                    each: each for each in names
                }
        return self._listings[folder].get(name) or self._listings[folder].get(folded(name), name)

    def __call__(self, path: str) -> str:
        if path.isprintable() and all(unicodedata.is_normalized(form, path) for form in ("NFC", "NFKD")):
            return path  # it has no other form
        found = ""
        for name in path.split("/", _MOST_DEPTH):
            found += f"{name if name.isascii() else self._in(found, name)}/"
        return found[:-1]


def _files(root: Path, prefix: str, above: tuple[str, ...] = ()) -> Iterator[tuple[str, bool]]:
    """A link back to a folder above would repeat its images under other labels."""
    real = os.path.realpath(root / prefix)
    if any(f"{folder}/".startswith(f"{real.rstrip('/')}/") for folder in above):
        raise UserError(f"{root / prefix} links to a folder that holds it. Remove the link.")
    if len(above) > _MOST_DEPTH:
        raise UserError(f"{root / prefix} is more than {_MOST_DEPTH} folders deep.")
    for entry in _entries(root / prefix):
        if entry.is_dir():
            yield from _files(root, f"{prefix}{entry.name}/", (*above, real))
        else:
            yield prefix + entry.name, is_image(entry.path)


def images_below(root: Path, folder: str = "") -> list[str]:
    """Returns the images' paths from `root`, in order. It logs the count of other files."""
    files = list(_files(root, folder and f"{folder}/"))
    if others := [path for path, image in files if not image]:
        log.info("Skipped files that are not images: %d (%s).", len(others), some_of(others))
    return [path for path, image in files if image]
