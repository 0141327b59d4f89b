"""Carry out logged erasures and expiries in the stored deliveries, the corrections and the source.

Every step can be repeated. The tables follow from what is left, and the pipeline builds them again.
"""

from collections.abc import Container, Iterator, Sequence
from contextlib import suppress
from datetime import date

import polars as pl

from kiosko_platform.contracts.tables import quarantine_name
from kiosko_platform.deletion.delivered_files import delete_expired_files, redact_files
from kiosko_platform.deletion.person import in_corrections, in_quarantine, matching
from kiosko_platform.deletion.relearning import relearn
from kiosko_platform.errors import KioskoError
from kiosko_platform.ingest.cache import cached, key_sets_of, remove_from, remove_unneeded_files
from kiosko_platform.ingest.intake.erasure_matcher import ErasureMatcher, matcher_for
from kiosko_platform.ingest.intake.shared_files import sharing_files
from kiosko_platform.ingest.intake.stored_copies import redact_copy
from kiosko_platform.ingest.write_modes.remains import Remains
from kiosko_platform.readers.registry import format_of
from kiosko_platform.record.contracts import StoredContract
from kiosko_platform.record.corrections import Correction, corrections, save_corrections
from kiosko_platform.record.entries import Erased, Expired, Received, Withdrawn
from kiosko_platform.record.log import state_of
from kiosko_platform.record.partition import Partition
from kiosko_platform.sources.discovery import source_for
from kiosko_platform.storage.parquet import scan
from kiosko_platform.storage.tables import drop
from kiosko_platform.storage.workspace import Workspace
from kiosko_platform.tables.combined import discard_carried_rows


def purge(workspace: Workspace, dataset: str) -> None:
    contract = workspace.project.contract(dataset)
    with workspace.disk.lock(dataset), source_for(workspace, contract) as source:
        state = state_of(workspace, dataset)
        erasing = any(isinstance(entry, Erased) for entry in state.pending_removals)
        expiries = [entry for entry in state.pending_removals if isinstance(entry, Expired)]
        withdrawn = {entry.day for entry in state.pending_removals if isinstance(entry, Withdrawn)}
        whole = Partition(workspace, dataset, None)
        discard_carried_rows(workspace, dataset)
        if erasing and (people := matcher_for(whole)):
            Remains(whole).erase(people)
        for entry in expiries:
            partition = whole.on(entry.day)
            save_corrections(partition, [each for each in corrections(partition) if each.time > entry.time])
        items, matchers = delete_expired_files(whole, source, expiries), {}
        for day in dict.fromkeys([*state.partitions, *(item.day for item in items)]):
            partition = Partition(workspace, dataset, day)
            if contract.daily != bool(day):
                _unpublish_other_kind(partition)
            remove_unneeded_files(partition)
            matcher = matcher_for(partition) if erasing or expiries else None
            if matcher and (erasing or _may_have_expired_rows(partition, matcher)):
                _redact_partition(partition, matcher)
                matchers[day] = matcher
            elif day in withdrawn:
                relearn(partition)
        key_sets_of(whole).discard(filter(None, [*matchers, *(entry.day for entry in expiries)]))
        if contract.source.is_landing:
            redact_files(whole, source, items, matchers)
    for other in sharing_files(whole):
        _trim_workbooks(other, None if erasing else {entry.day for entry in expiries})


def _trim_workbooks(dataset: Partition, days: Container[date | None] | None) -> None:
    """Another dataset's copies of the same workbooks keep only its own sheet."""
    with dataset.workspace.disk.lock(dataset.dataset):
        for partition in (dataset.on(day) for day in dataset.log.state().partitions if days is None or day in days):
            for delivery in partition.state.deliveries.values():
                if (path := partition.copy_path(delivery)).exists() and format_of(path) == "excel":
                    _redact_copy(partition, delivery, ())


def _unpublish_other_kind(partition: Partition) -> None:
    """What is left from when a snapshot was daily, or the other way round. No run brings its tables up to date."""
    for table in (partition.dataset, quarantine_name(partition.dataset)):
        drop(partition.workspace, table, [partition.day])
    if not partition.state.deliveries:
        partition.delete()


def _may_have_expired_rows(partition: Partition, matcher: ErasureMatcher) -> bool:
    """A look at the validated rows spares reading every stored delivery each time that a day expires."""
    if not matcher.expired or not (record := partition.record):
        return False
    accepted = record.published and cached(partition, record.published, "accepted")
    held = cached(partition, record.latest, "quarantine")
    if not accepted or not held or record.latest != record.published:
        return True
    event = str(partition.contract.event_column)
    days = pl.col(event).cast(pl.Date)  # In UTC, which is at most a day off.
    first, last = scan(accepted.path).select(first=days.min() - pl.duration(days=1), last=days.max()).collect().row(0)
    near = first is not None and any(first <= day and (day - last).days <= 1 for day in matcher.expired)
    return near or bool(matcher.in_text(scan(held.path).select(event).collect()).any())


def _redact_partition(partition: Partition, matcher: ErasureMatcher) -> None:
    """A record goes too if it was corrected to be the person's."""
    record, own = partition.record, in_corrections(partition, matcher, corrections(partition))
    for delivery in partition.state.deliveries.values():
        if partition.copy_path(delivery).exists():
            _redact_copy(partition, delivery, own)
    erased = {(correction.sha256, correction.line) for correction in own}
    save_corrections(partition, [each for each in corrections(partition) if (each.sha256, each.line) not in erased])
    if not record:
        return
    # Cached rows are out of date by now, unless their delivery's copy couldn't be rewritten.
    if record.published and (rows := cached(partition, record.published, "accepted")):
        remove_from(partition, rows, matching(matcher, rows.path))
    if rows := cached(partition, record.latest, "quarantine"):
        remove_from(partition, rows, in_quarantine(matcher, scan(rows.path).collect(), record.latest))
    relearn(partition)


def _redact_copy(partition: Partition, delivery: Received, own: Sequence[Correction]) -> None:
    for contract in _contracts_to_try(partition, delivery):
        with suppress(KioskoError):  # The search afterwards names a copy that none of them can read.
            redact_copy(partition, delivery, contract, own)
            return


def _contracts_to_try(partition: Partition, delivery: Received) -> Iterator[StoredContract]:
    """Today's, and then those that the delivery was validated under."""
    yield partition.contract_for(delivery.sha256)
    record = partition.record
    for version in filter(None, (record.latest, record.published) if record else ()):
        yield from (partition.contract_of(f) for f in (*version.files, *version.kept) if f.sha256 == delivery.sha256)
