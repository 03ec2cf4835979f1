"""A search as one picture: a row for each query, followed by its nearest images."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from PIL import Image, ImageDraw, ImageFont
from PIL.PngImagePlugin import PngInfo

from mindreid.errors import UserError
from mindreid.files import is_stream
from mindreid.outputs import OutputKind
from mindreid.reporting.pictures import Size, tile, tile_size

_MARK = "mindreid search"
_FORMATS = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG"}
_MOST_QUERIES, _MOST_MATCHES = 100, 50
_GAP, _CAPTION = 8, 34
_VERDICTS = {True: ("match", "#006b4f"), False: ("no match", "#666666"), None: ("", "#333333")}


def _is_sheet(path: Path) -> bool:
    try:
        with Image.open(path, formats=("PNG", "JPEG")) as picture:
            return picture.info.get("Software") == _MARK or picture.info.get("comment") == _MARK.encode()
    except (OSError, ValueError, Image.DecompressionBombError):
        return False


SHEET = OutputKind("a picture from `mindreid search`", _is_sheet)


def check_sheet(path: Path, queries: int, matches: int) -> None:
    if path.suffix.lower() not in _FORMATS and not is_stream(path):
        raise UserError(f"The picture {path} must end in .png or .jpg.")
    if queries > _MOST_QUERIES or matches > _MOST_MATCHES:
        raise UserError(
            f"A picture holds {_MOST_QUERIES} queries with {_MOST_MATCHES} images each, and this search has "
            f"{queries:,} with {matches:,}. Give fewer queries or a lower --top, or use --json."
        )


def write_sheet(path: Path, results: Sequence[Mapping[str, Any]], image_size: Size) -> None:
    """`results` is what `search` returned."""
    height, width = size = tile_size(image_size)
    across, down = width + _GAP, height + _CAPTION + _GAP
    columns = 1 + len(results[0]["matches"])
    sheet = Image.new("RGB", (columns * across + 3 * _GAP, len(results) * down + _GAP), "white")
    pen, font = ImageDraw.Draw(sheet), ImageFont.load_default(12)

    def place(image: Mapping[str, Any], left: int, top: int, caption: str, colour: str) -> None:
        if image.get("match"):
            pen.rectangle((left - 3, top - 3, left + width + 2, top + height + 2), colour)
        if picture := tile(image, size):
            sheet.paste(picture, (left, top))
        else:
            pen.rectangle((left, top, left + width - 1, top + height - 1), "#eeeeee")
            pen.text((left + 4, top + 4), "missing", "#333333", font)
        pen.multiline_text((left, top + height + 4), caption, colour, font, spacing=2)

    for row, found in enumerate(results):
        top = _GAP + row * down
        place(found, _GAP, top, f"query {row + 1}", "black")
        for match in found["matches"]:
            word, colour = _VERDICTS[match["match"]]
            place(match, 3 * _GAP + match["rank"] * across, top, f"{match['similarity']:.3f}\n{word}", colour)
    notes = PngInfo()
    notes.add_text("Software", _MARK)
    with SHEET.writing(path) as draft:
        sheet.save(draft, _FORMATS.get(path.suffix.lower(), "PNG"), pnginfo=notes, comment=_MARK, quality=90)
