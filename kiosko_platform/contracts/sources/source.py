"""A contract's `source`: where its deliveries are, when they are due, and how they are written."""

from calendar import monthrange
from datetime import date, timedelta
from typing import Annotated, Literal, get_args

from pydantic import BeforeValidator, Field

from kiosko_platform.contracts.declared import Declared, Encoding, LocaleName, Text, TimeZone, Typed
from kiosko_platform.contracts.sources.connections import DatabaseConfig, RemoteConfig
from kiosko_platform.contracts.sources.file_pattern import expected_name
from kiosko_platform.contracts.sources.locales import locale_named

Weekday = Literal["mon", "tue", "wed", "thu", "fri", "sat", "sun"]
WEEKDAYS: tuple[Weekday, ...] = get_args(Weekday)


def _weekday(text: object) -> object:
    names = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
    word = str(text).lower()
    return word[:3] if any(name.startswith(word) for name in names) else text


class SourceConfig(Declared):
    files: Text | None = Field(
        None,
        description="A pattern under `data/landing`. `{date}`, `{hour}` or `{month}` says how often a file is due.",
    )
    remote: RemoteConfig | None = Field(None, description="The folder that `files` is under, if it is on a server.")
    database: DatabaseConfig | None = Field(None, description="In place of `files`: a database's table or query.")
    duckdb: Text | None = Field(None, description="In place of `files`: a DuckDB file, relative to the project.")
    table: Text | None = Field(None, description="The table to read in that DuckDB file.")
    start: date | None = Field(None, description="The first day. By default, that of the earliest file.")
    end: date | None = Field(None, description="The last day.")
    timezone: TimeZone = Field("UTC", description="The zone of times that have no offset.")
    days: tuple[Annotated[Weekday, BeforeValidator(_weekday)], ...] = Field(
        WEEKDAYS, description="The weekdays on which a file is due."
    )
    closed: tuple[date, ...] = Field((), description="Dates on which no file is due.")
    due_until: date | None = Field(None, description="No file is due after this day, but one that comes is read.")
    encoding: Encoding = Field("utf-8", description="The encoding of text files, and of an old `.xls` that names none.")
    header: bool = Field(True, description="With `false`, a text file's or a sheet's fields are in `schema`'s order.")
    quoting: Literal["standard", "none", "backslash"] | None = Field(
        None, description="How text files quote fields. Unset, it is `standard`, with a check for unclosed quotes."
    )
    locale: LocaleName | None = Field(
        None, description="Such as `es_CO`. Sets the decimal mark, the order of day and month, and month names."
    )
    decimal_mark: Literal[".", ","] | None = Field(None, description="Says how to read numbers such as `1,234`.")
    null_values: tuple[Typed, ...] = Field((), description="Texts that mean missing, besides the empty one.")
    sheet: Typed | None = Field(None, description="The Excel sheet. By default, the one with the contract's columns.")

    @property
    def mark(self) -> Literal[".", ","] | None:
        """The decimal mark, if the contract settles it."""
        return self.decimal_mark or (locale_named(self.locale).decimal_mark if self.locale else None)

    @property
    def kinds(self) -> list[str]:
        """Those of the keys that say where the deliveries are. A contract in a project has exactly one."""
        return [key for key in ("files", "duckdb", "database") if getattr(self, key)]

    @property
    def is_landing(self) -> bool:
        return bool(self.files and not self.remote)

    def place(self, day: date | None = None) -> str:
        """Where the deliveries are, or those of a day, for a message."""
        if self.database:
            return str(self.database)
        if self.duckdb:
            return f"{self.table} in {self.duckdb}"
        pattern = self.files or ""
        return f"{self.remote or 'data/landing'}/{expected_name(pattern, day) if day else pattern}"

    @property
    def hourly(self) -> bool:
        return "{hour}" in (self.files or "")

    @property
    def monthly(self) -> bool:
        """A month's files are those of its first day."""
        return "{month}" in (self.files or "")

    def first_day(self, day: date) -> date:
        """The day whose files are about this day."""
        return day.replace(day=1) if self.monthly else day

    def last_day(self, day: date) -> date:
        """The last day that this day's files are about. They are due once it has ended."""
        return day.replace(day=monthrange(day.year, day.month)[1]) if self.monthly else day

    def days_covered(self, day: date) -> list[date]:
        return [day + timedelta(n) for n in range((self.last_day(day) - day).days + 1)]

    def names_another_sheet(self, sheet: str | None) -> bool:
        """With no name, the only sheet that has the columns is read, so that is the same as either."""
        return bool(self.sheet and sheet and self.sheet.casefold() != sheet.casefold())

    def spans(self, day: date) -> bool:
        return (self.start or day) <= self.last_day(day) and day <= (self.end or day)

    def is_open(self, day: date) -> bool:
        if self.monthly:
            return day.day == 1 and self.spans(day) and day not in self.closed
        return self.spans(day) and WEEKDAYS[day.weekday()] in self.days and day not in self.closed

    def expects(self, day: date) -> bool:
        return self.is_open(day) and day <= (self.due_until or day)
