"""Apply corrections to a delivery: find the line that each belongs to, and the cells that replace the record's."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import polars as pl

from kiosko_platform.contracts.contract import Contract
from kiosko_platform.gate.inputs import ACTION, WAIVED_CHECKS
from kiosko_platform.readers.chunks import FAULT, LINE, RECORD
from kiosko_platform.readers.registry import read_text
from kiosko_platform.record.contracts import StoredContract
from kiosko_platform.record.corrections import Correction, RecordLocator, Row


def by_name(cells: Row, contract: StoredContract) -> Row:
    """Stored cells, which go by column id, under the contract's names. Columns that it lacks are left out."""
    aliased = {name: text for each, text in cells.items() if (name := contract.name_of(each))}
    own = {contract.names[each]: text for each, text in cells.items() if each in contract.names}
    return aliased | own | ({RECORD: cells[RECORD]} if RECORD in cells else {})


def by_id(cells: Row, contract: StoredContract) -> Row:
    return {contract.column_ids.get(name, name): text for name, text in cells.items()}


def locators_of(path: Path, contract: StoredContract, lines: Sequence[int]) -> dict[int, RecordLocator]:
    names, asked = [*contract.column_ids, RECORD], pl.col(LINE).is_in(lines)
    wanted, texts = [], []
    for number, text in enumerate(read_text(path, contract.contract, as_delivered=True)):
        wanted.append(text.filter(asked).select(names))
        texts = [] if number else [text]  # A file of one chunk is read once.
    twins = _twins(texts or read_text(path, contract.contract, as_delivered=True), pl.concat(wanted)).filter(asked)
    return {
        row[LINE]: RecordLocator(
            delivered=by_id({name: row[name] for name in names}, contract),
            occurrence=row["__occurrence"],
            of=row["__of"],
            sheet=contract.contract.source.sheet,
        )
        for row in twins.iter_rows(named=True)
    }


def _twins(texts: Iterable[pl.DataFrame], wanted: pl.DataFrame) -> pl.DataFrame:
    """Every record of a file that has the text of a wanted one, numbered among those that share it."""
    names = wanted.columns
    found = (text.join(wanted, on=names, how="semi", nulls_equal=True) for text in texts)
    rows = pl.concat(
        [wanted.clear().with_columns(pl.lit(0, pl.UInt32).alias(LINE)), *(f.select(*names, LINE) for f in found)]
    )
    return rows.sort(LINE).with_columns(__occurrence=pl.int_range(pl.len()).over(names), __of=pl.len().over(names))


def corrections_by_line(
    stored: Sequence[Correction], contract: StoredContract, file: str, sha256: str, path: Path
) -> dict[int, Correction]:
    """The correction in force for each line of a delivery.

    One that was made on an earlier content of the file, or on another sheet, follows its record, provided that this one
    has that record unchanged, and just as often.
    """
    own = [correction for correction in stored if correction.file == file or correction.sha256 == sha256]
    source = contract.contract.source
    lines = {
        n: c.line for n, c in enumerate(own) if c.sha256 == sha256 and not source.names_another_sheet(c.place.sheet)
    }
    # Each is matched on the columns that its record had when it was made.
    moved: dict[tuple[str, ...], dict[int, Row]] = {}
    for n in (n for n in range(len(own)) if n not in lines):
        cells = by_name(own[n].place.delivered, contract)
        moved.setdefault(tuple(name for name in (*contract.column_ids, RECORD) if name in cells), {})[n] = cells
    for names, records in moved.items():
        wanted = pl.DataFrame(list(records.values()), schema=dict.fromkeys(names, pl.String))
        twins = _twins(read_text(path, contract.contract, as_delivered=True), wanted)
        found = {row[:-1]: row[-1] for row in twins.select(*names, "__occurrence", "__of", LINE).rows()}
        for n, cells in records.items():
            key = (*(cells[name] for name in names), own[n].place.occurrence, own[n].place.of)
            if key in found:
                lines[n] = found[key]
    return {lines[n]: own[n] for n in sorted(lines)}


def corrected_cells(by_line: Mapping[int, Correction], contract: StoredContract, path: Path) -> pl.DataFrame | None:
    """`_line`, `_action` and the text of each corrected record. A column that was added later is as delivered."""
    if not by_line:
        return None
    cells = {line: by_name(correction.values, contract) for line, correction in by_line.items()}
    incomplete = [line for line, own in cells.items() if len(own) < len(contract.column_ids)]
    delivered = _well_formed_records(path, contract.contract, incomplete) if incomplete else {}
    rows = [
        {**delivered.get(line, {}), **cells[line], LINE: line, ACTION: each.action, WAIVED_CHECKS: each.waived}
        for line, each in by_line.items()
    ]
    about = {LINE: pl.UInt32(), ACTION: pl.String(), WAIVED_CHECKS: pl.List(pl.String)}
    return pl.DataFrame(rows, {**about, **dict.fromkeys(contract.column_ids, pl.String())})


def _well_formed_records(path: Path, contract: Contract, lines: Sequence[int]) -> dict[int, Row]:
    wanted = pl.col(LINE).is_in(lines) & pl.col(FAULT).is_null()
    return {
        row[LINE]: row
        for text in read_text(path, contract, as_delivered=True)
        for row in text.filter(wanted).iter_rows(named=True)
    }
