"""The way back for quarantined rows: out to a sheet, and in again as corrections."""

import re
import tempfile
from collections.abc import Callable, Container, Iterator, Mapping, Sequence
from datetime import UTC, date, datetime
from itertools import compress, count
from pathlib import Path
from typing import Any, cast, get_args

import polars as pl

from kiosko_platform.contracts.contract import NUMBERS, TIMES, Column, Contract
from kiosko_platform.contracts.sources.source import SourceConfig
from kiosko_platform.errors import KioskoError, UnreadableError
from kiosko_platform.gate.inputs import ACTION
from kiosko_platform.gate.quarantine import FAILED_CHECKS, REASONS
from kiosko_platform.ingest.correcting import by_id, by_name, locators_of
from kiosko_platform.ingest.intake.erasure_matcher import matcher_for
from kiosko_platform.ingest.intake.receive import store_copy, stored_copy
from kiosko_platform.operations.quarantine import ROW_ID, quarantined
from kiosko_platform.pipeline.opening import apply_contracts
from kiosko_platform.readers.casting.numbers import may_be_thousands
from kiosko_platform.readers.casting.values import typed
from kiosko_platform.readers.chunks import FAULT, FILE, LINE, RECORD, Cells
from kiosko_platform.readers.header import match_header
from kiosko_platform.readers.registry import format_of, read_text
from kiosko_platform.record.corrections import (
    Action,
    Correction,
    Row,
    corrections,
    day_in_row_id,
    lines_in_row_ids,
    row_id,
    save_corrections,
)
from kiosko_platform.record.days import record_of, records
from kiosko_platform.record.partition import Partition
from kiosko_platform.reports.spreadsheet import inert
from kiosko_platform.sources.source import Fetched
from kiosko_platform.storage.access import current_account
from kiosko_platform.storage.workspace import Workspace, partition_name

_WHERE = "__where"
_MONTH = r"(?:jan|ene|f[eé][bv]|m[aä]r|a[pbv]r|ma[yi]|ju[nil]|a[ugo][goû]|se[pt]|o[cku]t|nov|d[eéi][cz])\pL*\.?"
_NOT_KEPT_AS_TEXT = (
    rf"(?i)^\s*(?:[0-9]+[-/. ]*{_MONTH}[-/., 0-9]*|{_MONTH}[-/., ]*[0-9][-/., 0-9]*|[0-9]{{1,2}}[:0-9]* [ap]m?"
    r"|true|false|wahr|falsch|verdadero|verdadeiro|falso|vrai|faux)\s*$"
)
"""Text that a spreadsheet takes for a date, a time or a boolean, as the code MAR10."""


def export(workspace: Workspace, dataset: str, day: date | None, out: Path) -> tuple[int, Path | None]:
    """How many rows were written, and where the file went that had this name before."""
    contract = workspace.project.contract(dataset)
    if day and not contract.daily:
        raise KioskoError(f"{dataset} has no days. Leave out --day.")
    if contract.daily and not day:
        days = [str(each) for each, record in records(workspace, dataset).items() if record.verdict.quarantined]
        latest = f"The latest with quarantined rows: {', '.join(days[-5:])}." if days else "None has quarantined rows."
        raise KioskoError(f"{dataset} is daily. Say which day with --day. {latest}")
    _check_destination(workspace, out)
    held = quarantined(workspace, contract, day, record_of(workspace, dataset, day))
    own = [
        pl.lit(None, pl.String).alias(ACTION),
        pl.col(REASONS).list.join("; "),
        ROW_ID,
        FILE,
        pl.col(LINE).cast(pl.String),
    ]
    sheet = held.select(*contract.by_name, *own, *([RECORD] if held[RECORD].null_count() < held.height else []))
    workspace.audit(
        "export",
        f"{dataset}_quarantine/{partition_name(day)}",
        workspace.project.tables[dataset].path,
        rows=sheet.height,
    )
    with tempfile.TemporaryDirectory(dir=out.parent, prefix=".writing-") as folder:
        if format_of(out) == "excel":
            from kiosko_platform.readers.excel.writing import write_sheet  # openpyxl is slow to import.

            write_sheet(Path(folder, out.name), "quarantine", [sheet.columns, *sheet.iter_rows()])
        else:
            cells = [inert(pl.col(name), _would_be_converted(name, contract)).alias(name) for name in sheet.columns]
            sheet.select(cells).write_csv(Path(folder, out.name), include_bom=True)
        Path(folder, out.name).chmod(0o600)
        earlier = _set_aside(out)
        Path(folder, out.name).replace(out)
    return sheet.height, earlier


