"""Results as a table for a spreadsheet. The manifest reader reads it back."""

import csv
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

from mindreid.data.formats.manifest import as_text
from mindreid.errors import UserError, printable
from mindreid.outputs import OutputKind, head_of

Row = Mapping[str, Any]

_ENCODING = "utf-8-sig"  # Excel needs the byte-order mark
_BOX = ("x", "y", "w", "h")
_IF_KNOWN = ("camera", "sequence", "modality", *_BOX)
_MOST_SHEET_ROWS = 2**20 - 1


def _cell(value: Any) -> str | float:
    if value is None:
        return ""
    value = value.item() if hasattr(value, "item") else value
    return round(value, 4) if isinstance(value, int | float) else as_text(str(value))


class ResultTable:
    """A CSV file, or a workbook if its name ends in .xlsx, where Excel also keeps the zeros of 007.

    Once a spreadsheet has saved the file, it holds the user's work, and is no longer replaced.
    """

    def __init__(self, command: str, columns: Sequence[str]) -> None:
        self._columns, self._mark = list(columns), f"mindreid {command}"
        self.kind = OutputKind(f"an unedited table from `{self._mark}`", self._recognises)

    def _recognises(self, path: Path) -> bool:
        head = head_of(path)
        if head.startswith(b"PK"):
            try:
                with ZipFile(path) as archive:
                    return archive.comment == self._mark.encode()
            except BadZipFile:
                return False
        # A spreadsheet ends its lines with \r\n, or leaves out the byte-order mark.
        header, ours = head.partition(b"\n")[0], ",".join(self._columns).encode(_ENCODING)
        others = header[len(ours) :].decode("ascii", "replace").split(",")
        return header.startswith(ours) and set(others) <= {"", *_IF_KNOWN}

    def write(self, path: Path, rows: Iterable[Row]) -> None:
        """A row's `camera`, `sequence`, `modality` and `box` get columns too, if any row has them."""
        flat = [{**row, **dict(zip(_BOX, row.get("box") or (), strict=False))} for row in rows]
        known = (name for name in _IF_KNOWN if any(row.get(name) not in (None, "") for row in flat))
        header = list(dict.fromkeys([*self._columns, *known]))
        cells = ([_cell(row.get(name)) for name in header] for row in flat)
        with self.kind.writing(path) as draft:
            if path.suffix.lower() != ".xlsx":
                with draft.open("w", newline="", encoding=_ENCODING, errors="surrogateescape") as file:
                    file.write(",".join(header) + "\n")
                    csv.writer(file, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n").writerows(cells)
            elif len(flat) > _MOST_SHEET_ROWS:
                raise UserError(f"A workbook cannot hold {len(flat):,} rows. Name a .csv file.")
            else:
                self._write_workbook(draft, header, cells)

    def _write_workbook(self, path: Path, header: list[str], rows: Iterable[list[str | float]]) -> None:
        from openpyxl import Workbook
        from openpyxl.cell import WriteOnlyCell

        def text(value: str) -> Any:
            cell = WriteOnlyCell(
                sheet, value if value.replace("\u3000", " ").isprintable() else printable(value)
            )
            cell.data_type, cell.number_format = "s", "@"
            return cell

        book = Workbook(write_only=True)
        sheet = book.create_sheet(self._mark)
        sheet.append(header)
        for row in rows:
            sheet.append([text(value) if isinstance(value, str) else value for value in row])
        book.save(path)
        with ZipFile(path, "a") as archive:
            archive.comment = self._mark.encode()  # a spreadsheet drops it when it saves
