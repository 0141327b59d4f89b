"""One day of a dataset, or its snapshot: where its stored files are, and what the record says of it now."""

import shutil
from dataclasses import dataclass
from datetime import date
from functools import cached_property
from pathlib import Path

from kiosko_platform.checksum import sha256_of
from kiosko_platform.contracts.contract import Contract
from kiosko_platform.errors import KioskoError
from kiosko_platform.record.contracts import StoredContract, load_stored_contract, with_ids
from kiosko_platform.record.days import DayRecord, PartitionVersion, ValidatedFile, record_of, record_path
from kiosko_platform.record.entries import Received
from kiosko_platform.record.log import DatasetLog, log_of
from kiosko_platform.record.state import PartitionState
from kiosko_platform.storage.workspace import Workspace, partition_name


@dataclass(frozen=True)
class Partition:
    workspace: Workspace
    dataset: str
    day: date | None

    def __str__(self) -> str:
        return f"{self.dataset}/{partition_name(self.day)}"

    def on(self, day: date | None) -> "Partition":
        """Another day of the same dataset."""
        return Partition(self.workspace, self.dataset, day)

    @property
    def contract(self) -> Contract:
        return self.workspace.project.contract(self.dataset)

    @cached_property
    def contract_with_ids(self) -> StoredContract:
        return with_ids(self.workspace, self.dataset, self.contract)

    @cached_property
    def log(self) -> DatasetLog:
        return log_of(self.workspace, self.dataset)

    @property
    def state(self) -> PartitionState:
        return self.log.state().partition(self.day)

    @property
    def record(self) -> DayRecord | None:
        return record_of(self.workspace, self.dataset, self.day)

    @property
    def subfolder(self) -> tuple[str, str]:
        return self.log.id, partition_name(self.day)

    def live(self, files: list[ValidatedFile]) -> list[ValidatedFile]:
        """Those that are neither withdrawn nor deleted."""
        state = self.state
        return [file for file in files if state.is_live(file.file, file.sha256)]

    def has_rows(self, version: PartitionVersion | None) -> bool:
        return bool(version and self.live([*version.files, *version.kept]))

    def contract_of(self, file: ValidatedFile) -> StoredContract:
        return load_stored_contract(self.workspace, self.dataset, file.contract)

    def contract_for(self, sha256: str) -> StoredContract:
        """Today's contract, but reading this content the way that it was validated."""
        record = self.record
        for version in filter(None, (record.published, record.latest) if record else ()):
            for file in (file for file in (*version.files, *version.kept) if file.sha256 == sha256):
                # With no header and no row accepted, the order of fields that it was read in was likely wrong.
                if file.accepted or self.contract.source.header:
                    return self.contract_with_ids.as_read_by(self.contract_of(file))
        return self.contract_with_ids

    def copy_path(self, delivery: Received) -> Path:
        """Where Kiosko keeps its own copy of the delivery."""
        return self.workspace.path("deliveries", *self.subfolder, delivery.sha256 + delivery.suffix)

    def has_copy(self, delivery: Received) -> bool:
        """Whether that copy is there, undamaged."""
        checksum = self.workspace.disk.checksum(self.copy_path(delivery))
        return checksum == delivery.sha256 or checksum in self.state.rewritten_as.get(delivery.sha256, ())

    @property
    def attachments_folder(self) -> Path:
        return self.workspace.path("records", "datasets", self.log.id, "verdicts", partition_name(self.day))

    def attach(self, finished: Path) -> str:
        """Store a Parquet file beside the verdict, and return the checksum that names it."""
        checksum = sha256_of(finished)
        if self.workspace.disk.checksum(target := self.attachments_folder / f"{checksum}.parquet") != checksum:
            self.workspace.disk.place(finished, target, checksum)
        return checksum

    def attachment(self, checksum: str) -> Path:
        path = self.attachments_folder / f"{checksum}.parquet"
        if self.workspace.disk.checksum(path) != checksum:
            day = f" --day {self.day}" if self.day else ""
            raise KioskoError(
                f"{self.workspace.label(path)} is damaged. Restore it from a backup, "
                f"or validate all of its rows afresh with: kiosko run{day} --rejudge"
            )
        return path

    def delete(self) -> None:
        """Delete the verdict, and the stored copies and rows. The log keeps saying what came."""
        workspace = self.workspace
        folders = (workspace.target(zone, *self.subfolder) for zone in ("validated", "deliveries"))
        for folder in (*folders, self.attachments_folder):
            if folder.exists():
                shutil.rmtree(folder)
        workspace.target("records", *record_path(workspace, self.dataset, self.day)).unlink(missing_ok=True)
