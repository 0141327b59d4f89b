"""One role's schema in PostgreSQL: who made it, who may read it, and which of its tables are Kiosko's.

The schema's table `_kiosko_tables` lists the tables that Kiosko made and the version of each partition in them, and
changes in the same transaction as the rows.
"""

from collections.abc import Collection, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress

import psycopg2
from psycopg2 import errors

from kiosko_platform.contracts.access.destinations import group_of
from kiosko_platform.contracts.project import STATUS_TABLE
from kiosko_platform.contracts.sql.dialect import quoted
from kiosko_platform.destinations.csv_rows import check_columns
from kiosko_platform.destinations.dependents import Dependents
from kiosko_platform.destinations.grants import Grants, Kind
from kiosko_platform.destinations.session import LOCK_TIMEOUT, Session
from kiosko_platform.destinations.stored_table import StoredTable
from kiosko_platform.destinations.table_writer import BrokenConstraintError, TableWriter, UndeletableError
from kiosko_platform.destinations.tables import Sent, ServedTable
from kiosko_platform.destinations.targets import Target
from kiosko_platform.errors import KioskoError
from kiosko_platform.sources.database.postgres_connection import connect, watched
from kiosko_platform.sources.database.url import DatabaseUrl

_TOO_MANY_COLUMNS = "PostgreSQL counts dropped and retyped columns in its 1,600. Drop the table, and it is sent again."


@contextmanager
def open_schema(url: DatabaseUrl, target: Target, project_id: str, timeout_seconds: int) -> Iterator["RoleSchema"]:
    """Any error of the database's is raised as a KioskoError, with no password and no value."""
    silent = f"PostgreSQL did not answer within {timeout_seconds} s. Check the server, or raise timeout_seconds."
    with connect(url, timeout_seconds) as connection:
        session = Session(connection)
        with watched(connection, timeout_seconds, silent, lambda: session.progress):
            try:
                yield RoleSchema(session, target, project_id)
            except errors.LockNotAvailable:
                raise KioskoError(f"Another session held a lock on it for over {LOCK_TIMEOUT}. Run again.") from None


