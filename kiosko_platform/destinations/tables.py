"""Describe the tables that a destination should hold for a role, from the role's folder."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import astuple, dataclass, field, replace

from kiosko_platform.contracts.declared import digest
from kiosko_platform.contracts.project import STATUS_TABLE
from kiosko_platform.contracts.sql.dialect import literal
from kiosko_platform.errors import KioskoError
from kiosko_platform.record.log import state_of
from kiosko_platform.serving.columns import STATUS_COLUMNS, STATUS_DESCRIPTION, ServedColumn, served_columns
from kiosko_platform.serving.role_folders import served_files
from kiosko_platform.serving.sync import role_queries, shows_too_much
from kiosko_platform.serving.table_status import role_currencies
from kiosko_platform.serving.views import RoleView, plan_views
from kiosko_platform.storage.duckdb_views import rows_of
from kiosko_platform.storage.workspace import Workspace

_WHOLE = "all"


@dataclass(frozen=True)
class ServedTable:
    name: str
    description: str | None
    columns: tuple[ServedColumn, ...]
    versions: dict[str, str]
    """The version of each partition, which changes whenever its rows do."""
    queries: Callable[[Collection[str]], dict[str, str]]
    """Returns the DuckDB SQL that reads each of these partitions."""
    daily: bool = False
    masks: Mapping[str, str] = field(default_factory=dict)
    """A hash of each column's name and mask."""
    row_limit: str | None = None
    """A hash too."""
    is_purging: bool = False
    """An erasure, expiry or withdrawal is under way, so no old version may stay."""

    @property
    def exposure(self) -> frozenset[str]:
        """What the role sees. Rows that were sent with an item that is no longer in the set may show too much."""
        return frozenset(filter(None, (self.row_limit, *self.masks.values())))


@dataclass(frozen=True)
class Sent:
    rows: int = 0
    partitions: int = 0
    deleted_partitions: int = 0
    dropped: tuple[str, ...] = ()
    """The indexes and constraints that didn't fit a column's new type."""
    exposed_in: tuple[str, ...] = ()
    """People's materialized views that keep rows from when the table was less protected."""


def served_tables(workspace: Workspace, role: str) -> dict[str, ServedTable]:
    project, views = workspace.project, plan_views(workspace)
    purging = {name for name in project.contracts if state_of(workspace, name).pending_removals}
    purging |= {model.name for name in purging for model in project.derived_from(name)}
    names = [name for name in role_queries(workspace, role) if name != STATUS_TABLE]
    return {name: _served_table(workspace, views[f"{role}/{name}"], name in purging) for name in names}


def _served_table(workspace: Workspace, view: RoleView, is_purging: bool) -> ServedTable:
    table, columns = view.table, served_columns(workspace, view)
    versions = {
        file.removeprefix(f"{table.name}/").removesuffix(".parquet"): entry.checksums[-1]
        for file, entry in served_files(workspace, view).items()
        if not entry.blocked
    }

    def queries(partitions: Collection[str]) -> dict[str, str]:
        paths = {name: workspace.path("serving", view.name, f"{name}.parquet") for name in partitions}
        is_altered = any(workspace.disk.checksum(path) != versions[name] for name, path in paths.items())
        if is_altered or shows_too_much(workspace, view):
            raise KioskoError(f"data/serving/{view.name} is out of date or was changed. Make it again: kiosko run")
        # An older day may lack a column that was added since, and then gets NULL.
        stored = [replace(table.columns[column.name], sql_type=column.stored_type) for column in columns]
        return {name: rows_of([path], stored) for name, path in paths.items()}

    masks, limit = {name: digest(name, masking) for name, masking in view.columns.items()}, digest(view.rows)
    description = table.declared.description
    return ServedTable(table.name, description, columns, versions, queries, table.daily, masks, limit, is_purging)


def status_table(workspace: Workspace, role: str, lagging: Collection[str]) -> ServedTable:
    """The role's `kiosko_status`, in which a table that the database has an older version of isn't current."""
    rows = []
    for currency in role_currencies(workspace, role):
        if currency.table_name in lagging:
            reason = currency.reason or "a newer version is yet to be sent"
            currency = replace(currency, is_current=False, built_at=None, reason=reason)
        rows.append(", ".join("null" if cell is None else literal(cell) for cell in astuple(currency)))
    names = ", ".join(column.name for column in STATUS_COLUMNS)
    query = f"from (values {', '.join(f'({row})' for row in rows)}) status ({names})"
    versions = {_WHOLE: digest(rows)} if rows else {}
    return ServedTable(STATUS_TABLE, STATUS_DESCRIPTION, STATUS_COLUMNS, versions, lambda _: {_WHOLE: query})
