"""Bring a destination into line with a role's folder.

What a database holds is asked of the database itself, so a restored or emptied one is filled again.
"""

from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict
from typing import TYPE_CHECKING

from kiosko_platform.contracts.project import STATUS_TABLE
from kiosko_platform.destinations.tables import Sent, ServedTable, served_tables, status_table
from kiosko_platform.destinations.targets import Target, note_path, project_id, was_written
from kiosko_platform.errors import KioskoError
from kiosko_platform.sources.connecting import CONNECT_SECONDS, require_extra, secret
from kiosko_platform.sources.database.url import parse_url
from kiosko_platform.storage.incidents import about, incident_key, incidents, report
from kiosko_platform.storage.workspace import Workspace

if TYPE_CHECKING:
    from kiosko_platform.destinations.role_schema import RoleSchema


@contextmanager
def _opened(workspace: Workspace, target: Target, timeout_seconds: int) -> Iterator["RoleSchema"]:
    require_extra("postgres")
    from kiosko_platform.destinations.role_schema import open_schema

    url = parse_url(secret(target.url_env, f"destinations.{target.destination}.url_env"), target.url_env)
    if url.kind != "postgres":
        raise KioskoError(f"A destination is a PostgreSQL database, so {target.url_env} must start with postgresql://")
    with open_schema(url, target, project_id(workspace), timeout_seconds) as schema:
        yield schema


@contextmanager
def _changing(workspace: Workspace, target: Target, asset: str) -> Iterator["RoleSchema"]:
    """Hold the role's folder still, and say in any error which asset it is about."""
    try:
        with (
            workspace.disk.lock(f"serving/{target.role}"),
            _opened(workspace, target, target.timeout_seconds) as schema,
        ):
            yield schema
    except KioskoError as error:
        if not target.removed:
            raise KioskoError(f"{asset} was not sent. {error}") from None
        note = workspace.label(workspace.path("records", *note_path(target.url_env, target.role)))
        gone = f"If that database no longer exists, delete {note}."
        raise KioskoError(f"{asset} has left the policy, but its tables were not removed. {error} {gone}") from None


def stale_assets(workspace: Workspace, target: Target) -> list[str]:
    """Return the assets that differ from the role's folder: all of them, if the database can't be asked."""
    everything = [target.asset, *target.table_assets.values()]
    if target.removed or not was_written(workspace, target):
        return everything
    try:
        with _opened(workspace, target, CONNECT_SECONDS) as schema:
            stored = schema.read()
            if stored is None or not schema.is_restricted():
                return everything
    except KioskoError:
        return everything
    served = served_tables(workspace, target.role)
    served[STATUS_TABLE] = status_table(workspace, target.role, lagging=())
    sampled = {name: table for name, table in stored.items() if not table.has_old_sample}
    stale = [name for name, table in served.items() if name not in sampled or not sampled[name].matches(table)]
    has_leftovers = any(name not in served or table.unused_columns(served[name]) for name, table in stored.items())
    if not (stale or has_leftovers or _leftovers_key(target) in incidents(workspace).open):
        return []
    return [target.asset, *(target.table_assets[name] for name in stale if name != STATUS_TABLE)]


def holds_outdated_rows(workspace: Workspace, target: Target, tables: Collection[str]) -> bool:
    """Whether the database has rows of these tables that the folder hasn't. Raises if it can't be asked."""
    with _changing(workspace, target, target.asset) as schema:
        stored, served = schema.read() or {}, {} if target.removed else served_tables(workspace, target.role)
        if not schema.unlisted_tables().isdisjoint(served.keys() & tables):
            return True
    return any(
        table.has_old_sample or table.outdated(served[name])[0] if name in served else table.versions
        for name, table in stored.items()
        if name in tables or (name not in served and name != STATUS_TABLE)
    )


def materialized_views(workspace: Workspace, target: Target, tables: Collection[str]) -> list[str]:
    """Return other people's copies of these tables that the database knows of. Kiosko never touches them.

    A table that is no longer sent counts too, as it may be one of these under an earlier name.
    """
    with _opened(workspace, target, CONNECT_SECONDS) as schema:
        emptied = [name for name, table in (schema.read() or {}).items() if table.is_withdrawn]
        return schema.materialized_views([*tables, *emptied])


