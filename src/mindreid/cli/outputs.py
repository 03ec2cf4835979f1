"""A mistyped output must not replace a model, a photo or a manifest."""

from pathlib import Path

from mindreid.errors import UserError
from mindreid.files import prepare_output

_HEAD_BYTES = 4096


def claim_output(path: Path, mark: bytes) -> None:
    """Only a file of the same kind, known by `mark` near its start, may be replaced."""
    prepare_output(path)
    if path.is_file():
        with path.open("rb") as file:
            head = file.read(_HEAD_BYTES)
        if head and mark not in head:
            raise UserError(f"{path} exists, and this command did not write it. Remove it, or name another.")


def claim_json(path: Path | None) -> None:
    if path:
        claim_output(path, b"" if path.suffix.lower() == ".json" else b'{\n  "')
