"""A recent day is tried again when a table that its checks read changes, as a control total may come late."""

from collections.abc import Mapping
from datetime import timedelta
from functools import lru_cache
from pathlib import Path

from kiosko_platform.contracts.checks import other_tables
from kiosko_platform.contracts.declared import digest
from kiosko_platform.errors import KioskoError
from kiosko_platform.gate.verdict import Verdict
from kiosko_platform.ingest.cache import cached
from kiosko_platform.ingest.context import parquet_table, published_tables
from kiosko_platform.ingest.dependencies import table_versions
from kiosko_platform.record.days import DayRecord, records, save_record, validated_days
from kiosko_platform.record.partition import Partition
from kiosko_platform.storage.workspace import Workspace

_RECENT = timedelta(days=7)
"""Before the dataset's latest day. Trying every day would make a run's cost grow with history."""
_Versions = Mapping[str, str]


def checked_tables(partition: Partition, verdict: Verdict, then: _Versions, now: _Versions) -> dict[str, str]:
    """Today's versions of the tables whose changes have the day tried again. The verdict holds for those of `then`."""
    return {name: now[name] for names in _open_checks(partition, verdict, then, now).values() for name in names}


def _open_checks(partition: Partition, verdict: Verdict, then: _Versions, now: _Versions) -> dict[str, list[str]]:
    """The checks whose results may still change, each with the other tables that it reads.

    A table that isn't daily shows the present, such as today's prices. Once it has changed, it can't fail a past day.
    """
    tables, found = partition.workspace.project.tables, {}
    passed = {result.check for result in verdict.named_checks if result.status == "PASS"}
    for check in (each for each in partition.contract.checks if each.failing_rows):
        read = other_tables([check], partition.dataset)
        names = [name for name in tables[partition.dataset].check_inputs if name.lower() in read]
        present = [name for name in names if not tables[name].daily and partition.day and check.name in passed]
        if names != present and then.keys() >= set(names) and all(then[name] == now[name] for name in present):
            found[check.name] = names
    return found if verdict.published and verdict.accepted else {}


def has_other_results(partition: Partition, record: DayRecord) -> bool:
    """Only the queries run, on the published rows. The day needs the gate again only if a result would change."""
    if not (then := record.depends_on.checked) or not _is_recent(partition):
        return False
    now = table_versions(partition.workspace, then)
    if now == then or not record.published or not (checks := _open_checks(partition, record.verdict, then, now)):
        return False
    rows = cached(partition, record.published, "accepted")
    found = _have_results(partition.workspace, partition.dataset, rows.path, (*checks,), digest(now)) if rows else None
    statuses = {result.check: result.status for result in record.verdict.named_checks}
    return found is None or any(has_results != (statuses.get(name) != "PASS") for name, has_results in found.items())


def _is_recent(partition: Partition) -> bool:
    latest = max(filter(None, validated_days(partition.workspace, partition.dataset)), default=None)
    return not partition.day or not latest or latest - partition.day <= _RECENT


@lru_cache(maxsize=256)
def _have_results(
    workspace: Workspace, dataset: str, rows: Path, names: tuple[str, ...], _versions: str
) -> dict[str, bool] | None:
    """Whether any row fails, for each of these checks. None if the gate must say."""
    from kiosko_platform.gate.named.sql_checks import sql_checks  # DuckDB and sqlglot are slow to import.

    table, contract = workspace.project.tables[dataset], workspace.project.contract(dataset)
    try:
        tables = published_tables(workspace, table.check_inputs) | {dataset: parquet_table(table, [rows])}
        with (
            workspace.disk.scratch() as folder,
            sql_checks(tables, contract.source.timezone, folder, list(contract.by_name)) as checks,
        ):
            wanted = [check for check in contract.checks if check.name in names and not checks.absent_tables(check)]
            return {check.name: checks.count_results(check) > 0 for check in wanted}
    except KioskoError:
        return None


def note_passed_checks(workspace: Workspace, dataset: str) -> None:
    """Record that a verdict holds with today's tables too, or is no longer recent, so that no later run tries it."""
    for day, record in records(workspace, dataset).items():
        partition, then = Partition(workspace, dataset, day), record.depends_on
        now = table_versions(workspace, then.checked) if then.checked and _is_recent(partition) else {}
        if now == then.checked:
            continue
        with workspace.disk.lock(dataset):
            if partition.record == record and not has_other_results(partition, record):
                checked = now and checked_tables(partition, record.verdict, then.checked, now)
                depends_on = then.model_copy(update={"checked": checked})
                save_record(workspace, dataset, day, record.model_copy(update={"depends_on": depends_on}))
