"""A model file holds all that evaluation, export and serving need."""

import hashlib
import json
import logging
from dataclasses import asdict, dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from mindreid.config import Config
from mindreid.errors import UserError
from mindreid.storage.card import (
    ModelCard,
    Threshold,
    no_perceptual_hashes,
    stored_config,
)
from mindreid.storage.migrations import LEGACY_RECIPE_VALUES, run_started_in
from mindreid.storage.tensors import Arrays, DamagedFile, read_tensors, write_tensors

log = logging.getLogger(__name__)

MODEL_FILE = "model.safetensors"
CHECKPOINTS_FOLDER = "checkpoints"

_IMAGE_HASHES, _PERCEPTUAL_HASHES = "trained_pictures", "trained_perceptual_hashes"


@dataclass(frozen=True)
class SavedModel:
    weights: Arrays
    config: Config
    identities: list[str]  # those it trained on, in the order of their classes
    step: int
    image_hashes: np.ndarray = field(default_factory=lambda: np.zeros(0, np.int64))  # see ModelCard
    threshold: Threshold | None = None  # in the same file as the weights, so that it cannot outlive them
    perceptual_hashes: np.ndarray = field(default_factory=no_perceptual_hashes)

    def _fingerprint(self) -> str:
        """Hashes all that decides an embedding. Defaults are left out, so that a new key changes nothing."""
        config = self.config
        network = config.model.model_dump(mode="json", exclude_defaults=True) | {"pretrained": None}
        recipe = [network, config.data.image_size, config.data.interpolation]
        if config.data.deep_images != LEGACY_RECIPE_VALUES["data.deep_images"]:
            recipe.append(config.data.deep_images)
        digest = hashlib.sha256(json.dumps(recipe, sort_keys=True).encode())
        for name in sorted(self.weights):
            digest.update(name.encode())
            digest.update(np.ascontiguousarray(self.weights[name]).data)
        return digest.hexdigest()[:32]

    @cached_property
    def card(self) -> ModelCard:
        return ModelCard(
            self.config,
            self.identities,
            self.step,
            self.image_hashes,
            self._fingerprint(),
            self.threshold,
            perceptual_hashes=self.perceptual_hashes,
        )

    def save(self, path: str | Path) -> None:
        description = {"recipe": self.config.flat(), "identities": self.identities, "step": self.step}
        if self.threshold:
            description["threshold"] = asdict(self.threshold)
        write_tensors(
            Path(path),
            self.weights | {_IMAGE_HASHES: self.image_hashes, _PERCEPTUAL_HASHES: self.perceptual_hashes},
            description,
        )

    @classmethod
    def read(cls, path: Path) -> "SavedModel":
        weights, header = read_tensors(path)
        if _IMAGE_HASHES not in weights:
            raise UserError(f"{path} holds training state. The model is {MODEL_FILE}, beside it.")
        image_hashes, hashes = (
            weights.pop(_IMAGE_HASHES),
            weights.pop(_PERCEPTUAL_HASHES, no_perceptual_hashes()),
        )
        threshold = Threshold(**header["threshold"]) if "threshold" in header else None
        config = stored_config(header["recipe"], path)
        return cls(weights, config, header["identities"], header["step"], image_hashes, threshold, hashes)


def checkpoint_folder(run: Path, step: int) -> Path:
    return run / CHECKPOINTS_FOLDER / f"step-{step:08d}"


def checkpoint_steps(run: Path) -> list[int]:
    """Returns the newest step first."""
    folders = run.glob(f"{CHECKPOINTS_FOLDER}/step-{'[0-9]' * 8}")
    return sorted((int(folder.name.removeprefix("step-")) for folder in folders), reverse=True)


def find_model(run_or_file: Path) -> tuple[Path, SavedModel]:
    """Returns the model in a file, or a run's newest intact model, with its path."""
    if run_or_file.is_file():
        return run_or_file, SavedModel.read(run_or_file)
    run_started_in(run_or_file)  # a newer run may keep its model in another place
    steps = checkpoint_steps(run_or_file)
    paths = [checkpoint_folder(run_or_file, step) / MODEL_FILE for step in steps]
    if (run_or_file / MODEL_FILE).is_file():
        paths.insert(0, run_or_file / MODEL_FILE)
    newest: tuple[Path, SavedModel] | None = None
    for path in paths:
        try:
            model = SavedModel.read(path)
        except DamagedFile as error:
            log.warning("WARNING: %s Trying an earlier copy.", error)
            continue
        newest = (path, model) if newest is None or model.step > newest[1].step else newest
        # A finished run that was then trained further has a checkpoint newer than its model file.
        if path.parent != run_or_file or model.step >= max(steps, default=0):
            break
    if newest is None:
        raise UserError(
            f"There is no usable checkpoint at {run_or_file}. Give a run folder or its {MODEL_FILE}."
        )
    return newest


def load_model(run_or_file: Path) -> SavedModel:
    return find_model(run_or_file)[1]
