"""The state of a project on one screen, and what to do next."""

from collections.abc import Iterable
from datetime import date

from kiosko_platform.gate.fact import Fact
from kiosko_platform.gate.verdict import Verdict
from kiosko_platform.governance.clearance import Stage, clearances
from kiosko_platform.governance.ledger import TableState, read_ledger
from kiosko_platform.governance.serving import blocked_parts
from kiosko_platform.governance.views import plan_views
from kiosko_platform.operations.inheritance import inheritance_notes
from kiosko_platform.operations.plan import missing_days, stale_parts
from kiosko_platform.warehouse.days import records
from kiosko_platform.warehouse.incidents import Incident, incidents
from kiosko_platform.warehouse.landing import survey_landing
from kiosko_platform.warehouse.store import Store
from kiosko_platform.wording import plural

RECENT_DAYS = 7
_REMEDIES = {
    "failed run": "Remove its cause, then: kiosko run",
    "failed control": "See its findings: kiosko evidence",
}


class DatasetStatus(Fact):
    dataset: str
    owner: str
    quarantined: int
    missing_days: list[date]
    recent: list[Verdict]
    earlier: list[Verdict]
    """The days before those that still have an open incident or quarantined rows."""


class ProjectStatus(Fact):
    datasets: list[DatasetStatus]
    incidents: list[Incident]
    next: list[str]


class TableStatus(Fact):
    name: str
    state: Stage | None
    """None for a model, which has no review of its own."""
    served: bool
    undecided: list[str]
    pending: dict[str, str]
    protection: dict[str, str]
    reopened: str | None
    new_columns: list[str]
    word_refused: list[str]


class PolicyStatus(Fact):
    approvers: tuple[str, ...]
    require_approval: bool
    pending: list[str]


class SourceStatus(Fact):
    sources: list[TableStatus]
    models: list[TableStatus]
    policy: PolicyStatus


def project_status(store: Store) -> ProjectStatus:
    landing, now, datasets, steps = survey_landing(store), incidents(store), [], []
    if any(stale_parts(store, table, landing) for table in store.project.tables.values()):
        steps.append("Some deliveries or tables are new or out of date: kiosko run")
    for name, contract in store.project.contracts.items():
        judged = records(store, name)
        held = {day: record.verdict.quarantined for day, record in judged.items() if record.verdict.quarantined}
        missing = missing_days(store, name, landing) if contract.daily else []
        failed = [each for each in now.open.values() if (each.kind, each.dataset) == ("failed checks", name)]
        verdicts, troubled = [record.verdict for record in judged.values()], {*held, *(each.day for each in failed)}
        datasets.append(
            DatasetStatus(
                dataset=name,
                owner=contract.owner,
                quarantined=sum(held.values()),
                missing_days=missing,
                recent=verdicts[-RECENT_DAYS:],
                earlier=[verdict for verdict in verdicts[:-RECENT_DAYS] if verdict.day in troubled],
            )
        )
        if held:
            day = list(held)[-1]
            sheet = f"fix-{name}{f'-{day}' if day else ''}.xlsx"
            command = f"kiosko quarantine export {name} {f'--day {day} ' if day else ''}--out {sheet}"
            rows = plural(sum(held.values()), "quarantined row") + (f" ({days_text(held)})" if day else "")
            steps.append(f"{name} has {rows}. See why: kiosko quarantine list {name}. To correct: {command}")
        if missing:
            steps.append(f"{name}: {missing_text(missing)}.")
        for day, record in judged.items():
            if record.trouble in ("rejected", "unreadable"):
                steps.append(f"{name} {day or 'snapshot'} is {record.trouble}. Have the file corrected and sent again.")
        explained = {*held, *(day for day, record in judged.items() if record.trouble)}
        if rest := [each for each in failed if each.day not in explained]:
            checks = ", ".join(dict.fromkeys(check for each in rest for check in each.checks)) or "its checks"
            when = f" ({days_text(each.day for each in rest)})" * contract.daily
            steps.append(
                f"{name} fails {checks} with no row held{when}. Take it up with {contract.owner}, "
                f"or correct {store.project.tables[name].path} if it asks too much."
            )
    for kind, remedy in _REMEDIES.items():
        if names := dict.fromkeys(each.dataset for each in now.open.values() if each.kind == kind):
            steps.append(f"A {kind} is open on {', '.join(names)}. {remedy}")
    if not store.project.contracts:
        steps.append("There is no contract yet. Draft one: kiosko source draft FILE... --name NAME")
    if now.unsent:
        steps.append(f"{plural(len(now.unsent), 'alert')} not sent yet. Check KIOSKO_ALERT_URLS: each run tries again.")
    return ProjectStatus(datasets=datasets, incidents=list(now.open.values()), next=steps + governance_notes(store))


