"""Change a table's columns and rows in PostgreSQL, by DELETE and COPY in the caller's transaction.

Readers then see the old rows or the new ones. TRUNCATE would show an empty table to an older snapshot, and swapping
tables would leave people's views on the old one.
"""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from itertools import count
from typing import BinaryIO, cast

import psycopg2
from psycopg2 import errors

from kiosko_platform.contracts.sql.dialect import quoted
from kiosko_platform.destinations.csv_rows import PARTITION_COLUMN, column_types, csv_stream, find_nul_character
from kiosko_platform.destinations.dependents import Dependents
from kiosko_platform.destinations.grants import Grants
from kiosko_platform.destinations.session import Session
from kiosko_platform.destinations.statistics import resample
from kiosko_platform.destinations.stored_table import StoredTable, comments_of
from kiosko_platform.destinations.tables import Sent, ServedTable
from kiosko_platform.errors import KioskoError

_COPY_BUFFER = 1 << 16
_NAME_IS_TAKEN = (
    "Its name is taken by an object that Kiosko didn't make. Rename or drop that. "
    "If it is a restored copy of the table, drop it, as no mask or erasure reaches it."
)


class UndeletableError(KioskoError):
    def __init__(self, obstacle: str) -> None:
        super().__init__(f"Kiosko replaces rows by deleting them, so drop {obstacle}.")


class BrokenConstraintError(KioskoError):
    def __init__(self, error: psycopg2.IntegrityError) -> None:
        constraint = error.diag.constraint_name or (error.diag.column_name and f"NOT NULL on {error.diag.column_name}")
        cause = f"break the constraint {constraint}" if constraint else "are refused by a trigger"
        super().__init__(f"Its rows {cause}, which isn't Kiosko's. Drop that.")


@dataclass(frozen=True)
class _Stream:
    """A file for COPY, which says when the server has taken more of it."""

    rows: BinaryIO
    on_read: Callable[[], None]

    def read(self, size: int = -1) -> bytes:
        self.on_read()
        return self.rows.read(size)


