"""A contract: what a dataset's deliveries must look like."""

from collections import Counter
from datetime import date
from decimal import Decimal
from functools import cached_property
from typing import Annotated, Literal

from pydantic import AfterValidator, Field, NonNegativeInt, PositiveInt

from kiosko_platform.contracts.access.protection import Protection, Sensitivity
from kiosko_platform.contracts.checks import DRIFT, DriftConfig, ForeignKey, Severity, SqlCheck, other_tables
from kiosko_platform.contracts.declared import (
    AnyCase,
    ColumnPath,
    Declared,
    Name,
    Text,
    Typed,
    digest,
    header_key,
)
from kiosko_platform.contracts.sources.file_pattern import is_dated
from kiosko_platform.contracts.sources.source import SourceConfig

ColumnType = Literal["string", "integer", "float", "decimal", "boolean", "date", "timestamp", "json"]
Dimension = Literal["tenant", "owner", "space"]
NUMBERS = ("integer", "float", "decimal")
TIMES = ("date", "timestamp")
BOUNDS = ("minimum", "maximum", "exclusive_minimum", "exclusive_maximum")
MAX_COLUMNS = 2000


class Baseline(Declared):
    by: str = Field(description="The column whose value picks the baseline.")
    values: dict[str, Decimal] | None = Field(None, description="The baseline of each key.")
    from_: ColumnPath | None = Field(None, alias="from", description="`TABLE.COLUMN`, joined on the name in `by`.")
    learn_days: PositiveInt | None = Field(None, description="Learn each key's usual range from this many days.")
    tolerance: Decimal = Field(
        Decimal("0.5"), ge=0, decimal_places=6, description="Allowed distance from a given baseline, as a share of it."
    )


class Column(Sensitivity):
    name: Text = Field(description="The published name. In a header, case, spaces and punctuation don't matter.")
    type: Annotated[ColumnType, AnyCase] = Field(description="What each value must be.")
    scale: int = Field(2, ge=0, le=18, description="A decimal's digits after the point.")
    aliases: tuple[Text, ...] = Field((), description="Other header names.")
    format: Text | None = Field(None, description="How a date or timestamp is written, in strptime codes.")
    unit: Text | None = Field(None, description="A sign that may stand before or after a number, such as `$` or `kg`.")
    optional: bool = Field(False, description="A file may lack the column.")
    nullable: bool = Field(True, description="A value may be missing.")
    unique: bool = Field(False, description="No two rows share a value, on any day.")
    minimum: Typed | None = Field(None, description="The lowest number, date or time.")
    maximum: Typed | None = Field(None, description="The highest number, date or time.")
    exclusive_minimum: Typed | None = Field(None, description="Values must lie above this.")
    exclusive_maximum: Typed | None = Field(None, description="Values must lie below this.")
    allowed: tuple[Typed, ...] | None = Field(None, min_length=1, description="The values that are allowed.")
    pattern: Annotated[str, AfterValidator(lambda text: text.rstrip("\n"))] | None = Field(
        None, description="A regular expression for the whole value."
    )
    min_length: NonNegativeInt | None = Field(None, description="The fewest characters.")
    max_length: NonNegativeInt | None = Field(None, description="The most characters.")
    references: ColumnPath | None = Field(None, description="`TABLE.COLUMN` that must hold the value.")
    baseline: Baseline | None = Field(None, description="What the number should be near.")
    paths: dict[Text, Sensitivity] = Field({}, description="Protection for each path of a json column.")
    purpose: str | None = Field(None, description="Why the column is collected.")
    description: str | None = Field(None, description="Shown in the catalog and the UI.")

    @property
    def is_text(self) -> bool:
        return self.type in ("string", "json")

    @property
    def protection_or_default(self) -> Protection | None:
        """Only a text column has no default: it is undecided, and so withheld."""
        return self.protection or (None if self.is_text else Protection())

    @cached_property
    def header_keys(self) -> frozenset[str]:
        return frozenset(header_key(name) for name in (self.name, *self.aliases))

    @property
    def sql_type(self) -> str:
        named = {
            "integer": "BIGINT",
            "float": "DOUBLE",
            "boolean": "BOOLEAN",
            "date": "DATE",
            "timestamp": "TIMESTAMPTZ",
        }
        return f"DECIMAL({self.precision},{self.scale})" if self.type == "decimal" else named.get(self.type, "VARCHAR")

    @property
    def precision(self) -> int:
        # Eighteen digits fit 64 bits, which Parquet and DuckDB handle much faster.
        return 18 if self.scale <= 4 else 38


