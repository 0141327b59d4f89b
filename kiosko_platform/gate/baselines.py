"""Each key's acceptable range: given by the contract or a table, or learned from earlier days."""

from collections.abc import Sequence

import polars as pl

from kiosko_platform.contracts.coherence import dtype_of
from kiosko_platform.contracts.contract import Baseline, Column, Contract, split_path
from kiosko_platform.errors import KioskoError
from kiosko_platform.gate.inputs import Surroundings
from kiosko_platform.gate.values import read_values

_EXACT = pl.Decimal(38, 18)
# A learned range runs from the 2nd to the 98th percentile of the rows that passed, widened this many times.
_PERCENTILE, _WIDENING, _FEWEST_ROWS = 0.02, 2, 10
# Learning from passing rows alone would never let a price change. What recurs on this many days is real.
_LASTING_DAYS = 3


def ranges(column: Column, baseline: Baseline, contract: Contract, around: Surroundings) -> pl.DataFrame:
    """One row for each key that has a baseline: `key`, and `low` and `high` in the column's own type."""
    by = contract.by_name[baseline.by]
    if baseline.learn_days:
        bounds = _learned(around.observed.get(column.name, ()), dtype_of(by))
    else:
        centre = pl.col("value").cast(pl.String).cast(_EXACT, strict=False)
        margin = centre.abs() * pl.lit(baseline.tolerance, _EXACT)
        bounds = _given(baseline, by, contract, around).select("key", low=centre - margin, high=centre + margin)
    low, high = (pl.col(end).cast(pl.String).cast(_EXACT, strict=False) for end in ("low", "high"))
    if column.type == "float":
        return bounds.select("key", low.cast(pl.String).cast(pl.Float64), high.cast(pl.String).cast(pl.Float64))
    # Rounding the ends inward to the column's scale changes no comparison with its values.
    steps = 10 ** (column.scale if column.type == "decimal" else 0)
    ends = ((low * steps).ceil() / steps, (high * steps).floor() / steps)
    return bounds.select("key", *(end.cast(dtype_of(column), strict=False) for end in ends))


def _given(baseline: Baseline, by: Column, contract: Contract, around: Surroundings) -> pl.DataFrame:
    if baseline.from_:
        table, name = split_path(baseline.from_)
        given = around.references[table].select(key=baseline.by, value=name).collect()
    else:
        pairs = [(key, f"{value:f}") for key, value in (baseline.values or {}).items()]
        given = pl.DataFrame(pairs, schema={"key": pl.String, "value": pl.String}, orient="row")
    keys = read_values(given["key"], by, contract.source.timezone)
    given = given.with_columns(key=keys).drop_nulls().unique(maintain_order=True)
    if given["key"].is_duplicated().any():
        raise KioskoError(f"{baseline.from_ or 'baseline.values'} has two baselines for one {by.name}. Keep one.")
    return given


def observe(key: pl.Expr, value: pl.Expr, passes: pl.Expr, rows: pl.DataFrame) -> pl.DataFrame:
    """What later days learn from: how often each key showed each value, and whether that passed."""
    seen = rows.select(key=key, value=value.cast(pl.Float64), passed=passes).drop_nulls()
    return seen.group_by("key", "value", "passed").agg(rows=pl.len())


def _learned(days: Sequence[pl.LazyFrame], key_type: pl.DataType) -> pl.DataFrame:
    if not days:
        return pl.DataFrame(schema={"key": key_type, "low": pl.Float64, "high": pl.Float64})
    value, rows = pl.col("value"), pl.col("rows")
    seen = pl.concat(day.with_columns(pl.col("key").cast(key_type, strict=False), day=n) for n, day in enumerate(days))
    share = rows.cum_sum() / rows.sum()
    usual = (
        seen.filter("passed")
        .group_by("key", "value")
        .agg(rows.sum())
        .sort("value")
        .group_by("key")
        .agg(
            rows.sum(),
            low=value.filter(share > _PERCENTILE).first(),
            high=value.filter(share >= 1 - _PERCENTILE).first(),
        )
        .filter(rows >= _FEWEST_ROWS)
    )
    recurring = seen.group_by("key", "value").agg(days=pl.col("day").n_unique()).filter(pl.col("days") >= _LASTING_DAYS)
    # A price that moves every day never recurs. It has changed once whole days lie out of range.
    held = seen.group_by("key", "day").agg(
        value.min().alias("least"), value.max().alias("most"), rows.sum(), pl.col("passed").any()
    )
    moved = (
        held.filter(~pl.col("passed") & (rows > 1))
        .group_by("key")
        .agg(
            pl.concat_list(
                pl.col("most").sort().get(_LASTING_DAYS - 1, null_on_oob=True),
                pl.col("least").sort(descending=True).get(_LASTING_DAYS - 1, null_on_oob=True),
            ).alias("value")
        )
        .explode("value")
    )
    lasting = (
        pl.concat([recurring.select("key", "value"), moved]).group_by("key").agg(least=value.min(), most=value.max())
    )
    low, high = pl.min_horizontal("low", "least"), pl.max_horizontal("high", "most")
    return (
        usual.join(lasting, on="key", how="left")
        .select(
            "key",
            low=pl.min_horizontal(low / _WIDENING, low * _WIDENING),
            high=pl.max_horizontal(high / _WIDENING, high * _WIDENING),
        )
        .drop_nulls()
        .collect()
    )
