"""Excel workbooks. A record's line is its row number."""

import re
import warnings
import zipfile
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from datetime import datetime, time
from functools import partial
from itertools import islice
from pathlib import Path
from typing import IO, Any

import openpyxl
import polars as pl
from openpyxl.utils.escape import unescape

from kiosko_platform.contracts.contract import MAX_COLUMNS, Contract
from kiosko_platform.errors import KioskoError, UnreadableError
from kiosko_platform.gate.formats.chunks import LINE, Chunk, Reading, cells_of, unpack_limit
from kiosko_platform.gate.formats.header import SEARCHED_LINES, Header, accept_header, match_header, preamble_notes

MAX_WORKBOOK_BYTES = 1 << 30
# A formula whose result was never saved, as programs other than spreadsheets write it, would read as an empty cell.
_NO_RESULT = re.compile(rb'<c (?![^>]*t="str")[^>]*><f[^>]*(?:/>|>[^<]*</f>)(?:<v ?/>|<v></v>)?</c>')
# openpyxl has undone some escapes already, so only those are undone here that no plain text looks like.
_ESCAPE = re.compile("_x(?:00[01][0-9A-Fa-f]|005F|FFF[EF])_")
_UNCOMPUTED = "\0uncomputed"
_LONGEST_CELL = 32_767
Rows = list[list[str | None]]


def read_excel(path: Path, contract: Contract) -> Reading:
    sheets = _read_sheets(path, contract)
    title, header, top = _find_header(sheets, contract)
    for line, row in enumerate(sheets[title][top + 1 :], top + 2):
        if _UNCOMPUTED in row and any(
            name for name, cell in zip(header.names, row, strict=False) if cell == _UNCOMPUTED
        ):
            raise UnreadableError(f"has a formula with no saved result, in row {line}. Open it in Excel and save it.")
    notes = preamble_notes(sheets[title][:top], header, contract)
    notes += [f"sheet {name} skipped" for name, rows in sheets.items() if name != title and any(map(any, rows))]
    return Reading(_chunks(sheets[title][top + 1 :], top + 2, header), header.cells, header.unknown, notes)


def data_sheet(path: Path, contract: Contract) -> tuple[str, Rows]:
    sheets = _read_sheets(path, contract)
    title, *_ = _find_header(sheets, contract)
    return title, sheets[title]


def write_sheet(path: Path, title: str, rows: Iterable[Sequence[str | None]]) -> None:
    """Every cell is typed and formatted as text, so Excel neither evaluates nor converts it."""
    book = openpyxl.Workbook()
    sheet = book.worksheets[0]
    sheet.title, sheet.freeze_panes = title, "A2"
    for line, row in enumerate(rows, 1):
        for n, text in enumerate(row, 1):
            safe = text and re.sub(r"[\x00-\x08\x0b-\x1f\ufffe\uffff]|_(?=x[0-9A-Fa-f]{4}_)", _escaped, text)
            if len(safe or "") > _LONGEST_CELL:
                raise KioskoError(f"Row {line} has a value too long for an Excel cell. Use a .csv file.")
            cell = sheet.cell(line, n, safe)
            cell.number_format, cell.data_type = "@", "s"
            sheet.column_dimensions[cell.column_letter].width = 22
    book.save(path)


def _escaped(found: re.Match[str]) -> str:
    return f"_x{ord(found[0]):04X}_"


def _read_sheets(path: Path, contract: Contract) -> dict[str, Rows]:
    return read_sheets(path, contract.source.sheet, contract.source.decimal_mark or ".")


def _find_header(sheets: dict[str, Rows], contract: Contract) -> tuple[str, Header, int]:
    headers = {name: [match_header(row, contract) for row in rows[:SEARCHED_LINES]] for name, rows in sheets.items()}
    fitting = [name for name, candidates in headers.items() if any(header.complete for header in candidates)]
    if len(fitting) > 1:
        raise UnreadableError(f"has the columns on several sheets ({', '.join(fitting)}). Set source.sheet to one.")
    if not any(any(row) for rows in sheets.values() for row in rows):
        raise UnreadableError("is empty. Have it sent again.")
    header = accept_header((header for candidates in headers.values() for header in candidates), contract)
    return fitting[0], header, headers[fitting[0]].index(header)


