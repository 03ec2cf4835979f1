"""This module decides where an export goes and what it may replace. It does not import MindSpore."""

import logging
from dataclasses import replace
from pathlib import Path

from mindreid.errors import UserError
from mindreid.files import is_stream
from mindreid.outputs import OutputKind
from mindreid.storage.card import ModelCard, Threshold
from mindreid.storage.exported import ExportedModel, FileFormat

log = logging.getLogger(__name__)

_FORMATS: dict[str, FileFormat] = {".mindir": "MINDIR", ".onnx": "ONNX"}


def destination(name: Path, file_format: FileFormat | None) -> tuple[Path, FileFormat]:
    """A file's name gets its format's suffix, and a stream's stays as it is."""
    named = _FORMATS.get(name.suffix.lower())
    if named and file_format not in (None, named):
        raise UserError(f"--file_name ends in {name.suffix}, but --file_format is {file_format}. Change one.")
    chosen = named or file_format or "MINDIR"
    if not name.name or name.name == "..":
        raise UserError(f"--file_name {name} is a folder. Give a name, such as {name / 'model'}.")
    return name if named or is_stream(name) else Path(f"{name}.{chosen.lower()}"), chosen


def _is_export(path: Path) -> bool:
    """A file that another tool has changed since, as by quantising it, is that tool's work."""
    try:
        card = ExportedModel.read(path).card
    except UserError:
        return False
    return card.fingerprint == card.name_salt  # the salt is the fingerprint that it was exported with


EXPORT = OutputKind("an unchanged file from `mindreid export`", _is_export)


def card_to_write(path: Path, card: ModelCard) -> tuple[ModelCard, Threshold | None]:
    """This returns the export's card, and any threshold in the file at `path` that is lost by replacing it.

    A threshold that was calibrated on an export of the same weights still holds, so it is kept.
    """
    old = ExportedModel.read(path).card if EXPORT.claim(path) else card
    if old.threshold and not card.threshold and old.fingerprint == card.fingerprint:
        log.info("Keeping the threshold that %s was calibrated to, %.4f.", path, old.threshold.similarity)
        card = replace(card, threshold=old.threshold)
    return card.for_export(), None if old.threshold == card.threshold else old.threshold
