"""Start reading at trainer.py. The objective and the step also work around any network."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mindreid.training.loss_scale import LossScale
    from mindreid.training.objective import Objective
    from mindreid.training.step import LossScaleStep

__all__ = ["LossScale", "LossScaleStep", "Objective"]

_MODULES = {"LossScale": "loss_scale", "LossScaleStep": "step", "Objective": "objective"}


def __getattr__(name: str) -> Any:
    """These are imported on use, so that a job's input is checked without waiting for MindSpore."""
    if name in _MODULES:
        return getattr(importlib.import_module(f"{__name__}.{_MODULES[name]}"), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
