"""A table, whether a contract or a model declares it: its columns, and where each comes from."""

import re
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from datetime import date
from functools import cached_property

import duckdb
from sqlglot import ErrorLevel, exp
from sqlglot.optimizer.scope import Scope

from kiosko_platform.contracts.contract import Contract
from kiosko_platform.contracts.declared import digest
from kiosko_platform.contracts.model import Model
from kiosko_platform.contracts.sql.delivery_day import (
    hide_from_stars,
    names_day,
    read_from,
    refuse_joining_months_to_days,
    sql_with_day_hidden,
    without_day,
)
from kiosko_platform.contracts.sql.dialect import quoted
from kiosko_platform.contracts.sql.lineage import WHOLE_TABLE, ColumnLineage, ColumnRef, trace
from kiosko_platform.contracts.sql.parsing import bound_query, folded, parse_query, reads_clock, untraceable
from kiosko_platform.contracts.sql.plan import ColumnFlow, Disclosure, plan_of
from kiosko_platform.contracts.write_modes import DAY, VALID_FROM, VALID_TO, history_model, history_name
from kiosko_platform.errors import KioskoError

_TYPE_NAMES = {
    "VARCHAR": "string",
    "DOUBLE": "float",
    "FLOAT": "float",
    "TIMESTAMP WITH TIME ZONE": "timestamp",
    **dict.fromkeys(("TINYINT", "SMALLINT", "INTEGER", "BIGINT", "UBIGINT", "UINTEGER"), "integer"),
}
# Parquet has no such types. DuckDB would write the widest integers as floats, and round them.
_STORED_AS = {"hugeint": "BIGINT", "uhugeint": "BIGINT"}
_AS_TEXT = ("uuid", "enum", "json", "interval", "bit", "bignum", "union", "variant", '"null"')
_STORED_AS |= dict.fromkeys(_AS_TEXT, "VARCHAR")
# Bytes in a list or a struct could be neither masked nor searched for identifiers.
_NESTED_BYTES = re.compile(r"\b(?:BLOB|VARIANT)(?=[\[,)])")


@dataclass(frozen=True)
class TableColumn:
    name: str
    type: str
    sql_type: str
    description: str | None
    sources: tuple[ColumnRef, ...]
    copied: bool
    transformation: str
    origin: str
    """Names the column's type and whole ancestry. A stored column of another origin may need other protection."""
    disclosures: frozenset[Disclosure] = frozenset()
    """What its table's filters, joins and sorts reveal about other tables' columns."""
    value_disclosures: frozenset[Disclosure] = frozenset()
    """What its own values reveal about its sources. `count(distinct customer_id)` reveals nothing."""


@dataclass(frozen=True, eq=False)
class Table:
    name: str
    path: str
    declared: Contract | Model
    columns: dict[str, TableColumn]
    inputs: tuple[str, ...]
    """The tables that a model reads, or that a contract refers to."""
    timezone: str
    query: Scope | None = None
    """A model's, with every name qualified."""
    filters: frozenset[ColumnRef] = frozenset()
    """The columns that decide which rows a model has: those in filters, joins, groups and orderings."""
    rows_origin: str = ""
    """Names how the rows were chosen, in the model and in those that it reads."""
    reads_clock: bool = False
    whole: bool = False
    """Its data comes by day, but a day may change any row. So it is one partition, and so are its daily models."""
    history_of: str | None = None
    sql: str = ""
    """What DuckDB runs for a model."""
    day_inputs: frozenset[str] = frozenset()
    """The inputs to which `sql` needs `_day` added."""
    reads_day_of: frozenset[str] = frozenset()
    """Those of them whose `_day` it reads."""
    check_inputs: tuple[str, ...] = ()
    """The other tables that its checks read."""
    monthly: bool = False
    """Its daily partitions are only the first days of months."""

    @property
    def upstream(self) -> tuple[str, ...]:
        """The tables that must be up to date before this one."""
        return tuple(dict.fromkeys((*self.inputs, *self.check_inputs)))

    @property
    def daily(self) -> bool:
        """Whether it has a partition for each day."""
        return self.declared.daily and not self.whole

    def has_step_on(self, day: date | None) -> bool:
        """A merged or replaced dataset is validated by day, and its table is built for none."""
        return self.daily == bool(day) or bool(self.contract and self.contract.combined)

    @property
    def contract(self) -> Contract | None:
        return self.declared if isinstance(self.declared, Contract) else None

    @property
    def disclosures(self) -> frozenset[Disclosure]:
        return next(iter(self.columns.values())).disclosures

    @cached_property
    def origins(self) -> dict[str, str]:
        return {name: column.origin for name, column in self.columns.items()}

    @cached_property
    def code_version(self) -> str:
        if isinstance(self.declared, Contract):
            return self.declared.rules_version
        version = digest(self.declared.query, self.daily, self.timezone, self.origins)
        checks = [check.model_dump_json(exclude={"description"}) for check in self.declared.checks]
        return digest(version, self.declared.primary_key, checks) if self.declared.named_checks else version


