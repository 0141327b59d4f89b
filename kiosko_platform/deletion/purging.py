"""Carry out logged erasures and expiries in the stored deliveries, the corrections and the source.

Every step can be repeated. The tables follow from what is left, and the pipeline builds them again.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import date
from pathlib import Path

import polars as pl

from kiosko_platform.contracts.tables import quarantine_name
from kiosko_platform.deletion.person import in_corrections, in_quarantine, matching
from kiosko_platform.errors import KioskoError, UnreadableError
from kiosko_platform.ingest.cache import cached, key_sets_of, remove_from, remove_unneeded_files
from kiosko_platform.ingest.intake.erasure_matcher import ErasureMatcher, matcher_for
from kiosko_platform.ingest.intake.receive import redact
from kiosko_platform.ingest.intake.redaction import is_rewritable
from kiosko_platform.ingest.intake.stored_copies import redact_copy
from kiosko_platform.ingest.write_modes.remains import Remains
from kiosko_platform.record.contracts import StoredContract
from kiosko_platform.record.corrections import Correction, corrections, save_corrections
from kiosko_platform.record.days import PartitionVersion, save_record
from kiosko_platform.record.entries import Erased, Expired, Received
from kiosko_platform.record.log import state_of
from kiosko_platform.record.partition import Partition
from kiosko_platform.sources.discovery import scan_landing, source_for
from kiosko_platform.sources.manifest import manifest_path
from kiosko_platform.sources.source import Source, SourceItem, by_file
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
        whole = Partition(workspace, dataset, None)
        discard_carried_rows(workspace, dataset)
        if erasing and (people := matcher_for(whole)):
            Remains(whole).erase(people)
        items, matchers = _delete_expired(whole, source, expiries), {}
        for day in dict.fromkeys([*state.partitions, *(item.day for item in items)]):
            partition = Partition(workspace, dataset, day)
            if contract.daily != bool(day):
                _unpublish_other_kind(partition)
            remove_unneeded_files(partition)
            matcher = matcher_for(partition) if erasing or expiries else None
            if matcher and (erasing or _may_have_expired_rows(partition, matcher)):
                _redact_partition(partition, matcher)
                matchers[day] = matcher
        key_sets_of(whole).discard(filter(None, [*matchers, *(entry.day for entry in expiries)]))
        for own in by_file(item for item in items if item.day in matchers and contract.source.is_landing):
            with suppress(UnreadableError, PermissionError):  # The search afterwards names these.
                _redact_at_source(whole, source, own, matchers)


def _delete_expired(dataset: Partition, source: Source, expiries: Sequence[Expired]) -> list[SourceItem]:
    """Delete the expired days' corrections and delivered files. Return the source's other items."""
    for entry in expiries:
        partition = dataset.on(entry.day)
        save_corrections(partition, [each for each in corrections(partition) if each.time > entry.time])
    days, versions = {entry.day for entry in expiries if entry.day}, {each for e in expiries for each in e.versions}
    expired, left = list[SourceItem](), list[SourceItem]()
    for item in source.discover():
        (expired if item.day in days or (versions and source.version(item) in versions) else left).append(item)
    source.delete(expired)
    _delete_former_files(dataset, expiries)
    return left


def _delete_former_files(dataset: Partition, expiries: Sequence[Expired]) -> None:
    """The expired days' delivered files that no pattern fits any more, if they are still as they came."""
    workspace, records = dataset.workspace, filter(None, (dataset.on(entry.day).record for entry in expiries))
    known: set[tuple[str, str | None]] = set()
    for record in records:
        known |= {*record.latest.checksums.items(), *((name, each[:64]) for name, each in record.seen.items())}
    for name in {name for name, _ in known} & scan_landing(workspace).strays.keys() if known else ():
        if (name, workspace.disk.checksum(path := workspace.target("landing", name))) in known:
            manifest_path(path).unlink(missing_ok=True)
            path.unlink()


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
    versions = {"latest": _forgetful(partition, record.latest)}
    versions |= {"published": _forgetful(partition, record.published)} if record.published else {}
    save_record(partition.workspace, partition.dataset, partition.day, record.model_copy(update=versions))
    remove_unneeded_files(partition)


def _forgetful(partition: Partition, version: PartitionVersion) -> PartitionVersion:
    """What baselines learn from has keys in it, so it goes if any record did."""
    erased = partition.state.erased_lines
    unchanged = all(len(erased.get(file.sha256, ())) == file.erased for file in version.files)
    return version if unchanged else version.model_copy(update={"observed": {}})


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


def _redact_at_source(
    dataset: Partition, source: Source, items: Sequence[SourceItem], matchers: Mapping[date | None, ErasureMatcher]
) -> None:
    """The items are those of one file."""
    version, changes = source.version(items[0]), {}
    with dataset.workspace.disk.scratch() as out:
        for item in items:
            with suppress(UnreadableError):
                if redacted := _redacted(dataset.on(item.day), source, item, matchers[item.day], out):
                    changes[item] = redacted
        if changes:
            source.purge(changes, version)


def _redacted(
    partition: Partition, source: Source, item: SourceItem, matcher: ErasureMatcher, out: Path
) -> Path | None:
    """A file that rewriting would lose something of, as a workbook its formulas, is left alone."""
    state = partition.state
    with partition.workspace.disk.scratch() as folder:
        copy = source.fetch(item, folder)
        sha256 = state.original_checksum(item.name, copy.sha256)
        matcher = matcher.for_content(partition, sha256)
        spans = is_rewritable(copy.path) and matcher.spans_in(copy.path, state.erased_lines.get(sha256, ()))
        if not spans:
            return None
        is_known = any(sha256 == known for _, known in state.deliveries)
        return redact(partition, sha256 if is_known else None, copy.path, spans, matcher, out).path
