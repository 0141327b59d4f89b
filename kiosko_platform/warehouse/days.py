"""The record of each judged day, and which days should have one."""

from datetime import date, datetime
from pathlib import Path

from kiosko_platform.contracts.tables import Table
from kiosko_platform.gate.checksum import sha256_of
from kiosko_platform.gate.fact import Fact
from kiosko_platform.gate.verdict import Verdict
from kiosko_platform.warehouse.store import Store, day_named, part_name


class JudgedFile(Fact):
    name: str
    sha256: str
    arrival: datetime
    header: list[str]
    accepted: int
    fresh: bool
    copy_of: date | None
    outline: str | None = None
    """If the contract has no key: what a copy that was saved another way would share with it."""


class Edition(Fact):
    """One judgement's stored rows. Each Parquet file is named by its SHA-256."""

    files: list[JudgedFile]
    accepted: str
    quarantine: str
    observed: dict[str, str]
    rows: int
    origins: dict[str, str]
    strict: bool
    """Every accepted row keeps every rule: none was let through by `alert`, or for having been published before."""

    @property
    def checksums(self) -> dict[str, str]:
        """Of each delivered file, by its name."""
        return {file.name: file.sha256 for file in self.files}

    @property
    def parts(self) -> list[str]:
        return [self.accepted, self.quarantine, *self.observed.values()]


class Dependencies(Fact):
    """The versions of all but the delivered files whose change could alter a verdict."""

    own: str
    """The contract's rules, and the day's corrections and erasures."""
    manifests: dict[str, str]
    tables: dict[str, str]
    days: dict[date, str]
    """The other days that hold keys or files of this one."""


class DayRecord(Fact):
    verdict: Verdict
    run_id: str | None
    latest: Edition
    standing: Edition | None
    """The last edition that could be published."""
    seen: dict[str, str]
    """What was in the landing folder: each file's checksum."""
    copies: dict[str, str]
    """The original of each file that only repeats another."""
    unusable: list[str]
    """Files that were unreadable or emptied."""
    depends_on: Dependencies

    @property
    def missing(self) -> bool:
        return not self.seen and not self.latest.files

    @property
    def trouble(self) -> str | None:
        """Why a run of this day counts as failed. Quarantined rows alone are no such reason."""
        if self.missing:
            return "missing"
        if self.unusable:
            return "unreadable"
        return None if self.verdict.published else "rejected"


def record_of(store: Store, dataset: str, day: date | None) -> DayRecord | None:
    return store.load(DayRecord, "judged", dataset, part_name(day), "record.json")


def judged_days(store: Store, dataset: str) -> list[date | None]:
    """In order, without those left from when the dataset was daily and now isn't, or the other way round."""
    pattern = "????-??-??" if store.project.tables[dataset].daily else "all"
    return [day_named(path.name) for path in sorted(store.path("judged", dataset).glob(pattern))]


def records(store: Store, dataset: str) -> dict[date | None, DayRecord]:
    """In order of day."""
    return {day: record for day in judged_days(store, dataset) if (record := record_of(store, dataset, day))}


def judged_path(store: Store, dataset: str, day: date | None, version: str) -> Path:
    return store.path("judged", dataset, part_name(day), f"{version}.parquet")


def save_record(store: Store, dataset: str, day: date | None, record: DayRecord) -> None:
    store.save(DayRecord, record, "judged", dataset, part_name(day), "record.json")


def store_part(store: Store, dataset: str, day: date | None, finished: Path) -> str:
    """Keep a Parquet file for an edition of the day, and return its version."""
    version = sha256_of(finished)
    target = store.target("judged", dataset, part_name(day), f"{version}.parquet")
    if store.disk.checksum(target) != version:
        store.disk.place(finished, target, version)
    return version


def retired_parts(store: Store, dataset: str) -> dict[str, list[str]]:
    """The parts that retention has deleted, each with the checksums of its files."""
    return store.load(dict[str, list[str]], "records", "retired", f"{dataset}.json") or {}


def is_retired(store: Store, dataset: str, day: date | None) -> bool:
    return day is not None and part_name(day) in retired_parts(store, dataset)


def is_due(store: Store, table: Table, day: date) -> bool:
    """Whether the table should have this day."""
    if not (contract := table.contract):
        inputs = [store.project.tables[name] for name in table.inputs]
        return any(is_due(store, source, day) for source in inputs if source.daily)
    started = contract.source.start or any(known and known <= day for known in judged_days(store, table.name))
    return bool(started) and contract.source.expects(day) and not is_retired(store, table.name, day)
