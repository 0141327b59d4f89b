"""A role's query. It can read that role's folder and nothing else, and write nothing."""

import re
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NoReturn

import duckdb
from sqlglot import exp, parse_one
from sqlglot.errors import SqlglotError

from kiosko_platform.contracts.sql.dialect import DUCKDB_OFFLINE
from kiosko_platform.contracts.tables import quarantine_name, raw_name
from kiosko_platform.errors import DeniedError, KioskoError
from kiosko_platform.interrupts import interruptible
from kiosko_platform.serving.role_folders import report_unexpected_files, unexpected_files, vanished
from kiosko_platform.serving.sync import role_queries
from kiosko_platform.serving.views import plan_views
from kiosko_platform.storage.access import Conditions, current_account, refusal
from kiosko_platform.storage.duckdb_views import confine, create_views
from kiosko_platform.storage.workspace import Workspace
from kiosko_platform.wording import suggest

# COPY may write wherever the role may read, and the two functions run any SQL that they are given.
_WRITERS = ("copy", "query", "json_execute_serialized_sql")


@contextmanager
def query_as(workspace: Workspace, role: str, sql: str) -> Iterator[duckdb.DuckDBPyRelation]:
    """The audit log gets the tables that were asked for, and never the query's text."""
    policy, (tables, columns) = workspace.project.policy, _names_in(workspace, sql)
    resource = f"serving/{role}" if role in policy.roles else "serving"

    def deny(error: KioskoError, rule: str = f"role:{role}" if role in policy.roles else "least_privilege") -> NoReturn:
        workspace.audit("query", resource, rule, "denied", tables=tables)
        raise error from None

    if role not in policy.roles:
        deny(KioskoError(f'There is no role "{role}". {suggest(role, policy.roles)}'))
    for asked in (resource, *(f"{resource}/{table}" for table in tables)):
        if why := refusal(policy, f"role:{role}", "query", asked, Conditions(account=current_account())):
            deny(DeniedError(f"Denied: {why}. Grants are in contracts/policy.yaml."))
    if files := unexpected_files(workspace, role):
        report_unexpected_files(workspace, role, files)
        deny(
            DeniedError(f"Denied: someone else than the publisher wrote in data/{resource}. Repair it: kiosko run"),
            "publisher_only",
        )
    if not workspace.path("serving", role).exists():
        raise KioskoError(f"Nothing is served to {role} yet. Publish it with: kiosko run")
    if gone := [file for file in vanished(workspace, role) if file.partition("/")[0] in tables]:
        raise KioskoError(f"data/{resource}/{gone[0]} is gone, so rows would be missing. Make it again: kiosko run")
    queries = role_queries(workspace, role)
    for view in (plan_views(workspace)[f"{role}/{table}"] for table in tables if table not in queries):
        deny(
            DeniedError(
                f"Denied: {view.name} isn't served: {view.blocked_reason or 'a control blocks it'}. See: kiosko status"
            )
        )
    with (
        workspace.disk.scratch() as spill,
        duckdb.connect(config=DUCKDB_OFFLINE) as connection,
        interruptible(connection.interrupt),
    ):
        confine(
            connection, [workspace.path("serving", role, table) for table in queries], policy.schedule.timezone, spill
        )
        create_views(connection, queries)
        try:
            if not _is_one_query(connection, sql):
                deny(DeniedError("Denied: a query is one SELECT, and changes nothing."))
            result = connection.sql(sql)
            workspace.audit("query", resource, f"role:{role}", tables=tables)
            yield result
        except duckdb.PermissionException:
            deny(DeniedError(f"Denied: a query reads only the tables of {role}: {', '.join(queries)}."))
        except duckdb.Error as error:
            if isinstance(error, duckdb.BinderException) and (withheld := _withheld(workspace, role, tables, columns)):
                deny(DeniedError(f"Denied: {role} isn't served {withheld}"))
            workspace.audit("query", resource, f"role:{role}", "failure", tables=tables)
            if unknown := re.match(r"Catalog Error: Table with name (.+) does not exist", str(error)):
                raise KioskoError(f'{role} has no table "{unknown[1]}". {suggest(unknown[1], queries)}') from None
            hint = (
                "\nA masked column is text, whatever its type." if isinstance(error, duckdb.ConversionException) else ""
            )
            raise KioskoError(f"{error}{hint}") from None


def _is_one_query(connection: duckdb.DuckDBPyConnection, sql: str) -> bool:
    """DuckDB calls a statement a SELECT even if a CTE of it is a COPY, so its parts are looked at too."""
    kinds = [statement.type.name for statement in connection.extract_statements(sql)]
    if kinds == ["SELECT"]:
        [(tree,)] = connection.execute("select lower(json_serialize_sql(?))", [sql]).fetchall()
        parts = ['"type":"copy_query_node"', *(f'"function_name":"{name}"' for name in _WRITERS)]
        return tree.startswith('{"error":false') and not any(part in tree for part in parts)
    # MULTI is any statement with a PIVOT in it, and DuckDB gives no tree of that.
    if kinds == ["MULTI"] and not {*re.findall(r"[a-z_]+", sql.lower())}.intersection(_WRITERS):
        with suppress(SqlglotError, RecursionError):
            return isinstance(parse_one(sql, read="duckdb"), exp.Query | exp.Pivot)
    return False


def _names_in(workspace: Workspace, sql: str) -> tuple[list[str], set[str]]:
    """The project's tables that the query names, and its columns. They word a denial: the confinement enforces it."""
    tables, columns = set[str](), set[str]()
    with suppress(SqlglotError, RecursionError):
        query = parse_one(sql, read="duckdb")
        tables = {table.name.lower() for table in query.find_all(exp.Table)}
        tables -= {cte.alias.lower() for cte in query.find_all(exp.CTE)}
        columns = {column.name.lower() for column in query.find_all(exp.Column)}
    project = workspace.project
    known = [*project.tables, *map(raw_name, project.contracts), *map(quarantine_name, project.contracts)]
    return [name for name in known if name.lower() in tables], columns


def _withheld(workspace: Workspace, role: str, tables: list[str], columns: set[str]) -> str:
    """The columns of the query that the role isn't served, and why. Empty if there are none."""
    views = [plan_views(workspace)[f"{role}/{table}"] for table in tables]
    unserved = columns - {name.lower() for view in views for name in view.columns}
    asked = [(view, name) for view in views for name in view.table.columns if name.lower() in unserved]
    reasons = [f"\n{view.table.name}.{name} {view.withheld[name]}" for view, name in asked if name in view.withheld]
    names = ", ".join(f"{view.table.name}.{name}" for view, name in asked)
    return names and f"{names}.{''.join(reasons) or ' Grants are in contracts/policy.yaml.'}"
