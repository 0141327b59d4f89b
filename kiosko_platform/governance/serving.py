"""Bringing the roles' folders into line with the views' plan."""

import shutil
from dataclasses import replace
from pathlib import Path

from kiosko_platform.contracts.declared import digest
from kiosko_platform.contracts.tables import no_rows
from kiosko_platform.gate.checksum import sha256_of
from kiosko_platform.governance.masks import mask_version, token_key
from kiosko_platform.governance.rendering import render
from kiosko_platform.governance.review import reconcile
from kiosko_platform.governance.role_folders import Served, commit, expel_intruders, intruders, roles_on_disk, served
from kiosko_platform.governance.views import View, plan_views
from kiosko_platform.warehouse.duckdb_views import all_rows_in, build_database
from kiosko_platform.warehouse.store import Outcome, Store, day_named, part_name
from kiosko_platform.warehouse.tables import fits, is_whole, own_stamps, part_path

Rendered = dict[str, tuple[Path, Served]]


def code_version_of(store: Store, view: View) -> str:
    """Changes when the view's plan or one of its masks does."""
    masks = [mask_version(mask, store.project.root) for shown in view.columns.values() for mask in shown.masks]
    origins = [view.table.origins[name] for name in view.columns]
    return digest(view.columns, origins, view.rows, view.scanned, masks)


def _recipe(store: Store, view: View, key: str) -> str:
    """All that decides a file's content besides its source: the code, and the token key if it needs one."""
    return digest(code_version_of(store, view), key)


def _key_for(store: Store, view: View, create: bool) -> str:
    needed = not view.closed and any("token" in shown.masks for shown in view.columns.values())
    return token_key(store, create) if needed else ""


def require_token_key(store: Store) -> None:
    for view in plan_views(store).values():
        _key_for(store, view, create=False)


def _differences(store: Store, view: View, recipe: str) -> tuple[dict[str, str], list[str]]:
    """The files to write, each with its source's version, and those to remove."""
    table, index = view.table, served_files(store, view)
    parts = {} if view.closed else own_stamps(store, table)
    wanted = {
        f"{table.name}/{part_name(day)}.parquet": (day, stamp) for day, stamp in parts.items() if fits(table, stamp)
    }
    remove = [file for file in index if file not in wanted]
    write = {}
    for file, (day, stamp) in wanted.items():
        entry = index.get(file)
        if (
            entry
            and (entry.recipe, entry.source) == (recipe, stamp.version)
            and _is_in_place(store, view.role, file, entry)
        ):
            continue
        if is_whole(store, table.name, day, stamp):
            write[file] = stamp.version
        elif entry and entry.recipe != recipe:  # It can't be made anew, and may show too much.
            remove.append(file)
    return write, remove


def _is_in_place(store: Store, role: str, file: str, entry: Served) -> bool:
    return store.disk.checksum(store.path("serving", role, file)) == (None if entry.blocked else entry.checksums[-1])


def is_current(store: Store, view: View) -> bool:
    return not any(_differences(store, view, _recipe(store, view, _key_for(store, view, create=False))))


def shows_too_much(store: Store, view: View) -> bool:
    """Whether a file in the role's folder was made by another plan than today's."""
    recipe = None if view.closed else _recipe(store, view, _key_for(store, view, create=False))
    return any(entry.recipe != recipe and not entry.blocked for entry in served_files(store, view).values())


def serve(store: Store, name: str) -> View | None:
    """Bring all stored days of the view `ROLE/TABLE` up to date."""
    role = name.partition("/")[0]
    with store.disk.lock(f"serving/{role}"):
        reconcile(store)
        if view := plan_views(store).get(name):
            expel_intruders(store, role)
            _serve_role(store, role, [view])
        return view


def _serve_role(store: Store, role: str, views: list[View]) -> None:
    """Call it under the role's lock. One view's failure is raised once the others are served."""
    failures = []
    for view in views:
        try:
            _serve_parts(store, view)
        except Exception as error:
            failures.append(error)
    _serve_database(store, role)
    if failures:
        raise failures[0]


def _serve_parts(store: Store, view: View) -> None:
    key = _key_for(store, view, create=True)
    code, recipe = code_version_of(store, view), _recipe(store, view, key)
    with store.disk.lock(view.table.name), store.disk.scratch() as folder:
        write, remove = _differences(store, view, recipe)
        new: Rendered = {}
        try:
            for file, version in write.items():
                source, out = part_path(store, view.table.name, day_named(Path(file).stem)), folder / Path(file).name
                checksum, column = render(view, source, version, key, out)
                blocked = column and f"{column} holds an e-mail address or a phone number: mark it pii"
                made = {"recipe": recipe, "code_version": code, "source": version, "run_id": store.run_id}
                new[file] = out, Served.model_validate(made | {"blocked": blocked, "checksums": [checksum]})
        except BaseException:  # What was made by an older plan may show too much, so it goes even now.
            outdated = [file for file, entry in served_files(store, view).items() if entry.recipe != recipe]
            _publish(store, view, {}, list({*remove, *outdated}))
            raise
        _publish(store, view, new, remove)


