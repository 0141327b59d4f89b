"""Bring the roles' folders into line with the planned views."""

import io
import shutil
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import suppress
from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import polars as pl

from kiosko_platform.checksum import sha256_of
from kiosko_platform.contracts.declared import digest
from kiosko_platform.contracts.project import STATUS_TABLE
from kiosko_platform.contracts.tables import no_rows
from kiosko_platform.errors import KioskoError
from kiosko_platform.governance.review import reconcile
from kiosko_platform.personal_text import MAY_HOLD_IDENTIFIER
from kiosko_platform.serving.masks import mask_version, token_key
from kiosko_platform.serving.rendering import RenderedFile, Renderer
from kiosko_platform.serving.role_folders import (
    Served,
    blocked_parts,
    commit,
    has_unlisted_files,
    remove_unexpected_files,
    roles_on_disk,
    served,
    served_files,
    unexpected_files,
)
from kiosko_platform.serving.table_status import Currency, role_currencies
from kiosko_platform.serving.views import RoleView, plan_views
from kiosko_platform.storage.duckdb_views import FILE_FORMAT, all_rows_in, build_database
from kiosko_platform.storage.tables import current_partitions, fits, is_whole, partition_path
from kiosko_platform.storage.workspace import Outcome, Workspace, day_named, partition_name

Rendered = dict[str, tuple[Path, Served]]
_STATUS_FILE = f"{STATUS_TABLE}/all.parquet"
_STATUS_SCHEMA = pl.Schema(
    {"table_name": pl.String(), "is_current": pl.Boolean(), "built_at": pl.Datetime("us", "UTC"), "reason": pl.String()}
)


def code_version_of(workspace: Workspace, view: RoleView) -> str:
    """Changes when the view's plan, one of its masks, or the search for identifiers does."""
    masks = [mask_version(mask, workspace.project.root) for shown in view.columns.values() for mask in shown.masks]
    origins = [view.table.origins[name] for name in view.columns]
    return digest(view.columns, origins, view.rows, view.scanned and MAY_HOLD_IDENTIFIER, masks)


def _recipe(workspace: Workspace, view: RoleView, key: str) -> str:
    """All that decides a file's content besides its source: the code, and the token key if it needs one."""
    return digest(code_version_of(workspace, view), key)


def _key_for(workspace: Workspace, view: RoleView, create: bool) -> str:
    needed = not view.blocked_reason and any("token" in shown.masks for shown in view.columns.values())
    return token_key(workspace, create) if needed else ""


def require_token_key(workspace: Workspace) -> None:
    for view in plan_views(workspace).values():
        _key_for(workspace, view, create=False)


def _differences(
    workspace: Workspace, view: RoleView, recipe: str, trusts_index: bool = False
) -> Iterator[tuple[str, str | None]]:
    """Each file to write, with its source's version, and each to remove, with None. The latest days come first."""
    table, index = view.table, served_files(workspace, view)
    parts = {} if view.blocked_reason else current_partitions(workspace, table)
    for day, stamp in reversed(parts.items()):
        if not fits(table, stamp):
            continue
        entry = index.pop(file := f"{table.name}/{partition_name(day)}.parquet", None)
        is_listed = entry and (entry.recipe, entry.source) == (recipe, stamp.version)
        if entry and is_listed and (trusts_index or _is_in_place(workspace, view.role, file, entry)):
            continue
        if is_whole(workspace, table.name, day, stamp):
            yield file, stamp.version
        elif entry and entry.recipe != recipe:  # It can't be made anew, and may show too much.
            yield file, None
    for file in index:  # The table no longer has these.
        yield file, None


def _is_in_place(workspace: Workspace, role: str, file: str, entry: Served) -> bool:
    return workspace.disk.checksum(workspace.path("serving", role, file)) == (
        None if entry.blocked else entry.checksums[-1]
    )


def is_current(workspace: Workspace, view: RoleView) -> bool:
    return not any(_differences(workspace, view, _recipe(workspace, view, _key_for(workspace, view, create=False))))


def shows_too_much(workspace: Workspace, view: RoleView) -> bool:
    """Whether a file in the role's folder was made by another plan than today's."""
    recipe = None if view.blocked_reason else _recipe(workspace, view, _key_for(workspace, view, create=False))
    return any(entry.recipe != recipe and not entry.blocked for entry in served_files(workspace, view).values())


