"""The state of a project on one screen, and what to do next."""

from collections.abc import Iterable
from datetime import date

from kiosko_platform.contracts.access.approvals import FOLDER
from kiosko_platform.contracts.contract import Contract
from kiosko_platform.gate.verdict import Verdict
from kiosko_platform.governance.approval_state import TableState, read_approvals
from kiosko_platform.governance.table_access import Stage, project_access
from kiosko_platform.operations.inheritance import inheritance_notes
from kiosko_platform.personal_text import shown_file_name
from kiosko_platform.pipeline.ignored_files import unread_files
from kiosko_platform.pipeline.planner import plan
from kiosko_platform.pipeline.tasks import RunRequest
from kiosko_platform.record.calendar import missing_days
from kiosko_platform.record.days import records
from kiosko_platform.reports.approvals import waiting_approvals
from kiosko_platform.reports.check_results import TableResult, latest_named_results
from kiosko_platform.serving.table_status import Currency, is_behind, table_currency
from kiosko_platform.serving.view_limits import view_limits
from kiosko_platform.serving.views import plan_views
from kiosko_platform.sources.discovery import scan_landing
from kiosko_platform.storage.incidents import Incident, Resolution, incidents, resolved_days
from kiosko_platform.storage.workspace import Workspace
from kiosko_platform.stored_model import StoredModel
from kiosko_platform.tables.combined import with_changes
from kiosko_platform.wording import listed, plural

RECENT_DAYS = 7
_REMEDIES = {
    "failed run": "Remove its cause, then: kiosko run",
    "failed asset check": "See its result: kiosko ui",
    "failed control": "See its findings: kiosko evidence",
}


class DatasetStatus(StoredModel):
    dataset: str
    owner: str
    quarantined: int
    missing_days: list[date]
    recent: list[Verdict]
    earlier: list[Verdict]
    """The days before those that still have an open incident or quarantined rows."""


class ProjectStatus(StoredModel):
    datasets: list[DatasetStatus]
    tables: list[Currency]
    named_checks: list[TableResult]
    incidents: list[Incident]
    resolved: list[Resolution]
    ignored_files: dict[str, str]
    """Each with the reason."""
    next: list[str]


class TableStatus(StoredModel):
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


class PolicyStatus(StoredModel):
    approvers: tuple[str, ...]
    require_approval: bool
    pending: list[str]


class SourceStatus(StoredModel):
    sources: list[TableStatus]
    models: list[TableStatus]
    policy: PolicyStatus


def project_status(workspace: Workspace) -> ProjectStatus:
    landing, now, datasets, steps = scan_landing(workspace), incidents(workspace), [], []
    tables = RunRequest(tables=workspace.project.tables, clock=None)
    if next(plan(workspace, tables), None):
        steps.append("Some deliveries or tables are new or out of date: kiosko run")
    elif lagging := [name for name, view in plan_views(workspace).items() if is_behind(workspace, view)]:
        steps.append(f"A newer version is yet to be served as {listed(lagging)}: kiosko run")
    for name, contract in workspace.project.contracts.items():
        judged = records(workspace, name)
        held = {day: record.verdict.quarantined for day, record in judged.items() if record.verdict.quarantined}
        missing = missing_days(workspace, name, landing) if contract.daily else []
        failed = [each for each in now.open.values() if (each.kind, each.dataset) == ("failed checks", name)]
        verdicts, troubled = (
            [with_changes(workspace, record.verdict) for record in judged.values()],
            {*held, *(each.day for each in failed)},
        )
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
            steps.append(f"{name}: {missing_text(contract, missing)}.")
        for day, record in judged.items():
            is_open = record.trouble and day not in resolved_days(workspace, name)
            if is_open and record.trouble == "incomplete" and contract.source.database:
                steps.append(
                    f"{name} {day or 'snapshot'} has lost all its rows in the database, and keeps them here. "
                    "If updates move rows to other days, set write_mode: merge. "
                    f"To remove them: kiosko withdraw {name} {record.unusable[0]} --reason TEXT"
                )
            elif is_open and not record.missing:
                otherwise = f", or if none will come: kiosko resolve {name} --day {day} --reason TEXT" if day else "."
                files = listed([*map(shown_file_name, record.unusable)]) or "the file"
                steps.append(
                    f"{name} {day or 'snapshot'} is {record.trouble}. Have {files} corrected and sent again{otherwise}"
                )
            elif record.missing and day and day not in (*missing, *resolved_days(workspace, name)):
                steps.append(
                    f"{name} {day} has no published file. Have one sent, or if none will come: "
                    f"kiosko resolve {name} --day {day} --reason TEXT"
                )
        explained = {*held, *(day for day, record in judged.items() if record.trouble)}
        if rest := [each for each in failed if each.day not in explained]:
            checks = ", ".join(dict.fromkeys(check for each in rest for check in each.checks)) or "its checks"
            when = f" ({days_text(each.day for each in rest)})" if contract.daily else ""
            steps.append(
                f"{name} fails {checks} with no row held{when}. Take it up with {contract.owner}, "
                f"correct {workspace.project.tables[name].path} if it asks too much, "
                f"or if the data is right: kiosko resolve {name}{' --day DAY' if contract.daily else ''} --reason TEXT"
            )
    for kind, remedy in _REMEDIES.items():
        if names := dict.fromkeys(each.dataset for each in now.open.values() if each.kind == kind):
            steps.append(f"A {kind} is open on {', '.join(names)}. {remedy}")
    removed = (each.dataset for each in now.open.values() if each.kind == "removed dataset")
    steps += [
        f"Put back the contract of {name}, or delete its data: kiosko source retire {name} --reason TEXT"
        for name in removed
    ]
    standing = ("unfit contract", "lost references", "failed source", "undated rows")
    steps += [f"{each.dataset}: {each.summary}" for each in now.open.values() if each.kind in standing]
    steps += [
        f"{each.dataset}: {listed(each.files)} not read. Rename or remove, or correct source in its contract."
        for each in now.open.values()
        if each.files
    ]
    if not workspace.project.contracts:
        steps.append("There is no contract yet. Draft one: kiosko source draft FILE... --name NAME")
    if now.unsent:
        steps.append(f"{plural(len(now.unsent), 'alert')} not sent yet. Check KIOSKO_ALERT_URLS: each run tries again.")
    return ProjectStatus(
        datasets=datasets,
        named_checks=latest_named_results(workspace),
        tables=[table_currency(workspace, table) for table in workspace.project.tables.values()],
        incidents=list(now.open.values()),
        resolved=[each for each in now.resolutions if each.stands],
        ignored_files=unread_files(workspace, landing),
        next=steps + governance_notes(workspace),
    )


