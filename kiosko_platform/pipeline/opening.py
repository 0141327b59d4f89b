"""Open a project: load its contracts, upgrade its data folder, and match each contract with its stored dataset."""

from collections.abc import Callable
from dataclasses import replace
from datetime import date
from pathlib import Path

from kiosko_platform.contracts.project import Project, load_project
from kiosko_platform.contracts.write_modes import history_name
from kiosko_platform.governance.renaming import carry_over_protection
from kiosko_platform.ingest.edits.applying import apply_contract, declared_version, is_applied
from kiosko_platform.ingest.edits.late_renames import can_be_loaded_again, late_renames
from kiosko_platform.pipeline.upgrade import upgrade
from kiosko_platform.record.contracts import load_stored_contract
from kiosko_platform.record.entries import Renamed
from kiosko_platform.record.identity import dataset_ids
from kiosko_platform.record.log import log_of, stored_states
from kiosko_platform.storage.access import Identity
from kiosko_platform.storage.incidents import rename_in_incidents
from kiosko_platform.storage.workspace import Rename, Workspace


def open_workspace(
    root: str | Path, identity: Identity = "steward", run_id: str | None = None, batch: str | None = None
) -> Workspace:
    """Its project has the contracts in force, which may keep a column's old type: see `apply_contracts`."""
    workspace = Workspace(load_project(root), identity, run_id, batch)
    upgrade(workspace)
    states = stored_states(workspace)
    workspace = replace(workspace, dataset_ids=dataset_ids(workspace.project.contracts, states))
    if late := [name for name in late_renames(workspace) if can_be_loaded_again(workspace, name)]:
        workspace = replace(workspace, dataset_ids=dataset_ids(workspace.project.contracts, states, late))
    if any(states[each].name not in (None, name) for name, each in workspace.dataset_ids.items() if each in states):
        _log_renames(workspace)
    in_force = {}
    for name, table in workspace.project.tables.items():
        applied = states[each].applied if table.contract and (each := workspace.dataset_ids[name]) in states else None
        if applied and applied.unfit_days and applied.declared == declared_version(table):
            in_force[name] = load_stored_contract(workspace, name, applied.contract).contract
    return replace(workspace, project=load_project(root, in_force)) if in_force else workspace


def _log_renames(workspace: Workspace) -> None:
    """All at once, as two datasets may have swapped their names."""
    with workspace.disk.lock("kiosko.renames"):
        logs = {new: log_of(workspace, new) for new in workspace.dataset_ids}
        renamed = {new: old for new, log in logs.items() if (old := log.state().name) and old != new}
        tables = []
        for new in (new for new in renamed if new in workspace.project.contracts):
            rename_id = f"{logs[new].id}/{logs[new].length()}/{new}"
            tables.append(Rename(renamed[new], new, rename_id))
            if workspace.project.contract(new).history:
                tables.append(Rename(history_name(renamed[new]), history_name(new), rename_id))
        carry_over_protection(workspace, tables)
        rename_in_incidents(workspace, tables)
        for new in renamed:
            with workspace.disk.lock(new):
                logs[new].append([Renamed(name=new)])


def unapplied_contracts(workspace: Workspace) -> list[str]:
    declared = _declared(workspace)
    return [name for name in declared.contracts if not is_applied(workspace, declared.tables[name])]


def apply_contracts(workspace: Workspace, rejudges: Callable[[date | None], bool] | None = None) -> Workspace:
    """Put changed contracts into force, and return the workspace as it is then. Whatever writes calls this first.

    A new type that published rows don't fit waits, unless the days of those rows are being rejudged.
    """
    names = unapplied_contracts(workspace)
    if rejudges:
        names += [name for name in workspace.project.contracts if name not in names and _waits(workspace, name)]
    if not names:
        return workspace
    declared = replace(workspace, project=_declared(workspace), identity="extractor")
    for name in names:
        apply_contract(declared, name, rejudges or (lambda _: False))
    return reopened(workspace)


def reopened(workspace: Workspace) -> Workspace:
    return open_workspace(workspace.project.root, workspace.identity, workspace.run_id, workspace.batch)


def _waits(workspace: Workspace, dataset: str) -> bool:
    applied = log_of(workspace, dataset).state().applied
    return bool(applied and applied.unfit_days)


def _declared(workspace: Workspace) -> Project:
    return workspace.project.declared or workspace.project
