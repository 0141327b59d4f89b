"""A stored file keeps its published values when the contract comes to read files another way.

A sender changes its decimal mark or the order of its fields from one day on, and the earlier files are as they were.
"""

from collections.abc import Iterator
from pathlib import Path

import polars as pl

from kiosko_platform.errors import UnfitError
from kiosko_platform.gate.rules.row_rules import is_required
from kiosko_platform.ingest.intake.receive import Receipt
from kiosko_platform.ingest.replay import published_rows
from kiosko_platform.ingest.selection import Selection, Selector
from kiosko_platform.readers.chunks import FILE
from kiosko_platform.readers.header import match_header
from kiosko_platform.record.contracts import StoredContract
from kiosko_platform.record.days import ValidatedFile
from kiosko_platform.storage.parquet import scan


class ChangedValuesError(UnfitError):
    """Today's contract can read a published file, but gives other values."""

    def __init__(self, file: str) -> None:
        super().__init__(
            f"The contract now reads other values from {file} than were published, so nothing changed. Have the day's "
            "files sent again in one form, or read them all the new way: kiosko run --rejudge"
        )


def require_same_values(selector: Selector, chosen: Selection, accepted: Path) -> None:
    """Raise unless the gate's accepted rows still have those that were published from the files that are unchanged."""
    alike: dict[tuple[str, ...], list[ValidatedFile]] = {}  # A day may have thousands of files, of a few headers.
    for file in selector.published.values():
        delivery = chosen.deliveries.get(file.file)
        if delivery and not delivery.changed and delivery.unpublished_lines is not None:
            alike.setdefault((file.contract, *file.header), []).append(file)
    for files in alike.values():
        then = selector.partition.contract_of(files[0])
        if selector.contract.contract.source.names_another_sheet(then.contract.source.sheet):
            raise ChangedValuesError(files[0].name)  # Which lines were held says nothing about that one.
        if not (names := list(_columns_at_risk(then, selector.contract, files[0]))) or not selector.version:
            continue
        row = pl.struct(names).hash()
        now = scan(accepted).select(row).collect().to_series().implode()
        for rows in published_rows(selector.partition, selector.version, files):
            if (changed := rows.filter(~row.is_in(now))).height:
                raise ChangedValuesError(files[changed[FILE][0]].name)


def _columns_at_risk(then: StoredContract, now: StoredContract, file: ValidatedFile) -> Iterator[str]:
    """A new time zone or word for missing is meant for old files too, unless that word is a required value."""
    is_read_otherwise = now.reads_otherwise_than(then)
    if is_read_otherwise or now.contract.source.null_values != then.contract.source.null_values:
        read = set(match_header(file.header, then.contract).names)
        for name in (now.names[each] for old, each in then.column_ids.items() if old in read and each in now.names):
            if is_read_otherwise or is_required(now.contract.by_name[name], now.contract):
                yield name


def contract_as_published(selector: Selector, receipt: Receipt, error: UnfitError) -> StoredContract | None:
    """Today's contract with the reading that the day was published under, unless a new file may be misread by that."""
    if not (file := next(iter(selector.published.values()), None)):
        return None
    published = {(each.file, each.sha256) for each in selector.published.values()}
    has_new = any((each.file, each.sha256) not in published for each in receipt.present.values())
    earlier = selector.contract.as_read_by(selector.partition.contract_of(file))
    is_ambiguous = earlier.notation != selector.contract.notation or isinstance(error, ChangedValuesError)
    if earlier == selector.contract or (has_new and is_ambiguous):
        return None
    return earlier