def days_text(days: Iterable[date | None]) -> str:
    known = sorted({day for day in days if day})
    return ", ".join(map(str, known)) if len(known) <= 3 else f"{len(known):,} days from {known[0]} to {known[-1]}"


def missing_text(contract: Contract, days: list[date]) -> str:
    span = days_text(days) if len(days) <= 3 else f"between {days[0]} and {days[-1]}"
    what, remedy = ("rows", "Check the database") if contract.source.database else ("file", "Have them sent")
    otherwise = "or set source.end, source.days or source.closed"
    return f"no {what} for {plural(len(days), 'due day')} ({span}). {remedy}, {otherwise}"


def governance_notes(workspace: Workspace) -> list[str]:
    """What is withheld from roles or waits for someone, and why."""
    now, states = project_access(workspace), read_approvals(workspace).tables
    notes = [str(approval) for approval in waiting_approvals(workspace)]
    if workspace.project.policy.approvals != "repository" and any((workspace.project.root / FOLDER).glob("*.yaml")):
        notes.append(f"The files in {FOLDER} count only with `approvals: repository` in contracts/policy.yaml.")
    for name in now.tables:
        state = states.get(name, TableState())
        if state.new_columns:
            notes.append(
                f"{name} is delivered with {', '.join(state.new_columns)}, not in its contract and not served."
            )
        notes += [f"{name}: a manifest's labels are ignored, as {why}." for why in state.manifest_errors]
    for view in plan_views(workspace).values():
        if not now.tables[view.table.name].blocked_reason:
            notes += view_limits(workspace, view).notes
        notes += [
            f"{view.name} leaves out {name}, which {why}"
            for name, why in view.withheld.items()
            if not view.table.contract or name not in now.tables[view.table.name].undecided
        ]
    return notes + inheritance_notes(workspace.project, now, plan_views(workspace).values())


def source_status(workspace: Workspace) -> SourceStatus:
    now, states = project_access(workspace), read_approvals(workspace).tables
    tables = [
        TableStatus(
            name=name,
            state=access.stage,
            served=not access.blocked_reason,
            undecided=access.to_review if access.stage else access.undecided,
            pending=access.pending,
            protection={column: str(in_force) for column, in_force in access.protections.items()},
            **states.get(name, TableState()).model_dump(include={"reopened", "new_columns", "manifest_errors"}),
        )
        for name, access in now.tables.items()
    ]
    return SourceStatus(
        sources=[table for table in tables if table.state],
        models=[table for table in tables if not table.state],
        policy=PolicyStatus(
            approvers=now.policy.approvers, require_approval=now.policy.require_approval, pending=now.pending
        ),
    )
