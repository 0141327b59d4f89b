"""What a write mode gets and gives when it combines all of a dataset's days into one table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property
from pathlib import Path

import polars as pl

from kiosko_platform.contracts.column_types import schema_of
from kiosko_platform.contracts.contract import Contract
from kiosko_platform.contracts.write_modes import DAY, VALID_FROM, VALID_TO
from kiosko_platform.errors import UnfitError
from kiosko_platform.gate.verdict import Changes
from kiosko_platform.ingest.cache import CachedRows
from kiosko_platform.ingest.replay import accepted_rows
from kiosko_platform.record.days import DayRecord, PartitionVersion, records
from kiosko_platform.record.partition import Partition
from kiosko_platform.storage.parquet import scan


@dataclass(frozen=True)
class PublishedDay:
    partition: Partition
    day: date
    record: DayRecord
    version: PartitionVersion

    @cached_property
    def accepted(self) -> CachedRows:
        return accepted_rows(self.partition, self.version)

    def rows(self) -> pl.LazyFrame:
        """The accepted rows, with `_day`."""
        return scan(self.accepted.path).with_columns(pl.lit(self.day).alias(DAY))

    def unfit(self, cause: str) -> UnfitError:
        return UnfitError(
            f"{self.partition.dataset} stays as it was, as published rows of {self.day} {cause}. Undo that edit of the "
            f"contract, or move the rows to quarantine: kiosko run --day {self.day} --rejudge"
        )


def published_days(dataset: Partition) -> list[PublishedDay]:
    """The days that have a delivery in force, in order."""
    days = []
    for day, record in records(dataset.workspace, dataset.dataset).items():
        if day and record.published and dataset.on(day).has_rows(record.published):
            days.append(PublishedDay(dataset.on(day), day, record, record.published))
    return days


@dataclass(frozen=True)
class Outputs:
    table: Path
    history: Path | None
    carried: Path
    """What the next build needs besides these two, such as the keys that are deleted."""


@dataclass(frozen=True)
class Build:
    """A mode writes `outputs` from `days`. It may start from `previous`, but the rows must come out the same."""

    dataset: Partition
    days: Sequence[PublishedDay]
    outputs: Outputs
    with_day: bool
    """Whether the table has the column `_day`."""
    previous: Outputs | None = None
    applied: int = 0
    """How many of the first days `previous` has just as they are now."""
    redone: date | None = None
    """The day after those, if `previous` has it too, but as it was. A day's files often come one by one."""
    counted: Mapping[date, Changes] = field(default_factory=dict)
    """What the last build counted for each day that is as it was, and follows a day that is as it was."""

    @property
    def contract(self) -> Contract:
        return self.dataset.contract

    @property
    def table_schema(self) -> pl.Schema:
        return pl.Schema({**schema_of(self.contract), **({DAY: pl.Date()} if self.with_day else {})})

    @property
    def history_schema(self) -> pl.Schema:
        columns = schema_of(self.contract)
        return pl.Schema({**columns, **dict.fromkeys((VALID_FROM, VALID_TO), sequence_type(self.contract))})


@dataclass(frozen=True)
class Combined:
    changes: dict[date, Changes]
    """Of the days that were counted."""
    same_as: CachedRows | None = None
    """One day's accepted rows, if the table is just those. It is then not written."""
    abandoned: Sequence[date] = ()
    """The days on which files last came whose rows stay, though they no longer come."""


def sequence_type(contract: Contract) -> pl.DataType:
    return schema_of(contract)[contract.sequence_by] if contract.sequence_by else pl.Date()


def row_count(rows: pl.LazyFrame) -> int:
    return int(rows.select(pl.len()).collect().item())
