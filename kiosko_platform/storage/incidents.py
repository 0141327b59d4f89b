"""Incidents: what is wrong now, and one alert when each opens and one when it clears."""

import os
import re
import uuid
from collections.abc import Callable, Sequence
from datetime import UTC, date, datetime
from itertools import starmap
from typing import Literal

from kiosko_platform.contracts.access.policy import ControlName
from kiosko_platform.contracts.project import STATUS_TABLE
from kiosko_platform.storage.access import current_account
from kiosko_platform.storage.disk import owner_only, private_folder
from kiosko_platform.storage.ui_links import asset_page, ui_url
from kiosko_platform.storage.workspace import Rename, Workspace, partition_name
from kiosko_platform.stored_model import StoredModel

Kind = Literal[
    "failed checks",
    "missing delivery",
    "failed run",
    "failed control",
    "drift",
    "unfit contract",
    "removed dataset",
    "lost references",
    "warning",
    "outdated view",
    "failed source",
    "undated rows",
    "ignored file",
    "broken project",
    "failed asset check",
]
Event = Literal["opened", "cleared", "noticed"]
Topic = (
    Literal[
        "delivery",  # a day's verdict
        "run",  # one of Kiosko's steps
        "python",  # a Python asset's step
        "check",  # a Python asset check
        "load",  # loading the project
        "command",  # a command that failed outside its steps, or was killed
        "ignored",  # files that fit no pattern
        "drift",  # a source table's columns
        "contract",  # a contract's new types
        "removed",  # a dataset without a contract
        "references",  # rows that refer to others
        "destination",  # a view that someone built in a destination
        "warning",  # a check that warns, which is alerted and never open
        "source",  # a database or a remote folder
    ]
    | ControlName
)
WHOLE_PROJECT = "the project"
"""Stands for the dataset in an incident that is about all of them."""


class Incident(StoredModel):
    kind: Kind
    dataset: str
    day: date | None = None
    owner: str | None = None
    summary: str
    checks: dict[str, int] = {}
    """Each failed check, with its failed rows."""
    counts: dict[str, int] = {}
    downstream: list[str] = []
    blocks: bool = False
    """It keeps a delivery or a build out of its table, which therefore isn't current."""
    causes: list[str] = []
    """Why, in more detail than the summary. They name no delivered file and no value."""
    files: list[str] = []
    page: str | None = None
    """Where the Dagster UI shows it."""

    @property
    def title(self) -> str:
        if self.dataset == WHOLE_PROJECT:
            return self.kind
        return f"{self.kind} in {self.dataset} {self.day or ''}".rstrip()

    @property
    def link(self) -> str:
        return ui_url() + (self.page or asset_page(STATUS_TABLE))

    def has_new_cause(self, earlier: "Incident") -> bool:
        """Other counts, or fewer causes, are nothing new."""
        if self.kind != earlier.kind or self.blocks > earlier.blocks or self.checks.keys() - earlier.checks.keys():
            return True
        known = earlier._cause_patterns()  # Format version 1 stored none.
        return bool(known) and not self._cause_patterns() <= known

    def _cause_patterns(self) -> set[str]:
        causes = [self.summary] if self.kind in ("failed run", "failed source") else self.causes
        # Numbers, and the place in the code that an error gives, may differ for one and the same cause.
        return {
            *self.files,
            *(re.sub(r" at \S+\.py:.*|\b\d[\d.,]*(?: (?:row|day)s?\b)?", "#", cause) for cause in causes),
        }


class Resolution(StoredModel):
    """An incident that someone closed."""

    key: str
    incident: Incident
    who: str
    time: datetime
    reason: str
    stands: bool = True
    """False once the incident has cleared by itself, or has opened again with a new cause."""


class Alert(StoredModel):
    id: str
    time: datetime
    event: Event
    incident: Incident
    batch: str | None
    """The backfill or command that raised it, whose alerts are sent together."""
    link: str | None = None
    tried: bool = False
    reached: list[str] = []


class Incidents(StoredModel):
    open: dict[str, Incident] = {}
    unsent: list[Alert] = []
    resolutions: list[Resolution] = []
    renames: list[str] = []
    """The ids of those that have been followed."""

    @property
    def resolved(self) -> dict[str, Incident]:
        return {each.key: each.incident for each in self.resolutions if each.stands}


def incidents(workspace: Workspace) -> Incidents:
    return workspace.load(Incidents, "records", "incidents.json") or Incidents()


def open_incidents(workspace: Workspace) -> list[Incident]:
    """Those that keep data out first, and among them the latest days."""
    return sorted(
        incidents(workspace).open.values(), key=lambda each: (each.blocks, each.day or date.max), reverse=True
    )


def update_incidents(workspace: Workspace, change: Callable[[Incidents], Incidents]) -> None:
    with workspace.disk.lock("kiosko.incidents"):
        if (after := change(before := incidents(workspace))) != before:
            workspace.save(Incidents, after, "records", "incidents.json")


