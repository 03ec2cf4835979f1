"""A run's folder: what it holds, who may write in it, and whether a command continues it."""

import csv
import json
import os
import posixpath
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import count, islice, takewhile, zip_longest
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout

from mindreid.checkpoint.model import CHECKPOINTS_FOLDER, MODEL_FILE, checkpoint_steps
from mindreid.config import Config, dump_config, load_config
from mindreid.data.formats.manifest import COLUMNS, manifest_rows
from mindreid.data.plan import steps_per_epoch
from mindreid.data.samples import Dataset
from mindreid.errors import UserError, some_of
from mindreid.files import replacing, write_text
from mindreid.outputs import claim_folder
from mindreid.training.schedule import learning_rates

# These cannot change what was already trained.
_FREE_KEYS = (
    "data.workers",
    "data.cache_mb",
    "data.score_on",
    "data.burst_seconds",
    "data.near_duplicates",
    "data.skip_unreadable",
    "data.match_same_camera",
    "device.",
    "train.max_steps",
    "train.log_every",
    "train.checkpoint_",
    "train.keep_checkpoints",
    "train.evaluate",
    "train.check_learning",
    "train.summaries",
    "train.tensorboard",
    "train.deterministic",
    "train.profile_steps",
)
# Nor can these, while the steps already taken keep their learning rates.
_SCHEDULE_KEYS = ("train.epochs", "schedule.")
_MEND = "Use another --output_dir, or repeat that run's command to continue it."

_ENCODING, _ERRORS = "utf-8-sig", "surrogateescape"  # Excel needs the byte-order mark


def _write_split(path: Path, dataset: Dataset) -> None:
    """A manifest that works from anywhere. Its `name` column is the path, whatever the mount."""
    root = os.fspath(dataset.root.resolve())
    with replacing(path) as draft, draft.open("w", newline="", encoding=_ENCODING, errors=_ERRORS) as file:
        table = csv.writer(file)
        table.writerow([*COLUMNS, "name"])
        paths = (sample.path for _, samples in dataset.splits() for sample in samples)
        for name, row in zip(paths, manifest_rows(dataset), strict=True):
            table.writerow([posixpath.join(root, name), *row[1:], row[0]])


def _data_changes(path: Path, dataset: Dataset) -> list[str]:
    def stored() -> Iterator[list[str]]:
        with path.open(newline="", encoding=_ENCODING, errors=_ERRORS) as file:
            yield from ([row[-1], *row[1:-1]] for row in islice(csv.reader(file), 1, None))

    if all(before == now for before, now in zip_longest(stored(), manifest_rows(dataset))):
        return []
    before, now = ({tuple(row) for row in rows} for rows in (stored(), manifest_rows(dataset)))
    old_names, new_names = ({row[0] for row in rows} for rows in (before, now))
    changes = {
        "added": new_names - old_names,
        "missing": old_names - new_names,
        "with another label, box or split": {row[0] for row in before ^ now} & old_names & new_names,
    }
    found = [f"Images {kind}: {some_of(sorted(names))}." for kind, names in changes.items() if names]
    return found or ["The images are listed in another order."]


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.config = path / "config.yaml"
        self.metrics = path / "metrics.jsonl"
        self.model = path / MODEL_FILE
        self.checkpoints = path / CHECKPOINTS_FOLDER
        self.origin = path / "origin.json"
        self.logs = path / "logs"
        self.lock = path / ".lock"

    def split(self, index: int) -> Path:
        return self.path / (f"split-{index + 1}.csv" if index else "split.csv")

    def scores(self, index: int) -> Path:
        return self.path / (f"scores-{index + 1}.json" if index else "scores.json")

    def has_trained(self) -> bool:
        return bool(checkpoint_steps(self.path)) or self.model.exists()

    @contextmanager
    def locked(self) -> Iterator[None]:
        """The system frees the lock when its process dies, however that happens."""
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self.lock).acquire(blocking=False)
        except Timeout:
            raise UserError(
                f"Another job is running in {self.path}. Stop it, or use another --output_dir."
            ) from None
        with lock:
            yield

    def _recipe_changes(self, config: Config, datasets: Sequence[Dataset]) -> list[str]:
        stored = load_config(self.config)
        done = max(checkpoint_steps(self.path), default=None)
        rates = [
            learning_rates(each, steps_per_epoch(datasets, each.data))[:done] for each in (stored, config)
        ]
        free = _FREE_KEYS + (_SCHEDULE_KEYS if np.array_equal(rates[0], rates[1]) else ())
        before = stored.flat()
        return [
            f"{key} was {json.dumps(before[key])}, and is now {json.dumps(value)}."
            for key, value in config.flat().items()
            if value != before[key] and not key.startswith(free)
        ]

    def check_continues(self, config: Config, datasets: Sequence[Dataset]) -> None:
        """Refuses a folder that holds anything but this same run."""
        claim_folder(self.path)
        if not (self.has_trained() and self.config.exists() and self.split(0).exists()):
            # Our lock file without a checkpoint marks a job that failed early, with nothing to lose.
            ours = [self.model, self.checkpoints] if self.has_trained() else []
            if not self.lock.exists():
                ours += [self.config, self.metrics, self.origin]
                ours += [
                    name(index) for name in (self.split, self.scores) for index in range(len(datasets) + 1)
                ]
            if found := [path.name for path in ours if path.exists()]:
                raise UserError(f"{self.path} already holds {some_of(found)}. Use another --output_dir.")
            return
        changes = self._recipe_changes(config, datasets)
        stored = next(index for index in count() if not self.split(index).exists())
        if stored != len(datasets):
            changes.append(f"The number of datasets was {stored}, and is now {len(datasets)}.")
        for index, dataset in enumerate(datasets[:stored]):
            changes += _data_changes(self.split(index), dataset)
        if changes:
            raise UserError("\n".join([f"{self.path} holds another run.", *changes, _MEND]))

    def begin(self, config: Config, datasets: Sequence[Dataset], step: int) -> None:
        """Records the run, and drops the log lines of any steps after `step`, which will be taken again."""
        write_text(self.config, dump_config(config))
        for index, dataset in enumerate(datasets):
            _write_split(self.split(index), dataset)
            self.scores(index).unlink(missing_ok=True)
        for stale in takewhile(Path.exists, map(self.split, count(len(datasets)))):
            stale.unlink()
        lines = self.metrics.read_text().splitlines(keepends=True) if self.metrics.exists() else []
        kept = [line for line in lines if line.endswith("}\n") and json.loads(line)["step"] <= step]
        write_text(self.metrics, "".join(kept))

    def records(self) -> list[dict[str, Any]]:
        """The log lines so far. Call it after `begin`, which drops any half line."""
        return [json.loads(line) for line in self.metrics.read_text().splitlines()]

    def log(self, record: dict[str, Any]) -> None:
        with self.metrics.open("a") as file:
            file.write(json.dumps(record) + "\n")
