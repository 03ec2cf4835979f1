"""The one way from a file to pixels, for training, evaluation and serving."""

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError

from mindreid.config.data import DataConfig
from mindreid.errors import UserError

IMAGENET_MEAN = (123.675, 116.28, 103.53)
IMAGENET_STD = (58.395, 57.12, 57.375)
MOST_PIXELS = 160_000_000

# A file with one of these is meant as an image, so it is a fault, not a stray, if it does not open.
_SUFFIXES = (
    ".jpg",
    ".jpeg",
    ".png",
    ".bmp",
    ".webp",
    ".tif",
    ".tiff",
    ".pgm",
    ".ppm",
    ".gif",
    ".heic",
    ".avif",
)
_DRAFT_MARGIN = 3  # a JPEG is decoded at no less than this many times the size that is needed

_TURNS = {
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

Box = tuple[int, int, int, int]  # x, y, width and height, in the pixels of the upright image


class Crop(NamedTuple):
    path: str
    box: Box | None = None


ImageSource = str | os.PathLike[str] | Crop | Image.Image | np.ndarray


@contextmanager
def _reading(source: object) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError:
        raise UserError(f"{source} does not exist.") from None
    except UnidentifiedImageError:
        raise UserError(f"{source} is not an image that Pillow can read.") from None
    except Image.DecompressionBombError:
        raise UserError(f"{source} is over the limit of {MOST_PIXELS:,} pixels. Scale it down.") from None
    except (OSError, SyntaxError, ValueError) as error:
        raise UserError(f"{source} cannot be read: {error}.") from None


@contextmanager
def _opened(path: str | os.PathLike[str]) -> Iterator[Image.Image]:
    with _reading(path), Image.open(path) as image:
        if image.width * image.height > MOST_PIXELS:
            raise Image.DecompressionBombError
        yield image


def is_image(path: str) -> bool:
    if path.lower().endswith(_SUFFIXES):
        return True
    if not Path(path).is_file():
        return False
    try:
        Image.open(path).close()
    except Image.DecompressionBombError:
        pass
    except (OSError, ValueError):
        return False
    return True


def _turn(image: Image.Image) -> Image.Transpose | None:
    """Not by `exif_transpose`, which rewrites the other tags and fails on those that cameras get wrong."""
    return _TURNS.get(image.getexif().get(ExifTags.Base.Orientation, 1))


def _to_rgb(image: Image.Image) -> Image.Image:
    image.load()  # a TIFF turns itself as it loads
    if (turn := _turn(image)) is not None:
        image = image.transpose(turn)
    if image.mode.startswith(("I", "F")):  # Pillow would clip these at 255
        values = np.asarray(image, np.float32)
        white = 65535 if image.mode.startswith("I;16") or image.format == "PPM" or values.max() > 255 else 255
        if image.mode == "F":
            white = 1 if values.max() <= 1 else 255
        image = Image.fromarray(np.rint(np.clip(values / white, 0, 1) * 255).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")


def _decode(crop: Crop, longest_side: int) -> Image.Image:
    with _opened(crop.path) as opened:
        width, height = opened.size
        needed = _DRAFT_MARGIN * longest_side / min(crop.box[2:] if crop.box else opened.size)
        if needed <= 0.5:
            opened.draft(None, (math.ceil(width * needed), math.ceil(height * needed)))
        scale = opened.width / width
        image = _to_rgb(opened)
    if not crop.box:
        return image
    x, y, wide, tall = (value * scale for value in crop.box)
    left, top = min(max(round(x), 0), image.width - 1), min(max(round(y), 0), image.height - 1)
    right, bottom = min(round(x + wide), image.width), min(round(y + tall), image.height)
    return image.crop((left, top, max(right, left + 1), max(bottom, top + 1)))


def load_image(source: ImageSource, data: DataConfig) -> np.ndarray:
    """uint8 RGB [H, W, 3] at the recipe's size, upright, with transparency shown over white."""
    if isinstance(source, np.ndarray):
        if source.dtype != np.uint8 or source.ndim < 2 or source.shape[2:] not in ((), (3,), (4,)):
            raise UserError(f"An image array must be uint8 [H, W, 3], not {source.dtype} {source.shape}.")
        source = Image.fromarray(source)
    if isinstance(source, Image.Image):
        with _reading(source):
            image = _to_rgb(source)
    else:
        image = _decode(source if isinstance(source, Crop) else Crop(os.fspath(source)), max(data.image_size))
    return np.asarray(image.resize(data.image_size[::-1], Image.Resampling[data.interpolation.upper()]))


def upright_size(path: str) -> tuple[int, int]:
    """Width and height. It decodes the image to its end, so it raises for any damage."""
    with _opened(path) as image:
        size = image.size
        is_drafted = image.draft(None, (1, 1)) is not None  # a JPEG is read whole for a fraction of the work
        image.load()
        size = size if is_drafted else image.size  # a TIFF turns itself as it loads
        return size[::-1] if image.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8) else size
