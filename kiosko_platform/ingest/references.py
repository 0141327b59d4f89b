"""When a change of a referenced table has a day validated again: only if it could release one of the day's rows."""

from collections.abc import Iterator
from functools import cache, lru_cache, partial
from pathlib import Path

import polars as pl

from kiosko_platform.contracts.checks import ForeignKey, other_tables
from kiosko_platform.contracts.contract import Contract, split_path
from kiosko_platform.contracts.declared import digest
from kiosko_platform.errors import KioskoError
from kiosko_platform.gate.quarantine import FAILED_CHECKS
from kiosko_platform.gate.verdict import Verdict
from kiosko_platform.ingest.cache import cached
from kiosko_platform.ingest.dependencies import dependencies, table_versions
from kiosko_platform.readers.casting.values import read_values, text_of, typed
from kiosko_platform.readers.chunks import Cells
from kiosko_platform.record.days import DayRecord, PartitionVersion, records, save_record
from kiosko_platform.record.partition import Partition
from kiosko_platform.storage.parquet import scan_parquet
from kiosko_platform.storage.tables import columns_of, current_partitions
from kiosko_platform.storage.workspace import Workspace

_LOOKUP_CHECKS, _PATH = ["consistency", "accuracy"], "__path"


def waits_on_references(contract: Contract, verdict: Verdict) -> bool:
    """A new reference can only release rows, so it matters only where some failed for want of one."""
    return _reads_whole_tables(contract, verdict) or any(each.check in _LOOKUP_CHECKS for each in verdict.failures)


def _reads_whole_tables(contract: Contract, verdict: Verdict) -> bool:
    reading_others = {check.name for check in contract.checks if other_tables([check], contract.dataset)}
    errors = {check.name for check in contract.checks if check.severity == "error"}
    for result in (each for each in verdict.named_checks if each.check in reading_others):
        only_published_fail = result.status == "WARN" and result.check in errors
        if result.status != "PASS" and not only_published_fail:
            return True
    return bool(contract.sla.expect_each) and verdict["volume"].status == "FAIL"


def looked_up_rows(
    partition: Partition, verdict: Verdict, version: PartitionVersion, tables: dict[str, str]
) -> str | None:
    """The version of the referenced rows that the held rows look up, when the tables have these versions.

    None where any change of those tables may count.
    """
    path = _waiting_rows(partition, verdict, version) if tables else None
    return _versions_for(partition.workspace, partition.dataset, [path], tables).get(path) if path else None


def _waiting_rows(partition: Partition, verdict: Verdict, version: PartitionVersion) -> Path | None:
    """The day's quarantine, if only what its rows look up can change the verdict."""
    contract = partition.contract
    if contract.on_violation == "alert" or _reads_whole_tables(contract, verdict):
        return None
    quarantine = cached(partition, version, "quarantine")
    return quarantine.path if quarantine else None


def _versions_for(workspace: Workspace, dataset: str, paths: list[Path], tables: dict[str, str]) -> dict[Path, str]:
    """For each quarantine for which it can be told, the version of the referenced rows that its rows look up."""
    contract = workspace.project.contract(dataset)
    names = list(dict.fromkeys(name for link, _ in _lookups(contract) for name in link.columns))
    columns = [contract.by_name[name] for name in names]
    # A number's text may not say which mark it was read with.
    if not paths or not names or any(column.type in ("decimal", "float") for column in columns):
        return {}
    waiting = pl.any_horizontal(pl.col(FAILED_CHECKS).list.contains(check) for check in _LOOKUP_CHECKS)
    text = scan_parquet(paths, include_file_paths=_PATH).filter(waiting).select(*names, _PATH).collect()
    held = typed(Cells(text), columns, contract.source).hstack([text[_PATH]])
    unreadable = pl.any_horizontal(pl.col(name).is_null() & pl.col(text_of(name)).is_not_null() for name in names)
    unsure = set(held.filter(unreadable)[_PATH])
    found: dict[Path, list[str]] = {path: [] for path in paths if str(path) not in unsure}
    for link, values in _lookups(contract):
        try:
            rows = _referenced_rows(workspace, contract, link, values)
        except (KioskoError, pl.exceptions.PolarsError, OSError):  # The table is gone, or is being made again.
            return {}
        matches = rows.join(held[[*link.columns, _PATH]].unique(), on=link.columns).unique().sort(rows.columns)
        by_path = matches.partition_by(_PATH, as_dict=True, include_key=False)
        for path, parts in found.items():
            parts.append(by_path.get((str(path),), rows.clear()).write_csv())
    is_unchanged = table_versions(workspace, tables) == tables
    return {path: digest(parts) for path, parts in found.items()} if is_unchanged else {}


def _lookups(contract: Contract) -> Iterator[tuple[ForeignKey, tuple[str, ...]]]:
    """Each key by which a row looks into another table, and the columns that it reads there."""
    yield from ((link, ()) for link in contract.links)
    for baseline in (column.baseline for column in contract.columns):
        if baseline and baseline.from_:
            table, name = split_path(baseline.from_)
            yield ForeignKey(columns=(baseline.by,), table=table), (name,)


def _referenced_rows(
    workspace: Workspace, contract: Contract, link: ForeignKey, values: tuple[str, ...]
) -> pl.DataFrame:
    if not current_partitions(workspace, table := workspace.project.tables[link.table]):
        raise KioskoError(f"{table.name} isn't published.")
    rows = columns_of(workspace, table, (name for other, name in contract.references if other == table.name))
    keys = [read_values(rows[to], contract.by_name[name], contract.source.timezone) for name, to in link.pairs]
    return pl.DataFrame([*keys, *(rows[name].alias(f"__value:{name}") for name in values)])


def changed_references(partition: Partition, record: DayRecord) -> bool:
    now = table_versions(partition.workspace, record.depends_on.tables)
    return now != record.depends_on.tables and _finds_other_rows(partition, record, now)


def _finds_other_rows(partition: Partition, record: DayRecord, now: dict[str, str]) -> bool:
    then = record.depends_on
    if not then.looked_up or not (path := _waiting_rows(partition, record.verdict, record.latest)):
        return True
    return then.looked_up != _versions_of_all_days(partition.workspace, partition.dataset, (*now.items(),)).get(path)


@lru_cache(maxsize=4)
def _versions_of_all_days(workspace: Workspace, dataset: str, tables: tuple[tuple[str, str], ...]) -> dict[Path, str]:
    """When a table changes, every day with held rows is looked at. Together they go through the table only once."""
    paths = [
        _waiting_rows(Partition(workspace, dataset, day), record.verdict, record.latest)
        for day, record in records(workspace, dataset).items()
        if record.depends_on.looked_up and record.depends_on.tables != dict(tables)
    ]
    return _versions_for(workspace, dataset, [path for path in paths if path], dict(tables))


def note_unrelated_changes(workspace: Workspace, dataset: str) -> None:
    """Record that a verdict holds for today's referenced tables too, so that no later run compares them again."""
    versions = cache(partial(table_versions, workspace))
    for day, record in records(workspace, dataset).items():
        partition, then = Partition(workspace, dataset, day), record.depends_on
        if not then.looked_up or (now := versions(tuple(then.tables))) == then.tables:
            continue
        with workspace.disk.lock(dataset):
            is_current = partition.record == record and dependencies(partition).own == then.own
            if is_current and not _finds_other_rows(partition, record, now):
                depends_on = then.model_copy(update={"tables": now})
                save_record(workspace, dataset, day, record.model_copy(update={"depends_on": depends_on}))
