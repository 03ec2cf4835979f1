"""This module reads the rows of a CSV file or a workbook as text, from the header down."""

import csv
import io
import re
import warnings
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple
from zipfile import ZipFile

from mindreid.data.formats.columns import is_header
from mindreid.errors import UserError, some_of

MOST_BYTES = 2**31

_MOST_ROWS_ABOVE_HEADER = 50
_MOST_SHEET_ROWS, _MOST_SHEET_COLUMNS = 2**20, 256
_MOST_UNPACKED = 2**30
_MERGED = re.compile(rb'mergeCell ref="([A-Z]{1,3})(\d{1,7}):\1(\d{1,7})"')
_HEADER = "no header row with the columns 'path' and 'identity'"

Rows = Iterator[tuple[int, list[str]]]


class Table(NamedTuple):
    header: list[str]
    rows: Rows  # numbered as a spreadsheet shows them
    has_decimal_commas: bool = False


def _below_header(rows: Iterable[list[str]]) -> Table | None:
    numbered = enumerate(rows, 1)
    header = next((row for _, row in islice(numbered, _MOST_ROWS_ABOVE_HEADER) if is_header(row)), None)
    return Table(header, numbered) if header else None


def csv_table(text: str, path: Path) -> Table:
    """Opens a CSV file. Reading its rows may raise csv.Error."""
    lines = io.StringIO(text, newline="")
    for delimiter in ",;\t|":
        lines.seek(0)
        if table := _below_header(csv.reader(lines, delimiter=delimiter, skipinitialspace=True)):
            return table._replace(has_decimal_commas=delimiter == ";")
    raise UserError(
        f"{path} has {_HEADER}, separated by commas, semicolons or tabs. It starts: {text.lstrip()[:60]!r}"
    )


def _shown(cell: Any) -> str:
    """The number 7 in the format 000 is the name 007."""
    if cell.value is None:
        return ""
    if isinstance(cell.value, int) and not cell.number_format.strip("0"):
        return str(cell.value).zfill(len(cell.number_format))
    return str(cell.value)


def _sheet_rows(sheet: Any) -> Iterator[list[str]]:
    sheet.reset_dimensions()  # other programs write them wrongly
    rows = islice(sheet.iter_rows(), _MOST_SHEET_ROWS)
    return ([_shown(cell) for cell in row[:_MOST_SHEET_COLUMNS]] for row in rows)


def _fill_merged(rows: dict[int, list[str]], sheet_xml: bytes) -> None:
    """A name in cells that are merged down a column belongs to each of those rows."""
    from openpyxl.utils import column_index_from_string

    filled: dict[int, int] = {}  # by column, down to which row
    ranges = (
        (column_index_from_string(c.decode()) - 1, int(a), int(b)) for c, a, b in _MERGED.findall(sheet_xml)
    )
    for column, first, last in sorted(ranges):
        if column < len(rows.get(first, ())) and first > filled.get(column, 0):
            filled[column] = last
            for row in filter(None, map(rows.get, range(first + 1, min(last, _MOST_SHEET_ROWS) + 1))):
                row += [""] * (column + 1 - len(row))
                row[column] = rows[first][column]


def _read_workbook(file: io.BufferedReader, path: Path) -> Table:
    from openpyxl import load_workbook

    archive = ZipFile(file)
    if sum(member.file_size for member in archive.infolist()) > _MOST_UNPACKED:
        raise UserError(f"{path} is over the limit of 1 GB when unpacked. Save it as 'CSV UTF-8'.")
    sheets = load_workbook(file, read_only=True, data_only=True).worksheets
    tables = {sheet: table for sheet in sheets if (table := _below_header(_sheet_rows(sheet)))}
    if not tables:
        raise UserError(f"{path} has {_HEADER} on any sheet.")
    if len(tables) > 1:
        names = some_of([sheet.title for sheet in tables], 8)
        raise UserError(f"{path} has a manifest on several sheets: {names}. Join them, or keep one.")
    ((sheet, table),) = tables.items()
    width = len(table.header)  # what stands beside the table is a note
    rows = {number: row[:width] for number, row in table.rows if any(row)}
    _fill_merged(rows, archive.read(sheet._worksheet_path))
    return Table(table.header, iter(rows.items()))


def workbook_table(path: Path) -> Table:
    with path.open("rb") as file, warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about styles and extensions
        try:
            return _read_workbook(file, path)
        except UserError:
            raise
        except Exception as error:  # openpyxl raises whatever a damaged part leads to
            raise UserError(
                f"{path} is not a readable .xlsx file: {error}. Save it as 'CSV UTF-8'."
            ) from None
