"""A run takes settings from the model that it starts from, and adds to its record of trained images."""

import json
import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from mindreid.config import Config, make_config
from mindreid.config.model import NETWORK_KEYS
from mindreid.data.hashing import NO_HASHES, distinct
from mindreid.data.image_info import examine_files, stamp_of
from mindreid.data.leaks import Examined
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
        """Stores the settings in the run folder, so that resuming needs no pretrained file."""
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


class SeenImages:
    """This record of the images that a run trained on only grows.

    Checkpoints carry it. A file that changes, between two starts or during one, is recorded in both forms.
    """

    def __init__(self, trained: Sequence[Examined], parent: Parent) -> None:
        self._trained = list(trained)
        self.image_hashes, self.perceptual_hashes = parent.image_hashes, parent.perceptual_hashes
        for images in trained:
            self._add(images)

    def _add(self, images: Examined) -> None:
        readable = replace(images, samples=[each for each in images.samples if each.path in images.infos])
        self.image_hashes = np.union1d(self.image_hashes, readable.image_hashes)
        self.perceptual_hashes = distinct(self.perceptual_hashes, readable.perceptual_hashes)

    def add_changed_files(self) -> None:
        for index, images in enumerate(self._trained):
            root, infos = images.dataset.root, images.infos
            changed = [
                sample
                for sample in images.samples
                if sample.path not in infos
                or infos[sample.path].stamp != stamp_of(os.path.join(root, sample.path))  # noqa: PTH118
            ]
            if changed:
                now = examine_files(root, changed)[0]
                self._add(Examined(images.dataset, changed, now))
                self._trained[index] = replace(images, infos={**infos, **now})
