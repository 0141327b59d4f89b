"""What the gate is given: the delivered files, and what is known around them."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import polars as pl

from kiosko_platform.readers.chunks import LINE
from kiosko_platform.readers.registry import Content

if TYPE_CHECKING:
    from kiosko_platform.storage.key_sets import KeySets

ACTION, WAIVED_CHECKS = "_action", "__waived_checks"


@dataclass(frozen=True, eq=False)
class Delivery:
    """One file of a day."""

    name: str
    content: Content
    arrival: datetime
    fresh_at: datetime | None = None
    """The arrival for freshness alone, where that is earlier."""
    unpublished_lines: pl.Series | None = None
    """If rows of it were published before, the lines of all its other records. Published rows stay published."""
    outliers: pl.Series | None = None
    """The lines that a learned baseline held, if days that it was learned from have expired since."""
    changed: bool = False
    """Its published rows came from an earlier content, so they give way to repeats within this one."""
    rekeyed: bool = False
    """Its published rows were told apart by another key or sequence."""
    corrections: pl.DataFrame | None = None
    """`_line`, `_action`, the waived checks and the text that replaces each record's."""
    copy_of: date | None = None
    """Another day that published this very file."""
    sequence: tuple[float, ...] = ()
    """In a merge without `sequence_by`, its place among the day's files. A later one's rows replace an earlier's."""
    erased: int = 0
    """Records that were removed from it, on record, before it came to the gate."""
    as_published: Callable[[pl.DataFrame, pl.Expr], pl.DataFrame] | None = None
    """Given its text and which rows were published before, the text that reads as those rows did then."""

    @cached_property
    def settled(self) -> pl.Expr | None:
        """True for the lines that were published before."""
        return None if self.unpublished_lines is None else ~pl.col(LINE).is_in(self.unpublished_lines.implode())

    def waived_lines(self, check: str) -> pl.Series | None:
        is_waived = (pl.col(ACTION) == "waive") & pl.col(WAIVED_CHECKS).list.contains(check)
        return None if self.corrections is None else self.corrections.filter(is_waived)[LINE]


@dataclass(frozen=True)
class CheckNote:
    """Something for a check's detail that no row shows."""

    check: str
    text: str
    fails: bool = False
    cause: str | None = None
    """For a note that fails its check: the same without file names and values, for alerts and the catalog page."""


def file_failure(check: str, name: str, text: str) -> CheckNote:
    """A failure of one file, whose name the text starts with."""
    return CheckNote(check, text, fails=True, cause=text.replace(name, "a file", 1))


class ParquetTable(NamedTuple):
    query: str
    """A DuckDB query on the files."""
    files: Sequence[Path]


@dataclass(frozen=True)
class ValidationContext:
    day: date | None = None
    references: Mapping[str, pl.LazyFrame] = field(default_factory=dict)
    published: Mapping[str, date] = field(default_factory=dict)
    """Each Parquet file of accepted rows that another day has, and that day."""
    days_lacking: Mapping[str, set[date]] = field(default_factory=dict)
    """Where records are compared whole: for each column, the other days that have a file without it."""
    observed: Mapping[str, tuple[Path, ...]] = field(default_factory=dict)
    """For each column with a learned baseline, the files of what each earlier day in its window showed."""
    usual_rows: Sequence[int] = ()
    """Row counts of the same weekday in earlier weeks."""
    sensitive: frozenset[str] = frozenset()
    """Columns whose values no detail may show, besides those that the contract protects."""
    notes: Sequence[CheckNote] = ()
    check_tables: Mapping[str, ParquetTable | pl.LazyFrame] = field(default_factory=dict)
    """The other tables that the contract's `checks` read."""
    profiles: Mapping[date, pl.DataFrame] = field(default_factory=dict)
    """The earlier days that drift compares with."""
    scratch: Path | None = None
    """Where rows wait for the `checks`. By default, in the system's temporary folder."""
    key_sets: "KeySets | None" = None
    """Spares reading most of `published`."""
