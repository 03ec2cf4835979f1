"""A checkpoint in, a checked MindIR or ONNX file out."""

from pathlib import Path

from mindreid.checkpoint.exported import ExportedModel, FileFormat, InputFormat, Signature, arrange
from mindreid.checkpoint.model import SavedModel
from mindreid.export.check import check_export, probe_inputs
from mindreid.export.mindir import compile_to_mindir, deployed_cell
from mindreid.files import prepare_output, replacing


def export_model(
    model: SavedModel,
    path: Path,
    file_format: FileFormat = "MINDIR",
    batch_size: int | None = None,
    input_format: InputFormat = "uint8_nhwc",
) -> float:
    """Writes `path` only if the file, loaded back, matches the checkpoint. Returns the largest distance."""
    prepare_output(path)
    cell, dimensions = deployed_cell(model, input_format)
    images, *others = probe_inputs(model.config)
    serialized = compile_to_mindir(cell, [arrange(images, input_format), *others], batch_size)
    if file_format == "ONNX":
        from mindreid.export.onnx import translate

        serialized = translate(serialized, ["images", "infrared"][: 1 + len(others)], "embeddings")
    signature = Signature(file_format, input_format, batch_size, dimensions)
    with replacing(path) as draft:
        ExportedModel(draft, model.card.for_export(), signature).write(serialized)
        return check_export(draft, model)
