"""A contact sheet shows a batch as one picture."""

import io
from typing import NamedTuple

import numpy as np
from PIL import Image

_MOST_IMAGES, _COLUMNS, _LONGEST_SIDE = 32, 8, 1024


class Sheet(NamedTuple):
    height: int
    width: int
    png: bytes

    def as_image(self, bytes_field: str) -> dict[str, int | bytes]:
        """Returns the fields of a summary's image. The viewers differ only in what they call the bytes."""
        return {"height": self.height, "width": self.width, "colorspace": 3, bytes_field: self.png}


def contact_sheet(images: np.ndarray) -> Sheet:
    shown = images[:_MOST_IMAGES]
    columns = min(len(shown), _COLUMNS)
    framed = np.pad(shown, ((0, -len(shown) % columns), (1, 1), (1, 1), (0, 0)), constant_values=255)
    sheet = Image.fromarray(
        np.vstack([np.hstack(row) for row in framed.reshape(-1, columns, *framed.shape[1:])])
    )
    sheet.thumbnail((_LONGEST_SIDE, _LONGEST_SIDE))
    sheet.save(encoded := io.BytesIO(), "PNG", compress_level=1)
    return Sheet(sheet.height, sheet.width, encoded.getvalue())
