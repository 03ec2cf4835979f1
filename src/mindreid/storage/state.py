"""A checkpoint is a folder with the model, the training state and any shards. A run resumes from it.

A folder gets its name only once every file in it is on disk.
"""

import logging
import shutil
from pathlib import Path

import numpy as np
from safetensors import safe_open

from mindreid.errors import UserError
from mindreid.files import flush_to_disk
from mindreid.storage.model import (
    CHECKPOINTS_FOLDER,
    MODEL_FILE,
    SavedModel,
    checkpoint_folder,
    checkpoint_steps,
)
from mindreid.storage.tensors import Arrays, DamagedFile, read_tensors, write_tensors

log = logging.getLogger(__name__)

_STATE_FILE = "state.safetensors"


def _shard_file(rank: int) -> str:
    return f"shard-{rank}.safetensors"


class Draft:
    """A draft is a checkpoint that is being written."""

    def __init__(self, run: Path, step: int) -> None:
        self.run, self.final = run, checkpoint_folder(run, step)
        self.folder = self.final.with_suffix(".partial")

    def write_shared(self, model: SavedModel, state: Arrays, shards: int) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        model.save(self.folder / MODEL_FILE)
        write_tensors(self.folder / _STATE_FILE, state, {"shards": shards})

    def write_shard(self, rank: int, arrays: Arrays) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        write_tensors(self.folder / _shard_file(rank), arrays, {})

    def discard(self) -> None:
        shutil.rmtree(self.folder, ignore_errors=True)

    def commit(self, keep: int) -> None:
        flush_to_disk(self.folder)
        self.folder.rename(self.final)
        flush_to_disk(self.final.parent)
        for step in checkpoint_steps(self.run)[keep:]:
            old = checkpoint_folder(self.run, step)
            shutil.rmtree(old.rename(old.with_suffix(".partial")))


def _shard_paths(folder: Path, count: int) -> list[Path]:
    return [folder / _shard_file(rank) for rank in range(count)]


def newest_intact_step(run: Path) -> int:
    """Returns 0 if there is no checkpoint. Hold the run's lock to call it.

    It deletes drafts, and sets damaged checkpoints aside.
    """
    for draft in run.glob(f"{CHECKPOINTS_FOLDER}/*.partial"):
        shutil.rmtree(draft)
    damaged: list[Path] = []
    for step in checkpoint_steps(run):
        folder = checkpoint_folder(run, step)
        try:
            shards = read_tensors(folder / _STATE_FILE, keep=False)[1]["shards"]
            for path in (folder / MODEL_FILE, *_shard_paths(folder, shards)):
                read_tensors(path, keep=False)
        except DamagedFile as error:
            log.warning("WARNING: %s Falling back to the checkpoint before it.", error)
            damaged.append(folder)
            continue
        for folder in damaged:
            shutil.rmtree(folder.with_suffix(".damaged"), ignore_errors=True)
            folder.rename(folder.with_suffix(".damaged"))
        return step
    if damaged:
        raise UserError(f"Every checkpoint in {run} is damaged. Restore one, or use another --output_dir.")
    return 0


def _read_rows(paths: list[Path], rows: slice) -> Arrays:
    """Reads those rows of each array that the shards hold between them."""
    pieces: dict[str, list[np.ndarray]] = {}
    first = 0
    for path in paths:
        with safe_open(path, "numpy") as shard:
            stored = {name: shard.get_slice(name) for name in shard.keys()}  # noqa: SIM118
            count = next(iter(stored.values())).get_shape()[0]
            start, stop = max(rows.start - first, 0), min(rows.stop - first, count)
            for name in stored if start < stop else ():
                pieces.setdefault(name, []).append(stored[name][start:stop])
        first += count
    return {name: np.concatenate(pieces.pop(name)) for name in list(pieces)}


def read_checkpoint(run: Path, step: int, classes: slice) -> tuple[Arrays, Arrays]:
    """Returns the weights, and the training state with this rank's `classes` of any sharded arrays."""
    folder = checkpoint_folder(run, step)
    state, header = read_tensors(folder / _STATE_FILE)
    state |= _read_rows(_shard_paths(folder, header["shards"]), classes)
    return SavedModel.read(folder / MODEL_FILE).weights, state
