"""These rules translate the stock pools, activations and GroupNorm that a plugin's backbone may use."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from mindreid.export.onnx.builder import Node, Value, no_onnx_form


def _padded_average_pool(node: Node, x: Value) -> Value:
    """MindSpore runs it in three dimensions, at a depth of 1. Converters for cards know only two."""
    given = node.attributes
    if x.shape[2] != 1 or given["ceil_mode"] or given["divisor_override"]:
        raise no_onnx_form("Average pooling in three dimensions, or with ceil_mode or divisor_override,")
    top, bottom, left, right = given["pad_list"][2:]
    pooled = node.add(
        "AveragePool",
        node.add("Reshape", x, (*x.shape[:2], *x.shape[3:])),
        kernel_shape=given["kernel_size"][-2:],
        strides=given["strides"][-2:],
        pads=[top, left, bottom, right],
        count_include_pad=given["count_include_pad"],
    )
    return node.add("Unsqueeze", pooled, [2])


def _adaptive_pool(node: Node, operator: str, x: Value, counts: Sequence[int]) -> Value:
    """It pools the rows and then the columns. A count of -1 keeps that side."""
    add, pooled = node.add, x
    for axis, count in zip((2, 3), counts, strict=True):
        if count > 0:
            side = x.shape[axis]
            bounds = [(index * side // count, -(-(index + 1) * side // count)) for index in range(count)]
            windows = [add("Slice", pooled, [start], [stop], [axis]) for start, stop in bounds]
            pooled = add("Concat", *(add(operator, window, axes=[axis]) for window in windows), axis=axis)
    return pooled


def _by_channel(node: Node, values: Value, x: Value) -> Value:
    return node.add("Reshape", values, [-1] + [1] * (len(x.shape) - 2))


def _group_norm(node: Node, x: Value, groups: int, gamma: Value, beta: Value, epsilon: float) -> tuple[Value]:
    add, ones = node.add, np.ones(groups, np.float32)
    grouped = add("Reshape", x, [-1, groups, math.prod(x.shape[1:]) // groups])
    normalised = add(
        "Reshape", add("InstanceNormalization", grouped, ones, 0 * ones, epsilon=epsilon), x.shape
    )
    return (add("Add", add("Mul", normalised, _by_channel(node, gamma, x)), _by_channel(node, beta, x)),)


def _tanh_gelu(node: Node, x: Value) -> Value:
    add = node.add
    inner = add("Mul", add("Add", x, add("Mul", add("Pow", x, 3.0), 0.044715)), math.sqrt(2 / math.pi))
    return add("Mul", add("Mul", x, 0.5), add("Add", add("Tanh", inner), 1.0))


def _hard_sigmoid(node: Node, x: Value) -> Value:
    return node.add("HardSigmoid", x, alpha=1 / 6, beta=0.5)


STOCK_RULES: dict[str, Callable[..., Any]] = {
    "AdaptiveAvgPool2D": lambda node, x: _adaptive_pool(
        node, "ReduceMean", x, node.attributes["output_size"]
    ),
    "AdaptiveMaxPool2D": lambda node, x, counts: (_adaptive_pool(node, "ReduceMax", x, counts),),
    "AvgPool3D": _padded_average_pool,
    "GeLU": _tanh_gelu,
    "GroupNorm": _group_norm,
    "HSigmoid": _hard_sigmoid,
    "HSwish": lambda node, x: node.add("Mul", x, _hard_sigmoid(node, x)),
    "PReLU": lambda node, x, slopes: node.add("PRelu", x, _by_channel(node, slopes, x)),
    "ReLU6": lambda node, x: node.add("Clip", x, 0.0, 6.0),
    "SiLU": lambda node, x: node.add("Mul", x, node.add("Sigmoid", x)),
}
