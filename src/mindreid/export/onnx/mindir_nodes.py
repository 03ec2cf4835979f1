"""Reads MindIR's protocol buffer into plain values."""

from typing import Any

import numpy as np
from mindspore.train.mind_ir_pb2 import AttributeProto
from onnx.helper import tensor_dtype_to_np_dtype

_SEQUENCES = (AttributeProto.TUPLE, AttributeProto.LIST)


def array_of(tensor: Any) -> np.ndarray:
    """MindIR numbers its element types as ONNX does."""
    return np.frombuffer(tensor.raw_data, tensor_dtype_to_np_dtype(tensor.data_type)).reshape(
        tuple(tensor.dims)
    )


def value_of(attribute: Any) -> Any:
    """A number, text, array or tuple of them. None for the rest, such as the markers that order effects."""
    if attribute.type in _SEQUENCES:
        return tuple(map(value_of, attribute.values))
    if attribute.tensors and attribute.tensors[0].raw_data:
        return array_of(attribute.tensors[0])
    # A scalar is in the singular field, but in the plural one when it is part of a tuple.
    for alone, listed in (("i", "ints"), ("f", "floats"), ("d", "doubles"), ("s", "strings")):
        for value in [getattr(attribute, alone)] if attribute.HasField(alone) else getattr(attribute, listed):
            return value.decode() if isinstance(value, bytes) else value
    return None


def result_type(node: Any) -> Any:
    """The inferred `dims` and `data_type` of a node that gives one tensor, or else None."""
    tensors = [
        tensor for attribute in node.attribute if attribute.name == "shape" for tensor in attribute.tensors
    ]
    return tensors[0] if tensors else None