def _chunks(rows: Rows, line: int, header: Header) -> Iterator[Chunk]:
    width = header.named_width
    labels = [*header.labels[:width], "__beyond"]
    filled = ((n, row) for n, row in enumerate(rows, line) if any(row))
    while batch := list(islice(filled, 100_000)):
        data = [
            [*row[:width], *[None] * (width - len(row)), ",".join(filter(None, row[width:])), n] for n, row in batch
        ]
        cells = pl.DataFrame(data, schema={**dict.fromkeys(labels, pl.String), LINE: pl.UInt32}, orient="row")
        yield partial(cells_of, cells, header=header, unnamed=["__beyond"])


def read_sheets(path: Path, only: str | None = None, decimal_mark: str = ".") -> dict[str, Rows]:
    """Every cell as text. An error cell keeps its code, such as #N/A, so that it doesn't pass for missing."""
    try:
        with zipfile.ZipFile(path) as archive:
            limit = min(unpack_limit(path.stat().st_size), MAX_WORKBOOK_BYTES)
            if sum(member.file_size for member in archive.infolist()) > limit:
                raise UnreadableError(f"unpacks to more than its limit of {limit >> 20:,} MiB. Send it as CSV.")
            parts = [name for name in archive.namelist() if name.startswith("xl/worksheets/")]
            uncomputed = any(_NO_RESULT.search(archive.read(name)) for name in parts)
        with (
            warnings.catch_warnings(action="ignore"),
            path.open("rb") as file,
            closing(openpyxl.load_workbook(file, read_only=True, data_only=True, keep_links=False)) as book,
        ):
            sheets = [sheet for sheet in book.worksheets if only is None or sheet.title.casefold() == only.casefold()]
            if not sheets:
                raise UnreadableError(f"has no sheet {only}. Set source.sheet to one of {', '.join(book.sheetnames)}.")
            found = {sheet.title: list(_rows(sheet, decimal_mark)) for sheet in sheets}
            if uncomputed:
                _mark_uncomputed(file, found)
            return found
    except (KioskoError, MemoryError):
        raise
    except Exception:  # openpyxl has no error class of its own for a damaged workbook.
        raise UnreadableError("is not a whole .xlsx workbook. Save it again as .xlsx, with no password.") from None


def _mark_uncomputed(file: IO[bytes], sheets: dict[str, Rows]) -> None:
    with closing(openpyxl.load_workbook(file, read_only=True, keep_links=False)) as book:
        for title, rows in sheets.items():
            sheet: Any = book[title]
            sheet.reset_dimensions()
            for row, cells in zip(rows, sheet.iter_rows(), strict=True):
                for n, cell in enumerate(cells[: len(row)]):
                    if cell.data_type == "f" and row[n] is None:
                        row[n] = _UNCOMPUTED


def _rows(sheet: Any, decimal_mark: str) -> Iterator[list[str | None]]:
    sheet.reset_dimensions()  # Some tools record too small a size, which would hide rows.
    for row in sheet.iter_rows():
        if any(cell.value is not None for cell in row[MAX_COLUMNS:]):
            raise UnreadableError(f"has more than the limit of {MAX_COLUMNS:,} columns. Send only those needed.")
        yield [_text(cell, decimal_mark) for cell in row[:MAX_COLUMNS]]


def _text(cell: Any, decimal_mark: str) -> str | None:
    value = cell.value
    if value is None or isinstance(value, str):
        return value and _ESCAPE.sub(lambda code: unescape(code[0]), value)
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, datetime):
        return value.date().isoformat() if value.time() == time() else value.isoformat()
    if not isinstance(value, int | float):
        return str(value)
    if isinstance(value, int):  # A format of zeros alone is how Excel keeps the zeros of a zip code.
        return str(value).zfill(len(cell.number_format) if re.fullmatch("0+", cell.number_format) else 0)
    # Excel shows, and people type, 15 digits. Those beyond are left over from binary arithmetic.
    return f"{value:.15g}".replace(".", decimal_mark)
