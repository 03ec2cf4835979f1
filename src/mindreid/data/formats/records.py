"""A manifest may be a table in memory. Its cells become text, and the manifest reader reads them."""

import os
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from mindreid.data.formats.columns import is_header
from mindreid.data.formats.tables import Table
from mindreid.errors import UserError, some_of

_FORMS = "a path, a list of dicts, a dict of columns or a pandas DataFrame"
_MISSING = ("<NA>", "NaT")  # as pandas shows its own missing values


def _text(cell: Any) -> str:
    """pandas holds whole numbers as floats in a column with a gap, and the gap as NaN."""
    if isinstance(cell, str | bytes | os.PathLike):
        return os.fsdecode(cell)
    if isinstance(cell, list | tuple | np.ndarray):
        return f"[{', '.join(map(_text, cell))}]"
    if isinstance(cell, float | np.floating):
        is_exact = abs(float(cell)) < 2.0 ** (np.finfo(type(cell)).nmant + 1)
        if cell.is_integer():  # the reader refuses a name in exponent form, as one that has lost digits
            return str(int(cell)) if is_exact else f"{cell:E}"
        return "" if np.isnan(cell) else str(cell)
    return "" if cell is None or str(cell) in _MISSING else str(cell)


def _columns_of(table: Any) -> list[tuple[Any, Iterable[Any]]]:
    if hasattr(table, "items"):  # a dict or a DataFrame
        return list(table.items())
    rows = list(table) if isinstance(table, Iterable) else [table]
    rows = [row._asdict() if hasattr(row, "_asdict") else row for row in rows]
    if not all(isinstance(row, Mapping) for row in rows):
        raise UserError(f"The data must be {_FORMS}.")
    names = dict.fromkeys(name for row in rows for name in row)
    return [(name, [row.get(name) for row in rows]) for name in names]


@dataclass(frozen=True)
class Records:
    """Relative paths in the table start at `root`, the working directory when it was given."""

    header: tuple[str, ...]
    rows: tuple[tuple[str, ...], ...]
    root: Path

    @classmethod
    def of(cls, table: Any, needs_identities: bool = True) -> "Records":
        header, columns = [], []
        for name, cells in _columns_of(table):
            if isinstance(cells, str | Mapping) or not isinstance(cells, Iterable):
                raise UserError(f"The column '{name}' must be a list, with a value for each image.")
            header.append(str(name))
            columns.append(list(map(_text, cells)))
        if len(lengths := set(map(len, columns))) > 1:
            raise UserError(f"The columns of the table differ in length: {some_of(sorted(lengths))}.")
        if not any(lengths):
            raise UserError("The table has no rows.")
        if not (needs_identities or is_header(header)):
            header, columns = [*header, "identity"], [*columns, [""] * len(columns[0])]
        if not is_header(header):
            raise UserError(
                f"The table needs the columns 'path' and 'identity'. It has {some_of(header, 8)}."
            )
        return cls(tuple(header), tuple(zip(*columns, strict=True)), Path.cwd())

    def table(self) -> Table:
        """The rows are numbered from 0, as Python counts them."""
        return Table(list(self.header), enumerate(map(list, self.rows)))

    def __str__(self) -> str:
        return "the table"


DataSource = Path | Records


def as_source(data: Any, needs_identities: bool = True) -> DataSource:
    if isinstance(data, str | os.PathLike):
        return Path(data).expanduser()
    return data if isinstance(data, Records) else Records.of(data, needs_identities)
