"""MySQL and MariaDB, read a row at a time and as text."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from ctypes import c_float
from datetime import date
from functools import cached_property
from pathlib import Path
from typing import Any, cast

import pymysql
from pymysql.constants import CR, FIELD_TYPE
from pymysql.converters import encoders
from pymysql.cursors import SSCursor

from kiosko_platform.contracts.contract import ColumnType
from kiosko_platform.contracts.sources.connections import DatabaseConfig
from kiosko_platform.errors import UnreadableError
from kiosko_platform.sources.connecting import CONNECT_SECONDS, SourceError, silent_for
from kiosko_platform.sources.database.reader import (
    EARLIEST_DAY,
    QUARTER_HOUR,
    Checksum,
    DatabaseReader,
    TableDefinition,
    bytes_as_text,
    exact_type,
    unambiguous_number,
    write_csv,
)
from kiosko_platform.sources.database.url import DatabaseUrl
from kiosko_platform.wording import suggest

_TLS_FILES = ("ssl_ca", "ssl_cert", "ssl_key")
_OPTIONS = (*_TLS_FILES, "ssl_disabled", "unix_socket", "charset")
_TIMES = (FIELD_TYPE.DATE, FIELD_TYPE.DATETIME, FIELD_TYPE.TIMESTAMP)
_FRACTIONS = (FIELD_TYPE.DECIMAL, FIELD_TYPE.NEWDECIMAL, FIELD_TYPE.DOUBLE)
_LONG = (FIELD_TYPE.BLOB, FIELD_TYPE.MEDIUM_BLOB, FIELD_TYPE.LONG_BLOB, FIELD_TYPE.JSON, FIELD_TYPE.GEOMETRY)
_CUT_BY = {1260: "group_concat_max_len", 1301: "max_allowed_packet", 1931: "max_recursive_iterations"}
_NO_LIMIT = 2**64 - 1
_NO_SCALE = 31  # What the server gives as the scale of a FLOAT that declares none.
_CLOCK_CHANGE_SECONDS = 3 * 3600
_TEXT_OR_BYTES = range(FIELD_TYPE.TINY_BLOB, FIELD_TYPE.GEOMETRY + 1)
_CONTRACT_TYPES: dict[str, ColumnType] = {
    **dict.fromkeys(("tinyint", "smallint", "mediumint", "int", "bigint"), "integer"),
    **dict.fromkeys(("float", "double"), "float"),
    **dict.fromkeys(("datetime", "timestamp"), "timestamp"),
    **dict.fromkeys(("char", "varchar", "tinytext", "text", "mediumtext", "enum", "set"), "string"),
    "date": "date",
    "json": "json",
    "longtext": "string",
}
# Errors of these SQLSTATE classes are about connections, logins and mistakes in a query. Any other may quote a value.
_SAFE_ERROR_CLASSES = ("08", "21", "28", "3D", "42")
# These are too, but are in no class of their own.
_SAFE_ERRORS = {1040, 1052, 1111, 1129, 1130, 1205, 1267, 1271, 1356, 1449, 1820, 1862, 1969, 3024, 3118, 4151}
_SAFE_ERRORS |= set(range(2000, 2100))  # The client's own.
_VECTOR = 242  # MySQL 9's type, which PyMySQL takes for ASCII text.


@contextmanager
def open_mysql(url: DatabaseUrl, config: DatabaseConfig, timezone: str) -> Iterator["MySqlReader"]:
    for name in url.options.keys() - set(_OPTIONS):
        raise SourceError(f"{config.url_env} has an option that Kiosko doesn't know. {suggest(name, _OPTIONS)}")
    options: dict[str, Any] = url.options | {"charset": "utf8mb4", "ssl_verify_identity": "ssl_ca" in url.options}
    options["ssl_disabled"] = url.options.get("ssl_disabled", "").lower() in ("true", "1")
    if options["ssl_disabled"] and url.options.keys() & set(_TLS_FILES):
        raise SourceError(f"{config.url_env} both turns TLS off and names a file for it. Keep one.")
    options |= {"host": url.host, "port": url.port or 3306, "user": url.user, "password": url.password.encode()}
    seconds = config.timeout_seconds
    try:
        # With encoders only, values stay the text that the server sends.
        connection = pymysql.connect(
            **options,
            database=url.database or None,
            conv=cast(Any, encoders),
            connect_timeout=min(CONNECT_SECONDS, seconds),
            read_timeout=seconds,
            write_timeout=seconds,
            defer_connect=True,
        )
    except OSError:
        files = " or ".join(name for name in _TLS_FILES if name in options)
        raise SourceError(f"The {files} of {config.url_env} is not a PEM file that can be opened.") from None
    try:
        connection.connect()
        try:
            reader = MySqlReader(connection, config, timezone)
            # The time zone stays the server's, as it decides what a view or a query makes of `date(sold_at)`.
            reader.rows(f"set sql_select_limit = {_NO_LIMIT}")  # The server's own would cut an extract in silence.
            with suppress(pymysql.OperationalError):  # It may take a privilege.
                reader.rows("set max_error_count = 65535")  # Or other warnings crowd out that of a cut result.
            # Each reading is one statement. An older snapshot would see no rows in a table that was just reloaded.
            reader.rows("set session transaction isolation level read committed, read only")
            reader.rows("start transaction")
            yield reader
        finally:
            with suppress(pymysql.Error):
                connection.close()
    except pymysql.Error as error:  # PyMySQL wraps its socket's errors, so an OSError is about Kiosko's own disk.
        code, message = error.args[0] if error.args else 0, str(error.args[-1] if error.args else "")
        if code == CR.CR_SERVER_LOST and "timed out" in message:
            raise SourceError(silent_for(seconds, "database")) from None
        if code == CR.CR_CONN_HOST_ERROR and "unix_socket" in url.options:  # PyMySQL would name the host.
            raise SourceError(f"No server answers at the socket {url.options['unix_socket']}.") from None
        is_safe = code in _SAFE_ERRORS or (getattr(error, "sqlstate", None) or "").startswith(_SAFE_ERROR_CLASSES)
        cause = url.scrubbed(message) if is_safe else f"error {code}"
        advice = " If the server's TLS is too old, add ?ssl_disabled=true to the URL." if "HANDSHAKE" in cause else ""
        raise SourceError(f"MySQL says: {cause}.{advice}") from None


class MySqlReader(DatabaseReader):
    quote = "`"

    def __init__(self, connection: Any, config: DatabaseConfig, timezone: str) -> None:
        super().__init__(config, timezone)
        self.connection = connection

    def rows(self, sql: str, *parameters: object) -> list[tuple[Any, ...]]:
        with self.connection.cursor() as cursor:
            cursor.execute(sql, parameters or None)
            rows = list(cursor.fetchall())
            self._require_whole(cursor)
            return rows

    @cached_property
    def types(self) -> dict[str, int]:
        with self.connection.cursor() as cursor:
            cursor.execute(f"select * from {self.relation} limit 0")
            # A FLOAT(M,D) comes with its D places, as a decimal does.
            return {
                name: FIELD_TYPE.DECIMAL if kind == FIELD_TYPE.FLOAT and scale < _NO_SCALE else kind
                for name, kind, _, _, _, scale, _ in cursor.description
            }

    def column_names(self) -> list[str]:
        return list(self.types)

    def _is_zoned(self, name: str) -> bool:
        kind = self.types[name]
        if kind not in _TIMES:
            raise self.not_a_time()
        return kind == FIELD_TYPE.TIMESTAMP

    def _value(self, name: str) -> str:
        column = self.quoted(name)
        in_utc = f"timestamp '1970-01-01 00:00:00' + interval {_seconds(column)} second"
        return {
            # In Oracle mode, `concat` skips a NULL.
            FIELD_TYPE.TIMESTAMP: f"if({_seconds(column)} is null, cast({column} as char), concat({in_utc}, '+00:00'))",
            FIELD_TYPE.BIT: f"{column} + 0",
            _VECTOR: f"vector_to_string({column})",
            FIELD_TYPE.FLOAT: f"{column} + 0e0",  # As it is, it would come with six digits.
        }.get(self.types[name], column)

    def _hashed_bytes(self, name: str) -> str:
        value = self._value(name)
        exact = f"cast({value} as binary)"
        if self.types[name] in _LONG:  # Past max_allowed_packet, a function gives NULL and the row would go unhashed.
            return f"if(length({value}) > 1024, cast(sha2({value}, 224) as binary), {exact})"
        return exact

    def _from_and_until(self, day: date) -> tuple[str, str]:
        """Return the conditions that a row is not before this day, and not after it."""
        column, zoned = self.day_column, self.has_zoned_days()
        start, end = self.bounds(day, zoned)
        if not zoned:
            return f"{column} >= '{start}'", f"{column} < '{end}'"
        # An index needs the server's local time, which repeats when clocks go back. So that only narrows the rows down.
        first, last = int(start.timestamp()), int(end.timestamp())
        earliest = f"coalesce(from_unixtime({first - _CLOCK_CHANGE_SECONDS}), '{EARLIEST_DAY}')"
        latest = f"coalesce(from_unixtime({last + _CLOCK_CHANGE_SECONDS}), '{date.max}')"
        return (
            f"{column} >= {earliest} and {_seconds(column)} >= {first}",
            f"{column} < {latest} and {_seconds(column)} < {last}",
        )

    def checksums(self, since: date | None) -> dict[date | None, Checksum]:
        # The server gives up soon after Kiosko has, so that no abandoned query goes on loading it.
        seconds, is_mariadb = self.config.timeout_seconds + 1, "MariaDB" in self.connection.get_server_info()
        with suppress(pymysql.OperationalError):  # A compatible server may have neither setting.
            self.rows(f"set max_statement_time = {seconds}" if is_mariadb else f"set max_execution_time = {seconds}000")
        row = ", ".join(f"quote({self._hashed_bytes(name)})" for name in self.types)
        sums = f"count(*), sum(cast(conv(left(sha2(concat({row}), 224), 15), 16, 10) as unsigned))"
        if not self.config.day_column:
            return self.by_day(self.rows(f"select null, {sums} from {self.relation}"), zoned=False)
        column, zoned = self.day_column, self.has_zoned_days()
        key = f"floor({_seconds(column)} / {QUARTER_HOUR})" if zoned else f"left({column}, 10)"
        where = "true"
        if since:
            where = f"{self._from_and_until(since)[0]} or {column} < '{EARLIEST_DAY}' or {column} is null"
        return self.by_day(self.rows(f"select {key}, {sums} from {self.relation} where {where} group by 1"), zoned)

    def extract(self, day: date | None, path: Path, is_number: Callable[[str], bool], limit: int | None = None) -> int:
        rewrite: dict[int, Callable[[Any], Any]] = {}
        for position, (name, kind) in enumerate(self.types.items()):
            if kind == FIELD_TYPE.FLOAT:
                rewrite[position] = _single_precision_number if is_number(name) else _single_precision
            elif kind in _FRACTIONS and is_number(name):
                rewrite[position] = unambiguous_number
            elif kind in _TEXT_OR_BYTES:
                rewrite[position] = bytes_as_text
        select = f"select {', '.join(map(self._value, self.types))} from {self.relation}"
        if day:
            is_real = f"day({self.day_column}) > 0 and month({self.day_column}) > 0"  # 2026-02-00 sorts into January.
            is_real += f" and day({self.day_column}) <= day(last_day({self.day_column}))"  # And 02-30 into the 28th.
            select += f" where {' and '.join([*self._from_and_until(day), is_real])}"
        cursor = self.connection.cursor(SSCursor)
        cursor.execute(f"{select} limit {limit}" if limit else select)
        try:
            count = write_csv(path, list(self.types), cursor, rewrite)
        except UnicodeDecodeError:
            raise UnreadableError("has text that is not valid UTF-8. Correct it in the database.") from None
        finally:  # After a failure PyMySQL would go on reading the rest, from a connection that is closed by then.
            cursor._result.unbuffered_active = False
        self._require_whole(cursor)
        return count

    def _require_whole(self, cursor: Any) -> None:
        """The server cuts some results short, and only warns. Its other warnings may quote values."""
        for _, code, _ in self.connection.show_warnings() if cursor.warning_count else ():
            if setting := _CUT_BY.get(int(code)):
                raise SourceError(f"The server cut the query's result short. Raise its setting {setting}.")

    def definition(self) -> TableDefinition:
        table, (schema, _, name) = TableDefinition(), str(self.config.table).rpartition(".")
        where = "table_schema = coalesce(nullif(%s, ''), database()) and table_name = %s"
        columns = f"""
            select column_name, data_type, numeric_scale, is_nullable, generation_expression
            from information_schema.columns where {where}"""
        period_end = None if "row_end" in self.types else "row_end"  # MariaDB adds it to a versioned table's key.
        for column, kind, scale, nullable, generated in self.rows(columns, schema, name):
            if generated == "ROW END":
                period_end = column
            if kind in _CONTRACT_TYPES:
                table.types[column] = _CONTRACT_TYPES[kind], None
            elif kind == "decimal" and (exact := exact_type(int(scale))):
                table.types[column] = exact
            if nullable == "NO":
                table.not_null.append(column)
            if kind == "longtext":  # MariaDB's JSON is that too.
                table.may_be[column] = ("json",)
        constraints = f"""
            select constraint_name, column_name, concat(referenced_table_schema, '.', referenced_table_name),
                referenced_column_name
            from information_schema.key_column_usage where {where} order by ordinal_position"""
        for constraint, column, other_table, other in self.rows(constraints, schema, name):
            if constraint == "PRIMARY" and column != period_end:
                table.primary_key.append(column)
            elif other_table:
                table.add_reference(constraint, column, other_table, other)
        return table.of_columns(self.types)  # `select *` leaves out invisible ones.


def _seconds(timestamp: str) -> str:
    """Since 1970, whatever the session's time zone. NULL for a zero date."""
    return f"nullif(unix_timestamp({timestamp}), 0)"


def _single_precision(text: str) -> str:
    """Return the shortest text for a FLOAT's four bytes: 0.1, and not 0.10000000149011612."""
    number = float(text)
    candidates = (f"{number:.{digits}g}" for digits in range(6, 10))
    return next((each for each in candidates if c_float(float(each)).value == number), text)


def _single_precision_number(text: str) -> str:
    return unambiguous_number(_single_precision(text))
