"""Excel workbooks: which sheet has the records. A record's line is its row number."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from itertools import islice
from pathlib import Path

import polars as pl

from kiosko_platform.contracts.contract import NUMBERS, TIMES, Contract
from kiosko_platform.errors import UnreadableError
from kiosko_platform.readers.chunks import LINE, Chunk, Reading, cells_of
from kiosko_platform.readers.excel.book import PLACE, TEXT, Book, Row
from kiosko_platform.readers.excel.numbers import AS_STORED
from kiosko_platform.readers.excel.workbook import open_workbook
from kiosko_platform.readers.excel.xlsx import UNCOMPUTED
from kiosko_platform.readers.header import (
    SEARCHED_LINES,
    Header,
    accept_header,
    match_header,
    positional_header,
    preamble_notes,
)
from kiosko_platform.wording import plural

_CELLS_IN_A_CHUNK = 300_000
_BEYOND = "__beyond"
_DIGIT = re.compile(r"\d")
_HEADING = re.compile(r"(?i)(?!(?:nan?|null|none)$)\w\w")
Tops = dict[str, dict[int, Row]]
"""The first rows of each sheet, by their numbers."""


def read_excel(path: Path, contract: Contract) -> Reading:
    with open_workbook(path, contract.source.encoding) as book:
        tops = _tops(book, contract)
        title, top, header = _find_header(tops, book.titles(contract.source.sheet), contract)
        above = [tops[title].get(line, []) for line in range(1, top)]
        notes = preamble_notes([row + [None] * header.named_width for row in above], header, contract)
        first = [row for line, row in tops[title].items() if line > top]
        for other in (other for other in tops if other != title and tops[other]):
            if line := _stray_record(tops[other], header, first, contract):
                way_out = "rename their sheet" if contract.source.sheet else f"set source.sheet to {title}"
                raise UnreadableError(
                    f"seems to go on in sheet {other}, from row {line}, without the header of sheet {title}. "
                    f"Move those rows to {title}. If they are something else, {way_out}."
                )
            notes.append(f"sheet {other} skipped")
        blocks = (cells.filter(cells[LINE] > top) for cells in book.cells(title, contract, header.names))
        chunks = list(_chunks((_records(cells, header) for cells in blocks if cells.height), header))
        if hidden := book.hidden_rows[title]:
            notes.append(f"{plural(hidden, 'hidden row')} read")
        return Reading(iter(chunks), header.cells, header.unknown, notes)


def data_sheet(path: Path, contract: Contract) -> tuple[str, dict[int, Row]]:
    """The title and the rows of the sheet that is read, for `write_sheet` to write again."""
    with open_workbook(path, contract.source.encoding) as book:
        title, top, header = _find_header(tops := _tops(book, contract), book.titles(contract.source.sheet), contract)
        rows = dict(book.rows(title, contract, [AS_STORED] * len(header.names)))
        return contract.source.sheet or title, rows | {top: tops[title].get(top, [])}


def sheet_titles(path: Path, contract: Contract) -> tuple[list[str], list[str]]:
    """Those of the sheets that have the contract's columns, and all."""
    with open_workbook(path, contract.source.encoding) as book:

        def has_columns(title: str) -> bool:
            with suppress(UnreadableError):
                top = islice(book.rows(title), SEARCHED_LINES)
                return any(not contract.source.header or match_header(row, contract).complete for _, row in top)
            return False

        return list(filter(has_columns, book.sheets)), list(book.sheets)


def _tops(book: Book, contract: Contract) -> Tops:
    """Beside a sheet that the contract names, only those are looked at that are named after it, as "Sales (2)" is."""
    named = book.titles(contract.source.sheet)
    titles = [title for title in book.sheets if title.casefold().startswith(tuple(map(str.casefold, named)))]
    return {title: dict(islice(book.rows(title), SEARCHED_LINES)) for title in titles}


