"""A connection to a destination, and the settings of its transactions."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import psycopg2
from psycopg2.extensions import connection as Connection

# Changing a table's columns waits for its readers, and new readers queue behind it. So it doesn't wait long.
LOCK_TIMEOUT = "10s"


class Session:
    def __init__(self, connection: Connection) -> None:
        self.connection, self.cursor = connection, connection.cursor()
        self.pid = 0
        self.progress = 0
        """Counts statements and reads, so that a slow server can be told from one that has stopped answering."""

    def advance(self) -> None:
        self.progress += 1

    def run(self, sql: str, *parameters: object) -> list[Any]:
        self.advance()
        self.cursor.execute(sql, parameters or None)
        return self.cursor.fetchall() if self.cursor.description is not None else []

    def bound(self, sql: str, *parameters: object) -> str:
        """The SQL with its parameters filled in, to be joined with names that may hold a %."""
        return self.cursor.mogrify(sql, parameters).decode()

    @contextmanager
    def transaction(self, locking: str | None = None) -> Iterator[None]:
        try:
            self.run("set transaction isolation level read committed")
            self.run(f"set local search_path = pg_catalog; set local lock_timeout = '{LOCK_TIMEOUT}'")
            # Types are compared by their names. Behind a pooler, only the server knows the session's number.
            [(self.pid,)] = self.run("set local quote_all_identifiers = off; select pg_backend_pid()")
            if locking:
                self.run(f"lock table {locking} in exclusive mode")
            yield
        except BaseException:
            with suppress(psycopg2.Error):  # On a lost connection, its error would hide the cause.
                self.connection.rollback()
            raise
        self.connection.commit()
