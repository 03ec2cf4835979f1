"""A rule for each MindSpore operator. It takes the node, then the operands in MindSpore's order."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from onnx import TensorProto

from mindreid.export.onnx.builder import Node, Value, no_onnx_form
from mindreid.export.onnx.stock import STOCK_RULES

Rule = Callable[..., Any]

_FAR = np.iinfo(np.int64).max
_SAME = 1  # MindSpore's number for pad_mode="same"
_SAME_NAME = "Abs Add Div Equal Erf Exp Greater Less Log Mul Neg Pow Reciprocal Sigmoid Sqrt Sub Tanh"
_RENAMED = {name: name for name in _SAME_NAME.split()} | {
    "BatchMatMulExt": "MatMul",
    "MatMulExt": "MatMul",
    "Maximum": "Max",
    "Minimum": "Min",
    "RealDiv": "Div",
    "ReLU": "Relu",
    "Select": "Where",
}


def _listed(numbers: int | Sequence[int]) -> list[int]:
    return np.atleast_1d(numbers).tolist()


def _renamed(operator: str) -> Rule:
    return lambda node, *operands: node.add(operator, *operands)


def _reshape(node: Node, x: Value, *_: Any) -> Value:
    """To the inferred shape, so that no arithmetic on shapes is needed."""
    if node.shape.count(-1) > 1:
        raise no_onnx_form("A reshape with two free sizes")
    return node.add("Reshape", x, node.shape)


def _reduction(operator: str) -> Rule:
    def rule(node: Node, x: Value, axes: Any, keep: int, *_: Any) -> Value:
        axes = list(range(len(x.shape))) if axes in (None, ()) else _listed(axes)
        if operator == "ReduceSum":
            return node.add(operator, x, axes, keepdims=keep)
        return node.add(operator, x, axes=axes, keepdims=keep)

    return rule


def _compare(node: Node, operator: str, x: Value, bound: float) -> Value:
    return node.add(operator, node.add("Cast", x, to=TensorProto.FLOAT), float(bound))


def _product(node: Node, left: Value, right: Value, turn_left: int, turn_right: int) -> Value:
    def turned(x: Value) -> Value:
        *leading, rows, columns = range(len(x.shape))
        return node.add("Transpose", x, perm=[*leading, columns, rows])

    return node.add("MatMul", turned(left) if turn_left else left, turned(right) if turn_right else right)


def _convolution(node: Node, x: Value, weight: Value) -> Value:
    given = node.attributes
    top, bottom, left, right = given["pad_list"]
    spacing = {
        "strides": given["stride"][2:],
        "dilations": given["dilation"][2:],
        "kernel_shape": weight.shape[2:],
    }
    return node.add("Conv", x, weight, group=given["group"], pads=[top, left, bottom, right], **spacing)


def _pool(
    node: Node, operator: str, x: Value, size: Sequence[int], strides: Sequence[int], mode: Any
) -> Value:
    padding = {"auto_pad": "SAME_UPPER"} if str(mode).lower() in (str(_SAME), "same") else {}
    return node.add(operator, x, kernel_shape=size[-2:], strides=strides[-2:], **padding)


def _max_pool(node: Node, x: Value) -> Value:
    return _pool(
        node, "MaxPool", x, *(node.attributes[name] for name in ("kernel_size", "strides", "pad_mode"))
    )


def _batch_norm(node: Node, *operands: Any) -> tuple[Value]:
    return (node.add("BatchNormalization", *operands[:5], epsilon=operands[6]),)


def _layer_norm(
    node: Node, x: Value, gamma: Value, beta: Value, first: int, _: int, epsilon: float
) -> tuple[Value]:
    add, axes = node.add, list(range(len(x.shape)))[first:]
    centred = add("Sub", x, add("ReduceMean", x, axes=axes))
    deviation = add("Sqrt", add("Add", add("ReduceMean", add("Pow", centred, 2.0), axes=axes), epsilon))
    return (add("Add", add("Mul", add("Div", centred, deviation), gamma), beta),)


def _strided_slice(node: Node, x: Value, begin: Any, end: Any, steps: Any, *masks: int) -> Value:
    from_start, to_end, ellipsis, new_axes, dropped = masks
    if ellipsis or new_axes or min(steps) < 0:
        raise no_onnx_form("A slice with an ellipsis, a new axis or a negative step")
    axes = list(range(len(begin)))
    begin = [0 if from_start >> axis & 1 else begin[axis] for axis in axes]
    end = [_FAR if to_end >> axis & 1 else end[axis] for axis in axes]
    end = [(begin[axis] + 1 or _FAR) if dropped >> axis & 1 else end[axis] for axis in axes]
    sliced = node.add("Slice", x, begin, end, axes, steps)
    return _reshape(node, sliced) if dropped else sliced


def _slice(node: Node, x: Value, begin: Any, sizes: Any) -> Value:
    ends = [_FAR if size < 0 else first + size for first, size in zip(begin, sizes, strict=True)]
    return node.add("Slice", x, begin, ends)


RULES: dict[str, Rule] = {name: _renamed(operator) for name, operator in _RENAMED.items()} | {
    **STOCK_RULES,
    **dict.fromkeys(["Depend", "Identity", "Load", "StopGradient"], lambda node, x, *_: x),
    **dict.fromkeys(["ExpandDims", "Reshape", "Squeeze"], _reshape),
    **dict.fromkeys(["BatchMatMul", "MatMul"], _product),
    **dict.fromkeys(["MeanExt", "ReduceMean"], _reduction("ReduceMean")),
    **dict.fromkeys(["ReduceSum", "SumExt"], _reduction("ReduceSum")),
    "AvgPool": lambda node, x, size, strides, mode, _: _pool(node, "AveragePool", x, size, strides, mode),
    "BatchNorm": _batch_norm,
    "BiasAdd": lambda node, x, bias, _: node.add(
        "Add", x, node.add("Reshape", bias, [-1] + [1] * (len(x.shape) - 2))
    ),
    "Cast": lambda node, x, _: node.add("Cast", x, to=node.data_type),
    "Concat": lambda node, parts, axis: node.add("Concat", *parts, axis=axis),
    "Conv2D": _convolution,
    "Gather": lambda node, x, indices, axis, _: node.add("Gather", x, indices, axis=axis),
    "GreaterScalar": lambda node, x, bound: _compare(node, "Greater", x, bound),
    "LessScalar": lambda node, x, bound: _compare(node, "Less", x, bound),
    "LayerNorm": _layer_norm,
    "MakeTuple": lambda node, *items: items,
    "MaxPool": _max_pool,
    "Muls": lambda node, x, factor: node.add("Mul", x, float(factor)),
    "Pad": lambda node, x: node.add("Pad", x, np.transpose(node.attributes["paddings"]).ravel()),
    "ReduceMax": _reduction("ReduceMax"),
    "Rsqrt": lambda node, x: node.add("Reciprocal", node.add("Sqrt", x)),
    "Slice": _slice,
    "Softmax": lambda node, x, axes: node.add("Softmax", x, axis=axes[0]),
    "Split": lambda node, x, axis, count: node.add.several(count, "Split", x, axis=axis),
    "Square": lambda node, x: node.add("Mul", x, x),
    "StridedSlice": _strided_slice,
    "Tile": lambda node, x, repeats: node.add("Tile", x, repeats),
    "Transpose": lambda node, x, order: node.add("Transpose", x, perm=[axis % len(order) for axis in order]),
    "TupleGetItem": lambda node, items, index: items[index],
}
