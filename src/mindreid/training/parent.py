"""What a run takes over from the trained model that it starts or resumes from."""

import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from mindreid.config import Config, make_config
from mindreid.config.model import NETWORK_KEYS
from mindreid.data.hashing import NO_HASHES
from mindreid.errors import UserError
from mindreid.files import write_text
from mindreid.models.pretrained import find_pretrained, is_our_model
from mindreid.storage.card import UNRECORDED_IMAGES
from mindreid.storage.model import SavedModel, load_model
from mindreid.storage.run_folder import RunFolder

_INHERITED = ("data.image_size", "data.interpolation", *(f"model.{key}" for key in NETWORK_KEYS))


@dataclass(frozen=True)
class Parent:
    file: Path | None = None  # None also when resuming
    settings: dict[str, object] = field(default_factory=dict)  # of a trained model
    image_hashes: np.ndarray = field(
        default_factory=lambda: np.zeros(0, np.int64)
    )  # hashes of all it trained on
    perceptual_hashes: np.ndarray = field(default_factory=NO_HASHES.copy)  # and their perceptual ones

    def fill(self, config: Config, kept: Mapping[str, object]) -> Config:
        """A key that the recipe leaves out takes the trained model's value, or that in `kept`."""
        stated = {f"{name}.{key}" for name, section in config for key in section.model_fields_set}
        return make_config(
            config.flat()
            | {key: value for key, value in {**kept, **self.settings}.items() if key not in stated}
        )

    def record(self, run: RunFolder) -> None:
        """Resuming then needs no source."""
        if self.settings:
            write_text(run.origin, json.dumps(self.settings, indent=1))
        else:
            run.origin.unlink(missing_ok=True)


def find_parent(config: Config, run: RunFolder) -> Parent:
    if run.has_trained():
        settings = json.loads(run.origin.read_text()) if run.origin.exists() else {}
        try:
            model = load_model(run.path)
        except UserError:
            if settings:
                raise
            return Parent()  # no checkpoint is intact, so the run starts again
        return Parent(None, settings, model.image_hashes, model.perceptual_hashes)
    if not config.model.pretrained:
        return Parent()
    file = find_pretrained(config.model.pretrained)
    if not is_our_model(file):
        return Parent(file)
    earlier = SavedModel.read(file)
    keys = _INHERITED + ("data.sampler",) * earlier.config.model.modality_stems
    image_hashes = earlier.image_hashes if earlier.identities else np.array([UNRECORDED_IMAGES], np.int64)
    return Parent(
        file, {key: earlier.config.flat()[key] for key in keys}, image_hashes, earlier.perceptual_hashes
    )
