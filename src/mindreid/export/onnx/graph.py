"""Walks a MindIR graph and applies each operator's rule."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from mindspore.train.mind_ir_pb2 import ModelProto
from onnx import checker, helper

from mindreid.export.onnx.builder import Builder, Node, Untranslated, Value
from mindreid.export.onnx.mindir_nodes import array_of, result_type, value_of
from mindreid.export.onnx.operators import RULES

OPSET, _IR_VERSION = 13, 7  # old enough for every converter that is still kept
_BRANCH = Untranslated("Switch")  # a branch that depends on the data is a graph of its own


def _declared(name: str, tensor: Any) -> Any:
    return helper.make_tensor_value_info(
        name, tensor.data_type, ["batch" if size < 0 else size for size in tensor.dims]
    )


def _apply(add: Builder, node: Any, primitive: Any, operands: list[Any]) -> Any:
    operator = primitive.op_type if primitive else node.op_type
    if operator not in RULES:
        return Untranslated(operator)
    if operator == "TupleGetItem" and isinstance(operands[0], Untranslated):
        return operands[0]
    attributes = {attribute.name: value_of(attribute) for attribute in primitive.attribute}
    tensor = result_type(node)
    shape, data_type = (tuple(tensor.dims), tensor.data_type) if tensor else ((), 0)
    result = RULES[operator](Node(add, attributes, shape, data_type), *operands)
    return replace(result, shape=shape) if isinstance(result, Value) else result


def _drop_unused(add: Builder, output: str) -> tuple[list[Any], list[Any]]:
    needed, nodes = {output}, []
    for node in reversed(add.nodes):
        if needed.intersection(node.output):
            needed.update(node.input)
            nodes.append(node)
    return nodes[::-1], [weight for weight in add.weights if weight.name in needed]


def translate(mindir: bytes, input_names: Sequence[str], output_name: str) -> bytes:
    source, add = ModelProto.FromString(mindir), Builder()
    graph, primitives = source.graph, {f"REF::{each.name}": each for each in source.primitives}
    inputs = list(zip(input_names, graph.input, strict=True))
    values: dict[str, Any] = {given.name: Value(name, tuple(given.tensor[0].dims)) for name, given in inputs}
    for weight in graph.parameter:
        values[weight.name] = add.constant(array_of(weight), weight.name.partition(":")[2])
    for node in graph.node:
        values[node.output[0]] = (
            value_of(node.attribute[0])
            if node.op_type == "Constant"
            else _apply(
                add, node, primitives.get(node.op_type), [values.get(name, _BRANCH) for name in node.input]
            )
        )
    (output,) = graph.output
    add("Identity", values[output.name])
    add.nodes[-1].output[0] = output_name
    nodes, weights = _drop_unused(add, output_name)
    declared = [_declared(name, given.tensor[0]) for name, given in inputs]
    model = helper.make_model(
        helper.make_graph(nodes, "mindreid", declared, [_declared(output_name, output.tensor[0])], weights),
        producer_name="mindreid",
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=_IR_VERSION,
    )
    serialized: bytes = model.SerializeToString()
    checker.check_model(serialized)
    return serialized
