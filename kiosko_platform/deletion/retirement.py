"""Retirement: delete the data of a dataset whose contract was removed."""

import shutil
from dataclasses import dataclass

from kiosko_platform.contracts.contract import Contract
from kiosko_platform.deletion.legal_hold import refuse_under_hold
from kiosko_platform.errors import KioskoError
from kiosko_platform.ingest.intake.shared_files import contents_of, has_read, legal_holds
from kiosko_platform.ingest.write_modes.remains import outlived_rows_path
from kiosko_platform.record.contracts import applied_contract
from kiosko_platform.record.entries import Retired
from kiosko_platform.record.log import log_of, state_of
from kiosko_platform.record.partition import Partition
from kiosko_platform.sources.discovery import source_for
from kiosko_platform.sources.source import SourceItem
from kiosko_platform.sources.zip_file import takes
from kiosko_platform.storage.workspace import Workspace
from kiosko_platform.wording import suggest


@dataclass(frozen=True)
class Retirement:
    dataset: str
    partitions: int
    deliveries: int
    """How many files it has rows of. Those that were withdrawn are gone already."""
    landed: list[str]
    """Its files in the landing folder, which are deleted too."""


def removed_datasets(workspace: Workspace) -> list[str]:
    """Those that have data, but no contract any more."""
    names = sorted(workspace.dataset_ids.keys() - workspace.project.contracts.keys())
    return [name for name in names if state_of(workspace, name).has_data]


def removed_twins(workspace: Workspace, dataset: str) -> list[str]:
    """The removed datasets that read this one's source, and so have copies of its rows."""
    own = Partition(workspace, dataset, None)
    removed = (Partition(workspace, name, None) for name in removed_datasets(workspace))
    return [each.dataset for each in removed if has_read(each, own.contract, lambda: contents_of(own))]


def last_contract(workspace: Workspace, dataset: str) -> Contract:
    contract = applied_contract(workspace, dataset)
    assert contract, "A contract is applied before anything is received."
    return contract


def retirement_of(workspace: Workspace, dataset: str) -> Retirement:
    if dataset in workspace.project.contracts:
        path = workspace.project.tables[dataset].path
        raise KioskoError(f"{dataset} still has a contract. Remove {path} first, with its grants and models.")
    if dataset not in workspace.dataset_ids:
        raise KioskoError(f'No removed dataset is called "{dataset}". {suggest(dataset, removed_datasets(workspace))}')
    refuse_under_hold(workspace, last_contract(workspace, dataset), "retire")
    partitions = [each for each in state_of(workspace, dataset).partitions.values() if each.deliveries]
    landed = [item.name for item in _landed(workspace, dataset)]
    files = {(n, file) for n, each in enumerate(partitions) for file, sha in each.deliveries if each.is_live(file, sha)}
    return Retirement(dataset, len(partitions), len(files), landed)


def _landed(workspace: Workspace, dataset: str) -> list[SourceItem]:
    """The files that were taken in as the dataset's, and that no contract reads now or keeps under a hold."""
    contract, state = last_contract(workspace, dataset), state_of(workspace, dataset)
    patterns = [str(each.source.files) for each in workspace.project.contracts.values() if each.source.is_landing]
    patterns += legal_holds(Partition(workspace, dataset, None)).values()
    items = source_for(workspace, contract).discover() if contract.source.is_landing else ()
    return [
        item
        for item in items
        if item.name in state.partition(item.day).files and not any(takes(each, item.name) for each in patterns)
    ]


def log_retirement(workspace: Workspace, dataset: str, reason: str) -> None:
    with workspace.disk.lock(dataset):
        landed = [item.name for item in _landed(workspace, dataset)]
        log_of(workspace, dataset).append([Retired(reason=reason, landed=landed)])


def purge_retired(workspace: Workspace, dataset: str) -> None:
    """Delete all but the log, which remembers what must stay out should the dataset come back."""
    log, source = log_of(workspace, dataset), source_for(workspace, last_contract(workspace, dataset))
    landed = {name for entry in log.state().pending_removals if isinstance(entry, Retired) for name in entry.landed}
    with source:
        source.delete(item for item in (source.discover() if landed else ()) if item.name in landed)
    for folder in (
        workspace.target("validated", log.id),
        workspace.target("deliveries", log.id),
        workspace.target("records", "corrections", log.id),
        workspace.target("records", "sources", log.id),
        workspace.target("records", "datasets", log.id, "verdicts"),
        workspace.disk.work / "site",  # The catalog page's cache of verdicts.
    ):
        if folder.exists():
            shutil.rmtree(folder)
    outlived_rows_path(workspace, dataset).unlink(missing_ok=True)
