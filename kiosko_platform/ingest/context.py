"""Gather what a day is validated against: references, other days' rows, and history to learn from."""

from collections.abc import Iterable, Iterator, Mapping
from datetime import date, timedelta
from pathlib import Path

import polars as pl

from kiosko_platform.contracts.checks import other_tables
from kiosko_platform.contracts.column_types import dtype_of
from kiosko_platform.contracts.tables import Table
from kiosko_platform.errors import KioskoError
from kiosko_platform.gate.inputs import ParquetTable, ValidationContext
from kiosko_platform.gate.rules.baselines import learned
from kiosko_platform.gate.rules.record_hashes import lacking_columns
from kiosko_platform.ingest.replay import accepted_rows
from kiosko_platform.ingest.write_modes import write_mode_of
from kiosko_platform.record.days import PartitionVersion, records
from kiosko_platform.record.partition import Partition
from kiosko_platform.storage.duckdb_views import rows_of
from kiosko_platform.storage.parquet import scan
from kiosko_platform.storage.tables import (
    columns_of,
    current_partitions,
    fits,
    is_whole,
    partition_path,
    readable_partitions,
    stamps,
)
from kiosko_platform.storage.workspace import Workspace

OtherDays = Mapping[date, PartitionVersion]


def other_days(partition: Partition) -> OtherDays:
    """The published version of each of the dataset's other days."""
    versions = ((day, record.published) for day, record in records(partition.workspace, partition.dataset).items())
    return {day: version for day, version in versions if day and version and day != partition.day}


def context_of(partition: Partition, others: OtherDays) -> ValidationContext:
    workspace, contract, day = partition.workspace, partition.contract, partition.day
    own = workspace.project.tables[partition.dataset]
    # A warning holds nothing back, so only the other checks wait for their tables.
    awaited = other_tables((check for check in contract.checks if check.severity == "error"), own.name)
    references = {}
    for table in (workspace.project.tables[name] for name in own.inputs):
        is_referenced, partitions = table.name in dict(contract.references), current_partitions(workspace, table)
        if not partitions and (is_referenced or table.name.lower() in awaited):
            raise KioskoError(
                f"{partition.dataset} refers to {table.name}, which isn't published yet. Deliver that first."
            )
        if is_referenced:
            names = (name for other, name in contract.references if other == table.name)
            references[table.name] = columns_of(workspace, table, names).lazy()
    check_tables = published_tables(workspace, own.check_inputs)
    if day is None:
        return ValidationContext(None, references, check_tables=check_tables)
    published = {str(path): other for path, other in _published_rows(partition, others)}
    observed = _observed(partition, day, others)
    weeks = [day - timedelta(weeks=n + 1) for n in range(contract.sla.row_count.learn_weeks or 0)]
    usual_rows = [others[other].rows for other in weeks if other in others and others[other].rows]
    lacking = _days_lacking(partition, others) if published and not contract.keys else {}
    profiles = _profiles(partition, day)
    return ValidationContext(
        day, references, published, lacking, observed, usual_rows, check_tables=check_tables, profiles=profiles
    )


def without_later_days_that_yield(
    partition: Partition, others: OtherDays, published: Mapping[str, date], seen: Mapping[str, str]
) -> dict[str, date]:
    """For a rejudge. Where two days have published what a new rule calls the same, the earlier one keeps it.

    That rule is a new key or, with no key, the comparison of records. A day that is all published can't repeat more.
    """
    keys, record = partition.contract_with_ids.key_ids, partition.record
    is_all_published = record and record.seen == seen and not (record.trouble or record.verdict.quarantined)

    def yields(day: date, version: PartitionVersion) -> bool:
        if not partition.day or day < partition.day:
            return False
        return bool(is_all_published and not keys) or any(
            partition.contract_of(f).key_ids != keys for f in version.files
        )

    later = {day for day, version in others.items() if yields(day, version)}
    return {file: day for file, day in published.items() if day not in later}


def published_tables(workspace: Workspace, names: Iterable[str]) -> dict[str, ParquetTable]:
    """Those of the tables that are published, for checks to read."""
    found = {}
    for table in (workspace.project.tables[name] for name in names):
        if partitions := current_partitions(workspace, table):
            found[table.name] = parquet_table(table, readable_partitions(workspace, table, partitions))
    return found


def parquet_table(table: Table, files: list[Path]) -> ParquetTable:
    return ParquetTable(rows_of(files, table.columns.values()), files)


def _profiles(partition: Partition, day: date) -> dict[date, pl.DataFrame]:
    """Those of rejected days count too. Otherwise a lasting change could never be learned."""
    if not (drift := partition.contract.sla.drift):
        return {}
    return {
        other: scan(partition.on(other).attachment(record.latest.profile)).collect()
        for other, record in records(partition.workspace, partition.dataset).items()
        if other and 0 < (day - other).days <= drift.learn_days and record.latest.profile
    }


def _published_rows(partition: Partition, others: OtherDays) -> Iterator[tuple[Path, date]]:
    """A day holds a key or a record from when it accepts it, until its table no longer has it."""
    workspace, dataset = partition.workspace, partition.dataset
    if not write_mode_of(partition.contract).compares_with_other_days(partition.contract):
        return
    checksums = {}
    for day, version in others.items():
        rows = accepted_rows(partition.on(day), version)
        checksums[day] = rows.checksum
        yield rows.path, day
    for known, metadata in stamps(workspace, dataset).items():
        if (
            not known
            or partition.contract.combined
            or known == partition.day
            or metadata.version == checksums.get(known)
        ):
            continue
        if fits(workspace.project.tables[dataset], metadata) and is_whole(workspace, dataset, known, metadata):
            yield partition_path(workspace, dataset, known), known


def _days_lacking(partition: Partition, others: OtherDays) -> dict[str, set[date]]:
    """For each column, the days that have published a file without it, or from before the contract had it."""
    known: dict[tuple[str, ...], list[str]] = {}
    found: dict[str, set[date]] = {}
    ids = partition.contract_with_ids.column_ids
    for day, version in others.items():
        for file in (file for file in version.files if file.accepted and file.header):
            if (key := (file.contract, *file.header)) not in known:
                then = partition.contract_of(file)
                absent = {None, *lacking_columns(file.header, then.contract)}
                known[key] = [name for name, each in ids.items() if then.names.get(each) in absent]
            for name in known[key]:
                found.setdefault(name, set()).add(day)
    return found


def _observed(partition: Partition, day: date, others: OtherDays) -> dict[str, tuple[Path, ...]]:
    """What each column with a learned baseline showed on each earlier day of its window."""
    found = {}
    for column in partition.contract.columns:
        if window := column.baseline and column.baseline.learn_days:
            column_id = partition.contract_with_ids.column_ids[column.name]
            found[column.name] = tuple(
                partition.on(other).attachment(version.observed[column_id])
                for other, version in others.items()
                if 0 < (day - other).days <= window and column_id in version.observed
            )
    return found


def learn_ahead(partition: Partition, day: date) -> None:
    """Learn the day's baselines now, so that its validation finds them ready."""
    columns = partition.contract.by_name
    baselines = {name: c.baseline for name, c in columns.items() if c.baseline and c.baseline.learn_days}
    for name, files in _observed(partition, day, other_days(partition)).items() if baselines else ():
        learned(files, dtype_of(columns[baselines[name].by]))