class RowCount(Declared):
    min: NonNegativeInt | None = Field(None, description="The fewest rows in a day.")
    max: NonNegativeInt | None = Field(None, description="The most rows in a day.")
    learn_weeks: PositiveInt | None = Field(None, description="Compare with the same weekday of this many weeks.")
    factor: float = Field(3, gt=1, description="How many times above or below their median a day may be.")


class Sla(Declared):
    freshness_hours: Decimal | None = Field(
        None, gt=0, le=1_000_000, description="How old the newest event may be on arrival."
    )
    row_count: RowCount = Field(RowCount.model_construct(), description="How many rows a day should have.")
    expect_each: str | None = Field(
        None, description="A column that must have every value that it references, such as each store."
    )
    max_quarantined_share: float | None = Field(
        None, ge=0, le=1, description="Reject a delivery with a larger share of bad rows."
    )
    drift: DriftConfig | None = Field(None, description="Notice a column whose day is unlike its earlier days.")


class SqlRule(Declared):
    name: Text = Field(description="Shown in a failing row's reasons.")
    sql: Text = Field(description="A DuckDB SQL expression on one row, which fails where it is false.")

    severity: Severity | None = Field(None, description="With `warn`, failing rows are reported and published.")
    max_failed_share: Decimal | None = Field(
        None, ge=0, le=1, description="Quarantine no row, but fail the delivery if a larger share of its rows fail."
    )

    @property
    def is_named(self) -> bool:
        """Whether it is a check of its own."""
        return self.severity is not None or self.max_failed_share is not None

    @property
    def holds_rows(self) -> bool:
        return self.severity != "warn" and self.max_failed_share is None


class LegalHold(Declared):
    owner: Text = Field(description="Who is responsible for the hold.")
    reason: Text = Field(description="Why nothing may be deleted.")
    approver: Text = Field(description="Who agreed.")
    review_date: date = Field(description="After this date the hold still stands, and the retention control fails.")


class Retention(Declared):
    days: PositiveInt = Field(description="How long a day is kept. A snapshot counts from its arrival.")
    purpose: str | None = Field(None, description="Why it is kept.")
    on_expiry: Literal["report", "delete"] = Field("report", description="Whether runs delete what has expired.")
    legal_hold: LegalHold | None = Field(None, description="Stops every deletion and erasure.")


Delivered = Literal["new rows", "changes", "dumps"]
WriteModeName = Literal["append", "merge", "replace"]
WRITE_MODES: dict[WriteModeName, Delivered] = {"append": "new rows", "merge": "changes", "replace": "dumps"}
"""What each mode's deliveries hold. The gate, the sources and retention go by that, and not by the mode's name."""


