"""Compute each table's review status, column protection, pending approvals and tenant columns."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from typing import Literal, get_args

from kiosko_platform.contracts.access.approvals import RepositoryApproval, load_approvals
from kiosko_platform.contracts.access.protection import Mask, Protection
from kiosko_platform.contracts.contract import Contract, Dimension
from kiosko_platform.contracts.declared import digest, header_key
from kiosko_platform.contracts.model import Model, ModelColumn
from kiosko_platform.contracts.project import Project
from kiosko_platform.contracts.sql.lineage import ColumnRef
from kiosko_platform.contracts.sql.parsing import folded
from kiosko_platform.contracts.sql.scope import SHARED, Tenancy, tenancy
from kiosko_platform.contracts.tables import Table
from kiosko_platform.governance.approval_state import ApprovalState, PolicyState, TableState, read_approvals
from kiosko_platform.governance.column_fingerprints import ColumnFingerprints
from kiosko_platform.governance.column_protection import (
    NOTHING_RECORDED,
    ColumnProtection,
    declared_protection,
    disclosed_columns,
    inherited_protection,
    model_protection,
    raised,
    source_protection,
    strictest,
    with_referenced,
)
from kiosko_platform.governance.grants import RawColumns
from kiosko_platform.governance.policy_access import NO_APPROVAL_REQUIRED, PolicyAccess
from kiosko_platform.governance.table_state import (
    SCOPE,
    SERVING,
    scope_fingerprint,
    scope_text,
    table_state,
    with_repository_approvals,
)
from kiosko_platform.storage.workspace import Workspace

Stage = Literal["draft", "reviewed", "approved"]


@dataclass(frozen=True)
class TableAccess:
    protections: dict[str, ColumnProtection]
    pending: dict[str, str]
    """Each lowering that waits for an approver, by column."""
    tenancy: dict[Dimension, Tenancy]
    blocked_reason: str | None
    """Why it is served to nobody."""
    state: TableState
    """The recorded state, with what the table takes over from others and from the repository's approvals."""
    stage: Stage | None = None
    to_review: list[str] = field(default_factory=list)
    chosen_by: list[ColumnRef] = field(default_factory=list)
    """The sensitive columns that a model filters, joins or sorts on. All its columns inherit from them."""
    referenced: dict[str, Protection] = field(default_factory=dict)
    """What a dataset's columns inherit through references, for its floor. Drafts and pending columns set none."""

    @property
    def undecided(self) -> list[str]:
        return [name for name, in_force in self.protections.items() if not in_force.protection]


@dataclass(frozen=True, eq=False)
class ProjectAccess:
    tables: dict[str, TableAccess]
    policy: PolicyState
    pending: list[str]
    """Each change of the policy that waits for an approver."""
    waiting: frozenset[tuple[str, ColumnRef]]
    """Each role with `raw_pii`, and a personal column that it gets masked until an approver agrees."""
    grants: RawColumns

    @cached_property
    def masks(self) -> set[Mask]:
        """All that are in force."""
        columns = (in_force for access in self.tables.values() for in_force in access.protections.values())
        return {part.mask for each in columns for part in (each.protection, *each.paths.values()) if part and part.mask}

    @lru_cache(maxsize=1024)  # noqa: B019
    def sensitive_columns(self, table: Table) -> frozenset[str]:
        """The table's sensitive columns by name, and those of the tables that it refers to as `TABLE.COLUMN`."""
        prefixes = {table.name: "", **{name: f"{name}." for name in table.upstream}}
        return frozenset(
            prefix + column
            for name, prefix in prefixes.items()
            for column, in_force in self.tables[name].protections.items()
            if in_force.sensitive
        )


def project_access(workspace: Workspace) -> ProjectAccess:
    return access_under(workspace.project, read_approvals(workspace))


def access_under(project: Project, approvals: ApprovalState) -> ProjectAccess:
    # The repository's approvals count only once `approvals: repository` has itself been approved.
    is_approved = not approvals.policy or approvals.policy.approvals == "repository"
    repository = load_approvals(project.root) if project.policy.approvals == "repository" and is_approved else ()
    return _project_access(project, approvals, repository)


def declared_access(project: Project) -> ProjectAccess:
    """Access as the files declare it, as if every pending change were approved."""
    return _Resolver(project, ApprovalState(), (), approve_all=True).access()


