"""Each day's verdict, and which lines of which deliveries it published. Saving it is what makes a validation count."""

import fnmatch
import os
from datetime import date, datetime

from kiosko_platform.contracts.tables import Table
from kiosko_platform.gate.verdict import Verdict
from kiosko_platform.record.log import state_of
from kiosko_platform.storage.workspace import Workspace, day_named, partition_name
from kiosko_platform.stored_model import StoredModel


class ValidatedFile(StoredModel):
    file: str
    """The file's id. `name` is what it was called when it was validated."""
    name: str
    sha256: str
    contract: str
    """The stored contract that it was read by."""
    arrival: datetime
    header: list[str]
    accepted: int
    erased: int
    fresh: bool
    copy_of: date | None
    corrected_until: datetime | None
    """The time of the last correction that was applied."""
    decimal_commas: list[str] = []
    """The ids of the columns in which the file's other values made `1.990` thousands."""


class PartitionVersion(StoredModel):
    """The outcome of one validation. Its rows are those of `files`, corrected and without the held lines, and the kept.

    `held`, `kept_lines`, `observed` and `profile` are checksums of Parquet files that are stored beside the verdict.
    """

    files: list[ValidatedFile]
    held: str | None
    """The file, lines and reasons of each quarantined record."""
    kept: list[ValidatedFile] = []
    kept_lines: str | None = None
    """Earlier deliveries of which some rows stay, such as a snapshot's last good row of a key, and those lines."""
    observed: dict[str, str]
    """What later days learn their baselines from."""
    profile: str | None = None
    """What later days' drift is compared with."""
    rows: int
    drops_unfit_rows: bool = False
    """`--rejudge` has allowed a new type to take back those of its rows that don't fit."""

    @property
    def checksums(self) -> dict[str, str]:
        """Of each delivered file, by its name."""
        return {file.name: file.sha256 for file in (*self.kept, *self.files)}

    @property
    def attachments(self) -> list[str]:
        return [name for name in (self.held, self.kept_lines, self.profile, *self.observed.values()) if name]


class Dependencies(StoredModel):
    """The versions of all but the delivered files whose change could alter a verdict."""

    own: str
    """The contract's rules, and the day's corrections, erasures and withdrawals."""
    manifests: dict[str, str]
    tables: dict[str, str]
    looked_up: str | None = None
    """Those rows of `tables` that the held rows look up. While they stay, the other rows may change."""
    checked: dict[str, str] = {}
    """The other tables with which its SQL checks passed."""
    days: dict[date, str]
    """The other days that hold keys or records of this one."""
    sensitive: list[str] | None = None
    """The columns whose values the verdict's details leave out."""


class DayRecord(StoredModel):
    verdict: Verdict
    run_id: str | None
    latest: PartitionVersion
    published: PartitionVersion | None
    """The last version that wasn't rejected."""
    seen: dict[str, str]
    """What the source had: each file's version, by its name."""
    copies: dict[str, tuple[str, str]]
    """For each file that only repeats another, by its id: its checksum, and the id of the original."""
    unusable: list[str]
    """The names of files that were unreadable, emptied or cut short, or are another day's."""
    depends_on: Dependencies

    @property
    def missing(self) -> bool:
        return not self.latest.files and not self.unusable

    @property
    def trouble(self) -> str | None:
        """Why a run of this day counts as failed. Quarantined rows alone are no such reason."""
        if self.missing:
            return "missing"
        if self.unusable:
            return "unreadable" if self.verdict["validity"].status == "FAIL" else "incomplete"
        return None if self.verdict.published else "rejected"


def record_path(workspace: Workspace, dataset: str, day: date | None) -> tuple[str, ...]:
    """Under `data/records`."""
    return "datasets", workspace.dataset_ids[dataset], "verdicts", f"{partition_name(day)}.json"


def record_of(workspace: Workspace, dataset: str, day: date | None) -> DayRecord | None:
    record = workspace.load(DayRecord, "records", *record_path(workspace, dataset, day))
    if record and record.verdict.dataset != dataset:  # It was validated under an earlier name.
        return record.model_copy(update={"verdict": record.verdict.model_copy(update={"dataset": dataset})})
    return record


def save_record(workspace: Workspace, dataset: str, day: date | None, record: DayRecord) -> None:
    workspace.save(DayRecord, record, "records", *record_path(workspace, dataset, day))


def validated_days(workspace: Workspace, dataset: str) -> list[date | None]:
    """In order, without those left from when the dataset was daily and now isn't, or the other way round."""
    folder = workspace.path("records", *record_path(workspace, dataset, None)).parent
    pattern = "????-??-??.json" if workspace.project.contract(dataset).daily else "all.json"
    names = fnmatch.filter(os.listdir(folder), pattern) if folder.is_dir() else []
    return [day_named(name.removesuffix(".json")) for name in sorted(names)]


def records(workspace: Workspace, dataset: str) -> dict[date | None, DayRecord]:
    """In order of day."""
    found = ((day, record_of(workspace, dataset, day)) for day in validated_days(workspace, dataset))
    return {day: record for day, record in found if record}


def is_expired(workspace: Workspace, dataset: str, day: date | None) -> bool:
    """Whether retention has deleted the day. It is never taken in again."""
    return day is not None and day in state_of(workspace, dataset).expired


def is_due(workspace: Workspace, table: Table, day: date) -> bool:
    """Whether the table should have this day."""
    if not (contract := table.contract):
        inputs = [workspace.project.tables[name] for name in table.inputs]
        return any(is_due(workspace, source, day) for source in inputs if source.daily)
    if not contract.source.expects(day) or is_expired(workspace, table.name, day):
        return False
    return bool(contract.source.start) or any(known and known <= day for known in validated_days(workspace, table.name))


def is_expected(workspace: Workspace, dataset: str, day: date | None) -> bool:
    """Whether having no file for the day is a failure by now."""
    if day is None:
        return None not in state_of(workspace, dataset).expired
    has_ended = workspace.project.contract(dataset).source.last_day(day) < workspace.project.policy.schedule.today()
    return has_ended and is_due(workspace, workspace.project.tables[dataset], day)
