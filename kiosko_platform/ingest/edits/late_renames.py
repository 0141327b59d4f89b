"""A `renamed_from` that is added after a run, when the new name has a record of its own."""

from kiosko_platform.record.corrections import corrections
from kiosko_platform.record.log import state_of
from kiosko_platform.record.partition import Partition
from kiosko_platform.sources.discovery import source_for
from kiosko_platform.storage.workspace import Workspace


def late_renames(workspace: Workspace) -> dict[str, str]:
    """The removed dataset that each such contract names. The key counts once, as it may stay in the contract."""
    contracts = workspace.project.contracts
    return {
        name: old
        for name, contract in contracts.items()
        if (old := contract.renamed_from) and old in workspace.dataset_ids and old not in contracts
        if old not in state_of(workspace, name).former_names
    }


def can_be_loaded_again(workspace: Workspace, name: str) -> bool:
    """Whether its source still has all that it has published, and nobody has corrected or withdrawn anything."""
    dataset = Partition(workspace.acting_as("extractor"), name, None)
    source = source_for(dataset.workspace, dataset.contract)
    offered = {item.name: item for item in source.discover()}
    for day, state in dataset.log.state().partitions.items():
        record = dataset.on(day).record
        if state.withdrawn or corrections(dataset.on(day)):
            return False
        for file in [*record.published.files, *record.published.kept] if record and record.published else ():
            item, latest = offered.get(state.names[file.file]), state.latest[file.file]
            if not item or (file.sha256, source.version(item)) != (latest.sha256, latest.version):
                return False
    return True