@lru_cache(maxsize=4)
def _project_access(
    project: Project,
    approvals: ApprovalState,
    repository: tuple[RepositoryApproval, ...],
) -> ProjectAccess:
    return _Resolver(project, approvals, repository).access()


def approval_fingerprint(fingerprints: ColumnFingerprints, ref: ColumnRef, inherited: ColumnProtection) -> str:
    """An approval holds for one column's computation, and for one protection of its sources."""
    return digest(fingerprints.of(*ref), str(inherited))


def limits_on(project: Project, dataset: str) -> list[Dimension]:
    """What limits the rows of the roles that are granted the dataset, or a model of it."""
    tables = {dataset, *(table.name for table in project.derived_from(dataset))}
    return [limit for role in project.policy.roles.values() if tables.intersection(role.tables) for limit in role.rows]


def left_to_review(project: Project, contract: Contract) -> list[str]:
    unlabelled = [column for column in contract.columns if column.paths or not column.protection_or_default]
    left = [column.name for column in unlabelled if not declared_protection(column, NOTHING_RECORDED).protection]
    return left if contract.scope or contract.shared or not limits_on(project, contract.dataset) else [*left, SCOPE]


class _Resolver:
    """Goes through the tables in order, as each inherits from its inputs."""

    def __init__(
        self,
        project: Project,
        approvals: ApprovalState,
        repository: Sequence[RepositoryApproval],
        approve_all: bool = False,
    ) -> None:
        self.project, self.approvals = project, approvals
        self.dataset_ids = {name: known for name, known in approvals.dataset_ids if name in project.contracts}
        self.repository, self.approve_all = repository, approve_all
        self.tables: dict[str, TableAccess] = {}
        self.protections: dict[str, dict[str, ColumnProtection]] = {}
        self.by_id = ColumnFingerprints(project.tables, self.dataset_ids)
        # Another checkout doesn't know a dataset's earlier names, so the repository's approvals may use today's.
        self.fingerprints = (ColumnFingerprints(project.tables, {}), self.by_id)
        used = approvals.policy.used_approvals if approvals.policy else []
        self.policy_approvals = [each for each in repository if not each.table and each.id not in used]

    def access(self) -> ProjectAccess:
        recorded, approved = self.approvals.policy, {approval.allows for approval in self.policy_approvals}
        was_required = bool(recorded and recorded.require_approval and NO_APPROVAL_REQUIRED not in approved)
        needs_approval = (self.project.policy.require_approval or was_required) and not self.approve_all
        for name, table in self.project.tables.items():
            own = [each for each in self.repository if each.table in (name, self.dataset_ids.get(name, name))]
            state = with_repository_approvals(table, table_state(table, self.approvals), own)
            if isinstance(table.declared, Contract):
                self.tables[name] = self.dataset(table.declared, state, own, needs_approval)
            else:
                self.tables[name] = self.model(table, table.declared, state, own)
            self.protections[name] = self.tables[name].protections
        blocked = frozenset(name for name, access in self.tables.items() if access.blocked_reason)
        grants = RawColumns(self.project, self.dataset_ids, self.protections, blocked)
        policy = PolicyAccess(grants, recorded, approved)
        used = [approval.id for approval in self.policy_approvals if approval.allows in policy.approvable]
        in_force = policy.in_force.model_copy(update={"used_approvals": [*policy.in_force.used_approvals, *used]})
        return ProjectAccess(self.tables, in_force, policy.pending, frozenset(policy.waiting), grants)

    def dataset(
        self, contract: Contract, state: TableState, repository: Sequence[RepositoryApproval], needs_approval: bool
    ) -> TableAccess:
        referenced, protections, pending = self.referenced(contract), {}, {}
        has_floors = state.protection_floor or state.producer_floor or state.producer_labels
        for column in (with_referenced(column, referenced.get(column.name)) for column in contract.columns):
            in_force = source_protection(column, state)
            wanted = declared_protection(column, state) if has_floors else in_force
            protections[column.name] = in_force
            if in_force != wanted:
                pending[column.name] = f"{in_force} -> {wanted}"
        scope = contract.scope | state.scope
        if scope != contract.scope:
            pending[SCOPE] = f"{scope_text(scope, shared=False)} -> {scope_text(contract.scope, contract.shared)}"
        everyones = SHARED if contract.shared and not scope else None
        rows: dict[Dimension, Tenancy] = dict.fromkeys(get_args(Dimension), everyones)
        rows |= {dimension: frozenset([name]) for dimension, name in scope.items() if name in contract.by_name}
        left = left_to_review(self.project, contract)
        approved = {state.approved, *(each.fingerprint for each in repository if each.allows == SERVING)}
        if scope_fingerprint(contract, {}) in approved - {state.approved}:
            approved.add(scope_fingerprint(contract, self.dataset_ids))
        stage, why = _stage(contract, self.dataset_ids, state, left, approved, needs_approval)
        blocked_reason = why and f"{contract.dataset} {why}"
        return TableAccess(
            protections,
            pending,
            rows,
            blocked_reason,
            state,
            stage,
            left,
            referenced=self.referenced(contract, only_settled=True),
        )

    def referenced(self, contract: Contract, only_settled: bool = False) -> dict[str, Protection]:
        """For each column that references a sensitive one, the protection that it inherits."""
        inherited: dict[str, Protection] = {}
        links = [(name, key.table, to) for key in contract.links for name, to in key.pairs]
        for name, table, column in links:
            access = self.tables[table]
            target, is_settled = access.protections[column], not access.blocked_reason and column not in access.pending
            if target.protection and target.sensitive and (is_settled or not only_settled):
                inherited = raised(inherited, {name: target.protection})
        return inherited

    def model(
        self, table: Table, model: Model, state: TableState, repository: Sequence[RepositoryApproval]
    ) -> TableAccess:
        declared = {column.name: column for column in model.columns if column.protection}
        protections, pending = {}, {}
        for name, column in table.columns.items():
            inherited = inherited_protection(column, self.protections)
            floor = state.protection_floor.get(header_key(name))
            approved = self.approved(ColumnRef(table.name, name), declared.get(name), inherited, state, repository)
            if approved and approved.protection:
                floor = strictest([floor, approved.protection])
            in_force, wanted = model_protection(declared.get(name, approved), inherited, floor, bool(approved))
            protections[name] = in_force
            if in_force != wanted:
                pending[name] = f"{in_force} -> {wanted}"
        assert table.query
        inputs = {folded(name): self.tables[name] for name in table.inputs}
        rows: dict[Dimension, Tenancy] = {}
        for dimension in get_args(Dimension):
            found = tenancy(table.query, {name: source.tenancy[dimension] for name, source in inputs.items()})
            rows[dimension] = found and frozenset(name for name in table.columns if folded(name) in found)
        blocked_reason = next((source.blocked_reason for source in inputs.values() if source.blocked_reason), None)
        chosen_by = sorted(disclosed_columns(table.disclosures, self.protections))
        return TableAccess(protections, pending, rows, blocked_reason, state, chosen_by=chosen_by)

    def approved(
        self,
        ref: ColumnRef,
        declared: ModelColumn | None,
        inherited: ColumnProtection,
        state: TableState,
        repository: Sequence[RepositoryApproval],
    ) -> ModelColumn | None:
        """The declaration that an approver has agreed to, if an approval of the column still holds."""
        recorded = state.lowered.get(ref.column)
        if recorded and recorded == approval_fingerprint(self.by_id, ref, inherited):
            given = state.lowered_to.get(ref.column)
            return ModelColumn(name=ref.column, classification=given, pii=False) if given else declared
        for approval in (each for each in repository if each.column == ref.column):
            if approval.fingerprint in [approval_fingerprint(each, ref, inherited) for each in self.fingerprints]:
                if approval.classification:
                    return ModelColumn(name=ref.column, classification=approval.classification, pii=False)
                if declared and approval.allows == str(declared.protection):
                    return declared
        return declared if self.approve_all else None


def _stage(
    contract: Contract,
    dataset_ids: Mapping[str, str],
    state: TableState,
    left: list[str],
    approved: set[str | None],
    needs_approval: bool,
) -> tuple[Stage, str | None]:
    """The source's stage, and why it is served to nobody. While the old scope is in force, so is its review."""
    declared, in_force = scope_fingerprint(contract, dataset_ids), scope_fingerprint(contract, dataset_ids, state.scope)
    if contract.status == "draft" or (contract.status and not state.reviewed and left):
        return "draft", "is a draft"
    revised = contract.status and state.reviewed not in (None, declared)
    if revised and state.reviewed != in_force:
        return "draft", "has a revised scope or references, which reopened its review"
    stage: Stage = "draft" if revised or state.reopened else "approved" if declared in approved else "reviewed"
    waits = needs_approval and approved.isdisjoint([declared, in_force])
    return stage, "waits for approval" if waits else None
