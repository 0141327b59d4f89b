"""What each kind of database provides, and the parts that they share."""

import csv
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Container, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, date, datetime, time, timedelta
from pathlib import Path
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

from kiosko_platform.contracts.contract import ColumnType
from kiosko_platform.contracts.sources.connections import DatabaseConfig
from kiosko_platform.sources.connecting import SourceError
from kiosko_platform.wording import suggest

# Every time zone's day starts on a quarter of an hour. So a server can sum rows by that, and needs no zone tables.
QUARTER_HOUR = 900
_SPACE_BEFORE_ZONE = re.compile(" +(?=[-+Z])")
# A text, a name or a comment is matched only to be passed over. The last semicolon goes with any comments after it.
_END_OF_STATEMENT = re.compile(
    r"""('[^']*'|"[^"]*"|`[^`]*`|--.*|/\*(?s:.*?)\*/)|;(?:[;\s]|--.*(?:\n|\Z)|/\*[^*]*\*/)*\Z"""
)
EARLIEST_DAY = date(1900, 1, 1)
# The gate can't tell whether 1.990 is nearly two or nearly two thousand. With another zero it can.
THREE_DECIMALS = r"^(-?[1-9][0-9]{0,2}\.[0-9]{3})$"


class Checksum(NamedTuple):
    """Of some rows, whatever their order."""

    rows: int
    total: int


class DeclaredForeignKey(NamedTuple):
    table: str
    columns: dict[str, str]
    """That table's column for each of this one's."""


@dataclass
class TableDefinition:
    """What a database declares about a table's columns."""

    types: dict[str, tuple[ColumnType, int | None]] = field(default_factory=dict)
    """The type of each column for which the database leaves no doubt, with a decimal's scale."""
    primary_key: list[str] = field(default_factory=list)
    not_null: list[str] = field(default_factory=list)
    foreign_keys: dict[str, DeclaredForeignKey] = field(default_factory=dict)
    """By the constraint's name."""
    may_be: dict[str, tuple[ColumnType, ...]] = field(default_factory=dict)
    """For a text column in which the database keeps other types too, those that its values may show."""

    def add_reference(self, constraint: str, column: str, table: str, target: str) -> None:
        self.foreign_keys.setdefault(constraint, DeclaredForeignKey(table, {})).columns[column] = target

    def of_columns(self, names: Container[str]) -> "TableDefinition":
        """Without the other columns, and without the keys that need one of them."""
        return TableDefinition(
            {name: kind for name, kind in self.types.items() if name in names},
            self.primary_key if all(name in names for name in self.primary_key) else [],
            [name for name in self.not_null if name in names],
            {name: key for name, key in self.foreign_keys.items() if all(each in names for each in key.columns)},
            self.may_be,
        )