def _find_header(tops: Tops, titles: list[str], contract: Contract) -> tuple[str, int, Header]:
    if not contract.source.header:
        filled = [title for title in titles if tops[title]] or titles[:1]
        if len(filled) > 1:
            raise UnreadableError(f"has rows on several sheets ({', '.join(filled)}). Set source.sheet to one.")
        first = next(iter(tops[filled[0]].values()), [])
        return filled[0], 0, positional_header(first, len(contract.columns), contract)
    candidates = [
        (title, line, match_header(row, contract))
        for title in titles
        for line, row in tops[title].items()
        if line <= SEARCHED_LINES
    ]
    fitting = dict.fromkeys(title for title, _, header in candidates if header.complete)
    if len(fitting) > 1:
        raise UnreadableError(f"has the columns on several sheets ({', '.join(fitting)}). Set source.sheet to one.")
    if not any(tops[title] for title in titles):
        raise UnreadableError("is empty. Have it sent again.")
    header = accept_header((header for *_, header in candidates), contract)
    return next(candidate for candidate in candidates if candidate[2] is header)


def _stray_record(rows: dict[int, Row], header: Header, records: list[Row], contract: Contract) -> int | None:
    """The first row of another sheet that could go on from these records. Notes and other tables have none."""
    kinds = {n: contract.by_name[name].type for n, name in enumerate(header.names) if name}
    figures = [n for n in kinds if kinds[n] in NUMBERS + TIMES and (not records or any(_at(r, [n]) for r in records))]
    named = sum(map(bool, header.cells))
    for line, row in rows.items():
        filled, own, found = _at(row, range(len(row))), match_header(row, contract), _at(row, figures)
        if own.complete:  # The contract has chosen between the two sheets.
            return None
        if own.matches > 2 * len(own.missing):
            return line
        if len(filled) < min(named, max(2, named / 2)) or (figures and not found):
            continue
        if found and all(map(_HEADING.match, found)) and not _DIGIT.search("".join(filled)):  # Another table's header.
            return None
        if len(filled) <= named + 1 and 2 * sum(bool(_DIGIT.search(cell)) for cell in found) >= len(found):
            return line
    return None


def _at(row: Row, places: Iterable[int]) -> list[str]:
    return [cell for n in places if n < len(row) and (cell := (row[n] or "").strip())]


def _records(cells: pl.DataFrame, header: Header) -> pl.DataFrame:
    """A row for each line that has cells, with those beyond the last named column joined into one."""
    width, lines = header.named_width, cells[LINE].unique(maintain_order=True)
    named = cells.filter(cells[PLACE] <= width)
    slots = (named[PLACE].cast(pl.Int64) - 1) * len(lines) + lines.search_sorted(named[LINE])
    order = pl.int_range(named.height, dtype=pl.UInt32, eager=True)
    text = named[TEXT].gather(order.clear(width * len(lines)).scatter(slots, order))
    records = pl.DataFrame([text.slice(n * len(lines), len(lines)).alias(header.labels[n]) for n in range(width)])
    beyond = (
        cells.filter(cells[PLACE] > width).sort(PLACE).group_by(LINE).agg(pl.col(TEXT).str.join(",").alias(_BEYOND))
    )
    beyond = lines.to_frame().join(beyond, on=LINE, how="left", maintain_order="left")
    return records.hstack([beyond[_BEYOND].fill_null(""), lines])


def _chunks(blocks: Iterator[pl.DataFrame], header: Header) -> Iterator[Chunk]:
    known = [pl.col(label) == UNCOMPUTED for label, name in zip(header.labels, header.names, strict=False) if name]
    records = list(blocks)
    for cells in pl.concat(records).iter_slices(_CELLS_IN_A_CHUNK // header.named_width) if records else ():
        if line := cells.filter(pl.any_horizontal(known))[LINE].first():
            raise UnreadableError(f"has a formula with no saved result, in row {line!s}. Open it in Excel and save it.")
        unnamed = [_BEYOND] if (cells[_BEYOND] != "").any() else []
        yield partial(cells_of, cells.rechunk(), header=header, unnamed=unnamed)
