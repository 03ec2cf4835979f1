"""A model and the images that it may be scored on, checked before MindSpore starts."""

import logging
from argparse import Namespace
from collections.abc import Collection
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from mindreid.config import Config, make_config, parse_overrides
from mindreid.data.formats import read_dataset
from mindreid.data.leaks import seen_by_model, trained_names
from mindreid.data.samples import Dataset
from mindreid.data.splits import split_unseen
from mindreid.embedding import Embedder, open_embedder, read_card
from mindreid.errors import UserError, some_of
from mindreid.evaluation.data_check import DataCheck, check_dataset
from mindreid.evaluation.eval_set import EvalSet
from mindreid.evaluation.scoring import embed_split
from mindreid.retrieval.features import Features
from mindreid.retrieval.protocols import Protocol
from mindreid.retrieval.scoring import require_matches
from mindreid.storage.card import UNRECORDED_CAVEAT, UNRECORDED_IMAGES, ModelCard

log = logging.getLogger(__name__)

RUNNING_KEYS = ("data.workers", "data.skip_unreadable", "device.layers")
RESIZING_KEYS = ("data.image_size", "data.interpolation")
SPLIT_KEYS = (
    "data.folders",
    "data.pattern",
    "data.exclude",
    "data.unlabelled",
    "data.encoding",
    "data.variant",
    "data.score_on",
    "data.match_same_camera",
    "data.test_fraction",
    "data.burst_seconds",
    "data.near_duplicates",
)
ALL_KEYS = SPLIT_KEYS + RESIZING_KEYS + RUNNING_KEYS


def running_config(card: ModelCard, overrides: dict[str, Any], keys: Collection[str] = ALL_KEYS) -> Config:
    # How the model was trained does not bind how it is run.
    kept = {key: value for key, value in card.config.flat().items() if key.startswith(("data.", "model."))}
    config = make_config(kept | overrides)
    if fixed := [key for key in overrides if key not in keys]:
        raise UserError(f"{fixed[0]} cannot be set for this command. These can: {', '.join(keys)}.")
    if overrides.get("data.test_fraction", 1) != 1:
        raise UserError(
            "Evaluation keeps the run's split. Only data.test_fraction=1, for new data, changes it."
        )
    return config


def start_embedder(model: Path, config: Config, arguments: Namespace) -> Embedder:
    return open_embedder(model, config, arguments.device_target, arguments.device_id)


def _check_unseen(card: ModelCard, dataset: Dataset, config: Config, check: DataCheck) -> None:
    """By the images' bytes and looks, which outlast any renaming."""
    part = check.eval_set.dataset
    gallery = [] if part.train_is_gallery else part.gallery
    scored = replace(check.held_out, samples=part.query + gallery)
    if seen := seen_by_model(scored, card.image_hashes, card.perceptual_hashes, config.data):
        finding = f"The model trained on {len(seen):,} of the images to be scored: {some_of(seen)}."
        if not dataset.published:
            raise UserError(
                f"{finding}\nRemove them, or give the run's own split.csv as --data_dir. "
                "If they only look alike, pass data.near_duplicates=false."
            )
        check.eval_set.add_caveat(finding)
    if not card.identities or UNRECORDED_IMAGES in card.image_hashes:
        check.eval_set.add_caveat(UNRECORDED_CAVEAT)


@dataclass(frozen=True)
class EvalJob:
    model: Path
    config: Config
    dataset: Dataset
    eval_set: EvalSet

    def embed(self, arguments: Namespace, flip: bool = False) -> Features | None:
        """On the device that `arguments` name. Rank 0 returns the features."""
        embedder = start_embedder(self.model, self.config, arguments)
        return embed_split(embedder, self.dataset, self.eval_set, embedder.ranks, flip)


def find_held_out(
    model: Path, arguments: Namespace, protocol: str | None = None, for_tuning: bool = False
) -> EvalJob:
    """The test split where there is one. `for_tuning` prefers validation, and the model's own resizing."""
    card, overrides = read_card(model), parse_overrides(arguments.overrides)
    keys = SPLIT_KEYS + RUNNING_KEYS if for_tuning else ALL_KEYS
    data = running_config(card, overrides, keys).data
    card.require_withheld(overrides)
    dataset = read_dataset(arguments.data_dir, data)
    dataset = split_unseen(
        dataset, data, trained_names(dataset, card.identities_in(dataset.spellings()), card.image_hashes)
    )
    is_test = dataset.query and not (for_tuning and dataset.validation)
    defaults: dict[str, Any] = {"data.score_on": "test" if is_test else "validation"}
    if protocol not in (None, "standard"):  # or the inspection could refuse the data by another protocol
        defaults["data.match_same_camera"] = True
    config = running_config(card, defaults | overrides)
    log.info("Data: %s.", dataset.describe())
    check = check_dataset(dataset, config.data, trained=False)
    check.require_usable()
    _check_unseen(card, dataset, config, check)
    require_matches(Protocol(check.eval_set.split, protocol))
    return EvalJob(model, config, dataset, check.eval_set)
