"""Runs a cell's graph without waiting for it, so that the host can launch the next step meanwhile."""

from typing import Any

from mindspore import JitConfig, Tensor, nn
from mindspore.graph.api import _JitExecutor


class QueuedGraph:
    """On Ascend, calling a cell ends with a wait for the card. Calling a `mindspore.jit` function does not.

    This is what `mindspore.jit` calls. Unlike the decorator, it can compile before the first step.
    """

    def __init__(self, cell: nn.Cell, jit_level: str) -> None:
        self._cell = cell
        self._executor = _JitExecutor(type(cell).construct, 0, obj=cell, jit_config=JitConfig(jit_level))

    def compile(self, *inputs: Tensor) -> None:
        self._executor.compile("construct", *inputs)

    def compile_and_run(self, *inputs: Tensor) -> Any:
        return self._executor(self._cell, *inputs)