def _set_aside(out: Path) -> Path | None:
    """An earlier sheet may hold someone's edits, so it is never overwritten."""
    if not out.exists():
        return None
    names = (out.with_name(f"{out.stem}.earlier-{n}{out.suffix}") for n in count(1))
    return out.rename(next(name for name in names if not name.exists()))


def _check_destination(workspace: Workspace, out: Path) -> None:
    barred = [workspace.path("landing").resolve(), workspace.path("serving").resolve()]
    if out.suffix.lower() not in (".csv", ".xlsx") or any(map(out.resolve().is_relative_to, barred)):
        raise KioskoError("--out must be a .csv or .xlsx file outside data/landing and data/serving.")
    if not out.parent.is_dir():
        raise KioskoError(f"There is no folder {out.parent}. Make it, or pick another --out.")


def _would_be_converted(name: str, contract: Contract) -> pl.Expr:
    """Cells that a spreadsheet would save as something else: 007, long ids, dates, sums, and the apostrophe."""
    text, column = pl.col(name), contract.by_name.get(name)
    number = r"^-?(?:0|[1-9][0-9]{0,10})" + (r"(?:[.,][0-9]{1,4})?$" if column and column.type in NUMBERS else "$")
    convertible = text.str.contains(r"^\s*[-+]|^[\s0-9.,:/()%$-]*[0-9][\s0-9.,:/()%$-]*(?:[eE][-+]?[0-9]+)?$")
    # In one language or another it would save 12.500 as 12.5, and may take 15 ago 2026 for a date.
    local = may_be_thousands(text) | (text.str.contains(r"\pL{2}") & bool(column and column.type in TIMES))
    local |= text.str.contains(_NOT_KEPT_AS_TEXT) & bool(column and column.is_text)
    return text.str.starts_with("'") | local | (convertible & ~text.str.contains(number))


def _sheet_rows(contract: Contract, path: Path) -> Iterator[dict[str, Any]]:
    names = [*contract.by_name, ACTION, ROW_ID]
    # A header that is no column's exact name goes to the last column that it folds to, so these keep `_line` from
    # being taken for a contract's `line`. They have a second underscore, as the reader adds a `_line` of its own.
    unread = [f"_{name}" for name in (REASONS, FILE, LINE, RECORD)]
    # A column's type says how a number or a date in an Excel cell is written as text.
    kinds = {c.name: c.model_dump(include={"type", "unit", "format"}) for c in contract.columns}
    columns = tuple(
        Column.model_validate({"name": name, "type": "string", "optional": name in unread} | kinds.get(name, {}))
        for name in names + unread
    )
    sheet = Contract.model_construct(
        dataset="sheet",
        owner="",
        columns=columns,
        source=SourceConfig(decimal_mark=contract.source.mark, quoting="standard"),
    )
    try:
        for text in read_text(path, sheet, as_delivered=True):
            if format_of(path) != "excel":
                text = text.with_columns(pl.col(names).str.strip_prefix("'"))
            yield from text.iter_rows(named=True)
    except UnreadableError as error:
        cause = str(error).partition(". ")[0]
        raise KioskoError(
            f"{path.name} {cause}. Is it an export of {contract.dataset}? "
            "Keep the export's columns, and save it as CSV UTF-8 or .xlsx."
        ) from None


