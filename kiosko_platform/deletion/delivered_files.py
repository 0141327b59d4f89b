"""Carry out expiries and erasures in `data/landing`, whose files other datasets may read too."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import date
from pathlib import Path

from kiosko_platform.deletion.retention import needed_by_others
from kiosko_platform.errors import UnreadableError
from kiosko_platform.ingest.intake.erasure_matcher import ErasureMatcher
from kiosko_platform.ingest.intake.receive import redact
from kiosko_platform.ingest.intake.redaction import is_rewritable
from kiosko_platform.ingest.intake.shared_files import held_by, legal_holds, readers_of, sharing_files
from kiosko_platform.record.entries import Expired, Redacted
from kiosko_platform.record.partition import Partition
from kiosko_platform.sources.discovery import scan_landing
from kiosko_platform.sources.manifest import manifest_path
from kiosko_platform.sources.source import Source, SourceItem, by_file


def delete_expired_files(dataset: Partition, source: Source, expiries: Sequence[Expired]) -> list[SourceItem]:
    """Return the source's other items."""
    days, versions = {entry.day for entry in expiries if entry.day}, {each for e in expiries for each in e.versions}
    expired, left = list[SourceItem](), list[SourceItem]()
    for item in source.discover():
        (expired if item.day in days or (versions and source.version(item) in versions) else left).append(item)
    spared = needed_by_others(dataset, {item.name for item in expired})
    source.delete([item for item in expired if item.name not in spared])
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


def redact_files(
    dataset: Partition, source: Source, items: Sequence[SourceItem], matchers: Mapping[date | None, ErasureMatcher]
) -> None:
    """Blank the records that each day's matcher finds, unless another dataset's legal hold keeps the file."""
    holds, sharing = legal_holds(dataset), sharing_files(dataset)
    for own in by_file(item for item in items if item.day in matchers and not held_by(holds, item.name)):
        with suppress(UnreadableError, PermissionError):  # The search afterwards names these.
            _redact_file(dataset, source, own, matchers, sharing)


def _redact_file(
    dataset: Partition,
    source: Source,
    items: Sequence[SourceItem],
    matchers: Mapping[date | None, ErasureMatcher],
    sharing: Sequence[Partition],
) -> None:
    """The items are those of one file."""
    version, changes = source.version(items[0]), {}
    with dataset.workspace.disk.scratch() as out:
        for item in items:
            partition, others = dataset.on(item.day), readers_of(item, sharing)
            with suppress(UnreadableError):
                if redacted := _redacted(partition, source, item, matchers[item.day], others, out):
                    changes[item] = redacted
        if changes:
            source.purge(changes, version)


def _redacted(
    partition: Partition, source: Source, item: SourceItem, matcher: ErasureMatcher, others: list[Partition], out: Path
) -> Path | None:
    """A file that rewriting would lose something of, as a workbook its formulas, is left alone.

    One that `others` read too loses only erased people.
    """
    state = partition.state
    with partition.workspace.disk.scratch() as folder:
        copy = source.fetch(item, folder)
        sha256 = state.original_checksum(item.name, copy.sha256)
        matcher, known = matcher.for_content(partition, sha256), state.erased_lines.get(sha256, [])
        if not is_rewritable(copy.path):
            return None
        if others and matcher.expired:
            every, matcher = matcher.spans_in(copy.path), matcher.without_expired()
            known = sorted(set(known) - {start for start, _ in set(every) - set(matcher.spans_in(copy.path))})
        if not (spans := matcher.spans_in(copy.path, known)):
            return None
        is_known = any(sha256 == each for _, each in state.deliveries)
        readers = [matcher.contract, *(other.contract for other in others)]
        redacted = redact(partition, sha256 if is_known else None, copy.path, spans, readers, out)
    for other in others:  # To them it is a new delivery, which must not bring back one that they withdrew.
        if (original := other.state.original_checksum(item.name, copy.sha256)) in other.state.withdrawn:
            other.log.append([Redacted(day=other.day, sha256=original, lines=[], checksums=[redacted.sha256])])
    return redacted.path
