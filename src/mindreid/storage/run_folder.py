"""A run's folder: what it holds, who may write in it, and whether a command continues it."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import count, takewhile
from pathlib import Path
from typing import Any

import numpy as np
from filelock import FileLock, Timeout

from mindreid.config import Config, dump_config, load_config
from mindreid.config.data import DataConfig
from mindreid.data.formats import read_dataset
from mindreid.data.sampler import steps_per_epoch
from mindreid.data.samples import Dataset
from mindreid.data.splits import split_dataset
from mindreid.errors import UserError, some_of
from mindreid.files import write_text
from mindreid.outputs import claim_folder
from mindreid.storage.card import BEFORE_THE_KEY, stored_config
from mindreid.storage.model import CHECKPOINTS_FOLDER, MODEL_FILE, checkpoint_steps
from mindreid.storage.stored_split import is_stored, resumed_dataset, write_split
from mindreid.training.schedule import learning_rates

# These cannot change what was already trained.
_FREE_KEYS = (
    "data.workers",
    "data.cache_mb",
    "data.score_on",
    "data.encoding",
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
        self._earlier_mark = path / ".started-by-0.2"

    def split(self, index: int) -> Path:
        return self.path / (f"split-{index + 1}.csv" if index else "split.csv")

    def scores(self, index: int) -> Path:
        return self.path / (f"scores-{index + 1}.json" if index else "scores.json")

    def has_trained(self) -> bool:
        return bool(checkpoint_steps(self.path)) or self.model.exists()

    def _is_recorded(self) -> bool:
        return self.has_trained() and self.config.exists() and self.split(0).exists()

    def _stored_config(self) -> Config:
        config = load_config(self.config)
        stated = {f"{name}.{key}" for name, section in config for key in section.model_fields_set}
        return stored_config({key: value for key, value in config.flat().items() if key in stated})

    def is_earlier(self) -> bool:
        """Whether mindreid 0.2 started it, which read some data otherwise. Its recipes lack this key."""
        return self._is_recorded() and (
            self._earlier_mark.exists() or "deep_images" not in load_config(self.config).data.model_fields_set
        )

    def kept_settings(self) -> dict[str, object]:
        """An earlier run's values for the keys that its command could not name."""
        return dict(BEFORE_THE_KEY) if self.is_earlier() else {}

    def read_datasets(self, sources: Sequence[Path], data: DataConfig) -> tuple[list[Dataset], list[str]]:
        """Split as this run has them, or anew. Also how they have changed since the run began."""
        datasets, changes = [], []
        for index, source in enumerate(sources):
            if self._is_recorded() and self.split(index).exists():
                dataset, found = resumed_dataset(self.split(index), source, data, self.is_earlier())
                changes += found
            else:
                dataset = split_dataset(read_dataset(source, data), data)
            datasets.append(dataset)
        return datasets, changes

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
        stored = self._stored_config()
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

    def check_continues(
        self, config: Config, datasets: Sequence[Dataset], data_changes: Sequence[str] = ()
    ) -> None:
        """Refuses a folder that holds anything but this same run."""
        claim_folder(self.path)
        if not self._is_recorded():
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
        changes = [*self._recipe_changes(config, datasets), *data_changes]
        stored = next(index for index in count() if not self.split(index).exists())
        if stored != len(datasets):
            changes.append(f"The number of datasets was {stored}, and is now {len(datasets)}.")
        elif not all(is_stored(self.split(index), dataset) for index, dataset in enumerate(datasets)):
            changes.append("It has another split.")
        if changes:
            raise UserError("\n".join([f"{self.path} holds another run.", *changes, _MEND]))

    def begin(self, config: Config, datasets: Sequence[Dataset], step: int) -> None:
        """Records the run, and drops the log lines of any steps after `step`, which will be taken again."""
        if self.is_earlier():
            self._earlier_mark.touch()
        else:
            self._earlier_mark.unlink(missing_ok=True)
        write_text(self.config, dump_config(config))
        for index, dataset in enumerate(datasets):
            write_split(self.split(index), dataset)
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