class Contract(Declared):
    contract_version: Typed = Field("1.0.0", description="The contract's own version.")
    dataset: Name = Field(description="The published table's name.")
    renamed_from: Name | None = Field(None, description="Its former name, if its source changed together with that.")
    owner: Text = Field(description="Who is responsible for the data.")
    description: str | None = Field(None, description="Shown in the catalog and the UI.")
    status: Literal["draft", "reviewed"] | None = Field(None, description="A draft is checked, but served to no role.")
    source: SourceConfig = Field(
        SourceConfig.model_construct(), description="Where deliveries are, and how to read them."
    )
    event_time: str | None = Field(
        None, description="The column with each row's time. With `freshness_hours`, by default the only timestamp."
    )
    columns: tuple[Column, ...] = Field(
        alias="schema", min_length=1, max_length=MAX_COLUMNS, description="The columns."
    )
    primary_key: tuple[str, ...] = Field((), description="Columns that are unique together, and never missing.")
    write_mode: Annotated[WriteModeName, AnyCase] = Field(
        "append", description="Whether a day's rows are new, are changes to their keys, or are a full dump."
    )
    sequence_by: str | None = Field(
        None, description="For a merge, the column that orders a key's rows. By default the day, then the arrival."
    )
    delete_when: Text | None = Field(
        None, description="For a merge, a SQL condition for the rows that delete their key."
    )
    history: bool = Field(False, description="Add the table `NAME_history`, with each version of each row.")
    rules: tuple[SqlRule, ...] = Field((), description="Rules across columns.")
    foreign_keys: tuple[ForeignKey, ...] = Field((), description="References over several columns.")
    checks: tuple[SqlCheck, ...] = Field((), description="SQL checks across rows and tables.")
    sla: Sla = Field(Sla.model_construct(), description="Freshness and volume.")
    on_violation: Annotated[Literal["quarantine", "reject", "alert"], AnyCase] = Field(
        "quarantine", description="What happens to a delivery that fails a check."
    )
    scope: dict[Dimension, str] = Field({}, description="The column that says whom each row belongs to.")
    shared: bool = Field(False, description="Roles limited to certain rows may see the whole table.")
    retention: Retention | None = Field(None, description="How long the data is kept.")

    @cached_property
    def by_name(self) -> dict[str, Column]:
        return {column.name: column for column in self.columns}

    @cached_property
    def by_header(self) -> dict[str, str]:
        """The column of each header key. One that aliases share, as `Rate %` and `Rate $` do, is no column's."""
        owners = Counter(key for column in self.columns for key in column.header_keys)
        aliases = {key: column.name for column in self.columns for key in column.header_keys if owners[key] == 1}
        return aliases | {header_key(column.name): column.name for column in self.columns}

    @property
    def is_under_legal_hold(self) -> bool:
        return bool(self.retention and self.retention.legal_hold)

    @property
    def daily(self) -> bool:
        return is_dated(self.source.files or "") or bool(self.source.database and self.source.database.day_column)

    @property
    def needs_whole_days(self) -> bool:
        """Whether a day in progress could fail a check that the whole day will pass."""
        rows = self.sla.row_count
        has_volume = (rows.min or 0) > 1 or rows.learn_weeks or self.sla.expect_each
        return bool(has_volume or self.sla.drift or any(check.metric for check in self.checks))

    @property
    def delivers(self) -> Delivered:
        return WRITE_MODES[self.write_mode]

    @property
    def combined(self) -> bool:
        """Whether all days' deliveries make one table, which then has no partition for each day."""
        return self.daily and self.delivers != "new rows"

    @property
    def version_key(self) -> tuple[str, ...]:
        """What tells a merged dataset's versions apart. The sequence is first, as it grows with the days."""
        return (self.sequence_by, *self.primary_key) if self.sequence_by else self.primary_key

    @property
    def learning_days(self) -> int:
        """How far back its baselines learn."""
        return max((column.baseline.learn_days or 0 for column in self.columns if column.baseline), default=0)

    @property
    def rows_move(self) -> bool:
        """Whether a row that changes leaves its day's delivery for a later one, as in a merge of a database's table."""
        return self.delivers == "changes" and self.source.database is not None

    @property
    def keys(self) -> list[tuple[str, ...]]:
        singles = [(column.name,) for column in self.columns if column.unique]
        return list(dict.fromkeys(key for key in (self.primary_key, *singles) if key))

    @property
    def event_column(self) -> str | None:
        stamps = [column.name for column in self.columns if column.type == "timestamp"]
        return self.event_time or (stamps[0] if self.sla.freshness_hours and len(stamps) == 1 else None)

    @property
    def references(self) -> list[tuple[str, str]]:
        """Each table and column that judging this dataset needs."""
        needed = []
        for column in self.columns:
            if column.references:
                needed.append(split_path(column.references))
            if column.baseline and column.baseline.from_:
                table, name = split_path(column.baseline.from_)
                needed += [(table, column.baseline.by), (table, name)]
        return needed + [(key.table, name) for key in self.foreign_keys for name in key.targets]

    @property
    def links(self) -> list[ForeignKey]:
        """Its foreign keys, and each column's `references` as one."""
        paths = {column.name: split_path(column.references) for column in self.columns if column.references}
        singles = [ForeignKey(columns=(name,), table=table, to=(to,)) for name, (table, to) in paths.items()]
        return [*singles, *self.foreign_keys]

    @property
    def tables_needed(self) -> list[str]:
        """The tables that it refers to, and in lower case the others that its checks read."""
        referenced = list(dict(self.references))
        checked = other_tables(self.checks, self.dataset)
        return referenced + [name for name in checked if name not in map(str.lower, referenced)]

    @property
    def named_checks(self) -> list[str]:
        """The checks that it has besides the seven, in the order of their results."""
        names = [rule.name for rule in self.rules if rule.is_named] + [check.name for check in self.checks]
        return [*names, DRIFT] if self.sla.drift else names

    @cached_property
    def rules_version(self) -> str:
        """Changes when, and only when, a stored day might be judged differently."""
        about_people = {"classification", "pii", "mask", "paths", "purpose", "description"}
        how_written = {"write_mode", "sequence_by", "delete_when"}
        judging = self.model_dump_json(
            include={"source", "event_time", "columns", "primary_key", "rules", "sla", "on_violation"}
            | {"foreign_keys", "checks", *how_written},
            exclude={
                "checks": {"__all__": {"description"}},
                "columns": {"__all__": about_people},
                "source": {"start", "end", "days", "closed", "due_until", "files", "remote", "database"},
            },
            exclude_defaults=True,
        )
        return digest(judging)


def split_path(path: str) -> tuple[str, str]:
    table, _, column = path.partition(".")
    return table, column
