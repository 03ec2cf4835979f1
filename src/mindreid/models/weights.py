"""Strict loading: MindSpore's own loader passes over missing names in silence."""

from collections.abc import Iterable

from mindspore import Parameter, Tensor

from mindreid.errors import UserError, some_of
from mindreid.storage.tensors import Arrays


def arrays_of(parameters: Iterable[Parameter]) -> Arrays:
    """Returns the values by name. On CPU these are views of the live values."""
    return {parameter.name: parameter.asnumpy() for parameter in parameters}


def load_arrays(parameters: Iterable[Parameter], arrays: Arrays, complaint: str) -> None:
    """Sets every parameter, or none. The names and shapes must be the same on both sides."""
    targets = {parameter.name: parameter for parameter in parameters}
    faults = {
        "Missing": [name for name in targets if name not in arrays],
        "Left over": [name for name in arrays if name not in targets],
        "Of another shape": [
            f"{name} {arrays[name].shape} for {target.shape}"
            for name, target in targets.items()
            if name in arrays and arrays[name].shape != target.shape
        ],
    }
    if lines := [f"{kind}: {some_of(names, 2)}." for kind, names in faults.items() if names]:
        raise UserError("\n".join([complaint, *lines]))
    for name, target in targets.items():
        target.set_data(Tensor(arrays[name], target.dtype))
