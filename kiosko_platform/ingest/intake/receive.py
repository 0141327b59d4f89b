"""Take in what a source offers. The gate reads Kiosko's own copy, which can't change or vanish."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from pathlib import Path

from kiosko_platform.checksum import sha256_of
from kiosko_platform.contracts.contract import Contract
from kiosko_platform.errors import KioskoError, UnreadableError
from kiosko_platform.ingest.intake.erasure_matcher import ErasureMatcher, Spans, matcher_for
from kiosko_platform.ingest.intake.hours import hour_of_file
from kiosko_platform.ingest.intake.redaction import scrub
from kiosko_platform.ingest.intake.shared_files import has_removed_rows_on_other_sheets
from kiosko_platform.readers.text import is_gzip
from kiosko_platform.record.entries import Entry, FirstRun, Moved, Received, Redacted
from kiosko_platform.record.identity import unused_id
from kiosko_platform.record.partition import Partition
from kiosko_platform.sources.connecting import SourceError
from kiosko_platform.sources.discovery import files_of, source_for
from kiosko_platform.sources.source import Fetched, Files, Source, SourceItem
from kiosko_platform.sources.zip_file import takes


@dataclass
class Receipt:
    present: dict[str, Received] = field(default_factory=dict)
    """The delivery of each file that the source has now, by the file's id. Withdrawn ones are left out."""
    seen: dict[str, str] = field(default_factory=dict)
    """Each item's version, by its name."""
    unreadable: dict[str, str] = field(default_factory=dict)
    """The cause, by the name of each item that couldn't be taken in."""


def versions_of(partition: Partition, files: Files) -> dict[str, str]:
    """The version of each item, without those that have expired or were withdrawn."""
    source, dataset = source_for(partition.workspace, partition.contract), partition.log.state()
    if partition.day and partition.day in dataset.expired:
        return {}
    if source.outage:  # What it listed before can't be fetched, and must not hold up a correction or an erasure.
        record = partition.record
        return {name: version for name, version in record.seen.items() if name in files} if record else {}
    state = dataset.partition(partition.day)
    withdrawn = {
        (state.names[each.file], each.version) for each in state.latest.values() if each.sha256 in state.withdrawn
    }
    versions = ((name, source.version(item)) for name, item in files.items())
    expired = dataset.expired.get(partition.day, ())
    return {name: version for name, version in versions if version not in expired and (name, version) not in withdrawn}


def offers_any(partition: Partition, files: Files) -> bool:
    """Whether `versions_of` has any. Only if something of the day was removed does it take their content to tell."""
    if partition.state.withdrawn or partition.day in partition.log.state().expired:
        return bool(versions_of(partition, files))
    return bool(files) and not source_for(partition.workspace, partition.contract).outage


def receive(partition: Partition, files: Files, as_of: datetime | None = None) -> Receipt:
    """Log what is new or renamed, and keep a copy of it. The caller holds the dataset's lock."""
    source = source_for(partition.workspace, partition.contract)
    if source.outage and files and not partition.record:  # Its files are there, so the day must not count as missing.
        raise SourceError(source.outage)
    _note_first_run(partition, source)
    receipt, before = Receipt(seen=versions_of(partition, files)), partition.state
    with source, partition.workspace.disk.scratch() as folder:
        contents, fetched = {}, {}
        for name, version in receipt.seen.items():
            known = before.latest.get(before.files.get(name, ""))
            if known and known.version == version and partition.has_copy(known):
                contents[name] = known.sha256
        wanted = [files[name] for name in receipt.seen if name not in contents]
        source.announce(wanted)
        for item in wanted:
            name = item.name
            try:
                fetched[name] = source.fetch(item, folder)
                contents[name] = before.original_checksum(name, fetched[name].sha256)
            except UnreadableError as error:
                receipt.unreadable[name] = f"{name} {error}"
        contents = {name: contents[name] for name in receipt.seen if name in contents}
        moves = _moves(partition, contents, fetched, set(receipt.seen))
        moves = [move for move in moves if not _came_anew(partition, move, source, files[move.name])]
        partition.log.append(moves)
        entries: list[Entry] = []
        matcher = matcher_for(partition) if fetched else None
        taken = set(partition.state.names)
        for name, copy in fetched.items():
            file = partition.state.files.get(name) or unused_id(name, taken)
            taken.add(file)
            try:
                entry = _received(partition, source, files[name], file, contents[name], copy, as_of)
                entry = entry.model_copy(update={"version": receipt.seen[name]})
                if entry.sha256 not in before.withdrawn and not partition.has_copy(entry):
                    store_copy(partition, entry, copy, matcher and matcher.for_content(partition, entry.sha256))
                if file not in before.latest or before.latest[file].version != entry.version:
                    entries.append(entry)
            except UnreadableError as error:
                receipt.unreadable[name] = f"{name} {error}"
        partition.log.append(entries)
    state = partition.state
    for name, sha256 in contents.items():
        if name in receipt.unreadable:
            continue
        if sha256 in state.withdrawn:
            del receipt.seen[name]
        else:
            receipt.present[state.files[name]] = state.deliveries[state.files[name], sha256]
    return receipt


def _note_first_run(partition: Partition, source: Source) -> None:
    if partition.contract.daily and partition.log.state().first_run is None:
        sizes = {item.name: source.size(item) for item in source.discover()}
        partition.log.append([FirstRun(sizes=sizes)])