class DatabaseReader(ABC):
    """One table or query, in one read-only transaction."""

    quote = '"'
    state: object = None
    """If the database can tell at no cost: a value that changes with any of its rows."""

    def __init__(self, config: DatabaseConfig, timezone: str) -> None:
        self.config, self.zone = config, ZoneInfo(timezone)

    @abstractmethod
    def column_names(self) -> list[str]: ...

    def layout(self) -> object:
        """What an extract's text depends on besides the checksums."""
        return self.column_names()

    @abstractmethod
    def checksums(self, since: date | None) -> dict[date | None, Checksum]:
        """Sum up each day's rows from that day on. Rows with no day, and all rows of a snapshot, are under None."""

    @abstractmethod
    def extract(self, day: date | None, path: Path, is_number: Callable[[str], bool], limit: int | None = None) -> int:
        """Write a day's rows, or all rows, as CSV, and return how many.

        `is_number` says which columns the gate will read as numbers.
        """

    @abstractmethod
    def definition(self) -> TableDefinition: ...

    def quoted(self, name: str) -> str:
        return self.quote + name.replace(self.quote, self.quote * 2) + self.quote

    @property
    def relation(self) -> str:
        """The SQL that follows `from`."""
        if self.config.query:
            query = _END_OF_STATEMENT.sub(r"\1", self.config.query.strip().rstrip(";"))
            return f"(\n{query}\n) as source"
        return ".".join(map(self.quoted, str(self.config.table).split(".")))

    @property
    def day_column(self) -> str:
        return self.quoted(self._day_column_name())

    def _day_column_name(self) -> str:
        name, known = str(self.config.day_column), self.column_names()
        if name not in known:
            raise SourceError(f'It has no column "{name}" to be the day_column. {suggest(name, known)}')
        return name

    def has_zoned_days(self) -> bool:
        """Whether `day_column` holds instants. Raises a SourceError unless it is there, and can tell a day."""
        return self._is_zoned(self._day_column_name())

    def _is_zoned(self, name: str) -> bool:
        return False

    def bounds(self, day: date, zoned: bool) -> list[datetime]:
        """Return the day's start and end: in UTC for a column of instants, and otherwise as a clock shows them."""
        edges = [datetime.combine(each, time()) for each in (day, day + timedelta(1))]
        return [edge.replace(tzinfo=self.zone).astimezone(UTC) for edge in edges] if zoned else edges

    def by_day(self, groups: Iterable[Sequence[Any]], zoned: bool) -> dict[date | None, Checksum]:
        """Add up a server's rows of key, count and total. A key is a date, or if `zoned` the number of a quarter."""
        days: dict[date | None, Checksum] = {}
        for key, rows, total in groups:
            day = self._day_of_quarter(key) if zoned else self.day_of_text(key)
            before = days.get(day, Checksum(0, 0))
            days[day] = Checksum(before.rows + int(rows), before.total + int(total or 0))
        return days

    def _day_of_quarter(self, quarter: Any) -> date | None:
        try:
            day = datetime.fromtimestamp(int(quarter) * QUARTER_HOUR, self.zone).date()
        except (TypeError, ValueError, OverflowError):
            return None
        return day if day >= EARLIEST_DAY else None

    def day_of_text(self, text: object) -> date | None:
        if not isinstance(text, str) or text[4:5] != "-" or text[5:6] == "W":  # Only Python reads 2026-W01-4.
            return None
        try:
            moment = datetime.fromisoformat(_SPACE_BEFORE_ZONE.sub("", text.rstrip().upper()))
            day = (moment.astimezone(self.zone) if moment.tzinfo else moment).date()
        except (ValueError, OverflowError):
            return None
        return day if day >= EARLIEST_DAY else None

    def not_a_time(self) -> SourceError:
        return SourceError(
            f"Its day_column {self.config.day_column} is not a date or a timestamp."
            " Name one that is, or convert it in a source.database.query."
        )


def write_csv(
    path: Path, names: Sequence[str], rows: Iterable[Sequence[Any]], rewrite: Mapping[int, Callable[[Any], Any]]
) -> int:
    """`rewrite` has a function for the position of each column whose values aren't right as they come.

    The empty row of a single column is written as a space, since a blank line is what is left of an erased record.
    """

    count = 0

    def rewritten() -> Iterator[list[Any]]:
        nonlocal count
        for row in map(list, rows):
            count += 1
            for position, function in rewrite.items():
                if row[position] is not None:
                    row[position] = function(row[position])
            yield [" "] if row in ([None], [""]) else row

    with path.open("w", encoding="utf-8", errors="surrogateescape", newline="") as file:
        # With every text in quotes, no value can pass for a separator or a line end.
        writer = csv.writer(file, quoting=csv.QUOTE_ALL, lineterminator="\n")
        writer.writerow(names)
        writer.writerows(rewritten())
    return count


def bytes_as_text(value: object) -> object:
    return f"\\x{value.hex()}" if isinstance(value, bytes) else value


def unambiguous_number(text: str) -> str:
    return f"{text}0" if text[-4:-3] == "." and re.match(THREE_DECIMALS, text) else text


def exact_type(scale: int | None) -> tuple[ColumnType, int | None] | None:
    """Return the type for a decimal column of this declared scale, if a contract has one."""
    if scale is None or scale > 18:
        return None
    return ("decimal", scale) if scale else ("integer", None)
