"""This module reads and checks the arrays of a features file, which any framework may have written."""

from collections.abc import Mapping
from pathlib import Path

import numpy as np

from mindreid.errors import UserError, some_of
from mindreid.retrieval.features import Side, as_vectors
from mindreid.retrieval.labels import Labels

KEYS = {name: name for name in Labels.__annotations__} | {"identities": "ids", "image_ids": "pictures"}
_TABLES = ("boxes", "draws")


def _names(column: np.ndarray, key: str) -> np.ndarray:
    """Returns the column as whole numbers or text."""
    column = column.ravel() if column.size == max(column.shape, default=1) else column  # as MATLAB saves
    if column.dtype.kind == "S":
        column = np.char.decode(column, "utf-8", "surrogateescape")
    if column.ndim == 1 and column.dtype.kind in "Uiub":
        return column if column.dtype.kind == "U" else column.astype(np.int64)
    if column.ndim == 1 and column.dtype.kind == "f":
        # Past this, the type cannot tell neighbouring whole numbers apart.
        is_exact = np.abs(column) < 2.0 ** (np.finfo(column.dtype.name).nmant + 1)
        if (is_exact & (column == np.rint(column))).all():
            return column.astype(np.int64)
    raise UserError(
        f"{key} must be exact whole numbers or text, one an image: {column.dtype} {column.shape}."
    )


def read_side(arrays: Mapping[str, np.ndarray], side: str, path: Path) -> Side:
    keys = {name: f"{side}_{key}" for name, key in KEYS.items()}
    if missing := [key for key in (f"{side}_features", keys["identities"]) if key not in list(arrays)]:
        raise UserError(
            f"{path} has no {' or '.join(missing)}. It has: {some_of(list(arrays), 8) or 'nothing'}."
        )
    vectors = as_vectors(arrays[f"{side}_features"], f"{side}_features")
    columns = {
        name: arrays[key] if name in _TABLES else _names(arrays[key], key)
        for name, key in keys.items()
        if key in list(arrays)
    }
    for name, column in columns.items():
        if name in _TABLES and (column.ndim != 2 or column.dtype.kind not in "iu" or not column.size):
            raise UserError(f"{keys[name]} must be a table of whole numbers, with a row for each image.")
        if name == "boxes" and column.shape[1] != 4:
            raise UserError(f"{keys[name]} must be x, y, width and height, not {column.shape}.")
        if len(column) != len(vectors):
            raise UserError(
                f"{side}_features has {len(vectors):,} rows, but {keys[name]} has {len(column):,}."
            )
    return Side(vectors, Labels(**columns))


def check_alike(query: Labels, gallery: Labels) -> None:
    for name in ("identities", "cameras", "sequences"):
        kinds = [None if (c := getattr(each, name)) is None else c.dtype.kind for each in (query, gallery)]
        if None in kinds and any(kinds):
            raise UserError(f"Only one of query_{name} and gallery_{name} is there. Give both, or neither.")
        if kinds[0] != kinds[1]:  # is 7 the same as '007'?
            key = KEYS[name]
            raise UserError(
                f"One of query_{key} and gallery_{key} is text, and one numbers. Save them alike."
            )
