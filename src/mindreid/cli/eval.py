"""`mindreid eval`."""

import logging
import os
from argparse import Namespace

from mindreid.checkpoint.model import SavedModel, load_model
from mindreid.config import Config, make_config, parse_overrides
from mindreid.data.checks import check_images, check_scorable
from mindreid.data.layouts import read_dataset
from mindreid.data.samples import Dataset
from mindreid.errors import UserError
from mindreid.files import write_text

log = logging.getLogger(__name__)

_KEYS = ("data.image_size", "data.interpolation", "data.workers", "data.test_fraction", "device.layers")


def prepare(arguments: Namespace) -> tuple[SavedModel, Dataset, Config]:
    model, overrides = load_model(arguments.checkpoint), parse_overrides(arguments.overrides)
    # How the model was trained does not bind how it is run.
    kept = {key: value for key, value in model.config.flat().items() if key.startswith(("data.", "model."))}
    config = make_config(kept | overrides)
    if fixed := [key for key in overrides if key not in _KEYS]:
        raise UserError(f"{fixed[0]} has no bearing on evaluation. These do: {', '.join(_KEYS)}.")
    if overrides.get("data.test_fraction", 1) != 1:
        raise UserError(
            "Evaluation keeps the run's split. Only data.test_fraction=1, for new data, changes it."
        )
    if arguments.json:
        arguments.json.parent.mkdir(parents=True, exist_ok=True)
        if arguments.json.is_dir() or not os.access(arguments.json.parent, os.W_OK):
            raise UserError(f"Cannot write a file at --json {arguments.json}.")
    dataset = read_dataset(arguments.data_dir)
    dataset = dataset.unseen_by(() if "data.test_fraction" in overrides else model.identities)
    check_scorable(dataset)
    return model, dataset, config


def run(arguments: Namespace) -> None:
    model, dataset, config = prepare(arguments)

    from mindreid.device.session import start_device
    from mindreid.evaluation import evaluate

    device = start_device(config, arguments.device_target, arguments.device_id)
    log.info("Data: %s.", dataset.describe())
    paths = dataset.paths(dataset.query + dataset.gallery)
    check_images(paths[device.ranks.share(len(paths))])
    if result := evaluate(model, dataset, config, device):
        log.info("%s", result)
        if arguments.json:
            write_text(arguments.json, result.as_json())
