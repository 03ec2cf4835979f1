"""Small copies of the images that a report or a search shows."""

import base64
import io
from collections.abc import Mapping
from typing import Any

from PIL import Image

from mindreid.config.data import DataConfig
from mindreid.data.images import Crop, load_image
from mindreid.errors import UserError

Size = tuple[int, int]  # height and width

_LONGER_SIDE = 128


def tile_size(image_size: Size) -> Size:
    """The shape that the model sees, but no thinner than a caption."""
    height, width = (max(_LONGER_SIDE // 2, _LONGER_SIDE * side // max(image_size)) for side in image_size)
    return height, width


def tile(image: Mapping[str, Any], size: Size) -> Image.Image | None:
    """Of what `Labels.describe` gave, or None if the file has gone. It has none of the file's metadata."""
    crop = Crop(image["path"], tuple(image["box"]) if image.get("box") else None)
    try:
        return Image.fromarray(load_image(crop, DataConfig(image_size=size, interpolation="bicubic")))
    except UserError:
        return None


def data_url(picture: Image.Image) -> str:
    encoded = io.BytesIO()
    picture.save(encoded, "JPEG", quality=85)
    return f"data:image/jpeg;base64,{base64.b64encode(encoded.getvalue()).decode()}"
