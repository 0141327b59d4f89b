"""A renamed dataset keeps its review, its approvals and its protection."""

from collections.abc import Iterable

from kiosko_platform.governance.approval_state import TableState, change, read_approvals
from kiosko_platform.governance.column_protection import raised
from kiosko_platform.storage.audit import AuditLog
from kiosko_platform.storage.workspace import Rename, Workspace


def carry_over_protection(workspace: Workspace, renames: Iterable[Rename]) -> None:
    """If a new name has had a table before, the stricter protection of the two holds."""
    with workspace.disk.lock("kiosko.approvals"):
        tables, events = read_approvals(workspace).tables, []
        for old, new, rename_id in renames:
            state, former = tables.get(old, TableState()), tables.get(new, TableState())
            if former.last_rename == rename_id:
                continue
            floors = {
                "protection_floor": raised(former.protection_floor, state.protection_floor),
                "producer_floor": raised(former.producer_floor, state.producer_floor),
                "scope": former.scope | state.scope,
            }
            event = change(workspace, "rename", new, state.model_copy(update={**floors, "last_rename": rename_id}))
            events.append(event | {"detail": event["detail"] | {"renamed_from": old}})
        AuditLog(workspace.disk).append(events)
