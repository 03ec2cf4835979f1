"""The SQLite database behind a gallery: its tables, its version and its transactions.

Each change is one transaction with a rollback journal, so a kill or a full disk leaves the last whole state.
"""

import errno
import os
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

from mindreid.errors import RunError, UserError
from mindreid.files import is_stream
from mindreid.outputs import OutputKind, head_of
from mindreid.storage.migrations import GALLERY_FORMAT, VERSION_KEY

TEXT = "CAST(? AS TEXT)"  # takes `encoded` text

_APPLICATION = b"MRID"
_APPLICATION_AT = 68  # in SQLite's header
_WAIT_SECONDS = 600  # for another process's transaction
_SCHEMA = (
    "CREATE TABLE about (key TEXT PRIMARY KEY, value TEXT NOT NULL)",
    "CREATE TABLE individuals (id INTEGER PRIMARY KEY, name TEXT NOT NULL UNIQUE)",
    "CREATE TABLE images (id INTEGER PRIMARY KEY, individual INTEGER NOT NULL REFERENCES individuals, "
    "label TEXT NOT NULL, path TEXT NOT NULL, box TEXT NOT NULL, camera TEXT NOT NULL, "
    "sequence TEXT NOT NULL, modality TEXT NOT NULL, content INTEGER NOT NULL, sighting INTEGER NOT NULL, "
    "trained INTEGER NOT NULL, embedding BLOB NOT NULL)",
    "CREATE INDEX images_by_individual ON images (individual)",
    "CREATE INDEX images_by_path ON images (path, box)",
    "CREATE INDEX images_by_content ON images (content)",
)


def is_gallery(path: Path) -> bool:
    head = head_of(path) if path.is_file() else b""
    return head.startswith(b"SQLite format 3\0") and head[_APPLICATION_AT:].startswith(_APPLICATION)


GALLERY = OutputKind("a gallery from `mindreid gallery add`", is_gallery)


def encoded(text: str) -> bytes:
    """A file's name may not be UTF-8, which Python's sqlite3 refuses as text."""
    return text.encode("utf-8", "surrogateescape")


def claim_gallery(path: Path) -> None:
    """Refuses a path where no gallery can be made or changed."""
    if is_stream(path):
        raise UserError(f"A gallery is a file that is read again, so it cannot be {path}.")
    GALLERY.claim(path)


def exists(path: Path) -> bool:
    """A process that was killed as it made a gallery leaves an empty file, or one that rolls back to it."""
    if is_gallery(path):
        with connected(path) as database:
            return bool(one_value(database, "SELECT count(*) FROM sqlite_master"))
    return path.exists() and not (path.is_file() and not path.stat().st_size)


def require_gallery(path: Path) -> None:
    if not exists(path):
        raise UserError(f"There is no gallery at {path}. `mindreid gallery add` makes one.")
    if not is_gallery(path):
        raise UserError(f"{path} is not {GALLERY.name}.")


def _explained(error: sqlite3.DatabaseError, path: Path) -> UserError:
    if "locked" in str(error):
        return RunError(f"Another process has kept {path} busy for {_WAIT_SECONDS} s. Try again later.")
    if "full" in str(error) or "I/O" in str(error):
        cause = os.strerror(errno.ENOSPC) if "full" in str(error) else f"{error}, as when the disk is full"
        return RunError(
            f"Cannot write {path}: {cause}. It keeps all that it had. Make room, and run the command again."
        )
    if "readonly" in str(error) or "unable to open" in str(error):
        return UserError(f"Cannot open {path}: {error}. Check the permissions of the file and its folder.")
    return UserError(f"{path} is damaged: {error}.")


@contextmanager
def connected(path: Path, create: bool = False) -> Iterator[sqlite3.Connection]:
    address = f"{path.absolute().as_uri()}?mode={'rwc' if create else 'rw'}"
    try:
        with closing(sqlite3.connect(address, _WAIT_SECONDS, isolation_level=None, uri=True)) as database:
            database.text_factory = lambda text: text.decode("utf-8", "surrogateescape")
            for setting in (
                "trusted_schema=OFF",
                "secure_delete=ON",
                "synchronous=EXTRA",
                "cache_size=-65536",
            ):
                database.execute(f"PRAGMA {setting}")
            yield database
    except sqlite3.DatabaseError as error:
        raise _explained(error, path) from None


def one_value(database: sqlite3.Connection, query: str, *values: Any) -> Any:
    """The first value of the first row, or None."""
    return (database.execute(query, values).fetchone() or [None])[0]


def _check_format(database: sqlite3.Connection, path: Path) -> None:
    GALLERY_FORMAT.refuse_newer(path, {VERSION_KEY: one_value(database, "PRAGMA user_version")})
    found = dict(database.execute("SELECT sql, type FROM sqlite_master").fetchall())
    # A view or a trigger would be code from the file.
    if not found.keys() >= set(_SCHEMA) or "trigger" in found.values():
        raise UserError(f"{path} is damaged: its tables are not those of a gallery.")


def create_gallery(path: Path) -> None:
    """Does nothing if it exists. Two processes may both try."""
    claim_gallery(path)
    with connected(path, create=True) as database:
        database.execute("PRAGMA page_size=16384")
        database.execute("BEGIN IMMEDIATE")
        if not one_value(database, "SELECT count(*) FROM sqlite_master"):
            database.execute(f"PRAGMA application_id={int.from_bytes(_APPLICATION, 'big')}")
            database.execute(f"PRAGMA user_version={GALLERY_FORMAT.version}")
            for statement in _SCHEMA:
                database.execute(statement)
        database.execute("COMMIT")


@contextmanager
def transaction(path: Path, write: bool = False) -> Iterator[sqlite3.Connection]:
    """All of the block's changes are kept, or none. A writer waits for the others."""
    require_gallery(path)
    if write:
        claim_gallery(path)
    with connected(path) as database:
        database.execute("BEGIN IMMEDIATE" if write else "BEGIN")
        _check_format(database, path)
        yield database
        database.execute("COMMIT")
