"""`mindreid eval`."""

import logging
from argparse import Namespace
from typing import Any

from mindreid.checkpoint.model import SavedModel, load_model
from mindreid.config import Config, make_config, parse_overrides
from mindreid.data.checks import Inspection, inspect_dataset
from mindreid.data.formats import read_dataset
from mindreid.data.samples import Dataset
from mindreid.data.splits import scored_part, split_unseen
from mindreid.errors import UserError, some_of
from mindreid.files import prepare_output, write_text

log = logging.getLogger(__name__)

_KEYS = (
    "data.folders",
    "data.variant",
    "data.score_on",
    "data.match_same_camera",
    "data.test_fraction",
    "data.image_size",
    "data.interpolation",
    "data.workers",
    "device.layers",
)


def _config(model: SavedModel, overrides: dict[str, Any]) -> Config:
    # How the model was trained does not bind how it is run.
    kept = {key: value for key, value in model.config.flat().items() if key.startswith(("data.", "model."))}
    config = make_config(kept | overrides)
    if fixed := [key for key in overrides if key not in _KEYS]:
        raise UserError(f"{fixed[0]} has no bearing on evaluation. These do: {', '.join(_KEYS)}.")
    if overrides.get("data.test_fraction", 1) != 1:
        raise UserError(
            "Evaluation keeps the run's split. Only data.test_fraction=1, for new data, changes it."
        )
    return config


def _check_unseen(model: SavedModel, dataset: Dataset, config: Config, inspection: Inspection) -> None:
    """By the images' bytes, which outlast any renaming."""
    part = scored_part(dataset, config.data)[1]
    if seen := inspection.among(part.query + part.gallery, model.pictures):
        finding = f"The model trained on {len(seen):,} of the images to be scored: {some_of(seen)}."
        if not dataset.published:
            raise UserError(f"{finding}\nRemove them, or give the run's own split.csv as --data_dir.")
        inspection.matching.caveats.append(finding)


def prepare(arguments: Namespace) -> tuple[SavedModel, Dataset, Config, Inspection]:
    model, overrides = load_model(arguments.checkpoint), parse_overrides(arguments.overrides)
    data = _config(model, overrides).data
    if arguments.json:
        prepare_output(arguments.json)
    dataset = split_unseen(read_dataset(arguments.data_dir, data), data, model.identities)
    config = _config(model, {"data.score_on": "test" if dataset.query else "validation"} | overrides)
    log.info("Data: %s.", dataset.describe())
    inspection = inspect_dataset(dataset, config.data, trained=False)
    inspection.require_usable()
    _check_unseen(model, dataset, config, inspection)
    return model, dataset, config, inspection


def run(arguments: Namespace) -> None:
    model, dataset, config, inspection = prepare(arguments)

    from mindreid.device.session import start_device
    from mindreid.embedding import Embedder
    from mindreid.evaluation import evaluate

    device = start_device(config, arguments.device_target, arguments.device_id)
    if result := evaluate(Embedder(model, config), dataset, inspection.matching, device.ranks):
        log.info("%s", result)
        if arguments.json:
            write_text(arguments.json, result.as_json())
