"""torchreid's models resize bilinearly, and their only neck is an optional linear layer."""

from typing import Any

from mindreid.config import Config
from mindreid.importing.names import Source, choose
from mindreid.models.backbones import osnet
from mindreid.models.weight_names import backbone_weights, layer_and_neck, split_off, without
from mindreid.storage.tensors import Arrays

_PLAIN = {"last_stride": 2, "neck": "none"}
_WITH_LAYER = {"embedding_size": 512, "neck": "relu"}
_PCB = {"backbone": "resnet50", "parts": "pcb", "embedding_size": 256, "neck": "relu", "embedding": "before"}
_MODELS: dict[str, dict[str, Any]] = {
    **{name: _WITH_LAYER | {"backbone": name} for name in osnet.SIZES},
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
    return backbone_weights(rest, model) | layer_and_neck(head, model)


def torchreid_source(backbone: str | None) -> Source:
    return Source(choose(backbone, _MODELS, "torchreid") | {"data.interpolation": "bilinear"}, _convert)
