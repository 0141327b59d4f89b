"""SQLite, whose columns can hold any value whatever their declared type."""

import math
import os
import re
import sqlite3
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from datetime import date, timedelta
from functools import cached_property
from hashlib import blake2b
from pathlib import Path
from threading import Event
from typing import Any

from kiosko_platform.contracts.contract import NUMBERS, ColumnType
from kiosko_platform.contracts.sources.connections import DatabaseConfig
from kiosko_platform.interrupts import interruptible
from kiosko_platform.sources.connecting import SourceError, silent_for
from kiosko_platform.sources.database.reader import (
    Checksum,
    DatabaseReader,
    DeclaredForeignKey,
    TableDefinition,
    bytes_as_text,
    unambiguous_number,
    write_csv,
)
from kiosko_platform.sources.database.sqlite_log import side_file, sparing_the_log
from kiosko_platform.storage.disk import signature

_COMMIT_SECONDS = 60
_LOCK_SECONDS, _PAUSE = 30, 0.25
_PASSING = "SQLITE_BUSY", "SQLITE_READONLY_RECOVERY"
"""A reader that can't write the log's index gets the second while a writer sets that up."""
_QUOTED = re.compile(r"""'[^']*'|`[^`]*`|\[[^]]*]|--[^\n]*|/\*.*?\*/|"((?:[^"]|"")*)\"""", re.DOTALL)
_BEFORE_A_VALUE = re.compile(r"""[:'"\[]| near """)
_TEXT_AFFINITY = re.compile(r"(?!.*INT).*(?:CHAR|CLOB|TEXT)", re.IGNORECASE)
_KEPT_AS_TEXT: tuple[ColumnType, ...] = ("string", "decimal", "float", "boolean", "date", "timestamp", "json")
"""All but integers: digits that are declared as text are a code, such as a postcode."""


@contextmanager
def open_sqlite(path: Path, config: DatabaseConfig, timezone: str) -> Iterator["SqliteReader"]:
    if not path.is_file():
        raise SourceError(f"There is no file {path}. Restore it, or correct {config.url_env}.")
    is_compiled, seconds = False, min(_LOCK_SECONDS, config.timeout_seconds)
    try:
        with _connected(path) as connection:
            # Bytes that aren't UTF-8 pass through, for source.encoding to explain. Python's error would quote them.
            connection.text_factory = lambda text: text.decode(errors="surrogateescape")
            reader, files = SqliteReader(connection, config, timezone), (path, side_file(path, "wal"))
            state = []
            for file in files:
                with suppress(FileNotFoundError):  # There may be no log.
                    state.append(signature(file))
            # A commit is in the log a moment before readers see it, and the log doesn't change again.
            is_settled = all(not size or time.time() - at / 1e9 > _COMMIT_SECONDS for size, at, _ in state[1:])
            stopped = Event()
            connection.set_progress_handler(lambda: stopped.is_set() or time.monotonic() > reader.deadline, 100_000)
            with interruptible(stopped.set):
                _begin(connection, seconds, stopped)
                connection.execute(f"explain select * from {reader.relation}").fetchall()
                is_compiled = True
                # A view or a query may read the clock, and so change though the file doesn't.
                is_table = "select 1 from sqlite_master where type = 'table' and name = ? collate nocase"
                reader.state = state if is_settled and connection.execute(is_table, [config.table]).fetchall() else None
                yield reader
    except sqlite3.Error as error:
        raise SourceError(_explained(error, path, config, is_compiled)) from None
    except UnicodeDecodeError:
        raise SourceError(
            "A column's name, or a value that the query failed on, isn't UTF-8. Change it there."
        ) from None


def _explained(error: sqlite3.Error, path: Path, config: DatabaseConfig, is_compiled: bool) -> str:
    code = getattr(error, "sqlite_errorname", None)
    if code in ("SQLITE_READONLY_ROLLBACK", "SQLITE_CANTOPEN"):
        for file in (side_file(path, suffix) for suffix in ("journal", "wal", "shm")):
            if file.exists() and not os.access(file, os.R_OK):  # It has its writer's group.
                return f"Kiosko may not read {file}. Give it and its folder the database's group, and the folder g+s."
    if code == "SQLITE_READONLY_ROLLBACK":
        return f"A write to {path} was interrupted. Have its owner open it once, to recover it."
    if code == "SQLITE_INTERRUPT":
        return silent_for(config.timeout_seconds, "database")
    if str(error).startswith("malformed database schema"):
        return f"SQLite says: {error}. A newer SQLite than this Python's {sqlite3.sqlite_version} may have written it."
    # Once rows are read, a function that fails on a value may quote it.
    return f"SQLite says: {_BEFORE_A_VALUE.split(str(error))[0].strip() if is_compiled else error}."


