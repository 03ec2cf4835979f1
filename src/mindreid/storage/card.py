"""A model card is what a checkpoint or an export says about its model."""

import hashlib
import json
import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from mindreid.config import Config, make_config
from mindreid.errors import UserError, some_of
from mindreid.storage.migrations import migrate_recipe

UNRECORDED_IMAGES = 0  # among the hashes of a model that descends from an imported one
UNRECORDED_CAVEAT = "The model does not record all that it trained on, so that is unchecked."
PERCEPTUAL_HASH_BYTES = 32

# These keys can hold a local path or the name of an individual, so exports and reports leave them out.
_READING_KEYS: Mapping[str, Any] = {
    "data.layout": None,
    "data.options": {},
    "data.exclude": [],
    "data.pattern": None,
    "data.unlabelled": None,
}
PRIVATE_KEYS: Mapping[str, Any] = {"model.pretrained": None, **_READING_KEYS}  # with the value in their place


def no_perceptual_hashes() -> np.ndarray:
    return np.zeros((0, PERCEPTUAL_HASH_BYTES), np.uint8)


@dataclass(frozen=True)
class Threshold:
    """Two images show the same individual if their cosine is at least `similarity`."""

    similarity: float
    false_match_rate: float
    true_match_rate: float


def stored_config(values: Mapping[str, Any], path: Path) -> Config:
    """Returns the recipe that the file at `path` holds as `values`."""
    values = migrate_recipe(values)
    try:
        return make_config(values)
    except UserError as error:
        if unknown := sorted(values.keys() - Config().flat().keys()):
            raise UserError(
                f"{path} was written by a newer mindreid. Its recipe has keys that this one does not know: "
                f"{some_of(unknown)}. Upgrade mindreid."
            ) from None
        raise UserError(f"The recipe in {path} cannot be used. {error}") from None


def _split_number(name: str) -> tuple[str, str]:
    """A run on several datasets starts each name with its dataset's number."""
    number = re.match(r"\d+:", name)
    return (number[0], name[number.end() :]) if number else ("", name)


def without_private_keys(config: Config) -> Config:
    losses = {name: {"weight": loss.weight} for name, loss in config.loss.extra.items()}  # without options
    return make_config({**config.flat(), **PRIVATE_KEYS, "loss.extra": losses})


@dataclass(frozen=True)
class ModelCard:
    config: Config
    identities: list[str]  # those it trained on. An export has only hashes, so match by `identities_in`
    step: int
    image_hashes: np.ndarray  # of the bytes of the images that it trained on
    fingerprint: str  # the same for a checkpoint and its exports, whatever the threshold
    threshold: Threshold | None = None
    name_salt: str | None = None  # set where the identities are hashes
    perceptual_hashes: np.ndarray = field(default_factory=no_perceptual_hashes)  # of the same images
    withheld: tuple[str, ...] = ()  # keys that training read its data with, and that an export leaves out

    def require_withheld(self, given: Collection[str]) -> None:
        """Without these keys, the same data would be read in another way and get another score."""
        stated = {".".join(key.split(".")[:2]) for key in given}  # an option stands for its group
        if missing := [key for key in self.withheld if key not in stated]:
            unset = " ".join(f"{key}={json.dumps(PRIVATE_KEYS.get(key))}" for key in missing)
            raise UserError(
                f"The model trained with {' and '.join(missing)}, which an export does not carry. "
                f"Add the run's setting to this command. For data that does not need it, add: {unset}"
            )

    def _hashed(self, name: str) -> str:
        text = f"{self.name_salt} {name}".encode(errors="surrogateescape")
        return f"#{hashlib.sha256(text).hexdigest()[:16]}"

    def identities_in(self, names: Iterable[str]) -> list[str]:
        """Returns `identities`, with each hash of one of `names` replaced by that name."""
        if self.name_salt is None:
            return self.identities
        known = {self._hashed(text): text for name in names for text in (name, _split_number(name)[1])}
        return [number + known.get(rest, rest) for number, rest in map(_split_number, self.identities)]

    def for_export(self) -> "ModelCard":
        """Returns a card with no name of an individual and no local path, since exports go to others."""
        values = self.config.flat()
        withheld = self.withheld + tuple(key for key, unset in _READING_KEYS.items() if values[key] != unset)
        salted = replace(self, name_salt=self.fingerprint, config=without_private_keys(self.config))
        hashes = [number + salted._hashed(rest) for number, rest in map(_split_number, self.identities)]
        return replace(salted, identities=sorted(hashes), withheld=withheld)
