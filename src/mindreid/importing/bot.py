"""The original strong baseline, "Bag of Tricks", has no ReLU in the stem of its plain ResNet."""

from typing import Any

from mindreid.config import Config
from mindreid.importing.names import Source, choose
from mindreid.models.weight_names import NORM_RULES, backbone_weights, renamed, split_off, without
from mindreid.storage.tensors import Arrays

_MODELS: dict[str, dict[str, Any]] = {
    **{f"resnet{depth}": {"backbone": f"resnet{depth}", "stem": "bot"} for depth in (18, 34, 50, 101)},
    "resnet50_ibn_a": {"backbone": "resnet50", "ibn": True},
}


def _convert(arrays: Arrays, config: Config) -> Arrays:
    base, head = split_off(without(arrays, r"^(classifier|base\.fc)\."), "base.")
    return backbone_weights(base, config.model) | renamed(head, [(r"^bottleneck\.", "neck."), *NORM_RULES])


def _inspect(arrays: Arrays) -> dict[str, Any]:
    return {"model.neck": "centred" if "bottleneck.weight" in arrays else "none"}


def bot_source(backbone: str | None) -> Source:
    settings = choose(backbone or "resnet50", _MODELS, "bot") | {"data.interpolation": "bilinear"}
    return Source(settings, _convert, _inspect)
