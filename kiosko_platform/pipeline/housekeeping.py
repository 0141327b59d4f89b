"""Open and close the incidents that belong to no step, as they follow from the project and the record as a whole."""

from contextlib import suppress
from datetime import date

from kiosko_platform.contracts.project import PLATFORM_ASSETS
from kiosko_platform.contracts.sql.lineage import ColumnRef
from kiosko_platform.contracts.tables import Table
from kiosko_platform.deletion.retirement import last_contract, removed_datasets, removed_twins
from kiosko_platform.destinations.targets import destination_assets
from kiosko_platform.errors import KioskoError
from kiosko_platform.ingest.edits.late_renames import late_renames
from kiosko_platform.ingest.incidents import report_verdict
from kiosko_platform.ingest.rechecking import note_passed_checks
from kiosko_platform.ingest.references import note_unrelated_changes
from kiosko_platform.pipeline.ignored_files import ignored_file_incidents
from kiosko_platform.pipeline.polling import report_sources
from kiosko_platform.record.days import record_of, records
from kiosko_platform.record.first_runs import record_first_runs
from kiosko_platform.record.log import state_of
from kiosko_platform.sources.discovery import scan_landing
from kiosko_platform.storage.incidents import Incident, Topic, about, incident_key, incidents, open_on, report
from kiosko_platform.storage.tables import current_partitions
from kiosko_platform.storage.workspace import Workspace, day_named
from kiosko_platform.tables.lost_references import LostReferences, lost_references
from kiosko_platform.wording import plural


def report_ignored_files(workspace: Workspace, quiet_seconds: float = 0) -> None:
    record_first_runs(workspace, lambda: scan_landing(workspace).strays)
    _report_all(workspace, "ignored", {each.dataset: each for each in ignored_file_incidents(workspace, quiet_seconds)})


def keep_house(workspace: Workspace) -> None:
    _close_moot_incidents(workspace)
    _reopen_returned_datasets(workspace)
    report_sources(workspace)
    _report_all(workspace, "removed", {name: _removed(workspace, name) for name in removed_datasets(workspace)})
    _report_all(workspace, "contract", {name: _unfit(workspace, name) for name in workspace.project.contracts})
    transformer = workspace.acting_as("transformer")
    for name in (name for name in workspace.project.contracts if workspace.project.tables[name].inputs):
        with workspace.disk.many_writes():
            note_unrelated_changes(transformer, name)
            note_passed_checks(transformer, name)
    with suppress(KioskoError):  # A table is being made again. The count follows once it is.
        _report_all(workspace, "references", {name: _lost(transformer, name) for name in workspace.project.contracts})


def _report_all(workspace: Workspace, topic: Topic, found: dict[str, Incident | None]) -> None:
    now = {incident_key(topic, name): incident for name, incident in found.items() if incident}
    resolved = [key for key in incidents(workspace).resolved if key.startswith(f"{topic}:")]
    for key in dict.fromkeys([*open_on(workspace, topic), *resolved, *now]):
        report(workspace, key, now.get(key))


def _close_moot_incidents(workspace: Workspace) -> None:
    """Clear what no run would: incidents of tables, views and days that the project no longer has."""
    project = workspace.project
    for key, incident in open_on(workspace, "delivery", "run", "destination").items():
        name, day = incident.dataset, incident.day
        if table := project.tables.get(name):
            exists = table.has_step_on(day) and (incident.kind == "failed run" or _has_verdict(workspace, table, day))
        else:
            role, _, granted = name.partition("/")
            is_granted = role in project.policy.roles and granted in project.policy.roles[role].tables
            exists = name in PLATFORM_ASSETS or is_granted or name in destination_assets(workspace)
        if not exists:
            report(workspace, key, None)


def _has_verdict(workspace: Workspace, table: Table, day: date | None) -> bool:
    if not table.contract:
        return False
    if record_of(workspace, table.name, day):
        return True
    with workspace.disk.lock(table.name):  # Another run opens the incident just before it stores the verdict.
        return record_of(workspace, table.name, day) is not None


def _reopen_returned_datasets(workspace: Workspace) -> None:
    """A removed contract's incidents were cleared. If it is put back, its days are as they were, and don't run."""
    now = incidents(workspace)
    for name in workspace.project.contracts:
        if incident_key("removed", name) in now.open or incident_key("removed", name) in now.resolved:
            with workspace.disk.lock(name):
                for day, record in records(workspace, name).items():
                    if workspace.project.tables[name].has_step_on(day):
                        report_verdict(workspace, name, day, record)


