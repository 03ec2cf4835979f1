"""What a model file says about itself, whether it is a checkpoint or an export."""

import hashlib
import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from mindreid.config import Config, make_config
from mindreid.data.hashing import NO_HASHES

UNRECORDED_IMAGES = 0  # among the hashes of a model that descends from an imported one
UNRECORDED_CAVEAT = "The model does not record all that it trained on, so that is unchecked."
BEFORE_THE_KEY = {"data.deep_images": "full_range"}


@dataclass(frozen=True)
class Threshold:
    """Two images show the same individual if their cosine is at least `similarity`."""

    similarity: float
    false_match_rate: float
    true_match_rate: float


def stored_config(values: Mapping[str, Any]) -> Config:
    """A stored recipe has every key of its day. One that came later takes the value that did the same."""
    return make_config({**BEFORE_THE_KEY, **values})


def _split_number(name: str) -> tuple[str, str]:
    """A run on several datasets starts each name with its dataset's number."""
    number = re.match(r"\d+:", name)
    return (number[0], name[number.end() :]) if number else ("", name)


def without_free_text(config: Config) -> Config:
    """Drops the keys that name a file or a repository."""
    return make_config(config.flat() | {"model.pretrained": None})


@dataclass(frozen=True)
class ModelCard:
    config: Config
    identities: list[str]  # those it trained on. An export has only hashes, so match by `identities_in`
    step: int
    image_hashes: np.ndarray  # hashes of those it trained on
    fingerprint: str  # the same for a checkpoint and its exports, whatever the threshold
    threshold: Threshold | None = None
    name_salt: str | None = None  # set where the identities are hashes
    perceptual_hashes: np.ndarray = field(default_factory=NO_HASHES.copy)  # of the images it trained on

    def _hashed(self, name: str) -> str:
        text = f"{self.name_salt} {name}".encode(errors="surrogateescape")
        return f"#{hashlib.sha256(text).hexdigest()[:16]}"

    def identities_in(self, names: Iterable[str]) -> list[str]:
        """`identities`, with every name that is among `names` readable. `Dataset.spellings` gives those."""
        if self.name_salt is None:
            return self.identities
        known = {self._hashed(text): text for name in names for text in (name, _split_number(name)[1])}
        return [number + known.get(rest, rest) for number, rest in map(_split_number, self.identities)]

    def for_export(self) -> "ModelCard":
        """With no name of an individual and no local path, since exports are handed to others."""
        salted = replace(self, name_salt=self.fingerprint, config=without_free_text(self.config))
        hashes = [number + salted._hashed(rest) for number, rest in map(_split_number, self.identities)]
        return replace(salted, identities=sorted(hashes))
