"""A checkpoint becomes a checked MindIR or ONNX file."""

import logging
from pathlib import Path

from mindreid.export.check import check_export, probe_inputs
from mindreid.export.destination import EXPORT, card_to_write
from mindreid.export.mindir import compile_to_mindir, deployed_cell
from mindreid.storage.exported import ExportedModel, FileFormat, InputFormat, Signature, arrange
from mindreid.storage.model import SavedModel

log = logging.getLogger(__name__)


def write_export(
    model: SavedModel,
    path: Path,
    file_format: FileFormat = "MINDIR",
    batch_size: int | None = None,
    input_format: InputFormat = "uint8_nhwc",
) -> float:
    """This writes `path` only if the file matches the checkpoint. It returns the largest distance."""
    card, lost = card_to_write(path, model.card)
    cell, dimensions = deployed_cell(model, input_format)
    images, *others = probe_inputs(model.config)
    serialized = compile_to_mindir(cell, [arrange(images, input_format), *others], batch_size)
    if file_format == "ONNX":
        from mindreid.export.onnx import translate

        serialized = translate(serialized, ["images", "infrared"][: 1 + len(others)], "embeddings")
    signature = Signature(file_format, input_format, batch_size, dimensions)
    with EXPORT.writing(path) as draft:
        ExportedModel(draft, card, signature).write(serialized)
        distance = check_export(draft, model)
    if lost:
        log.warning(
            "WARNING: The earlier %s was calibrated to a threshold of %.4f, at a false-match rate of %g. %s",
            *(path, lost.similarity, lost.false_match_rate),
            f"It now has the checkpoint's, {card.threshold.similarity:.4f}."
            if card.threshold
            else "That is lost, since the weights have changed. Run `mindreid calibrate` again.",
        )
    return distance
