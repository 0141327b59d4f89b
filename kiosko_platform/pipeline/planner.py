"""Decide what is out of date, and in what order to make it. Nothing else does.

One rule serves for every output: it is stored with the versions of what it was made from, and it is out of date when
those differ from today's. Planning reads no delivery whose size and times are unchanged.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import UTC, date, datetime
from typing import NamedTuple

from kiosko_platform.contracts.declared import digest
from kiosko_platform.contracts.project import PLATFORM_ASSETS, Project
from kiosko_platform.contracts.tables import Table, quarantine_name, raw_name
from kiosko_platform.deletion.retention import due_for_deletion, expired
from kiosko_platform.destinations.sync import stale_assets
from kiosko_platform.destinations.targets import targets
from kiosko_platform.governance.admission import unapplied_manifests
from kiosko_platform.governance.approval_state import read_approvals
from kiosko_platform.governance.review import unrecorded
from kiosko_platform.governance.table_access import project_access
from kiosko_platform.ingest.dependencies import dependencies
from kiosko_platform.ingest.intake.receive import offers_any, versions_of
from kiosko_platform.ingest.rechecking import has_other_results
from kiosko_platform.ingest.references import changed_references
from kiosko_platform.pipeline.opening import unapplied_contracts
from kiosko_platform.pipeline.tasks import RunRequest, Task
from kiosko_platform.record.calendar import first_day, newly_overdue_days
from kiosko_platform.record.days import is_due, is_expected, is_expired, records, validated_days
from kiosko_platform.record.log import state_of
from kiosko_platform.record.partition import Partition
from kiosko_platform.serving.sync import all_current, is_current
from kiosko_platform.serving.views import plan_views
from kiosko_platform.sources.discovery import Landing, scan_landing
from kiosko_platform.sources.source import Files
from kiosko_platform.storage.disk import signature
from kiosko_platform.storage.duckdb_views import warehouse_database_is_current
from kiosko_platform.storage.incidents import WHOLE_PROJECT, failed_steps, open_incidents, open_on
from kiosko_platform.storage.tables import current_partitions
from kiosko_platform.storage.workspace import Workspace
from kiosko_platform.tables.combined import is_combined
from kiosko_platform.tables.model_checks import days_to_check_again
from kiosko_platform.tables.models import stale_days
from kiosko_platform.tables.publishing import is_published, quarantine_is_published

REPORTS = ("catalog.yaml", "site/index.html", "evidence/governance-summary.json")
# One day may free keys that another waits for, which a later round then releases.
_MOST_ROUNDS = 6
# Their incidents close only after the page is written.
_NOT_REPORTED = (*PLATFORM_ASSETS, WHOLE_PROJECT)

Wanted = Callable[[str, date | None], bool]
"""Whether to plan an asset's day. The runner leaves out what has just failed, and the sensor what isn't ready."""
_Steps = dict[date | None, tuple[list[str], str]]
"""By day, a table's assets to materialize, and why."""


def plan(workspace: Workspace, request: RunRequest, wanted: Wanted = lambda *_: True) -> Iterator[list[Task]]:
    """Yield tasks that don't depend on each other. Each list is planned once the caller has done the one before."""
    whole_project = request.tables is None
    if whole_project and request.reports and pending_removals(workspace) and wanted("retention", None):
        yield [Task(None, ("retention",), "a deletion is unfinished")]
    approvals = read_approvals(workspace)
    if (
        whole_project
        and approvals.policy
        and unrecorded(workspace.project, approvals)
        and wanted("access_policy", None)
    ):
        yield [Task(None, ("access_policy",), "a tighter policy doesn't wait for the tables")]
    landing, busy = scan_landing(workspace), False
    for stage in stages(workspace.project):
        tables = [node for node in stage if request.tables is None or node.table.name in request.tables]
        done: set[date | None] = set()
        for _ in range(_MOST_ROUNDS):
            if not (tasks := _table_tasks(workspace, tables, request, landing, wanted, done)):
                break
            busy, done = True, done | {task.day for task in tasks}
            yield tasks
    if whole_project and (task := _last_task(workspace, request, busy)) and wanted(task.assets[-1], None):
        yield [task]
        has_page = request.reports and workspace.path("reports", "site/index.html").exists()
        if has_page and _page_is_stale(workspace) and wanted("catalog_page", None):
            yield [Task(None, ("catalog_page",), "the run of the reports opened or cleared an incident")]
    if whole_project and (assets := _destination_assets(workspace, wanted)):
        yield [Task(None, assets, "a destination differs from its role's folder")]


class _Node(NamedTuple):
    """A merged or replaced dataset is two nodes: its deliveries, and then the table that is made from them all."""

    table: Table
    validates: bool


