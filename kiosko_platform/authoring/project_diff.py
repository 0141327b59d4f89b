"""What changed between two versions of a project: its contracts, models and policy, and who sees what."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from kiosko_platform.authoring.access_diff import AccessChange, access_changes
from kiosko_platform.authoring.diff import (
    BUMPS,
    Change,
    Difference,
    Kind,
    change_of,
    check_changes,
    compare,
    gravest_first,
)
from kiosko_platform.authoring.impact import Impact, reach_of
from kiosko_platform.contracts.access.policy import Policy
from kiosko_platform.contracts.contract import Contract
from kiosko_platform.contracts.model import Model
from kiosko_platform.contracts.project import Project
from kiosko_platform.contracts.sql.parsing import parse_query
from kiosko_platform.contracts.tables import Table
from kiosko_platform.governance.column_protection import ColumnProtection
from kiosko_platform.governance.table_access import declared_access
from kiosko_platform.governance.table_state import scope_fingerprint


@dataclass(frozen=True)
class TableDifference:
    table: str
    changes: tuple[Change, ...]
    version_due: str | None = None
    """For a contract whose `contract_version` hasn't risen far enough."""


@dataclass(frozen=True)
class ProjectDifference:
    tables: list[TableDifference]
    policy: tuple[Change, ...]
    access: list[AccessChange]
    affected: Impact

    @property
    def kinds(self) -> list[Kind]:
        """Of every change."""
        declared = [change for table in self.tables for change in table.changes] + list(self.policy)
        return [change.kind for change in declared] + [change.kind for change in self.access]

    @property
    def needs_review(self) -> bool:
        return any(BUMPS[kind] == "major" for kind in self.kinds)


def compare_projects(old: Project, new: Project) -> ProjectDifference:
    before, after = declared_access(old), declared_access(new)
    tables, reached = [], set[str]()
    pairs = list(_paired(old, new))
    new_names = {was.name: now.name for was, now in pairs if was and now}
    access = access_changes(old, before, new, after, new_names)
    roles = {change.role for change in access}
    for was, now in pairs:
        due = None
        if was and now and was.contract and now.contract:
            declared = [each for each in compare(was.contract, now.contract).changes if not _follows(each, new_names)]
            protections = before.tables[was.name].protections, after.tables[now.name].protections
            inherited = _inherited_lowerings(declared, *protections)
            difference = Difference(was.contract, now.contract, gravest_first([*declared, *inherited]))
            changes, due = difference.changes, None if difference.version_ok else difference.version_due
            changes = gravest_first([*changes, *_reopened_review(was.contract, now.contract, new_names)])
        elif was and now and was.name != now.name:  # The history of a renamed dataset.
            changes = (change_of("breaking", None, "table", was.name, now.name),)
        elif was and now and not (was.contract or now.contract):
            protections = before.tables[was.name].protections, after.tables[now.name].protections
            changes = gravest_first([*_model_changes(was, now), *_model_column_changes(was, now, *protections)])
        else:
            changes = (change_of("breaking" if was else "compatible", None, "table", _what(was), _what(now)),)
        if changes:
            tables.append(TableDifference(next(table.name for table in (now, was) if table), changes, due))
        for table, project in ((was, old), (now, new)):
            if table and changes:
                impact = reach_of(table.name, changes, project)
                reached, roles = reached.union(impact.tables), roles.union(impact.roles)
    affected = Impact(
        [name for name in new.tables | old.tables if name in reached],
        [name for name in new.policy.roles | old.policy.roles if name in roles],
    )
    return ProjectDifference(tables, gravest_first(_policy_changes(old.policy, new.policy)), access, affected)


def _follows(change: Change, new_names: Mapping[str, str]) -> bool:
    """Whether a reference only follows its table's new name."""
    table, _, column = (change.old or "").partition(".")
    return change.key in ("references", "baseline.from") and change.new == f"{new_names.get(table)}.{column}"


def _reopened_review(old: Contract, new: Contract, new_names: Mapping[str, str]) -> Iterator[Change]:
    """A scope that is only removed stays in force, and so does its review."""
    covered = scope_fingerprint(new, {}), scope_fingerprint(new, {}, old.scope)
    if old.status == new.status == "reviewed" and scope_fingerprint(old, new_names) not in covered:
        reopened = f"served to nobody until: kiosko source review {new.dataset}"
        yield change_of("breaking", None, "review", "done", reopened)


def _inherited_lowerings(
    declared: Iterable[Change], before: Mapping[str, ColumnProtection], after: Mapping[str, ColumnProtection]
) -> Iterator[Change]:
    """A dataset's column may have had its protection from one that it refers to."""
    own = {change.column for change in declared if change.kind == "lowered"}
    for name in (name for name in before if name in after and name not in own):
        if before[name].protection and not after[name].covers(before[name]):
            yield change_of("lowered", name, "protection", str(before[name]), str(after[name]))