def submit(workspace: Workspace, dataset: str, path: Path, reason: str) -> dict[date | None, int]:
    """Store the sheet's corrections, all or none. Returns how many were new, for each day that the sheet has."""
    workspace = apply_contracts(workspace)
    contract, problems = workspace.project.contract(dataset), []
    by_day: dict[date | None, dict[str, dict[str, Any]]] = {}
    for row in _sheet_rows(contract, path):
        at, identity = f"{path.name}:{row[LINE]}", (row[ROW_ID] or "").strip()
        row |= {_WHERE: at, ACTION: (row[ACTION] or "").strip().lower()}
        if row[FAULT]:
            problems.append(f"{at}: {row[FAULT]}. Repair the row.")
        elif (day := day_in_row_id(identity)) is False or identity in by_day.get(day, {}):
            problems.append(
                f"{at}: its {ROW_ID} is missing, altered or repeated. Keep each row's own, and add no rows."
            )
        elif row[ACTION] not in ("", *get_args(Action)):
            problems.append(f"{at}: {ACTION} must be empty, discard, waive or edit.")
        else:
            by_day.setdefault(day, {})[identity] = row
    with workspace.disk.lock(dataset):
        new = {day: _new_corrections(workspace, contract, day, rows, reason, problems) for day, rows in by_day.items()}
        if problems:
            raise KioskoError("\n".join([*problems[:20], "Nothing was submitted."]))
        for day, added in new.items():
            if added:
                counts = {action: sum(c.action == action for c in added) for action in get_args(Action)}
                workspace.audit(
                    "correct", f"{dataset}/{partition_name(day)}", workspace.project.tables[dataset].path, rows=counts
                )
                partition = Partition(workspace, dataset, day)
                save_corrections(partition, [*corrections(partition), *_without_removed(partition, added)])
    return {day: len(added) for day, added in new.items()}


def _without_removed(partition: Partition, added: list[Correction]) -> list[Correction]:
    """A record that is corrected to be an erased person's, or of a deleted day, is erased in its turn."""
    if not (matcher := matcher_for(partition)):
        return added
    cells = [by_name(correction.values, partition.contract_with_ids) for correction in added]
    removed = matcher.in_text(pl.DataFrame(cells, dict.fromkeys(partition.contract.by_name, pl.String)))
    lines: dict[tuple[str, str], list[int]] = {}
    for correction in compress(added, removed):
        lines.setdefault((correction.file, correction.sha256), []).append(correction.line)
    for (file, sha256), own in lines.items():
        copy = Fetched(stored_copy(partition, file, sha256), sha256)
        store_copy(partition, partition.state.deliveries[file, sha256], copy, matcher, own)
    return list(compress(added, ~removed))


def _values(contract: Contract, row: Row, exported: Sequence[Row] = ()) -> Row:
    """The row's cells. A CSV export that was saved as an Excel file still has its protecting apostrophes."""
    plain = {(name, f"'{text[name]}"): text[name] for text in exported for name in contract.by_name}
    return {name: plain.get((name, row[name] or ""), row[name]) or None for name in contract.by_name}


def _same_meaning(contract: Contract, rows: Sequence[Row]) -> Callable[[Row, Row], bool]:
    """Compares two of these rows. A spreadsheet saves 1.20 as 1.2, and times in its own way, and that is no edit."""
    meanings: dict[tuple[str, str], object] = {}
    for column in (column for column in contract.columns if not column.is_text):
        texts = pl.Series(column.name, list({(row.get(column.name) or "").strip() for row in rows}), pl.String)
        if not contract.source.mark:  # Retyping a number that the gate may have doubted is an edit.
            texts = texts.to_frame().filter(~may_be_thousands(pl.first(), column.unit)).to_series()
        values = typed(Cells(texts.to_frame()), [column], contract.source)[column.name]
        meanings |= {(column.name, text): (v,) for text, v in zip(texts, values, strict=True) if v is not None}

    def meaning(row: Row) -> list[object]:
        return [meanings.get((name, text := (row.get(name) or "").strip()), text) for name in contract.by_name]

    return lambda one, other: meaning(one) == meaning(other)


def _without(cells: Row, names: Container[str]) -> Row:
    return {name: text for name, text in cells.items() if name not in names}


def _spans_lines(record: str | None) -> bool:
    return record is not None and ("\n" in record or "\r" in record)


def _waived_by(row: Mapping[str, Any], held: Mapping[str, Any], waivable: set[str]) -> set[str]:
    """The checks that the row fails. A repeat is waived only by a sheet that shows it, or a sale would count twice."""
    is_outdated = any(reason not in (row[f"_{REASONS}"] or "") for reason in held[REASONS])
    return waivable.intersection(held[FAILED_CHECKS]) - ({"uniqueness"} if is_outdated else set())