def days_text(days: Iterable[date | None]) -> str:
    known = sorted({day for day in days if day})
    return ", ".join(map(str, known)) if len(known) <= 3 else f"{len(known):,} days from {known[0]} to {known[-1]}"


def missing_text(days: list[date]) -> str:
    span = days_text(days) if len(days) <= 3 else f"between {days[0]} and {days[-1]}"
    return f"no file for {plural(len(days), 'due day')} ({span}). Have them sent, or set source.end, days or closed"


def governance_notes(store: Store) -> list[str]:
    """What is withheld from roles or waits for someone, and why."""
    now, states, notes = clearances(store), read_ledger(store).tables, []
    for name, clearance in now.tables.items():
        state = states.get(name, TableState())
        if clearance.stage and clearance.closed:
            command = "review" if clearance.stage == "draft" else "approve"
            notes.append(f"{clearance.closed}, and is served to nobody: kiosko source {command} {name}")
        elif clearance.stage and clearance.undecided:
            columns = ", ".join(clearance.undecided)
            notes.append(
                f"{name}: {columns} served to nobody, having no classification or pii: kiosko source review {name}"
            )
        if state.reopened:
            notes.append(f"{name} is reopened, as {state.reopened}: kiosko source review {name}")
        if state.new_columns:
            notes.append(
                f"{name} is delivered with {', '.join(state.new_columns)}, not in its contract and not served."
            )
        notes += [f"{name}: the producer's word is refused, as {why}." for why in state.word_refused]
        if clearance.pending:
            notes.append(
                f"{name}: lowering {', '.join(clearance.pending)} is pending: kiosko source approve {name} --lowering"
            )
    if now.pending:
        notes.append(f"The policy's {'; '.join(now.pending)} is pending: kiosko source approve --policy")
    for view in plan_views(store).values():
        if view.closed and not now.tables[view.table.name].closed:
            notes.append(f"{view.name} is not served: {view.closed}.")
        notes += [
            f"{view.name} is blocked for {part}: {why}." for part, why in list(blocked_parts(store, view).items())[:3]
        ]
        notes += [
            f"{view.name} leaves out {name}, which {why}."
            for name, why in view.withheld.items()
            if name not in now.tables[view.table.name].undecided
        ]
    return notes + inheritance_notes(store.project, now, plan_views(store).values())


def source_status(store: Store) -> SourceStatus:
    now, states = clearances(store), read_ledger(store).tables
    tables = [
        TableStatus(
            name=name,
            state=clearance.stage,
            served=not clearance.closed,
            undecided=clearance.to_review if clearance.stage else clearance.undecided,
            pending=clearance.pending,
            protection={column: str(shield) for column, shield in clearance.shields.items()},
            **states.get(name, TableState()).model_dump(include={"reopened", "new_columns", "word_refused"}),
        )
        for name, clearance in now.tables.items()
    ]
    return SourceStatus(
        sources=[table for table in tables if table.state],
        models=[table for table in tables if not table.state],
        policy=PolicyStatus(
            approvers=now.policy.approvers, require_approval=now.policy.require_approval, pending=now.pending
        ),
    )
