"""This module decodes and resizes images, in one way for training, evaluation and serving."""

import math
import os
import re
import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import numpy as np
from PIL import ExifTags, Image, UnidentifiedImageError
from pillow_heif import register_heif_opener

from mindreid.config.data import DataConfig
from mindreid.data import deep
from mindreid.errors import UserError

register_heif_opener(thumbnails=False)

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
    ".heif",
    ".avif",
)
_DRAFT_MARGIN = 3  # a JPEG is decoded at no less than this many times the size that is needed
_PREVIEW_DRAFT, _PREVIEW_FILTER = 4, Image.Resampling.BILINEAR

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
    except (EOFError, OSError, RuntimeError, SyntaxError, ValueError) as error:
        raise UserError(f"{source} cannot be read: {str(error).strip()}.") from None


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
    except (EOFError, OSError, RuntimeError, ValueError):
        return False
    return True


def _upright(image: Image.Image) -> Image.Image:
    """This avoids `exif_transpose`, which rewrites other tags and fails on those that cameras get wrong."""
    image.load()  # a TIFF turns itself as it loads
    turn = _TURNS.get(image.getexif().get(ExifTags.Base.Orientation, 1))
    return image if turn is None else image.transpose(turn)


def _opaque(image: Image.Image) -> Image.Image:
    """Returns the image as RGB or 8-bit grey."""
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode in ("RGB", "L") else image.convert("RGB")


def _cut(image: Image.Image, box: Box | None, scale: float) -> Image.Image:
    if not box:
        return image
    x, y, wide, tall = (value * scale for value in box)
    left, top = min(max(round(x), 0), image.width - 1), min(max(round(y), 0), image.height - 1)
    right, bottom = min(round(x + wide), image.width), min(round(y + tall), image.height)
    return image.crop((left, top, max(right, left + 1), max(bottom, top + 1)))


def _parts(
    opened: Image.Image, boxes: Sequence[Box | None], stretch: bool, scale: float = 1
) -> Iterator[Image.Image]:
    """Cuts out each box in 8 bits. A deep image is stretched after the cut, as its saved crop would be."""
    if stretch and deep.has_deep_colour(opened) and (path := getattr(opened, "filename", None)):
        with Image.open(path) as first, Image.open(path) as second:
            for each in (first, second):
                each.seek(opened.tell())
            deep.choose_low_bytes(second)
            high, low = _upright(first), _upright(second)
            yield from (_opaque(deep.stretch_colour(_cut(high, box, 1), _cut(low, box, 1))) for box in boxes)
        return
    image = _upright(opened)
    if stretch and deep.is_deep(image):
        yield from (deep.stretch_grey(_cut(image, box, scale)) for box in boxes)
    else:
        image = _opaque(deep.scale_by_type(image) if deep.is_deep(image) else image)
        yield from (_cut(image, box, scale) for box in boxes)


def _draft(opened: Image.Image, boxes: Sequence[Box | None], side: int, mode: str | None = None) -> float:
    """Sets and returns the fraction of its size at which a JPEG decodes, leaving each box `side` pixels."""
    width, height = opened.size
    needed = side / min(min(box[2:] if box else opened.size) for box in boxes)
    if needed <= 0.5:
        opened.draft(mode, (math.ceil(width * needed), math.ceil(height * needed)))
    elif mode:
        opened.draft(mode, None)
    return opened.width / width


def load_image(source: ImageSource, data: DataConfig) -> np.ndarray:
    """Returns uint8 RGB [H, W, 3] at the recipe's size, upright, with transparency shown over white."""
    if isinstance(source, np.ndarray):
        if source.dtype != np.uint8 or source.ndim < 2 or source.shape[2:] not in ((), (3,), (4,)):
            raise UserError(f"An image array must be uint8 [H, W, 3], not {source.dtype} {source.shape}.")
        source = Image.fromarray(source)
    stretch = data.deep_images == "stretch"
    if isinstance(source, Image.Image):
        with _reading(source):
            (image,) = _parts(source, [None], stretch)
    else:
        path, box = source if isinstance(source, Crop) else Crop(os.fspath(source))
        with _opened(path) as opened:
            scale = _draft(opened, [box], _DRAFT_MARGIN * max(data.image_size))
            (image,) = _parts(opened, [box], stretch, scale)
    image = image.resize(data.image_size[::-1], Image.Resampling[data.interpolation.upper()])
    return np.asarray(image if image.mode == "RGB" else image.convert("RGB"))


def _time_taken(exif: Image.Exif) -> int | None:
    tags = ExifTags.Base
    with suppress(KeyError, OSError, SyntaxError, TypeError, ValueError, struct.error):
        original = exif.get_ifd(ExifTags.IFD.Exif).get(tags.DateTimeOriginal, exif.get(tags.DateTimeOriginal))
        # Some trail cameras write only DateTime. An editor overwrites that, and signs as the Software.
        text = original or (None if tags.Software in exif else exif[tags.DateTime])
        year, month, day, hour, minute, second = map(int, re.findall(r"\d+", str(text))[:6])
        return int((datetime(year, month, day, hour, minute, second) - datetime.min).total_seconds())
    return None


class Preview(NamedTuple):
    size: tuple[int, int]  # width and height of the upright image
    taken: int | None  # in seconds, by the camera's clock
    parts: list[Image.Image]


def preview(path: str, boxes: Sequence[Box | None], side: int, grey: bool = False) -> Preview:
    """Shrinks each box to `side` pixels at most. It decodes the whole file, so any damage raises."""
    with _opened(path) as opened:
        size, parts = opened.size, []
        scale = _draft(opened, boxes, _PREVIEW_DRAFT * side, "L" if grey else None)
        for part in _parts(opened, boxes, True, scale):
            part = part.convert("L") if grey and part.mode != "L" else part
            parts.append(part.resize((min(side, part.width), min(side, part.height)), _PREVIEW_FILTER))
        size = size if scale != 1 else opened.size  # a TIFF turns itself as it loads
        if not (exif := opened.getexif()):
            return Preview(size, None, parts)
        is_sideways = exif.get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
        return Preview(size[::-1] if is_sideways else size, _time_taken(exif), parts)
