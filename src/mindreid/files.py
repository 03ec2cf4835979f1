"""Writes files so that a crash or a full disk leaves the old file whole."""

import os
import re
import shutil
import stat
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TextIO

from mindreid.errors import RunError, UserError

STANDARD_OUTPUT = Path("-")

_DRAFT = re.compile(r"\.(?P<name>.+)\.(?P<pid>\d{1,7})(-\w+)?\.partial")
_NAME_LETTERS = 50  # so that a draft's name fits in 255 bytes
_ABANDONED_SECONDS = 24 * 3600


def flush_to_disk(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def standard_stream(path: Path) -> TextIO | None:
    """The stream of this process that `path` names, as `-` and `/dev/stdout` do."""
    if path == STANDARD_OUTPUT:
        return sys.stdout
    for descriptor, stream in ((1, sys.stdout), (2, sys.stderr)):
        with suppress(OSError):
            if os.path.samestat(path.stat(), os.fstat(descriptor)) and not path.is_char_device():
                return stream
    return None


def is_stream(path: Path) -> bool:
    """A stream is written to, and never replaced."""
    return bool(standard_stream(path)) or path.is_fifo() or path.is_char_device()


def _is_abandoned(draft: re.Match[str], entry: os.DirEntry[str], name: str) -> bool:
    """A process on another node looks dead from here, so the drafts of other files get a day."""
    import psutil

    age = time.time() - entry.stat(follow_symlinks=False).st_mtime
    is_same_file = draft["name"].lstrip(".")[:_NAME_LETTERS].startswith(name.lstrip("."))
    return age > _ABANDONED_SECONDS or (is_same_file and not psutil.pid_exists(int(draft["pid"])))


def _remove_leftovers(folder: Path, name: str) -> None:
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            with suppress(OSError):
                if (draft := _DRAFT.fullmatch(entry.name)) and _is_abandoned(draft, entry, name):
                    (shutil.rmtree if entry.is_dir(follow_symlinks=False) else os.unlink)(entry.path)


@contextmanager
def drafting(folder: Path, name: str) -> Iterator[Path]:
    """Yields a path in a private folder inside `folder`, and first removes what killed writes left there."""
    short = name[:_NAME_LETTERS]
    _remove_leftovers(folder, short)
    with tempfile.TemporaryDirectory(".partial", f".{short}.{os.getpid()}-", folder) as private:
        yield Path(private, name)


def _send(draft: Path, path: Path) -> None:
    with draft.open("rb") as source:
        if stream := standard_stream(path):
            stream.flush()
            shutil.copyfileobj(source, stream.buffer)
            stream.flush()
        else:
            with path.open("wb") as target:
                shutil.copyfileobj(source, target)


def _put_in_place(draft: Path, target: Path) -> None:
    flush_to_disk(draft)
    with suppress(FileNotFoundError):
        old = target.lstat()
        if not stat.S_ISREG(old.st_mode):
            raise UserError(f"Cannot write a file at {target}: something else has that name.")
        for owner in ((-1, old.st_gid), (old.st_uid, -1)):
            with suppress(OSError):  # only root can give a file away
                os.chown(draft, *owner)
        with suppress(PermissionError):  # some file systems have no modes
            draft.chmod(stat.S_IMODE(old.st_mode))
    draft.replace(target)


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yields a path to write, whose content goes to `path` if the block succeeds.

    A link stays a link, a file keeps its mode and owner, and a pipe or a device is written to.
    """
    if is_stream(path):
        with drafting(Path(tempfile.gettempdir()), "mindreid-output") as draft:
            yield draft
            _send(draft, path)
    else:
        target = Path(os.path.realpath(path))
        with drafting(target.parent, target.name) as draft:
            yield draft
            _put_in_place(draft, target)


@contextmanager
def scratch_mindir() -> Iterator[Path]:
    """A temporary path that MindSpore accepts: with its suffix, and with no space or Chinese character."""
    folder = os.path.realpath(tempfile.gettempdir())
    folder = folder if re.fullmatch(r"[\w./-]+", folder, re.ASCII) else "/tmp"
    try:
        with drafting(Path(folder), "mindreid.mindir") as path:
            yield path
    except OSError as error:
        raise RunError(
            f"Cannot write a temporary copy of the MindIR in {folder}: {error.strerror or error}. "
            "Make room there, or set TMPDIR to another folder."
        ) from None


def write_text(path: Path, text: str) -> None:
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8", errors="surrogateescape")
