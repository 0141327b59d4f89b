"""Incidents: what is wrong now, and one alert when each opens and one when it clears."""

import os
import uuid
from collections.abc import Callable
from datetime import UTC, date, datetime
from typing import Literal

from kiosko_platform.contracts.policy import ControlName
from kiosko_platform.contracts.project import PLATFORM_ASSETS
from kiosko_platform.gate.fact import Fact
from kiosko_platform.warehouse.days import DayRecord, record_of
from kiosko_platform.warehouse.disk import owner_only, private_folder
from kiosko_platform.warehouse.store import Store, part_name

Kind = Literal["failed checks", "missing delivery", "failed run", "failed control", "drift"]
Event = Literal["opened", "cleared", "noticed"]
# What an incident is with: a day's verdict, one of Kiosko's steps, a Python asset's step, a run that died, a source
# table, or a control.
Topic = Literal["delivery", "run", "python", "process", "drift"] | ControlName


class Incident(Fact):
    kind: Kind
    dataset: str
    day: date | None = None
    owner: str | None = None
    summary: str
    checks: dict[str, int] = {}
    """Each failed check, with its failed rows."""
    counts: dict[str, int] = {}
    downstream: list[str] = []


class Alert(Fact):
    id: str
    time: datetime
    event: Event
    incident: Incident
    batch: str | None
    """The backfill or command that raised it, whose alerts are sent together."""
    tried: bool = False
    reached: list[str] = []


class Incidents(Fact):
    open: dict[str, Incident] = {}
    unsent: list[Alert] = []


def incidents(store: Store) -> Incidents:
    return store.load(Incidents, "records", "incidents.json") or Incidents()


def update_incidents(store: Store, change: Callable[[Incidents], Incidents]) -> None:
    with store.disk.lock("kiosko.incidents"):
        if (after := change(before := incidents(store))) != before:
            store.save(Incidents, after, "records", "incidents.json")


def report(store: Store, key: str, incident: Incident | None, lasting: bool = True) -> None:
    """Say what is wrong under this key now, or that nothing is. Saying the same or less again alerts nobody."""
    if incident is None and key not in incidents(store).open:
        return

    def change(before: Incidents) -> Incidents:
        was, alerts = before.open.get(key), []
        if was and (not incident or incident.kind != was.kind):
            alerts.append(_raise(store, "cleared", was))
        if incident and (not was or incident.kind != was.kind or incident.checks.keys() - was.checks.keys()):
            alerts.append(_raise(store, "opened" if lasting else "noticed", incident))
        others = {name: each for name, each in before.open.items() if name != key}
        return Incidents(
            open=before.open | {key: incident} if incident and lasting else others, unsent=before.unsent + alerts
        )

    update_incidents(store, change)


def incident_key(topic: Topic, name: str, day: date | None = None) -> str:
    return f"{topic}:{name}/{part_name(day)}"


def open_on(store: Store, *topics: Topic) -> dict[str, Incident]:
    return {key: incident for key, incident in incidents(store).open.items() if key.partition(":")[0] in topics}


def failed_steps(store: Store) -> dict[str, Incident]:
    return open_on(store, "run")


def close_moot_incidents(store: Store) -> None:
    """Clear what no run would: incidents of tables, views and days that the project no longer has."""
    project = store.project
    for key, incident in open_on(store, "delivery", "run").items():
        name, day = incident.dataset, incident.day
        if table := project.tables.get(name):
            exists = table.daily == bool(day) and (incident.kind == "failed run" or bool(record_of(store, name, day)))
        else:
            role, _, granted = name.partition("/")
            exists = name in PLATFORM_ASSETS or (
                role in project.policy.roles and granted in project.policy.roles[role].tables
            )
        if not exists:
            report(store, key, None)


def _raise(store: Store, event: Event, incident: Incident) -> Alert:
    alert = Alert(id=uuid.uuid4().hex, time=datetime.now(UTC), event=event, incident=incident, batch=store.batch)
    path = private_folder(store.disk.data / "alerts") / "alerts.jsonl"
    with open(path, "ab+", opener=owner_only) as file:
        torn = file.tell() and os.pread(file.fileno(), 1, file.tell() - 1) != b"\n"
        file.write(b"\n" * bool(torn) + alert.model_dump_json(exclude={"tried", "reached"}).encode() + b"\n")
    return alert


def about(store: Store, kind: Kind, name: str, day: date | None, summary: str) -> Incident:
    """An incident with a table or other asset, whose owner and downstream tables the project knows."""
    project = store.project
    if name not in project.tables:
        return Incident(kind=kind, dataset=name, day=day, owner=project.policy.owner, summary=summary)
    models = [table.name for table in project.derived_from(name)]
    views = [
        f"{role}/{t}" for role, grant in project.policy.roles.items() for t in grant.tables if t in (name, *models)
    ]
    owner = project.tables[name].declared.owner
    return Incident(kind=kind, dataset=name, day=day, owner=owner, summary=summary, downstream=models + views)


def report_verdict(store: Store, dataset: str, day: date | None, record: DayRecord | None) -> None:
    incident = None
    if record and (failures := (verdict := record.verdict).failures):
        summary = (
            verdict["volume"].detail.rpartition("; ")[2] if record.missing else ", ".join(r.check for r in failures)
        )
        summary += {"rejected": ": rejected", "unreadable": ": a file is unusable"}.get(record.trouble or "", "")
        incident = about(store, "missing delivery" if record.missing else "failed checks", dataset, day, summary)
        counts = verdict.counts
        incident = incident.model_copy(update={"checks": {r.check: r.failed_rows for r in failures}, "counts": counts})
    report(store, incident_key("delivery", dataset, day), incident)
