"""Recognise files that only repeat another: one of their own day, or one that another day has published."""

from collections import Counter
from collections.abc import Container, Mapping
from contextlib import suppress
from datetime import date, timedelta
from pathlib import Path

import polars as pl

from kiosko_platform.contracts.contract import TIMES, Contract
from kiosko_platform.errors import UnreadableError
from kiosko_platform.gate.content_fingerprint import have_other_keys, originals, outline
from kiosko_platform.ingest.intake.hours import hour_of_file
from kiosko_platform.ingest.intake.recurrence import may_recur
from kiosko_platform.readers.casting.values import typed
from kiosko_platform.readers.chunks import LINE, RECORD, Cells
from kiosko_platform.readers.registry import read_text
from kiosko_platform.record.days import PartitionVersion
from kiosko_platform.record.entries import Received
from kiosko_platform.record.partition import Partition

TEXT = "text"


def record_hashes(path: Path, contract: Contract) -> pl.DataFrame:
    """Each record's line, and a hash of its text."""
    text = pl.struct(*contract.by_name, RECORD).hash().alias(TEXT)
    none = pl.DataFrame(schema={LINE: pl.UInt32, TEXT: pl.UInt64})
    return pl.concat([none, *(rows.select(LINE, text) for rows in read_text(path, contract, as_delivered=True))])


def share_a_record(one: Path, other: Path, contract: Contract) -> bool:
    with suppress(UnreadableError):
        return record_hashes(one, contract).join(record_hashes(other, contract), on=TEXT, how="semi").height > 0
    return False


def was_alike_by_chance(partition: Partition, copy: Received, original: Received) -> bool:
    """For a copy whose original has just changed. Otherwise it stays a copy, or the old rows would come back.

    With a key, it was if the two are now different parts of a snapshot. Without, if it has had content of its own.
    """
    contract = partition.contract
    if not contract.keys:
        return has_had_own_content(partition, copy.file, original.file)
    return not contract.daily and have_other_keys(partition.copy_path(copy), partition.copy_path(original), contract)


def has_had_own_content(partition: Partition, copy: str, original: str) -> bool:
    deliveries = partition.state.deliveries
    return any(file == copy and (original, sha256) not in deliveries for file, sha256 in deliveries)


def copies_within_day(
    partition: Partition,
    files: Mapping[str, Received],
    known: Mapping[str, str],
    published: Container[str],
    settled: Container[str],
) -> dict[str, str]:
    """Each copy's original, both by id: the file that is published, or else the one that came first.

    Without a key, a file that was saved another way is a copy too. So is a file's earlier content under a new name,
    if the corrected file still has any of its records. The `settled` files are published as they are, and are no
    copies even if an edit of the contract makes them look alike. Nor are two hours' files that may be alike by chance.
    """
    contract, names = partition.contract, partition.state.names
    resaved: dict[str, str] = {}
    if not contract.keys and len(files) > 1:
        paths = {each.sha256: partition.copy_path(each) for each in files.values()}
        resaved = originals({sha256: (path, outline(path, contract)) for sha256, path in paths.items()}, contract)
    contents = Counter(resaved.get(sha256, sha256) for _, sha256 in partition.state.deliveries)

    def content_of(each: Received, file: str) -> tuple[str, int]:
        """Of the delivery, if it were that file's."""
        content = resaved.get(each.sha256, each.sha256)
        may_be_chance = contract.source.hourly and not contract.keys and contents[content] > 1
        by_hour = may_be_chance and may_recur(partition.copy_path(each), contract)
        return content, hour_of_file(partition, names[file]) if by_hour else 0

    copies, first = dict(known), dict[tuple[str, int], str]()
    in_order = sorted(files.values(), key=lambda each: (each.time, len(names[each.file]), names[each.file]))
    for each in sorted(in_order, key=lambda each: (each.file not in settled, each.file not in published)):
        content = content_of(each, each.file)
        if each.file not in copies and first.setdefault(content, each.file) != each.file and each.file not in settled:
            copies[each.file] = first[content]
    unpublished: dict[str, list[Received]] = {}
    for each in (each for file, each in files.items() if file not in copies and file not in published):
        unpublished.setdefault(each.sha256, []).append(each)
    for file, sha256 in () if contract.keys else partition.state.deliveries:
        if not (now := files.get(file)) or file in copies:
            continue
        for new in unpublished.get(sha256, ()):
            is_earlier_content = new is not now and content_of(new, new.file) == content_of(new, file)
            if is_earlier_content and share_a_record(partition.copy_path(new), partition.copy_path(now), contract):
                copies[new.file] = file
    return dict(sorted(copies.items()))


def copies_of_other_days(
    partition: Partition, files: Mapping[str, Received], others: Mapping[date, PartitionVersion]
) -> dict[str, date]:
    """The other day that has published each file, or a corrected version of it, by the file's id."""
    contract, state = partition.contract, partition.log.state()
    if contract.combined or (contract.keys and not contract.event_column):
        return {}
    own, found = {each.sha256: each for each in files.values()}, dict[str, date]()
    if not contract.event_column and partition.record and partition.record.published:
        published_here = {file.sha256 for file in partition.record.published.files if file.accepted}
        own = {sha256: each for sha256, each in own.items() if sha256 not in published_here}
    for day, version in others.items():
        theirs = state.partition(day)
        for file, sha256 in (key for key in theirs.deliveries if key[1] in own):
            for published in version.files:
                if published.file != file or not published.accepted or not theirs.is_live(file, published.sha256):
                    continue
                corrected = partition.on(day).copy_path(theirs.deliveries[file, published.sha256])
                if published.sha256 == sha256 or (
                    not contract.keys and share_a_record(partition.copy_path(own[sha256]), corrected, contract)
                ):
                    found.setdefault(sha256, day)
    if not contract.event_column:  # Then two days may well have the same records, as of a price list.
        found = {sha256: day for sha256, day in found.items() if _is_dated(partition, own[sha256], day)}
    return {file: found[each.sha256] for file, each in files.items() if each.sha256 in found}


def _is_dated(partition: Partition, delivery: Received, other_day: date) -> bool:
    """Whether most of a column's times are of one of the two days that have the file, or of the day before it."""
    contract, source = partition.contract, partition.contract.source
    columns = [column for column in contract.columns if column.type in TIMES]
    days = [each for day in filter(None, (partition.day, other_day)) for each in source.days_covered(day)]
    is_near = pl.col(column.name for column in columns).dt.date().is_in([*days, *(day - timedelta(1) for day in days)])
    with suppress(UnreadableError):
        for text in read_text(partition.copy_path(delivery), contract) if columns else ():
            shares = typed(Cells(text), columns, source).select(is_near.fill_null(False).mean())
            return any(share and share > 0.5 for share in shares.row(0))
    return False
