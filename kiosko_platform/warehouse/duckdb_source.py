"""A table in someone else's DuckDB file, as a contract's source."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import duckdb

from kiosko_platform.contracts.duckdb_sql import DUCKDB_OFFLINE, literal, quoted
from kiosko_platform.errors import KioskoError, UnreadableError


@contextmanager
def source_table(database: Path, table: str) -> Iterator[duckdb.DuckDBPyRelation]:
    """A table of a DuckDB file that is opened read-only."""
    if not database.is_file():
        raise UnreadableError("is missing: there is no such database. Restore it, or correct source.duckdb.")
    try:
        with duckdb.connect(config=DUCKDB_OFFLINE) as connection:
            connection.execute(f"set TimeZone = 'UTC'; attach {literal(database)} as source (read_only); use source")
            yield connection.sql(f"from {'.'.join(map(quoted, table.split('.')))}")
    except duckdb.CatalogException:
        raise UnreadableError(
            "is missing: the database has no such table. Restore it, or correct source.table."
        ) from None
    except duckdb.Error as error:
        if "Could not set lock" in str(error):
            raise KioskoError(f"{database.name} is open for writing elsewhere. Run again once it is closed.") from None
        raise UnreadableError(f"can't be read ({type(error).__name__}). Check that it is a DuckDB file.") from None


def export_table(database: Path, table: str, folder: Path) -> Path:
    with source_table(database, table) as rows:
        # DuckDB would write its widest integers as floats, and ids as bytes.
        odd = ("HUGEINT", "UHUGEINT", "UUID", "INTERVAL", "JSON")
        names = zip(map(quoted, rows.columns), map(str, rows.types), strict=True)
        rows = rows.project(", ".join(f"{name}{'::varchar' * (kind in odd)} as {name}" for name, kind in names))
        rows.write_parquet(str(folder / "table.parquet"))
    return folder / "table.parquet"
