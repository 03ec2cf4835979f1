"""`mindreid.train` trains a model, or continues its run."""

import logging
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from mindreid.api.arguments import DataLike, Overrides, PathLike, as_overrides, as_path, is_path
from mindreid.api.limits import DEVICE_TARGETS, one_of
from mindreid.api.ranks import on_rank_0
from mindreid.config import Config, load_config, make_config
from mindreid.data.formats.records import DataSource, as_source
from mindreid.device.ranks import is_scheduler, launched_size
from mindreid.extras import require_extra
from mindreid.retrieval.result import Evaluation
from mindreid.training.callbacks import Callback
from mindreid.training.job import prepare_job
from mindreid.training.schedule import rate_advice

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Run:
    """A run is a folder with a model. It can be given wherever a model or a path is taken."""

    path: Path
    config: Config = field(repr=False)
    scores: list[Evaluation] = field(default_factory=list, repr=False)  # one for each dataset, if scored

    def __fspath__(self) -> str:
        return str(self.path)


def read_config(config: PathLike | Config, overrides: Overrides) -> Config:
    if isinstance(config, Config):
        return make_config(config.flat() | as_overrides(overrides))
    return load_config(as_path(config), as_overrides(overrides))


def training_sources(data_dir: DataLike) -> list[DataSource]:
    """A list of paths or of tables names several datasets. A list of rows is one table."""

    def is_dataset(item: object) -> bool:
        if isinstance(item, dict):  # a row has a path among its values, and a dict of columns has none
            return not any(map(is_path, item.values()))
        return is_path(item) or isinstance(item, list) or hasattr(item, "columns")

    is_several = isinstance(data_dir, Sequence) and not is_path(data_dir) and all(map(is_dataset, data_dir))
    return [as_source(each) for each in (data_dir if is_several and data_dir else [data_dir])]


def train(
    config: PathLike | Config,
    data_dir: DataLike,
    output_dir: PathLike,
    *,
    overrides: Overrides = None,
    callbacks: Iterable[Callback] = (),
    device_target: str | None = None,
    device_id: int | None = None,
) -> Run:
    """This trains a model in `output_dir` and scores it. If the folder holds the same run, it continues.

    `config` is a shipped recipe's name, a recipe's file or a `Config`. `data_dir` is a folder, a manifest or
    a table in memory, or a list of those.
    """
    recipe, target = read_config(config, overrides), one_of("device_target", device_target, DEVICE_TARGETS)
    if recipe.train.tensorboard:
        require_extra("tensorboard", "tensorboard", "train.tensorboard=true")
    if not is_scheduler():  # which only connects the ranks, and does not return from `start_device`
        job = prepare_job(recipe, training_sources(data_dir), as_path(output_dir), launched_size())
        is_new = not (isinstance(config, Config) or job.run.has_trained())
        if is_new and (advice := rate_advice(recipe, as_path(config))):  # type: ignore[arg-type]
            log.info("Note: %s", advice)

    from mindreid.device.session import start_device
    from mindreid.training.trainer import Trainer

    device = start_device(recipe, target, device_id)
    scores = Trainer(job, device, callbacks).fit()
    return Run(job.run.path.absolute(), job.config, on_rank_0(device.ranks, lambda: scores))
