"""The body of every table's asset. It is the same in a Dagster run, in a backfill and in an erasure."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext, suppress
from dataclasses import dataclass
from datetime import date, datetime
from typing import Generic, TypeVar

import polars as pl

from kiosko_platform.contracts.project import Project
from kiosko_platform.contracts.tables import quarantine_name, raw_name
from kiosko_platform.destinations.sync import send_table, sync_schema
from kiosko_platform.destinations.tables import Sent
from kiosko_platform.destinations.targets import destination_assets
from kiosko_platform.errors import KioskoError, safe_message
from kiosko_platform.gate.verdict import CheckResult
from kiosko_platform.governance.admission import admit, compare, unapplied_manifests
from kiosko_platform.governance.review import reconcile
from kiosko_platform.governance.table_access import project_access
from kiosko_platform.interrupts import interruptible
from kiosko_platform.pipeline.housekeeping import keep_house
from kiosko_platform.pipeline.opening import apply_contracts, reopened
from kiosko_platform.pipeline.planner import why_validate
from kiosko_platform.record.days import DayRecord, is_expected
from kiosko_platform.record.partition import Partition
from kiosko_platform.reports.openlineage import reported_step
from kiosko_platform.serving.sync import serve_all, serve_status
from kiosko_platform.sources.discovery import files_of
from kiosko_platform.sources.manifest import parse_time
from kiosko_platform.storage.incidents import about, incident_key, incidents, report
from kiosko_platform.storage.tables import PartitionMetadata, metadata_of
from kiosko_platform.storage.workspace import Workspace
from kiosko_platform.tables.combined import combine
from kiosko_platform.tables.model_checks import FailedChecksError, model_results
from kiosko_platform.tables.models import build, drop_abandoned_tables
from kiosko_platform.tables.publishing import publish, publish_quarantine

T = TypeVar("T")


@dataclass(frozen=True)
class StepResult:
    record: DayRecord | None = None
    """The day's verdict, for a dataset's three assets."""
    partition: PartitionMetadata | None = None
    """What the table now has for the day."""
    checks: Sequence[CheckResult] = ()
    """A model's. A dataset's are in its verdict."""
    checksum: str | None = None
    """Of the day's quarantine."""
    refusal: str | None = None
    """Why the delivery fails its run. That is an incident already, so the run's failure isn't another."""


@dataclass(frozen=True)
class Attempt(Generic[T]):
    value: T | None
    error: str | None
    """Safe to show and to store."""
    checks: Sequence[CheckResult] = ()
    """The results of a model's checks, if it was those that failed."""


def attempt(
    workspace: Workspace, asset: str, day: date | None, step: Callable[[Workspace], T], is_fresh: bool = False
) -> Attempt[T]:
    """Do an asset's step, and open or clear its incident. Libraries quote values in errors, so none gets out."""
    key, before = incident_key("run", asset, day), _blocking_incidents(workspace)
    try:
        # A long run may outlast an edit of the contracts.
        workspace = apply_contracts(workspace if is_fresh else reopened(workspace))
        is_table = table_of(workspace.project, asset) in workspace.project.tables  # Then `execute` reports it.
        with nullcontext() if is_table else reported_step(workspace, asset, day), interruptible():
            outcome = Attempt(step(workspace), None)
        report(workspace, key, None)
    except (Exception, pl.exceptions.PanicException) as error:
        outcome = Attempt(
            None, message := safe_message(error), error.results if isinstance(error, FailedChecksError) else ()
        )
        incident = about(workspace, "failed run", table_of(workspace.project, asset), day, message)
        with suppress(OSError, KioskoError):
            report(workspace, key, incident.model_copy(update={"blocks": True}))
    if _blocking_incidents(workspace) - before:  # Readers are told at once, as the views' own steps may be skipped.
        with suppress(OSError, KioskoError):
            serve_status(workspace.acting_as("publisher"))
    return outcome


def _blocking_incidents(workspace: Workspace) -> set[str]:
    return {key for key, incident in incidents(workspace).open.items() if incident.blocks}


def table_of(project: Project, asset: str) -> str:
    """The dataset of a raw or a quarantine asset. Any other asset stands for itself."""
    for name in (asset.removeprefix(raw_name("")), asset.removesuffix(quarantine_name(""))):
        if asset not in project.tables and name in project.tables and project.tables[name].contract:
            return name
    return asset


def execute(workspace: Workspace, asset: str, day: date | None, as_of: str | None, rejudge: bool) -> StepResult:
    """Materialize a day of a model, or of one of a dataset's three assets. Each step has the least access it needs."""
    with reported_step(workspace, asset, day) as step:
        result = _execute(workspace, asset, day, as_of, rejudge)
        step.failure = result.refusal
    return result