def serve(workspace: Workspace, name: str) -> RoleView | None:
    """Bring all stored days of the view `ROLE/TABLE` up to date."""
    role = name.partition("/")[0]
    with workspace.disk.lock(f"serving/{role}"):
        reconcile(workspace)
        if not (view := plan_views(workspace).get(name)):
            return None
        is_done = is_current(workspace, view) and not has_unlisted_files(workspace, role)
        if not is_done or _database_recipe(workspace, role, role_queries(workspace, role)):
            remove_unexpected_files(workspace, role)
            with Renderer(workspace.disk) as renderer:
                _serve_role(workspace, role, [view], renderer)
        return view


def _serve_role(workspace: Workspace, role: str, views: list[RoleView], renderer: Renderer) -> None:
    """Call it under the role's lock. One view's failure is raised once the others are served."""
    failures = []
    for view in views:
        try:
            _serve_parts(workspace, view, renderer)
        except Exception as error:
            failures.append(error)
    _serve_status(workspace, role)
    _serve_database(workspace, role)
    if failures:
        raise failures[0]


def serve_status(workspace: Workspace) -> None:
    """Bring each served role's `kiosko_status` up to date."""
    for role in workspace.project.policy.roles:
        with workspace.disk.lock(f"serving/{role}"):
            if _STATUS_FILE in served(workspace, role) and not unexpected_files(workspace, role):
                _serve_status(workspace, role)


def _status_to_serve(workspace: Workspace, role: str) -> tuple[Currency, ...] | None:
    """The rows of the role's `kiosko_status`, or None if its file has them."""
    rows, entry = tuple(role_currencies(workspace, role)), served(workspace, role).get(_STATUS_FILE)
    current = entry and entry.recipe == _status_recipe(rows) and _is_in_place(workspace, role, _STATUS_FILE, entry)
    return None if current else rows


def _serve_status(workspace: Workspace, role: str) -> None:
    if (rows := _status_to_serve(workspace, role)) is not None:
        with workspace.disk.scratch() as folder:
            (path := folder / "status.parquet").write_bytes(_status_parquet(rows))
            entry = Served(recipe=_status_recipe(rows), source="", checksums=[sha256_of(path)])
            commit(workspace, role, {_STATUS_FILE: (path, entry)}, [])


def _status_recipe(rows: tuple[Currency, ...]) -> str:
    return digest([vars(row) for row in rows])


@lru_cache(maxsize=16)
def _status_parquet(rows: tuple[Currency, ...]) -> bytes:
    """Roles that are granted the same tables have the same rows."""
    pl.DataFrame([vars(row) for row in rows], _STATUS_SCHEMA).write_parquet(file := io.BytesIO())
    return file.getvalue()


def _serve_parts(workspace: Workspace, view: RoleView, renderer: Renderer) -> None:
    key = _key_for(workspace, view, create=True)
    code, recipe = code_version_of(workspace, view), _recipe(workspace, view, key)
    with workspace.disk.lock(view.table.name):
        differences = dict(sorted(_differences(workspace, view, recipe)))
        write = {file: version for file, version in differences.items() if version}
        remove = [file for file in differences if file not in write]
        new: Rendered = {}
        try:
            for file, started in _start_rendering(workspace, view, key, write, renderer).items():
                path, checksum, blocked = started.result()
                made = {"recipe": recipe, "code_version": code, "source": write[file], "run_id": workspace.run_id}
                new[file] = path, Served.model_validate(made | {"blocked": blocked, "checksums": [checksum]})
        except BaseException:  # What was made by an older plan may show too much, so it goes even now.
            outdated = [file for file, entry in served_files(workspace, view).items() if entry.recipe != recipe]
            _publish(workspace, view, {}, list({*remove, *outdated}))
            raise
        _publish(workspace, view, new, remove)


def _start_rendering(
    workspace: Workspace, view: RoleView, key: str, write: dict[str, str], renderer: Renderer
) -> dict[str, Future[RenderedFile]]:
    sources = {file: partition_path(workspace, view.table.name, day_named(Path(file).stem)) for file in write}
    return {file: renderer.start(view, sources[file], write[file], key) for file in write}


def _render_ahead(workspace: Workspace, views: list[RoleView], renderer: Renderer) -> None:
    """Start on every role's files while the first role's are put in place. No lock is needed, as it is only a guess."""
    for view in views:
        with suppress(KioskoError):  # Serving the view will say so.
            key = _key_for(workspace, view, create=True)
            differences = sorted(_differences(workspace, view, _recipe(workspace, view, key), trusts_index=True))
            write = {file: version for file, version in differences if version}
            _start_rendering(workspace, view, key, write, renderer)


