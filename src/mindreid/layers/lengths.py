"""L2 normalisation, which the models and the losses share."""

from mindspore import Tensor, ops

_TINY = 1e-12


def length(rows: Tensor) -> Tensor:
    """Measures along the last axis, and keeps it. The floor keeps the gradient finite at zero."""
    return ops.sqrt(ops.maximum(ops.sum(rows * rows, -1, keepdim=True), _TINY))


def unit_length(rows: Tensor) -> Tensor:
    return rows / length(rows)
