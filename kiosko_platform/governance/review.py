"""The life cycle of sources. Protection rises by itself, and falls only with an approver's word."""

from collections.abc import Sequence
from functools import lru_cache

from kiosko_platform.contracts.declared import digest, header_key
from kiosko_platform.contracts.project import Project
from kiosko_platform.contracts.tables import Table
from kiosko_platform.errors import DeniedError, KioskoError
from kiosko_platform.gate.fact import Fact
from kiosko_platform.governance.clearance import (
    SCOPE,
    clearances,
    declared_policy,
    ledger_state,
    left_to_review,
    policy_in_force,
    shape_of,
)
from kiosko_platform.governance.ledger import POLICY, Ledger, PolicyState, TableState, change, read_ledger
from kiosko_platform.governance.shields import Shield, inherited_shield, lowering_seal, raised, to_hold
from kiosko_platform.warehouse.access import account_name
from kiosko_platform.warehouse.audit import AuditLog
from kiosko_platform.warehouse.store import Outcome, Store
from kiosko_platform.wording import suggest


def _advanced(project: Project, table: Table, state: TableState) -> TableState:
    """The state once the table's present declaration is taken in."""
    update: dict[str, object] = {"version": digest(table.declared.model_dump_json())}
    contract = table.contract
    if contract and contract.status == "draft":  # A draft's proposals bind nobody.
        return state.model_copy(update=update | {"reviewed": None, "approved": None})
    entries = {key: held for column in table.declared.columns for key, held in to_hold(column, state).items()}
    update["held"] = raised(state.held, entries)
    if contract:
        update["scope"] = contract.scope | state.scope
        if contract.status and not state.reviewed and not left_to_review(project, contract):
            update["reviewed"] = shape_of(contract)
        if state.approved not in (shape_of(contract), shape_of(contract, state.scope)):
            update["approved"] = None
    return state.model_copy(update=update)


@lru_cache(maxsize=4)
def unrecorded(project: Project, ledger: Ledger) -> dict[str, TableState | PolicyState]:
    """What has changed under `contracts/` and isn't in the ledger yet."""
    states = {name: _advanced(project, table, ledger_state(table, ledger)) for name, table in project.tables.items()}
    changed: dict[str, TableState | PolicyState] = {
        n: state for n, state in states.items() if state != ledger.tables.get(n)
    }
    policy = policy_in_force(project, ledger)
    return changed if policy == ledger.policy else changed | {POLICY: policy}


def reconcile(store: Store) -> None:
    if unrecorded(store.project, read_ledger(store)):
        with store.disk.lock("kiosko.ledger"):
            states = unrecorded(store.project, read_ledger(store))
            actions = {name: "policy_change" if name == POLICY else "contract_change" for name in states}
            AuditLog(store.disk).append([change(store, actions[name], name, state) for name, state in states.items()])


def update_state(store: Store, action: str, name: str, **update: object) -> None:
    """Record a change of a table's state. The caller holds the ledger's lock if the change depends on the state."""
    with store.disk.lock("kiosko.ledger"):
        reconcile(store)
        before = read_ledger(store).tables[name]
        after = _advanced(store.project, store.project.tables[name], before.model_copy(update=update))
        if after != before:
            outcome: Outcome = "denied" if action == "word_refused" else "success"
            AuditLog(store.disk).append([change(store, action, name, after, outcome)])


def mark_reviewed(store: Store, dataset: str) -> None:
    update_state(store, "review", dataset, reviewed=shape_of(store.project.contract(dataset)), reopened=None)


class Approval(Fact):
    """What an approver agrees to."""

    table: str | None = None
    """None for the policy's pending changes."""
    lowering: bool = False
    columns: tuple[str, ...] = ()
    """Those whose lowering is meant. With none named, all that are pending."""

    @property
    def resource(self) -> str:
        return self.table or POLICY

    @property
    def action(self) -> str:
        return "approve_lowering" if self.lowering else "approve" if self.table else "approve_policy"


def approve(store: Store, approval: Approval, account: str) -> list[str]:
    """Record the account's approval, and return what it has approved."""
    name, tables = approval.table, store.project.tables
    if name and name not in tables:
        raise KioskoError(f'There is no table "{name}". {suggest(name, tables)}')
    with store.disk.lock("kiosko.ledger"):
        reconcile(store)
        approvers = clearances(store).policy.approvers or (account_name(store.disk.data.stat().st_uid),)
        if account not in approvers:
            store.audit(approval.action, approval.resource, "approvers", "denied", account=account)
            raise DeniedError(f"{account} is not an approver. Ask {' or '.join(approvers)} to run this.")
        if not name:
            return _approve_policy(store)
        if approval.lowering:
            return _approve_lowering(store, tables[name], approval.columns)
        return _approve_source(store, tables[name])


def _approve_source(store: Store, table: Table) -> list[str]:
    if not table.contract:
        raise KioskoError(f"{table.name} is a model, of which only a lowering is approved. Add --lowering.")
    if clearances(store).tables[table.name].stage == "draft":
        raise KioskoError(f"{table.name} is a draft. Review it first: kiosko source review {table.name}")
    update_state(store, "approve", table.name, approved=shape_of(table.contract))
    return [table.name]


def _approve_lowering(store: Store, table: Table, columns: Sequence[str]) -> list[str]:
    now, state = clearances(store).tables, read_ledger(store).tables[table.name]
    pending = now[table.name].pending
    asked = [SCOPE if column == "scope" and column not in pending else column for column in columns or pending]
    if idle := [column for column in asked if column not in pending]:
        raise KioskoError(f"No lowering of {table.name}.{idle[0]} is pending. See: kiosko source status")
    shields = {name: clearance.shields for name, clearance in now.items()}
    for column in asked:
        state = _released(table, column, state, shields)
    update_state(store, "approve_lowering", table.name, **dict(state))
    return [f"{table.name}.{column}: {pending[column]}" for column in asked]


def _released(table: Table, name: str, state: TableState, shields: dict[str, dict[str, Shield]]) -> TableState:
    """The state in which the column, or the scope, is held to no more than what is declared."""
    contract = table.contract
    if name == SCOPE:
        return state.model_copy(update={"scope": {}})
    keys = contract.by_name[name].header_keys if contract else {header_key(name)}
    held = {key: protection for key, protection in state.held.items() if key.partition("/")[0] not in keys}
    told = raised({key: protection for key, protection in state.told.items() if key not in keys}, state.word)
    lowered = {column: seal for column, seal in state.lowered.items() if column != name}
    if not contract and any(column.name == name and column.protection for column in table.declared.columns):
        lowered[name] = lowering_seal(table, name, inherited_shield(table.columns[name], shields))
    return state.model_copy(update={"held": held, "told": told, "lowered": lowered})


def _approve_policy(store: Store) -> list[str]:
    now, declared = clearances(store), declared_policy(store.project)
    if now.pending:
        roles = {"raw_pii": now.policy.raw_pii | declared.raw_pii, "rows": now.policy.rows | declared.rows}
        AuditLog(store.disk).append([change(store, "approve_policy", POLICY, declared.model_copy(update=roles))])
    return now.pending
