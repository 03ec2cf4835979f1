"""`mindreid.export_model` writes a MindIR or an ONNX file, and checks it against the checkpoint."""

from dataclasses import dataclass
from pathlib import Path
from typing import cast

from mindreid.api.arguments import PathLike, as_output
from mindreid.api.limits import EXPORT_BATCH, FILE_FORMATS, INPUT_FORMATS, one_of
from mindreid.api.model import ModelLike, open_model
from mindreid.api.ranks import on_rank_0
from mindreid.config import Config
from mindreid.errors import UserError
from mindreid.export.destination import EXPORT, destination
from mindreid.extras import require_extra
from mindreid.storage.exported import ExportedModel, FileFormat, InputFormat


@dataclass(frozen=True)
class Export:
    """An export can be given wherever a model or a path is taken."""

    path: Path
    file_format: FileFormat
    inputs: str  # their types and shapes, in words
    distance: float  # the largest between the file's embeddings and the checkpoint's

    def __fspath__(self) -> str:
        return str(self.path)

    def __str__(self) -> str:
        return (
            f"Exported {self.path}: {self.inputs} in, unit-length embeddings out.\n"
            f"Loaded back, it is within {self.distance:.0e} of the checkpoint."
        )


def _describe_inputs(config: Config, batch_size: int | None, input_format: InputFormat) -> str:
    batch, (height, width) = batch_size or "N", config.data.image_size
    images = (
        f"uint8 RGB [{batch}, {height}, {width}, 3]"
        if input_format == "uint8_nhwc"
        else f"float32 RGB [{batch}, 3, {height}, {width}] from 0 to 255"
    )
    return images + f" and uint8 [{batch}] (1 for infrared)" * config.model.modality_stems


def export_model(
    model: ModelLike,
    file_name: PathLike,
    *,
    file_format: str | None = None,
    batch_size: int | None = None,
    input_format: str = "uint8_nhwc",
    device_target: str | None = None,
    device_id: int | None = None,
) -> Export:
    """This writes the file only if, loaded back, it gives the checkpoint's embeddings.

    The format follows the suffix of `file_name`, and is MindIR if there is none. Without `batch_size`, the
    file takes a batch of any size.
    """
    named = cast(FileFormat | None, one_of("file_format", file_format, FILE_FORMATS))
    layout = cast(InputFormat, one_of("input_format", input_format, INPUT_FORMATS))
    path, chosen = destination(as_output(file_name) or Path(), named)
    if batch_size is not None and batch_size not in EXPORT_BATCH:
        raise UserError("--batch_size must be from 1 to 4096. Leave it out for a file that takes any.")
    batch = batch_size and int(batch_size)
    for package in ("onnx", "onnxruntime") if chosen == "ONNX" else ():
        require_extra(package, "onnx", "Exporting to ONNX")
    opened = open_model(model, None, device_target, device_id)
    if isinstance(stored := opened.stored, ExportedModel):
        raise UserError(
            f"{stored.path} is an export already. Give the run or the checkpoint that it came from."
        )
    EXPORT.claim(path)

    from mindreid.device.session import start_device
    from mindreid.export.writing import write_export

    ranks = start_device(Config(), opened.device_target, device_id).ranks
    distance = on_rank_0(ranks, lambda: write_export(stored, path, chosen, batch, layout))
    return Export(path, chosen, _describe_inputs(stored.config, batch, layout), distance)
