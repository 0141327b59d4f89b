"""Writing a workbook of one sheet."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

import openpyxl

from kiosko_platform.errors import KioskoError
from kiosko_platform.readers.excel.numbers import AS_STORED

_LONGEST_CELL = 32_767
_UNSAFE = re.compile(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}(?:[_\x00-\x08\x0b-\x1f\ufffe\uffff]))")


def write_sheet(path: Path, title: str, rows: Iterable[Sequence[str | None]], keeps_numbers: bool = False) -> None:
    """A cell is typed and formatted as text, so Excel neither evaluates nor converts it, unless it is `AS_STORED`."""
    book = openpyxl.Workbook()
    sheet = book.worksheets[0]
    sheet.title, sheet.freeze_panes = title, "A2"
    for line, row in enumerate(rows, 1):
        for n, text in enumerate(row, 1):
            if keeps_numbers and text and AS_STORED in text:
                cell = sheet.cell(line, n, text.rpartition(AS_STORED)[2])
                cell.number_format, cell.data_type = text.rpartition(AS_STORED)[0], "n"
                continue
            safe = text and _UNSAFE.sub(lambda found: f"_x{ord(found[0]):04X}_", text)
            if len(safe or "") > _LONGEST_CELL:
                raise KioskoError(f"Row {line} has a value too long for an Excel cell. Use a .csv file.")
            cell = sheet.cell(line, n, safe)
            cell.number_format, cell.data_type = "@", "s"
            sheet.column_dimensions[cell.column_letter].width = 22
    book.save(path)
