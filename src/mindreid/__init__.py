"""Re-identification with MindSpore. Importing this package does not import MindSpore."""

import importlib
import os
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from mindreid.embedding import Embedder
    from mindreid.training.callbacks import Callback

__version__ = "0.2.0"
__all__ = ["Callback", "Embedder"]

# These libraries report their use to their makers unless told not to, and read this when they are imported.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")


def __getattr__(name: str) -> Any:
    if name == "Embedder":
        return importlib.import_module("mindreid.embedding").Embedder
    if name == "Callback":
        return importlib.import_module("mindreid.training.callbacks").Callback
    if name in ("losses", "training"):
        return importlib.import_module(f"mindreid.{name}")
    raise AttributeError(f"module 'mindreid' has no attribute {name!r}")
