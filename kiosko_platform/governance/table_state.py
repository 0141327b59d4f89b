"""Bring a table's recorded state up to date with its declaration, and lift its floors when that is approved."""

from collections.abc import Mapping, Sequence
from itertools import product

from kiosko_platform.contracts.access.approvals import RepositoryApproval
from kiosko_platform.contracts.access.protection import Protection
from kiosko_platform.contracts.contract import Contract, Dimension
from kiosko_platform.contracts.declared import digest, header_key
from kiosko_platform.contracts.sources.address import overlap, source_address
from kiosko_platform.contracts.tables import Table
from kiosko_platform.governance.approval_state import ApprovalState, TableState
from kiosko_platform.governance.column_protection import declared_protection, raised

SCOPE = "(scope)"
"""Stands for a dataset's row scope wherever a column can be named."""
SERVING = "serving"
"""What the repository's approval of a source allows."""


def table_state(table: Table, approvals: ApprovalState) -> TableState:
    """A dataset that starts to read what another has read takes on that one's protection."""
    state = approvals.tables.get(table.name, TableState())
    if not table.contract:
        return state
    state = _following_fields(table.contract, state)
    if (source := source_address(table.contract)) in state.sources:
        return state
    floor, producer_floor, scope = state.protection_floor, state.producer_floor, state.scope
    for other in approvals.tables.values():
        if any(overlap(source, theirs) for theirs in other.sources):
            other = _following_fields(table.contract, other)
            floor, producer_floor = raised(floor, other.protection_floor), raised(producer_floor, other.producer_floor)
            scope = other.scope | scope
    floors = {"protection_floor": floor, "producer_floor": producer_floor, "scope": scope}
    return state.model_copy(update={"sources": [*state.sources, source], **floors})


def _following_fields(contract: Contract, state: TableState) -> TableState:
    """With no header a column needs no alias to be renamed, so a new one takes the floor of a lost one.

    That is the one in its place or, if fields were also added or moved, each one.
    """
    before, fields = state.fields, [header_key(column.name) for column in contract.columns]
    if fields == before[: len(fields)]:
        return state
    present = {key for column in contract.columns for key in column.header_keys}
    added = [header_key(column.name) for column in contract.columns if column.header_keys.isdisjoint(before)]
    renames = set() if contract.source.header else set(product(set(before) - present, added))
    changed = {(old, new) for old, new in zip(before, fields, strict=False) if old != new}
    if changed <= renames and len(fields) <= len(before):
        renames = changed

    def followed(floor: dict[str, Protection]) -> dict[str, Protection]:
        for (old, new), (key, protection) in product(sorted(renames), floor.items()):
            if key.partition("/")[0] == old:
                floor = raised(floor, {new + key.removeprefix(old): protection})
        return floor

    floors = {"protection_floor": followed(state.protection_floor), "producer_floor": followed(state.producer_floor)}
    lost = [old for old in before if old not in present and old not in dict(renames)]
    return state.model_copy(update={"fields": [*fields, *lost], **floors})


def scope_fingerprint(
    contract: Contract, dataset_ids: Mapping[str, str], scope_in_force: Mapping[Dimension, str] | None = None
) -> str:
    """What a review or an approval covers beyond the columns' protection."""
    links = [(name, key.table, to) for key in contract.links for name, to in key.pairs]
    references = sorted((name, f"{dataset_ids.get(table, table)}.{column}") for name, table, column in links)
    scope = {**contract.scope, **(scope_in_force or {})}
    return digest(sorted(scope.items()), contract.shared and not scope, references)


def scope_text(scope: Mapping[Dimension, str], shared: bool) -> str:
    return "shared" if shared else ", ".join(f"{dimension}: {column}" for dimension, column in scope.items()) or "none"


def declaration_text(table: Table, name: str) -> str | None:
    """What the table declares for a column or for its scope, as the repository's approvals spell it."""
    if table.contract and name == SCOPE:
        return scope_text(table.contract.scope, table.contract.shared)
    if name not in table.columns:
        return None
    if table.contract:
        return str(declared_protection(table.contract.by_name[name], TableState()))
    declared = (column.protection for column in table.declared.columns if column.name == name)
    return str(next(declared, None) or "as inherited")


def without_floor(table: Table, name: str, state: TableState) -> TableState:
    """The state in which nothing earlier protects the column, or the scope, more than today's declaration does."""
    if name == SCOPE:
        return state.model_copy(update={"scope": {}})
    keys = table.contract.by_name[name].header_keys if table.contract else {header_key(name)}
    floor = {key: each for key, each in state.protection_floor.items() if key.partition("/")[0] not in keys}
    producer_floor = raised(
        {key: each for key, each in state.producer_floor.items() if key not in keys}, state.producer_labels
    )
    update = {
        "protection_floor": floor,
        "producer_floor": producer_floor,
        "lowered": {column: each for column, each in state.lowered.items() if column != name},
        "lowered_to": {column: each for column, each in state.lowered_to.items() if column != name},
    }
    return state.model_copy(update=update)


def with_repository_approvals(table: Table, state: TableState, approvals: Sequence[RepositoryApproval]) -> TableState:
    """Each lifts a floor once. If the protection is raised and lowered again later, that needs a new approval."""
    for approval in approvals:
        ids = approval.id, approval.model_copy(update={"table": None}).id  # The file may follow a rename of its table.
        if approval.column and set(ids).isdisjoint(state.used_approvals):
            if approval.allows != declaration_text(table, approval.column):
                continue
            state = without_floor(table, approval.column, state)
        state = state.model_copy(update={"used_approvals": list(dict.fromkeys([*state.used_approvals, *ids]))})
    return state