def _retyped_with_two_readings(contract: Contract, values: Row, exported: Sequence[Row]) -> str | None:
    """A column with a new number such as 1,125. The sheet may have been saved in another locale than the contract's."""
    if not (mark := contract.source.mark):  # Then the gate holds it.
        return None
    grouped = re.compile(rf"[-+]?[1-9][0-9]{{0,2}}[.,](?<!{re.escape(mark)})[0-9]{{3}}")
    fractions = (column.name for column in contract.columns if column.type in ("decimal", "float"))
    retyped = (name for name in fractions if all(text.get(name) != values[name] for text in exported))
    return next((name for name in retyped if grouped.fullmatch((values[name] or "").strip())), None)


def _new_corrections(
    workspace: Workspace,
    contract: Contract,
    day: date | None,
    rows: dict[str, dict[str, Any]],
    reason: str,
    problems: list[str],
) -> list[Correction]:
    partition = Partition(workspace, contract.dataset, day)
    record, columns = partition.record, partition.contract_with_ids
    held = {row[ROW_ID]: row for row in quarantined(workspace, contract, day, record).iter_rows(named=True)}
    stored = {row_id(day, each.file, each.sha256, each.line): each for each in corrections(partition)}
    cells_of = {identity: by_name(each.values, columns) for identity, each in stored.items()}
    same = _same_meaning(contract, [*rows.values(), *held.values(), *cells_of.values()])
    new, files = [], partition.live(record.latest.files) if record else []
    lines = lines_in_row_ids(rows, day, {file.file: file.sha256 for file in files})
    waivable = {"accuracy"} if contract.keys else {"accuracy", "uniqueness"}
    for file in files:
        own = {line: rows.pop(row_id(day, file.file, file.sha256, line)) for line in lines[file.file]}
        places = locators_of(stored_copy(partition, file.file, file.sha256), columns, list(own)) if own else {}
        absent = contract.by_name.keys() - set(match_header(file.header, contract).names)
        for line, place in places.items():
            row, identity = own[line], row_id(day, file.file, file.sha256, line)
            texts = [text for text in (by_name(place.delivered, columns), held.get(identity)) if text]
            action, values = cast(Action, row[ACTION] or "edit"), _values(contract, row, texts)
            untouched = not row[ACTION] and any(same(values, text) for text in texts)
            waived = _waived_by(row, held[identity], waivable) if identity in held and action == "waive" else set()
            was = stored.get(identity)
            was_waived = set(was.waived if was and was.action == "waive" else ())
            if untouched or (
                was and was.action == action and same(cells_of[identity], values) and waived <= was_waived
            ):
                continue
            if identity not in held:
                problems.append(f"{row[_WHERE]}: this row is no longer quarantined. Export again.")
            elif action == "edit" and _spans_lines(held[identity][RECORD]):
                problems.append(
                    f"{row[_WHERE]}: this malformed record runs over several lines of {file.name}, and an edit would "
                    "lose any records among them. Have the file corrected and sent again, or discard all those lines."
                )
            elif action == "waive" and waivable.isdisjoint(held[identity][FAILED_CHECKS]):
                problems.append(
                    f"{row[_WHERE]}: only {' or '.join(sorted(waivable))} can be waived, which this row passes. "
                    "Correct or discard it."
                )
            elif action == "waive" and not waived:
                problems.append(
                    f"{row[_WHERE]}: this row is held as a repeat, which its {REASONS} doesn't say. Export again."
                )
            elif action != "discard" and (doubtful := _retyped_with_two_readings(contract, values, texts)):
                problems.append(
                    f"{row[_WHERE]}: the mark in {doubtful} would be read as one for thousands, and a spreadsheet "
                    f'may mean decimals by it. Leave it out, or for decimals write "{contract.source.mark}".'
                )
            else:
                # A column that the file lacks is left out, so that an alias can still find its value.
                unset = by_id({name: None for name in absent if not values[name]}, columns)
                place = place.model_copy(update={"delivered": _without(place.delivered, unset)})
                origin = {"file": file.file, "sha256": file.sha256, "line": line, "place": place}
                by = {"who": current_account(), "time": datetime.now(UTC), "reason": reason}
                cells = _without(by_id(values, columns), unset)
                what = {"action": action, "values": cells, "waived": sorted(waived | was_waived)}
                new.append(Correction.model_validate({**origin, **what, **by}))
    problems += [
        f"{row[_WHERE]}: its file was sent anew since the export, or is another dataset's. Export again."
        for row in rows.values()
    ]
    return new
