"""Build a merged or replaced dataset's table, and its history, from all its days.

The write mode makes the rows. This module knows when they are out of date, and whether the last build can be continued.
"""

from dataclasses import replace
from datetime import date
from itertools import takewhile
from pathlib import Path

import polars as pl

from kiosko_platform.checksum import sha256_of
from kiosko_platform.contracts.declared import digest
from kiosko_platform.contracts.tables import Table
from kiosko_platform.contracts.write_modes import VALID_FROM, history_name
from kiosko_platform.gate.verdict import Changes, Verdict
from kiosko_platform.ingest.cache import fingerprint
from kiosko_platform.ingest.dependencies import dependencies
from kiosko_platform.ingest.write_modes import write_mode_of
from kiosko_platform.ingest.write_modes.combining import Build, Outputs, PublishedDay, published_days, row_count
from kiosko_platform.record.partition import Partition
from kiosko_platform.storage.disk import twin
from kiosko_platform.storage.incidents import about, incident_key, report
from kiosko_platform.storage.parquet import scan
from kiosko_platform.storage.tables import drop, fits, is_whole, metadata_of, partition_path, put, stamps
from kiosko_platform.storage.workspace import Workspace
from kiosko_platform.stored_model import StoredModel

_STATE, _CARRIED = ("combined", "state.json"), ("combined", "carried.parquet")
_SORTED_UP_TO = 20_000
"""A small table is stored in order of key, which is easier on the eye."""


class _State(StoredModel):
    """What the last build was made from, and what it made."""

    recipe: str
    days: dict[date, str]
    checksums: dict[str, str]
    """By table."""
    carried: str
    changes: dict[date, Changes]
    abandoned: list[date] = []


def _state(workspace: Workspace, dataset: str) -> _State | None:
    return workspace.load(_State, "tables", dataset, *_STATE)


def _tables(dataset: Partition) -> list[Table]:
    names = [dataset.dataset, history_name(dataset.dataset)] if dataset.contract.history else [dataset.dataset]
    return [dataset.workspace.project.tables[name] for name in names]


def _is_read_by_day(dataset: Partition) -> bool:
    return any(dataset.dataset in table.reads_day_of for table in dataset.workspace.project.tables.values())


def _recipe(dataset: Partition) -> str:
    contract, origins = dataset.contract, [table.origins for table in _tables(dataset)]
    keys = contract.write_mode, contract.keys, contract.sequence_by, contract.delete_when, contract.source.timezone
    return digest(keys, origins, _is_read_by_day(dataset), write_mode_of(contract).recipe(dataset))


def _fingerprints(days: list[PublishedDay]) -> dict[date, str]:
    unread = {each.day: [*each.record.copies, *each.record.unusable] for each in days}
    return {each.day: digest(fingerprint(each.partition.state, each.version), unread[each.day]) for each in days}


def inputs_version(workspace: Workspace, name: str) -> str:
    """Changes when the dataset's table is to."""
    dataset = Partition(workspace, name, None)
    return digest(_recipe(dataset), list(_fingerprints(published_days(dataset)).items()))


def _is_intact(dataset: Partition, state: _State) -> bool:
    """Whether the last build's files are all there, and were made by today's contract."""
    workspace = dataset.workspace
    for table in _tables(dataset):
        stamp = metadata_of(workspace, table.name, None)
        if not stamp or stamp.version != state.checksums.get(table.name) or not fits(table, stamp):
            return False
        if not is_whole(workspace, table.name, None, stamp) or len(stamps(workspace, table.name)) > 1:
            return False
    carried = workspace.disk.checksum(workspace.path("tables", dataset.dataset, *_CARRIED))
    return (carried, _recipe(dataset)) == (state.carried, state.recipe)


def _awaits_first_delivery(dataset: Partition, days: list[PublishedDay]) -> bool:
    """A table that has lost all its rows stays, empty, so that what reads it goes on."""
    return not days and not dataset.log.state().removals


def is_combined(workspace: Workspace, name: str) -> bool:
    """Whether the table and its history have just the rows that the record gives."""
    dataset, state = Partition(workspace, name, None), _state(workspace, name)
    if _awaits_first_delivery(dataset, days := published_days(dataset)):
        return not any(stamps(workspace, table.name) for table in _tables(dataset))
    return bool(state and state.days == _fingerprints(days) and _is_intact(dataset, state))


def combine(workspace: Workspace, name: str) -> None:
    """Bring the table and its history up to date."""
    dataset = Partition(workspace, name, None)
    with workspace.disk.lock(name):
        if is_combined(workspace, name):
            return
        if _awaits_first_delivery(dataset, days := published_days(dataset)):
            for table in _tables(dataset):
                drop(workspace, table.name, list(stamps(workspace, table.name)))
            return
        with workspace.disk.scratch() as folder:
            _build(dataset, days, folder)


