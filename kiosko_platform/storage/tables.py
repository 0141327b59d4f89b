"""Published tables: one Parquet file for each day, and a stamp that says what each was made from."""

from collections.abc import Iterable, Mapping
from datetime import UTC, date, datetime
from functools import lru_cache
from pathlib import Path

import polars as pl

from kiosko_platform.checksum import sha256_of
from kiosko_platform.contracts.tables import Table, quarantine_name
from kiosko_platform.errors import KioskoError
from kiosko_platform.storage.duckdb_views import refresh_warehouse_database
from kiosko_platform.storage.parquet import scan
from kiosko_platform.storage.workspace import Workspace, day_named, partition_name
from kiosko_platform.stored_model import StoredModel


class PartitionMetadata(StoredModel):
    version: str
    """The file's SHA-256."""
    rows: int
    run_id: str | None
    time: datetime
    code_version: str
    contract_version: str | None
    inputs: dict[str, str]
    """The SHA-256 of each delivered file, or of each `TABLE/DAY`, that it was made from."""
    origins: dict[str, str]


def partition_path(workspace: Workspace, table: str, day: date | None) -> Path:
    return workspace.path("tables", table, f"{partition_name(day)}.parquet")


def stamps(workspace: Workspace, table: str) -> dict[date | None, PartitionMetadata]:
    stored = workspace.load(dict[str, PartitionMetadata], "tables", table, "stamps.json") or {}
    return {day_named(part): stamp for part, stamp in stored.items()}


def metadata_of(workspace: Workspace, table: str, day: date | None) -> PartitionMetadata | None:
    return (workspace.load(dict[str, PartitionMetadata], "tables", table, "stamps.json") or {}).get(partition_name(day))


def is_whole(workspace: Workspace, table: str, day: date | None, stamp: PartitionMetadata) -> bool:
    return workspace.disk.checksum(partition_path(workspace, table, day)) == stamp.version


def fits(table: Table, stamp: PartitionMetadata) -> bool:
    """Whether each stored column still means what the project says. If not, its protection can't be known."""
    now = table.origins
    return stamp.origins == now or all(now.get(name, origin) == origin for name, origin in stamp.origins.items())


def current_partitions(workspace: Workspace, table: Table) -> dict[date | None, PartitionMetadata]:
    """Without those left from when the table was daily and now isn't, or the other way round."""
    return {day: stamp for day, stamp in stamps(workspace, table.name).items() if table.daily == bool(day)}


def readable_partitions(
    workspace: Workspace, table: Table, parts: Mapping[date | None, PartitionMetadata]
) -> list[Path]:
    """The files of these parts, once they are known to be whole and to fit the project."""
    for day, stamp in parts.items():
        if not fits(table, stamp) or not is_whole(workspace, table.name, day, stamp):
            with workspace.disk.lock(table.name):  # Another run may be between its rename and its stamp.
                now = metadata_of(workspace, table.name, day)
                if now and not fits(table, now):
                    raise KioskoError(
                        f"{table.name} is out of date, as its definition has changed. Build it with: kiosko run. "
                        "If that fails, mend or undo the edit."
                    )
                if not (now and is_whole(workspace, table.name, day, now)):
                    label = workspace.label(partition_path(workspace, table.name, day))
                    raise KioskoError(f"{label} is damaged or out of date. Make it again with: kiosko run")
    return [partition_path(workspace, table.name, day) for day in parts]


def columns_of(workspace: Workspace, table: Table, names: Iterable[str]) -> pl.DataFrame:
    """These columns of all its rows. Each day of a backfill looks into the same tables, so the last few are kept."""
    parts = current_partitions(workspace, table)
    paths, versions = readable_partitions(workspace, table, parts), [each.version for each in parts.values()]
    return _columns(tuple(paths), tuple(versions), tuple(sorted(set(names))))


@lru_cache(maxsize=8)
def _columns(paths: tuple[Path, ...], _versions: tuple[str, ...], names: tuple[str, ...]) -> pl.DataFrame:
    return scan(*paths).select(names).collect().rechunk()


def put(
    workspace: Workspace,
    table: Table,
    day: date | None,
    finished: Path,
    inputs: dict[str, str],
    version: str | None = None,
) -> PartitionMetadata:
    """Publish a finished file as the table's part for the day. The caller holds the table's lock."""
    stamp = PartitionMetadata(
        version=version or sha256_of(finished),
        rows=scan(finished).select(pl.len()).collect().item(),
        run_id=workspace.run_id,
        time=datetime.now(UTC),
        code_version=table.code_version,
        contract_version=table.contract.contract_version if table.contract else None,
        inputs=inputs,
        origins=table.origins,
    )
    resource = f"{table.name}/{partition_name(day)}"
    workspace.audit("publish", resource, table.path, rows=stamp.rows, version=stamp.version)
    workspace.disk.place(
        finished, workspace.target("tables", table.name, f"{partition_name(day)}.parquet"), stamp.version
    )
    _save(workspace, table.name, stamps(workspace, table.name) | {day: stamp})
    drop(workspace, table.name, [other for other in stamps(workspace, table.name) if table.daily != bool(other)])
    return stamp


def restore(workspace: Workspace, table: str, day: date | None, path: Path, metadata: PartitionMetadata) -> None:
    """Put back a partition that was published before. The caller holds the table's lock."""
    workspace.disk.link(path, workspace.target("tables", table, f"{partition_name(day)}.parquet"), metadata.version)
    _save(workspace, table, stamps(workspace, table) | {day: metadata})


def drop(workspace: Workspace, table: str, days: list[date | None]) -> None:
    if not days:
        return
    gone, names = set(map(partition_name, days)), (table, quarantine_name(table))
    held = {name: {path.stem for path in workspace.path("tables", name).glob("*.parquet")} for name in names}
    if emptied := [name for name, parts in held.items() if parts and parts <= gone]:
        refresh_warehouse_database(workspace.acting_as("publisher"), emptied)
    for day in days:
        workspace.target("tables", table, f"{partition_name(day)}.parquet").unlink(missing_ok=True)
    if (stored := stamps(workspace, table)).keys() & days:
        _save(workspace, table, {day: stamp for day, stamp in stored.items() if day not in days})


def _save(workspace: Workspace, table: str, by_day: dict[date | None, PartitionMetadata]) -> None:
    stored = dict(sorted((partition_name(day), stamp) for day, stamp in by_day.items()))
    workspace.save(dict[str, PartitionMetadata], stored, "tables", table, "stamps.json")
