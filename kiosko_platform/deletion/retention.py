"""Retention: find what has expired, and log that it is to be deleted. Nothing is deleted unless someone asked."""

from contextlib import suppress
from dataclasses import dataclass
from datetime import date, datetime, timedelta

from kiosko_platform.contracts.contract import Contract
from kiosko_platform.errors import UnfitError
from kiosko_platform.ingest.write_modes import write_mode_of
from kiosko_platform.ingest.write_modes.remains import Remains
from kiosko_platform.record.contracts import stored_contracts
from kiosko_platform.record.days import records
from kiosko_platform.record.entries import Expired
from kiosko_platform.record.log import log_of, state_of
from kiosko_platform.record.partition import Partition
from kiosko_platform.sources.discovery import source_for
from kiosko_platform.sources.source import SourceItem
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
                kept_by = "legal hold" if contract.retention.legal_hold else "exception" if excepted else None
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
        items = list(source_for(workspace.acting_as("extractor"), contract).discover())
        days |= {item.day for item in items if item.path or item.day not in state.expired}
        with suppress(UnfitError):  # The table's own step reports that.
            days.update(Remains(dataset).superseded_days())
        if contract.delivers == "changes" and not contract.event_column:
            days -= _unread_days(workspace, contract, items)
    return {day for day in days if day}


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


def _unread_days(workspace: Workspace, contract: Contract, items: list[SourceItem]) -> set[date]:
    """Their files may have current rows, which outlive them. So they wait for a run."""
    state, validated, unread = state_of(workspace, contract.dataset), records(workspace, contract.dataset), set()
    for item in items:
        if item.day and item.day not in state.expired and contract.source.spans(item.day):
            known = state.partition(item.day)
            record, is_received = validated.get(item.day), item.name in known.files
            is_withdrawn = is_received and known.latest[known.files[item.name]].sha256 in known.withdrawn
            if not is_withdrawn and not (record and item.name in record.seen):
                unread.add(item.day)
    return unread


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
