"""Who gains or loses access to what between two versions of a project, once all is approved."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from kiosko_platform.authoring.diff import Kind
from kiosko_platform.contracts.access.protection import Mask, hides_as_much
from kiosko_platform.contracts.project import Project
from kiosko_platform.governance.column_protection import ColumnProtection
from kiosko_platform.governance.table_access import ProjectAccess
from kiosko_platform.serving.views import ColumnMasking, RoleView, choose_rows, granted_view


@dataclass(frozen=True)
class AccessChange:
    kind: Kind
    role: str
    table: str
    columns: tuple[str, ...]
    """Empty where it is the rows that changed."""
    old: str | None
    new: str | None
    gained: bool


def access_changes(
    old: Project, before: ProjectAccess, new: Project, after: ProjectAccess, new_names: Mapping[str, str]
) -> list[AccessChange]:
    """The gains first. A gain of protected values counts as lowered protection, and a loss as breaking."""
    old_views = {
        (role, new_names.get(table, table)): view for (role, table), view in _served_views(old, before).items()
    }
    new_views = _served_views(new, after)
    changes: list[AccessChange] = []
    for role, table in new_views | old_views:
        was, now = old_views.get((role, table)), new_views.get((role, table))
        alike: dict[AccessChange, list[str]] = {}
        for column, change in _column_changes(role, table, was, now, before, after):
            alike.setdefault(change, []).append(column)
        changes += [replace(change, columns=tuple(columns)) for change, columns in alike.items()]
        if was and now and _limits(was) != _limits(now):
            changes.append(_row_change(was, now))
    return sorted(changes, key=lambda change: (not change.gained, change.kind != "lowered"))


def _served_views(project: Project, access: ProjectAccess) -> dict[tuple[str, str], RoleView]:
    views = {}
    for name, role in project.policy.roles.items():
        for table in role.tables:
            view, own = granted_view(name, project.tables[table], project, access), access.tables[table]
            if not (own.blocked_reason or choose_rows(view, role.rows, own)):
                views[name, table] = view
    return views


def _column_changes(
    role: str, table: str, old: RoleView | None, new: RoleView | None, before: ProjectAccess, after: ProjectAccess
) -> Iterator[tuple[str, AccessChange]]:
    old_columns, new_columns = old.columns if old else {}, new.columns if new else {}
    for name in new_columns | old_columns:
        was, now = old_columns.get(name), new_columns.get(name)
        if was == now:
            continue
        gained = now is not None and (was is None or _shows_more(was, now))
        kind: Kind = "compatible" if gained else "breaking"
        if now and gained and (was or _shows_protected_values(now, after.tables[table].protections[name])):
            kind = "lowered"
        texts = (
            _masking_text(masking, access.tables[view.table.name].protections[name]) if masking and view else None
            for masking, view, access in ((was, old, before), (now, new, after))
        )
        yield name, AccessChange(kind, role, table, (), next(texts), next(texts), gained)


def _masks(masking: ColumnMasking) -> dict[str, Mask | None]:
    return masking.paths or {"": masking.mask}


def _shows_more(old: ColumnMasking, new: ColumnMasking) -> bool:
    was = _masks(old)
    for path, mask in _masks(new).items():
        earlier = was.get(path, was.get("", "redact"))
        if earlier and not (mask and hides_as_much(mask, earlier)):
            return True
    return False


def _shows_protected_values(masking: ColumnMasking, in_force: ColumnProtection) -> bool:
    return in_force.sensitive and not all(_masks(masking).values())


def _masking_text(masking: ColumnMasking, in_force: ColumnProtection) -> str:
    if masking.paths:
        return ", ".join(f"{path}: {mask or 'raw'}" for path, mask in masking.paths.items())
    if masking.mask:
        return f"masked ({masking.mask})"
    if in_force.protection and in_force.sensitive:
        return f"raw ({'personal' if in_force.pii else in_force.protection.classification})"
    return "raw"


def _limits(view: RoleView) -> dict[str, set[str]]:
    return {column: set.intersection(*map(set, lists)) for column, lists in view.rows.items()}


def _row_change(old: RoleView, new: RoleView) -> AccessChange:
    was, now = _limits(old), _limits(new)
    gained = any(column not in now or now[column] - values for column, values in was.items())
    before, after = (
        " and ".join(f"{column} in {', '.join(sorted(values))}" for column, values in limits.items()) or "all rows"
        for limits in (was, now)
    )
    return AccessChange("lowered" if gained else "breaking", new.role, new.table.name, (), before, after, gained)
