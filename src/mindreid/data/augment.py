"""This module augments uint8 images: colour, flip, pad and crop, and random erasing (Zhong et al., 2017)."""

import math

import numpy as np
from PIL import Image, ImageEnhance

from mindreid.config.schema import AugmentConfig
from mindreid.data.autoaugment import AUTO_DRAWS, auto_augment
from mindreid.data.images import IMAGENET_MEAN

_ERASE_ATTEMPTS = 10
_ERASE_ASPECT = 3.3
_ERASE_COLOUR = np.rint(IMAGENET_MEAN).astype(np.uint8)

DRAWS = 6 + 2 * _ERASE_ATTEMPTS
COLOUR_DRAWS = 7 + AUTO_DRAWS


def _overlap(shift: int, length: int) -> slice:
    return slice(max(shift, 0), max(length + min(shift, 0), 0))


def _mirrored(image: np.ndarray) -> np.ndarray:
    """Copies one channel at a time, so that NumPy's inner loop runs along a row, not over three bytes."""
    result = np.empty_like(image)
    for channel in range(3):
        result[..., channel] = image[:, ::-1, channel]
    return result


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


def augment(image: np.ndarray, settings: AugmentConfig, draws: list[float], target: np.ndarray) -> None:
    """Flips, shifts and erases into `target`, which must be black. Takes `DRAWS` numbers in [0, 1)."""
    flip, erase, *shifts = draws[:4]
    height, width = image.shape[:2]
    down, across = (int(draw * (2 * settings.pad + 1)) - settings.pad for draw in shifts)
    rows, columns = image[_overlap(-down, height)], _overlap(-across, width)
    if flip < settings.flip:
        rows = _mirrored(rows)
    target[_overlap(down, height), _overlap(across, width)] = rows[:, columns]
    if erase < settings.erase:
        _erase(target, settings.erase_area, draws[4:])


def _jitter(image: Image.Image, settings: AugmentConfig, draws: list[float]) -> Image.Image:
    *amounts, turn = (2 * draw - 1 for draw in draws)
    enhancers = (ImageEnhance.Brightness, ImageEnhance.Contrast, ImageEnhance.Color)
    limits = (settings.brightness, settings.contrast, settings.saturation)
    for enhancer, limit, amount in zip(enhancers, limits, amounts, strict=True):
        image = enhancer(image).enhance(1 + limit * amount) if limit else image
    if shift := round(256 * settings.hue * turn):
        table = [(hue + shift) % 256 for hue in range(256)] + list(range(256)) * 2
        image = image.convert("HSV").point(table).convert("RGB")
    return image


def recolour(pixels: np.ndarray, settings: AugmentConfig, draws: list[float]) -> np.ndarray:
    """Applies AutoAugment, colour jitter and greyscale. The input is never changed, but may be returned.

    `draws` are `COLOUR_DRAWS` uniform numbers in [0, 1).
    """
    auto, jitter, grey = (
        draws[0] < settings.autoaugment,
        draws[1] < settings.jitter,
        draws[2] < settings.greyscale,
    )
    if not (auto or jitter or grey):
        return pixels
    image = Image.fromarray(pixels)
    if auto:
        image = auto_augment(image, draws[7:])
    if jitter:
        image = _jitter(image, settings, draws[3:7])
    return np.asarray(image.convert("L").convert("RGB") if grey else image)
