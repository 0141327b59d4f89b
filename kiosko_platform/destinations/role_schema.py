"""One role's schema in PostgreSQL. Every change to a table is one transaction of DELETE and COPY.

Readers then see the old rows or the new ones. TRUNCATE would show an empty table to an older snapshot, and swapping
tables would leave people's views on the old one. The schema's table `_kiosko_tables` lists the tables that Kiosko made
and the version of each partition in them, and changes in the same transaction as the rows.
"""

import json
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import count
from typing import Any, BinaryIO, cast

import psycopg2
from psycopg2 import errors
from psycopg2.extensions import connection as Connection

from kiosko_platform.contracts.access.destinations import group_of
from kiosko_platform.contracts.project import STATUS_TABLE
from kiosko_platform.contracts.sql.dialect import quoted
from kiosko_platform.destinations.csv_rows import (
    PARTITION_COLUMN,
    check_columns,
    column_types,
    csv_stream,
    find_nul_character,
)
from kiosko_platform.destinations.dependents import Dependents
from kiosko_platform.destinations.grants import Grants, Kind
from kiosko_platform.destinations.statistics import resample
from kiosko_platform.destinations.stored_table import StoredTable, comments_of
from kiosko_platform.destinations.tables import Sent, ServedTable
from kiosko_platform.destinations.targets import Target
from kiosko_platform.errors import KioskoError
from kiosko_platform.sources.database.postgres_connection import connect, watched
from kiosko_platform.sources.database.url import DatabaseUrl

# Changing a table's columns waits for its readers, and new readers queue behind it. So it doesn't wait long.
LOCK_TIMEOUT = "10s"
_COPY_BUFFER = 1 << 16
_TOO_MANY_COLUMNS = "PostgreSQL counts dropped and retyped columns in its 1,600. Drop the table, and it is sent again."
_NAME_IS_TAKEN = (
    "Its name is taken by an object that Kiosko didn't make. Rename or drop that. "
    "If it is a restored copy of the table, drop it, as no mask or erasure reaches it."
)


class _UndeletableError(KioskoError):
    def __init__(self, obstacle: str) -> None:
        super().__init__(f"Kiosko replaces rows by deleting them, so drop {obstacle}.")


class _BrokenConstraintError(KioskoError):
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


@contextmanager
def open_schema(url: DatabaseUrl, target: Target, project_id: str, timeout_seconds: int) -> Iterator["RoleSchema"]:
    """Any error of the database's is raised as a KioskoError, with no password and no value."""
    silent = f"PostgreSQL did not answer within {timeout_seconds} s. Check the server, or raise timeout_seconds."
    with connect(url, timeout_seconds) as connection:
        schema = RoleSchema(connection, target, project_id)
        with watched(connection, timeout_seconds, silent, lambda: schema.progress):
            try:
                yield schema
            except errors.LockNotAvailable:
                raise KioskoError(f"Another session held a lock on it for over {LOCK_TIMEOUT}. Run again.") from None


