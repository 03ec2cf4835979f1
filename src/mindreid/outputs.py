"""The one rule for every output that a user names: it replaces only a file of its own kind.

Commands claim their outputs before the work. Each writer claims again, since the work can take hours.
"""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from mindreid.errors import UserError
from mindreid.files import STANDARD_OUTPUT, drafting, is_stream, replacing

_HEAD_BYTES = 4096
_ANY_WRITER = 0o222


def head_of(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(_HEAD_BYTES)


def _require_room_for(path: Path) -> None:
    """Makes the file's folder, and tries it, since permissions do not tell all."""
    target = Path(os.path.realpath(path))
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with drafting(target.parent, target.name) as draft:
            draft.touch()
    except OSError as error:
        raise UserError(f"Cannot write a file at {path}: {error.strerror}.") from None


@dataclass(frozen=True)
class OutputKind:
    name: str  # as it reads after "is not"
    recognises: Callable[[Path], bool]

    def claim(self, path: Path | None) -> bool:
        """Refuses a path that this output must not or cannot take. Returns whether it replaces content."""
        if path is None or is_stream(path):
            return False
        if os.path.lexists(os.path.realpath(path)) and not path.is_file():
            raise UserError(f"Cannot write a file at {path}: a folder or something else has that name.")
        replaces = path.is_file() and path.stat().st_size > 0
        if replaces and not self.recognises(path):
            raise UserError(
                f"{path} exists, and this command did not write it: it is not {self.name}. "
                "Remove it, or name another."
            )
        if path.is_file() and not (path.stat().st_mode & _ANY_WRITER and os.access(path, os.W_OK)):
            raise UserError(f"{path} is read-only. Remove it, or name another.")
        _require_room_for(path)
        return replaces

    @contextmanager
    def writing(self, path: Path) -> Iterator[Path]:
        self.claim(path)
        with replacing(path) as draft:
            yield draft

    def write_text(self, path: Path, text: str) -> None:
        with self.writing(path) as draft:
            draft.write_text(text, encoding="utf-8", errors="surrogateescape")


def require_distinct(*paths: Path | None) -> None:
    """Of two outputs with one name, the second would replace the first."""
    given = [os.path.realpath(path) for path in paths if path and not path.is_char_device()]
    if len(set(given)) < len(given):
        raise UserError(f"Two outputs go to {max(given, key=given.count)}. Give each its own name.")


def claim_folder(path: Path) -> None:
    """Refuses what cannot become an output folder. Each command knows what its folder may already hold."""
    if path == STANDARD_OUTPUT:
        raise UserError("--output_dir is a folder, so it cannot be standard output (-).")
    nearest = next(each for each in (path, *path.absolute().parents) if os.path.lexists(each))
    if not nearest.is_dir():
        raise UserError(f"Cannot make --output_dir {path}: {nearest} is a file, not a folder.")
    if not os.access(nearest, os.W_OK):
        raise UserError(f"Cannot write in --output_dir {path}: {nearest} is read-only.")


def json_output(name: str, *keys: str) -> OutputKind:
    """JSON as mindreid lays it out, with all of `keys`. The head spares parsing a large foreign file."""

    def recognises(path: Path) -> bool:
        if not any(f'\n  "{key}": '.encode() in head_of(path) for key in keys):
            return False
        try:
            values = json.loads(path.read_text("utf-8", "surrogateescape"))
        except (ValueError, RecursionError):
            return False
        return isinstance(values, dict) and values.keys() >= set(keys)

    return OutputKind(name, recognises)


SCORES_JSON = json_output(
    "the scores of `mindreid eval`", "rank1", "mAP", "mINP", "scored_queries", "skipped_queries", "protocol"
)
SEARCH_JSON = json_output("the results of `mindreid search`", "model", "threshold", "queries")
DATA_JSON = json_output("the findings of `mindreid data`", "train", "protocol", "notes", "faults")