@contextmanager
def _connected(path: Path) -> Iterator[sqlite3.Connection]:
    with sparing_the_log(path) as is_immutable:
        address, before = f"{path.resolve().as_uri()}?mode=ro{'&immutable=1' if is_immutable else ''}", signature(path)
        with closing(sqlite3.connect(address, uri=True, timeout=_PAUSE, isolation_level=None)) as connection:
            try:
                yield connection
            finally:  # Such a write may also have made it look corrupt.
                if is_immutable and signature(path) != before:
                    raise SourceError(
                        "It was written to while it was read. "
                        f"If that recurs, run Kiosko as the owner of {path} and its folder, and with their group."
                    ) from None


def _begin(connection: sqlite3.Connection, seconds: int, stopped: Event) -> None:
    """Wait for a writer in short pauses, as nothing can interrupt SQLite's own wait."""
    deadline = time.monotonic() + seconds
    connection.execute("begin")
    while True:
        try:
            connection.execute("select count(*) from sqlite_master").fetchall()
            return
        except sqlite3.OperationalError as error:
            if not error.sqlite_errorname.startswith(_PASSING) or stopped.is_set() or time.monotonic() > deadline:
                raise
            time.sleep(0.01)


class SqliteReader(DatabaseReader):
    # In double quotes, SQLite takes a name that it doesn't know for text.
    quote = "`"

    def __init__(self, connection: sqlite3.Connection, config: DatabaseConfig, timezone: str) -> None:
        super().__init__(config, timezone)
        self.connection, self.deadline = connection, math.inf

    @property
    def _table(self) -> str:
        """There is no other schema, so any other dot is a part of the name."""
        return re.sub(r"(?i)^main\.", "", str(self.config.table))

    @property
    def relation(self) -> str:
        """With a query's quoted names in backticks too. Or a column that is gone would be its own name in every row."""
        sql = super().relation if self.config.query else self.quoted(self._table)
        return _QUOTED.sub(lambda found: self.quoted(found[1].replace('""', '"')) if found[1] else found[0], sql)

    @property
    def day_column(self) -> str:
        return f"({super().day_column} collate binary)"  # Its own may be one that only its application has.

    @cached_property
    def _names(self) -> list[str]:
        """Even for no rows, SQLite may compute a part of a view."""
        was_unlimited = self.deadline == math.inf
        self._expect_a_row()
        names = [name for name, *_ in self.connection.execute(f"select * from {self.relation} limit 0").description]
        self.deadline = math.inf if was_unlimited else time.monotonic() + self.config.timeout_seconds
        # SQLite numbers a repeated name, and from the sixth on at random.
        for name, _, number in (each.rpartition(":") for each in names):
            is_doubtful = number.isdigit() and (self.config.query or int(number) > 9999)
            if is_doubtful and name.lower() in map(str.lower, names) and f"{name}:{number}" not in self.relation:
                raise SourceError(f'It gives several columns the name "{name}". Give each an alias.')
        return names

    def column_names(self) -> list[str]:
        return self._names

    def _expect_a_row(self) -> None:
        """A view may compute for ever. The poll finds that out, and then no extract follows."""
        self.deadline = time.monotonic() + self.config.timeout_seconds

    def _dated_rows(self, where: str) -> Iterator[tuple[date | None, tuple[Any, ...]]]:
        rows = self.connection.execute(f"select {self.day_column}, * from {self.relation} where {where}")
        return ((self.day_of_text(row[0]), row[1:]) for row in rows)

    def checksums(self, since: date | None) -> dict[date | None, Checksum]:
        self._expect_a_row()
        rows: Iterator[tuple[date | None, tuple[Any, ...]]]
        if not self.config.day_column:
            rows = ((None, row) for row in self.connection.execute(f"select * from {self.relation}"))
        elif since:
            column = self.day_column
            rows = self._dated_rows(f"{column} >= '{since - timedelta(2)}' or not ({_surely_has_a_day(column)})")
        else:
            rows = self._dated_rows("1")  # `true` may be a column.
        sums: dict[date | None, list[int]] = {} if self.config.day_column else {None: [0, 0]}
        for day, row in rows:
            self._expect_a_row()
            if not (day and since and day < since):
                both = sums.setdefault(day, [0, 0])
                both[0] += 1
                both[1] += int.from_bytes(blake2b(ascii(row).encode(), digest_size=8).digest())
        return {day: Checksum(*both) for day, both in sums.items()}

    def extract(self, day: date | None, path: Path, is_number: Callable[[str], bool], limit: int | None = None) -> int:
        if limit:  # A draft's sample, which no poll comes before.
            self._expect_a_row()
        rows: Iterator[tuple[Any, ...]]
        if day:
            # Times are text here, and an offset can put one in a neighbouring day. So SQLite only narrows them down.
            column = self.day_column
            near = f"{column} between '{day - timedelta(2)}' and '{day + timedelta(3)}'"
            near += f" and ({column} glob '{day}*' or substr({column}, 11) glob '*[-+Zz]*')"
            rows = (row for its_day, row in self._dated_rows(near) if its_day == day)
        else:
            rows = self.connection.execute(f"select * from {self.relation} limit {limit or -1}")
        rewrite = {n: _number if is_number(name) else bytes_as_text for n, name in enumerate(self._names)}
        return write_csv(path, self._names, rows, rewrite)

    def definition(self) -> TableDefinition:
        """Of the types it has only text. The others don't tell a count from money, or a number from a time."""
        name, table = self._table, TableDefinition()
        columns = "select name, type, `notnull` from pragma_table_xinfo(?)"
        for column, kind, is_required in self.connection.execute(columns, [name]).fetchall():
            table.not_null += [column] if is_required else []
            if _TEXT_AFFINITY.match(kind):
                table.types[column], table.may_be[column] = ("string", None), _KEPT_AS_TEXT
        key = self._primary_key(name)
        has_null = " or ".join(["0", *(f"{self.quoted(column)} is null" for column in key)])  # SQLite allows that.
        if not self.connection.execute(f"select 1 from {self.quoted(name)} where {has_null} limit 1").fetchall():
            table.primary_key = key
        references = "select id, seq, `from`, `table`, `to` from pragma_foreign_key_list(?) order by id, seq"
        for constraint, position, column, other_table, other in self.connection.execute(references, [name]).fetchall():
            # A foreign key that names no column means the other table's primary key.
            for target in [other] if other else self._primary_key(other_table)[position : position + 1]:
                table.add_reference(str(constraint), column, other_table, target)
                if column in table.may_be and self._is_integer(other_table, target):  # Then '007' refers to 7.
                    table.types[column], table.may_be[column] = ("integer", None), ()
        for column in {*key, *(each for other in table.foreign_keys.values() for each in other.columns)}:
            if column in table.may_be:  # As keys, '1.10' and '1.1' differ.
                table.may_be[column] = tuple(kind for kind in table.may_be[column] if kind not in NUMBERS)
        table.foreign_keys = {name: key for name, key in table.foreign_keys.items() if self._compares_exactly(key)}
        return table

    def _is_integer(self, table: str, column: str) -> bool:
        """By its values, as any declared type allows others."""
        exists = "select 1 from pragma_table_xinfo(?) where name = ? collate nocase"
        if not self.connection.execute(exists, [table, column]).fetchall():
            return False
        kinds = self.connection.execute(f"select distinct typeof({self.quoted(column)}) from {self.quoted(table)}")
        return {kind for (kind,) in kinds} - {"null"} == {"integer"}

    def _compares_exactly(self, key: DeclaredForeignKey) -> bool:
        """Under the other column's collation, such as NOCASE, rows match that Kiosko would hold."""
        sql = """select columns.name from pragma_index_list(?) indexes, pragma_index_xinfo(indexes.name) columns
                 where indexes.`unique` and columns.key and upper(columns.coll) <> 'BINARY'"""
        inexact = {str(name).lower() for (name,) in self.connection.execute(sql, [key.table])}
        return inexact.isdisjoint(map(str.lower, key.columns.values()))

    def _primary_key(self, table: str) -> list[str]:
        sql = "select name from pragma_table_info(?) where pk order by pk"
        return [name for (name,) in self.connection.execute(sql, [table])]


def _surely_has_a_day(column: str) -> str:
    """SQLite's `date` also takes what `day_of_text` doesn't, such as 02-30, 24:00 and a `T` with no time."""
    day, clock = f"substr({column}, 1, 10)", f"substr({column}, 11)"
    is_day = f"{day} > '1901' and date({day}, '+0 days') is {day}"
    is_clock = f"{clock} glob '[ T][0-2]*[0-9Z]' and substr({column}, 12, 2) < '24' and date({column}) is not null"
    return f"typeof({column}) = 'text' and {is_day} and ({clock} = '' or {is_clock})"


def _number(value: object) -> object:
    if isinstance(value, float):
        return unambiguous_number(repr(value).removesuffix(".0"))
    return bytes_as_text(value)
