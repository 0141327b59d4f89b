"""Withdrawal: take back a delivery that should never have been sent."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import date
from unicodedata import normalize

import polars as pl

from kiosko_platform.deletion.legal_hold import refuse_under_hold
from kiosko_platform.errors import KioskoError
from kiosko_platform.readers.chunks import FILE
from kiosko_platform.record.days import records
from kiosko_platform.record.entries import Withdrawn
from kiosko_platform.record.log import state_of
from kiosko_platform.record.partition import Partition
from kiosko_platform.sources.discovery import scan_landing, source_for
from kiosko_platform.sources.file_names import extract_name
from kiosko_platform.storage.parquet import scan
from kiosko_platform.storage.workspace import Workspace
from kiosko_platform.wording import suggest


@dataclass(frozen=True)
class Withdrawal:
    dataset: str
    day: date | None
    file: str
    checksums: list[str]
    """Of the file's contents that are taken back. Empty if that has been done already."""
    published_rows: int
    same_files: list[str]
    """The day's other files with that content, which go with it."""
    staying_rows: int
    """Those that an earlier content of the file has published."""
    held_rows: int


def withdrawal_of(workspace: Workspace, dataset: str, name: str) -> Withdrawal:
    """What withdrawing this file takes back: its last content, or its published one once that is all that is left.

    So taking back a bad re-send that was never published leaves the file's last good version.
    """
    contract = workspace.project.contract(dataset)
    refuse_under_hold(workspace, contract, "withdraw")
    source, state = source_for(workspace, contract), state_of(workspace, dataset)
    offered = {item.name: item for item in source.discover()}
    days = {known: day for day, partition in state.partitions.items() for known in partition.files}
    days |= {known: item.day for known, item in offered.items()}
    spellings = {normalize("NFC", known): known for known in days}
    asked = normalize("NFC", name).removeprefix("./").removeprefix("data/landing/")
    if not (name := spellings.get(asked, "")):
        if asked in scan_landing(workspace).strays:
            raise KioskoError(f"{asked} fits no contract, so none of its rows were published. You can just delete it.")
        how = "Give its path under data/landing." if contract.source.is_landing else "Give its name in the source."
        if contract.source.database:
            how = f"A database's is named like {extract_name(next(iter(days.values()), None))}."
        raise KioskoError(f'{dataset} has no delivery "{asked}". {how} {suggest(asked, days)}')
    partition = Partition(workspace, dataset, days[name])
    logged, record = partition.state, partition.record
    file, version = logged.files.get(name), record and record.published
    published = partition.live([*version.files, *version.kept]) if version else []
    last = logged.latest[file].sha256 if file else None
    if (
        name in offered
        and not source.outage
        and not (file and logged.latest[file].version == source.version(offered[name]))
    ):
        with source, workspace.disk.scratch() as folder:
            last = logged.original_checksum(name, source.fetch(offered[name], folder).sha256)
    checksums = [last] if last and last not in logged.withdrawn else [f.sha256 for f in published if f.file == file]
    if (partition.day, last) in [(e.day, e.sha256) for e in state.pending_removals if isinstance(e, Withdrawn)]:
        checksums = []  # The command was cut short, and this one only finishes it.
    is_emptied = bool(contract.source.database and record and name in record.unusable)
    if contract.rows_move or is_emptied:  # The day's earlier extracts go with it.
        checksums = list(dict.fromkeys([*checksums, *(each.sha256 for each in published)]))
    rows = sum(each.accepted for each in published if each.sha256 in checksums)
    others = {other: each for other, each in logged.files.items() if each != file}
    same = {other: each for other, each in others.items() if logged.latest[each].sha256 in checksums}
    counted = {each.file for each in published if each.sha256 in checksums}
    if file not in counted and (original := next((other for other in same if same[other] in counted), None)):
        advice = f"The copy can stay, or be deleted. To take the rows back, withdraw {original}."
        if any(each.file == file and each.accepted for each in published):
            advice = "The rows of its own last good version stay. Have that sent again, or its correction."
        raise KioskoError(
            f"{name} is a copy of {original}, and their rows count only once. Nothing was changed. {advice}"
        )
    staying = sum(each.accepted for each in published if each.file == file and each.sha256 not in checksums)
    same_files, held = sorted(same.keys() & offered.keys()), _held_rows(partition, checksums)
    return Withdrawal(dataset, partition.day, name, checksums, rows, same_files, staying, held)


def _held_rows(partition: Partition, checksums: list[str]) -> int:
    if not (record := partition.record) or not record.latest.held:
        return 0
    names = [file.name for file in record.latest.files if file.sha256 in checksums]
    with suppress(KioskoError):  # A damaged list of lines is no reason to keep a wrong file.
        return scan(partition.attachment(record.latest.held)).filter(pl.col(FILE).is_in(names)).collect().height
    return 0


def held_elsewhere(workspace: Workspace, withdrawal: Withdrawal) -> int:
    """How many rows the dataset's other days have in quarantine."""
    days = records(workspace, withdrawal.dataset)
    return sum(record.verdict.quarantined for day, record in days.items() if day != withdrawal.day)


def held_as_repeats(workspace: Workspace, withdrawal: Withdrawal) -> int:
    """The most rows that it can release: those that fail uniqueness on the days that repeat its day."""
    days = records(workspace, withdrawal.dataset).values()
    return sum(record.verdict["uniqueness"].failed_rows for record in days if withdrawal.day in record.depends_on.days)


def log_withdrawal(workspace: Workspace, withdrawal: Withdrawal, reason: str) -> None:
    partition = Partition(workspace, withdrawal.dataset, withdrawal.day)
    with workspace.disk.lock(withdrawal.dataset):
        if withdrawal.checksums:
            rule, rows = workspace.project.tables[withdrawal.dataset].path, withdrawal.published_rows
            workspace.audit("withdraw", str(partition), rule, checksums=withdrawal.checksums, rows=rows)
        partition.log.append(
            [Withdrawn(day=withdrawal.day, sha256=each, reason=reason) for each in withdrawal.checksums]
        )
