"""Dagster's SQLite event log, with its connections kept. Dagster itself makes a new engine for each statement."""

import sqlite3
from collections.abc import Mapping
from contextlib import AbstractContextManager, closing
from functools import partial
from pathlib import Path
from threading import RLock
from typing import Any, Self

import sqlalchemy
from dagster._core.storage.event_log import SqliteEventLogStorage

_INDEX = "index"
_SCHEMA = "select name, sql from sqlite_master where sql not null and name not glob 'sqlite_*' order by rowid"


class PooledEventLog(SqliteEventLogStorage):
    """It stores the same files as its parent, so the UI and the daemon read them as they are."""

    def __init__(self, base_dir: str, inst_data: Any = None) -> None:
        self._engines: dict[str, sqlalchemy.Engine] = {}
        self._engines_lock = RLock()
        self._known_tables: set[str] = set()
        self._known_columns: set[str] = set()
        super().__init__(base_dir, inst_data)

    @classmethod
    def from_config_value(cls, inst_data: Any, config_value: Mapping[str, Any]) -> Self:
        return cls(inst_data=inst_data, **config_value)

    def run_connection(self, run_id: str | None = None) -> AbstractContextManager[sqlalchemy.Connection]:
        return self._pooled(run_id or "", partial(super().run_connection, run_id))

    def index_connection(self) -> AbstractContextManager[sqlalchemy.Connection]:
        return self._pooled(_INDEX, super().index_connection)

    def has_table(self, table_name: str) -> bool:
        """Dagster asks before it stores each check result. No table is ever dropped."""
        if table_name not in self._known_tables and super().has_table(table_name):
            self._known_tables.add(table_name)
        return table_name in self._known_tables

    def _has_asset_key_col_on_connection(self, conn: sqlalchemy.Connection, column_name: str) -> bool:
        """Dagster asks before it stores or reads each materialization."""
        if column_name not in self._known_columns and super()._has_asset_key_col_on_connection(conn, column_name):
            self._known_columns.add(column_name)
        return column_name in self._known_columns

    def _initdb(self, engine: sqlalchemy.Engine, for_index_shard: bool = False) -> None:
        """Each run has a file of its own. Dagster would load all its migrations just to note the last one's name."""
        path = Path(engine.url.database or "")
        if for_index_shard or not _set_up_like(Path(self.path_for_shard(_INDEX)), path):
            super()._initdb(engine, for_index_shard)

    def _pooled(self, shard: str, first_connection: Any) -> AbstractContextManager[sqlalchemy.Connection]:
        with self._engines_lock:
            if shard not in self._engines:
                with first_connection():  # The parent creates the tables.
                    pass
                for finished in [each for each in self._engines if each not in (_INDEX, "")]:
                    self._engines.pop(finished).dispose()
                engine = sqlalchemy.create_engine(self.conn_string_for_shard(shard), connect_args={"timeout": 60})
                sqlalchemy.event.listen(engine, "connect", _sync_at_checkpoints)
                self._engines[shard] = engine
            return self._engines[shard].begin()

    def dispose(self) -> None:
        super().dispose()
        while self._engines:
            self._engines.popitem()[1].dispose()


def _set_up_like(index: Path, path: Path) -> bool:
    """Give a new file the index's tables, empty, and its migration. False where that is left to Dagster."""
    with closing(sqlite3.connect(index, timeout=60)) as source:
        schema = dict(source.execute(_SCHEMA))
        revision = "alembic_version" in schema and source.execute("select * from alembic_version").fetchone()
    if not revision or path.exists():
        return bool(revision) and path == index
    with closing(sqlite3.connect(path, timeout=60, isolation_level=None)) as new:
        new.execute("pragma journal_mode = wal")
        new.execute("begin immediate")
        if not new.execute("select 1 from sqlite_master").fetchone():  # The UI may have got there first.
            for statement in schema.values():
                new.execute(statement)
            new.execute("insert into alembic_version values (?)", revision)
        new.execute("commit")
    return True


def _sync_at_checkpoints(connection: Any, _record: object) -> None:
    """A power cut may lose the last events, but can't damage the file. Kiosko's own record doesn't depend on them."""
    connection.execute("pragma synchronous = normal")
