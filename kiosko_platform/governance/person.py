"""Where one person's rows are, and which rows of other datasets refer to them."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from pathlib import Path

import polars as pl

from kiosko_platform.contracts.contract import split_path
from kiosko_platform.contracts.file_pattern import day_of, matches
from kiosko_platform.contracts.project import Project
from kiosko_platform.contracts.sql_lineage import Ref
from kiosko_platform.errors import UnreadableError
from kiosko_platform.gate.formats.chunks import LINE, RECORD
from kiosko_platform.gate.formats.opening import format_of
from kiosko_platform.gate.split import FILE
from kiosko_platform.gate.values import read_values
from kiosko_platform.governance.standing import standings
from kiosko_platform.warehouse.corrections import Correction, corrections
from kiosko_platform.warehouse.days import judged_path, records
from kiosko_platform.warehouse.landing import landed_files
from kiosko_platform.warehouse.store import Store, part_name
from kiosko_platform.warehouse.tables import own_stamps, part_path, scan
from kiosko_platform.warehouse.tombstones import Finder


@dataclass(frozen=True)
class Found:
    place: str
    rows: int | None
    """None where the place couldn't be searched."""
    note: str = ""
    """Why Kiosko can't remove them, or for referring rows, their keys."""


def delivered(store: Store, finder: Finder) -> Iterator[tuple[str, Path, date | None]]:
    """Every file that fits the dataset's pattern, whether or not it has been judged."""
    pattern = finder.contract.source.files
    for name, path in landed_files(store) if pattern else ():
        if pattern and matches(pattern, name):
            yield name, path, day_of(pattern, name)


def in_quarantine(finder: Finder, held: pl.DataFrame) -> pl.Series:
    found = finder.in_text(held)
    for (file,), own in held.filter(pl.col(RECORD).is_not_null()).group_by(FILE):
        found |= (held[FILE] == file) & held[LINE].is_in(finder.in_malformed(own)[LINE].implode())
    return found


def in_correction(finder: Finder, correction: Correction) -> bool:
    schema = dict.fromkeys([*finder.contract.by_name, RECORD], pl.String)
    rows = pl.DataFrame([correction.place.delivered, correction.values], schema=schema)
    return bool(in_quarantine(finder, rows.with_columns(pl.lit("").alias(FILE), pl.lit(1).alias(LINE))).any())


def search(store: Store, finder: Finder) -> list[Found]:
    """The dataset's own places that hold the person."""
    contract, found = finder.contract, []
    name = contract.dataset
    copies = list(store.path("raw", name).glob("*/*"))
    for path in [*(path for _, path, _ in delivered(store, finder)), *sorted(copies)]:
        try:
            rows, note = len(finder.spans_in(path)), ""
            if format_of(path) == "excel" and path not in copies:
                note = "rewriting a workbook would lose its formulas and formats: remove the rows by hand"
            found.append(Found(store.label(path), rows, note))
        except UnreadableError as error:
            found.append(Found(store.label(path), None, f"couldn't be searched, as it {error}"))
    for day in own_stamps(store, store.project.tables[name]):
        found.append(Found(store.label(path := part_path(store, name, day)), count_in(finder, path)))
    for day, record in records(store, name).items():
        if (
            accepted := judged_path(store, name, day, record.latest.accepted)
        ).exists() and record.latest != record.standing:
            found.append(Found(f"rejected rows of {part_name(day)}", count_in(finder, accepted)))
        held = scan(judged_path(store, name, day, record.latest.quarantine)).collect()
        found.append(Found(f"quarantine of {part_name(day)}", int(in_quarantine(finder, held).sum())))
        found.append(
            Found(
                f"corrections of {part_name(day)}", sum(in_correction(finder, c) for c in corrections(store, name, day))
            )
        )
    return [place for place in found if place.rows != 0]


def count_in(finder: Finder, path: Path) -> int:
    rows = scan(path)
    if not set(finder.tokens) <= set(rows.collect_schema()):
        return 0
    return int(rows.select(finder.in_values().sum()).collect().item())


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
    own = scan(*(part_path(store, dataset, day) for day in parts)).filter(finder.in_values()).collect()
    for name, contract in project.contracts.items():
        shields = standings(store).tables[name].shields
        key = next((key for key in contract.keys if not any(shields[column].guarded for column in key)), ())
        for column in (column for column in contract.columns if column.references):
            roots = _copied_from(project, Ref(*split_path(column.references or "")))
            values = [read_values(own[root.column], column) for root in roots if root.table == dataset]
            for day in own_stamps(store, project.tables[name]) if values else ():
                rows = scan(part_path(store, name, day)).filter(pl.col(column.name).is_in(pl.concat(values).implode()))
                if count := rows.select(pl.len()).collect().item():
                    keys = (
                        ["/".join(map(str, row)) for row in rows.select(key).head(20).collect().rows()] if key else []
                    )
                    yield Found(
                        f"{name}.{column.name} of {part_name(day)}",
                        count,
                        ", ".join(keys) + " ..." * (count > 20 and bool(key)),
                    )
