"""Flip, pad and crop, and random erasing (Zhong et al., 2017), on uint8 images."""

import math

import numpy as np

from mindreid.config.schema import AugmentConfig
from mindreid.data.images import IMAGENET_MEAN

_ERASE_ATTEMPTS = 10
_ERASE_ASPECT = 3.3
_ERASE_COLOUR = np.rint(IMAGENET_MEAN).astype(np.uint8)

DRAWS = 6 + 2 * _ERASE_ATTEMPTS


def _overlap(shift: int, length: int) -> slice:
    return slice(max(shift, 0), max(length + min(shift, 0), 0))


def _erase(image: np.ndarray, area: tuple[float, float], draws: list[float]) -> None:
    height, width = image.shape[:2]
    down, across, *attempts = draws
    for size, shape in zip(attempts[::2], attempts[1::2], strict=True):
        pixels = height * width * (area[0] + size * (area[1] - area[0]))
        aspect = _ERASE_ASPECT ** (2 * shape - 1)
        tall, wide = round(math.sqrt(pixels * aspect)), round(math.sqrt(pixels / aspect))
        if tall < height and wide < width:
            top, left = int(down * (height - tall + 1)), int(across * (width - wide + 1))
            image[top : top + tall, left : left + wide] = np.tile(_ERASE_COLOUR, (wide, 1))
            return


def augment(image: np.ndarray, settings: AugmentConfig, draws: list[float]) -> np.ndarray:
    """A new image, decided by `DRAWS` uniform numbers in [0, 1)."""
    flip, erase, *shifts = draws[:4]
    height, width = image.shape[:2]
    if flip < settings.flip:
        image = image.take(np.arange(width)[::-1], axis=1)  # several times quicker than a reversed view
    down, across = (int(draw * (2 * settings.pad + 1)) - settings.pad for draw in shifts)
    result = np.zeros_like(image)
    source = image[_overlap(-down, height), _overlap(-across, width)]
    result[_overlap(down, height), _overlap(across, width)] = source
    if erase < settings.erase:
        _erase(result, settings.erase_area, draws[4:])
    return result