class TableWriter:
    def __init__(self, session: Session, grants: Grants, path: Callable[[str], str], state: str) -> None:
        """`path` gives a table's qualified name, and `state` is that of Kiosko's list of its tables."""
        self._session, self._run, self._dependents = session, session.run, Dependents(session.run)
        self._grants, self._path, self._state = grants, path, state

    def replace(self, table: ServedTable, stored: StoredTable | None) -> Sent:
        path, stored = self._path(table.name), stored or self._create(table.name)
        self._grants.restrict("table", path, "SELECT")
        if stored.matches(table) and not stored.has_old_sample:
            return Sent()
        delete, send = stored.outdated(table)
        queries = table.queries(send)
        retyped = [name for name, kind in column_types(table).items() if stored.columns.get(name, kind) != kind]
        revoked = stored.unused_columns(table)
        for name in (*retyped, *revoked, *stored.remasked_columns(table)):
            if policy := self._dependents.policy_on(path, name):
                reader = f"the row policy {policy} reads it, or a view that has it"
                raise KioskoError(
                    f"{name} changes its type or mask, or goes, and {reader}. Drop that policy, or narrow the view."
                )
        indexes = dict(each for name in retyped for each in self._dependents.lift_off(path, name).items())
        for name in () if stored.has_columns_of(table) else revoked:  # It stays empty until `tidy` can drop it.
            try:
                self._dependents.lift_off(path, name)
            except KioskoError:
                if self._dependents.is_required(path, name):
                    raise
        made = self._add_columns(table, stored)
        self._delete(table.name, stored, delete)
        rows = self._copy(table, queries) if send else 0
        unfit = self._dependents.put_back(indexes, may_drop_broken=stored.exposure != table.exposure)
        if unfit:
            self._dependents.keep_an_identity(path)
        was_closed = stored.is_withdrawn and bool(stored.columns)
        failure = resample(self._run, path) if delete or was_closed or stored.has_old_sample else None
        if failure and (was_closed or table.is_purging or not stored.exposure <= table.exposure):
            raise failure  # The old sample may have values that the role must not see.
        if stored.comments != comments_of(table) or not stored.has_columns_of(table):  # It waits for a VACUUM.
            self._describe(table)
        comments = comments_of(table, has_old_sample=bool(failure))
        self._run(
            f"""update {self._state} set columns = %s, versions = %s, exposure = %s, comments = %s
                where relation = %s::regclass""",
            *(made, json.dumps(table.versions), sorted(table.exposure), comments, path),
        )
        copies = [] if stored.exposure <= table.exposure else self._dependents.materialized_views([path])
        return Sent(rows, len(send), len(set(delete) - set(send)), tuple(unfit), tuple(copies))

    def _create(self, name: str) -> StoredTable:
        try:
            self._run(f"create table {self._path(name)} ()")
        except (errors.DuplicateTable, errors.DuplicateObject):
            raise KioskoError(_NAME_IS_TAKEN) from None
        # A database that publishes all its tables, as for Debezium, refuses to delete from one with no identity.
        self._run(f"alter table {self._path(name)} replica identity full")
        self._run(f"insert into {self._state} values (%s::regclass, '{{}}', '{{}}', '{{}}')", self._path(name))
        return StoredTable({}, {}, frozenset(), None)

    def _add_columns(self, table: ServedTable, stored: StoredTable) -> list[str]:
        """Return the names of all columns that Kiosko has made.

        A column of the wrong type is renamed, as a view on it would stop any other change. `tidy` drops it if it can.
        """
        path, made = self._path(table.name), list(stored.columns)
        for name, kind in column_types(table).items():
            if stored.columns.get(name) == kind:
                continue
            if name in stored.columns:
                aside = next(aside for n in count(1) if (aside := f"_kiosko_old_{n}") not in made)
                self._run(f"alter table {path} rename column {quoted(name)} to {aside}")
                made.append(aside)
            else:
                made.append(name)
            self._run(f"alter table {path} add column {quoted(name)} {kind}")
        return made

    def try_to_empty(self, name: str, stored: StoredTable, partitions: Sequence[str]) -> bool:
        """Delete these partitions. False if someone's foreign key, index, trigger or lock leaves a trace of them."""
        try:
            self._run("savepoint emptying; set constraints all immediate")
            with self._dependents.past_row_security(self._path(name)):
                self._delete(name, stored, partitions)
                is_refreshed = not resample(self._run, self._path(name))
        except (psycopg2.DatabaseError, UndeletableError):
            if self._session.connection.closed:
                raise
            self._run("rollback to savepoint emptying")
            return False
        # A partition that is still in the statistics stays listed, with a version that no file has.
        left = json.dumps({} if is_refreshed else dict.fromkeys(partitions, ""))
        forget = f"update {self._state} set versions = (versions - %s::text[]) || %s where relation = %s::regclass"
        self._run(forget, list(partitions), left, self._path(name))
        return is_refreshed

    def _delete(self, name: str, stored: StoredTable, partitions: Sequence[str]) -> None:
        if partitions and (obstacle := self._dependents.obstacle(self._path(name))):
            raise UndeletableError(obstacle)
        rows, parameters = f"only {self._path(name)}", []
        if set(partitions) != stored.versions.keys():
            if not partitions:
                return
            rows, parameters = f"{rows} where {PARTITION_COLUMN} = any(%s)", [list(partitions)]
        try:
            self._run(f"delete from {rows}", *parameters)
        except errors.ForeignKeyViolation as error:
            raise UndeletableError(f"the foreign key {error.diag.constraint_name}") from None
        if self._dependents.may_keep_rows(self._path(name)) and self._run(f"select from {rows} limit 1", *parameters):
            raise UndeletableError("the trigger or rule that keeps them")

    def _copy(self, table: ServedTable, queries: Mapping[str, str]) -> int:
        names = ", ".join(map(quoted, column_types(table)))
        try:
            with csv_stream(table, queries) as rows:
                statement = f"copy {self._path(table.name)} ({names}) from stdin (format csv, encoding 'UTF8')"
                stream = cast(BinaryIO, _Stream(rows, self._session.advance))
                self._session.cursor.copy_expert(statement, stream, _COPY_BUFFER)
        except errors.CharacterNotInRepertoire:
            if place := find_nul_character(table, queries):
                raise KioskoError(
                    f"The column {place} has the character NUL, which PostgreSQL can't store. "
                    r"Quarantine such rows with pattern: '[^\x00]*' and kiosko run --rejudge."
                ) from None
            raise
        except psycopg2.IntegrityError as error:
            raise BrokenConstraintError(error) from None
        except psycopg2.DataError as error:
            raise KioskoError(self._why_refused(error, table)) from None
        return self._session.cursor.rowcount

    def _why_refused(self, error: psycopg2.DataError, table: ServedTable) -> str:
        """Someone's expression raises the same errors as a column's type, and the server's message quotes the value."""
        encoding = self._session.connection.info.parameter_status("server_encoding")
        if isinstance(error, errors.UntranslatableCharacter) and encoding != "UTF8":
            return "It has a character that the database's encoding lacks. Use a UTF8 database."
        nested = [name for name, kind in column_types(table).items() if kind == "json"]
        is_about_json = str(error.diag.source_function).startswith("json_")  # A message may be in any language.
        if nested and is_about_json and isinstance(error, errors.InvalidTextRepresentation):
            return (
                f"The column {' or '.join(nested)} has a value that isn't valid JSON, such as NaN or Infinity, "
                "which PostgreSQL can't store. Replace it in the model."
            )
        date = "a date before 4713 BC, or for " if isinstance(error, errors.DatetimeFieldOverflow) else ""
        return (
            f"PostgreSQL refuses one of its values, with error {error.pgcode}. "
            f"Look for {date}an index, constraint, trigger or generated column of yours that fails on it."
        )

    def _describe(self, table: ServedTable) -> None:
        path = self._path(table.name)
        texts = {f"column {path}.{quoted(column.name)}": column.description for column in table.columns}
        texts[f"table {path}"] = table.description
        texts = {it: text and text.replace("\0", "") for it, text in texts.items()}
        self._run("; ".join(f"comment on {it} is {self._session.bound('%s', text)}" for it, text in texts.items()))