def sync_schema(workspace: Workspace, target: Target) -> None:
    """Create the schema, limit it to its group, and remove the tables that the role is no longer served."""
    with _changing(workspace, target, target.asset) as schema:
        if target.removed:
            return _remove(workspace, target, schema)
        _prepare(workspace, target, schema)
        served = served_tables(workspace, target.role)
        _withdraw_others(workspace, target, schema, {*served, STATUS_TABLE})
        _finish(workspace, target, schema, served)
        return schema.require_restricted()


def send_table(workspace: Workspace, target: Target, name: str) -> Sent | None:
    """Send the days that have changed. Returns None if the role isn't served the table now."""
    with _changing(workspace, target, target.table_assets[name]) as schema:
        _prepare(workspace, target, schema)
        served = served_tables(workspace, target.role)
        _withdraw_others(workspace, target, schema, {*served, STATUS_TABLE})
        try:
            sent = schema.send(served[name]) if name in served else None
        except Exception:
            if schema.is_lost:
                with suppress(Exception), _opened(workspace, target, target.timeout_seconds) as again:
                    again.take_over(schema)
                    again.delete_forbidden(served[name])
            with suppress(Exception):  # Readers learn that it lags, if the database still answers.
                _finish(workspace, target, schema, served)
            raise
        if sent and sent != Sent():
            _tell_owner(workspace, target.table_assets[name], sent)
            workspace.audit("publish", target.table_assets[name], f"role:{target.role}", "success", **asdict(sent))
        _finish(workspace, target, schema, served)
        return sent


def _tell_owner(workspace: Workspace, asset: str, sent: Sent) -> None:
    parts = [f"{name} didn't fit a new type, and was dropped" for name in sent.dropped]
    parts += [f"the materialized view {name} keeps what is now protected: make it again" for name in sent.exposed_in]
    if parts:
        notice = about(workspace, "drift", asset, None, "; ".join(parts))
        report(workspace, incident_key("drift", asset), notice, lasting=False)


def _prepare(workspace: Workspace, target: Target, schema: "RoleSchema") -> None:
    earlier_variable = schema.prepare()
    workspace.save(str, target.destination, "records", *note_path(target.url_env, target.role))
    if earlier_variable:  # The variable was renamed, so there is no other database to clear.
        workspace.target("records", *note_path(earlier_variable, target.role)).unlink(missing_ok=True)


def _withdraw_others(workspace: Workspace, target: Target, schema: "RoleSchema", served: Collection[str]) -> None:
    for name, stored in (schema.read() or {}).items():
        if name not in served and (stored.versions or not stored.is_withdrawn):
            schema.withdraw(name)
        if name not in served and not stored.is_withdrawn:
            workspace.audit("withdraw", f"{target.asset}/{name}", "contracts/policy.yaml")


def _finish(workspace: Workspace, target: Target, schema: "RoleSchema", served: dict[str, ServedTable]) -> None:
    """Update `kiosko_status`, and drop what has been emptied."""
    stored = schema.read() or {}
    lagging = [name for name, table in served.items() if name not in stored or not stored[name].matches(table)]
    schema.send(status := status_table(workspace, target.role, lagging))
    _report_leftovers(workspace, target, schema.tidy(served | {STATUS_TABLE: status}))


def _remove(workspace: Workspace, target: Target, schema: "RoleSchema") -> None:
    before = None
    while (left := set(schema.read() or ())) != before:  # One table's foreign key may have held up another.
        before = left
        _withdraw_others(workspace, target, schema, ())
        leftovers = schema.tidy({})
    _report_leftovers(workspace, target, leftovers)
    if not left:
        schema.drop()
        workspace.target("records", *note_path(target.url_env, target.role)).unlink(missing_ok=True)


def _leftovers_key(target: Target) -> str:
    return incident_key("destination", target.asset)


def _report_leftovers(workspace: Workspace, target: Target, leftovers: list[str]) -> None:
    summary = (
        f"Kiosko has emptied tables or columns that it no longer sends, but can't drop them: {'; '.join(leftovers)}. "
        "Those views now fail, or get no rows or NULL, and materialized ones keep old rows. Create them again, or drop "
        "them. "
        "A table whose rows a foreign key refers to is only closed. Until you drop that key it keeps its rows, "
        "which an administrator's views still show."
    )
    incident = about(workspace, "outdated view", target.asset, None, summary) if leftovers else None
    report(workspace, _leftovers_key(target), incident)
