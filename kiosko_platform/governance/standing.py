"""Where each table stands: its review, its protection in force, what is pending, and whose its rows are."""

from dataclasses import dataclass, field
from functools import lru_cache
from typing import Literal, get_args

from kiosko_platform.contracts.contract import Contract, Dimension
from kiosko_platform.contracts.declared import digest
from kiosko_platform.contracts.model import Model
from kiosko_platform.contracts.project import Project
from kiosko_platform.contracts.sql_lineage import folded
from kiosko_platform.contracts.sql_scope import SHARED, Tenancy, tenancy
from kiosko_platform.contracts.tables import Table
from kiosko_platform.governance.ledger import Ledger, PolicyState, TableState, read_ledger
from kiosko_platform.governance.shields import Shield, inherited_shield, model_shields, source_shield
from kiosko_platform.warehouse.store import Store

Stage = Literal["draft", "reviewed", "approved"]
SCOPE = "(scope)"


@dataclass(frozen=True)
class Standing:
    shields: dict[str, Shield]
    pending: dict[str, str]
    """Each lowering that waits for an approver, by column."""
    tenancy: dict[Dimension, Tenancy]
    closed: str | None
    """Why it is served to nobody."""
    stage: Stage | None = None
    to_review: list[str] = field(default_factory=list)

    @property
    def undecided(self) -> list[str]:
        return [name for name, shield in self.shields.items() if not shield.protection]


@dataclass(frozen=True, eq=False)
class Standings:
    tables: dict[str, Standing]
    policy: PolicyState
    pending: list[str]
    """Each change of the policy that waits for an approver."""

    def guarded(self, table: Table) -> frozenset[str]:
        """The table's guarded columns by name, and those of the tables that it refers to as `TABLE.COLUMN`."""
        prefixes = {table.name: "", **{name: f"{name}." for name in table.inputs}}
        return frozenset(
            prefix + column
            for name, prefix in prefixes.items()
            for column, shield in self.tables[name].shields.items()
            if shield.guarded
        )


def standings(store: Store) -> Standings:
    return _standings(store.project, read_ledger(store))


@lru_cache(maxsize=4)
def _standings(project: Project, ledger: Ledger) -> Standings:
    policy = policy_in_force(project, ledger)
    tables: dict[str, Standing] = {}
    shields: dict[str, dict[str, Shield]] = {}
    for name, table in project.tables.items():
        state = state_of(table, ledger)
        if isinstance(table.declared, Contract):
            tables[name] = _source(project, table.declared, state, policy)
        else:
            tables[name] = _model(table, table.declared, state, tables, shields)
        shields[name] = tables[name].shields
    declared = project.policy
    pending = [
        f"raw_pii for {name}" for name, role in declared.roles.items() if role.raw_pii and not policy.raw_pii[name]
    ]
    if set(declared.approvers) != set(policy.approvers):
        pending.append(f"approvers: {', '.join(declared.approvers) or 'the owner of the data folder'}")
    if policy.require_approval and not declared.require_approval:
        pending.append("require_approval: false")
    return Standings(tables, policy, pending)


def declared_policy(project: Project) -> PolicyState:
    policy = project.policy
    return PolicyState(
        version=digest(policy.model_dump_json()),
        raw_pii={name: role.raw_pii for name, role in policy.roles.items()},
        approvers=policy.approvers,
        require_approval=policy.require_approval,
    )


def policy_in_force(project: Project, ledger: Ledger) -> PolicyState:
    declared = declared_policy(project)
    if not (held := ledger.policy):
        return declared
    return PolicyState(
        version=declared.version,
        raw_pii=held.raw_pii | {name: raw and held.raw_pii.get(name, True) for name, raw in declared.raw_pii.items()},
        approvers=held.approvers,
        require_approval=held.require_approval or declared.require_approval,
    )


def source_of(contract: Contract) -> str:
    return contract.source.files or f"{contract.source.duckdb}:{contract.source.table}"


def state_of(table: Table, ledger: Ledger) -> TableState:
    """A new dataset on the files of a known one starts with that one's protection."""
    if state := ledger.tables.get(table.name):
        return state
    twins = (state for state in ledger.tables.values() if table.contract and state.source == source_of(table.contract))
    twin = next(twins, TableState())
    return TableState(held=twin.held, scope=twin.scope)


def shape_of(contract: Contract) -> str:
    """What a review or an approval covers beyond the columns' protection."""
    references = sorted((column.name, column.references) for column in contract.columns if column.references)
    return digest(sorted(contract.scope.items()), contract.shared, references)


def left_to_review(project: Project, contract: Contract) -> list[str]:
    left = [column.name for column in contract.columns if not source_shield(column, {}, None).protection]
    tables = {contract.dataset, *(table.name for table in project.derived_from(contract.dataset))}
    limited = any(role.rows and tables.intersection(role.tables) for role in project.policy.roles.values())
    return left + [SCOPE] * (limited and not contract.scope and not contract.shared)


def _source(project: Project, contract: Contract, state: TableState, policy: PolicyState) -> Standing:
    shields, pending = {}, {}
    for column in contract.columns:
        shields[column.name] = shield = source_shield(column, state.held, word := state.word.get(column.name))
        if shield != (wanted := source_shield(column, {}, word)):
            pending[column.name] = f"{shield} -> {wanted}"
    scope = contract.scope | state.scope
    if scope != contract.scope:
        pending[SCOPE] = f"{scope} -> {contract.scope or ('shared' if contract.shared else 'none')}"
    rows: dict[Dimension, Tenancy] = dict.fromkeys(
        get_args(Dimension), SHARED if contract.shared and not scope else None
    )
    rows |= {dimension: frozenset([name]) for dimension, name in scope.items() if name in contract.by_name}
    left, shape = left_to_review(project, contract), shape_of(contract)
    closed = None
    if contract.status == "draft" or (contract.status and not state.reviewed and left):
        closed = "is a draft"
    elif contract.status and state.reviewed not in (None, shape):
        closed = "has a revised scope or references, which reopened its review"
    stage: Stage = "draft" if closed or state.reopened else "approved" if state.approved == shape else "reviewed"
    if not closed and policy.require_approval and state.approved != shape:
        closed = "waits for approval"
    return Standing(shields, pending, rows, closed and f"{contract.dataset} {closed}", stage, left)


def _model(
    table: Table, model: Model, state: TableState, known: dict[str, Standing], inherited: dict[str, dict[str, Shield]]
) -> Standing:
    declared = {column.name: column for column in model.columns}
    shields, pending = {}, {}
    for name, column in table.columns.items():
        shields[name], wanted = model_shields(
            table, name, declared.get(name), inherited_shield(column, inherited), state
        )
        if shields[name] != wanted:
            pending[name] = f"{shields[name]} -> {wanted}"
    assert table.trace
    rows: dict[Dimension, Tenancy] = {}
    for dimension in get_args(Dimension):
        found = tenancy(table.trace.root, {folded(name): known[name].tenancy[dimension] for name in table.inputs})
        rows[dimension] = found and frozenset(name for name in table.columns if folded(name) in found)
    closed = next((known[name].closed for name in table.inputs if known[name].closed), None)
    return Standing(shields, pending, rows, closed)