def raw_name(dataset: str) -> str:
    return f"raw_{dataset}"


def quarantine_name(dataset: str) -> str:
    return f"{dataset}_quarantine"


def no_rows(columns: Iterable[TableColumn]) -> str:
    """A query with these columns and nothing in them."""
    return f"select {', '.join(f'null::{c.sql_type} as {quoted(c.name)}' for c in columns)} where false"


def dataset_table(contract: Contract, path: str) -> Table:
    columns = {
        column.name: TableColumn(
            column.name,
            column.type,
            column.sql_type,
            column.description,
            sources=(ColumnRef(raw_name(contract.dataset), column.name),),
            copied=True,
            transformation=f"read as {column.type}, and judged by the gate",
            origin=digest(contract.dataset, column.name, column.sql_type),
        )
        for column in contract.columns
    }
    inputs = tuple(dict.fromkeys(table for table, _ in contract.references))
    source, whole = contract.source, contract.combined
    return Table(
        contract.dataset, path, contract, columns, inputs, source.timezone, whole=whole, monthly=source.monthly
    )


def model_table(
    name: str, path: str, model: Model, query: exp.Query, inputs: Mapping[str, Table], binder: duckdb.DuckDBPyConnection
) -> Table:
    """Trace the model with sqlglot, type and plan it with DuckDB, and refuse it unless the two agree."""
    if model.daily and not any(table.daily or table.whole for table in inputs.values()):
        raise KioskoError("daily is true, but the query reads no daily table. Remove daily.")
    sql, dated = model.query, _day_inputs(model.query, query, inputs, binder)
    _declare(inputs, dated, binder)
    if dated:
        sql, query = sql_with_day_hidden(sql, dated), query.copy()
        hide_from_stars(query, dated)
    result = bound_query(sql, binder)
    names, types = result.columns, list(map(str, result.types))
    traced = trace(query, {t.name: [*t.columns, DAY] if t.name in dated else list(t.columns) for t in inputs.values()})
    traced, plan = without_day(traced, plan_of(sql, binder), dated)
    _declare({name: inputs[name] for name in dated}, (), binder)  # Checks use the binder too.
    daily = {table.name for table in inputs.values() if table.daily}
    monthly = {name for name in daily if inputs[name].monthly}
    if model.daily and monthly:
        refuse_joining_months_to_days(traced.root, monthly, daily - monthly)
    by_name = {column.name: column for column in traced.columns}
    if sorted(map(folded, names)) != sorted(by_name):
        raise KioskoError("a computed column has no name of its own. Name each one with AS.")
    descriptions = {column.name: column.description for column in model.columns}
    columns = {}
    if strangers := {ref.table for ref in plan.rows.sources} - inputs.keys():
        raise untraceable(f"this use of {min(strangers)}", "Give each CTE and alias a name of its own")
    rows = _rows_origin(query, plan.rows, inputs)
    disclosures = plan.rows.disclosures | {
        disclosure._replace(via=table.name) for table in inputs.values() for disclosure in table.disclosures
    }
    for column, sql_type, flow in zip(names, types, plan.columns, strict=True):
        _refuse_misreading(column, found := by_name[folded(column)], flow)
        is_json, sql_type = sql_type == "JSON", _stored_type(sql_type)
        sources = tuple(sorted(found.sources))
        parents = [inputs[ref.table].columns[ref.column] for ref in sources if ref.column != WHOLE_TABLE]
        # If DuckDB's plan doesn't say how a source is used, assume that the column shows its values.
        unplanned = {ref for ref in sources if ref.column != WHOLE_TABLE} - flow.sources - plan.rows.sources
        same = parents[0] if found.copied else None
        columns[column] = TableColumn(
            column,
            "json" if is_json or (same and same.type == "json") else _TYPE_NAMES.get(sql_type, _family(sql_type)),
            sql_type,
            descriptions.get(column) or (same.description if same else None),
            sources,
            found.copied,
            found.sql,
            origin=digest(found.sql, sql_type, rows, [parent.origin for parent in parents]),
            disclosures=disclosures,
            value_disclosures=flow.disclosures | set(map(Disclosure, unplanned)),
        )
    return Table(
        name,
        path,
        model,
        columns,
        tuple(inputs),
        _timezone_of(inputs.values()),
        traced.root,
        plan.rows.sources,
        rows,
        reads_clock(query),
        whole=model.daily and not any(table.daily for table in inputs.values()),
        sql=sql,
        day_inputs=dated,
        reads_day_of=read_from(traced.root, dated) if dated else dated,
        monthly=bool(monthly) and monthly == daily,
    )


