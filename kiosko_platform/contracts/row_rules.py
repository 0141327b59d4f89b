"""A contract's SQL rules as Polars expressions. sqlglot is slow to import, so only contracts with rules load this."""

import polars as pl
from sqlglot import ErrorLevel, exp, parse_one

from kiosko_platform.contracts.contract import Contract

_CLOCKS = (exp.CurrentDate, exp.CurrentTimestamp, exp.CurrentTime, exp.Rand)


def _parsed(sql: str) -> exp.Expr:
    return parse_one(sql, read="postgres", error_level=ErrorLevel.IGNORE)


def reaches_beyond_its_row(sql: str) -> str | None:
    if _parsed(sql).find(exp.AggFunc, exp.Window, exp.Select):
        return "looks at other rows than its own. Use a model for sums and windows."
    if _parsed(sql).find(*_CLOCKS):
        return "would give another verdict on another day. Compare with a column or a fixed value."
    return None


def rule_expression(sql: str, contract: Contract) -> pl.Expr:
    """It sees times as the source's clocks show them, and a division by zero as a missing value."""
    if divisions := list((tree := _parsed(sql)).find_all(exp.Div, exp.Mod)):
        for division in divisions:
            division.set("expression", exp.Nullif(this=division.expression, expression=exp.Literal.number(0)))
        sql = tree.sql("postgres")
    expression = pl.sql_expr(sql)
    names = list(dict.fromkeys(expression.meta.root_names()))
    if not (stamps := [name for name in names if contract.by_name[name].type == "timestamp"]):
        return expression
    local = pl.col(stamps).dt.convert_time_zone(contract.source.timezone)
    # Alone, a time is compared with dates and literals. Two times keep their zone, in case a clock change lies between.
    local = local.dt.replace_time_zone(None) if len(stamps) == 1 else local

    def evaluated(rows: pl.Series) -> pl.Series:
        return rows.struct.unnest().with_columns(local).select(expression).to_series()

    return pl.struct(names).map_batches(evaluated, pl.Boolean, is_elementwise=True)
