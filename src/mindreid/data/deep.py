"""This module reduces images of over 8 bits a channel, such as a thermal camera's, to 8 bits."""

import sys

import numpy as np
from PIL import Image, ImageFile

_CLIPPED_PERCENT = 0.5  # at each end, so that a few dead or hot pixels do not set the range
_OTHER_BYTE = {";16B": ";16L", ";16L": ";16B", ";16N": ";16B" if sys.byteorder == "little" else ";16L"}


def is_deep(image: Image.Image) -> bool:
    return image.mode.startswith(("I", "F"))


def scale_by_type(image: Image.Image) -> Image.Image:
    """The greatest value of the image's type becomes white."""
    values = np.asarray(image, np.float32)
    white = 65535 if image.mode.startswith("I;16") or image.format == "PPM" or values.max() > 255 else 255
    if image.mode == "F":
        white = 1 if values.max() <= 1 else 255
    return Image.fromarray(np.rint(np.clip(np.nan_to_num(values / white), 0, 1) * 255).astype(np.uint8))


def _stretch(values: np.ndarray) -> Image.Image | None:
    finite = values[np.isfinite(values)]
    for percent in (_CLIPPED_PERCENT, 0) if finite.size else ():
        low, high = np.percentile(finite, [percent, 100 - percent])
        if high > low:
            shares = (np.clip(np.nan_to_num(values, nan=low), low, high) - low) / (high - low)
            return Image.fromarray(np.rint(shares * 255).astype(np.uint8))
    return None


def stretch_grey(image: Image.Image) -> Image.Image:
    """The image's own range becomes black to white. A pixel that is not a number becomes black."""
    return _stretch(np.asarray(image, np.float32)) or scale_by_type(image)


def stretch_colour(high_bytes: Image.Image, low_bytes: Image.Image) -> Image.Image:
    """Uses one range for the three channels, which keeps the colours."""
    high, low = (np.asarray(image, np.float32)[..., :3] for image in (high_bytes, low_bytes))
    image = _stretch(high * 256 + low)
    if image and high_bytes.mode == "RGBA":
        image.putalpha(high_bytes.getchannel("A"))
    return image or high_bytes


def _raw_mode(tile: ImageFile._Tile) -> str:
    return str(tile.args[0] if isinstance(tile.args, tuple) and tile.args else tile.args)


def has_deep_colour(image: Image.Image) -> bool:
    """Pillow keeps only the high byte of 16-bit colour, and shows that only until the image is loaded."""
    if image.mode not in ("RGB", "RGBA") or image.format not in ("PNG", "TIFF"):
        return False
    modes = [_raw_mode(tile) for tile in getattr(image, "tile", ())]
    return bool(modes) and all(mode.startswith("RGB") and mode[-4:] in _OTHER_BYTE for mode in modes)


def choose_low_bytes(image: ImageFile.ImageFile) -> None:
    """Told the opposite byte order, Pillow's decoder keeps the low byte instead."""
    for index, tile in enumerate(image.tile):
        mode = _raw_mode(tile)[:-4] + _OTHER_BYTE[_raw_mode(tile)[-4:]]
        image.tile[index] = tile._replace(
            args=(mode, *tile.args[1:]) if isinstance(tile.args, tuple) else mode
        )
