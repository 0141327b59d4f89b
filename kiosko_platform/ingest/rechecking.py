"""A recent day is tried again when a table that its checks read changes, as a control total may come late."""

from collections.abc import Mapping
from datetime import timedelta
from functools import lru_cache
from pathlib import Path

from kiosko_platform.contracts.checks import other_tables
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


def checked_tables(partition: Partition, verdict: Verdict, versions: Mapping[str, str]) -> dict[str, str]:
    """Of these versions, those of the tables whose changes have the day tried again.

    A table that isn't daily shows the present, such as today's prices, and says nothing about a past day.
    """
    tables, watched = partition.workspace.project.tables, []
    for check in (each for each in partition.contract.checks if each.failing_rows):
        read = other_tables([check], partition.dataset)
        names = [name for name in tables[partition.dataset].check_inputs if name.lower() in read]
        may_clear = verdict[check.name].status != "PASS"
        watched += [name for name in names if tables[name].daily or not partition.day or may_clear]
    return {name: versions[name] for name in watched} if verdict.published and verdict.accepted else {}


def has_other_results(partition: Partition, record: DayRecord) -> bool:
    """Only the queries run, on the published rows. The day needs the gate again only if a result would change."""
    if not (then := record.depends_on.checked) or not _is_recent(partition):
        return False
    now = table_versions(partition.workspace, then)
    if now == then or not record.published:
        return False
    rows = cached(partition, record.published, "accepted")
    found = _have_results(partition.workspace, partition.dataset, rows.path, (*now.items(),)) if rows else None
    statuses = {result.check: result.status for result in record.verdict.named_checks}
    return found is None or any(has_results != (statuses.get(name) != "PASS") for name, has_results in found.items())


def _is_recent(partition: Partition) -> bool:
    latest = max(filter(None, validated_days(partition.workspace, partition.dataset)), default=None)
    return not partition.day or not latest or latest - partition.day <= _RECENT


@lru_cache(maxsize=256)
def _have_results(
    workspace: Workspace, dataset: str, rows: Path, versions: tuple[tuple[str, str], ...]
) -> dict[str, bool] | None:
    """Whether any row fails, for each check that reads one of these tables. None if the gate must say."""
    from kiosko_platform.gate.named.sql_checks import sql_checks  # DuckDB and sqlglot are slow to import.

    table, contract = workspace.project.tables[dataset], workspace.project.contract(dataset)
    try:
        tables = published_tables(workspace, table.check_inputs) | {dataset: parquet_table(table, [rows])}
        with (
            workspace.disk.scratch() as folder,
            sql_checks(tables, contract.source.timezone, folder, list(contract.by_name)) as checks,
        ):
            watched = {name.lower() for name, _ in versions}
            across = [c for c in contract.checks if c.failing_rows and watched.intersection(other_tables([c], dataset))]
            return {check.name: checks.count_results(check) > 0 for check in across if not checks.absent_tables(check)}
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
                depends_on = then.model_copy(update={"checked": now})
                save_record(workspace, dataset, day, record.model_copy(update={"depends_on": depends_on}))
