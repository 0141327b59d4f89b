"""Say whether each table is current. This is behind each role's `kiosko_status`, and the notes of `kiosko query`."""

from dataclasses import dataclass
from datetime import UTC, datetime

from kiosko_platform.contracts.tables import Table
from kiosko_platform.record.days import record_of, validated_days
from kiosko_platform.serving.role_folders import blocked_parts, served_files
from kiosko_platform.serving.views import RoleView, plan_views
from kiosko_platform.storage.incidents import Incident, incidents
from kiosko_platform.storage.tables import current_partitions, fits
from kiosko_platform.storage.workspace import Workspace, partition_name

_MOST_REASONS = 3


@dataclass(frozen=True)
class Currency:
    table_name: str
    is_current: bool
    built_at: datetime | None
    reason: str | None
    """Why it isn't current. It names tables and days, and nothing else of an incident."""


def table_currency(workspace: Workspace, table: Table) -> Currency:
    return _currency(workspace, table, _table_reasons(workspace, table))


def view_currency(workspace: Workspace, view: RoleView) -> Currency:
    """The table as one role gets it."""
    table = view.table
    if view.blocked_reason:
        return _currency(workspace, table, [f"it isn't served: {view.blocked_reason}"])
    reasons = _table_reasons(workspace, table) + [each.title for each in _blocking(workspace, {view.name})]
    if blocked := blocked_parts(workspace, view):
        reasons.append(f"a control keeps {', '.join(list(blocked)[:_MOST_REASONS])} out of it")
    if not reasons and is_behind(workspace, view):
        lags = "a newer version is" if served_files(workspace, view) else "it is empty, as its rows are"
        reasons.append(f"{lags} yet to be served, by the sensor or by kiosko run")
    return _currency(workspace, table, reasons)


def is_behind(workspace: Workspace, view: RoleView) -> bool:
    """Whether the role has another version of the table than the warehouse has, and may get that."""
    parts = {} if view.blocked_reason else current_partitions(workspace, view.table)
    built = {f"{view.table.name}/{partition_name(day)}.parquet": each.version for day, each in parts.items()}
    return built != {file: entry.source for file, entry in served_files(workspace, view).items()}


def role_currencies(workspace: Workspace, role: str) -> list[Currency]:
    return [view_currency(workspace, view) for view in plan_views(workspace).values() if view.role == role]


def _currency(workspace: Workspace, table: Table, reasons: list[str]) -> Currency:
    built_at = max((each.time for each in current_partitions(workspace, table).values()), default=None)
    built_at = built_at and built_at.astimezone(UTC)
    more = [f"and {len(reasons) - _MOST_REASONS:,} more"] if len(reasons) > _MOST_REASONS else []
    return Currency(table.name, not reasons, built_at, "; ".join([*reasons[:_MOST_REASONS], *more]) or None)


def blocking_incidents(workspace: Workspace, table: Table) -> list[Incident]:
    """Those that keep a delivery or a build out of the table, or out of what it is made from."""
    return _blocking(workspace, {each.name for each in _made_from(workspace, table)})


def _made_from(workspace: Workspace, table: Table) -> list[Table]:
    """The table, and for a model all that it is built on."""
    tables, upstream = workspace.project.tables, [table]
    for each in upstream:
        upstream += [tables[name] for name in each.inputs if not each.contract and tables[name] not in upstream]
    return upstream


def _missing_days(workspace: Workspace, table: Table) -> list[str]:
    """The days that a daily table should have and hasn't, as when only one was run after the warehouse was lost."""
    if not table.daily:
        return []
    built = current_partitions(workspace, table).keys()
    if table.contract:
        records = {day: record_of(workspace, table.name, day) for day in validated_days(workspace, table.name) - built}
        days = [day for day, record in records.items() if record and record.published]
        return [f"{table.name} {day} is yet to be built" for day in sorted(days, key=str)]
    inputs = (workspace.project.tables[name] for name in table.inputs)
    offered = {each.name: current_partitions(workspace, each).keys() for each in inputs if each.daily}
    reasons = []
    for day in sorted(set().union(*offered.values()) - built, key=str):
        lacking = " and ".join(name for name in offered if day not in offered[name])
        reasons.append(f"{table.name} {day} {f'waits for {lacking}' if lacking else 'is yet to be built'}")
    return reasons


def _table_reasons(workspace: Workspace, table: Table) -> list[str]:
    reasons = list(dict.fromkeys(each.title for each in blocking_incidents(workspace, table)))
    reasons = reasons or [why for each in _made_from(workspace, table) for why in _missing_days(workspace, each)]
    partitions = current_partitions(workspace, table)
    if not all(fits(table, each) for each in partitions.values()):
        return [*reasons, "its rows are withheld until it is built by its new definition"]
    return reasons or ([] if partitions else ["it has no rows yet"])


def _blocking(workspace: Workspace, names: set[str]) -> list[Incident]:
    return [each for each in incidents(workspace).open.values() if each.blocks and each.dataset in names]
