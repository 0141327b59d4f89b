"""What has been reviewed and approved, and how far protection may fall. It is a replay of the audit log."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import ConfigDict, Field

from kiosko_platform.contracts.access.policy import ApprovalStore
from kiosko_platform.contracts.access.protection import Classification, Protection
from kiosko_platform.contracts.contract import Dimension
from kiosko_platform.errors import KioskoError
from kiosko_platform.storage.audit import AuditLog, Event
from kiosko_platform.storage.workspace import Outcome, Workspace
from kiosko_platform.stored_model import StoredModel

POLICY = "policy.yaml"


class TableState(StoredModel):
    """Columns go by their header keys, so that a new spelling of a name is the same column."""

    # The aliases are keys in sealed audit events, which can't be rewritten. Without them, protection would drop.
    model_config = ConfigDict(validate_by_name=True, serialize_by_alias=True)

    version: str = ""
    sources: list[str] = []
    """Each file pattern or DuckDB table that it has been read from."""
    fields: list[str] = []
    """The columns in order, which is all that tells them apart in a file with no header. Lost ones come last."""
    protection_floor: dict[str, Protection] = Field({}, alias="held")
    """The strictest protection that each column, or `COLUMN/PATH`, has had since a lowering was last approved."""
    scope: dict[Dimension, str] = {}
    lowered: dict[str, str] = {}
    """For a model: each column that may be less protected than its sources, and the fingerprint that was approved."""
    lowered_to: dict[str, Classification] = {}
    """The class that the approver gave, for those of them whose protection the model doesn't declare."""
    reviewed: str | None = None
    approved: str | None = None
    """The scope and references that were reviewed, and approved."""
    reopened: str | None = None
    producer_labels: dict[str, Protection] = Field({}, alias="word")
    """The sensitivity that the newest delivery's manifests give each column."""
    producer_floor: dict[str, Protection] = Field({}, alias="told")
    """The strictest label in any manifest since a lowering was last approved."""
    manifest_errors: list[str] = Field([], alias="word_refused")
    new_columns: list[str] = []
    table_columns: dict[str, str] | None = None
    """For a DuckDB source: its table's columns and types, when it was last seen."""
    table_missing: bool = False
    used_approvals: list[str] = []
    """The ids of the repository's approvals that have been applied, as each lifts a floor only once."""
    last_rename: str | None = None


class PolicyState(StoredModel):
    version: str
    raw_pii: dict[str, bool]
    rows: dict[str, dict[Dimension, tuple[str, ...]]] = {}
    """Both for every role that there has ever been."""
    approvers: tuple[str, ...]
    require_approval: bool
    approvals: ApprovalStore = "audit_log"
    raw_columns: dict[str, dict[str, list[str]]] | None = None
    """While approvers are listed: for each role with `raw_pii`, the columns that it gets raw, and their sources."""
    used_approvals: list[str] = []


class ApprovalState(StoredModel):
    tables: dict[str, TableState] = {}
    policy: PolicyState | None = None
    revision: str = ""
    offset: int = 0
    seal: str = ""
    dataset_ids: tuple[tuple[str, str], ...] = Field((), exclude=True)
    """Each renamed dataset's name and id. Approvals refer to a dataset by its id, so that they outlast a rename."""

    def __hash__(self) -> int:
        return hash(self.revision)

    def __eq__(self, other: Any) -> bool:
        return isinstance(other, ApprovalState) and (self.revision, self.dataset_ids) == (
            other.revision,
            other.dataset_ids,
        )


_last_read: dict[Path, tuple[object, ApprovalState]] = {}


def read_approvals(workspace: Workspace) -> ApprovalState:
    """A run asks for each day and each role, so the answer is kept until the audit log changes."""
    log = AuditLog(workspace.disk)
    version = log.version(), workspace.dataset_ids
    if (last := _last_read.get(log.path)) is None or last[0] != version:
        last = _last_read[log.path] = version, _replayed(workspace)
    return last[1]


def _replayed(workspace: Workspace) -> ApprovalState:
    """Replay the audit log. A stored copy of the result saves reading it from its start."""
    stored = None
    with suppress(KioskoError):  # A damaged copy is made again.
        stored = workspace.load(ApprovalState, "records", "ledger.json")
    saved = stored or ApprovalState()
    tables, policy, revision = dict(saved.tables), saved.policy, saved.revision
    end, count = (saved.offset, saved.seal), 0
    for event, offset in AuditLog(workspace.disk).events(saved.offset, saved.seal):
        end, count = (offset, event["seal"]), count + 1
        if state := event["detail"].get("state"):
            revision = event["seal"]
            if event["resource"] == POLICY:
                policy = PolicyState.model_validate(state)
            else:
                tables[event["resource"]] = TableState.model_validate(state)
    renamed = tuple(sorted((name, known) for name, known in workspace.dataset_ids.items() if name != known))
    approvals = ApprovalState(
        tables=tables, policy=policy, revision=revision, offset=end[0], seal=end[1], dataset_ids=renamed
    )
    if revision != saved.revision or count > 10:
        with suppress(OSError):
            workspace.save(ApprovalState, approvals, "records", "ledger.json")
    return approvals


def change(
    workspace: Workspace, action: str, resource: str, state: TableState | PolicyState, outcome: Outcome = "success"
) -> Event:
    rule = workspace.project.tables[resource].path if resource in workspace.project.tables else "contracts/policy.yaml"
    return workspace.event(action, resource, rule, outcome, state=state.model_dump(mode="json"))
