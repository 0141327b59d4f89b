"""Files that several datasets read. Each has a whole copy, so a workbook's may hold rows that another has removed."""

from collections.abc import Callable, Iterable, Mapping
from pathlib import Path

from kiosko_platform.contracts.contract import Contract
from kiosko_platform.contracts.sources.address import overlap, same_files, source_address
from kiosko_platform.contracts.sources.file_pattern import day_in
from kiosko_platform.ingest.intake.erasure_matcher import matcher_for
from kiosko_platform.readers.registry import fitting_sheets, format_of, header_of
from kiosko_platform.record.contracts import applied_contract
from kiosko_platform.record.log import state_of
from kiosko_platform.record.partition import Partition
from kiosko_platform.sources.source import SourceItem
from kiosko_platform.sources.zip_file import takes


def sharing_files(dataset: Partition) -> list[Partition]:
    """The same day of each other dataset that reads these files, or once did."""
    workspace = dataset.workspace
    contracts = workspace.project.contracts.items() if dataset.contract.source.files else ()
    others = [Partition(workspace, name, dataset.day if c.daily else None) for name, c in contracts if c.source.files]
    return [other for other in others if other.dataset != dataset.dataset and _share_files(dataset, other)]


def _share_files(one: Partition, other: Partition) -> bool:
    return has_read(one, other.contract, lambda: contents_of(other), same_files) or has_read(
        other, one.contract, lambda: contents_of(one), same_files
    )


def has_read(
    dataset: Partition,
    contract: Contract,
    contents: Callable[[], set[str]],
    alike: Callable[[str, str], bool] = overlap,
) -> bool:
    """Whether a dataset, which may have been removed, reads or has read what the contract does.

    An earlier source counts only with a file in common, as a folder may be used again for another feed. That is a file
    with one of the `contents` or, if the source was only narrowed, with a name that the contract takes.
    """
    state, source = dataset.log.state(), source_address(contract)
    own = dataset.workspace.project.contracts.get(dataset.dataset)
    now = source_address(own) if own else state.applied.source if state.applied else ""
    if alike(now, source):
        return True
    earlier = [each for each in state.sources if alike(each, source)]
    names = (name for partition in state.partitions.values() for name in partition.files)
    if any(overlap(each, now) for each in earlier) and any(takes(contract.source.files or "", each) for each in names):
        return True
    return bool(earlier) and not contents_of(dataset).isdisjoint(contents())


def contents_of(dataset: Partition) -> set[str]:
    """The checksums of its published files that have had records, as they came and as erasures have left them."""
    found = set()
    for day, state in dataset.log.state().partitions.items():
        record = dataset.on(day).record
        for file in record.published.files if record and record.published else ():
            if file.accepted or file.erased:
                found |= {file.sha256, *state.rewritten_as.get(file.sha256, ())}
    return found


def legal_holds(dataset: Partition) -> dict[str, str]:
    """The landing pattern of each other dataset that has a hold. Removing a contract doesn't lift that."""
    workspace, holds = dataset.workspace, {}
    for name in workspace.dataset_ids.keys() - {dataset.dataset}:
        contract = workspace.project.contracts.get(name)
        if not contract and state_of(workspace, name).has_data:
            contract = applied_contract(workspace, name)
        if contract and contract.is_under_legal_hold and contract.source.is_landing:
            holds[name] = str(contract.source.files)
    return holds


def held_by(holds: Mapping[str, str], file: str) -> str | None:
    return min((name for name, pattern in holds.items() if takes(pattern, file)), default=None)


def readers_of(item: SourceItem, datasets: Iterable[Partition]) -> list[Partition]:
    """Those of the datasets that read this delivered file, each on the day that it has the file for."""
    readers = []
    for dataset in datasets:
        contract, pattern = dataset.contract, str(dataset.contract.source.files)
        if contract.source.is_landing and takes(pattern, item.name):
            day = item.day or day_in(pattern, Path(item.name))
            readers.append(dataset.on(day if contract.daily else None))
    return readers


def sheets_of(path: Path, contract: Contract) -> tuple[list[str], list[str]]:
    """The sheet that the contract reads, and the others. A file that is no workbook has neither."""
    fitting, titles = fitting_sheets(path, contract)
    own = [title for title in fitting if not contract.source.names_another_sheet(title)]
    return own, [title for title in titles if title not in own]


def has_removed_rows_on_other_sheets(partition: Partition, path: Path, sha256: str) -> bool:
    """Of this dataset, or of one that reads another sheet. A legal hold keeps the copy whole."""
    if format_of(path) != "excel" or partition.contract.is_under_legal_hold:
        return False
    others = sharing_files(partition)
    has_expired = any(partition.day in other.log.state().expired for other in others)
    matchers = [matcher_for(each) for each in (partition, *others) if each.log.state().erasures]
    if not (has_expired or matchers):
        return False
    contract = partition.contract_for(sha256).contract
    if not (titles := sheets_of(path, contract)[1]):
        return False
    if not (has_expired or any(matcher and matcher.count_on(path, titles) for matcher in matchers)):
        return False
    header_of(path, contract)  # The gate can't refuse a workbook for a sheet that has been left out, so this does.
    return True