def stages(project: Project) -> list[list[_Node]]:
    """Tables in groups that run one after the other. Within a group, one task does a day of each."""
    level: dict[str, int] = {}
    groups: dict[tuple[int, bool], list[_Node]] = {}
    for table in project.tables.values():
        inputs, contract = [project.tables[name] for name in table.upstream], table.contract
        daily = contract.daily if contract else table.daily
        # A reference, a check or a model's key spans all history of a daily table, so that must be complete first.
        read_whole = {*table.check_inputs, *(table.inputs if contract or table.declared.primary_key else ())}
        apart = [level[t.name] + (t.daily != daily or (t.daily and t.name in read_whole)) for t in inputs]
        level[table.name] = max(apart, default=int(daily))
        groups.setdefault((level[table.name], daily), []).append(_Node(table, validates=bool(contract)))
        if contract and contract.combined:
            level[table.name] += 1
            groups.setdefault((level[table.name], False), []).append(_Node(table, validates=False))
    return [groups[key] for key in sorted(groups)]


def _table_tasks(
    workspace: Workspace,
    stage: list[_Node],
    request: RunRequest,
    landing: Landing,
    wanted: Wanted,
    done: set[date | None],
) -> list[Task]:
    """For each day, the tables that are out of date and the stage's models that come after them.

    `done` has the days of the stage's earlier rounds.
    """
    assets: dict[date | None, list[str]] = {}
    reasons: dict[date | None, list[str]] = {}
    for table, validates in stage:
        if validates:
            steps = _dataset_steps(workspace, table, request, landing.deliveries[table.name], wanted, done)
        elif table.contract:
            steps = _combined_steps(workspace, table)
        else:
            steps = _model_steps(workspace, table, request)
            follows = [day for day, planned in assets.items() if not set(table.inputs).isdisjoint(planned)]
            steps = dict.fromkeys(follows, ([table.name], "")) | steps
        for day, (names, reason) in steps.items():
            if names := [name for name in names if wanted(name, day)]:
                assets.setdefault(day, []).extend(names)
                reasons.setdefault(day, []).extend([f"{table.name}: {reason}"] if reason else [])
    return [
        Task(day, tuple(assets[day]), "; ".join(reasons[day]), not done and request.rejudges(day))
        for day in sorted(assets, key=lambda day: day or date.min)
    ]


def _dataset_steps(
    workspace: Workspace,
    table: Table,
    request: RunRequest,
    landed: dict[date | None, Files],
    wanted: Wanted,
    done: set[date | None],
) -> _Steps:
    name, steps = table.name, _Steps()
    outputs = [quarantine_name(name)] if table.whole else [name, quarantine_name(name)]
    known = {*landed, *validated_days(workspace, name)}
    asked = set() if done else _asked_days(workspace, table, request, known)
    failed, overdue = _failed_days(workspace, table), newly_overdue_days(workspace, name, known)
    sensitive = _sensitive(workspace, name) if done else frozenset()
    for day in {*known, *asked, *failed, *overdue, *current_partitions(workspace, table)}:
        if table.whole and not day:
            continue
        partition, reason = Partition(workspace, name, day), None
        if done and day not in done and _stands_alone(partition, sensitive):
            continue
        if request.covers(day):
            reason = "it was asked for" if day in asked else why_validate(partition, landed.get(day, {}))
            reason = reason or ("its last run failed" if day in failed else None)
            reason = reason or ("it is due, and has no file" if day in overdue else None)
        if reason and wanted(raw_name(name), day):
            steps[day] = [raw_name(name), *outputs], reason
        elif not is_published(partition) or not quarantine_is_published(partition):
            steps[day] = outputs, "its table isn't what the record gives"
    return steps


def _stands_alone(partition: Partition, sensitive: frozenset[str]) -> bool:
    """Whether no run of another day can have outdated the verdict, by its keys or by its manifest's labels."""
    if not partition.day or not (record := partition.record) or record.missing:
        return False
    return not record.depends_on.days and sensitive.issubset(record.depends_on.sensitive or ())


def _combined_steps(workspace: Workspace, table: Table) -> _Steps:
    if None in _failed_days(workspace, table):
        return {None: ([table.name], "its last run failed")}
    return {} if is_combined(workspace, table.name) else {None: ([table.name], "its days have changed")}


def why_validate(partition: Partition, files: Files) -> str | None:
    """Why the day's verdict is out of date, if it is."""
    if not (record := partition.record):
        return "its files are new" if offers_any(partition, files) else None
    versions = versions_of(partition, files)
    if any(record.seen.get(name) != version for name, version in versions.items()):
        return "a file is new or has changed"
    if record.seen.keys() - versions.keys():
        published = {file.name for file in partition.live(record.published.files)} if record.published else set()
        if any(name not in published or name in record.unusable for name in record.seen.keys() - versions.keys()):
            return "a file that has no published rows is gone"
        if versions and not partition.day:
            return "a file is gone, and another may have its keys"
    then = record.depends_on
    now = dependencies(partition, then.manifests, days=then.days)
    if (now.own, now.manifests, now.days) != (then.own, then.manifests, then.days):
        return "its rules, its corrections or a day with the same keys have changed"
    if changed_references(partition, record) or has_other_results(partition, record):
        return "a table that it refers to has changed"
    may_quote = any(result.may_quote_values for result in record.verdict.results)
    if (
        may_quote
        and then.sensitive is not None
        and _sensitive(partition.workspace, partition.dataset) - {*then.sensitive}
    ):
        return "its details may quote a column that is now protected"
    if versions or partition.has_rows(record.published):
        return None
    return None if is_expected(partition.workspace, partition.dataset, partition.day) else "nothing is left of it"


