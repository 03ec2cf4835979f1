"""Callers give paths, data and overrides in several forms. These functions give each one form."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from mindreid.errors import UserError
from mindreid.files import STANDARD_OUTPUT

PathLike = str | os.PathLike[str]
# A folder, a manifest, or a table in memory: a list of rows, a dict of columns, or a pandas DataFrame.
DataLike = Any
Overrides = Mapping[str, Any] | Iterable[str] | None


def is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def as_path(value: PathLike) -> Path:
    if not is_path(value):
        raise UserError(f"A path must be a str or a Path, not {type(value).__name__}.")
    return Path(value).expanduser()


def as_output(value: PathLike | None) -> Path | None:
    """`-` is standard output, and `./-` is a file."""
    if value is None:
        return None
    path = as_path(value)
    return path.absolute() if path == STANDARD_OUTPUT and os.fspath(value) != "-" else path


def as_overrides(overrides: Overrides) -> dict[str, Any]:
    """Overrides are a dict by dotted key, or `key=value` words as the commands take them."""
    from mindreid.config import parse_overrides  # scoring saved features reads no recipe

    if isinstance(overrides, Mapping):
        return parse_overrides(
            {key: v.tolist() if isinstance(v, np.generic | np.ndarray) else v for key, v in overrides.items()}
        )
    return parse_overrides([overrides] if isinstance(overrides, str) else overrides or ())