def _paired(old: Project, new: Project) -> Iterator[tuple[Table | None, Table | None]]:
    """A new dataset that reads a removed one's source is that dataset, renamed."""
    removed = {name: table for name, table in old.tables.items() if name not in new.tables}
    for name, table in new.tables.items():
        earlier = old.tables.get(name)
        if not earlier:
            same = (other for other in removed.values() if _is_renamed(other, table, old, new))
            if earlier := next(same, None):
                del removed[earlier.name]
        yield earlier, table
    yield from ((table, None) for table in removed.values())


def _is_renamed(was: Table, now: Table, old: Project, new: Project) -> bool:
    if was.history_of and now.history_of:
        was, now = old.tables[was.history_of], new.tables[now.history_of]
    if not was.contract or not now.contract:
        return False
    return now.contract.renamed_from == was.name or was.contract.source == now.contract.source


def _what(table: Table | None) -> str | None:
    if not table:
        return None
    return "dataset" if table.contract else "model"


def _model_changes(old: Table, new: Table) -> Iterator[Change]:
    was, now = old.declared, new.declared
    assert isinstance(was, Model) and isinstance(now, Model)
    if was.query != now.query:  # The report leaves the SQL out, as its literals may be personal values.
        is_same = parse_query(was.query) == parse_query(now.query)
        yield change_of("wording" if is_same else "compatible", None, "query", None, "edited")
    if was.daily != now.daily:
        yield change_of("compatible", None, "daily", was.daily, now.daily)
    if set(was.primary_key) != set(now.primary_key):
        yield change_of("breaking", None, "primary_key", was.primary_key, now.primary_key)
    yield from check_changes(was.checks, now.checks)
    if was.owner != now.owner:  # A model without an owner isn't served.
        yield change_of("wording" if now.owner else "breaking", None, "owner", was.owner, now.owner)
    if was.description != now.description:
        yield change_of("wording", None, "description", was.description, now.description)


def _model_column_changes(
    old: Table, new: Table, before: Mapping[str, ColumnProtection], after: Mapping[str, ColumnProtection]
) -> Iterator[Change]:
    """These also follow from edits upstream, as through a `*` or an inherited mask."""
    for name in old.columns | new.columns:
        was, now = old.columns.get(name), new.columns.get(name)
        if not (was and now):
            yield change_of("breaking" if was else "compatible", name, "column", was and was.type, now and now.type)
            continue
        if was.sql_type != now.sql_type:
            yield change_of("breaking", name, "type", was.sql_type.lower(), now.sql_type.lower())
        if was.sources != now.sources:
            sources = (", ".join(map(str, column.sources)) for column in (was, now))
            yield change_of("compatible", name, "sources", *sources)
        if before[name] != after[name]:
            is_lower = before[name].protection and not after[name].covers(before[name])
            kind: Kind = "lowered" if is_lower else "compatible" if after[name].protection else "breaking"
            yield change_of(kind, name, "protection", str(before[name]), str(after[name]))
        if was.description != now.description and old.declared != new.declared:
            yield change_of("wording", name, "description", was.description, now.description)


def _policy_changes(old: Policy, new: Policy) -> Iterator[Change]:
    was, now = (policy.model_dump(mode="json") for policy in (old, new))
    roles_before, roles_after = was.pop("roles"), now.pop("roles")
    for key in was:
        if was[key] != now[key]:
            yield change_of(_policy_kind(key, was[key], now[key]), None, key, was[key], now[key])
    for name in roles_before | roles_after:
        role_before, role_after = roles_before.get(name), roles_after.get(name)
        if not (role_before and role_after):
            kind: Kind = "breaking" if role_before else "compatible"
            yield change_of(kind, None, f"roles.{name}", role_before and "role", role_after and "role")
            continue
        for key in role_before:
            if role_before[key] != role_after[key]:
                values = role_before[key], role_after[key]
                yield change_of(_policy_kind(key, *values), None, f"roles.{name}.{key}", *_differing(*values))


def _differing(old: Any, new: Any) -> tuple[Any, Any]:
    """Of two maps, only the entries that differ."""
    if not (isinstance(old, dict) and isinstance(new, dict)):
        return old, new
    was, now = ({k: v for k, v in one.items() if other.get(k) != v} for one, other in ((old, new), (new, old)))
    return was or None, now or None


def _policy_kind(key: str, old: Any, new: Any) -> Kind:
    """A key that isn't known to be harmless counts as lowering protection, unless it is emptied."""
    match key:
        case "owner" | "description":
            return "wording"
        case "schedule" | "tables" | "rows":  # The access changes judge what a grant gives.
            return "compatible"
        case "require_approval":
            return "compatible" if new else "lowered"
        case "approvers":
            return "wording" if set(old) == set(new) else "lowered" if old else "compatible"
        case "users" | "environments":  # None is no limit.
            return "lowered" if new is None or (old is not None and set(new) - set(old)) else "breaking"
        case "destinations":
            before, after = (
                {(d["url_env"], role) for d in each.values() for role in d["roles"]} for each in (old, new)
            )
            return "lowered" if after - before else "breaking" if before - after else "compatible"
        case "exceptions" | "trusted_writers":
            return "lowered" if any(each not in old for each in new) else "compatible"
    return "lowered" if new else "compatible"
