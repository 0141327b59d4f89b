"""The asset specs of a project's tables: owners, groups, column schemas and column lineage."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from functools import cache, lru_cache
from typing import NamedTuple

import dagster as dg

from kiosko_platform.contracts.contract import Contract
from kiosko_platform.contracts.project import Project
from kiosko_platform.contracts.sql.lineage import WHOLE_TABLE, ColumnRef
from kiosko_platform.contracts.tables import Table, quarantine_name, raw_name
from kiosko_platform.defs.assets import markdown
from kiosko_platform.gate.quarantine import FAILED_CHECKS, REASONS
from kiosko_platform.gate.rules.row_rules import is_required
from kiosko_platform.governance.column_protection import ColumnProtection
from kiosko_platform.governance.shown_sql import shown_query
from kiosko_platform.governance.table_access import TableAccess, project_access
from kiosko_platform.readers.chunks import FILE, LINE, RECORD
from kiosko_platform.record.calendar import first_day
from kiosko_platform.reports.catalog import Kind, column_readers
from kiosko_platform.reports.constraint_text import limits_of
from kiosko_platform.reports.lineage import Lineage
from kiosko_platform.serving.sync import code_version_of
from kiosko_platform.serving.views import RoleView, plan_views
from kiosko_platform.storage.workspace import Workspace

KIND, OWNER = "kiosko/kind", "owner"
_QUARANTINE_COLUMNS = {
    FILE: ("string", "The delivered file."),
    LINE: ("integer", "Where the record starts."),
    FAILED_CHECKS: ("list", "The checks that the row failed."),
    REASONS: ("list", "Why."),
}


class _Column(NamedTuple):
    name: str
    type: str
    description: str | None
    sources: Sequence[ColumnRef]
    in_force: ColumnProtection
    constraints: dg.TableColumnConstraints | None = None
    masked: bool = False
    readers: str | None = None


@cache
def key_of(name: str) -> dg.AssetKey:
    return dg.AssetKey(name.split("/"))


def daily_partitions(workspace: Workspace) -> dg.DailyPartitionsDefinition:
    """One definition for the whole project, as a job can't mix start days or time zones. It includes today."""
    zone = workspace.project.policy.schedule.timezone
    return dg.DailyPartitionsDefinition(start_date=str(first_day(workspace)), timezone=zone, end_offset=1)


def owners(owner: str | None) -> list[str]:
    """Dagster takes only a full e-mail address or a team, so `data-engineering@kiosko` becomes a team."""
    if not owner:
        return []
    with suppress(dg.DagsterInvalidDefinitionError):
        return list(dg.AssetSpec("probe", owners=[owner]).owners)
    return [f"team:{owner.removeprefix('team:').partition('@')[0].strip() or owner}"]


def table_specs(workspace: Workspace, pictures: bool = False) -> dict[str, dg.AssetSpec]:
    now, days, groups = project_access(workspace).tables, daily_partitions(workspace), _groups(workspace.project)
    specs, readers = [], column_readers(workspace)
    for name, table in workspace.project.tables.items():
        made = _dataset_specs(table, table.contract, now[name]) if table.contract else [_model_spec(table, now[name])]
        for spec, columns in made:
            daily = table.daily if spec.key == key_of(name) else table.declared.daily
            placed = spec.replace_attributes(group_name=groups[name], partitions_def=days if daily else None)
            if spec.key == key_of(name):
                columns = [c._replace(readers=_seen_by(readers.get((name, c.name), {}))) for c in columns]
                if not table.contract and not table.history_of:
                    placed = placed.merge_attributes(
                        metadata={"sql": markdown.sql(shown_query(table, project_access(workspace)))}
                    )
            specs.append((placed, columns))
    specs += [_view_spec(workspace, view, now[view.table.name]) for view in plan_views(workspace).values()]
    pngs = {}
    if pictures:
        from kiosko_platform.reports.picture_cache import lineage_pictures  # A run needs none, nor Pillow.

        pngs = lineage_pictures(workspace.disk, [_lineage(spec, columns) for spec, columns in specs if columns])
    return {
        (name := spec.key.to_user_string()): _with_columns(spec, columns, pngs.get(name)) for spec, columns in specs
    }


_Made = tuple[dg.AssetSpec, list[_Column]]


def _seen_by(roles: dict[str, str]) -> str:
    named = [role if how == "raw" else f"{role} ({how})" for role, how in roles.items()]
    return f"Seen by {', '.join(named) or 'no role'}."


def _groups(project: Project) -> dict[str, str]:
    """A dataset shares a group with the models made from it alone, so the folded graph runs from left to right."""
    groups: dict[str, str] = {}
    for name, table in project.tables.items():
        sources = {name} if table.contract else {groups[source] for source in table.inputs}
        groups[name] = sources.pop() if len(sources) == 1 else "combined"
    return groups


def _spec(
    name: str, kind: Kind, table: Table, deps: Iterable[str], about: str | None, **facts: str | None
) -> dg.AssetSpec:
    metadata = {OWNER: table.declared.owner, "declared in": table.path, **facts}
    return dg.AssetSpec(
        key_of(name),
        deps=[key_of(dep) for dep in deps],
        description=about and markdown.escaped(about),
        owners=owners(table.declared.owner),
        kinds={"duckdb" if kind == "model" else "polars", "parquet"},
        tags={KIND: kind},
        code_version=table.code_version,
        metadata={label: fact for label, fact in metadata.items() if fact},
    )


