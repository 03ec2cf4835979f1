"""A run folder holds a recipe, its splits, metrics, checkpoints, the model and its scores."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from itertools import count, takewhile
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from mindreid.config import Config, dump_config
from mindreid.config.reading import read_stored_recipe
from mindreid.data.samples import Dataset
from mindreid.errors import UserError
from mindreid.files import write_text
from mindreid.storage.card import stored_config
from mindreid.storage.migrations import (
    FIRST_VERSION,
    LEGACY_RECIPE_VALUES,
    RUN_FILE,
    RUN_FORMAT,
    run_file_text,
    run_started_in,
)
from mindreid.storage.model import CHECKPOINTS_FOLDER, MODEL_FILE, checkpoint_steps
from mindreid.storage.split_file import write_split


class RunFolder:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.config = path / "config.yaml"
        self.metrics = path / "metrics.jsonl"
        self.model = path / MODEL_FILE
        self.best_model = path / "best.safetensors"
        self.checkpoints = path / CHECKPOINTS_FOLDER
        self.origin = path / "origin.json"
        self.logs = path / "logs"
        self.lock = path / ".lock"
        run_started_in(path)  # which refuses a newer format before anything is read or written

    def split(self, index: int) -> Path:
        return self.path / (f"split-{index + 1}.csv" if index else "split.csv")

    def scores(self, index: int) -> Path:
        return self.path / (f"scores-{index + 1}.json" if index else "scores.json")

    def start_scores(self, index: int) -> Path:
        return self.path / f"start-{self.scores(index).name}"

    def has_trained(self) -> bool:
        return bool(checkpoint_steps(self.path)) or self.model.exists()

    def is_recorded(self) -> bool:
        return self.has_trained() and self.config.exists() and self.split(0).exists()

    def read_config(self) -> Config:
        config = read_stored_recipe(self.config)
        stated = {f"{name}.{key}" for name, section in config for key in section.model_fields_set}
        return stored_config(
            {key: value for key, value in config.flat().items() if key in stated}, self.config
        )

    def is_earlier(self) -> bool:
        """Tells whether mindreid 0.2 or earlier started the run. Those read some data in another way."""
        if not self.is_recorded():
            return False
        if (version := run_started_in(self.path)) is not None:
            return version == FIRST_VERSION
        stated = read_stored_recipe(self.config).data.model_fields_set
        return "deep_images" not in stated  # a key of version 2

    def kept_settings(self) -> dict[str, object]:
        """Returns an earlier run's values for the keys that its command could not name."""
        return dict(LEGACY_RECIPE_VALUES) if self.is_earlier() else {}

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

    def begin(self, config: Config, datasets: Sequence[Dataset], step: int) -> None:
        """Records the run, and drops the log lines of any steps after `step`, which will be taken again."""
        write_text(
            self.path / RUN_FILE, run_file_text(FIRST_VERSION if self.is_earlier() else RUN_FORMAT.version)
        )
        write_text(self.config, dump_config(config))
        for index, dataset in enumerate(datasets):
            write_split(self.split(index), dataset)
            self.scores(index).unlink(missing_ok=True)
        for stale in takewhile(Path.exists, map(self.split, count(len(datasets)))):
            stale.unlink()
        if not step:  # a job that failed before its first checkpoint may have left these
            for stale in (self.best_model, *map(self.start_scores, range(len(datasets)))):
                stale.unlink(missing_ok=True)
        lines = self.metrics.read_text().splitlines(keepends=True) if self.metrics.exists() else []
        kept = [line for line in lines if line.endswith("}\n") and json.loads(line)["step"] <= step]
        write_text(self.metrics, "".join(kept))

    def records(self) -> list[dict[str, Any]]:
        """Returns the log lines so far. Call it after `begin`, which drops any half line."""
        return [json.loads(line) for line in self.metrics.read_text().splitlines()]

    def log(self, record: dict[str, Any]) -> None:
        with self.metrics.open("a") as file:
            file.write(json.dumps(record) + "\n")
