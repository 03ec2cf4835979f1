"""These rules decide whether a command continues the run that is in a folder."""

import json
from collections.abc import Sequence
from itertools import count

import numpy as np

from mindreid.config import Config
from mindreid.config.data import DataConfig
from mindreid.data.formats import read_dataset
from mindreid.data.formats.records import DataSource
from mindreid.data.sampler import steps_per_epoch
from mindreid.data.samples import Dataset
from mindreid.data.splits import split_dataset
from mindreid.errors import UserError, some_of
from mindreid.outputs import claim_folder
from mindreid.storage.model import checkpoint_steps
from mindreid.storage.run_folder import RunFolder
from mindreid.storage.split_file import is_stored
from mindreid.training.resume_data import resumed_dataset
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
    "train.validate_every",
    "train.check_learning",
    "train.summaries",
    "train.tensorboard",
    "train.deterministic",
    "train.profile_steps",
)
# Nor can these, while the steps already taken keep their learning rates.
_SCHEDULE_KEYS = ("train.epochs", "schedule.")
_MEND = "Use another --output_dir, or repeat that run's command to continue it."


def read_datasets(
    run: RunFolder, sources: Sequence[DataSource], data: DataConfig
) -> tuple[list[Dataset], list[str]]:
    """Returns the datasets, in this run's split if it has one, and how they have changed since it began."""
    datasets, changes = [], []
    for index, source in enumerate(sources):
        if run.is_recorded() and run.split(index).exists():
            dataset, found = resumed_dataset(run.split(index), source, data, run.is_earlier())
            changes += found
        else:
            dataset = split_dataset(read_dataset(source, data), data)
        datasets.append(dataset)
    return datasets, changes


def _recipe_changes(run: RunFolder, config: Config, datasets: Sequence[Dataset]) -> list[str]:
    stored = run.read_config()
    done = max(checkpoint_steps(run.path), default=None)
    rates = [learning_rates(each, steps_per_epoch(datasets, each.data))[:done] for each in (stored, config)]
    free = _FREE_KEYS + (_SCHEDULE_KEYS if np.array_equal(rates[0], rates[1]) else ())
    before = stored.flat()
    return [
        f"{key} was {json.dumps(before[key])}, and is now {json.dumps(value)}."
        for key, value in config.flat().items()
        if value != before[key] and not key.startswith(free)
    ]


def check_continues(
    run: RunFolder, config: Config, datasets: Sequence[Dataset], data_changes: Sequence[str] = ()
) -> None:
    """Refuses a folder that holds anything but this same run."""
    claim_folder(run.path)
    if not run.is_recorded():
        # Our lock file without a checkpoint marks a job that failed early, with nothing to lose.
        ours = [run.model, run.checkpoints] if run.has_trained() else []
        if not run.lock.exists():
            ours += [run.config, run.metrics, run.origin, run.best_model]
            ours += [
                name(index)
                for name in (run.split, run.scores, run.start_scores)
                for index in range(len(datasets) + 1)
            ]
        if found := [path.name for path in ours if path.exists()]:
            raise UserError(f"{run.path} already holds {some_of(found)}. Use another --output_dir.")
        return
    changes = [*_recipe_changes(run, config, datasets), *data_changes]
    stored = next(index for index in count() if not run.split(index).exists())
    if stored != len(datasets):
        changes.append(f"The number of datasets was {stored}, and is now {len(datasets)}.")
    elif not all(is_stored(run.split(index), dataset) for index, dataset in enumerate(datasets)):
        changes.append("It has another split.")
    if changes:
        raise UserError("\n".join([f"{run.path} holds another run.", *changes, _MEND]))