def _sensitive(workspace: Workspace, name: str) -> frozenset[str]:
    return project_access(workspace).sensitive_columns(workspace.project.tables[name])


def _asked_days(workspace: Workspace, table: Table, request: RunRequest, known: set[date | None]) -> set[date | None]:
    if request.days is None:
        days = set(known) if request.rejudge else set()
    elif request.force and table.declared.daily:
        days = {day for day in request.days if day in known or is_due(workspace, table, day)}
    else:
        days = set()
    return {day for day in days if not is_expired(workspace, table.name, day)}


def _failed_days(workspace: Workspace, table: Table) -> set[date | None]:
    """They are run again, so that their incidents can clear."""
    days = {each.day for each in failed_steps(workspace).values() if each.dataset == table.name}
    return {day for day in days if table.has_step_on(day) and (not day or day >= first_day(workspace))}


def _model_steps(workspace: Workspace, table: Table, request: RunRequest) -> _Steps:
    reasons = dict.fromkeys(_failed_days(workspace, table), "its last run failed")
    if table.declared.checks:
        reasons |= days_to_check_again(workspace, table, _sensitive(workspace, table.name))
    reasons |= dict.fromkeys(stale_days(workspace, table, request.clock), "it is out of date")
    return {day: ([table.name], reason) for day, reason in reasons.items()}


def _last_task(workspace: Workspace, request: RunRequest, tables_changed: bool) -> Task | None:
    """The role views that lag, and the reports."""
    if not request.reports:
        return Task(None, ("access_policy",), "the role views come last")
    if not tables_changed and not reports_are_stale(workspace):
        return None
    failed = {incident.dataset for incident in failed_steps(workspace).values()}
    views = [name for name, view in plan_views(workspace).items() if name in failed or not is_current(workspace, view)]
    # A user's own check runs with its asset, so this lets a failed one pass once it is mended.
    checked = dict.fromkeys(each.dataset for each in open_on(workspace, "check").values() if not each.day)
    return Task(None, (*checked, *views, *PLATFORM_ASSETS), "the role views or the reports are out of date")


def _destination_assets(workspace: Workspace, wanted: Wanted) -> tuple[str, ...]:
    """They have a task of their own, so that a revoked grant arrives even if a view or a report fails."""
    failed, assets = {incident.dataset for incident in failed_steps(workspace).values()}, list[str]()
    for target in targets(workspace):
        stale = failed.union(stale_assets(workspace, target))
        due = [asset for asset in (target.asset, *target.table_assets.values()) if asset in stale]
        if due and wanted(target.asset, None):
            assets += due
    return tuple(assets)


def pending_removals(workspace: Workspace) -> list[str]:
    """The datasets with an erasure, expiry, withdrawal or retirement that hasn't reached every table yet."""
    return [name for name in workspace.dataset_ids if state_of(workspace, name).pending_removals]


def reported_state(workspace: Workspace) -> str:
    """Changes when the catalog, its page or the evidence would."""
    project, today = workspace.project, workspace.project.policy.schedule.today()
    verdicts = {name: [(r.run_id, day) for day, r in records(workspace, name).items()] for name in project.contracts}
    extensions = project.root / "extensions.py"
    lapsed = [exception.expiry < today for exception in project.policy.exceptions]
    overdue = [(item.dataset, item.day, item.kept_by) for item in expired(workspace, datetime.now(UTC))]
    return digest(
        project.version,
        read_approvals(workspace).revision,
        verdicts,
        [state_of(workspace, name).purged for name in workspace.dataset_ids],
        extensions.exists() and signature(extensions),
        lapsed,
        overdue,
        [(each.title, each.summary) for each in open_incidents(workspace) if each.dataset not in _NOT_REPORTED],
    )


@contextmanager
def note_reported(workspace: Workspace) -> Iterator[None]:
    state = reported_state(workspace)
    yield
    workspace.save(str, state, "records", "reported.json")


def reports_are_stale(workspace: Workspace) -> bool:
    """Whether the role views or the reports lag behind the project or the data."""
    return bool(
        unrecorded(workspace.project, read_approvals(workspace))
        or unapplied_contracts(workspace)
        or unapplied_manifests(workspace)
        or pending_removals(workspace)
        or due_for_deletion(workspace, datetime.now(UTC))
        or open_on(workspace, "publisher_only")
        or any(incident.dataset not in workspace.project.tables for incident in failed_steps(workspace).values())
        or not all_current(workspace)
        or not warehouse_database_is_current(workspace)
        or not all(workspace.path("reports", name).exists() for name in REPORTS)
        or _page_is_stale(workspace)
    )


def _page_is_stale(workspace: Workspace) -> bool:
    return workspace.load(str, "records", "reported.json") != reported_state(workspace)
