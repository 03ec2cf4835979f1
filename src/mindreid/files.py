"""Writes files so that a crash or a full disk leaves the old file whole."""

import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from mindreid.errors import UserError


def flush_to_disk(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a path to write, which takes the place of `path` if the block succeeds."""
    draft = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        yield draft
        flush_to_disk(draft)
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def scratch_mindir() -> Iterator[Path]:
    """A temporary path that MindSpore accepts: with its suffix, and with no space or Chinese character."""
    is_plain = re.fullmatch(r"[\w./-]+", os.path.realpath(tempfile.gettempdir()), re.ASCII)
    with tempfile.TemporaryDirectory(dir=None if is_plain else "/tmp") as scratch:
        yield Path(scratch, "model.mindir")


def write_text(path: Path, text: str) -> None:
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8", errors="surrogateescape")


def prepare_output(path: Path) -> None:
    """Makes the file's folder, and refuses a place where it could not be written after the work."""
    path.parent.mkdir(parents=True, exist_ok=True)
    if path.is_dir() or not os.access(path.parent, os.W_OK):
        raise UserError(f"Cannot write a file at {path}.")
