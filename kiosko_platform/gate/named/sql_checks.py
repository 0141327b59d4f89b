"""Run the `checks` of a contract or a model on Parquet files, with DuckDB."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from decimal import Decimal
from pathlib import Path

import duckdb
import polars as pl

from kiosko_platform.contracts.checks import SqlCheck
from kiosko_platform.contracts.sql.checks import TracedCheck, tables_checked, trace_check
from kiosko_platform.contracts.sql.dialect import DUCKDB_OFFLINE, quoted
from kiosko_platform.contracts.sql.lineage import ColumnRef
from kiosko_platform.contracts.sql.parsing import folded
from kiosko_platform.errors import KioskoError
from kiosko_platform.gate.inputs import ParquetTable
from kiosko_platform.gate.verdict import CheckResult, failed_status
from kiosko_platform.interrupts import interruptible
from kiosko_platform.storage.duckdb_views import confine, create_views


class NotEvaluatedError(KioskoError):
    """A check's query failed on the data."""


def not_evaluated(check: SqlCheck, why: str) -> CheckResult:
    return CheckResult(check=check.name, status=failed_status(check.severity), detail=why, evaluated=False)


@contextmanager
def sql_checks(
    tables: Mapping[str, ParquetTable], timezone: str, scratch: Path, columns: Sequence[str] | None = None
) -> Iterator["SqlChecks"]:
    """`columns` are those of a dataset, whose rows `failing_rows` picks out."""
    offline = {**DUCKDB_OFFLINE, "preserve_insertion_order": False}
    with duckdb.connect(config=offline) as connection, duckdb.connect(config={**offline, "threads": 1}) as binder:
        folders = {path.parent for table in tables.values() for path in table.files}
        confine(connection, [*folders, scratch], timezone, scratch / "spill")
        confine(binder, [], timezone, scratch / "spill")
        create_views(connection, {name: table.query for name, table in tables.items()})
        for name in tables:
            view = connection.sql(f"from {quoted(name)}")
            typed = (f"{quoted(column)} {kind}" for column, kind in zip(view.columns, view.types, strict=True))
            binder.execute(f"create table {quoted(name)} ({', '.join(typed)})")
        yield SqlChecks(connection, binder, set(map(folded, tables)), columns)


class SqlChecks:
    def __init__(
        self,
        connection: duckdb.DuckDBPyConnection,
        binder: duckdb.DuckDBPyConnection,
        tables: set[str],
        columns: Sequence[str] | None,
    ) -> None:
        self._connection, self._binder, self._tables, self._columns = connection, binder, tables, columns

    def absent_tables(self, check: SqlCheck) -> list[str]:
        return [table for table in tables_checked(check) if table not in self._tables]

    def metric(self, check: SqlCheck, may_show: Callable[[ColumnRef], bool]) -> CheckResult:
        is_shown = all(map(may_show, self._prepare(check).disclosed))
        try:
            rows = self.fetch("from __check limit 2")
        except NotEvaluatedError as error:
            return not_evaluated(check, str(error))
        value = Decimal(str(rows[0][0])) if len(rows) == 1 and rows[0][0] is not None else None
        if value is None or not value.is_finite():
            return not_evaluated(check, f"the query gives {'more than one row' if len(rows) > 1 else 'no value'}")
        is_low = check.minimum is not None and value < check.minimum
        is_high = check.maximum is not None and value > check.maximum
        figure = (
            f"{round(float(value), 6) or float(value):,.15g}"
            if is_shown
            else "a figure that is withheld, as it reads a protected column"
        )
        return CheckResult(
            check=check.name,
            status=failed_status(check.severity) if is_low or is_high else "PASS",
            detail=f"{figure}, expected {check.limits}" if check.limits else figure,
            figures={"value": float(value)} if is_shown else {},
        )

    def count_results(self, check: SqlCheck) -> int:
        self._prepare(check)
        return self.fetch("select count(*) from __check")[0][0]

    def failing_rows(self, check: SqlCheck, rows: str, identity: Sequence[str]) -> tuple[int, pl.DataFrame]:
        """How many results the check has, and the `identity` columns of those of the query `rows` that match one."""
        names = map(quoted, self._prepare(check).matched_on)
        same = " and ".join(f"own.{name} is not distinct from __results.{name}" for name in names)
        [(results,)] = self.fetch("create or replace temp table __results as from __check")
        picked = ", ".join(f"own.{quoted(name)}" for name in identity)
        condition = f"semi join __results on {same}" if results else "where false"
        self.fetch(f"create or replace temp table __matches as select {picked} from ({rows}) own {condition}")
        return results, pl.DataFrame(self._connection.sql("from __matches"))

    def fetch(self, statement: str) -> list[tuple]:
        try:
            with interruptible(self._connection.interrupt):
                return self._connection.execute(statement).fetchall()
        except duckdb.IOException as error:
            failure = KioskoError(
                f"A check failed on the disk: {str(error).rpartition(': ')[2]}. Fix that and run again."
            )
        except duckdb.Error as error:
            failure = NotEvaluatedError(
                f"the query failed with a {type(error).__name__}, whose message is withheld as it may quote values"
            )
        raise failure  # Raised out here, it doesn't carry DuckDB's message as its context.

    def _prepare(self, check: SqlCheck) -> TracedCheck:
        """Make the check's query the view `__check`. The binder's tables are empty, so its messages quote no value."""
        try:
            traced = trace_check(check, self._binder, self._columns)
        except KioskoError as error:
            raise KioskoError(f'check "{check.name}": {error}') from None
        self._connection.execute(f"create or replace view __check as {check.sql}")
        return traced
