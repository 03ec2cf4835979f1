"""The learning rate of every step."""

import numpy as np

from mindreid.config import Config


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
