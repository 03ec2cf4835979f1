"""Times the settings that are worth choosing between."""

import time
from typing import Any

from mindreid.config import make_config
from mindreid.device import chips
from mindreid.device.session import Device
from mindreid.doctor.network import MOST_STEPS, SMALL, learner_and_batch
from mindreid.errors import RunError

_SETTLING_STEPS, _IMAGES = 5, 32


def settings_to_time(device: Device) -> dict[str, dict[str, Any]]:
    """By the overrides that a user would type."""
    choices: list[tuple[str, Any]] = []
    if device.ranks.size > 1:
        choices.append(("parallel.global_backbone_statistics", False))
    if device.target == "Ascend":
        choices += [("device.fused", False), ("device.jit_level", "O1")]
        choices += [("train.precision", "bfloat16")] if chips.has_infinity() else []
    typed = {f"{key}={'false' if value is False else value}": {key: value} for key, value in choices}
    return {"the defaults": {}} | typed


def time_steps(device: Device, settings: dict[str, Any]) -> str:
    config = make_config((SMALL if device.target == "CPU" else {"train.loss_scale": 128}) | settings)
    learner, batch = learner_and_batch(config, device, _IMAGES)
    for steps in (range(_SETTLING_STEPS), range(_SETTLING_STEPS, MOST_STEPS)):
        began = time.perf_counter()
        [learner.take_step(step + 1, batch) for step in steps][-1][0][0].asnumpy()
    rate = _IMAGES * device.ranks.size * len(steps) / (time.perf_counter() - began)
    if skipped := int(learner.loss_scale.skipped_steps.asnumpy()):
        raise RunError(f"{skipped} steps overflowed, so the timing does not count")
    height, width = config.data.image_size
    return f"{rate:.0f} images/s: {config.model.backbone}, {height}x{width}, {_IMAGES} a card, no loading"
