"""This module reads COCO's JSON as the rows of a manifest. Each box needs an identity or a track."""

import json
import os
import posixpath
from pathlib import Path
from typing import Any

from mindreid.data.formats.columns import find_columns, is_header, names_a_label, plain
from mindreid.data.formats.tables import Table
from mindreid.errors import UserError

_NOT_LABELS = {"id", "label", "labels", "class", "classid"}  # in COCO, a row's number and its category


def _labels(record: dict[str, Any]) -> dict[str, Any]:
    """CVAT keeps a box's own fields under `attributes`."""
    nested = record.get("attributes")
    return record | nested if isinstance(nested, dict) else record


def _image_folder(path: Path, name: str) -> str:
    """Returns the first usual place that has this image, relative to the JSON file's folder."""
    subsets = (path.stem.rpartition("_")[2], path.stem)  # instances_train2017.json goes with train2017/
    places = [
        posixpath.join(above, images, subset)
        for above in ("", "..")
        for subset in ("", *subsets)
        for images in ("", "images")
    ]
    found = (place for place in places if os.path.isfile(path.parent / place / name))  # noqa: PTH113
    return next(found, "")


def _rows(document: Any, path: Path) -> Table:
    images = {image["id"]: image for image in document["images"]}
    boxes = {
        number: {key: value for key, value in images[box["image_id"]].items() if key != "name"} | _labels(box)
        for number, box in enumerate(document["annotations"], 1)
        if not (box.get("iscrowd") or box.get("ignore"))
    }
    keys = sorted({key for box in boxes.values() for key in box})
    keys = [key for key in keys if names_a_label(key) and plain(key) not in _NOT_LABELS]
    if not is_header(["path", *keys]):
        raise UserError(f"The boxes in {path} have no identity or track_id. A category is not an individual.")
    columns = find_columns(["path", *keys], str(path))
    by_folder = columns.are_tracks and "sequence" not in columns.places  # then each folder is a video
    names = {number: box["file_name"].replace("\\", "/") for number, box in boxes.items()}
    folder = _image_folder(path, next(iter(names.values())))
    rows = [
        (
            number,
            [
                posixpath.join(folder, names[number]),
                str(box.get("bbox") or ""),
                posixpath.dirname(names[number]) if by_folder else "",
                *("" if box.get(key) is None else str(box[key]) for key in keys),
            ],
        )
        for number, box in boxes.items()
    ]
    return Table(["path", "bbox_xywh", "video" if by_folder else "", *keys], iter(rows))


def coco_table(text: str, path: Path) -> Table:
    try:
        return _rows(json.loads(text), path)
    except (RecursionError, ValueError) as error:
        raise UserError(f"{path} is not readable JSON: {error}.") from None
    except (AttributeError, KeyError, TypeError) as error:
        lacking = f" It lacks {str(error)[:100]}." if isinstance(error, KeyError) else ""
        raise UserError(
            f"{path} is not in COCO's form: 'images' with an id and a file_name, and 'annotations' with an "
            f"image_id.{lacking}"
        ) from None
