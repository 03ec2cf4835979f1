"""Convolution, normalisation and pooling, in a native and a lowered form."""

from mindreid.layers.base import Layers
from mindreid.layers.lowered import LoweredLayers
from mindreid.layers.native import NativeLayers
from mindreid.layers.space import Space

__all__ = ["Layers", "LoweredLayers", "NativeLayers", "Space"]
