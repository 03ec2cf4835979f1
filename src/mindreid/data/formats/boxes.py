"""This module reads boxes from four columns or one cell, given by size, by corners or by centre."""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from mindreid.data.images import Box, preview
from mindreid.data.samples import Sample
from mindreid.errors import UserError

_LEFT, _TOP = "x x1 x0 xmin minx left xtl tlx xleft", "y y1 y0 ymin miny top ytl tly ytop"
_SIZE = ("w width", "h height")
# In order of preference. Beside corners, a width and a height are the image's.
_LAYOUTS = [
    ("xywh", ("x", "y", "w", "h")),
    ("xyxy", ("x0", "y0", "x1", "y1")),
    ("xyxy", (_LEFT, _TOP, "x2 xmax maxx right xbr brx xright", "y2 ymax maxy bottom ybr bry ybottom")),
    ("xywh", (_LEFT, _TOP, *_SIZE)),
    ("cxcywh", ("cx xc xcenter xcentre centerx centrex", "cy yc ycenter ycentre centery centrey", *_SIZE)),
]
_COORDINATES = {name for _, sides in _LAYOUTS for side in sides for name in side.split()} - {
    "width",
    "height",
}
_PREFIX = re.compile(r"^(boundingbox|bbox|box|bb|roi|rect|crop)(?:es|s(?=$))?")
_ORDERS = {"xywh": "xywh", "ltwh": "xywh", "tlwh": "xywh", "coco": "xywh", "cxcywh": "cxcywh"}
_ORDERS |= dict.fromkeys(["xyxy", "ltrb", "tlbr", "x1y1x2y2", "voc", "corners"], "xyxy")
_GROUPED = re.compile(r"-?[1-9]\d{0,2}([.,])\d{3}")
_WRAPPING = re.compile(r"(?:np\.\w{1,8}|array|tensor)\(|[][()'\"]")
_NAMED_NUMBER = re.compile(r"(\w{1,20})['\"]?\s?[:=]\s?([^\s,;}]+)")
_NO_BOX = {"", "nan", "none", "null", "na", "n/a", "-"}
_MOST_PIXELS = 2**31
_IMAGES_OPENED = 40


class BoxColumns(NamedTuple):
    places: tuple[int, ...]  # of four numbers, or of one cell that holds them
    order: str  # xywh, xyxy or cxcywh. Empty where the name does not say: then xywh, if the images agree


def _four_columns(names: Sequence[str]) -> BoxColumns | None:
    for order, sides in _LAYOUTS:
        found = [next((name for name in side.split() if name in names), None) for side in sides]
        if None not in found:
            return BoxColumns(tuple(map(names.index, found)), order)
    return None


def find_box(names: Sequence[str], source: str) -> BoxColumns | None:
    """Finds the columns of a box among a header's plain names."""
    bare = [_PREFIX.sub("", name) for name in names]
    prefixed = [short if short != name else "" for name, short in zip(names, bare, strict=True)]
    if box := _four_columns(prefixed) or _four_columns(bare):
        if repeated := [names[place] for place in box.places if names.count(names[place]) > 1]:
            raise UserError(f"{source} has the column '{repeated[0]}' twice.")
        return box
    cells = [at for at, name in enumerate(names) if name not in ("", "crop") and bare[at] in ("", *_ORDERS)]
    if len(cells) > 1:
        raise UserError(f"{source} has several columns of boxes. Keep one.")
    if cells:
        return BoxColumns((cells[0],), _ORDERS.get(bare[cells[0]], ""))
    if _COORDINATES.intersection(bare):
        raise UserError(
            f"{source} has only some of a box's columns, which are x, y, w and h, or x1, y1, x2 and y2. "
            "If these are something else, give them other names."
        )
    return None


def to_box(numbers: Sequence[float], order: str = "xywh") -> Box:
    """Converts numbers to a box, or raises ValueError with the cause."""
    x, y, width, height = numbers
    if not abs(x) + abs(y) + abs(width) + abs(height) < _MOST_PIXELS:
        raise ValueError(f"the box {list(numbers)} is not in pixels")
    if order == "xyxy":
        width, height = width - x, height - y
    elif order == "cxcywh":
        x, y = x - width / 2, y - height / 2
    box = round(x), round(y), round(width), round(height)
    if box[2] < 1 or box[3] < 1 or box[2] == box[3] == 1:
        raise ValueError(f"the box {list(numbers)} is empty: give it in pixels, not as shares of the image")
    return box


def _numbers_in(cell: str, order: str) -> tuple[list[str], str]:
    if named := {name.lower().replace("_", ""): value for name, value in _NAMED_NUMBER.findall(cell)}:
        if box := _four_columns(list(named)):
            return [list(named.values())[place] for place in box.places], box.order
        return [cell], order
    cell = _WRAPPING.sub(" ", cell)
    return (cell.split(";") if ";" in cell else cell.replace(",", " ").split()), order


def read_box(cells: list[str], order: str, has_decimal_commas: bool) -> Box | None:
    """Returns None where the cells hold no box. A bad box raises ValueError with the cause."""
    if len(cells) == 1:
        cells, order = _numbers_in(cells[0], order)
    elif not "".join(cells).isdecimal():
        for cell in cells:
            # Spreadsheets that save with semicolons write a thousand as 1.000.
            if (grouped := _GROUPED.fullmatch(cell.strip())) and (grouped[1] == "," or has_decimal_commas):
                raise ValueError(f"'{cell}' could be decimals or thousands: give the box in whole pixels")
    if not (cells and cells[0].isdecimal()) and all(cell.strip().lower() in _NO_BOX for cell in cells):
        return None
    try:
        x, y, width, height = [float(cell.replace(",", ".").replace("\xa0", "")) for cell in cells]
    except ValueError:
        raise ValueError(f"the box {str(cells)[:100]} is not four plain numbers") from None
    return to_box((x, y, width, height), order)


def look_like_corners(root: Path, samples: Iterable[Sample]) -> bool:
    """Tells whether boxes overflow their images as x, y, w, h, but would all fit as corners."""
    boxed = [(sample.path, sample.box) for sample in samples if sample.box]
    if not all(width > x and height > y for _, (x, y, width, height) in boxed):
        return False
    passes = False
    for path, (x, y, width, height) in boxed[:: len(boxed) // _IMAGES_OPENED + 1]:
        with suppress(UserError):  # the checks name an image that does not open
            wide, tall = (1.02 * side + 1 for side in preview(str(root / path), [None], 8).size)
            if width > wide or height > tall:
                return False
            passes |= x + width > wide or y + height > tall
    return passes