def _publish(store: Store, view: View, new: Rendered, remove: list[str]) -> None:
    if not new and not remove:
        return
    stopped = [Path(file).stem for file, (_, entry) in new.items() if entry.blocked]
    outcome: Outcome = "denied" if stopped or view.control else "success"
    rule = "no_direct_identifiers" if stopped else view.control or f"role:{view.role}"
    counts = {"written": len(new) - len(stopped), "removed": len(remove)}
    store.audit("publish", f"serving/{view.name}", rule, outcome, blocked=stopped, **counts)
    after = served_files(store, view) | {file: entry for file, (_, entry) in new.items()}
    if all(entry.blocked or file in remove for file, entry in after.items()):
        _serve_database(store, view.role, emptied=view.table.name)  # A view over no files would be an error.
    commit(store, view.role, new, remove)


def served_files(store: Store, view: View) -> dict[str, Served]:
    return {file: entry for file, entry in served(store, view.role).items() if file.startswith(f"{view.table.name}/")}


def role_queries(store: Store, role: str, emptied: str | None = None) -> dict[str, str]:
    """The SQL behind each table that the role can query."""
    queries = {}
    for view in plan_views(store).values():
        if view.role != role or view.closed:
            continue
        columns = [view.table.columns[name] for name in view.columns]
        empty = no_rows(replace(c, sql_type="VARCHAR") if view.columns[c.name].mask else c for c in columns)
        rows = all_rows_in(store.path("serving", view.name)) if view.table.name != emptied else None
        if rows or not blocked_parts(store, view):
            queries[view.table.name] = rows or empty
    return queries


def blocked_parts(store: Store, view: View) -> dict[str, str]:
    return {Path(file).stem: entry.blocked for file, entry in served_files(store, view).items() if entry.blocked}


def _database_recipe(store: Store, role: str, queries: dict[str, str]) -> str | None:
    """What the role's DuckDB file should be made by, or None if it is."""
    index, file = served(store, role), f"{role}.duckdb"
    recipe = digest(queries, sorted({entry.recipe for name, entry in index.items() if name != file}))
    current = file in index and index[file].recipe == recipe and _is_in_place(store, role, file, index[file])
    return None if current else recipe


def _serve_database(store: Store, role: str, emptied: str | None = None) -> None:
    if recipe := _database_recipe(store, role, queries := role_queries(store, role, emptied)):
        with store.disk.scratch() as folder:
            build_database(path := folder / "role.duckdb", queries)
            entry = Served(recipe=recipe, source="", checksums=[sha256_of(path)])
            commit(store, role, {f"{role}.duckdb": (path, entry)}, [])


def _ungranted(store: Store, role: str) -> list[str]:
    granted = store.project.policy.roles.get(role)
    files = served(store, role)
    return [file for file in files if not granted or ("/" in file and file.partition("/")[0] not in granted.tables)]


def all_current(store: Store) -> bool:
    return (
        not any(_ungranted(store, role) or intruders(store, role) for role in roles_on_disk(store))
        and all(is_current(store, view) for view in plan_views(store).values())
        and not any(_database_recipe(store, role, role_queries(store, role)) for role in store.project.policy.roles)
    )


def serve_all(store: Store, tables: set[str] | None = None) -> None:
    """Apply the policy to everything stored, or to these tables. One view's failure doesn't hold back the others."""
    reconcile(store)
    failures = []
    for role in dict.fromkeys([*roles_on_disk(store), *store.project.policy.roles]):
        with store.disk.lock(f"serving/{role}"):
            expel_intruders(store, role)
            _withdraw_ungranted(store, role)
            if role in store.project.policy.roles:
                views = [view for view in plan_views(store).values() if view.role == role]
                try:
                    _serve_role(store, role, [view for view in views if tables is None or view.table.name in tables])
                except Exception as error:
                    failures.append(error)
    if failures:
        raise failures[0]


def _withdraw_ungranted(store: Store, role: str) -> None:
    if ungranted := _ungranted(store, role):
        store.audit("withdraw", f"serving/{role}", "contracts/policy.yaml", files=len(ungranted))
        commit(store, role, {}, ungranted)
    if role not in store.project.policy.roles:
        shutil.rmtree(store.target("serving", role), ignore_errors=True)
        store.target("records", "served", f"{role}.json").unlink(missing_ok=True)