def _columns(table: Table, access: TableAccess) -> list[_Column]:
    return [
        _Column(c.name, c.type, c.description, c.sources, access.protections[c.name]) for c in table.columns.values()
    ]


def _published_spec(table: Table, kind: Kind, deps: Iterable[str], access: TableAccess) -> dg.AssetSpec:
    """What needs someone's attention is also in the description, which is the first thing that the UI shows."""
    pending = "; ".join(f"{column}: {change}" for column, change in access.pending.items())
    troubles = {
        "pending approval": pending,
        "not served": access.blocked_reason,
        "undecided": ", ".join(access.undecided),
        "protected like what it filters on": ", ".join(map(str, access.chosen_by)),
    }
    notes = [f"{label.capitalize()}: {trouble}." for label, trouble in troubles.items() if trouble]
    about = " ".join(filter(None, [table.declared.description, *notes])) or None
    spec = _spec(table.name, kind, table, deps, about, review=access.stage, **troubles)
    return spec.merge_attributes(tags={"review": access.stage}) if access.stage else spec


def _dataset_specs(table: Table, contract: Contract, access: TableAccess) -> Iterator[_Made]:
    name, raw, columns = table.name, raw_name(table.name), _columns(table, access)
    source = contract.source.files if contract.source.is_landing else contract.source.place()
    delivered = [column._replace(type="string", sources=()) for column in columns]
    about = f"Deliveries of {name}, judged against its contract."
    yield _spec(raw, "raw", table, table.inputs, about, source=source), delivered
    typed = [column._replace(constraints=_constraints(contract, column.name)) for column in columns]
    yield _published_spec(table, "dataset", [raw], access), typed
    held = [column._replace(type="string") for column in columns]
    whole = [ColumnRef(raw, WHOLE_TABLE)]
    held += [_Column(extra, *about, whole, ColumnProtection(None)) for extra, about in _QUARANTINE_COLUMNS.items()]
    held.append(
        _Column(
            RECORD,
            "string",
            "A malformed record's whole text.",
            [c.sources[0] for c in columns],
            ColumnProtection(None),
        )
    )
    about = f"Rows of {name} that were held back, as delivered, with their reasons."
    yield _spec(quarantine_name(name), "quarantine", table, [raw], about), held


def _constraints(contract: Contract, name: str) -> dg.TableColumnConstraints:
    column = contract.by_name[name]
    return dg.TableColumnConstraints(not is_required(column, contract), (name,) in contract.keys, [*limits_of(column)])


def _model_spec(table: Table, access: TableAccess) -> _Made:
    return _published_spec(table, "model", table.upstream, access), _columns(table, access)


def _view_spec(workspace: Workspace, view: RoleView, access: TableAccess) -> _Made:
    table = view.table
    facts = {
        "not served": view.blocked_reason,
        "withheld": ", ".join(view.withheld),
        "rows limited by": ", ".join(view.rows),
    }
    about = f"{view.role}: what this role sees of {table.name}, on all stored days."
    spec = _spec(view.name, "view", table, [table.name, "access_policy"], about, **facts)
    columns = [
        c._replace(
            type="string" if shown.mask else c.type,
            sources=[ColumnRef(table.name, c.name)],
            masked=bool(shown.masks),
        )
        for c in _columns(table, access)
        if not view.blocked_reason and (shown := view.columns.get(c.name))
    ]
    return spec.replace_attributes(
        # The graph labels an asset with the last part of its key, so the role is shown as a kind.
        kinds={view.role[:63], "parquet"},
        group_name=f"role_{view.role}",
        code_version=code_version_of(workspace, view),
    ), columns


def _with_columns(spec: dg.AssetSpec, columns: list[_Column], png: bytes | None) -> dg.AssetSpec:
    described, lineage = [], {}
    for column in columns:
        protection = column.in_force.protection
        tags: dict[str, str] = {"classification": protection.classification} if protection else {}
        tags |= {"pii": "masked" if column.masked else "true"} if column.in_force.pii else {}
        origin, dependencies = _origin(tuple(column.sources))
        text = markdown.escaped(" ".join(filter(None, [column.description, origin, column.readers])))
        described.append(dg.TableColumn(column.name, column.type, text or None, column.constraints, tags))
        if dependencies:
            lineage[column.name] = dependencies
    metadata = {
        "dagster/column_schema": dg.TableSchema(described),
        "dagster/column_lineage": dg.TableColumnLineage(lineage),
    }
    picture = {"column lineage": markdown.picture("Column lineage", png)} if png else {}
    return spec.merge_attributes(metadata=metadata | picture)


@lru_cache(maxsize=1024)
def _origin(sources: tuple[ColumnRef, ...]) -> tuple[str | None, list[dg.TableColumnDep]]:
    """In words, and for Dagster. A dataset's columns have the same as its quarantine's, and one role's as another's."""
    named = [f"the rows of {ref.table}" if ref.column == WHOLE_TABLE else str(ref) for ref in sources]
    dependencies = [dg.TableColumnDep(key_of(ref.table), ref.column) for ref in sources]
    return f"From {', '.join(named)}." if named else None, dependencies


def _lineage(spec: dg.AssetSpec, columns: list[_Column]) -> Lineage:
    files = spec.metadata.get("source")  # A delivery's columns come from no table, but from its files.
    return Lineage(
        spec.key.to_user_string(),
        {column.name: [ColumnRef(files, column.name)] if files else column.sources for column in columns},
        {column.name: "masked" if column.masked else "personal" for column in columns if column.in_force.pii},
    )
