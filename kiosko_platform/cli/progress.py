"""Runs started from the command line: a progress bar, and the alerts at the end."""

import errno
import os
import shutil
import sqlite3
import sys
import uuid
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import cache
from pathlib import Path

from kiosko_platform.cli.printing import say
from kiosko_platform.collector import collector_paused
from kiosko_platform.errors import KioskoError
from kiosko_platform.operations.alerts import send_alerts
from kiosko_platform.operations.outages import alerting_on_failure, report_killed_commands
from kiosko_platform.pipeline.runner import Executor, Failures, RunResult, prepare, run
from kiosko_platform.pipeline.tasks import RunRequest, Task
from kiosko_platform.storage.workspace import Workspace
from kiosko_platform.wording import plural


def run_with_progress(workspace: Workspace, request: RunRequest) -> RunResult:
    if report_killed_commands(workspace):  # Sent at once, as whatever killed that command may kill this one too.
        _send_alerts(workspace)
    with command_batch(workspace) as workspace, alerting_on_failure(workspace), ExitStack() as stack:

        @cache
        @collector_paused()
        def dagster() -> Executor:
            from kiosko_platform.defs.runs.running import (
                dagster_executor,  # With nothing to do, Dagster isn't even imported.
            )

            return stack.enter_context(dagster_executor(workspace))

        def tracked(workspace: Workspace, tasks: list[Task], request: RunRequest) -> Iterator[tuple[Task, Failures]]:
            if not dagster.cache_info().currsize:  # Only Dagster's start leaves a core idle.
                with ThreadPoolExecutor(1) as aside:
                    aside.submit(prepare, workspace, tasks[0], request)  # If it fails, the task will too, and say why.
                    dagster()
            done = dagster()(workspace, tasks, request)
            return (next(done) for _ in _shown(workspace, tasks))

        try:
            return run(workspace, request, tracked)
        except Exception as error:
            if isinstance(cause := getattr(error, "orig", error), sqlite3.Error):  # SQLAlchemy wraps it.
                raise _history_error(workspace, cause) from None
            raise


@contextmanager
def command_batch(workspace: Workspace) -> Iterator[Workspace]:
    """For a command that changes tables. The sensors wait while it lives, and its alerts are sent when it ends."""
    workspace = replace(workspace, batch=(batch := f"command-{uuid.uuid4().hex[:12]}"))
    with workspace.disk.lock(batch) as lock:
        try:
            yield workspace
        finally:
            try:
                _send_alerts(workspace)
            finally:
                Path(lock.lock_file).unlink(missing_ok=True)


def _history_error(workspace: Workspace, error: sqlite3.Error) -> KioskoError:
    full = error.sqlite_errorname == "SQLITE_FULL" or shutil.disk_usage(workspace.disk.data).free < 1 << 20
    cause = os.strerror(errno.ENOSPC) if full else error.sqlite_errorname
    return KioskoError(
        f"{cause}: Dagster can't store its run history. Nothing was lost: see that data/dagster, or DAGSTER_HOME, "
        "is sound, writable and has room, and run again."
    )


def _send_alerts(workspace: Workspace) -> None:
    def finished(batch: str) -> bool:
        return batch == workspace.batch or (batch.startswith("command-") and not workspace.disk.is_held(batch))

    if unsent := send_alerts(workspace, finished):
        say(f"{plural(unsent, 'alert')} couldn't be sent. Check KIOSKO_ALERT_URLS: each run tries again.", err=True)


def _label(workspace: Workspace, task: Task) -> str:
    tables = [name for name in task.assets if name in workspace.project.tables]
    if not tables:
        return "role views, controls and catalog" if "catalog" in task.assets else task.assets[0].replace("_", " ")
    return f"{task.day or ''} {', '.join(tables[:3])}{', ...' if len(tables) > 3 else ''}".strip()


def _shown(workspace: Workspace, tasks: list[Task]) -> Iterator[Task]:
    """Yield each task once the progress bar names it."""
    if not sys.stderr.isatty():
        for n, task in enumerate(tasks, 1):
            say(f"[{'#' * (20 * n // len(tasks)):20}] {n}/{len(tasks)} {_label(workspace, task)}", err=True)
            yield task
        return
    from rich.console import Console
    from rich.progress import (
        BarColumn,
        MofNCompleteColumn,
        Progress,
        TextColumn,
        TimeElapsedColumn,
        TimeRemainingColumn,
    )

    times = TimeElapsedColumn(), TextColumn("left:"), TimeRemainingColumn()
    columns = BarColumn(), MofNCompleteColumn(), *times, TextColumn("{task.description}", markup=False)
    with Progress(*columns, console=Console(stderr=True), transient=True) as progress:
        bar = progress.add_task("", total=len(tasks))
        for task in tasks:
            progress.update(bar, description=_label(workspace, task))
            yield task
            progress.advance(bar)
