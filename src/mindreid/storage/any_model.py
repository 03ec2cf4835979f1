"""This module opens a run, a checkpoint, a MindIR or an ONNX file, and tells them apart by content."""

import os
from dataclasses import replace
from pathlib import Path

from mindreid.errors import UserError
from mindreid.storage.card import ModelCard, Threshold
from mindreid.storage.exported import ExportedModel
from mindreid.storage.model import SavedModel, find_model
from mindreid.storage.tensors import looks_like_tensors

Model = SavedModel | ExportedModel
ModelPath = str | os.PathLike[str]


def read_model(run_or_file: ModelPath) -> tuple[Path, Model]:
    """Returns the file that holds the model, and the model."""
    path = Path(run_or_file).expanduser()
    if path.is_file() and not looks_like_tensors(path):
        return path, ExportedModel.read(path)
    return find_model(path)


def read_card(run_or_file: ModelPath) -> ModelCard:
    return read_model(run_or_file)[1].card


def with_threshold(model: Model, threshold: Threshold) -> Model:
    if isinstance(model, SavedModel):
        return replace(model, threshold=threshold)
    return replace(model, card=replace(model.card, threshold=threshold))


def store_threshold(run_or_file: ModelPath, threshold: Threshold, fingerprint: str | None = None) -> Path:
    """Rewrites the model's file with `threshold` in it, and returns its path.

    Give the `fingerprint` of the model that was calibrated, in case its run has trained further since.
    """
    path, model = read_model(run_or_file)
    if fingerprint not in (None, model.card.fingerprint):
        raise UserError(
            f"{run_or_file} has other weights now, so the threshold was not stored. Calibrate again."
        )
    model = with_threshold(model, threshold)
    if isinstance(model, SavedModel):
        model.save(path)
    else:
        model.write(path.read_bytes())
    return path
