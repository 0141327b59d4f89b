"""Build models with DuckDB."""

import shutil
from collections.abc import Container, Mapping, Sequence
from datetime import date, datetime
from pathlib import Path

import duckdb

from kiosko_platform.contracts.model import Model
from kiosko_platform.contracts.sql.dialect import DUCKDB_OFFLINE, literal, quoted
from kiosko_platform.contracts.tables import Table, quarantine_name
from kiosko_platform.contracts.write_modes import DAY
from kiosko_platform.errors import KioskoError
from kiosko_platform.interrupts import interruptible
from kiosko_platform.record.days import is_due
from kiosko_platform.storage.duckdb_views import confine, create_views, memory_limit, rows_of
from kiosko_platform.storage.parquet import rows_in_a_group, scan
from kiosko_platform.storage.tables import (
    PartitionMetadata,
    current_partitions,
    drop,
    is_whole,
    metadata_of,
    put,
    readable_partitions,
    stamps,
)
from kiosko_platform.storage.workspace import Workspace, day_named, partition_name
from kiosko_platform.tables.combined import combine, is_combined
from kiosko_platform.tables.last_good import discard_last_good, keep_last_good
from kiosko_platform.tables.model_checks import (
    check_model,
    days_to_check_again,
    forget_results,
    has_failed,
    sharing_keys,
    would_pass,
)

_Inputs = dict[Table, dict[date | None, PartitionMetadata]]


def _inputs(workspace: Workspace, table: Table, day: date | None) -> _Inputs | None:
    """The parts that the model reads for the day, or None while one that it should wait for isn't there."""
    found: _Inputs = {}
    for source in (workspace.project.tables[name] for name in table.inputs):
        if table.daily and source.daily:
            stamp = metadata_of(workspace, source.name, day)
            found[source] = {day: stamp} if stamp else {}
            waits = not stamp and day is not None and is_due(workspace, source, day)
        else:
            found[source], waits = current_partitions(workspace, source), not source.daily
        if waits and not found[source]:
            return None
    if table.daily:
        return found if any(parts for source, parts in found.items() if source.daily) else None
    return found if any(found.values()) or not found or metadata_of(workspace, table.name, None) else None


def _versions(workspace: Workspace, table: Table, inputs: _Inputs) -> dict[str, str]:
    """A daily model isn't built again, for all its days, each time that a table which only its checks read changes."""
    checked = [workspace.project.tables[name] for name in table.check_inputs if not table.daily]
    inputs = {source: current_partitions(workspace, source) for source in checked} | inputs
    return {
        f"{t.name}/{partition_name(day)}": stamp.version for t, parts in inputs.items() for day, stamp in parts.items()
    }


def _is_current(workspace: Workspace, table: Table, day: date | None, inputs: _Inputs | None) -> bool:
    stamp = metadata_of(workspace, table.name, day)
    if inputs is None or stamp is None:
        return inputs is None and stamp is None
    same = (stamp.code_version, stamp.inputs) == (table.code_version, _versions(workspace, table, inputs))
    return same and is_whole(workspace, table.name, day, stamp)


def stale_days(workspace: Workspace, table: Table, clock: datetime | None = None) -> list[date | None]:
    """The partitions that aren't made from today's inputs. If the model reads the clock, also those older than that."""
    if table.history_of:
        return [] if is_combined(workspace, table.history_of) else [None]
    days: Sequence[date | None] = [None]
    if table.daily:
        days = sorted({day for name in (table.name, *table.inputs) for day in stamps(workspace, name) if day})
    built = stamps(workspace, table.name) if table.reads_clock else {}
    aged = {day for day, metadata in built.items() if clock and metadata.time < clock}
    return [
        day for day in days if day in aged or not _is_current(workspace, table, day, _inputs(workspace, table, day))
    ]


def build(
    workspace: Workspace, table: Table, day: date | None, sensitive: frozenset[str] = frozenset()
) -> PartitionMetadata | None:
    """Bring the model's partition up to date. None if its inputs have nothing for the day.

    No check's detail tells about the `sensitive` columns.
    """
    if table.history_of:
        combine(workspace, table.history_of)
        return metadata_of(workspace, table.name, None)
    with workspace.disk.lock(table.name):
        inputs = _inputs(workspace, table, day)
        if inputs is None:
            drop_partitions(workspace, table.name, [day])
            return None
        recheck = has_failed(workspace, table.name, day) or day in days_to_check_again(workspace, table, sensitive)
        if _is_current(workspace, table, day, inputs) and not (table.reads_clock or recheck):
            return metadata_of(workspace, table.name, day)
        with workspace.disk.scratch() as folder:
            try:
                _query(workspace, table, inputs, folder / "new.parquet")
                if table.declared.named_checks:
                    rivals = _rivals(workspace, table, day, folder / "new.parquet")
                    check_model(workspace, table, day, folder / "new.parquet", sensitive, rivals)
            except KioskoError:
                keep_last_good(workspace, table.name, day)
                raise
            metadata = put(workspace, table, day, folder / "new.parquet", _versions(workspace, table, inputs))
        discard_last_good(workspace, table.name, day)
        return metadata


