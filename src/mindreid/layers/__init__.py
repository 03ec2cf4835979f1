"""Convolution, normalisation and pooling, in a native, a lowered and a fused form."""

from mindreid.layers.base import Layers
from mindreid.layers.fused import FusedLayers
from mindreid.layers.lowered import LoweredLayers
from mindreid.layers.native import NativeLayers
from mindreid.layers.space import Space

__all__ = ["FusedLayers", "Layers", "LoweredLayers", "NativeLayers", "Space"]
