"""Runs an ONNX file on the CPU."""

from pathlib import Path

import numpy as np

from mindreid.errors import UserError
from mindreid.extras import import_extra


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
