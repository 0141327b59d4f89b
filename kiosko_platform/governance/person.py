"""Where one person's rows are, and which rows of other datasets refer to them."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from itertools import compress
from pathlib import Path

import polars as pl

from kiosko_platform.contracts.contract import Contract, split_path
from kiosko_platform.contracts.file_pattern import day_of, matches
from kiosko_platform.contracts.project import Project
from kiosko_platform.contracts.sql_lineage import Ref
from kiosko_platform.errors import UnreadableError
from kiosko_platform.gate.arrival import MANIFEST_SUFFIX
from kiosko_platform.gate.formats.chunks import FILE, LINE, RECORD
from kiosko_platform.gate.formats.opening import format_of
from kiosko_platform.gate.values import read_values
from kiosko_platform.governance.clearance import clearances
from kiosko_platform.warehouse.corrections import Correction, corrections
from kiosko_platform.warehouse.days import Edition, judged_path, records
from kiosko_platform.warehouse.finder import Finder
from kiosko_platform.warehouse.landing import landed_files
from kiosko_platform.warehouse.store import Store, part_name
from kiosko_platform.warehouse.tables import own_stamps, part_path, scan

_MOST_KEYS = 20


@dataclass(frozen=True)
class Found:
    place: str
    rows: int | None
    """None where the place couldn't be searched."""
    note: str = ""
    """Why Kiosko can't remove them, or for referring rows, their keys."""


def delivered(store: Store, contract: Contract) -> Iterator[tuple[str, Path, date | None]]:
    """Every file that fits the dataset's pattern, whether or not it has been judged."""
    pattern = contract.source.files
    for name, path in landed_files(store) if pattern else ():
        if pattern and matches(pattern, name):
            yield name, path, day_of(pattern, name)


def in_quarantine(finder: Finder, held: pl.DataFrame, edition: Edition | None) -> pl.Series:
    found = finder.in_text(held) & held[RECORD].is_null()
    headers = {file.name: file.header for file in edition.files} if edition else {}
    for (file,), malformed in held.filter(pl.col(RECORD).is_not_null()).group_by(FILE):
        lines = finder.in_malformed(malformed, headers.get(file, list(finder.contract.by_name)))[LINE]
        found |= (held[FILE] == file) & held[LINE].is_in(lines.implode())
    return found


def in_corrections(finder: Finder, stored: Sequence[Correction], edition: Edition | None) -> list[Correction]:
    """Those that hold the person, as delivered or as corrected."""
    schema = dict.fromkeys([*finder.contract.by_name, RECORD, FILE], pl.String)
    texts = [text | {FILE: each.file} for each in stored for text in (each.place.delivered, each.values)]
    lines = pl.col(RECORD).str.count_matches("[\r\n]").fill_null(0) + 1
    rows = pl.DataFrame(texts, schema=schema).with_columns((lines.cum_sum() - lines).alias(LINE))
    found = in_quarantine(finder, rows, edition)
    return list(compress(stored, found.gather_every(2) | found.gather_every(2, offset=1)))


def search(store: Store, finder: Finder) -> list[Found]:
    """The dataset's own places that hold the person."""
    places = (*_in_files(store, finder), *_in_strays(store, finder), *_in_warehouse(store, finder))
    return [place for place in places if place.rows != 0]


def _in_files(store: Store, finder: Finder) -> Iterator[Found]:
    copies = sorted(store.path("raw", finder.contract.dataset).glob("*/*"))
    for path in [*(path for _, path, _ in delivered(store, finder.contract)), *copies]:
        try:
            by_hand = format_of(path) == "excel" and path not in copies
            note = "rewriting a workbook would lose its formulas and formats: remove the rows by hand"
            yield Found(store.label(path), len(finder.spans_in(path)), note if by_hand else "")
        except UnreadableError as error:
            yield Found(store.label(path), None, f"couldn't be searched, as it {str(error).rstrip('.')}")


def _in_strays(store: Store, finder: Finder) -> Iterator[Found]:
    """Backups, unfinished transfers and misnamed files that read as this dataset. They aren't Kiosko's to rewrite."""
    taken = {path for contract in store.project.contracts.values() for _, path, _ in delivered(store, contract)}
    for folder in (store.path("landing"), store.disk.data / "intruders"):
        for path in sorted(set(folder.rglob("*")) - taken):
            if path.is_file() and not path.name.endswith(MANIFEST_SUFFIX):
                with suppress(UnreadableError):
                    note = "it fits no contract's source.files: delete it, or remove the rows by hand"
                    yield Found(store.label(path), len(finder.spans_in(path)), note)


def _in_warehouse(store: Store, finder: Finder) -> Iterator[Found]:
    name = finder.contract.dataset
    for day in own_stamps(store, store.project.tables[name]):
        yield Found(store.label(path := part_path(store, name, day)), count_in(finder, path))
    for day, record in records(store, name).items():
        part, latest = part_name(day), record.latest
        if latest != record.standing:
            yield Found(f"rejected rows of {part}", count_in(finder, judged_path(store, name, day, latest.accepted)))
        held = scan(judged_path(store, name, day, latest.quarantine)).collect()
        yield Found(f"quarantine of {part}", int(in_quarantine(finder, held, latest).sum()))
        yield Found(f"corrections of {part}", len(in_corrections(finder, corrections(store, name, day), latest)))


def count_in(finder: Finder, path: Path) -> int:
    if not path.exists():
        return 0
    rows = scan(path)
    return int(rows.filter(finder.in_values(rows.collect_schema())).select(pl.len()).collect().item())


def _copied_from(project: Project, ref: Ref) -> set[Ref]:
    table = project.tables[ref.table]
    if table.contract or not (column := table.columns.get(ref.column)) or not column.copied:
        return {ref}
    return {root for source in column.sources for root in _copied_from(project, source)}


def referring(store: Store, finder: Finder) -> Iterator[Found]:
    """Published rows of other datasets whose `references` lead to the person's rows."""
    project, dataset = store.project, finder.contract.dataset
    if not (parts := own_stamps(store, project.tables[dataset])):
        return
    rows = scan(*(part_path(store, dataset, day) for day in parts))
    own = rows.filter(finder.in_values(rows.collect_schema())).collect()
    for contract in project.contracts.values():
        for column in (column for column in contract.columns if column.references):
            roots = _copied_from(project, Ref(*split_path(column.references or "")))
            if values := [read_values(own[root.column], column) for root in roots if root.table == dataset]:
                yield from _rows_with(store, contract, column.name, pl.concat(values))


def _rows_with(store: Store, contract: Contract, column: str, values: pl.Series) -> Iterator[Found]:
    name = contract.dataset
    shields = clearances(store).tables[name].shields
    key = next((key for key in contract.keys if not any(shields[part].guarded for part in key)), ())
    for day in own_stamps(store, store.project.tables[name]):
        rows = scan(part_path(store, name, day)).filter(pl.col(column).is_in(values.implode())).collect()
        keys = ["/".join(map(str, row)) for row in rows.select(key).head(_MOST_KEYS).rows()] if key else []
        if rows.height:
            shown = ", ".join(keys) + " ..." * (0 < len(keys) < rows.height)
            yield Found(f"{name}.{column} of {part_name(day)}", rows.height, shown)
