"""Chooses what runs a model."""

from collections.abc import Sequence
from typing import Protocol

import numpy as np

from mindreid.config import Config
from mindreid.storage.any_model import Model
from mindreid.storage.exported import ExportedModel, Signature, arrange
from mindreid.storage.model import SavedModel

COMPILED_BATCH_SIZES = (1, 8, 64)  # each costs a compile
_ONNX_BATCH_SIZES = range(1, 17)  # none costs a compile


class Graph(Protocol):
    """uint8 NHWC pixels, and any other inputs, at one of `batch_sizes`, to embeddings."""

    batch_sizes: Sequence[int]
    dimensions: int

    def __call__(self, pixels: np.ndarray, *others: np.ndarray) -> np.ndarray: ...


class Runtime(Protocol):
    """Runs an exported file on its own inputs."""

    def __call__(self, *inputs: np.ndarray) -> np.ndarray: ...


class ExportedGraph:
    def __init__(self, runtime: Runtime, signature: Signature) -> None:
        self._runtime, self._signature, self.dimensions = runtime, signature, signature.dimensions
        free = _ONNX_BATCH_SIZES if signature.file_format == "ONNX" else COMPILED_BATCH_SIZES
        self.batch_sizes: Sequence[int] = [signature.batch_size] if signature.batch_size else free

    def __call__(self, pixels: np.ndarray, *others: np.ndarray) -> np.ndarray:
        return self._runtime(arrange(pixels, self._signature.input_format), *others)


def is_onnx(model: Model) -> bool:
    return isinstance(model, ExportedModel) and model.signature.file_format == "ONNX"


def open_graph(model: Model, config: Config | None = None) -> Graph:
    if isinstance(model, ExportedModel) and is_onnx(model):
        from mindreid.embedding.onnx import OnnxRuntime

        return ExportedGraph(OnnxRuntime(model.path), model.signature)

    from mindreid.device.session import complete_setup
    from mindreid.embedding.mindir import open_mindir
    from mindreid.embedding.rebuilt import RebuiltGraph

    complete_setup()
    if isinstance(model, SavedModel):
        return RebuiltGraph(model, config)
    return ExportedGraph(open_mindir(model.path), model.signature)
