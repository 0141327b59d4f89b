"""A published file that another's content has overwritten, such as another store's or yesterday's.

To replace it would add no row, and take its own away. So it waits until the other file has given that content up.
"""

import re
from collections import Counter
from collections.abc import Iterator
from datetime import date
from itertools import chain
from pathlib import PurePosixPath

import polars as pl

from kiosko_platform.gate.content_fingerprint import first_versions, have_same_records, mostly_overlap
from kiosko_platform.gate.validate import ValidationResult
from kiosko_platform.ingest.cache import cached
from kiosko_platform.ingest.intake.receive import versions_of
from kiosko_platform.ingest.intake.recurrence import may_recur
from kiosko_platform.ingest.selection import Selection, Selector
from kiosko_platform.ingest.write_modes.combining import row_count
from kiosko_platform.record.entries import Received
from kiosko_platform.record.partition import Partition
from kiosko_platform.sources.discovery import files_of
from kiosko_platform.storage.parquet import scan


def overwritten_files(
    selector: Selector, chosen: Selection, result: ValidationResult
) -> Iterator[tuple[str, str, date | None]]:
    """Each one's name, with the name and the day of the file that it now repeats."""
    partition, state, contract = selector.partition, selector.state, selector.partition.contract
    taken = chosen.inputs | {file: state.deliveries[file, sha256] for file, (sha256, _) in chosen.copies.items()}
    for file, earlier in () if selector.rejudge else selector.published.items():
        if not earlier.accepted or file not in taken or taken[file].sha256 == earlier.sha256:
            continue
        old, new, outcome = state.deliveries[file, earlier.sha256], taken[file], result.files.get(state.names[file])
        original = next(_in_own_day(selector, chosen, taken, old, new), None)
        # A merge accepts a repeat, and counts it once.
        may_repeat = outcome and (contract.write_mode == "merge" or not outcome.accepted)
        if not (original or may_repeat) or mostly_overlap(partition.copy_path(old), partition.copy_path(new), contract):
            continue
        original = original or next(chain(_in_other_days(selector, new), _saved_anew(selector, result, new)), None)
        may_be_chance = contract.source.hourly and not contract.keys
        if original and not (may_be_chance and may_recur(partition.copy_path(new), contract)):
            yield state.names[file], *original


def _in_own_day(
    selector: Selector, chosen: Selection, taken: dict[str, Received], old: Received, new: Received
) -> Iterator[tuple[str, date | None]]:
    state = selector.state
    had_a_twin = any(file != old.file and sha256 == old.sha256 for file, sha256 in state.deliveries)
    resaved = chosen.copies[new.file][1] if new.file in chosen.copies else None
    for file, other in taken.items():
        if file == new.file or not (file == resaved or _repeats(selector.partition, other, selector.partition, new)):
            continue
        has_own_rows = file in selector.published and selector.published[file].accepted
        if has_own_rows or not (had_a_twin or _is_named_after(state.names[file], state.names[new.file])):
            yield state.names[file], selector.partition.day


def _in_other_days(selector: Selector, new: Received) -> Iterator[tuple[str, date | None]]:
    for day, version in () if is_swap(selector, new) else selector.others.items():
        theirs = selector.partition.on(day)
        for each in theirs.live(version.files):
            if each.accepted and _repeats(
                theirs, theirs.state.deliveries[each.file, each.sha256], selector.partition, new
            ):
                yield each.name, day


def _saved_anew(selector: Selector, result: ValidationResult, new: Received) -> Iterator[tuple[str, date | None]]:
    """The files with just its records in other bytes. One that has been sent again may be its partner in a swap."""
    own, outcome = selector.partition, result.files[selector.state.names[new.file]]
    is_merge = own.contract.write_mode == "merge"
    first = first_versions(own.copy_path(new), own.contract) if is_merge else pl.LazyFrame()
    for day, version in [(own.day, selector.version), *selector.others.items()]:
        theirs = own.on(day)
        is_suspect = day == own.day or day in result.conflicting_days
        if is_merge and version and not is_suspect:  # There a repeat is no conflict.
            rows = cached(theirs, version, "accepted")
            is_suspect = not rows or bool(
                row_count(scan(rows.path).join(first, on=own.contract.version_key, how="semi"))
            )
        for each in theirs.live(version.files) if version and is_suspect else ():
            other = theirs.state.latest[each.file]
            fits = each.accepted in (outcome.accepted, outcome.rows) if is_merge else each.accepted <= outcome.rows
            if not (each.accepted and fits and new.sha256 != other.sha256 == each.sha256):
                continue
            has_its_records = have_same_records(theirs.copy_path(other), own.copy_path(new), own.contract)
            if has_its_records and (day == own.day or _has_no_news(theirs)):
                yield each.name, day


def _repeats(theirs: Partition, other: Received, own: Partition, new: Received) -> bool:
    """Whether the other file has this content, or had it and has only been corrected since."""
    if other.sha256 == new.sha256 or (other.file, new.sha256) not in theirs.state.deliveries:
        return other.sha256 == new.sha256
    return mostly_overlap(theirs.copy_path(other), own.copy_path(new), own.contract)


def is_swap(selector: Selector, new: Received) -> bool:
    """Whether days that came under each other's names have all been sent again. They would wait for each other."""
    holders = {
        each.sha256: (day, each.file)
        for day, version in selector.others.items()
        for each in version.files
        if each.accepted
    }
    ring, days = [new.sha256], set[date]()
    while ring[-1] in holders:
        day, file = holders.pop(ring[-1])
        ring.append(selector.partition.on(day).state.latest[file].sha256)
        days.add(day)
    if not days or new.file not in selector.published or ring[-1] != selector.published[new.file].sha256:
        return False
    others = [*map(selector.partition.on, days)]
    sent = Counter(each.sha256 for own in (selector.partition, *others) for each in own.state.latest.values())
    return all(sent[content] == 1 for content in ring) and all(map(_has_no_news, others))


def _has_no_news(partition: Partition) -> bool:
    offered = versions_of(partition, files_of(partition.workspace, partition.contract, partition.day))
    return bool(partition.record and offered == partition.record.seen)


def _is_named_after(name: str, other: str) -> bool:
    """As `stock_v2.csv` is after `stock.csv`. A new file of such a name is that one's correction or backup."""
    longer, stem = (PurePosixPath(each.removesuffix(".gz")).stem for each in (name, other))
    return longer != stem and bool(re.search(rf"(?<![^\W_]){re.escape(stem)}(?![^\W_])", longer))