def _build(dataset: Partition, days: list[PublishedDay], folder: Path) -> None:
    workspace, name, contract = dataset.workspace, dataset.dataset, dataset.contract
    state, now, recipe = _state(workspace, name), _fingerprints(days), _recipe(dataset)
    then = state.days if state else {}
    for each in days:
        if not state or state.recipe != recipe or then.get(each.day) != now[each.day]:
            _check(each)
    previous, applied = None, len(list(takewhile(lambda day: then.get(day) == now[day], now)))
    is_continued = list(then) == list(now)[: len(then)] and applied >= max(len(then) - 1, 1)
    if state and is_continued and _is_intact(dataset, state):
        history = partition_path(workspace, history_name(name), None) if contract.history else None
        previous = Outputs(partition_path(workspace, name, None), history, workspace.path("tables", name, *_CARRIED))
    known = {day: state.changes[day] for day in _same_step(then, now) if day in state.changes} if state else {}
    outputs = Outputs(folder / "table", folder / "history" if contract.history else None, folder / "carried")
    build = Build(dataset, days, outputs, _is_read_by_day(dataset), counted=known)
    if previous:
        build = replace(build, previous=previous, applied=applied, redone=max(then) if applied < len(then) else None)
    result = write_mode_of(contract).combine(build)

    files = {file.name: file.sha256 for each in days for file in each.partition.live(each.version.files)}
    tables, same = _tables(dataset), result.same_as
    finished = twin(same.path, folder) if same else _tidied(outputs.table, contract.primary_key)
    checksums = {name: put(workspace, tables[0], None, finished, files, same and same.checksum).version}
    if same:
        workspace.disk.remember(same.path, same.checksum)
    if outputs.history:
        finished = _tidied(outputs.history, (*contract.primary_key, VALID_FROM))
        with workspace.disk.lock(tables[1].name):
            stamp = put(workspace, tables[1], None, finished, {f"{name}/all": checksums[name]})
        checksums[tables[1].name] = stamp.version
    carried = sha256_of(outputs.carried)
    workspace.disk.place(outputs.carried, workspace.target("tables", name, *_CARRIED), carried)
    for day in sorted(set(result.abandoned) - set(state.abandoned if state else ())):
        _report_abandoned(workspace, name, day)
    changes, abandoned = known | result.changes, list(result.abandoned)
    state = _State(recipe=recipe, days=now, checksums=checksums, carried=carried, changes=changes, abandoned=abandoned)
    workspace.save(_State, state, "tables", name, *_STATE)


def _report_abandoned(workspace: Workspace, name: str, day: date) -> None:
    summary = (
        f"A file that last came on {day} is missing from the dumps since, so its rows of that day stay. "
        "To remove them, deliver it once with only its header."
    )
    notice = about(workspace, "warning", name, day, summary)
    report(workspace, incident_key("warning", name, day), notice, lasting=False)


def _same_step(then: dict[date, str], now: dict[date, str]) -> list[date]:
    """The days that are as they were, and follow a day that is as it was."""
    steps = [set(zip([None, *days.items()], days.items(), strict=False)) for days in (then, now)]
    return [day for _, (day, _) in steps[0] & steps[1]]


def _check(day: PublishedDay) -> None:
    """Stop rows that don't fit the contract from being published."""
    partition, version = day.partition, day.version
    if version != day.record.latest or day.record.depends_on.own != dependencies(partition).own:
        write_mode_of(partition.contract).require_fit(day)


def _tidied(path: Path, key: tuple[str, ...]) -> Path:
    if key and row_count(scan(path)) <= _SORTED_UP_TO:
        pl.read_parquet(path.read_bytes()).sort(key).write_parquet(path, compression="lz4")
    return path


def discard_carried_rows(workspace: Workspace, dataset: str) -> None:
    """They may hold what is being deleted. Without them, the next build starts from the first day."""
    workspace.target("tables", dataset, *_CARRIED).unlink(missing_ok=True)


def changes_by_day(workspace: Workspace, dataset: str) -> dict[date, Changes]:
    """What each day did to the table of the days before it, as of the last build."""
    state = _state(workspace, dataset) if workspace.project.contract(dataset).combined else None
    return dict(sorted(state.changes.items())) if state else {}


def with_changes(workspace: Workspace, verdict: Verdict) -> Verdict:
    """A late day can alter what the later ones changed, so the counts aren't stored with the verdict."""
    state = _state(workspace, verdict.dataset) if workspace.project.contract(verdict.dataset).combined else None
    if state and verdict.published and verdict.day in state.changes:
        return verdict.model_copy(update={"changes": state.changes[verdict.day]})
    return verdict
