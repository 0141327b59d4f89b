"""DuckDB over Parquet: confined connections, and database files that hold nothing but views."""

import glob
import os
import re
import shutil
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Literal

import duckdb

from kiosko_platform.contracts.declared import digest
from kiosko_platform.contracts.sql.dialect import DUCKDB_OFFLINE, literal, quoted
from kiosko_platform.contracts.tables import TableColumn, no_rows, quarantine_name
from kiosko_platform.contracts.write_modes import DAY
from kiosko_platform.errors import KioskoError
from kiosko_platform.storage.workspace import Workspace

FILE_FORMAT = "v1.0.0"
"""People open the files with the DuckDB that their dbt or notebook has, which can't read a later one's format."""


def rows_of(
    paths: Sequence[Path], columns: Iterable[TableColumn], day: Literal["of the file", "stored"] | None = None
) -> str:
    """A query on these files with exactly these columns, which older days may lack. `day` adds `_day`."""
    columns = list(columns)
    none = f"select *, null::date as {DAY} from ({no_rows(columns)})" if day else no_rows(columns)
    if not paths:
        return none
    patterns, names = [glob.escape(str(path)) for path in paths], [column.name for column in columns]
    rows = _read(patterns)
    if day == "of the file":
        named = _read(patterns, ", filename = '__file'")
        rows = f"select *, try_cast(parse_filename(__file, true) as date) as {DAY} from ({named})"
    selected = ", ".join(map(quoted, [*names, DAY] if day else names))
    return f"select {selected} from ({none} union all by name {rows})"


def read_files(paths: Sequence[Path]) -> str:
    return _read([glob.escape(str(path)) for path in paths])


def all_rows_in(folder: Path) -> str | None:
    """A query on the folder's Parquet files, now and later. DuckDB refuses one that matches nothing yet."""
    return _read([f"{glob.escape(str(folder))}/*.parquet"]) if any(folder.glob("*.parquet")) else None


def _read(patterns: list[str], options: str = "") -> str:
    files = ", ".join(map(literal, patterns))
    return f"select * from read_parquet([{files}], union_by_name = true, hive_partitioning = false{options})"


def create_views(connection: duckdb.DuckDBPyConnection, views: Mapping[str, str]) -> None:
    for name, query in views.items():
        connection.execute(f"create view {quoted(name)} as {query}")


def confine(connection: duckdb.DuckDBPyConnection, folders: Iterable[Path], timezone: str, spill: Path) -> None:
    """From here on the connection reaches only these folders, in bounded memory, and can't be told otherwise."""
    allowed = ", ".join(literal(text) for folder in folders for text in {f"{folder}/", f"{glob.escape(str(folder))}/"})
    connection.execute(
        f"set TimeZone = {literal(timezone)}; set temp_directory = {literal(spill)}; set enable_progress_bar = false;"
        f"set memory_limit = {literal(memory_limit())}; set max_temp_directory_size = '{_spill_limit(spill)}B';"
        f"set allowed_directories = [{allowed}]; set enable_external_access = false; set lock_configuration = true"
    )


def memory_limit() -> str:
    """How much memory a model or a query may take. Beyond that it spills to disk."""
    limit = os.environ.get("KIOSKO_MEMORY_LIMIT", "").strip() or "2GB"
    if not re.fullmatch(r"[0-9]+(\.[0-9]+)? ?[MGT]i?B", limit, re.IGNORECASE):
        raise KioskoError(f'KIOSKO_MEMORY_LIMIT is "{limit[:20]}". Write it like 4GB or 500MB.')
    return limit


def _spill_limit(spill: Path) -> int:
    """Half of the free space, so that one careless join can't fill the disk for every other table."""
    return shutil.disk_usage(spill.parent).free // 2


def build_database(path: Path, views: Mapping[str, str]) -> None:
    with duckdb.connect(path, config=DUCKDB_OFFLINE | {"storage_compatibility_version": FILE_FORMAT}) as connection:
        connection.begin()
        create_views(connection, views)
        connection.commit()


def _warehouse_views(workspace: Workspace, emptied: Collection[str] = ()) -> dict[str, str]:
    project = workspace.project
    views = {
        name: (name not in emptied and all_rows_in(workspace.path("tables", name))) or no_rows(t.columns.values())
        for name, t in project.tables.items()
    }
    held = [name for name in map(quarantine_name, project.contracts) if name not in emptied]
    return views | {name: query for name in held if (query := all_rows_in(workspace.path("tables", name)))}


def _version(workspace: Workspace, views: dict[str, str]) -> str:
    return digest(FILE_FORMAT, views, [table.origins for table in workspace.project.tables.values()])


def warehouse_database_is_current(workspace: Workspace, emptied: Collection[str] = ()) -> bool:
    made = workspace.load(str, "records", "database.json")
    return workspace.path("reports", "kiosko.duckdb").exists() and made == _version(
        workspace, _warehouse_views(workspace, emptied)
    )


def refresh_warehouse_database(workspace: Workspace, emptied: Collection[str] = ()) -> None:
    """`kiosko.duckdb` is built aside and renamed, so that readers who hold it open block nothing.

    A view over no files is an error, so a table that is about to lose its last is `emptied` here first.
    """
    with workspace.disk.lock("kiosko.duckdb"):
        if not warehouse_database_is_current(workspace, emptied):
            with workspace.disk.scratch() as folder:
                build_database(folder / "kiosko.duckdb", views := _warehouse_views(workspace, emptied))
                workspace.target("records", "database.json").unlink(missing_ok=True)
                workspace.disk.place(folder / "kiosko.duckdb", workspace.target("reports", "kiosko.duckdb"))
            workspace.save(str, _version(workspace, views), "records", "database.json")
