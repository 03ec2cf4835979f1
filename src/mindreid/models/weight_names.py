"""Helpers that give other libraries' weights our names. This does not import MindSpore.

A name that no rule explains is kept, so that loading then reports it.
"""

import re
from collections.abc import Callable, Iterable

import numpy as np

from mindreid.config.model import ModelConfig
from mindreid.storage.tensors import Arrays

Rules = Iterable[tuple[str, str | Callable[[re.Match[str]], str]]]

NORM_RULES = (
    (r"(norm\d?|neck)\.weight$", r"\1.gamma"),
    (r"(norm\d?|neck)\.bias$", r"\1.beta"),
    (r"running_mean$", "moving_mean"),
    (r"running_var$", "moving_variance"),
)


def renamed(arrays: Arrays, rules: Rules) -> Arrays:
    for pattern, replacement in rules:
        arrays = {re.sub(pattern, replacement, name): array for name, array in arrays.items()}
    return arrays


def without(arrays: Arrays, pattern: str) -> Arrays:
    return {name: array for name, array in arrays.items() if not re.search(pattern, name)}


def split_off(arrays: Arrays, prefix: str) -> tuple[Arrays, Arrays]:
    """Returns the arrays whose names start with `prefix`, without it, and the rest."""
    inside = {name.removeprefix(prefix): array for name, array in arrays.items() if name.startswith(prefix)}
    return inside, {name: array for name, array in arrays.items() if not name.startswith(prefix)}


def fold_bias(arrays: Arrays, bias: str, norm: str) -> None:
    """A bias before a batch normalisation only moves its mean."""
    mean = f"{norm}.moving_mean"
    if bias in arrays and mean in arrays and arrays[bias].shape == arrays[mean].shape:
        arrays[mean] = arrays[mean] - arrays.pop(bias)


def layer_and_neck(head: Arrays, model: ModelConfig) -> Arrays:
    """Converts torchreid's sequence of a linear layer and BatchNorm. Each part gets a copy."""
    head = renamed(
        without(head, "num_batches_tracked$"), [(r"^0\.", "reduce."), (r"^1\.", "neck."), *NORM_RULES]
    )
    fold_bias(head, "reduce.bias", "neck")
    if (weight := head.get("reduce.weight")) is not None:
        head["reduce.weight"] = weight.reshape(1, len(weight), -1)
    return {name: np.concatenate([array] * model.part_count) for name, array in head.items()}


def imagenet_weights(arrays: Arrays, model: ModelConfig) -> Arrays:
    """Drops the classifier. OSNet's `fc` is its embedding's layer, which is kept if the recipe has it."""
    if model.spec.is_plain:  # its own `rename` decides what to drop
        return backbone_weights(arrays, model)
    head, rest = split_off(without(arrays, r"^classifier\."), "fc.")
    fits = "0.weight" in head and (model.embedding_size, model.neck) == (len(head["0.weight"]), "relu")
    return backbone_weights(rest, model) | (layer_and_neck(head, model) if fits else {})


def backbone_weights(arrays: Arrays, model: ModelConfig) -> Arrays:
    converted = model.spec.convert(without(arrays, "num_batches_tracked$"), model)
    return {f"backbone.{name}": array.astype(np.float32, copy=False) for name, array in converted.items()}
