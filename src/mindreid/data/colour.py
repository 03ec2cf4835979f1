"""AutoAugment, colour jitter and random greyscale, decided by numbers drawn beforehand."""

import numpy as np
from PIL import Image, ImageEnhance

from mindreid.config.schema import AugmentConfig
from mindreid.data.autoaugment import AUTO_DRAWS, auto_augment

COLOUR_DRAWS = 7 + AUTO_DRAWS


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
    """Takes `COLOUR_DRAWS` uniform numbers in [0, 1). The input is never changed, but may be returned."""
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
