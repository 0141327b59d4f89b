"""Choosing the reader, by the file's extension."""

from collections.abc import Iterator
from contextlib import ExitStack, suppress
from functools import partial
from pathlib import Path

import polars as pl

from kiosko_platform.checksum import sha256_of
from kiosko_platform.contracts.contract import Contract
from kiosko_platform.errors import UnreadableError
from kiosko_platform.readers.chunks import Reading
from kiosko_platform.readers.csv.reader import read_csv
from kiosko_platform.readers.parquet import read_frame, read_parquet
from kiosko_platform.readers.text import XLS_SIGNATURES, ZIP_SIGNATURE, TextFile, is_gzip, is_markup
from kiosko_platform.readers.whole_file import settled

Content = Path | pl.DataFrame | pl.LazyFrame

_FORMATS = {".xlsx": "excel", ".xlsm": "excel", ".parquet": "parquet", ".pq": "parquet"}
_FORMATS |= dict.fromkeys((".jsonl", ".ndjson", ".json"), "json_lines") | {".tsv": "tsv", ".tab": "tsv"}
_UNSUPPORTED = (".xlsb", ".ods", ".numbers", ".zip", ".pdf")


def format_of(path: Path) -> str:
    """The extension says which. Only `.xls` doesn't, as shops give it to delimited text too."""
    if path.suffix.lower() == ".xls":
        start = ZIP_SIGNATURE
        with suppress(OSError), path.open("rb") as file:
            start = file.read(1024)
        return "excel" if start.startswith((*XLS_SIGNATURES, ZIP_SIGNATURE)) or is_markup(start) else "tsv"
    return _FORMATS.get((path.with_suffix("") if is_gzip(path) else path).suffix.lower(), "csv")


def open_content(content: Content, contract: Contract, files: ExitStack) -> Reading:
    """Open a file or frame. Its chunks can be read until `files` is closed."""
    content = content if isinstance(content, Path) else content.lazy().collect()
    return settled(partial(_open, content), contract, files)


def _open(content: Content, contract: Contract, files: ExitStack) -> Reading:
    if not isinstance(content, Path):
        return read_frame(content.lazy(), contract)
    kind = format_of(content)
    try:
        if content.suffix.lower() in _UNSUPPORTED:
            raise UnreadableError("is in a format that Kiosko doesn't read. Save it as CSV or .xlsx.")
        if content.stat().st_size == 0:
            raise UnreadableError("is empty. Have it sent again.")
        if kind == "excel":
            from kiosko_platform.readers.excel.reader import read_excel  # openpyxl is slow to import.

            return read_excel(content, contract)
        if kind == "parquet":
            return read_parquet(content, contract, files)
        text = TextFile(content, contract.source.encoding, files)
    except (FileNotFoundError, IsADirectoryError, PermissionError) as error:
        raise UnreadableError(f"can't be opened ({error.strerror}). Check its path and permissions.") from None
    if kind == "json_lines":
        from kiosko_platform.readers.json.lines import read_json

        return read_json(text, contract, files)
    return read_csv(text, contract, tabs=kind == "tsv")


def read_text(content: Content, contract: Contract, as_delivered: bool = False) -> Iterator[pl.DataFrame]:
    """All records, a chunk at a time, as `typed` takes them. `as_delivered` leaves out what `whole_file` adds."""
    with ExitStack() as files:
        for chunk in (_open if as_delivered else open_content)(content, contract, files).chunks:
            yield chunk(list(contract.by_name)).text


def header_of(content: Content, contract: Contract) -> list[str]:
    with ExitStack() as files:
        reading = open_content(content, contract, files)
        for _ in () if reading.header else reading.chunks:  # JSON Lines shows its keys only as it is read.
            pass
        return reading.header


_sheets: dict[tuple[str, str], tuple[list[str], list[str]]] = {}


def fitting_sheets(path: Path, contract: Contract) -> tuple[list[str], list[str]]:
    """A workbook's sheets that have the contract's columns, and all its sheets. An erasure asks several times."""
    if format_of(path) != "excel":
        return [], []
    from kiosko_platform.readers.excel.reader import sheet_titles  # openpyxl is slow to import.

    try:
        if (asked := (sha256_of(path), contract.rules_version)) not in _sheets:
            _sheets[asked] = sheet_titles(path, contract)
    except OSError as error:
        raise UnreadableError(f"can't be opened ({error.strerror}). Check its path and permissions.") from None
    return _sheets[asked]