def _execute(workspace: Workspace, asset: str, day: date | None, as_of: str | None, rejudge: bool) -> StepResult:
    if not (table := workspace.project.tables.get(table_of(workspace.project, asset))):
        raise KioskoError(f"The project no longer has {asset}. Reload the definitions.")
    transformer = workspace.acting_as("transformer")
    if not table.contract:
        sensitive = project_access(workspace).sensitive_columns(table) if table.declared.checks else frozenset()
        built = build(transformer, table, day, sensitive)
        return StepResult(partition=built, checks=model_results(workspace, table.name).get(day, []) if built else [])
    if asset == raw_name(table.name):
        return _validate(Partition(workspace.acting_as("extractor"), table.name, day), as_of, rejudge)
    if asset == table.name and table.whole:
        combine(transformer, asset)
        return StepResult(partition=metadata_of(transformer, asset, None))
    step = _publish if asset == table.name else _publish_quarantine
    return step(Partition(transformer, table.name, day))


def _validate(partition: Partition, as_of: str | None, rejudge: bool) -> StepResult:
    """Each day's run takes in the snapshots too, so a snapshot is validated only if something has changed."""
    if not (partition.day or as_of or rejudge) and (record := partition.record):
        reconcile(partition.workspace)
        if not why_validate(partition, files_of(partition.workspace, partition.contract, None)):
            return StepResult(record)
    return StepResult(admit(partition, _arrival(partition, as_of), rejudge))


def _arrival(partition: Partition, as_of: str | None) -> datetime | None:
    """The arrival that `--as-of` asks for. A snapshot is never due, so `due` leaves its own."""
    if as_of == "due":
        day = partition.day and partition.contract.source.last_day(partition.day)
        return partition.workspace.project.policy.schedule.due(day) if day else None
    return parse_time(as_of, partition.contract.source.timezone) if as_of else None


def _publish(partition: Partition) -> StepResult:
    """A blocking check holds only within one run, so this step reads the verdict itself."""
    workspace, dataset, day = partition.workspace, partition.dataset, partition.day
    metadata, record = publish(partition), partition.record
    if not record:
        unjudged = day and is_expected(workspace, dataset, day)
        message = f"{dataset} {day} hasn't been validated. Materialize {raw_name(dataset)} first."
        return StepResult(refusal=message if unjudged else None)
    # A rejected snapshot fails the run that meets it. Later runs go on with its previous version.
    if not metadata or (not record.verdict.published and (day or record.run_id == workspace.run_id)):
        return StepResult(record, refusal=refusal_of(record))
    return StepResult(record, metadata)


def _publish_quarantine(partition: Partition) -> StepResult:
    checksum, record = publish_quarantine(partition), partition.record
    # Nothing is downstream of this step, so it can fail the run for one file while the day's others go on.
    # For a merged or replaced dataset it fails for a whole day too, as the table goes on with the other days.
    fails_here = record and record.trouble and (record.verdict.published or partition.contract.combined)
    refusal = refusal_of(record) if record and fails_here else None
    return StepResult(record, checksum=checksum, refusal=refusal)


def refusal_of(record: DayRecord) -> str:
    verdict = record.verdict
    details = "; ".join(f"{result.check}: {result.detail.rstrip('.')}" for result in verdict.failures)
    delivery = f"{verdict.dataset} for {verdict.day}" if verdict.day else verdict.dataset
    in_part = (
        " in part, and its other rows are published"
        if verdict.published and verdict.accepted and record.trouble != "incomplete"
        else ""
    )
    return f"The delivery of {delivery} is {record.trouble}{in_part}. {details}"


def apply_policy(workspace: Workspace) -> None:
    """The `access_policy` asset: bring every role's folder into line with the policy and today's protection."""
    reconcile(workspace)
    extractor = workspace.acting_as("extractor")
    for contract, record in unapplied_manifests(extractor):
        compare(extractor, contract, record, newest=True)
    keep_house(workspace)
    serve_all(workspace.acting_as("publisher"))
    drop_abandoned_tables(workspace.acting_as("transformer"))


def send(workspace: Workspace, asset: str) -> Sent | None:
    """A destination's asset: `DESTINATION/ROLE` for the role's schema, or `DESTINATION/ROLE/TABLE`."""
    publisher, assets = workspace.acting_as("publisher"), destination_assets(workspace)
    if asset not in assets:  # It has left the policy, and its tables are gone already.
        return None
    target, table = assets[asset]
    if table:
        return send_table(publisher, target, table)
    sync_schema(publisher, target)
    return None
