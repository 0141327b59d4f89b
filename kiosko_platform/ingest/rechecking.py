"""A recent day that passed a check across tables is tried again when those change, as a control total may come late."""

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
    """Of these versions, those of the tables that the day's checks read, if it has published rows."""
    names = partition.workspace.project.tables[partition.dataset].check_inputs
    return {name: versions[name] for name in names} if verdict.published and verdict.accepted else {}


def fails_with_changed_tables(partition: Partition, record: DayRecord) -> bool:
    """Only the queries run, on the published rows. The day needs the gate again only if one finds something."""
    if not (then := record.depends_on.checked) or not _is_recent(partition):
        return False
    now = table_versions(partition.workspace, then)
    if now == then or not record.published:
        return False
    rows = cached(partition, record.published, "accepted")
    return not rows or _fails(partition.workspace, partition.dataset, rows.path, (*now.items(),))


def _is_recent(partition: Partition) -> bool:
    latest = max(filter(None, validated_days(partition.workspace, partition.dataset)), default=None)
    return not partition.day or not latest or latest - partition.day <= _RECENT


@lru_cache(maxsize=256)
def _fails(workspace: Workspace, dataset: str, rows: Path, _versions: tuple[tuple[str, str], ...]) -> bool:
    from kiosko_platform.gate.named.sql_checks import sql_checks  # DuckDB and sqlglot are slow to import.

    table, contract = workspace.project.tables[dataset], workspace.project.contract(dataset)
    try:
        tables = published_tables(workspace, table.check_inputs) | {dataset: parquet_table(table, [rows])}
        with (
            workspace.disk.scratch() as folder,
            sql_checks(tables, contract.source.timezone, folder, list(contract.by_name)) as checks,
        ):
            return any(
                checks.metric(check, lambda _: False).status != "PASS" if check.metric else checks.count_results(check)
                for check in contract.checks
                if other_tables([check], dataset) and not checks.absent_tables(check)
            )
    except KioskoError:  # The gate will say why.
        return True


def note_passed_checks(workspace: Workspace, dataset: str) -> None:
    """Record that a day passes with today's tables too, or is no longer recent, so that no later run tries it."""
    for day, record in records(workspace, dataset).items():
        partition, then = Partition(workspace, dataset, day), record.depends_on
        now = table_versions(workspace, then.checked) if then.checked and _is_recent(partition) else {}
        if now == then.checked:
            continue
        with workspace.disk.lock(dataset):
            if partition.record == record and not fails_with_changed_tables(partition, record):
                depends_on = then.model_copy(update={"checked": now})
                save_record(workspace, dataset, day, record.model_copy(update={"depends_on": depends_on}))
