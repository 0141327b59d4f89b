"""The life cycle of sources. Protection rises by itself, and falls only with an approver's word."""

from collections.abc import Sequence
from functools import lru_cache

from kiosko_platform.contracts.declared import digest, header_key
from kiosko_platform.contracts.model import Model
from kiosko_platform.contracts.project import Project
from kiosko_platform.contracts.protection import Protection
from kiosko_platform.contracts.tables import Table
from kiosko_platform.errors import DeniedError, KioskoError, suggest
from kiosko_platform.governance.ledger import POLICY, Ledger, PolicyState, TableState, change, read_ledger
from kiosko_platform.governance.shields import declared_protections, inherited_shield, lowering_seal
from kiosko_platform.governance.standing import (
    SCOPE,
    declared_policy,
    left_to_review,
    policy_in_force,
    shape_of,
    source_of,
    standings,
    state_of,
)
from kiosko_platform.warehouse.access import account_name, current_account
from kiosko_platform.warehouse.audit import AuditLog
from kiosko_platform.warehouse.store import Outcome, Store


def raised(held: dict[str, Protection], new: dict[str, Protection]) -> dict[str, Protection]:
    return held | {key: protection.raised_to(held.get(key, protection)) for key, protection in new.items()}


def _advanced(project: Project, table: Table, state: TableState) -> TableState:
    """The state once the table's present declaration is taken in."""
    declared = {key: p for column in table.declared.columns for key, p in declared_protections(column).items()}
    update: dict[str, object] = {"version": digest(table.declared.model_dump_json())}
    contract = table.contract
    if not contract:
        return state.model_copy(update=update | {"held": raised(state.held, declared)})
    update["source"] = source_of(contract)
    if contract.status == "draft":  # A draft's proposals bind nobody.
        return state.model_copy(update=update | {"reviewed": None, "approved": None})
    if contract.status and not state.reviewed and not left_to_review(project, contract):
        update["reviewed"] = shape_of(contract)
    if state.approved != shape_of(contract):
        update["approved"] = None
    return state.model_copy(
        update=update | {"held": raised(state.held, declared), "scope": contract.scope | state.scope}
    )


@lru_cache(maxsize=4)
def unrecorded(project: Project, ledger: Ledger) -> dict[str, TableState | PolicyState]:
    """What has changed under `contracts/` and isn't in the ledger yet."""
    states = {name: _advanced(project, table, state_of(table, ledger)) for name, table in project.tables.items()}
    changed: dict[str, TableState | PolicyState] = {
        n: state for n, state in states.items() if state != ledger.tables.get(n)
    }
    policy = policy_in_force(project, ledger)
    return changed if policy == ledger.policy else changed | {POLICY: policy}


def reconcile(store: Store) -> None:
    if unrecorded(store.project, read_ledger(store)):
        with store.disk.lock("ledger"):
            states = unrecorded(store.project, read_ledger(store))
            actions = {name: "policy_change" if name == POLICY else "contract_change" for name in states}
            AuditLog(store.disk).append([change(store, actions[name], name, state) for name, state in states.items()])


def update_state(store: Store, action: str, name: str, **update: object) -> None:
    """Record a change of a table's state. The caller holds the ledger's lock if the change depends on the state."""
    with store.disk.lock("ledger"):
        reconcile(store)
        before = read_ledger(store).tables[name]
        if (after := before.model_copy(update=update)) != before:
            outcome: Outcome = "denied" if action == "word_refused" else "success"
            AuditLog(store.disk).append([change(store, action, name, after, outcome)])


def mark_reviewed(store: Store, dataset: str) -> None:
    update_state(store, "review", dataset, reviewed=shape_of(store.project.contract(dataset)), reopened=None)


def _require_approver(store: Store, action: str, resource: str) -> None:
    reconcile(store)
    approvers = standings(store).policy.approvers or (account_name(store.disk.data.stat().st_uid),)
    if current_account() not in approvers:
        store.audit(action, resource, "approvers", "denied")
        raise DeniedError(f"{current_account()} is not an approver. Ask {' or '.join(approvers)} to run this.")


def approve_source(store: Store, dataset: str) -> None:
    contract = store.project.contract(dataset)
    with store.disk.lock("ledger"):
        _require_approver(store, "approve", dataset)
        if standings(store).tables[dataset].stage == "draft":
            raise KioskoError(f"{dataset} is a draft. Review it first: kiosko source review {dataset}")
        update_state(store, "approve", dataset, approved=shape_of(contract))


def approve_lowering(store: Store, name: str, columns: Sequence[str]) -> dict[str, str]:
    """Let the named pending lowerings, or all of the table's, take effect. Returns them."""
    if not (table := store.project.tables.get(name)):
        raise KioskoError(f'There is no table "{name}". {suggest(name, store.project.tables)}')
    with store.disk.lock("ledger"):
        _require_approver(store, "approve_lowering", name)
        now, state = standings(store).tables, read_ledger(store).tables[name]
        pending = now[name].pending
        asked = [SCOPE if column == "scope" and column not in table.columns else column for column in columns] or list(
            pending
        )
        if idle := [column for column in asked if column not in pending]:
            raise KioskoError(f"No lowering of {name}.{idle[0]} is pending. See: kiosko source status")
        held, lowered = dict(state.held), dict(state.lowered)
        declared = {column.name: column for column in table.declared.columns}
        for column in set(asked) - {SCOPE}:
            keys = table.contract.by_name[column].header_keys if table.contract else {header_key(column)}
            held = {key: protection for key, protection in held.items() if key.partition("/")[0] not in keys}
            held |= declared_protections(declared[column]) if column in declared else {}
            held = raised(held, dict.fromkeys(keys, state.word[column]) if column in state.word else {})
            if isinstance(table.declared, Model):
                inherited = inherited_shield(
                    table.columns[column], {t: standing.shields for t, standing in now.items()}
                )
                lowered[column] = lowering_seal(table, column, inherited)
        scope = table.contract.scope if table.contract and SCOPE in asked else state.scope
        update_state(store, "approve_lowering", name, held=held, lowered=lowered, scope=scope)
        return {column: pending[column] for column in asked}


def approve_policy(store: Store) -> list[str]:
    with store.disk.lock("ledger"):
        _require_approver(store, "approve_policy", POLICY)
        now, declared = standings(store), declared_policy(store.project)
        if now.pending:
            state = declared.model_copy(update={"raw_pii": now.policy.raw_pii | declared.raw_pii})
            AuditLog(store.disk).append([change(store, "approve_policy", POLICY, state)])
        return now.pending
