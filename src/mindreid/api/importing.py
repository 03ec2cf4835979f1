"""`mindreid.import_model` turns a PyTorch checkpoint into a run."""

import logging
from pathlib import Path

import numpy as np
from safetensors.numpy import save

from mindreid.api.arguments import Overrides, PathLike, as_overrides, as_path
from mindreid.api.limits import IMPORT_SOURCES, one_of
from mindreid.config import Config, dump_config, make_config
from mindreid.errors import UserError, some_of
from mindreid.files import replacing, write_text
from mindreid.importing.bot import bot_source
from mindreid.importing.fastreid import fastreid_source
from mindreid.importing.names import Source
from mindreid.importing.pth import read_pth
from mindreid.importing.torchreid import torchreid_source
from mindreid.outputs import claim_folder
from mindreid.storage.model import SavedModel
from mindreid.storage.run_folder import RunFolder
from mindreid.storage.tensors import Arrays

log = logging.getLogger(__name__)


def _converter(source: str | None, backbone: str | None, source_config: Path | None) -> Source | None:
    """ImageNet weights need none."""
    if backbone and source not in ("torchreid", "bot"):
        raise UserError("--backbone is for --source torchreid or bot. Leave it out.")
    if source_config and source != "fastreid":
        raise UserError("--source_config is for --source fastreid. Leave it out.")
    if source == "imagenet":
        return None
    if source == "fastreid":
        return fastreid_source(source_config)
    return (bot_source if source == "bot" else torchreid_source)(backbone and backbone.lower())


def _read(path: Path) -> Arrays:
    arrays = read_pth(path)
    if broken := [name for name, array in arrays.items() if not np.isfinite(array).all()]:
        raise UserError(
            f"{path} has values that are not finite, in {some_of(broken)}. Use an earlier checkpoint."
        )
    return arrays


def _check_fits(weights: Arrays, config: Config, path: Path) -> None:
    from mindreid.layers import NativeLayers
    from mindreid.models.encoder import Encoder, load_weights

    complaint = f"{path} is not the model that the arguments describe. Check --source and what follows it."
    load_weights(Encoder(config, NativeLayers()), weights, complaint)


def import_model(
    file: PathLike,
    output_dir: PathLike,
    *,
    source: str,
    backbone: str | None = None,
    source_config: PathLike | None = None,
    overrides: Overrides = None,
) -> Path:
    """This converts a .pth file without PyTorch, and returns the new folder.

    `source` names what saved the file: torchreid, fastreid or bot. With `source="imagenet"`, the folder holds
    only a backbone's weights, for `model.pretrained`.
    """
    path, folder, values = as_path(file), RunFolder(as_path(output_dir)), as_overrides(overrides)
    kind = one_of("source", str(source), IMPORT_SOURCES)
    converter = _converter(kind, backbone, as_path(source_config) if source_config else None)
    if converter is None and values:
        raise UserError("ImageNet weights have no recipe. Give key=value overrides when you train.")
    if not path.is_file():
        raise UserError(f"There is no checkpoint at {path}.")
    claim_folder(folder.path)
    if folder.has_trained() or folder.config.exists():
        raise UserError(f"{folder.path} already holds a model or a recipe. Use another --output_dir.")
    if converter is None:
        arrays = _read(path)
        folder.path.mkdir(parents=True, exist_ok=True)
        with replacing(folder.model) as draft:
            draft.write_bytes(save({name: np.ascontiguousarray(array) for name, array in arrays.items()}))
        log.info("Wrote %s. Train with model.pretrained=%s.", folder.model, folder.path)
        return folder.path
    settings = converter.settings | {"model.pretrained": None}
    make_config(settings | values)  # before the slow reading
    arrays = _read(path)
    config = make_config(settings | converter.inspect(arrays) | values)
    weights = converter.convert(arrays, config)
    _check_fits(weights, config, path)
    folder.path.mkdir(parents=True, exist_ok=True)
    SavedModel(weights, config, [], 0).save(folder.model)
    write_text(folder.config, dump_config(config))
    log.info(
        "Wrote %s: %s, for images of %dx%d.", folder.model, config.model.backbone, *config.data.image_size
    )
    if kind != "fastreid" and "data.image_size" not in values:
        log.info("The file does not record that size. If it trained at another, add data.image_size=[H,W].")
    if kind == "bot":
        log.info(
            "Nor does it record model.last_stride or model.embedding. Unless given, they are 1 and after."
        )
    return folder.path
