"""torchreid's checkpoints. It resizes bilinearly, and has no neck but for an optional linear layer."""

from typing import Any

import numpy as np

from mindreid.checkpoint.tensors import Arrays
from mindreid.config import Config
from mindreid.importing.names import Source, choose, split_off
from mindreid.models.foreign import NORM_RULES, backbone_weights, fold_bias, renamed, without
from mindreid.models.shapes import OSNETS

_PLAIN = {"last_stride": 2, "neck": "none"}
_WITH_LAYER = {"embedding_size": 512, "neck": "relu"}
_PCB = {"backbone": "resnet50", "parts": "pcb", "embedding_size": 256, "neck": "relu", "embedding": "before"}
_MODELS: dict[str, dict[str, Any]] = {
    **{name: _WITH_LAYER | {"backbone": name} for name in OSNETS},
    **{f"resnet{depth}": _PLAIN | {"backbone": f"resnet{depth}"} for depth in (18, 34, 50, 101)},
    "resnet50_fc512": _WITH_LAYER | {"backbone": "resnet50"},
    "resnet50_ibn_a": _PLAIN | {"backbone": "resnet50", "ibn": True},
    **{f"pcb_p{stripes}": _PCB | {"stripes": stripes} for stripes in (4, 6)},
}


def _convert(arrays: Arrays, config: Config) -> Arrays:
    model = config.model
    head, rest = split_off(
        without(arrays, r"^classifier\."), "conv5.layers." if model.parts == "pcb" else "fc."
    )
    head = renamed(head, [(r"^0\.", "reduce."), (r"^1\.", "neck."), *NORM_RULES])
    fold_bias(head, "reduce.bias", "neck")
    if (weight := head.get("reduce.weight")) is not None:
        head["reduce.weight"] = weight.reshape(1, len(weight), -1)
    # PCB's stripes share one layer there, and each has its own here.
    head = {name: np.concatenate([array] * model.part_count) for name, array in head.items()}
    return backbone_weights(rest, model) | head


def torchreid_source(backbone: str | None) -> Source:
    return Source(choose(backbone, _MODELS, "torchreid") | {"data.interpolation": "bilinear"}, _convert)
