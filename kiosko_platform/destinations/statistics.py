"""Readers can see sampled values in pg_stats, deleted ones included, until their table is analyzed again."""

from collections.abc import Callable
from typing import Any

import psycopg2

_THOROUGHLY = "set local default_statistics_target = 10000"
"""With this, ANALYZE finds one row among many pages."""


def resample(run: Callable[..., list[Any]], table: str) -> psycopg2.DatabaseError | None:
    """Analyze the table in the caller's transaction. An error is returned, so that it need undo no deletion."""
    if failure := _attempt(run, f"analyze {table}"):
        return failure
    if not run("select from pg_class where oid = %s::regclass and reltuples <= 0", table):
        return None
    # It met no row, and so has kept the old sample.
    if run(f"select from only {table} limit 1"):
        return _attempt(run, f"{_THOROUGHLY}; analyze {table}")
    # Someone's constraint or trigger may refuse this row. The manual says so.
    _attempt(run, f"{_THOROUGHLY}; insert into {table} default values; analyze {table}; delete from only {table}")
    return None


def _attempt(run: Callable[..., list[Any]], sql: str) -> psycopg2.DatabaseError | None:
    try:
        run(f"savepoint sample; {sql}")
    except psycopg2.DatabaseError as error:
        if not error.cursor or error.cursor.connection.closed:
            raise
        run("rollback to savepoint sample")
        return error
    return None
