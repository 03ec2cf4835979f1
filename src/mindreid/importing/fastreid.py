"""A fast-reid checkpoint needs its config, which says what model it holds."""

from pathlib import Path
from typing import Any

import numpy as np

from mindreid.config import Config
from mindreid.errors import UserError
from mindreid.importing.fastreid_config import FastReidConfig
from mindreid.importing.names import Source
from mindreid.models.weight_names import NORM_RULES, Rules, backbone_weights, renamed, split_off, without
from mindreid.storage.tensors import Arrays

_PIXELS = ("pixel_mean", "pixel_std")  # only older checkpoints hold them
_MGN_HEADS = tuple(f"b{part}_head." for part in (1, 2, 3, 21, 22, 31, 32, 33))
_MGN_TRUNK = {0: "conv1", 1: "bn1", 4: "layer1", 5: "layer2", 6: "layer3.0"}
_MGN_RULES: Rules = (  # it holds a ResNet's pieces in sequences, by number
    *((rf"^backbone\.{number}\.", f"backbone.{name}.") for number, name in _MGN_TRUNK.items()),
    (
        r"^b(\d)\.0\.(\d+)\.",
        lambda match: f"backbone.branches.{int(match[1]) - 1}.layer3.{int(match[2]) + 1}.",
    ),
    (r"^b(\d)\.1\.", lambda match: f"backbone.branches.{int(match[1]) - 1}.layer4."),
)


def _head(arrays: Arrays, config: Config, learns_power: bool) -> Arrays:
    reduces = config.model.embedding_size is not None
    rules = [(rf"^(bottleneck\.{int(reduces)}|bnneck)\.", "neck."), (r"^bottleneck\.0\.", "reduce.")]
    head = renamed(
        without(arrays, r"^(classifier\.)?weight$"), [*rules, (r"^pool_layer\.p$", "pool.power"), *NORM_RULES]
    )
    if config.model.pool == "gem" and not learns_power:
        head.setdefault("pool.power", np.full(1, 3, np.float32))
    if (weight := head.get("reduce.weight")) is not None:
        head["reduce.weight"] = weight.reshape(1, len(weight), -1)
    return head


def _inspect(arrays: Arrays) -> dict[str, Any]:
    return {f"model.{key}": arrays[key].ravel().tolist() for key in _PIXELS if key in arrays}


def fastreid_source(path: Path | None) -> Source:
    if path is None:
        raise UserError(
            "A fast-reid checkpoint does not record its image size, stride or pooling. "
            "Give the config.yaml beside it as --source_config."
        )
    theirs = FastReidConfig(path)

    def convert(arrays: Arrays, config: Config) -> Arrays:
        is_branched = config.model.parts == "mgn"
        pieces: dict[str, list[np.ndarray]] = {}
        arrays = without(arrays, f"^({'|'.join(_PIXELS)})$")
        backbone, rest = split_off(renamed(arrays, _MGN_RULES if is_branched else ()), "backbone.")
        for prefix in _MGN_HEADS if is_branched else ["heads."]:
            head, rest = split_off(rest, prefix)
            for name, array in _head(head, config, theirs.learns_power).items():
                pieces.setdefault(name, []).append(array)
        heads = {name: np.concatenate(parts) for name, parts in pieces.items()}
        return backbone_weights(backbone, config.model) | heads | rest

    return Source(theirs.settings(), convert, _inspect)
