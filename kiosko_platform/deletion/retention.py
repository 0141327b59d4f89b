"""Retention: find what has expired, and log that it is to be deleted. Nothing is deleted unless someone asked."""

from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, timedelta

from kiosko_platform.contracts.contract import Contract
from kiosko_platform.errors import UnfitError
from kiosko_platform.ingest.intake.shared_files import held_by, legal_holds, sharing_files
from kiosko_platform.ingest.write_modes import write_mode_of
from kiosko_platform.ingest.write_modes.remains import Remains
from kiosko_platform.record.contracts import stored_contracts
from kiosko_platform.record.entries import Expired
from kiosko_platform.record.log import log_of, state_of
from kiosko_platform.record.partition import Partition
from kiosko_platform.sources.discovery import source_for
from kiosko_platform.sources.source import Source, SourceItem
from kiosko_platform.sources.zip_file import takes
from kiosko_platform.storage.workspace import Workspace, partition_name


@dataclass(frozen=True)
class ExpiredPartition:
    dataset: str
    day: date | None
    expired_on: date
    kept_by: str | None
    """The legal hold or exception that keeps it."""


def expired(workspace: Workspace, as_of: datetime) -> list[ExpiredPartition]:
    policy, found = workspace.project.policy, []
    today = policy.schedule.day_of(as_of)
    for contract in workspace.project.contracts.values():
        if not contract.retention:
            continue
        for day, since in _stored_since(workspace, contract).items():
            if (today - since).days > contract.retention.days:
                resources = (contract.dataset, f"{contract.dataset}/{partition_name(day)}")
                excepted = any(policy.excepts("retention", resource, today) for resource in resources)
                kept_by = "legal hold" if contract.is_under_legal_hold else "exception" if excepted else None
                expired_on = since + timedelta(contract.retention.days + 1)
                found.append(ExpiredPartition(contract.dataset, day, expired_on, kept_by))
    return found


def _stored_since(workspace: Workspace, contract: Contract) -> dict[date | None, date]:
    """A dataset that was daily and is now a snapshot, or the other way round, has both kinds."""
    whole = Partition(workspace, contract.dataset, None)
    since: dict[date | None, date] = {day: _last_day(whole.on(day), day) for day in sorted(_stored_days(whole))}
    if arrival := _snapshot_arrival(whole):
        since[None] = workspace.project.policy.schedule.day_of(arrival)
    return since


def _stored_days(dataset: Partition) -> set[date]:
    workspace, contract, state = dataset.workspace, dataset.contract, dataset.log.state()
    days = {day for day, partition in state.partitions.items() if partition.deliveries}
    if contract.daily:
        # Files outside the dataset's start and end count too, though no run reads them.
        # What a database or a remote folder still has of a deleted day is not Kiosko's to delete.
        source = source_for(workspace.acting_as("extractor"), contract)
        items = list(source.discover())
        again = {item.name for item in items if item.path and item.day in state.expired}
        again -= needed_by_others(dataset, again)
        days |= {item.day for item in items if item.day not in state.expired or item.name in again}
        with suppress(UnfitError):  # The table's own step reports that.
            days.update(Remains(dataset).superseded_days())
        if contract.delivers == "changes" and not contract.event_column:
            # An unread file may have current rows, which outlive it. So it waits for a run.
            days -= {item.day for item in items if _is_unread(dataset.on(item.day), source, item)}
    return {day for day in days if day}


def needed_by_others(dataset: Partition, names: Collection[str]) -> set[str]:
    """Those of these files that another dataset reads too, and is yet to read or keeps under a legal hold."""
    holds = legal_holds(dataset) if names else {}
    needed = {name for name in names if held_by(holds, name)}
    others = sharing_files(dataset) if names else []
    for other in (each for each in others if each.contract.source.is_landing):
        source = source_for(other.workspace.acting_as("extractor"), other.contract)
        for item in (item for item in source.discover() if item.name in names):
            if _is_unread(other.on(item.day), source, item):
                needed.add(item.name)
    return needed


def _is_unread(partition: Partition, source: Source, item: SourceItem) -> bool:
    """Whether a run is yet to read the file as it is now."""
    state, record, expired = partition.state, partition.record, partition.log.state().expired
    if item.day and (item.day in expired or not partition.contract.source.spans(item.day)):
        return False
    latest, version = state.latest.get(state.files.get(item.name, "")), source.version(item)
    if version in expired.get(None, ()) or (latest and latest.version == version and latest.sha256 in state.withdrawn):
        return False
    return not record or record.seen.get(item.name) != version


def _last_day(partition: Partition, day: date) -> date:
    """A month's file counts from the month's end, even once the dataset has gone over to daily files."""
    sources = [partition.contract.source]
    if day.day == 1:
        names, earlier = partition.state.files, stored_contracts(partition.workspace, partition.dataset)
        sources += [each.source for each in earlier if any(takes(each.source.files or "", name) for name in names)]
    return max(source.last_day(day) for source in sources)


def _snapshot_arrival(partition: Partition) -> datetime | None:
    if not (record := partition.record):
        return None
    state, version, times = partition.state, record.published or record.latest, []
    for file in partition.live(version.files):
        first, last = state.deliveries[file.file, file.sha256], state.latest[file.file]
        sent_again = last.sha256 == first.sha256 and last.time > first.time
        times.append(last.time if sent_again else file.arrival)
    return max(times or [file.arrival for file in partition.live(version.kept)], default=None)


def due_for_deletion(workspace: Workspace, as_of: datetime) -> list[ExpiredPartition]:
    """What runs delete by themselves: only where the contract says `on_expiry: delete`."""
    asked = {
        name for name, c in workspace.project.contracts.items() if c.retention and c.retention.on_expiry == "delete"
    }
    return [item for item in expired(workspace, as_of) if item.dataset in asked and not item.kept_by] if asked else []


def log_expiry(workspace: Workspace, items: list[ExpiredPartition]) -> None:
    for dataset in dict.fromkeys(item.dataset for item in items):
        with workspace.disk.lock(dataset):
            # A newer snapshot that is yet to be received hasn't expired.
            versions = [each.version for each in state_of(workspace, dataset).partition(None).latest.values()]
            entries = [
                Expired(day=item.day, versions=[] if item.day else versions, reason="retention")
                for item in items
                if item.dataset == dataset
            ]
            whole = Partition(workspace, dataset, None)
            write_mode_of(whole.contract).before_expiry(whole, [entry.day for entry in entries if entry.day])
            log_of(workspace, dataset).append(entries)
