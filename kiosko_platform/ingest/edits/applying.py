"""Put a changed contract into force. A column keeps its old type while published rows don't fit the new one."""

from collections.abc import Callable
from datetime import date
from functools import lru_cache

from kiosko_platform.contracts.contract import Column, Contract
from kiosko_platform.contracts.declared import digest
from kiosko_platform.contracts.sources.address import source_address
from kiosko_platform.contracts.tables import Table
from kiosko_platform.contracts.validation import contract_problems
from kiosko_platform.errors import UnfitError
from kiosko_platform.ingest.cache import fingerprint
from kiosko_platform.ingest.edits.refusals import (
    require_fitting_mode,
    require_followed_rename,
    require_kept_hold,
    require_known_columns,
)
from kiosko_platform.ingest.intake.shared_files import has_read
from kiosko_platform.ingest.replay import accepted_rows, retyped_columns
from kiosko_platform.record.contracts import StoredContract, keys_of, save_contract, with_ids
from kiosko_platform.record.days import records, save_record
from kiosko_platform.record.entries import ContractApplied, Entry, Erased, Renamed
from kiosko_platform.record.log import log_of, state_of
from kiosko_platform.record.partition import Partition
from kiosko_platform.sources.discovery import source_for
from kiosko_platform.storage.workspace import Workspace, day_named, partition_name

_ABOUT_PEOPLE = ("classification", "pii", "mask", "purpose", "description")


@lru_cache(maxsize=1024)
def declared_version(table: Table) -> str:
    return digest(keys_of(table.declared))


def is_applied(workspace: Workspace, declared: Table) -> bool:
    """False if the contract has changed, or if the rows that didn't fit its types have."""
    applied = state_of(workspace, declared.name).applied
    if not applied or applied.declared != declared_version(declared):
        return False
    partitions = (Partition(workspace, declared.name, day_named(name)) for name in applied.unfit_days)
    return [_published_fingerprint(partition) for partition in partitions] == list(applied.unfit_days.values())


def _published_fingerprint(partition: Partition) -> str:
    record = partition.record
    return fingerprint(partition.state, record.published) if record and record.published else ""


def apply_contract(workspace: Workspace, dataset: str, rejudges: Callable[[date | None], bool]) -> None:
    """Log the contract as applied. The workspace's project is the declared one.

    If `rejudges` is true for every day that doesn't fit, those days give up their unfit rows instead.
    """
    with workspace.disk.lock(dataset):
        log, stored = log_of(workspace, dataset), with_ids(workspace, dataset, workspace.project.contract(dataset))
        require_followed_rename(Partition(workspace, dataset, None))
        require_kept_hold(Partition(workspace, dataset, None))
        require_known_columns(Partition(workspace, dataset, None), stored)
        unfit = _unfit_partitions(workspace, dataset, stored)
        if not rejudges(None):
            require_fitting_mode(Partition(workspace, dataset, None))
        if unfit and all(rejudges(partition.day) for partition in unfit):
            for partition in unfit:
                _allow_dropping_unfit_rows(partition)
            unfit = {}
        if unfit:
            contract = _with_old_types(stored, list(unfit.values()))
            stored = StoredContract(keys=keys_of(contract), column_ids=stored.column_ids)
        unfit_days = {partition_name(partition.day): _published_fingerprint(partition) for partition in unfit}
        entry = applied_entry(workspace, dataset, stored, declared_version(workspace.project.tables[dataset]))
        entry = entry.model_copy(update={"unfit_days": unfit_days})
        entries: list[Entry] = [] if log.state().name == dataset else [Renamed(name=dataset)]
        if entry != log.state().applied:
            entries += [entry, *_inherited_erasures(workspace, dataset, stored)]
        log.append(entries)


def applied_entry(workspace: Workspace, dataset: str, stored: StoredContract, declared: str) -> ContractApplied:
    return ContractApplied(
        declared=declared,
        contract=save_contract(workspace, dataset, stored),
        source=source_address(stored.contract),
        columns={stored.column_ids[column.name]: [column.name, *column.aliases] for column in stored.contract.columns},
    )


def _unfit_partitions(workspace: Workspace, dataset: str, now: StoredContract) -> dict[Partition, StoredContract]:
    """Those whose published rows can't be converted, each with a contract that they were published under."""
    unfit = {}
    for day, record in records(workspace, dataset).items():
        partition, version = Partition(workspace, dataset, day), record.published
        files = partition.live([*version.files, *version.kept]) if version else []
        contracts = (partition.contract_of(file) for file in files if file.accepted)
        if version and (then := next((each for each in contracts if retyped_columns(each, now)), None)):
            try:
                accepted_rows(partition, version)
            except UnfitError:
                unfit[partition] = then
    return unfit


def _allow_dropping_unfit_rows(partition: Partition) -> None:
    record = partition.record
    assert record and record.published
    version = record.published.model_copy(update={"drops_unfit_rows": True})
    save_record(partition.workspace, partition.dataset, partition.day, record.model_copy(update={"published": version}))


def _with_old_types(now: StoredContract, earlier: list[StoredContract]) -> Contract:
    """Today's contract, with each retyped column as it was. Its name and protection are today's."""
    columns = dict(now.contract.by_name)
    for then in earlier:
        for old, new in retyped_columns(then, now).items():
            columns[new] = _old_column(then.contract.by_name[old], now.contract.by_name[new])
    keys = now.keys | {"schema": [keys_of(column) for column in columns.values()]}
    if any(contract_problems(Contract.model_validate(keys))):  # They need the new types.
        for key in ("rules", "event_time", "sla"):
            without = {name: value for name, value in keys.items() if name != key}
            keys = without | {name: value for name, value in earlier[-1].keys.items() if name == key}
            if not any(contract_problems(Contract.model_validate(keys))):
                break
    return Contract.model_validate(keys)


def _old_column(old: Column, new: Column) -> Column:
    update = {key: getattr(new, key) for key in ("name", "aliases", "references", "unique", *_ABOUT_PEOPLE)}
    if not new.protection and (default := new.protection_or_default):
        update["classification"] = default.classification
    return old.model_copy(update=update)


def _inherited_erasures(workspace: Workspace, dataset: str, now: StoredContract) -> list[Erased]:
    """People who were erased from another dataset on the same source must not come back through this one."""
    known = [erasure.tokens for erasure in state_of(workspace, dataset).erasures]
    found = []

    def offered() -> set[str]:
        items = source_for(workspace, now.contract).discover()
        return {checksum for item in items if item.path and (checksum := workspace.disk.checksum(item.path))}

    for other in sorted(workspace.dataset_ids.keys() - {dataset}):
        twin = state_of(workspace, other)
        if not twin.erasures or not has_read(Partition(workspace, other, None), now.contract, offered):
            continue
        for erasure in twin.erasures:
            names = filter(None, map(now.name_of, twin.columns.get(erasure.column, [erasure.column])))
            if erasure.tokens not in known and (name := next(names, None)):
                found.append(erasure.model_copy(update={"column": now.column_ids[name]}))
                known.append(erasure.tokens)
    return found
