"""A project's data folder as one identity may use it. Every stored path is reached through here."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from datetime import date
from functools import cache, cached_property, lru_cache
from pathlib import Path
from typing import Any, Literal, NamedTuple, TypeVar, cast

from pydantic import TypeAdapter, ValidationError

from kiosko_platform.contracts.project import Project
from kiosko_platform.errors import DeniedError, KioskoError
from kiosko_platform.storage.access import Action, Identity, Zone, current_account, refusal
from kiosko_platform.storage.audit import AuditLog, Event
from kiosko_platform.storage.disk import Disk, disk_at, file_identity, joined

T = TypeVar("T")
Outcome = Literal["success", "failure", "denied"]

_FOLDERS: dict[Zone, str] = {
    "landing": "landing",
    "deliveries": "deliveries",
    "validated": "warehouse/validated",
    "tables": "warehouse/tables",
    "serving": "serving",
    "reports": "",
    "records": "records",
    "token_key": "keys/token.key",
    "erasure_key": "keys/erasure.key",
}


@cache
def partition_name(day: date | None) -> str:
    """What a day's partition is stored as. A table that isn't daily has one partition."""
    return str(day or "all")


@cache
def day_named(part: str) -> date | None:
    return None if part == "all" else date.fromisoformat(part)


class Rename(NamedTuple):
    """Of a table."""

    old: str
    new: str
    id: str
    """What follows a rename stores this. After a kill, a swap of two names would otherwise be swapped back."""


@dataclass(frozen=True, eq=False)
class Workspace:
    project: Project
    identity: Identity
    run_id: str | None = None
    batch: str | None = None
    """The backfill or command that the run is a part of."""
    dataset_ids: Mapping[str, str] = field(default_factory=dict)
    """The id under which each dataset is stored, by its name."""

    @cached_property
    def disk(self) -> Disk:
        return disk_at(self.project.root / "data")

    def acting_as(self, identity: Identity) -> "Workspace":
        return replace(self, identity=identity)

    def path(self, zone: Zone, *parts: str, action: Action = "read") -> Path:
        if why := refusal(self.project.policy, self.identity, action, zone):
            self.audit(action, "/".join([zone, *parts]), "least_privilege", "denied")
            raise DeniedError(f"Denied: {why}.")
        return joined(self.disk, _FOLDERS[zone], *parts)

    def target(self, zone: Zone, *parts: str) -> Path:
        return self.path(zone, *parts, action="write")

    def label(self, path: Path) -> str:
        return path.relative_to(self.project.root).as_posix()

    def load(self, kind: type[T], zone: Zone, *parts: str) -> T | None:
        """A stored JSON value. It may be shared with other callers, so treat it as frozen."""
        path = self.path(zone, *parts)
        try:
            return cast(T, _parsed(cast(Any, kind), str(path)))
        except FileNotFoundError:
            return None
        except ValidationError:
            fix = "Restore it from a backup." if zone == "records" else "Delete it, and the next run makes it again."
            raise KioskoError(f"{self.label(path)} is damaged. {fix}") from None

    def save(self, kind: type[T], value: T, zone: Zone, *parts: str) -> None:
        self.disk.write(self.target(zone, *parts), _adapter(cast(Any, kind)).dump_json(value))

    def event(self, action: str, resource: str, rule: str, outcome: Outcome = "success", **detail: object) -> Event:
        """An audit event. Nothing that was delivered or typed by a person belongs in one."""
        actor = current_account() if self.identity == "steward" else self.identity
        event = {"run_id": self.run_id, "actor": actor, "action": action, "resource": resource, "outcome": outcome}
        return {**event, "policy_id": rule, "project_version": self.project.version, "detail": detail}

    def audit(self, action: str, resource: str, rule: str, outcome: Outcome = "success", **detail: object) -> None:
        AuditLog(self.disk).append([self.event(action, resource, rule, outcome, **detail)])


@cache
def _adapter(kind: Any) -> TypeAdapter[Any]:
    return TypeAdapter(kind)


def _parsed(kind: Any, path: str) -> Any:
    last, identity = _last_parsed(kind, path), file_identity(path)
    if (found := last[0])[0] != identity:
        with open(path, "rb", buffering=0) as file:
            found = last[0] = identity, _adapter(kind).validate_json(file.read())
    return found[1]


@lru_cache(maxsize=1 << 16)
def _last_parsed(_kind: Any, _path: str) -> list[tuple[object, Any]]:
    """A place for the file's identity and value. Only the newest is kept, as an index of days is saved once a day."""
    return [(None, None)]
