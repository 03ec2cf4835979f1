"""mindreid import"""

import logging
from argparse import Namespace
from pathlib import Path

import numpy as np
from safetensors.numpy import save

from mindreid.config import Config, dump_config, make_config, parse_overrides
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

_TAKEN_BY = {"backbone": ("torchreid", "bot"), "source_config": ("fastreid",)}


def _source(arguments: Namespace) -> Source | None:
    for flag, sources in _TAKEN_BY.items():
        if getattr(arguments, flag) and arguments.source not in sources:
            raise UserError(f"--{flag} is for --source {' or '.join(sources)}. Leave it out.")
    if arguments.source == "imagenet":
        if arguments.overrides:
            raise UserError("ImageNet weights have no recipe. Give key=value overrides when you train.")
        return None
    if arguments.source == "fastreid":
        return fastreid_source(arguments.source_config)
    return (bot_source if arguments.source == "bot" else torchreid_source)(arguments.backbone)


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


def run(arguments: Namespace) -> None:
    path, folder, source = arguments.file, RunFolder(arguments.output_dir), _source(arguments)
    overrides = parse_overrides(arguments.overrides)
    if not path.is_file():
        raise UserError(f"There is no checkpoint at {path}.")
    claim_folder(folder.path)
    if folder.has_trained() or folder.config.exists():
        raise UserError(f"{folder.path} already holds a model or a recipe. Use another --output_dir.")
    if source is None:
        arrays = _read(path)
        folder.path.mkdir(parents=True, exist_ok=True)
        with replacing(folder.model) as draft:
            draft.write_bytes(save({name: np.ascontiguousarray(array) for name, array in arrays.items()}))
        log.info("Wrote %s. Train with model.pretrained=%s.", folder.model, folder.path)
        return
    settings = source.settings | {"model.pretrained": None}
    make_config(settings | overrides)  # before the slow reading
    arrays = _read(path)
    config = make_config(settings | source.inspect(arrays) | overrides)
    weights = source.convert(arrays, config)
    _check_fits(weights, config, path)
    folder.path.mkdir(parents=True, exist_ok=True)
    SavedModel(weights, config, [], 0).save(folder.model)
    write_text(folder.config, dump_config(config))
    log.info(
        "Wrote %s: %s, for images of %dx%d.", folder.model, config.model.backbone, *config.data.image_size
    )
    if arguments.source != "fastreid" and "data.image_size" not in overrides:
        log.info("The file does not record that size. If it trained at another, add data.image_size=[H,W].")
    if arguments.source == "bot":
        log.info(
            "Nor does it record model.last_stride or model.embedding. Unless given, they are 1 and after."
        )