def _removed(workspace: Workspace, dataset: str) -> Incident:
    successors = [name for name in workspace.project.contracts if dataset in removed_twins(workspace, name)]
    if heirs := [name for name, old in late_renames(workspace).items() if old == dataset]:
        advice = f"{heirs[0]} can't take over its history, as it would lose rows or decisions of its own."
    elif successors:
        advice = f"{successors[-1]} reads its source, and has a record of its own."
    else:
        advice = f"If it was renamed, add `renamed_from: {dataset}` to its new contract."
    summary = (
        f"{dataset} has stored data, but no contract. {advice} "
        f"To delete the data: kiosko source retire {dataset} --reason TEXT"
    )
    return Incident(
        kind="removed dataset", dataset=dataset, owner=last_contract(workspace, dataset).owner, summary=summary
    )


def _unfit(workspace: Workspace, dataset: str) -> Incident | None:
    applied = state_of(workspace, dataset).applied
    if not applied or not applied.unfit_days:
        return None
    days: list[date] = [day for day in map(day_named, applied.unfit_days) if day]
    listed = ", ".join(map(str, days[:10])) + (f" and {len(days) - 10:,} more days" if len(days) > 10 else "")
    command = f"kiosko run --from {days[0]} --to {days[-1]} --rejudge" if days else "kiosko run --rejudge"
    summary = (
        f"published rows of {listed or 'the snapshot'} don't fit the new types, so the table keeps its old ones. "
        f"Undo that edit, have those files sent again, or move the rows that don't fit to quarantine: {command}"
    )
    declared, in_force = (workspace.project.declared or workspace.project), workspace.project.contract(dataset).by_name
    causes = [
        f"{column.name} can't become {column.type}"
        for column in declared.contract(dataset).columns
        if column.sql_type != in_force[column.name].sql_type
    ]
    return about(workspace, "unfit contract", dataset, None, summary).model_copy(update={"causes": causes})


def _lost(workspace: Workspace, dataset: str) -> Incident | None:
    links = workspace.project.contract(dataset).links
    if links and any(_is_yet_to_be_built(workspace, name) for name in (dataset, *(link.table for link in links))):
        now, key = incidents(workspace), incident_key("references", dataset)
        return now.open.get(key) or now.resolved.get(key)
    if not (found := list(lost_references(workspace, dataset))):
        return None
    counts = [
        f"{plural(each.rows, 'published row')} whose {' and '.join(each.columns)} is no longer in {each.table}"
        for each in found
    ]
    models = dict.fromkeys(name for each in found for name in _joining_models(workspace, dataset, each))
    joins = f". Joins in {', '.join(models)} may drop them" if models else ""
    remedy = (
        "Restore what they refer to, forget them, or hold them with kiosko run --rejudge. "
        f'To keep them: kiosko resolve {dataset} --kind "lost references" --reason TEXT'
    )
    incident = about(workspace, "lost references", dataset, None, f"{'; '.join(counts)}{joins}. {remedy}")
    ids = workspace.dataset_ids  # A rename is no new cause.
    causes = [f"{' and '.join(each.columns)} not in {ids.get(each.table, each.table)}" for each in found]
    return incident.model_copy(update={"checks": {"consistency": sum(each.rows for each in found)}, "causes": causes})


def _is_yet_to_be_built(workspace: Workspace, name: str) -> bool:
    """As after a rename. Until then nothing can be counted."""
    table = workspace.project.tables[name]
    if not table.contract or current_partitions(workspace, table):
        return False
    return any(record.published and table.has_step_on(day) for day, record in records(workspace, name).items())


def _joining_models(workspace: Workspace, dataset: str, lost: LostReferences) -> list[str]:
    """The models whose rows are chosen by the column, or by one that is derived from it."""
    derived, found = {ColumnRef(dataset, column) for column in lost.columns}, []
    for model in workspace.project.derived_from(dataset):
        if not derived.isdisjoint(model.filters):
            found.append(model.name)
        derived |= {
            ColumnRef(model.name, name) for name, c in model.columns.items() if not derived.isdisjoint(c.sources)
        }
    return found