class RoleSchema:
    def __init__(self, connection: Connection, target: Target, project_id: str) -> None:
        self._connection, self._cursor = connection, connection.cursor()
        self._session = 0
        self.role, self._schema = target.role, quoted(target.role)
        self._grants, self._dependents = Grants(self._run, group_of(target.role)), Dependents(self._run)
        self._state = f"{self._schema}._kiosko_tables"
        self._unlist_dropped = f"""delete from {self._state} list where not exists (select from pg_class
            where oid = relation and relnamespace = (select relnamespace from pg_class where oid = list.tableoid))"""
        self._project_mark = f"Made by Kiosko for the project {project_id}, through $"
        self._mark = self._project_mark + target.url_env
        self.progress = 0
        """Counts statements and reads, so that a slow server can be told from one that has stopped answering."""

    def _advance(self) -> None:
        self.progress += 1

    def _run(self, sql: str, *parameters: object) -> list[Any]:
        self._advance()
        self._cursor.execute(sql, parameters or None)
        return self._cursor.fetchall() if self._cursor.description is not None else []

    def _path(self, table: str) -> str:
        return f"{self._schema}.{quoted(table)}"

    @contextmanager
    def _transaction(self, exclusive: bool = True) -> Iterator[None]:
        try:
            self._run("set transaction isolation level read committed")
            self._run(f"set local search_path = pg_catalog; set local lock_timeout = '{LOCK_TIMEOUT}'")
            # Types are compared by their names. Behind a pooler, only the server knows the session's number.
            [(self._session,)] = self._run("set local quote_all_identifiers = off; select pg_backend_pid()")
            if exclusive:  # Two loads at once would double the rows.
                self._run(f"lock table {self._state} in exclusive mode")
            yield
        except BaseException:
            with suppress(psycopg2.Error):  # On a lost connection, its error would hide the cause.
                self._connection.rollback()
            raise
        self._connection.commit()

    def _comment(self) -> str | None:
        """Return the schema's comment, which says who made it. None if there is no such schema."""
        sql = "select coalesce(obj_description(oid, 'pg_namespace'), '') from pg_namespace where nspname = %s"
        found = self._run(sql, self.role)
        for name in () if found else self._grants.schemas_of_the_group(self._project_mark):
            raise KioskoError(
                f"The schema {self.role} was renamed to {name}, where no mask or erasure reaches it. "
                "Rename it back, or drop it."
            )
        has_list = "select from pg_class where relnamespace = %s::regnamespace and relname = '_kiosko_tables'"
        if found == [("",)] and self._run(has_list, self._schema):
            raise KioskoError(
                f"The schema {self.role} has lost its comment, as in a restore with --no-comments. "
                f"If it is this project's, run: comment on schema {self._schema} is '{self._mark}'"
            )
        return found[0][0] if found else None

    def read(self) -> dict[str, StoredTable] | None:
        """Return the tables, or None unless this project made the schema and last wrote it through this variable."""
        with self._transaction(exclusive=False):
            return self._tables() if self._comment() == self._mark and self._has_state() else None

    def _has_state(self) -> bool:
        """False if someone has dropped all of the schema's tables. With only some gone, Kiosko can't tell its own."""
        sql = """select relname, pg_has_role(relowner, 'USAGE') from pg_class
                 where relnamespace = %s::regnamespace and relkind = 'r'"""
        names = dict(self._run(sql, self._schema))
        # Where the list can't be read, any table may be on it.
        self._grants.require_owner(self._schema, () if names.get("_kiosko_tables", True) else names)
        if names and "_kiosko_tables" not in names:
            raise KioskoError(
                f"{self.role}._kiosko_tables, Kiosko's list of its tables, was dropped. "
                "Drop the schema's other tables too, and Kiosko sends its own again."
            )
        if names and self._dependents.has_row_security(self._state):  # The list would seem empty.
            raise KioskoError(
                f"Kiosko can't read its list of tables. Run: alter table {self._state} no force row level security"
            )
        if STATUS_TABLE in names and not self._run(f"select from {self._state} limit 1"):
            raise KioskoError(
                f"{self.role}._kiosko_tables, Kiosko's list of its tables, is empty, as after a partial restore. "
                "Drop the schema's tables, and Kiosko sends its own again."
            )
        return bool(names)

    def _tables(self) -> dict[str, StoredTable]:
        # Tables are known by their OID, so one that somebody else made under the same name isn't taken for ours.
        found = self._run(
            f"""select relname, versions, exposure, comments, (
                    select json_object_agg(attname, format_type(atttypid, atttypmod)) from pg_attribute
                    where attrelid = relation and attname = any(columns) and not attisdropped)
                from {self._state} join pg_class on pg_class.oid = relation where relnamespace = %s::regnamespace""",
            self._schema,
        )
        return {
            name: StoredTable.listed(columns or {}, versions, exposure, comments)
            for name, versions, exposure, comments, columns in found
        }

    def unlisted_tables(self) -> set[str]:
        """Others' tables in the schema. One of Kiosko's that is restored by itself is among them, as its OID is new."""
        sql = "select relname from pg_class where relnamespace = to_regnamespace(%s) and relkind in ('r', 'p')"
        own = self.read() or {}
        with self._transaction(exclusive=False):
            return {name for (name,) in self._run(sql, self._schema)} - own.keys()

    def materialized_views(self, tables: Collection[str]) -> list[str]:
        """Return the materialized views that people have built on these tables, directly or through other views."""
        with self._transaction(exclusive=False):
            return self._dependents.materialized_views([self._path(table) for table in tables])

    def prepare(self) -> str | None:
        """Create the schema and its group if need be, and let only that group in.

        Returns the variable that the schema was last written through, if that was another.
        """
        with self._transaction(exclusive=False):
            comment = self._comment()
            if comment is not None and not comment.startswith(self._project_mark):
                raise KioskoError(
                    f"The schema {self.role} exists, and this project didn't make it. "
                    "Rename the role, use another database, or drop the schema if nobody needs it."
                )
            self._grants.create_group()
            if comment is None:
                self._run(f"create schema {self._schema}")
            if not self._has_state():
                self._run(
                    f"""create table {self._state} (relation regclass primary key, columns text[] not null,
                        versions jsonb not null, exposure text[] not null, comments text)"""
                )
            if comment != self._mark:
                self._run(f"comment on schema {self._schema} is %s", self._mark)
            self._run(self._unlist_dropped)
            for each in self._privileges():
                self._grants.restrict(*each)
        return comment.removeprefix(self._project_mark) if comment and comment != self._mark else None

    def is_restricted(self) -> bool:
        """Whether the group may read the schema's tables, and nobody may do more."""
        with self._transaction(exclusive=False):
            return all(self._grants.has_only(*each) for each in self._privileges())

    def require_restricted(self) -> None:
        with self._transaction(exclusive=False):
            for kind, name, _ in self._privileges():
                self._grants.require_no_other_grantor(kind, name)

    def _privileges(self) -> Iterator[tuple[Kind, str, str | None]]:
        """The one that the group is to have on each object, if any."""
        self._grants.require_owner(self._schema, tables := self._tables())
        yield "schema", self._schema, "USAGE"
        yield "table", self._state, None
        for name, stored in tables.items():
            yield "table", self._path(name), None if stored.is_withdrawn else "SELECT"

    def send(self, table: ServedTable) -> Sent:
        """Make the table equal the served one. If that fails it stays as it was, unless that would show too much."""
        try:
            check_columns(table)
            with self._transaction():
                return self._replace(table)
        except Exception as error:
            with suppress(psycopg2.Error):
                self.delete_forbidden(table)
            if isinstance(error, errors.TooManyColumns):
                raise KioskoError(_TOO_MANY_COLUMNS) from None
            if isinstance(error, errors.ForeignKeyViolation) and not self._is_about(error, table.name):
                raise _UndeletableError(f"the foreign key {error.diag.constraint_name}") from None
            if isinstance(error, psycopg2.IntegrityError):
                raise _BrokenConstraintError(error) from None  # A deferred one is checked after the COPY.
            raise

    def _is_about(self, error: psycopg2.Error, table: str) -> bool:
        return (error.diag.schema_name, error.diag.table_name) == (self.role, table)

    def _replace(self, table: ServedTable) -> Sent:
        path, stored = self._path(table.name), self._tables().get(table.name)
        stored = stored or self._create(table.name)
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

    def _try_to_empty(self, name: str, stored: StoredTable, partitions: Sequence[str]) -> bool:
        """Delete these partitions. False if someone's foreign key, index, trigger or lock leaves a trace of them."""
        try:
            self._run("savepoint emptying; set constraints all immediate")
            with self._dependents.past_row_security(self._path(name)):
                self._delete(name, stored, partitions)
                is_refreshed = not resample(self._run, self._path(name))
        except (psycopg2.DatabaseError, _UndeletableError):
            if self._connection.closed:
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
            raise _UndeletableError(obstacle)
        rows, parameters = f"only {self._path(name)}", []
        if set(partitions) != stored.versions.keys():
            if not partitions:
                return
            rows, parameters = f"{rows} where {PARTITION_COLUMN} = any(%s)", [list(partitions)]
        try:
            self._run(f"delete from {rows}", *parameters)
        except errors.ForeignKeyViolation as error:
            raise _UndeletableError(f"the foreign key {error.diag.constraint_name}") from None
        if self._dependents.may_keep_rows(self._path(name)) and self._run(f"select from {rows} limit 1", *parameters):
            raise _UndeletableError("the trigger or rule that keeps them")

    def _copy(self, table: ServedTable, queries: Mapping[str, str]) -> int:
        names = ", ".join(map(quoted, column_types(table)))
        try:
            with csv_stream(table, queries) as rows:
                statement = f"copy {self._path(table.name)} ({names}) from stdin (format csv, encoding 'UTF8')"
                self._cursor.copy_expert(statement, cast(BinaryIO, _Stream(rows, self._advance)), _COPY_BUFFER)
        except errors.CharacterNotInRepertoire:
            if place := find_nul_character(table, queries):
                raise KioskoError(
                    f"The column {place} has the character NUL, which PostgreSQL can't store. "
                    r"Quarantine such rows with pattern: '[^\x00]*' and kiosko run --rejudge."
                ) from None
            raise
        except psycopg2.IntegrityError as error:
            raise _BrokenConstraintError(error) from None
        except psycopg2.DataError as error:
            raise KioskoError(self._why_refused(error, table)) from None
        return self._cursor.rowcount

    def _why_refused(self, error: psycopg2.DataError, table: ServedTable) -> str:
        """Someone's expression raises the same errors as a column's type, and the server's message quotes the value."""
        encoding = self._connection.info.parameter_status("server_encoding")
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
        quote = self._cursor.mogrify
        self._run("; ".join(f"comment on {it} is {quote('%s', [text]).decode()}" for it, text in texts.items()))

    @property
    def is_lost(self) -> bool:
        return bool(self._connection.closed)

    def take_over(self, lost: "RoleSchema") -> None:
        """A session whose connection was cut goes on with its statement, and keeps its locks."""
        sql = """select pg_terminate_backend(pid) from pg_locks
                 where pid = %s and pid <> pg_backend_pid() and relation = %s"""
        with self._transaction(exclusive=False):
            [(state,)] = self._run("select to_regclass(%s)::oid", self._state)
            self._run(f"set local role none; {sql}", lost._session, state)  # Only the login may end its sessions.

    def delete_forbidden(self, table: ServedTable) -> None:
        """Delete what the role may no longer see: rows that were less protected than now, or may have been erased."""
        with self._transaction():
            if not (stored := self._tables().get(table.name)):
                return
            outdated = stored.outdated(table)[0] if table.is_purging else []
            if stored.exposure <= table.exposure and (not outdated or self._try_to_empty(table.name, stored, outdated)):
                return
        self.withdraw(table.name)

    def withdraw(self, name: str) -> None:
        """Close the table to the group, and empty it unless a foreign key keeps its rows. No view can hold that up."""
        with self._transaction():
            if name in self._tables():
                self._grants.restrict("table", self._path(name), None)
                self._run(f"update {self._state} set comments = null where relation = %s::regclass", self._path(name))
        with self._transaction():  # This may take long, and be ended.
            if (stored := self._tables().get(name)) and stored.is_withdrawn and stored.versions:
                self._try_to_empty(name, stored, list(stored.versions))

    def tidy(self, served: Mapping[str, ServedTable]) -> list[str]:
        """Drop the tables and columns that were emptied. Return what keeps any of them from going."""
        obstacles = []
        for name, stored in (self.read() or {}).items():
            if name not in served:
                obstacles += self._try_to_drop(self._path(name), None)
            elif stored.has_columns_of(served[name]):
                for column in stored.unused_columns(served[name]):
                    obstacles += self._try_to_drop(self._path(name), column)
        return obstacles

    def _try_to_drop(self, path: str, column: str | None) -> list[str]:
        with self._transaction(exclusive=False):
            readers = self._dependents.readers(path, column)
        # In a restored database, an OID that was left on the list could be another table's.
        drop = f"drop table {path}; {self._unlist_dropped}"
        if column:  # Someone may add a column of that name, which isn't Kiosko's.
            unlist = "set columns = array_remove(columns, %s) where relation = %s::regclass"
            unlist = self._cursor.mogrify(unlist, [column, path]).decode()
            drop = f"alter table {path} drop column {quoted(column)}; update {self._state} {unlist}"
        return readers or self._try_to(drop)

    def drop(self) -> None:
        """Drop the schema once Kiosko's tables are gone, unless others have put objects in it. The group stays."""
        if self.read() is not None:
            self._try_to(f"drop table {self._state}; drop schema {self._schema}")

    def _try_to(self, drop: str) -> list[str]:
        try:
            with self._transaction():
                self._run(f"set local lock_timeout = '1s'; {drop}")
        except errors.DependentObjectsStillExist as error:
            return (error.diag.message_detail or "").splitlines()
        except errors.LockNotAvailable:
            pass  # A query is reading it. It is empty, and a later run drops it.
        return []
