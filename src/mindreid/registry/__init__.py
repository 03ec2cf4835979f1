"""The backbones, losses and dataset layouts that a recipe can name. This does not import MindSpore.

A built-in one registers itself in its own file. An installed package does the same in a module that it names
in the entry-point group `mindreid.plugins`. A name is only ever looked up here, and is never imported.
"""

from mindreid.registry.lookup import NAME, Registry
from mindreid.registry.specs import (
    IMAGENET_MEAN,
    IMAGENET_STD,
    BackboneSpec,
    LayoutSpec,
    LossSpec,
    Pretrained,
)

__all__ = [
    "BACKBONES",
    "IMAGENET_MEAN",
    "IMAGENET_STD",
    "LAYOUTS",
    "LOSSES",
    "NAME",
    "BackboneSpec",
    "LayoutSpec",
    "LossSpec",
    "Pretrained",
    "find_weights",
]


BACKBONES: Registry[BackboneSpec] = Registry("backbone", "mindreid.models.backbones")
LOSSES: Registry[LossSpec] = Registry("loss", "mindreid.losses")
LAYOUTS: Registry[LayoutSpec] = Registry("dataset layout", "mindreid.data.formats")


def find_weights(name: str) -> tuple[str, Pretrained] | None:
    """Returns the built-in backbone that published weights belong to, and their description."""
    listed = ((backbone, each) for backbone, spec in BACKBONES.built_in().items() for each in spec.weights)
    return next((pair for pair in listed if pair[1].name.lower() == name.lower()), None)
