"""Run the planner's tasks. An executor does them: in this process, or through Dagster."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field, replace
from datetime import date
from functools import partial

from kiosko_platform.contracts.project import Project
from kiosko_platform.contracts.tables import raw_name
from kiosko_platform.ingest.context import learn_ahead
from kiosko_platform.ingest.intake.receive import receive, versions_of
from kiosko_platform.pipeline.housekeeping import keep_house, report_ignored_files
from kiosko_platform.pipeline.opening import apply_contracts, reopened
from kiosko_platform.pipeline.planner import plan
from kiosko_platform.pipeline.polling import poll_sources
from kiosko_platform.pipeline.steps import StepResult, apply_policy, attempt, execute, send, table_of
from kiosko_platform.pipeline.tasks import RunRequest, Task
from kiosko_platform.record.days import validated_days
from kiosko_platform.record.partition import Partition
from kiosko_platform.serving.sync import require_token_key
from kiosko_platform.sources.discovery import scan_landing
from kiosko_platform.sources.source import Files
from kiosko_platform.storage.workspace import Workspace

_LARGE_BYTES = 16 << 20
Failures = dict[str, str]
"""The message of each asset that failed."""
Executor = Callable[[Workspace, list[Task], RunRequest], Iterator[tuple[Task, Failures]]]
"""Does the tasks, and yields each when it is done."""
OnResult = Callable[[Workspace, str, date | None, StepResult], None]


@dataclass
class RunResult:
    validated: dict[tuple[str, date | None], None] = field(default_factory=dict)
    """Each dataset and day, in order."""
    failures: dict[tuple[str, date | None], str] = field(default_factory=dict)
    """By asset and day."""
    tasks: int = 0


def run(workspace: Workspace, request: RunRequest, executor: Executor) -> RunResult:
    """Do what is out of date or was asked for. What fails isn't tried again, and holds up only what depends on it."""
    result = RunResult()
    workspace.disk.sweep()
    require_token_key(workspace.acting_as("publisher"))
    workspace = apply_contracts(reopened(workspace), request.rejudges if request.rejudge else None)
    if request.tables is None:
        poll_sources(workspace, request.days or ())
        report_ignored_files(workspace)
    while not _follow_plan(workspace, request, executor, result):
        workspace = apply_contracts(reopened(workspace))
        request = replace(request, force=False, rejudge=False)
    keep_house(workspace)
    return result


def _follow_plan(workspace: Workspace, request: RunRequest, executor: Executor, result: RunResult) -> bool:
    """False if it stopped because a new type, which had to wait for a corrected file, now fits."""
    for tasks in plan(workspace, request, lambda asset, day: (asset, day) not in result.failures):
        for task, failures in executor(workspace, tasks, request):
            result.tasks += 1
            datasets = (name for name in workspace.project.contracts if raw_name(name) in task.assets)
            result.validated |= {(name, task.day): None for name in datasets}
            result.failures |= {(asset, task.day): message for asset, message in failures.items()}
        if workspace.project.declared and apply_contracts(reopened(workspace)).project is not workspace.project:
            return False
    return True


def prepare(workspace: Workspace, task: Task, request: RunRequest) -> None:
    """Do what a run that starts with this task needs first. A second core can, while an executor starts."""
    extractor = workspace.acting_as("extractor")
    for name, days in scan_landing(extractor).deliveries.items():
        if new := list(filter(request.covers, days.keys() - validated_days(extractor, name))):
            partition = Partition(extractor, name, min(new, key=str))
            if _is_worth_receiving_ahead(files := days[partition.day]) and not request.as_of:
                with workspace.disk.lock(name):
                    receive(partition, files)
            versions_of(partition, files)  # Their checksums are remembered.
        if task.day and raw_name(name) in task.assets:
            learn_ahead(Partition(extractor, name, task.day), task.day)


def _is_worth_receiving_ahead(files: Files) -> bool:
    """Copying a large file needs no Python, which the executor's start keeps busy."""
    return any(item.path and item.path.stat().st_size > _LARGE_BYTES for item in files.values())


def execute_directly(
    workspace: Workspace, tasks: list[Task], request: RunRequest, on_result: OnResult | None = None
) -> Iterator[tuple[Task, Failures]]:
    """The executor that needs no Dagster run. It makes tables, role views and destinations, but no reports."""
    for task in tasks:
        failures, stopped = Failures(), set[str]()
        for asset in task.assets:
            if asset == "access_policy":
                error = attempt(workspace, asset, None, apply_policy).error
            elif "/" in asset:  # A destination's schema, and then its tables.
                if asset.rpartition("/")[0] in stopped:
                    continue
                error = attempt(workspace, asset, None, partial(send, asset=asset)).error
            elif stopped.intersection(upstream_of(workspace.project, asset)):
                stopped.add(asset)
                continue
            else:
                step = partial(execute, asset=asset, day=task.day, as_of=request.as_of, rejudge=task.rejudge)
                done = attempt(workspace, asset, task.day, step)
                error = done.value.refusal if done.value else done.error
                if done.value and on_result:
                    on_result(workspace, asset, task.day, done.value)
                elif done.checks and on_result:
                    on_result(workspace, asset, task.day, StepResult(checks=done.checks, refusal=error))
            if error:
                failures[asset] = error
                stopped.add(asset)
        yield task, failures


def upstream_of(project: Project, asset: str) -> tuple[str, ...]:
    table = project.tables[table_of(project, asset)]
    return (raw_name(table.name),) if table.contract and asset != raw_name(table.name) else table.upstream
