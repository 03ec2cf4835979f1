"""The one way from a file to pixels, for training, evaluation and serving."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from mindreid.config.schema import DataConfig
from mindreid.errors import UserError

ImageSource = str | os.PathLike[str] | Image.Image | np.ndarray

IMAGENET_MEAN = (123.675, 116.28, 103.53)
IMAGENET_STD = (58.395, 57.12, 57.375)


@contextmanager
def _reading(source: object) -> Iterator[None]:
    try:
        yield
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise UserError(f"Cannot read the image {source}: {error}") from None


def is_image(path: str) -> bool:
    """Whether Pillow knows the file's header. An image that is damaged there counts, to be reported later."""
    try:
        Image.open(path).close()
    except UnidentifiedImageError:
        return False
    except (OSError, ValueError, Image.DecompressionBombError):
        pass
    return True


def _to_rgb(image: Image.Image) -> Image.Image:
    image = ImageOps.exif_transpose(image)
    if image.mode.startswith(("I", "F")):  # Pillow would clip these at 255
        values = np.asarray(image, np.float32)
        white = 65535 if image.mode.startswith("I;16") or values.max() > 255 else 255
        if image.mode == "F" and values.max() <= 1:
            white = 1
        image = Image.fromarray(np.rint(np.clip(values / white, 0, 1) * 255).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image if image.mode == "RGB" else image.convert("RGB")


def load_image(source: ImageSource, data: DataConfig) -> np.ndarray:
    """uint8 RGB [H, W, 3] at the recipe's size, upright, with transparency shown over white."""
    if isinstance(source, np.ndarray):
        if source.dtype != np.uint8 or source.ndim < 2 or source.shape[2:] not in ((), (3,), (4,)):
            raise UserError(f"An image array must be uint8 [H, W, 3], not {source.dtype} {source.shape}.")
        source = Image.fromarray(source)
    height, width = data.image_size
    with _reading(source):
        if isinstance(source, Image.Image):
            image = _to_rgb(source)
        else:
            with Image.open(source) as opened:
                image = _to_rgb(opened)
        return np.asarray(image.resize((width, height), Image.Resampling[data.interpolation.upper()]))


def fault_in(path: str) -> str | None:
    """Why the image cannot be decoded to its end, if it cannot."""
    try:
        with _reading(path), Image.open(path) as image:
            image.draft(None, (1, 1))  # a JPEG is still read whole, at a fraction of the work
            image.load()
    except UserError as error:
        return str(error)
    return None
