"""PostgreSQL, read with COPY."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from datetime import date
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

from kiosko_platform.contracts.contract import ColumnType
from kiosko_platform.contracts.sources.connections import DatabaseConfig
from kiosko_platform.sources.connecting import silent_for
from kiosko_platform.sources.database.postgres_connection import connect, watched
from kiosko_platform.sources.database.reader import (
    EARLIEST_DAY,
    QUARTER_HOUR,
    THREE_DECIMALS,
    Checksum,
    DatabaseReader,
    TableDefinition,
    exact_type,
)
from kiosko_platform.sources.database.url import DatabaseUrl

# The time zone stays the server's, as it decides what a view or a query makes of `sold_at::date`.
_SETTINGS = {
    "datestyle": "ISO",
    "intervalstyle": "iso_8601",
    "extra_float_digits": "3",
    "bytea_output": "hex",
    "standard_conforming_strings": "on",
    # A row policy then raises an error, where it would hide rows.
    "row_security": "off",
    # Unchanged rows come in the same order each time.
    "synchronize_seqscans": "off",
    "jit": "off",
}
_TIMES = ("date", "timestamp", "timestamptz")
_CONTRACT_TYPES: dict[str, ColumnType] = {
    **dict.fromkeys(("int2", "int4", "int8"), "integer"),
    **dict.fromkeys(("float4", "float8"), "float"),
    **dict.fromkeys(("timestamp", "timestamptz"), "timestamp"),
    **dict.fromkeys(("json", "jsonb"), "json"),
    **dict.fromkeys(("text", "varchar", "bpchar", "uuid", "bit", "varbit"), "string"),
    "bool": "boolean",
    "date": "date",
}
# Hashing a value is quicker than hashing its text. It won't do for numeric, whose hash leaves out the sign.
_HASHED_AS_STORED = ("bool", "int2", "int4", "int8", "float4", "float8", "uuid", *_TIMES)
# A column's own collation may give `Peña` and `pena` one hash.
_AS_EXACT_TEXT = '::text collate "C"'


class _Column(NamedTuple):
    name: str
    type: str
    is_nested: bool
    scale: int | None


@contextmanager
def open_postgres(url: DatabaseUrl, config: DatabaseConfig, timezone: str) -> Iterator["PostgresReader"]:
    with connect(url, config.timeout_seconds, is_source=True) as connection:
        # Each reading is one statement. An older snapshot would see no rows in a table that was just reloaded.
        connection.set_session(isolation_level="READ COMMITTED", readonly=True)
        reader = PostgresReader(connection, config, timezone)
        reader.rows("; ".join(f"set local {name} = '{value}'" for name, value in _SETTINGS.items()))
        yield reader


class PostgresReader(DatabaseReader):
    def __init__(self, connection: Any, config: DatabaseConfig, timezone: str) -> None:
        super().__init__(config, timezone)
        self.connection, self.cursor = connection, connection.cursor()

    def rows(self, sql: str, *parameters: object) -> list[tuple[Any, ...]]:
        with self._watched(lambda: None):
            self.cursor.execute(sql, parameters or None)
        return self.cursor.fetchall() if self.cursor.description else []

    def _watched(self, progress: Callable[[], object]) -> AbstractContextManager[None]:
        seconds = self.config.timeout_seconds
        return watched(self.connection, seconds, silent_for(seconds, "database"), progress)

    @cached_property
    def columns(self) -> list[_Column]:
        self.rows(f"select * from {self.relation} limit 0")
        described = self.cursor.description
        is_nested = "typcategory in ('A', 'C') or typname in ('record', '_record')"
        sql = f"select oid, typname, {is_nested} from pg_catalog.pg_type where oid = any(%s)"
        types = {oid: kind for oid, *kind in self.rows(sql, [column.type_code for column in described])}
        return [_Column(c.name, types[c.type_code][0], types[c.type_code][1], c.scale) for c in described]

    def column_names(self) -> list[str]:
        return [column.name for column in self.columns]

    def layout(self) -> object:
        """A `timestamp` and a `timestamptz` can hash alike and be different times."""
        return [(column.name, column.type) for column in self.columns]

    def _is_zoned(self, name: str) -> bool:
        kind = next(column.type for column in self.columns if column.name == name)
        if kind not in _TIMES:
            raise self.not_a_time()
        return kind == "timestamptz"

    def checksums(self, since: date | None) -> dict[date | None, Checksum]:
        values = [self.quoted(c.name) + ("" if c.type in _HASHED_AS_STORED else _AS_EXACT_TEXT) for c in self.columns]
        # A bigint is folded to 32 bits before it is hashed, so that 0 and 4294967297 would hash alike.
        # So is a timestamp, but only chance brings two of those together, once in four billion changes.
        upper_halves = [f"{self.quoted(c.name)} >> 32" for c in self.columns if c.type == "int8"]
        # A record's hash is a weighted sum. Unless it is hashed again, two rows could swap a value unnoticed.
        # NULL counts as 0 in it, and a float's zero as the seed, which therefore is 1.
        hashed, seed = (f"hash_record_extended(row({', '.join(each)}), 1)" for each in (values, upper_halves))
        sums = f"count(*), sum(hashint8extended({hashed}, {seed}))"
        # The server gives up soon after Kiosko has, so that no abandoned query goes on loading it.
        self.rows(f"set local statement_timeout = '{self.config.timeout_seconds + 1}s'")
        if not self.config.day_column:
            return self.by_day(self.rows(f"select null, {sums} from {self.relation}"), zoned=False)
        if self.config.table:  # The planner expects a group for each row, and would sort them all.
            self.rows("set local enable_sort = off; set local parallel_tuple_cost = 0")
        column, zoned = self.day_column, self.has_zoned_days()
        key = f"floor(date_part('epoch', {column}) / {QUARTER_HOUR})" if zoned else f"{column}::date"
        where = "true"
        if since:
            where = f"{column} >= '{self.bounds(since, zoned)[0]}' or {column} < '{EARLIEST_DAY}' or {column} is null"
        groups = f"select {key} as key, {sums} from {self.relation} where {where} group by 1"
        return self.by_day(self.rows(f"select key::text, count, sum from ({groups}) as groups"), zoned)

    def extract(self, day: date | None, path: Path, is_number: Callable[[str], bool], limit: int | None = None) -> int:
        texts = [self._text(column, is_number(column.name)) for column in self.columns]
        if len(texts) == 1:  # A blank line is no record.
            texts = [f"coalesce(nullif(concat({texts[0]}), ''), ' ')"]
        values = ", ".join(f"{text} as {self.quoted(c.name)}" for text, c in zip(texts, self.columns, strict=True))
        where = "true"
        if day:
            column = self.day_column
            start, end = self.bounds(day, self.has_zoned_days())
            where = f"{column} >= '{start}' and {column} < '{end}'"
        # Parallel workers would return the rows in another order each time.
        self.rows("set local statement_timeout = 0; set local max_parallel_workers_per_gather = 0")
        select = f"select {values} from {self.relation} where {where} limit {limit or 'all'}"
        with path.open("wb", buffering=1 << 16) as file, self._watched(lambda: path.stat().st_size):
            self.cursor.copy_expert(f"copy ({select}) to stdout (format csv, header)", file)
        return int(self.cursor.rowcount)

    def _text(self, column: _Column, is_number: bool) -> str:
        value = self.quoted(column.name)
        if column.is_nested:
            return f"to_json({value})"
        if column.type == "timestamptz" and self.connection.get_parameter_status("TimeZone") not in ("UTC", "Etc/UTC"):
            return f"({value} at time zone 'UTC')::text || '+00'"  # An old local time has an offset such as -04:56:16.
        if column.type == "money":
            value += "::numeric"
        has_other_scale = column.type == "numeric" and column.scale in (0, 1, 2, *range(4, 1001))
        if is_number and column.type in ("numeric", "money", "float4", "float8") and not has_other_scale:
            return f"regexp_replace({value}::text, '{THREE_DECIMALS}', '\\&0')"
        return value

    def definition(self) -> TableDefinition:
        table = TableDefinition()
        for column in self.columns:
            kind = "json" if column.is_nested else _CONTRACT_TYPES.get(column.type)
            if kind:
                table.types[column.name] = kind, None
            elif column.type == "numeric" and (exact := exact_type(column.scale)):
                table.types[column.name] = exact
        required = "select attname from pg_attribute where attrelid = %s::regclass and attnum > 0 and attnotnull"
        table.not_null = [name for (name,) in self.rows(required, self.relation)]
        constraints = """
            select conname, contype, own.attname, nspname || '.' || relname, other.attname
            from pg_constraint
            cross join unnest(conkey) with ordinality as part (number, position)
            join pg_attribute own on own.attrelid = conrelid and own.attnum = part.number
            left join pg_class on pg_class.oid = confrelid
            left join pg_namespace on pg_namespace.oid = relnamespace
            left join pg_attribute other on other.attrelid = confrelid and other.attnum = confkey[position]
            where conrelid = %s::regclass and (conparentid = 0 or not coalesce(relispartition, false))
            order by conname, position"""
        # A table's keys don't cover the tables that inherit from it, whose rows it has too. Partitions are covered.
        heirs = "select 1 from pg_inherits, pg_class where oid = inhparent and oid = %s::regclass and relkind = 'r'"
        if self.rows(heirs, self.relation):
            return table
        for constraint, role, name, other_table, other in self.rows(constraints, self.relation):
            if role == "p":
                table.primary_key.append(name)
            elif role == "f":
                table.add_reference(constraint, name, other_table, other)
        return table
