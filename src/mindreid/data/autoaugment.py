"""This module applies AutoAugment's ImageNet policy (Cubuk et al., 2019)."""

from collections.abc import Callable

from PIL import Image, ImageEnhance, ImageOps

AUTO_DRAWS = 5

_GREY = (128, 128, 128)

# Each takes a strength from 0 to 1, and a sign.
OPERATIONS: dict[str, Callable[[Image.Image, float, int], Image.Image]] = {
    "autocontrast": lambda image, strength, sign: ImageOps.autocontrast(image),
    "color": lambda image, strength, sign: ImageEnhance.Color(image).enhance(1 + 0.9 * strength * sign),
    "contrast": lambda image, strength, sign: ImageEnhance.Contrast(image).enhance(1 + 0.9 * strength * sign),
    "equalize": lambda image, strength, sign: ImageOps.equalize(image),
    "invert": lambda image, strength, sign: ImageOps.invert(image),
    "posterize": lambda image, strength, sign: ImageOps.posterize(image, 8 - round(4 * strength)),
    "rotate": lambda image, strength, sign: image.rotate(30 * strength * sign, fillcolor=_GREY),
    "sharpness": lambda image, strength, sign: ImageEnhance.Sharpness(image).enhance(
        1 + 0.9 * strength * sign
    ),
    "shearx": lambda image, strength, sign: image.transform(
        image.size, Image.Transform.AFFINE, (1, 0.3 * strength * sign, 0, 0, 1, 0), fillcolor=_GREY
    ),
    "solarize": lambda image, strength, sign: ImageOps.solarize(image, round(256 * (1 - strength))),
}

# Two of (operation, chance, strength from 0 to 9) in each.
POLICY = (
    (("posterize", 0.4, 8), ("rotate", 0.6, 9)),
    (("solarize", 0.6, 5), ("autocontrast", 0.6, 0)),
    (("equalize", 0.8, 0), ("equalize", 0.6, 0)),
    (("posterize", 0.6, 7), ("posterize", 0.6, 6)),
    (("equalize", 0.4, 0), ("solarize", 0.2, 4)),
    (("equalize", 0.4, 0), ("rotate", 0.8, 8)),
    (("solarize", 0.6, 3), ("equalize", 0.6, 0)),
    (("posterize", 0.8, 5), ("equalize", 1.0, 0)),
    (("rotate", 0.2, 3), ("solarize", 0.6, 8)),
    (("equalize", 0.6, 0), ("posterize", 0.4, 6)),
    (("rotate", 0.8, 8), ("color", 0.4, 0)),
    (("rotate", 0.4, 9), ("equalize", 0.6, 0)),
    (("equalize", 0.0, 0), ("equalize", 0.8, 0)),
    (("invert", 0.6, 0), ("equalize", 1.0, 0)),
    (("color", 0.6, 4), ("contrast", 1.0, 8)),
    (("rotate", 0.8, 8), ("color", 1.0, 2)),
    (("color", 0.8, 8), ("solarize", 0.8, 7)),
    (("sharpness", 0.4, 7), ("invert", 0.6, 0)),
    (("shearx", 0.6, 5), ("equalize", 1.0, 0)),
    (("color", 0.4, 0), ("equalize", 0.6, 0)),
    (("equalize", 0.4, 0), ("solarize", 0.2, 4)),
    (("solarize", 0.6, 5), ("autocontrast", 0.6, 0)),
    (("invert", 0.6, 0), ("equalize", 1.0, 0)),
    (("color", 0.6, 4), ("contrast", 1.0, 8)),
    (("equalize", 0.8, 0), ("equalize", 0.6, 0)),
)


def auto_augment(image: Image.Image, draws: list[float]) -> Image.Image:
    """Applies the sub-policy that `AUTO_DRAWS` uniform numbers in [0, 1) choose."""
    pair = POLICY[int(draws[0] * len(POLICY))]
    for (name, chance, strength), happens, sign in zip(pair, draws[1:3], draws[3:5], strict=True):
        if happens < chance:
            image = OPERATIONS[name](image, strength / 9, 1 if sign < 0.5 else -1)
    return image
