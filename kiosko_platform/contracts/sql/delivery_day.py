"""`_day` in a model: a column that each daily dataset has only for queries that name it, and that `*` leaves out."""

from collections.abc import Collection
from dataclasses import replace
from itertools import permutations

import sqlglot
from sqlglot import exp
from sqlglot.optimizer.scope import Scope, traverse_scope

from kiosko_platform.contracts.sql.lineage import WHOLE_TABLE, ColumnRef, Trace
from kiosko_platform.contracts.sql.parsing import folded
from kiosko_platform.contracts.sql.plan import ColumnFlow, Plan
from kiosko_platform.contracts.write_modes import DAY
from kiosko_platform.errors import KioskoError


def names_day(query: exp.Expr) -> bool:
    return any(folded(name.name) == DAY for name in query.find_all(exp.Identifier))


def hide_from_stars(query: exp.Expr, datasets: Collection[str]) -> bool:
    """Add `EXCLUDE (_day)` to each `*` over one of the datasets. Returns whether there was one."""
    names, found = set(map(folded, datasets)), False
    for scope in traverse_scope(query):
        if not isinstance(select := scope.expression, exp.Select):
            continue
        tables = [table for _, table in scope.selected_sources.values() if isinstance(table, exp.Table)]
        aliases = [table.alias_or_name for table in tables if folded(table.name) in names]
        joins = select.args.get("joins") or []
        if len(aliases) > 1 and any(join.method == "NATURAL" for join in joins):
            raise KioskoError(f"a NATURAL JOIN would match on {DAY} too. Name its columns with USING.")
        for item in select.expressions:
            star, owner = (item.this, folded(item.table)) if isinstance(item, exp.Column) else (item, None)
            own = [alias for alias in aliases if owner in (None, folded(alias))]
            if isinstance(star, exp.Star) and own:
                hidden = [exp.column(DAY, table=None if owner else exp.to_identifier(each, True)) for each in own]
                star.set("except_", [*(star.args.get("except_") or ()), *hidden])
                found = True
    return found


def sql_with_day_hidden(sql: str, datasets: Collection[str]) -> str:
    """The query as it was typed, unless it has such a `*`."""
    query = sqlglot.parse_one(sql, read="duckdb")
    return query.sql("duckdb") if hide_from_stars(query, datasets) else sql


def read_from(root: Scope, datasets: Collection[str]) -> frozenset[str]:
    """The datasets whose `_day` a qualified query reads."""
    by_folded = {folded(name): name for name in datasets}
    scopes = traverse_scope(root.expression)
    sources = (scope.sources.get(column.table) for scope in scopes for column in scope.columns if column.name == DAY)
    return frozenset(by_folded[each.name] for each in sources if isinstance(each, exp.Table) and each.name in by_folded)


def refuse_joining_months_to_days(root: Scope, monthly: Collection[str], daily: Collection[str]) -> None:
    """A daily model sees one day of each. A UNION may have both, as each of its sides gives its own days."""
    reached: dict[Scope, set[str]] = {}
    for scope in traverse_scope(root.expression):  # Each comes after those that it reads.
        sources = [source for _, source in scope.selected_sources.values()]
        parts = [
            reached.get(part, set()) if isinstance(part, Scope) else {part.name}
            for part in (*sources, *scope.subquery_scopes, *scope.set_operation_scopes)
        ]
        reached[scope] = set().union(*parts)
        for one, other in () if isinstance(scope.expression, exp.Union) else permutations(parts, 2):
            months = [name for name in monthly if folded(name) in one]
            if months and (days := [name for name in daily if folded(name) in other]):
                raise KioskoError(
                    f"{min(months)} has rows only on a month's first day, so the other days of {min(days)} would see "
                    f"none. Remove daily, or read {min(months)} through a model that isn't daily and has its {DAY}."
                )


def without_day(traced: Trace, plan: Plan, datasets: Collection[str]) -> tuple[Trace, Plan]:
    """`_day` is no delivered value, so it needs no protection. Its lineage is the dataset's rows as a whole."""
    days = {ColumnRef(name, DAY): ColumnRef(name, WHOLE_TABLE) for name in datasets}
    columns = [
        replace(each, sources=frozenset(days.get(ref, ref) for ref in each.sources), copied=False)
        if each.sources & days.keys()
        else each
        for each in traced.columns
    ]

    def cleared(flow: ColumnFlow) -> ColumnFlow:
        disclosures = [each for each in flow.disclosures if each.about not in days]
        disclosures = [each._replace(equal_to=None) if each.equal_to in days else each for each in disclosures]
        return replace(flow, sources=flow.sources.difference(days), disclosures=frozenset(disclosures))

    return Trace(columns, traced.root), Plan(list(map(cleared, plan.columns)), cleared(plan.rows))
