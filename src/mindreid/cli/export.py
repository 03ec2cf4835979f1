"""`mindreid export`."""

import logging
from argparse import Namespace
from pathlib import Path

from mindreid.config import Config
from mindreid.errors import UserError
from mindreid.export.destination import EXPORT, destination
from mindreid.extras import require_extra
from mindreid.storage.any_model import read_model
from mindreid.storage.exported import ExportedModel, FileFormat, InputFormat
from mindreid.storage.model import SavedModel

log = logging.getLogger(__name__)


def _inputs(config: Config, batch_size: int | None, input_format: InputFormat) -> str:
    batch, (height, width) = batch_size or "N", config.data.image_size
    images = (
        f"uint8 RGB [{batch}, {height}, {width}, 3]"
        if input_format == "uint8_nhwc"
        else f"float32 RGB [{batch}, 3, {height}, {width}] from 0 to 255"
    )
    return images + f" and uint8 [{batch}] (1 for infrared)" * config.model.modality_stems


def export_and_report(
    model: SavedModel,
    name: Path,
    file_format: FileFormat | None = None,
    batch_size: int | None = None,
    input_format: InputFormat = "uint8_nhwc",
) -> None:
    from mindreid.export.writing import export_model

    path, file_format = destination(name, file_format)
    distance = export_model(model, path, file_format, batch_size, input_format)
    log.info(
        "Exported %s: %s in, unit-length embeddings out.\nLoaded back, it is within %.0e of the checkpoint.",
        path,
        _inputs(model.config, batch_size, input_format),
        distance,
    )


def run(arguments: Namespace) -> None:
    path, file_format = destination(arguments.file_name, arguments.file_format)
    if arguments.batch_size is not None and not 1 <= arguments.batch_size <= 4096:
        raise UserError("--batch_size must be from 1 to 4096. Leave it out for a file that takes any.")
    for package in ("onnx", "onnxruntime") if file_format == "ONNX" else ():
        require_extra(package, "onnx", "Exporting to ONNX")
    model = read_model(arguments.checkpoint)[1]
    if isinstance(model, ExportedModel):
        raise UserError(
            f"{model.path} is an export already. Give the run or the checkpoint that it came from."
        )
    EXPORT.claim(path)

    from mindreid.device.session import start_device

    start_device(Config(), arguments.device_target, arguments.device_id)
    export_and_report(model, path, file_format, arguments.batch_size, arguments.input_format)
