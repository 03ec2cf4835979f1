"""Every function opens its model argument here: a path, a run, a backbone's name or an `Embedder`."""

import copy
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from mindreid.api.arguments import Overrides, PathLike, as_overrides, is_path
from mindreid.api.limits import DEVICE_TARGETS, MODALITIES, one_of
from mindreid.config import Config
from mindreid.data.images import Crop
from mindreid.data.samples import Sample
from mindreid.embedding import Embedder, open_embedder
from mindreid.embedding.sources import read_any_model
from mindreid.errors import UserError
from mindreid.evaluation.held_out import EMBEDDING_KEYS, running_config
from mindreid.evaluation.scoring import embed_images, origin_of
from mindreid.retrieval.features import Origin
from mindreid.storage.any_model import Model
from mindreid.storage.card import ModelCard

ModelLike = PathLike | Embedder  # a `Run` is a path too


@dataclass(frozen=True)
class OpenModel:
    """The model has been read and its overrides checked. Nothing starts until `embedder` is first used."""

    stored: Model
    path: Path | None  # its file, if it has one
    overrides: dict[str, Any]
    config: Config  # how it runs: its own recipe, with the overrides
    device_target: str | None
    device_id: int | None
    given: Embedder | None = None

    @property
    def card(self) -> ModelCard:
        return self.stored.card

    @cached_property
    def embedder(self) -> Embedder:
        """This starts the device. A caller's own `Embedder` keeps its compiled graphs, and is not changed."""
        given, is_placed = self.given, self.device_target or self.device_id is not None
        if not given or is_placed or _graph_settings(given.config) != _graph_settings(self.config):
            return open_embedder(self.stored, self.config, self.device_target, self.device_id)
        shared = copy.copy(given)
        shared.config = self.config
        return shared

    def origin(self, flip: bool = False) -> Origin:
        """Embeddings can be compared only if they have the same model and resizing."""
        return origin_of(self.card, self.config.data, flip)

    def require_modality(self, samples: Sequence[Sample], modality: str | None, flag: str) -> None:
        is_known = one_of(flag, modality, MODALITIES) or all(sample.modality for sample in samples)
        if self.card.config.model.modality_stems and not is_known:
            raise UserError(
                f"This model has a stem for each modality. Give {flag} visible or {flag} infrared."
            )

    def embed(self, samples: Sequence[Sample], modality: str | None = None, flip: bool = False) -> np.ndarray:
        """This embeds what `gather_images` returned. `modality` is for the samples that have none."""
        crops = [Crop(sample.path, sample.box) for sample in samples]
        modalities = [sample.modality or (modality or "").lower() for sample in samples]
        return embed_images(self.embedder, crops, modalities, flip)


def _graph_settings(config: Config) -> tuple[object, ...]:
    return config.data.image_size, config.device.layers


def open_model(
    model: ModelLike,
    overrides: Overrides = None,
    device_target: str | None = None,
    device_id: int | None = None,
    keys: Collection[str] = EMBEDDING_KEYS,
) -> OpenModel:
    """This is quick, and imports no MindSpore. `keys` are the recipe keys that `overrides` may set."""
    values, given = as_overrides(overrides), None
    path: Path | None
    if isinstance(model, Embedder):
        path, stored, given = model.path, model.model, model
        own, used = running_config(stored.card, {}).flat(), model.config.flat()
        values = {key: used[key] for key in EMBEDDING_KEYS if key in keys and used[key] != own[key]} | values
    elif is_path(model):
        path, stored = read_any_model(model)
    else:
        raise UserError(f"A model must be a path, a Run or an Embedder, not {type(model).__name__}.")
    config = running_config(stored.card, values, keys)
    target = one_of("device_target", device_target, DEVICE_TARGETS)
    return OpenModel(stored, path, values, config, target, device_id, given)
