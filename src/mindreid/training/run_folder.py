"""A run's folder: what it holds, who may write in it, and whether a command continues it."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout

from mindreid.checkpoint.model import CHECKPOINTS_FOLDER, MODEL_FILE, checkpoint_steps
from mindreid.config import Config, dump_config, load_config
from mindreid.data.plan import steps_per_epoch
from mindreid.data.samples import Dataset
from mindreid.errors import UserError, some_of
from mindreid.files import write_text
from mindreid.training.schedule import learning_rates

# These cannot change what was already trained.
_FREE_KEYS = (
    "data.workers",
    "data.cache_mb",
    "device.",
    "train.max_steps",
    "train.log_every",
    "train.checkpoint_",
    "train.keep_checkpoints",
    "train.evaluate",
    "train.deterministic",
    "train.profile_steps",
)
# Nor can these, while the steps already taken keep their learning rates.
_SCHEDULE_KEYS = ("train.epochs", "schedule.")
_MEND = "Use another --output_dir, or repeat that run's command to continue it."


def _rows(dataset: Dataset) -> list[tuple[str, ...]]:
    return [(*sample, split) for split, samples in dataset.splits() for sample in samples]


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.config = path / "config.yaml"
        self.samples = path / "samples.json"
        self.metrics = path / "metrics.jsonl"
        self.scores = path / "scores.json"
        self.model = path / MODEL_FILE
        self.logs = path / "logs"

    @contextmanager
    def locked(self) -> Iterator[None]:
        """The system frees the lock when its process dies, however that happens."""
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            lock = FileLock(self.path / ".lock").acquire(blocking=False)
        except Timeout:
            raise UserError(
                f"Another job is running in {self.path}. Stop it, or use another --output_dir."
            ) from None
        with lock:
            yield

    def _recipe_changes(self, config: Config, images: int) -> list[str]:
        stored = load_config(self.config)
        done = max(checkpoint_steps(self.path), default=None)
        rates = [learning_rates(each, steps_per_epoch(images, each.data))[:done] for each in (stored, config)]
        free = _FREE_KEYS + (_SCHEDULE_KEYS if np.array_equal(rates[0], rates[1]) else ())
        before = stored.flat()
        return [
            f"{key} was {json.dumps(before[key])}, and is now {json.dumps(value)}."
            for key, value in config.flat().items()
            if value != before[key] and not key.startswith(free)
        ]

    def _data_changes(self, dataset: Dataset) -> list[str]:
        before = {row[0]: tuple(row) for row in json.loads(self.samples.read_bytes())["rows"]}
        now = {row[0]: row for row in _rows(dataset)}
        changes = {
            "added": [path for path in now if path not in before],
            "missing": [path for path in before if path not in now],
            "with another label or split": [path for path in now if before.get(path, now[path]) != now[path]],
        }
        return [f"Images {kind}: {some_of(paths)}." for kind, paths in changes.items() if paths]

    def check_continues(self, config: Config, dataset: Dataset) -> None:
        """Refuses a folder that holds anything but this same run."""
        if self.path.exists() and not self.path.is_dir():
            raise UserError(f"--output_dir {self.path} is a file, not a folder.")
        if not (self.samples.exists() and self.config.exists()):
            ours = (self.config, self.metrics, self.scores, self.model, self.path / CHECKPOINTS_FOLDER)
            if found := [path.name for path in ours if path.exists()]:
                raise UserError(f"{self.path} already holds {some_of(found)}. Use another --output_dir.")
        elif changes := self._recipe_changes(config, len(dataset.train)) + self._data_changes(dataset):
            raise UserError("\n".join([f"{self.path} holds another run.", *changes, _MEND]))

    def begin(self, config: Config, dataset: Dataset, step: int) -> None:
        """Records the run, and drops the log lines of any steps after `step`, which will be taken again."""
        table = {"columns": ["path", "identity", "camera", "split"], "rows": _rows(dataset)}
        write_text(self.samples, json.dumps(table))
        write_text(self.config, dump_config(config))
        lines = self.metrics.read_text().splitlines(keepends=True) if self.metrics.exists() else []
        kept = [line for line in lines if line.endswith("}\n") and json.loads(line)["step"] <= step]
        write_text(self.metrics, "".join(kept))
        self.scores.unlink(missing_ok=True)

    def log(self, record: dict[str, Any]) -> None:
        with self.metrics.open("a") as file:
            file.write(json.dumps(record) + "\n")