def history_table(dataset: Table, binder: duckdb.DuckDBPyConnection) -> Table:
    assert dataset.contract
    name, model = history_name(dataset.name), history_model(dataset.contract)
    table = model_table(name, dataset.path, model, parse_query(model.query), {dataset.name: dataset}, binder)
    unit = f"its {dataset.contract.sequence_by or 'delivery day'}"
    how = {VALID_FROM: f"{unit}, when the version came", VALID_TO: f"{unit}, when the key's next version came"}
    columns = {
        key: replace(each, transformation=how.get(key, each.transformation)) for key, each in table.columns.items()
    }
    return replace(table, columns=columns, whole=True, history_of=dataset.name)


def _declare(inputs: Mapping[str, Table], dated: Collection[str], binder: duckdb.DuckDBPyConnection) -> None:
    """Give the binder each input as an empty table."""
    for table in inputs.values():
        columns = [f"{quoted(column.name)} {column.sql_type}" for column in table.columns.values()]
        day = f", {DAY} date" if table.name in dated else ""
        binder.execute(f"create or replace table {quoted(table.name)} ({', '.join(columns)}{day})")


def _day_inputs(
    sql: str, query: exp.Query, inputs: Mapping[str, Table], binder: duckdb.DuckDBPyConnection
) -> frozenset[str]:
    """The daily datasets among the inputs, if the query needs their `_day`. It may have one of its own instead."""
    if not names_day(query):
        return frozenset()
    _declare(inputs, (), binder)
    try:
        bound_query(sql, binder)
    except KioskoError:
        return frozenset(name for name, table in inputs.items() if table.contract and table.contract.daily)
    return frozenset()


def _timezone_of(inputs: Collection[Table]) -> str:
    """The zone that a model runs in: that of its daily inputs, or else of its snapshots. UTC if they disagree."""
    timed = [table for table in inputs if any(column.type == "timestamp" for column in table.columns.values())]
    zones = {
        table.timezone
        for table in [table for table in inputs if table.daily] or [t for t in inputs if t.whole] or timed or inputs
    }
    return zones.pop() if len(zones) == 1 else "UTC"


def _refuse_misreading(name: str, traced: ColumnLineage, flow: ColumnFlow) -> None:
    """sqlglot resolves some names otherwise than DuckDB, and takes some columns for keywords."""
    fix = "Write its columns as TABLE.COLUMN, give each CTE and alias a name of its own, and spell out each *"
    if missed := {disclosure.about for disclosure in flow.disclosures} - traced.sources:
        raise untraceable(f"{name}, which reads {min(missed)}", fix)
    if traced.copied and not (flow.whole and flow.sources):
        raise untraceable(name, fix)


def _rows_origin(query: exp.Query, rows: ColumnFlow, inputs: Mapping[str, Table]) -> str:
    """Stored rows that were chosen otherwise may mix tenants or tell a secret, though today's query doesn't."""
    rest = query.copy()
    if isinstance(rest, exp.Select):
        rest.set("expressions", [])
    return digest(
        rest.sql("duckdb", comments=False, unsupported_level=ErrorLevel.IGNORE),
        [inputs[ref.table].origins[ref.column] for ref in sorted(rows.sources)],
        sorted(set(map(_hashed_text, rows.disclosures))),
        [table.rows_origin for table in inputs.values()],
    )


def _hashed_text(disclosure: Disclosure) -> str:
    """Stored tables and approvals hold hashes of this text, so it is spelled out and doesn't follow class names."""
    about, equal_to = (
        ref and f"Ref(table={ref.table!r}, column={ref.column!r})" for ref in (disclosure.about, disclosure.equal_to)
    )
    return f"Clue(about={about}, equal_to={equal_to}, via={disclosure.via!r})"


def _stored_type(sql_type: str) -> str:
    return _STORED_AS.get(_family(sql_type)) or _NESTED_BYTES.sub("VARCHAR", sql_type)


def _family(sql_type: str) -> str:
    return "list" if sql_type.endswith("]") else sql_type.partition("(")[0].lower()
