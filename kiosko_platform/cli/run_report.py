"""What a run prints, and its exit status."""

from collections import Counter

from kiosko_platform.cli.printing import print_days, print_json, say
from kiosko_platform.deletion.retention import needed_by_others
from kiosko_platform.gate.verdict import Verdict
from kiosko_platform.operations.status import RECENT_DAYS, governance_notes, missing_text
from kiosko_platform.personal_text import shown_file_name
from kiosko_platform.pipeline.runner import RunResult
from kiosko_platform.pipeline.steps import table_of
from kiosko_platform.pipeline.tasks import RunRequest
from kiosko_platform.record.calendar import missing_days
from kiosko_platform.record.days import is_due, is_expired, record_of, records
from kiosko_platform.record.partition import Partition
from kiosko_platform.sources.discovery import scan_landing
from kiosko_platform.storage.incidents import failed_steps, incident_key, incidents, open_on, resolved_days
from kiosko_platform.storage.workspace import Workspace
from kiosko_platform.tables.combined import with_changes
from kiosko_platform.wording import plural

_EXPLAINED = 10


def report_run(workspace: Workspace, request: RunRequest, result: RunResult, as_json: bool) -> int:
    verdicts = [record.verdict for part in result.validated if (record := record_of(workspace, *part))]
    verdicts = [with_changes(workspace, verdict) for verdict in verdicts]
    if as_json:
        print_json([verdict.model_dump(mode="json") for verdict in verdicts])
    elif verdicts:
        print_days(workspace, verdicts)
        _explain([verdict for verdict in verdicts if verdict.failures or verdict.warnings])
    else:
        rest = " The tables, role views and reports were brought up to date." if result.tasks else ""
        say(f"No delivery is new or out of date.{'' if result.failures else rest}")
        if recent := [
            with_changes(workspace, r.verdict)
            for name in workspace.project.contracts
            for r in list(records(workspace, name).values())[-RECENT_DAYS:]
        ]:
            print_days(workspace, recent)
    problems = [*_failures(workspace, request, result), *_lasting_problems(workspace, request, result)]
    page = workspace.path("reports", "site", "index.html")
    catalog = [f"The catalog is at {workspace.label(page)}."] if verdicts and page.exists() else []
    if lines := [*catalog, *_notes(workspace, request, result), *governance_notes(workspace), *problems]:
        say("\n" + "\n".join(lines), err=True)
    return 1 if problems else 0


def _explain(failed: list[Verdict]) -> None:
    for verdict in failed[-_EXPLAINED:]:
        say(
            f"\n{verdict.dataset} {verdict.day or ''}".rstrip() + ("" if verdict.published else ", not published") + ":"
        )
        for result in (*verdict.failures, *verdict.warnings):
            say(f"  {result.check:13} {result.detail}")
    if len(failed) > _EXPLAINED:
        say(f"\n{plural(len(failed) - _EXPLAINED, 'earlier day')} failed checks or warned too. See: kiosko status")


def _failures(workspace: Workspace, request: RunRequest, result: RunResult) -> list[str]:
    """Without a resolved day that was validated again unasked, and has no new cause."""
    messages = []
    for (asset, day), message in result.failures.items():
        is_resolved = day in resolved_days(workspace, table_of(workspace.project, asset))
        if not is_resolved or request.days or incident_key("run", asset, day) in failed_steps(workspace):
            messages.append(message)
    return list(dict.fromkeys(messages))


def _lasting_problems(workspace: Workspace, request: RunRequest, result: RunResult) -> list[str]:
    """What keeps the exit status at 1 until someone resolves it."""
    problems = [
        f"A control fails on {i.dataset}. {i.summary}"
        for i in incidents(workspace).open.values()
        if i.kind == "failed control"
    ]
    problems += [f"{each.dataset}: {each.summary}" for each in open_on(workspace, "contract", "source").values()]
    for name in workspace.project.contracts:
        validated, table = records(workspace, name), workspace.project.tables[name]
        problems += [
            f"The delivery of {name} {f'for {day} ' if day else ''}is still {record.trouble}. See: kiosko status"
            for day, record in validated.items()
            if record.trouble not in (None, "missing")
            and request.covers(day)
            and day not in resolved_days(workspace, name)
            and (name, day) not in result.validated
        ]
        today = workspace.project.policy.schedule.today()
        is_asked = table.declared.daily and today in (request.days or ())
        if is_asked and today not in validated and is_due(workspace, table, today):
            besides = ", besides what was withdrawn" if Partition(workspace, name, today).state.withdrawn else ""
            problems.append(f"{name} has no delivery for today, {today}, yet{besides}.")
    return problems


def _notes(workspace: Workspace, request: RunRequest, result: RunResult) -> list[str]:
    landing = scan_landing(workspace)
    notes = [each.summary for each in open_on(workspace, "removed").values()]
    notes += [f"{each.dataset} has {each.summary}" for each in open_on(workspace, "references").values()]
    blocking = (each for each in open_on(workspace, "delivery").values() if each.blocks)
    if lagging := sorted({each.dataset for each in blocking if (each.dataset, each.day) not in result.validated}):
        notes.append(f"Still not current: {', '.join(lagging)}. See: kiosko status")
    notes += [
        f"{each.dataset} {each.day or ''}".rstrip() + f": {each.summary}."
        for each in open_on(workspace, "check").values()
    ]
    for name, contract in workspace.project.contracts.items():
        if contract.daily and request.days is None and (missing := missing_days(workspace, name, landing)):
            notes.append(f"{name}: {missing_text(contract, missing)}.")
        if contract.source.files and not (
            contract.daily or landing.deliveries[name] or record_of(workspace, name, None)
        ):
            notes.append(f"{name}: no file at {contract.source.place()}.")
        deliveries = landing.deliveries[name].items()
        late = {file: day for day, files in deliveries if is_expired(workspace, name, day) for file in files}
        again = {late[file] for file in late.keys() - needed_by_others(Partition(workspace, name, None), late)}
        if again and contract.source.is_landing:
            notes.append(
                f"{name}: files of {plural(len(again), 'deleted day')} came again, and are not read: kiosko retention"
            )
    for name, days in _read_as_before(workspace, result).items():
        why = "reads other values. If the published ones are wrong: kiosko run --rejudge"
        if request.rejudge:
            why = "can't read them. To replace them, have them saved anew and sent again."
        stored = f"the stored files of {plural(days, 'day')}"
        notes.append(f"{name}: {stored} are read as they were published, as the contract now {why}")
    if request.force and request.days and not any(day for _, day in result.validated):
        notes.append("Nothing came for the days that you named, and nothing was due or is kept.")
    notes += [
        f"Not read yet: {shown_file_name(name)}, as it may still be uploading." for name in landing.uploading[:20]
    ]
    strays = [f"Not read: {shown_file_name(name)}, as {why}." for name, why in landing.strays.items()]
    return notes + strays[:20] + ([f"Not read: {plural(len(strays) - 20, 'more file')}."] if len(strays) > 20 else [])


def _read_as_before(workspace: Workspace, result: RunResult) -> Counter[str]:
    days = Counter[str]()
    for partition in (Partition(workspace, *each) for each in result.validated):
        if (record := partition.record) and record.latest.files:
            read_by = partition.contract_of(record.latest.files[0])
            if partition.contract_with_ids.reads_otherwise_than(read_by):
                days[partition.dataset] += 1
    return days
