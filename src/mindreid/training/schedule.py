"""The schedule gives each step's learning rate. A shipped recipe's is fitted to the length of the run."""

import logging
from contextlib import suppress
from functools import cache
from pathlib import Path

import numpy as np

from mindreid.config import Config, load_config, make_config
from mindreid.config.shipped import shipped_recipes
from mindreid.errors import UserError

log = logging.getLogger(__name__)

_FITTED_KEYS = ("schedule.milestones", "schedule.warmup_epochs")


def learning_rates(config: Config, steps_per_epoch: int) -> np.ndarray:
    schedule = config.schedule
    steps = np.arange(config.train.epochs * steps_per_epoch)
    warmup = round(schedule.warmup_epochs * steps_per_epoch)
    if schedule.name == "cosine":
        flat = max(warmup, round(schedule.flat_epochs * steps_per_epoch))
        progress = np.maximum(steps - flat, 0) / max(len(steps) - flat, 1)
        decay = schedule.final_factor + (1 - schedule.final_factor) * (1 + np.cos(np.pi * progress)) / 2
    else:
        milestones = np.sort(schedule.milestones) * steps_per_epoch
        decay = schedule.gamma ** np.searchsorted(milestones, steps, side="right")
    rise = np.interp(steps, [0, warmup], [schedule.warmup_factor, 1]) if warmup else 1
    return (config.optimizer.lr * rise * decay).astype(np.float32)


@cache
def _shipped() -> dict[str, Config]:
    return {name: load_config(path) for name, path in shipped_recipes().items()}


def _source_of(config: Config, *keys: str) -> Config | None:
    """Returns the shipped recipe that differs least from `config`, of those that agree with it on `keys`."""
    own, recipes = config.flat(), [(recipe, recipe.flat()) for recipe in _shipped().values()]
    agreeing = [
        (recipe, values) for recipe, values in recipes if all(values[key] == own[key] for key in keys)
    ]
    distances = [sum(values[key] != own[key] for key in own) for _, values in agreeing]
    return agreeing[distances.index(min(distances))][0] if agreeing else None


def _outlasts_the_run(config: Config) -> bool:
    return (
        config.schedule.name == "steps" and max(config.schedule.milestones, default=0) >= config.train.epochs
    )


def _scaled(config: Config) -> Config | None:
    """A shipped recipe's milestones keep their shares of the run. A warm-up that the user chose stays."""
    recipe = _source_of(config, "schedule.name", "schedule.milestones")
    if recipe is None or not _outlasts_the_run(config):
        return None
    epochs, warmup = config.train.epochs, config.schedule.warmup_epochs
    recipe_epochs, recipe_warmup = recipe.train.epochs, recipe.schedule.warmup_epochs
    if warmup == recipe_warmup:
        warmup = round(warmup * epochs / recipe_epochs, 3)
    stretch = (epochs - warmup) / (recipe_epochs - recipe_warmup)
    milestones = [round(warmup + (each - recipe_warmup) * stretch, 3) for each in config.schedule.milestones]
    return make_config(config.flat() | dict(zip(_FITTED_KEYS, (milestones, warmup), strict=True)))


def _listed(milestones: tuple[float, ...]) -> str:
    return f"[{','.join(f'{each:g}' for each in milestones)}]"


def fit_new_schedule(config: Config) -> Config:
    """A new run must reach its milestones. A shipped recipe's are moved, and the user's own are refused."""
    if not _outlasts_the_run(config):
        return config
    if (fitted := _scaled(config)) is None:
        raise UserError(
            f"With train.epochs={config.train.epochs}, the run would end before the last of "
            f"schedule.milestones={_listed(config.schedule.milestones)}, where the learning rate falls. Give "
            "earlier ones, or [] for a constant rate. train.max_steps stops early and keeps the schedule."
        )
    log.info(
        "The recipe's schedule is fitted to %d epochs: schedule.warmup_epochs=%g schedule.milestones=%s.",
        *(config.train.epochs, fitted.schedule.warmup_epochs, _listed(fitted.schedule.milestones)),
    )
    return fitted


def keep_stored_schedule(config: Config, stored: Config) -> Config:
    """A run whose schedule was fitted keeps it, also when it is extended. Any other run is left alone."""
    values = stored.flat()
    kept = {key: values[key] for key in _FITTED_KEYS}
    if config.schedule.warmup_epochs > stored.train.epochs:
        return config
    as_begun = _scaled(make_config(config.flat() | {"train.epochs": stored.train.epochs}))
    is_fitted = as_begun is not None and as_begun.schedule == stored.schedule
    return make_config(config.flat() | kept) if is_fitted else config


def rate_advice(config: Config, path: Path) -> str | None:
    """Returns advice if a recipe keeps its learning rate while its batch is halved or doubled, or more.

    That is the recipe at `path` if the command line changed its batch, and else the shipped one behind it.
    """
    recipe, rate = _source_of(config, "optimizer.name"), config.optimizer.lr
    with suppress(UserError):  # a recipe may be whole only with the command line's overrides
        if (given := load_config(path)).data.batch_size != config.data.batch_size:
            recipe = given
    if recipe is None or recipe.optimizer.lr != rate:
        return None
    if 0.5 < (ratio := config.data.batch_size / recipe.data.batch_size) < 2:
        return None
    return (
        f"optimizer.lr={rate:g} was chosen for {recipe.data.batch_size} images a batch, and this run has "
        f"{config.data.batch_size}. In proportion, it would be optimizer.lr={rate * ratio:.2g}."
    )
