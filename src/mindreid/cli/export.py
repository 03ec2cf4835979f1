"""`mindreid export`."""

import logging
from argparse import Namespace
from pathlib import Path

from mindreid.checkpoint.model import SavedModel, load_model
from mindreid.config import Config

log = logging.getLogger(__name__)


def export_and_report(model: SavedModel, name: Path) -> None:
    from mindreid.export.mindir import export_mindir

    path = name if name.suffix == ".mindir" else Path(f"{name}.mindir")
    distance = export_mindir(model, path)
    log.info(
        "Exported %s: uint8 RGB [N, %d, %d, 3] in, unit-length embeddings out.\n"
        "Loaded back, it is within %.0e of the checkpoint.",
        path,
        *model.config.data.image_size,
        distance,
    )


def run(arguments: Namespace) -> None:
    model = load_model(arguments.checkpoint)

    from mindreid.device.session import start_device

    start_device(Config(), arguments.device_target, arguments.device_id)
    export_and_report(model, arguments.file_name)
