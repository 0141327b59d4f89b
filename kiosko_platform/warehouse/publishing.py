"""From a stored verdict to the published table and its quarantine. Only judged rows get here, whoever asks."""

import os
import shutil
from datetime import date
from pathlib import Path

from kiosko_platform.contracts.tables import Table, quarantine_name
from kiosko_platform.errors import KioskoError
from kiosko_platform.warehouse.days import DayRecord, judged_path, record_of
from kiosko_platform.warehouse.store import Store, part_name
from kiosko_platform.warehouse.tables import Stamp, is_whole, part_path, put, stamp_of


def is_published(store: Store, table: Table, day: date | None, record: DayRecord) -> bool:
    if not (edition := record.standing):
        return True
    stamp = stamp_of(store, table.name, day)
    wanted = (edition.accepted, edition.checksums, edition.origins)
    same = stamp and (stamp.version, stamp.inputs, stamp.origins) == wanted
    return bool(stamp and same and is_whole(store, table.name, day, stamp))


def publish(store: Store, table: Table, day: date | None) -> Stamp | None:
    """Publish the day's standing edition, if it has one."""
    from kiosko_platform.gate.pandera_schema import guard  # pandera is slow to import.

    with store.disk.lock(table.name):
        record = record_of(store, table.name, day)
        if not record or not (edition := record.standing) or is_published(store, table, day, record):
            return stamp_of(store, table.name, day)
        accepted = judged_path(store, table.name, day, edition.accepted)
        if edition.origins != table.origins or store.disk.checksum(accepted) != edition.accepted:
            raise KioskoError(
                f"The judged rows of {table.name} are damaged or out of date. Judge them again: kiosko run"
            )
        guard(store.project.contract(table.name), accepted, values=edition.strict and edition == record.latest)
        with store.disk.scratch() as folder:
            return put(store, table, day, _twin(accepted, folder), edition.checksums, edition.accepted)


def held_rows(store: Store, dataset: str, day: date | None, record: DayRecord) -> Path:
    return judged_path(store, dataset, day, record.latest.quarantine)


def quarantine_is_published(store: Store, dataset: str, day: date | None, record: DayRecord) -> bool:
    return (
        record.missing
        or store.disk.checksum(part_path(store, quarantine_name(dataset), day)) == record.latest.quarantine
    )


def publish_quarantine(store: Store, dataset: str, day: date | None) -> DayRecord | None:
    with store.disk.lock(dataset):
        record = record_of(store, dataset, day)
        target = store.target("tables", quarantine_name(dataset), f"{part_name(day)}.parquet")
        if record and record.missing:
            target.unlink(missing_ok=True)
        elif record and not quarantine_is_published(store, dataset, day, record):
            with store.disk.scratch() as folder:
                store.disk.place(_twin(held_rows(store, dataset, day, record), folder), target)
            for other in target.parent.glob("all.parquet" if day else "????-??-??.parquet"):
                other.unlink()  # From when the dataset was a snapshot and now is daily, or the other way round.
        return record


def withdraw(store: Store, dataset: str, day: date | None) -> None:
    """Drop all of a day that never published anything, and that has no file and needs none."""
    part = part_name(day)
    store.audit("withdraw", f"{dataset}/{part}", store.project.tables[dataset].path)
    store.acting_as("transformer").target("tables", quarantine_name(dataset), f"{part}.parquet").unlink(missing_ok=True)
    for path in store.target("raw", dataset, part).glob("*"):
        path.unlink()
    shutil.rmtree(store.target("judged", dataset, part))


def _twin(path: Path, folder: Path) -> Path:
    """The same content under another name, at no cost where the file system has hard links."""
    try:
        os.link(path, folder / path.name)
    except OSError:
        shutil.copyfile(path, folder / path.name)
    return folder / path.name
