"""Decide what each role sees of each table that it is granted. `sync` then writes it."""

import shlex
from dataclasses import dataclass, field
from datetime import date
from functools import lru_cache

from kiosko_platform.contracts.access.policy import ControlName
from kiosko_platform.contracts.access.protection import Mask
from kiosko_platform.contracts.contract import Dimension
from kiosko_platform.contracts.project import Project
from kiosko_platform.contracts.sql.lineage import ColumnRef
from kiosko_platform.contracts.sql.scope import SHARED
from kiosko_platform.contracts.tables import Table
from kiosko_platform.governance.grants import granted_parts
from kiosko_platform.governance.table_access import ProjectAccess, TableAccess, project_access
from kiosko_platform.serving.identifiers import is_denied_name
from kiosko_platform.serving.masks import mask_version
from kiosko_platform.storage.access import Conditions, refusal
from kiosko_platform.storage.workspace import Workspace


@dataclass(frozen=True)
class ColumnMasking:
    """How a column is served."""

    mask: Mask | None = None
    paths: dict[str, Mask | None] = field(default_factory=dict)

    @property
    def masks(self) -> list[Mask]:
        return [mask for mask in (self.mask, *self.paths.values()) if mask]

    def __str__(self) -> str:
        return "masked" if self.masks else "raw"

    def __repr__(self) -> str:
        """Served files are stored with a hash of this text, so it is spelled out and doesn't follow the class name."""
        return f"Shown(mask={self.mask!r}, paths={self.paths!r})"


@dataclass(eq=False)
class RoleView:
    role: str
    table: Table
    scanned: bool
    """Its text is searched for identifiers before it is published."""
    columns: dict[str, ColumnMasking] = field(default_factory=dict)
    withheld: dict[str, str] = field(default_factory=dict)
    rows: dict[str, list[tuple[str, ...]]] = field(default_factory=dict)
    """For each scope column, the lists of values that it must be in."""
    blocked_reason: str | None = None
    """Why nothing of it is served."""
    control: ControlName | None = None
    """The control that blocked it, if one did."""

    @property
    def name(self) -> str:
        return f"{self.role}/{self.table.name}"


def plan_views(workspace: Workspace) -> dict[str, RoleView]:
    project, now = workspace.project, project_access(workspace)
    unknown = frozenset(mask for mask in now.masks if not mask_version(mask, project.root))
    return _plan(project, now, Conditions(), project.policy.schedule.today(), unknown)


@lru_cache(maxsize=4)
def _plan(
    project: Project, now: ProjectAccess, conditions: Conditions, today: date, unknown_masks: frozenset[Mask]
) -> dict[str, RoleView]:
    views = {}
    for name, role in project.policy.roles.items():
        for table in (project.tables[granted] for granted in role.tables):
            excepted = project.policy.excepts("no_direct_identifiers", f"{name}/{table.name}", today)
            view = granted_view(name, table, project, now)
            view.scanned = view.scanned and not excepted
            view.blocked_reason = (
                refusal(project.policy, f"role:{name}", "query", f"serving/{view.name}", conditions)
                or now.tables[table.name].blocked_reason
                or choose_rows(view, now.policy.rows[name], now.tables[table.name])
                or (None if view.columns else "every granted column is withheld")
            )
            if not view.blocked_reason and (finding := _finding(view, project, today, unknown_masks)):
                view.control, view.blocked_reason = finding
            views[view.name] = view
    return views


def granted_view(role: str, table: Table, project: Project, access: ProjectAccess) -> RoleView:
    """The role's columns of the table, each raw, masked or withheld. Its rows and the controls are left out."""
    protections, has_raw_pii = access.tables[table.name].protections, access.policy.raw_pii[role]
    view = RoleView(role, table, scanned=not has_raw_pii)
    for name, parts in granted_parts(project.policy.roles[role], table.name, protections).items():
        is_raw = has_raw_pii and (role, ColumnRef(table.name, name)) not in access.waiting
        masks = {path: None if is_raw else protection.mask for path, protection in parts.items()}
        if parts:
            view.columns[name] = ColumnMasking(paths=masks) if protections[name].paths else ColumnMasking(masks[""])
        elif protections[name].protection:
            grant = f"{table.name}: [all, {name}]"
            view.withheld[name] = f"is restricted. To serve it, give {role} `{grant}` in contracts/policy.yaml"
        else:
            view.withheld[name] = _why_undecided(ColumnRef(table.name, name), access)
    return view


def _why_undecided(ref: ColumnRef, access: ProjectAccess) -> str:
    protections = access.grants.protections
    roots = sorted(access.grants.roots(ref))
    root = next((root for root in roots if not protections[root.table][root.column].protection), None)
    if not root:
        command = shlex.join(["kiosko", "source", "approve", ref.table, "--lowering", ref.column, "--as", "internal"])
        return f"is computed from json that is protected path by path. If it is harmless: {command}"
    why = (
        "has no classification or pii yet"
        if root == ref
        else f"derives from {root}, which has no classification or pii"
    )
    command = shlex.join(["kiosko", "source", "review", root.table, "--set", f"{root.column}=internal"])
    return f"{why}. If that is not personal: {command}"


def choose_rows(view: RoleView, limits: dict[Dimension, tuple[str, ...]], access: TableAccess) -> str | None:
    for dimension, values in limits.items():
        columns = access.tenancy[dimension]
        if columns is None:
            return f"the role is limited by {dimension}, and {view.table.name} is neither scoped by it nor shared"
        if columns != SHARED:
            view.rows.setdefault(min(columns), []).append(values)
    return None


def untraced_columns(table: Table) -> list[str]:
    return [name for name, column in table.columns.items() if not column.sources]


def _finding(
    view: RoleView, project: Project, today: date, unknown_masks: frozenset[Mask]
) -> tuple[ControlName, str] | None:
    table, excepts = view.table, project.policy.excepts
    if not table.declared.owner and not excepts("table_has_owner", table.name, today):
        return "table_has_owner", f"{table.name} has no owner"
    if (untraced := untraced_columns(table)) and not excepts("column_has_lineage", table.name, today):
        return "column_has_lineage", f"{table.name}.{untraced[0]} comes from no table"
    for name, masking in view.columns.items():
        if unknown := [mask for mask in masking.masks if mask in unknown_masks]:
            return "no_direct_identifiers", f"the mask {unknown[0]} of {name} isn't registered in extensions.py"
        if view.scanned and (denied := _denied_name(project, table, name, masking)):
            return "no_direct_identifiers", f"{denied} is named like an identifier, and isn't masked: mark it pii"
    return None


def _denied_name(project: Project, table: Table, name: str, masking: ColumnMasking) -> str | None:
    """The name, of the column, a raw path of it, or one that it is a copy of, that says it holds identifiers."""
    column = table.columns[name]
    if masking != ColumnMasking():
        raw = (path for path, mask in masking.paths.items() if not mask)
        return next((f"{name}.{path}" for path in raw if is_denied_name(path.rpartition(".")[2], "string")), None)
    if is_denied_name(name, column.type):
        return name
    originals = column.sources if column.copied and not table.contract else ()
    found = (_denied_name(project, project.tables[ref.table], ref.column, masking) for ref in originals)
    return next(filter(None, found), None)
