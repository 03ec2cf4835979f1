"""The images that a model may be scored on are found and checked before MindSpore starts."""

import logging
from collections.abc import Collection
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from mindreid.config import Config, make_config
from mindreid.config.data import DataConfig
from mindreid.data.formats import read_dataset
from mindreid.data.formats.records import DataSource
from mindreid.data.leaks import Examined, seen_by_model, trained_names
from mindreid.data.samples import Dataset
from mindreid.data.splits import split_unseen
from mindreid.embedding import Embedder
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
    "data.layout",
    "data.options",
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
EMBEDDING_KEYS = RESIZING_KEYS + RUNNING_KEYS
ALL_KEYS = SPLIT_KEYS + EMBEDDING_KEYS


def running_config(card: ModelCard, overrides: dict[str, Any], keys: Collection[str] = ALL_KEYS) -> Config:
    # How the model was trained does not bind how it is run.
    kept = {key: value for key, value in card.config.flat().items() if key.startswith(("data.", "model."))}
    config = make_config(kept | overrides)
    if fixed := [key for key in overrides if ".".join(key.split(".")[:2]) not in keys]:
        raise UserError(f"{fixed[0]} cannot be set for this command. These can: {', '.join(keys)}.")
    if overrides.get("data.test_fraction", 1) != 1:
        raise UserError(
            "Evaluation keeps the run's split. Only data.test_fraction=1, for new data, changes it."
        )
    return config


def find_leaks(
    eval_set: EvalSet,
    scored: Examined,
    image_hashes: np.ndarray,
    perceptual_hashes: np.ndarray,
    data: DataConfig,
) -> list[str]:
    """This is the leak check. It returns the `scored` images that a model with these hashes trained on.

    It goes by the images' bytes and looks, which outlast any renaming. Where the model's record has gaps,
    the score gets a caveat.
    """
    if UNRECORDED_IMAGES in image_hashes:
        eval_set.add_caveat(UNRECORDED_CAVEAT)
    return seen_by_model(scored, image_hashes, perceptual_hashes, data)


def _check_unseen(card: ModelCard, check: DataCheck, data: DataConfig, is_published: bool) -> None:
    part = check.eval_set.dataset
    scored = replace(check.held_out, samples=part.query + ([] if part.train_is_gallery else part.gallery))
    hashes = card.image_hashes if card.identities else np.append(card.image_hashes, UNRECORDED_IMAGES)
    if seen := find_leaks(check.eval_set, scored, hashes, card.perceptual_hashes, data):
        finding = f"The model trained on {len(seen):,} of the images to be scored: {some_of(seen)}."
        if not is_published:
            raise UserError(
                f"{finding}\nRemove them, or give the run's own split.csv as --data_dir. "
                "If they only look alike, pass data.near_duplicates=false."
            )
        check.eval_set.add_caveat(finding)


@dataclass(frozen=True)
class EvalJob:
    """These are held-out images that have passed the leak check."""

    data: DataConfig
    dataset: Dataset
    eval_set: EvalSet

    def embed(self, embedder: Embedder, flip: bool = False, everywhere: bool = False) -> Features | None:
        """Rank 0 returns the features, and with `everywhere` so does every rank."""
        return embed_split(embedder, self.dataset, self.eval_set, embedder.ranks, flip, self.data, everywhere)


def find_held_out(
    card: ModelCard,
    source: DataSource,
    overrides: dict[str, Any],
    protocol: str | None = None,
    for_tuning: bool = False,
) -> EvalJob:
    """This takes the test split where there is one. `for_tuning` prefers the validation split."""
    data = running_config(card, overrides).data
    card.require_withheld(overrides)
    dataset = read_dataset(source, data)
    dataset = split_unseen(
        dataset, data, trained_names(dataset, card.identities_in(dataset.spellings()), card.image_hashes)
    )
    is_test = dataset.query and not (for_tuning and dataset.validation)
    defaults: dict[str, Any] = {"data.score_on": "test" if is_test else "validation"}
    if protocol not in (None, "standard"):  # or the data check could refuse the data by another protocol
        defaults["data.match_same_camera"] = True
    config = running_config(card, defaults | overrides)
    log.info("Data: %s.", dataset.describe())
    check = check_dataset(dataset, config.data, trained=False)
    check.require_usable()
    _check_unseen(card, check, config.data, dataset.published)
    require_matches(Protocol(check.eval_set.split, protocol))
    return EvalJob(config.data, dataset, check.eval_set)