def report(workspace: Workspace, key: str, incident: Incident | None, lasting: bool = True) -> None:
    """Say what is wrong under this key now, or that nothing is. Saying the same or less again alerts nobody."""
    now = incidents(workspace)
    if lasting and incident == now.open.get(key) and key not in now.resolved:
        return

    def change(before: Incidents) -> Incidents:
        if incident and key in before.resolved and not incident.has_new_cause(before.resolved[key]):
            return before
        was, alerts = before.open.get(key), []
        if was and (not incident or incident.kind != was.kind):
            alerts.append(_raise(workspace, "cleared", was))
        if incident and (not was or incident.has_new_cause(was)):
            alerts.append(_raise(workspace, "opened" if lasting else "noticed", incident))
        others = {name: each for name, each in before.open.items() if name != key}
        changed = {
            "open": before.open | {key: incident} if incident and lasting else others,
            "unsent": before.unsent + alerts,
            "resolutions": [
                each.model_copy(update={"stands": False}) if each.key == key else each for each in before.resolutions
            ],
        }
        return before.model_copy(update=changed)

    update_incidents(workspace, change)


def resolve(workspace: Workspace, key: str, reason: str) -> None:
    """Close an open incident until it has a new cause. The reason is a person's text, so no alert carries it."""

    def change(before: Incidents) -> Incidents:
        if not (was := before.open.get(key)):
            return before
        resolution = Resolution(key=key, incident=was, who=current_account(), time=datetime.now(UTC), reason=reason)
        others = {name: each for name, each in before.open.items() if name != key}
        unsent, resolutions = [*before.unsent, _raise(workspace, "cleared", was)], [*before.resolutions, resolution]
        return before.model_copy(update={"open": others, "unsent": unsent, "resolutions": resolutions})

    update_incidents(workspace, change)


def resolved_days(workspace: Workspace, dataset: str) -> set[date | None]:
    """The days whose failed or missing delivery someone has accepted."""
    resolved = incidents(workspace).resolved.items()
    return {each.day for key, each in resolved if key == incident_key("delivery", dataset, each.day)}


def incident_key(topic: Topic, name: str, day: date | None = None) -> str:
    return f"{topic}:{name}/{partition_name(day)}"


def rename_in_incidents(workspace: Workspace, renames: Sequence[Rename]) -> None:
    """Let a renamed dataset keep its open incidents, so that nobody is alerted again."""
    pending = [each for each in renames if each.id not in incidents(workspace).renames]
    new_names = {each.old: each.new for each in pending}

    def renamed(key: str, incident: Incident) -> tuple[str, Incident]:
        owner, slash, table = incident.dataset.rpartition("/")  # A role's view is ROLE/TABLE.
        if not (new := new_names.get(table)):
            return key, incident
        topic, name = key.split(":", 1)
        name = name.replace(incident.dataset, owner + slash + new, 1)
        return f"{topic}:{name}", incident.model_copy(update={"dataset": owner + slash + new})

    def change(now: Incidents) -> Incidents:
        resolutions = []
        for each in now.resolutions:
            key, incident = renamed(each.key, each.incident)
            resolutions.append(each.model_copy(update={"key": key, "incident": incident}))
        return Incidents(
            open=dict(starmap(renamed, now.open.items())),
            unsent=now.unsent,
            resolutions=resolutions,
            renames=[*now.renames, *(each.id for each in pending)],
        )

    update_incidents(workspace, change)


def open_on(workspace: Workspace, *topics: Topic) -> dict[str, Incident]:
    return {key: incident for key, incident in incidents(workspace).open.items() if key.partition(":")[0] in topics}


def failed_steps(workspace: Workspace) -> dict[str, Incident]:
    return open_on(workspace, "run")


def _raise(workspace: Workspace, event: Event, incident: Incident) -> Alert:
    alert = Alert(
        id=uuid.uuid4().hex,
        time=datetime.now(UTC),
        event=event,
        incident=incident,
        batch=workspace.batch,
        link=incident.link,
    )
    path = private_folder(workspace.disk.data / "alerts") / "alerts.jsonl"
    with open(path, "ab+", opener=owner_only) as file:
        torn = file.tell() and os.pread(file.fileno(), 1, file.tell() - 1) != b"\n"
        line = alert.model_dump_json(exclude={"tried", "reached"}).encode() + b"\n"
        file.write(b"\n" + line if torn else line)
    return alert


def about(workspace: Workspace, kind: Kind, name: str, day: date | None, summary: str) -> Incident:
    """An incident with a table or other asset, whose owner and downstream tables the project knows."""
    project = workspace.project
    if name not in project.tables:
        return Incident(kind=kind, dataset=name, day=day, owner=project.policy.owner, summary=summary)
    models = [table.name for table in project.derived_from(name)]
    views = [
        f"{role}/{t}" for role, grant in project.policy.roles.items() for t in grant.tables if t in (name, *models)
    ]
    owner = project.tables[name].declared.owner
    return Incident(
        kind=kind,
        dataset=name,
        day=day,
        owner=owner,
        summary=summary,
        downstream=models + views,
        page=asset_page(name, day),
    )