def _rivals(workspace: Workspace, table: Table, day: date | None, new: Path) -> list[Path]:
    """The files of other days that have keys of the new version, unless all of them are about to give those up.

    A day gives them up only if its own next version passes the checks, which may take the keys of yet another day.
    """
    rivals, upcoming = _days_sharing_keys(workspace, table, new, [day]), {day: new}
    waiting = set(rivals)
    while waiting:
        other = waiting.pop()
        if (inputs := _inputs(workspace, table, other)) is None:
            continue
        rows = new.with_name(f"{partition_name(other)}.parquet")
        if not _would_change(workspace, table, other, inputs, rows, list(upcoming.values())):
            return list(rivals.values())
        upcoming[other] = rows
        waiting |= _days_sharing_keys(workspace, table, rows, upcoming).keys()
    return []


def _days_sharing_keys(
    workspace: Workspace, table: Table, rows: Path, besides: Container[date | None]
) -> dict[date | None, Path]:
    """A day that an earlier query made is left out: it is about to be built again, and is checked then."""
    built = current_partitions(workspace, table).items() if table.declared.primary_key else ()
    others = {day: each for day, each in built if day not in besides and each.code_version == table.code_version}
    sharing = sharing_keys(table, rows, readable_partitions(workspace, table, others))
    return {day_named(path.stem): path for path in sharing}


def _would_change(
    workspace: Workspace, table: Table, day: date | None, inputs: _Inputs, out: Path, rivals: list[Path]
) -> bool:
    """Whether the day is out of date, and its next version, which is written to `out`, would be published."""
    if _is_current(workspace, table, day, inputs):
        return False
    try:
        _query(workspace, table, inputs, out)
        return would_pass(workspace, table, out, rivals)
    except KioskoError:
        return False


def _query(workspace: Workspace, table: Table, inputs: _Inputs, out: Path) -> None:
    run_query(table, {source: readable_partitions(workspace, source, each) for source, each in inputs.items()}, out)


def drop_partitions(workspace: Workspace, name: str, days: list[date | None]) -> None:
    for day in days:
        discard_last_good(workspace, name, day)
    forget_results(workspace, name, days)
    drop(workspace, name, days)


def drop_abandoned_tables(workspace: Workspace) -> None:
    """The tables of removed or renamed contracts and models would be out of every deletion's reach.

    A removed dataset's record stays, and gives the same table again if its contract comes back.
    """
    for folder in workspace.path("tables").glob("*/"):
        if folder.name not in workspace.project.tables and (folder / "stamps.json").exists():
            with workspace.disk.lock(folder.name):
                drop(workspace, folder.name, list(stamps(workspace, folder.name)))
                shutil.rmtree(workspace.target("tables", folder.name))
    for folder in workspace.path("tables").glob(f"{quarantine_name('*')}/"):
        owned = folder.name in workspace.project.tables or folder.name in map(
            quarantine_name, workspace.project.contracts
        )
        if not owned and not any(folder.glob("*.json")):  # A Python asset's partitions have notes beside them.
            shutil.rmtree(workspace.target("tables", folder.name))
    for folder in workspace.path("records", "last_good").glob("*/"):
        if folder.name not in workspace.project.tables:
            discard_last_good(workspace, folder.name)
    for path in workspace.path("records", "model_checks").glob("*.json"):
        if path.stem not in workspace.project.tables:
            path.unlink(missing_ok=True)


def _input_rows(model: Table, source: Table, paths: list[Path]) -> str:
    if source.name not in model.day_inputs:
        return rows_of(paths, source.columns.values())
    if source.daily:
        return rows_of(paths, source.columns.values(), day="of the file")
    if source.name in model.reads_day_of and paths and DAY not in scan(*paths).collect_schema():
        raise KioskoError(f"{model.path}: {source.name} is yet to be built with its {DAY}. Do that with: kiosko run")
    return rows_of(paths, source.columns.values(), day="stored")


def run_query(table: Table, inputs: Mapping[Table, list[Path]], out: Path) -> None:
    assert isinstance(table.declared, Model)
    casts = ", ".join(f"{quoted(name)}::{column.sql_type} as {quoted(name)}" for name, column in table.columns.items())
    folders = {path.parent for paths in inputs.values() for path in paths}
    # Giving up early on a dictionary for ids and times saves a quarter of the time.
    options = "format parquet, compression lz4, write_bloom_filter false, dictionary_size_limit 16384"
    options += f", row_group_size {rows_in_a_group(len(table.columns))}"
    with duckdb.connect(config=DUCKDB_OFFLINE) as connection, interruptible(connection.interrupt):
        try:
            confine(connection, [*folders, out.parent], table.timezone, spill=out.parent / "spill")
            create_views(connection, {t.name: _input_rows(table, t, paths) for t, paths in inputs.items()})
            connection.execute(f"create view __model as {table.sql}")
            connection.execute(f"copy (select {casts} from __model) to {literal(out)} ({options})")
            return
        except duckdb.OutOfMemoryException:
            cause = (
                f"needs more than {memory_limit()} of memory, even with half of the free disk to spill to. "
                "Look for a join that multiplies its rows, or raise KIOSKO_MEMORY_LIMIT."
            )
        except duckdb.IOException as error:
            cause = f"could not be written: {str(error).rpartition(': ')[2]}. Nothing was lost: fix that and run again."
        except duckdb.Error as error:
            cause = (
                f"failed with a {type(error).__name__}. DuckDB's message may quote values, so it is withheld: "
                "to see it, run the query on data/kiosko.duckdb."
            )
    raise KioskoError(f"{table.path}: the model {cause}")