def _moves(
    partition: Partition, contents: dict[str, str], fetched: dict[str, Fetched], offered: set[str]
) -> list[Moved]:
    """A file that is gone has moved to the name that has its content, unless that name has rows of its own."""
    state, record = partition.state, partition.record
    published = {file.file: file.sha256 for file in record.published.files} if record and record.published else {}
    gone: dict[tuple[str, str], str] = {}
    for name, file in state.files.items():
        if name not in offered:
            for sha256 in filter(None, (published.get(file), state.latest[file].sha256)):
                if (delivery := state.deliveries.get((file, sha256))) and (
                    file in published or (sha256, delivery.suffix) not in gone
                ):
                    gone[sha256, delivery.suffix] = file
    moves: dict[str, Moved] = {}
    for name, sha256 in contents.items() if gone else ():
        own = state.files.get(name)
        suffix = _suffix(fetched[name].path) if name in fetched else state.latest[str(own)].suffix
        copy = record.copies.get(str(own)) if record else None  # It may have been copied first, and removed later.
        moved = gone.get((sha256, suffix)) or (copy and gone.get((copy[0], suffix)))
        if moved and moved not in moves and own not in published and (not own or moved in published):
            moves[moved] = Moved(day=partition.day, file=moved, name=name)
    return list(moves.values())


def _came_anew(partition: Partition, move: Moved, source: Source, item: SourceItem) -> bool:
    """Where a file's hour or its turn counts, a later file with the content of a cleared one is not that one."""
    contract, gone = partition.contract, partition.state.latest[move.file]
    goes_by_arrival = contract.delivers == "changes" and not contract.sequence_by
    if not goes_by_arrival and hour_of_file(partition, move.name) == hour_of_file(partition, gone.name):
        return False
    if not takes(contract.source.files or "", gone.name):  # The source has moved.
        return False
    try:
        return source.arrival(item).time > gone.time
    except UnreadableError:  # Receiving it will say what is wrong with its manifest.
        return False


def _suffix(path: Path) -> str:
    return "".join(path.suffixes[-2:] if is_gzip(path) else path.suffixes[-1:]).lower()


def _received(
    partition: Partition,
    source: Source,
    item: SourceItem,
    file: str,
    sha256: str,
    copy: Fetched,
    as_of: datetime | None,
) -> Received:
    """The log's entry for the item. If it came late and counts as fresh all the same, the entry says why."""
    arrival = source.arrival(item)
    entry = Received(
        day=partition.day,
        file=file,
        name=item.name,
        sha256=sha256,
        suffix=_suffix(copy.path),
        version="",
        time=arrival.time,
    )
    record, backlog = partition.record, partition.log.state().first_run or {}
    earlier = next((each for each in record.latest.files if each.file == file), None) if record else None
    if earlier and earlier.fresh and (first := partition.state.deliveries.get((file, earlier.sha256))):
        fresh_at, note = min(first.fresh_at or first.time, earlier.arrival), "a correction of a file that was fresh"
    elif arrival.stated:
        return entry
    elif as_of:  # It lasts for freshness alone, so that a mistyped time holds back no row for good.
        fresh_at, note = as_of, "judged as of the time that was given at its first run"
    elif partition.day and not earlier and backlog.get(item.name) == source.size(item):
        fresh_at = partition.workspace.project.policy.schedule.due(partition.contract.source.last_day(partition.day))
        note = "there at the first run, so judged as if it came when due"
    else:
        return entry
    return entry.model_copy(update={"fresh_at": fresh_at, "note": note}) if fresh_at < arrival.time else entry


def store_copy(
    partition: Partition, delivery: Received, content: Fetched, matcher: ErasureMatcher | None, also: Iterable[int] = ()
) -> None:
    """Make the content the delivery's stored copy, without what was erased or has expired, and without `also`."""
    workspace, target = partition.workspace, partition.copy_path(delivery)
    workspace.target("deliveries", *partition.subfolder)
    known = sorted({*partition.state.erased_lines.get(delivery.sha256, ()), *also})
    spans = matcher.spans_in(content.path, known) if matcher else []
    if spans or has_removed_rows_on_other_sheets(partition, content.path, delivery.sha256):
        contract = matcher.contract if matcher else partition.contract_for(delivery.sha256).contract
        with workspace.disk.scratch() as folder:
            redacted = redact(partition, delivery.sha256, content.path, spans, [contract], folder)
            workspace.disk.place(redacted.path, target, redacted.sha256)
    elif content.path != target:
        workspace.disk.place(content.path, target, content.sha256)


def redact(
    partition: Partition, sha256: str | None, path: Path, spans: Spans, readers: Sequence[Contract], folder: Path
) -> Fetched:
    """Write the file into the folder with these records blanked. If it is a known delivery, log that."""
    scrub(path, out := folder / path.name, spans, *readers)
    checksum = sha256_of(out)
    if sha256:
        lines = [start for start, _ in spans]
        partition.log.append([Redacted(day=partition.day, sha256=sha256, lines=lines, checksums=[checksum])])
    return Fetched(out, checksum)


def stored_copy(partition: Partition, file: str, sha256: str) -> Path:
    """The delivery's copy. One that is damaged or gone is fetched again, if the source still has the delivery."""
    delivery = partition.state.deliveries[file, sha256]
    if not partition.has_copy(delivery):
        receive(partition, files_of(partition.workspace, partition.contract, partition.day))
    if not partition.has_copy(delivery):
        name = partition.state.names[file]
        raise KioskoError(
            f"The stored copy of {name}, {partition.workspace.label(partition.copy_path(delivery))}, is damaged or "
            f"gone. Nothing changed. Restore it from a backup, deliver {name} again, or withdraw it."
        )
    return partition.copy_path(delivery)
