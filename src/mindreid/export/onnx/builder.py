"""Collects ONNX nodes and weights."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from onnx import helper, numpy_helper

from mindreid.errors import RunError


@dataclass(frozen=True)
class Value:
    """A tensor in the ONNX graph. -1 in its shape stands for a size that follows the batch."""

    name: str
    shape: tuple[int, ...] = ()


@dataclass(frozen=True)
class Untranslated:
    """The result of an operator with no rule. That is no fault until the output depends on it."""

    operator: str


def no_onnx_form(what: str) -> RunError:
    return RunError(f"{what} has no ONNX form here, so no file was written. Export to MindIR instead.")


@dataclass
class Builder:
    nodes: list[Any] = field(default_factory=list)
    weights: list[Any] = field(default_factory=list)

    def constant(self, array: np.ndarray, name: str = "") -> Value:
        self.weights.append(numpy_helper.from_array(array, name or f"constant_{len(self.weights)}"))
        return Value(self.weights[-1].name, array.shape)

    def _name_of(self, operand: Any) -> str:
        if isinstance(operand, Untranslated):
            raise no_onnx_form(f"The operator {operand.operator}")
        if isinstance(operand, Value):
            return operand.name
        if not isinstance(operand, np.ndarray):
            operand = np.array(operand, np.float32 if isinstance(operand, float) else np.int64)
        return self.constant(operand).name

    def several(self, count: int, operator: str, *operands: Any, **attributes: Any) -> tuple[Value, ...]:
        """An operand is a Value, an array, a float (float32), or integers (int64)."""
        name = f"{operator}_{len(self.nodes)}"
        outputs = [f"{name}_{index}" for index in range(count)]
        self.nodes.append(
            helper.make_node(operator, list(map(self._name_of, operands)), outputs, name, **attributes)
        )
        return tuple(map(Value, outputs))

    def __call__(self, operator: str, *operands: Any, **attributes: Any) -> Value:
        return self.several(1, operator, *operands, **attributes)[0]


@dataclass(frozen=True)
class Node:
    """What a rule knows of a MindIR node besides its operands."""

    add: Builder
    attributes: dict[str, Any]
    shape: tuple[int, ...]  # of its result
    data_type: int