def _publish(workspace: Workspace, view: RoleView, new: Rendered, remove: list[str]) -> None:
    if not new and not remove:
        return
    stopped = [Path(file).stem for file, (_, entry) in new.items() if entry.blocked]
    outcome: Outcome = "denied" if stopped or view.control else "success"
    rule = "no_direct_identifiers" if stopped else view.control or f"role:{view.role}"
    counts = {"written": len(new) - len(stopped), "removed": len(remove)}
    workspace.audit("publish", f"serving/{view.name}", rule, outcome, blocked=stopped, **counts)
    after = served_files(workspace, view) | {file: entry for file, (_, entry) in new.items()}
    if all(entry.blocked or file in remove for file, entry in after.items()):
        _serve_database(workspace, view.role, emptied=view.table.name)  # A view over no files would be an error.
    commit(workspace, view.role, new, remove)


def role_queries(workspace: Workspace, role: str, emptied: str | None = None) -> dict[str, str]:
    """The SQL behind each table that the role can query."""
    queries = {}
    for view in plan_views(workspace).values():
        if view.role != role or view.blocked_reason:
            continue
        columns = [view.table.columns[name] for name in view.columns]
        empty = no_rows(replace(c, sql_type="VARCHAR") if view.columns[c.name].mask else c for c in columns)
        rows = all_rows_in(workspace.path("serving", view.name)) if view.table.name != emptied else None
        if rows or not blocked_parts(workspace, view):
            queries[view.table.name] = rows or empty
    if status := all_rows_in(workspace.path("serving", role, STATUS_TABLE)):
        queries[STATUS_TABLE] = status
    return queries


def _database_recipe(workspace: Workspace, role: str, queries: dict[str, str]) -> str | None:
    """What the role's DuckDB file should be made by, or None if it is."""
    index, file = served(workspace, role), f"{role}.duckdb"
    recipes = {entry.recipe for name, entry in index.items() if name not in (file, _STATUS_FILE)}
    recipe = digest(FILE_FORMAT, queries, sorted(recipes))
    current = file in index and index[file].recipe == recipe and _is_in_place(workspace, role, file, index[file])
    return None if current else recipe


def _serve_database(workspace: Workspace, role: str, emptied: str | None = None) -> None:
    if recipe := _database_recipe(workspace, role, queries := role_queries(workspace, role, emptied)):
        with workspace.disk.scratch() as folder:
            build_database(path := folder / "role.duckdb", queries)
            entry = Served(recipe=recipe, source="", checksums=[sha256_of(path)])
            commit(workspace, role, {f"{role}.duckdb": (path, entry)}, [])


def _ungranted(workspace: Workspace, role: str) -> list[str]:
    granted = workspace.project.policy.roles.get(role)
    if not granted:
        return list(served(workspace, role))
    tables = {*granted.tables, STATUS_TABLE}
    return [file for file in served(workspace, role) if "/" in file and file.partition("/")[0] not in tables]


def all_current(workspace: Workspace) -> bool:
    return (
        not any(_ungranted(workspace, role) or unexpected_files(workspace, role) for role in roles_on_disk(workspace))
        and all(is_current(workspace, view) for view in plan_views(workspace).values())
        and not any(
            _status_to_serve(workspace, role) is not None
            or _database_recipe(workspace, role, role_queries(workspace, role))
            for role in workspace.project.policy.roles
        )
    )


def serve_all(workspace: Workspace, tables: set[str] | None = None) -> None:
    """Apply the policy to everything stored, or to these tables. One view's failure doesn't hold back the others."""
    reconcile(workspace)
    failures = []

    def wanted() -> list[RoleView]:
        return [view for view in plan_views(workspace).values() if tables is None or view.table.name in tables]

    with workspace.disk.many_writes(), Renderer(workspace.disk) as renderer:
        _render_ahead(workspace, wanted(), renderer)
        for role in dict.fromkeys([*roles_on_disk(workspace), *workspace.project.policy.roles]):
            with workspace.disk.lock(f"serving/{role}"):
                remove_unexpected_files(workspace, role)
                _withdraw_ungranted(workspace, role)
                if role not in workspace.project.policy.roles:
                    continue
                try:
                    _serve_role(workspace, role, [view for view in wanted() if view.role == role], renderer)
                except Exception as error:
                    failures.append(error)
    if failures:
        raise failures[0]


def _withdraw_ungranted(workspace: Workspace, role: str) -> None:
    if ungranted := _ungranted(workspace, role):
        workspace.audit("withdraw", f"serving/{role}", "contracts/policy.yaml", files=len(ungranted))
        commit(workspace, role, {}, ungranted)
    if role not in workspace.project.policy.roles:
        shutil.rmtree(workspace.target("serving", role), ignore_errors=True)
        workspace.target("records", "served", f"{role}.json").unlink(missing_ok=True)
