"""Resizes a transformer's grid of position embeddings, as PyTorch's bicubic interpolation does."""

from collections.abc import Mapping

import numpy as np

from mindreid.storage.tensors import Arrays

POSITIONS = "backbone.tokens.positions"

_SHARPNESS = -0.75  # Pillow's is -0.5


def _resampling(old: int, new: int) -> np.ndarray:
    """[new, old]. Keys' kernel over four neighbours, with the edge repeated."""
    centres = (np.arange(new) + 0.5) * old / new - 0.5
    taps = np.floor(centres).astype(int)[:, None] + np.arange(-1, 3)
    far = np.abs(centres[:, None] - taps)
    inner = ((_SHARPNESS + 2) * far - _SHARPNESS - 3) * far**2 + 1
    weights = np.where(far <= 1, inner, _SHARPNESS * (far - 1) * (far - 2) ** 2)
    matrix = np.zeros((new, old))
    np.add.at(matrix, (np.arange(new)[:, None], taps.clip(0, old - 1)), weights)
    return matrix


def with_resized_positions(weights: Arrays, shapes: Mapping[str, tuple[int, ...]]) -> Arrays:
    if POSITIONS not in weights or POSITIONS not in shapes:
        return weights
    down, across = map(_resampling, weights[POSITIONS].shape[:2], shapes[POSITIONS])
    resized = np.einsum("yh,hwd,xw->yxd", down, weights[POSITIONS], across, optimize=True)
    return weights | {POSITIONS: np.ascontiguousarray(resized, np.float32)}
