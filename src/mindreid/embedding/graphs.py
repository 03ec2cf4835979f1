"""A graph runs a model on one batch. This module has the parts that need no MindSpore."""

from collections.abc import Sequence
from pathlib import Path
from typing import Protocol

import numpy as np

from mindreid.errors import UserError
from mindreid.extras import import_extra
from mindreid.storage.exported import Signature, arrange

COMPILED_BATCH_SIZES = (1, 8, 64)  # each costs a compile
_ONNX_BATCH_SIZES = range(1, 17)  # none costs a compile


class Graph(Protocol):
    """A graph embeds uint8 NHWC pixels, with any other inputs, at one of `batch_sizes`."""

    batch_sizes: Sequence[int]
    dimensions: int

    def __call__(self, pixels: np.ndarray, *others: np.ndarray) -> np.ndarray: ...


class Runtime(Protocol):
    """A runtime runs an exported file on that file's own inputs."""

    def __call__(self, *inputs: np.ndarray) -> np.ndarray: ...


class ExportedGraph:
    def __init__(self, runtime: Runtime, signature: Signature) -> None:
        self._runtime, self._signature, self.dimensions = runtime, signature, signature.dimensions
        free = _ONNX_BATCH_SIZES if signature.file_format == "ONNX" else COMPILED_BATCH_SIZES
        self.batch_sizes: Sequence[int] = [signature.batch_size] if signature.batch_size else free

    def __call__(self, pixels: np.ndarray, *others: np.ndarray) -> np.ndarray:
        return self._runtime(arrange(pixels, self._signature.input_format), *others)


class OnnxRuntime:
    def __init__(self, path: Path) -> None:
        runtime = import_extra("onnxruntime", "onnx", "Running an ONNX file")
        runtime.disable_telemetry_events()  # the program may have imported it before mindreid
        options = runtime.SessionOptions()
        # Idle threads would spin on the cores that decode the next batch.
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        serialized = path.read_bytes()
        try:
            self._session = runtime.InferenceSession(serialized, options, providers=["CPUExecutionProvider"])
        except Exception as error:  # onnxruntime's errors have no base class of their own
            raise UserError(f"onnxruntime cannot load {path}: {error}") from None
        self._names = [value.name for value in self._session.get_inputs()]

    def __call__(self, *inputs: np.ndarray) -> np.ndarray:
        return self._session.run(None, dict(zip(self._names, inputs, strict=True)))[0]
