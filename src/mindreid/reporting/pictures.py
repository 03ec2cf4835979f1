"""A page or a search shows small copies of the images."""

import base64
import io
from collections.abc import Sequence

from PIL import Image

from mindreid.data.images import preview
from mindreid.errors import UserError

_WIDEST, _TALLEST = 192, 128


def tile(path: str, box: Sequence[int] | None = None) -> Image.Image | None:
    """The image or its box in its own shape, without the file's metadata. None if the file has gone."""
    crop = (box[0], box[1], box[2], box[3]) if box else None
    try:
        (width, height), _, (part,) = preview(path, [crop], _WIDEST)
    except UserError:
        return None
    if crop:
        x, y, wide, tall = crop
        width, height = max(1, min(x + wide, width) - max(x, 0)), max(1, min(y + tall, height) - max(y, 0))
    scale = min(_WIDEST / width, _TALLEST / height)
    size = max(1, round(width * scale)), max(1, round(height * scale))
    return part.convert("RGB").resize(size, Image.Resampling.BICUBIC)


def data_url(picture: Image.Image) -> str:
    encoded = io.BytesIO()
    picture.save(encoded, "JPEG", quality=85)
    return f"data:image/jpeg;base64,{base64.b64encode(encoded.getvalue()).decode()}"
