"""A file's column names, when there is no contract yet to find its header by."""

import csv
import json
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from itertools import islice
from pathlib import Path

import polars as pl

from kiosko_platform.authoring.draft import vocabulary as words
from kiosko_platform.contracts.sources.source import SourceConfig
from kiosko_platform.errors import UnreadableError
from kiosko_platform.readers.csv.reader import possible_separators, split_lines
from kiosko_platform.readers.csv.records import Dialect
from kiosko_platform.readers.header import SEARCHED_LINES
from kiosko_platform.readers.json.arrays import as_lines, is_array
from kiosko_platform.readers.parquet import whole_parquet_required
from kiosko_platform.readers.registry import format_of
from kiosko_platform.readers.text import TextFile

Rows = Sequence[Sequence[str | None]]

# Numbers, dates and e-mail addresses. A year may head a column.
_VALUE = re.compile(r"(?!(?:19|20)\d\d$)[-+($€£]?\d[-+\d.,:/() TZ]*|.*\w@\w.*\.\w.*")
_NO_HEADER = "If it has no header, add one, or write its contract with source.header: false and the columns in order."

Heading = dict[str, pl.DataType | None]
"""Each name, with its type where the file stores one."""


def heading_of(path: Path, source: SourceConfig) -> Heading:
    """Refuse a first line that may be a record, unless `source.header` is given."""
    kind = format_of(path)
    if kind == "parquet":
        from kiosko_platform.readers.parquet_file import ParquetFile  # pyarrow is slow to import.

        with whole_parquet_required(), ExitStack() as files:
            stored = ParquetFile(path, files)
            dtypes = stored.rows(range(len(stored.names))).collect_schema().dtypes()
            return dict(zip(stored.names, dtypes, strict=True))
    if kind == "excel":
        return _header_in(_fullest_sheet(path, source), source)
    with ExitStack() as files:
        file = TextFile(path, source.encoding, files)
        if is_array(file):
            file.replace_text(as_lines(file), files)
        block = file.lines_at(file.start, 1, None if kind == "json_lines" else 1 << 18)
    lines = [line.decode() for line in block.splitlines(keepends=True)]
    if kind == "json_lines":
        return _keys_in(lines)
    if b"\0" in block[:200].partition(b"\n")[0]:
        raise UnreadableError("is not UTF-8 text. Save it as CSV or .xlsx, or give its encoding, such as utf-16-le.")
    separators, first = possible_separators(lines, tabs=kind == "tsv")
    readings = [
        _rows(lines[first : 2 * SEARCHED_LINES], Dialect(separator, source.quoting)) for separator in separators
    ]
    return _header_in(max(readings, key=_regularity), source)


def _fullest_sheet(path: Path, source: SourceConfig) -> Rows:
    """Its first rows. The draft needn't name it, as the gate finds a sheet by its columns."""
    from kiosko_platform.readers.excel.workbook import open_workbook  # openpyxl is slow to import.

    with open_workbook(path, source.encoding) as book:
        titles = book.titles(source.sheet)
        sheets = [[row for _, row in islice(book.rows(title), 2 * SEARCHED_LINES)] for title in titles]
    return max(sheets, key=lambda rows: sum(map(_filled, rows)), default=[])


def _rows(lines: Sequence[str], dialect: Dialect) -> Rows:
    rows: list[list[str]] = []
    with suppress(csv.Error):
        rows.extend(split_lines(lines, dialect))
    return rows


def _regularity(rows: Rows) -> tuple[int, int]:
    """The right separator splits the most rows alike."""
    widths = Counter(len(row) for row in rows if len(row) > 1)
    return max(((count, width) for width, count in widths.items()), default=(0, 0))


def _filled(row: Sequence[str | None]) -> int:
    return sum(bool(cell and cell.strip()) for cell in row)


def _header_in(rows: Rows, source: SourceConfig) -> Heading:
    """The first row that is as full as a usual record. Titles above it have fewer cells."""
    fills = Counter(filter(None, map(_filled, rows)))
    if not fills:
        raise UnreadableError("is empty. Draft from a file that has rows.")
    usual = max(fills, key=lambda fill: (fills[fill], fill))
    # A data frame's export leaves the index column unnamed.
    row = next(row for row in rows if (fill := _filled(row)) and fill + (fill > 1 and not row[0]) >= usual)
    names = _names([cell.strip() for cell in row if cell and cell.strip()])
    below = [other for other in rows[rows.index(row) + 1 :] if len(other) == len(row) and other != row]
    if "header" not in source.model_fields_set and _is_like_a_record(row, below):
        fix = f"{_NO_HEADER} If that line is a header, add --header."
        raise UnreadableError(f"has a first line that looks like its other records. {fix}")
    return names


def _is_like_a_record(first: Sequence[str | None], below: Rows) -> bool:
    """Whether its cells aren't the usual words for columns, and are written like the values under them."""
    cells = {n: cell.strip() for n, cell in enumerate(first) if cell and cell.strip()}
    columns = {n: [value for row in below if (value := (row[n] or "").strip())] for n in cells}
    if any(2 * sum(bool(_VALUE.fullmatch(value)) for value in values) > len(values) for values in columns.values()):
        return False  # Text above numbers or dates is their heading.
    if any(cell in columns[n] and not cell.islower() for n, cell in cells.items()):
        return True
    headings = [cell for cell in cells.values() if words.is_a_heading(cell)]
    if not below or 2 * len(headings) >= len(cells) or any(" " not in cell for cell in headings):
        return False
    are_alike = all(_style(cell) in map(_style, columns[n]) for n, cell in cells.items() if columns[n])
    return are_alike and any(len(cell) > 2 and (" " in cell or not cell.islower()) for cell in cells.values())


def _style(text: str) -> tuple[bool, bool, bool]:
    return text.isupper(), text[0].isupper(), "_" in text


def _keys_in(lines: Sequence[str]) -> Heading:
    keys: dict[str, object] = {}
    for line in lines:
        with suppress(ValueError, RecursionError):
            if isinstance(record := json.loads(line), dict):
                keys |= record
    if not keys:
        raise UnreadableError("has no JSON object. Write an array of objects, or one to a line.")
    return _names([key for key in keys if key.strip()])


def _names(cells: Sequence[str]) -> Heading:
    """Taking a record for the header would copy its values into the contract."""
    if any(_VALUE.fullmatch(cell) for cell in cells):
        raise UnreadableError(f"has values where its header should be. {_NO_HEADER}")
    return dict.fromkeys(cells)
