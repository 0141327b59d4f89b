"""Copying a delivered file without some of its records. They become empty, so every other keeps its line."""

import gzip
import json
import re
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path
from typing import IO, Any, Literal

from kiosko_platform.contracts.contract import Contract
from kiosko_platform.errors import UnreadableError
from kiosko_platform.readers.header import match_header
from kiosko_platform.readers.json.arrays import elements, is_array
from kiosko_platform.readers.registry import format_of, header_of
from kiosko_platform.readers.text import TextFile, is_gzip


def is_rewritable(path: Path) -> bool:
    """Whether `scrub` keeps all else that the file holds. If not, it suits Kiosko's own copy but not the delivery.

    A workbook's copy has only the values of one sheet, and in Parquet intervals and variants become text.
    """
    if format_of(path) != "parquet":
        return format_of(path) != "excel"
    from kiosko_platform.readers.parquet_file import ParquetFile  # pyarrow is slow to import.

    with ExitStack() as files:
        try:
            return not ParquetFile(path, files).beyond_arrow
        except (UnreadableError, OSError):
            return False


def scrub(
    path: Path, out: Path, spans: Sequence[tuple[int, int | None]], contract: Contract, *others: Contract
) -> None:
    """Each span is the first line of a record to remove, and the line after its last, or None at the file's end.

    The other contracts read the file too.
    """
    lines = {line for start, end in spans for line in range(start, end or start + 1)}
    tail = min((start for start, end in spans if end is None), default=float("inf"))
    kind = format_of(path)
    with ExitStack() as files:
        if kind == "parquet":
            from kiosko_platform.readers.parquet_file import ParquetFile  # pyarrow is slow to import.

            ParquetFile(path, files).write_without(lines, out)
        elif kind == "excel":
            from kiosko_platform.readers.excel.reader import data_sheet  # openpyxl is slow to import.
            from kiosko_platform.readers.excel.writing import write_sheet

            title, rows = data_sheet(path, contract)
            kept = ([] if n in lines else rows.get(n, []) for n in range(1, max(rows) + 1))
            write_sheet(out, title, kept, keeps_numbers=True)
        else:
            _scrub_text(path, out, lambda line: line in lines or line >= tail, [contract, *others])


def _scrub_text(path: Path, out: Path, is_removed: Callable[[int], bool], readers: Sequence[Contract]) -> None:
    contract, is_json = readers[0], format_of(path) == "json_lines"
    with ExitStack() as files:
        has_array = is_json and is_array(text := TextFile(path, contract.source.encoding, files))
        write = partial(_scrub_array, text) if has_array else partial(_scrub_lines, path)
        write(out, is_removed, contract, "")
        if is_json and (keys := [key for reader in readers for key in _needed_keys(path, out, reader)]):
            write(out, is_removed, contract, json.dumps(dict.fromkeys(keys)))


def _needed_keys(path: Path, out: Path, contract: Contract) -> list[str]:
    """In JSON a key may have been only in the removed records. If the file needs it, it stays with no value."""
    with suppress(UnreadableError):
        header_of(out, contract)
        return []
    with suppress(UnreadableError):
        header = match_header(header_of(path, contract), contract)
        return [cell for cell, name in zip(header.cells, header.names, strict=True) if name]
    return []


def _scrub_array(text: TextFile, out: Path, is_removed: Callable[[int], bool], contract: Contract, stub: str) -> None:
    """A removed element becomes an empty object over as many lines. The first has the stub's keys."""
    with _open(out, "wt", contract) as target:
        for before, element, line in elements(text):
            if element and is_removed(line):
                element, stub = "{" + stub[1:-1] + " ".join(re.findall(r"\r\n?|\n", element)) + "}", ""
            target.write(before + element)


def _scrub_lines(path: Path, out: Path, is_removed: Callable[[int], bool], contract: Contract, stub: str) -> None:
    """The first removed line becomes the stub, and the others empty."""
    with _open(path, "rt", contract) as source, _open(out, "wt", contract) as target:
        previous, is_empty = "", True
        for n, line in enumerate(source, 1):
            if is_removed(n):
                ending = line[len(line.rstrip("\r\n")) :] or " "  # A file that was cut short must still look so.
                line, stub = stub + ending, ""
            if previous.endswith("\r") and line == "\n":  # Together they would be one line end.
                line = "\r\n"
            target.write(previous := line)
            is_empty = is_empty and not line.strip("\ufeff \t\r\n")
        if is_empty:  # With no bytes it would be unreadable.
            target.write("\n")


def _open(path: Path, mode: Literal["rt", "wt"], contract: Contract) -> IO[Any]:
    opener: Any = gzip.open if is_gzip(path) else open
    file: IO[Any] = opener(path, mode, encoding=contract.source.encoding, newline="")
    return file
