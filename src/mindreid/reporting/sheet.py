"""A search is drawn as one picture, with a row for each query, followed by its nearest images."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from PIL import Image, ImageDraw, ImageFont
from PIL.PngImagePlugin import PngInfo

from mindreid.errors import UserError, printable
from mindreid.files import is_stream
from mindreid.outputs import OutputKind
from mindreid.reporting.pictures import tile

_MARK = "mindreid search"
_FORMATS = {".png": "PNG", ".jpg": "JPEG", ".jpeg": "JPEG"}
_MOST_QUERIES, _MOST_MATCHES = 100, 50
_GAP, _CAPTION, _NARROWEST = 8, 52, 64
# Pillow's own font has Latin letters only. These come with Linux, Windows and macOS.
_FONTS = ("NotoSansCJK-Regular.ttc", "wqy-microhei.ttc", "msyh.ttc", "Hiragino Sans GB.ttc", "DejaVuSans.ttf")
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


def _font() -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    for name in _FONTS:
        with suppress(OSError):
            return ImageFont.truetype(name, 12)
    return ImageFont.load_default(12)


def write_sheet(path: Path, results: Sequence[Mapping[str, Any]]) -> None:
    """`results` is what `search` returned."""
    rows = [[tile(each["path"], each.get("box")) for each in (found, *found["matches"])] for found in results]
    sizes = [picture.size for row in rows for picture in row if picture] or [(_NARROWEST, _NARROWEST)]
    width, height = max(_NARROWEST, *(wide for wide, _ in sizes)), max(tall for _, tall in sizes)
    across, down = width + _GAP, height + _CAPTION + _GAP
    sheet = Image.new("RGB", (max(map(len, rows)) * across + 3 * _GAP, len(rows) * down + _GAP), "white")
    pen, font = ImageDraw.Draw(sheet), _font()

    def place(image: Mapping[str, Any], row: int, column: int, caption: str, colour: str) -> None:
        picture, top = rows[row][column], _GAP + row * down
        left = 3 * _GAP + column * across if column else _GAP
        wide, tall = picture.size if picture else (width, height)
        if image.get("match"):
            pen.rectangle((left - 3, top - 3, left + wide + 2, top + tall + 2), colour)
        if picture:
            sheet.paste(picture, (left, top))
        else:
            pen.rectangle((left, top, left + wide - 1, top + tall - 1), "#eeeeee")
            pen.text((left + 4, top + 4), "missing", "#333333", font)
        name = printable(image.get("identity") or Path(image["path"]).name)[-100:]
        while pen.textlength(name, font) > width:  # names mostly differ at their ends
            name = "…" + name[2:]
        pen.multiline_text((left, top + tall + 4), f"{name}\n{caption}", colour, font, spacing=2)

    for row, found in enumerate(results):
        place(found, row, 0, f"query {row + 1}", "black")
        for column, match in enumerate(found["matches"], 1):
            word, colour = _VERDICTS[match["match"]]
            place(match, row, column, f"{match['similarity']:.3f}\n{word}", colour)
    notes = PngInfo()
    notes.add_text("Software", _MARK)
    with SHEET.writing(path) as draft:
        sheet.save(draft, _FORMATS.get(path.suffix.lower(), "PNG"), pnginfo=notes, comment=_MARK, quality=90)