class RoleSchema:
    def __init__(self, session: Session, target: Target, project_id: str) -> None:
        self._session, self._run = session, session.run
        self.role, self._schema = target.role, quoted(target.role)
        self._grants, self._dependents = Grants(self._run, group_of(target.role)), Dependents(self._run)
        self._state = f"{self._schema}._kiosko_tables"
        self._writer = TableWriter(session, self._grants, self._path, self._state)
        self._unlist_dropped = f"""delete from {self._state} list where not exists (select from pg_class
            where oid = relation and relnamespace = (select relnamespace from pg_class where oid = list.tableoid))"""
        self._project_mark = f"Made by Kiosko for the project {project_id}, through $"
        self._mark = self._project_mark + target.url_env

    def _path(self, table: str) -> str:
        return f"{self._schema}.{quoted(table)}"

    def _changing(self) -> AbstractContextManager[None]:
        """Two loads at once would double the rows."""
        return self._session.transaction(locking=self._state)

    def _comment(self) -> str | None:
        """Return the schema's comment, which says who made it. None if there is no such schema."""
        sql = "select coalesce(obj_description(oid, 'pg_namespace'), '') from pg_namespace where nspname = %s"
        found = self._run(sql, self.role)
        if not found and (renamed := self._grants.schemas_of_the_group(self._project_mark)):
            raise KioskoError(
                f"The schema {self.role} was renamed to {renamed[0]}, where no mask or erasure reaches it. "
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
        with self._session.transaction():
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
        with self._session.transaction():
            return {name for (name,) in self._run(sql, self._schema)} - own.keys()

    def materialized_views(self, tables: Collection[str]) -> list[str]:
        """Return the materialized views that people have built on these tables, directly or through other views."""
        with self._session.transaction():
            return self._dependents.materialized_views([self._path(table) for table in tables])

    def prepare(self) -> str | None:
        """Create the schema and its group if need be, and let only that group in.

        Returns the variable that the schema was last written through, if that was another.
        """
        with self._session.transaction():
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
        with self._session.transaction():
            return all(self._grants.has_only(*each) for each in self._privileges())

    def require_restricted(self) -> None:
        with self._session.transaction():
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
            with self._changing():
                return self._writer.replace(table, self._tables().get(table.name))
        except Exception as error:
            with suppress(psycopg2.Error):
                self.delete_forbidden(table)
            if isinstance(error, errors.TooManyColumns):
                raise KioskoError(_TOO_MANY_COLUMNS) from None
            if isinstance(error, errors.ForeignKeyViolation) and not self._is_about(error, table.name):
                raise UndeletableError(f"the foreign key {error.diag.constraint_name}") from None
            if isinstance(error, psycopg2.IntegrityError):
                raise BrokenConstraintError(error) from None  # A deferred one is checked after the COPY.
            raise

    def _is_about(self, error: psycopg2.Error, table: str) -> bool:
        return (error.diag.schema_name, error.diag.table_name) == (self.role, table)

    @property
    def is_lost(self) -> bool:
        return bool(self._session.connection.closed)

    def take_over(self, lost: "RoleSchema") -> None:
        """A session whose connection was cut goes on with its statement, and keeps its locks."""
        sql = """select pg_terminate_backend(pid) from pg_locks
                 where pid = %s and pid <> pg_backend_pid() and relation = %s"""
        with self._session.transaction():
            [(state,)] = self._run("select to_regclass(%s)::oid", self._state)
            self._run(f"set local role none; {sql}", lost._session.pid, state)  # Only the login may end its sessions.

    def delete_forbidden(self, table: ServedTable) -> None:
        """Delete what the role may no longer see: rows that were less protected than now, or may have been erased."""
        with self._changing():
            if not (stored := self._tables().get(table.name)):
                return
            outdated = stored.outdated(table)[0] if table.is_purging else []
            is_as_protected = stored.exposure <= table.exposure
            if is_as_protected and (not outdated or self._writer.try_to_empty(table.name, stored, outdated)):
                return
        self.withdraw(table.name)

    def withdraw(self, name: str) -> None:
        """Close the table to the group, and empty it unless a foreign key keeps its rows. No view can hold that up."""
        with self._changing():
            if name in self._tables():
                self._grants.restrict("table", self._path(name), None)
                self._run(f"update {self._state} set comments = null where relation = %s::regclass", self._path(name))
        with self._changing():  # This may take long, and be ended.
            if (stored := self._tables().get(name)) and stored.is_withdrawn and stored.versions:
                self._writer.try_to_empty(name, stored, list(stored.versions))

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
        with self._session.transaction():
            readers = self._dependents.readers(path, column)
        # In a restored database, an OID that was left on the list could be another table's.
        drop = f"drop table {path}; {self._unlist_dropped}"
        if column:  # Someone may add a column of that name, which isn't Kiosko's.
            unlist = f"update {self._state} set columns = array_remove(columns, %s) where relation = %s::regclass"
            drop = f"alter table {path} drop column {quoted(column)}; {self._session.bound(unlist, column, path)}"
        return readers or self._try_to(drop)

    def drop(self) -> None:
        """Drop the schema once Kiosko's tables are gone, unless others have put objects in it. The group stays."""
        if self.read() is not None:
            self._try_to(f"drop table {self._state}; drop schema {self._schema}")

    def _try_to(self, drop: str) -> list[str]:
        try:
            with self._changing():
                self._run(f"set local lock_timeout = '1s'; {drop}")
        except errors.DependentObjectsStillExist as error:
            return (error.diag.message_detail or "").splitlines()
        except errors.LockNotAvailable:
            pass  # A query is reading it. It is empty, and a later run drops it.
        return []
