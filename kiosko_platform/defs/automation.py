"""The daily schedule, and the sensors that start runs and send alerts. All are on by default."""

import json
import time
from collections.abc import Iterator, Sequence
from datetime import date, timedelta
from pathlib import Path
from typing import Any

import dagster as dg

from kiosko_platform.contracts.declared import digest
from kiosko_platform.contracts.project import PLATFORM_ASSETS
from kiosko_platform.defs.instance import close_abandoned_runs, command_is_running, has_unfinished_runs
from kiosko_platform.defs.selection import DAILY_JOB, assets_for, job_of
from kiosko_platform.defs.steps import BACKFILL_TAG, BATCH_TAG
from kiosko_platform.governance.ledger import read_ledger
from kiosko_platform.governance.review import unrecorded
from kiosko_platform.operations.alerts import send_alerts
from kiosko_platform.operations.plan import (
    GOVERN,
    Work,
    is_being_written,
    needs_governing,
    stages,
    stale_work,
    state_behind,
)
from kiosko_platform.warehouse.incidents import about, incidents, report
from kiosko_platform.warehouse.landing import survey_landing
from kiosko_platform.warehouse.store import Store, open_store, part_name

_ON = dg.DefaultSensorStatus.RUNNING


def daily_schedule(store: Store, job: Any, partitioned: bool) -> dg.ScheduleDefinition:
    schedule = store.project.policy.schedule

    @dg.schedule(
        job=job,
        cron_schedule=f"{schedule.at.minute} {schedule.at.hour} * * *",
        execution_timezone=schedule.timezone,
        default_status=dg.DefaultScheduleStatus.RUNNING,
    )
    def every_morning(context: dg.ScheduleEvaluationContext) -> dg.RunRequest:
        """Runs yesterday. A file that is due and hasn't come is an incident from then on."""
        yesterday = schedule.day_of(context.scheduled_execution_time) - timedelta(days=1)
        return dg.RunRequest(partition_key=str(yesterday) if partitioned else None)

    return every_morning


def arrivals_sensor(root: Path, jobs: Sequence[Any], specs: Sequence[dg.AssetSpec]) -> dg.SensorDefinition:
    @dg.sensor(jobs=jobs, default_status=_ON, minimum_interval_seconds=15)
    def arrivals(context: dg.SensorEvaluationContext) -> dg.SensorResult:
        """Runs what is new or out of date: arrived files, days that a new reference may release, a changed policy."""
        store = open_store(root)
        if command_is_running(store) or has_unfinished_runs(context.instance):
            return dg.SensorResult(skip_reason="Waiting for the runs in progress.")
        asked: dict[str, str] = json.loads(context.cursor or "{}")
        requests, batch = [], f"sensor-{time.time_ns()}"
        due = _due(store, asked, {spec.key.to_user_string() for spec in specs})
        for work in due:
            key = digest(work, asked[str(work)], batch)
            tags = {BATCH_TAG: batch} if len(due) > 1 else {}
            selection = assets_for(store, work, specs)
            requests.append(
                dg.RunRequest(
                    key,
                    job_name=job_of(work),
                    partition_key=str(work.day) if work.day else None,
                    asset_selection=selection,
                    tags=tags,
                )
            )
        return dg.SensorResult(requests, None if requests else "Everything is up to date.", json.dumps(asked))

    return arrivals


def _due(store: Store, asked: dict[str, str], loaded: set[str]) -> list[Work]:
    """The first stage's work that is new in its present state, so that work that fails isn't tried on every tick."""
    landing, earlier = survey_landing(store), dict(asked)
    asked.clear()

    def is_new(work: Work) -> bool:
        asked[str(work)] = state = state_behind(store, work, landing)
        return earlier.get(str(work)) != state

    due: list[Work] = []
    for stage in stages(store.project):
        known = [table for table in stage if table.name in loaded]
        ready = [work for work in stale_work(store, known, landing) if not is_being_written(work, landing)]
        if due := [work for work in ready if is_new(work)]:
            break
    if (not due or unrecorded(store.project, read_ledger(store))) and needs_governing(store) and is_new(GOVERN):
        return [GOVERN, *due]
    return due


def alerts_sensor(root: Path) -> dg.SensorDefinition:
    @dg.sensor(default_status=_ON, minimum_interval_seconds=30)
    def alerts(context: dg.SensorEvaluationContext) -> dg.SkipReason:
        """Reports runs that died, and sends waiting alerts: a finished backfill's, and those that failed before."""
        store, instance = open_store(root), context.instance
        close_abandoned_runs(store, instance)
        context.update_cursor(str(_report_dead_runs(store, instance, int(context.cursor) if context.cursor else None)))

        def finished(batch: str) -> bool:
            if backfill := instance.get_backfill(batch):
                return backfill.status.value not in ("REQUESTED", "CANCELING", "FAILING")
            return not command_is_running(store) and not has_unfinished_runs(instance, {BATCH_TAG: batch})

        return dg.SkipReason(f"{send_alerts(store, finished)} alerts couldn't be sent.")

    return alerts


def _report_dead_runs(store: Store, instance: dg.DagsterInstance, after: int | None) -> int:
    """Kiosko's steps report their own failures. This covers the others: a killed process, or a Python asset."""
    ended = list(_endings(instance, after))
    for record in sorted(ended, key=lambda record: record.storage_id):
        if after is None or not (run := instance.get_run_by_id(record.run_id)):
            continue
        partition = run.tags.get("dagster/partition")
        day = date.fromisoformat(partition) if partition and run.job_name in (DAILY_JOB, "__ASSET_JOB") else None
        failed = [
            step.step_key
            for step in instance.get_run_step_stats(run.run_id)
            if step.status and step.status.value == "FAILURE"
        ]
        key, incident = f"process:{part_name(day)}", None
        if run.is_failure and (not failed or any(not step.startswith(("make_", *PLATFORM_ASSETS)) for step in failed)):
            incident = about(store, "failed run", run.job_name, day, f"run {run.run_id} failed: see its logs")
        if incident or (run.is_success and key in incidents(store).open):
            report(Store(store.project, store.identity, run.run_id, run.tags.get(BACKFILL_TAG)), key, incident)
    return max((record.storage_id for record in ended), default=after or 0)


def _endings(instance: dg.DagsterInstance, after: int | None) -> Iterator[dg.EventLogRecord]:
    for kind in (dg.DagsterEventType.RUN_FAILURE, dg.DagsterEventType.RUN_SUCCESS):
        wanted = dg.RunStatusChangeRecordsFilter(event_type=kind, after_storage_id=after)
        yield from instance.fetch_run_status_changes(wanted, limit=1 if after is None else 500).records
