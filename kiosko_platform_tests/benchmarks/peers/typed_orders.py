"""How the peers on Polars read the orders: the fastest way that gives typed columns."""

import polars as pl

MONEY = pl.Decimal(18, 2)


def scan_orders(file):
    # Leaving the times to the CSV reader makes the reading five times as slow.
    times = pl.col("order_ts").str.to_datetime("%Y-%m-%dT%H:%M:%S", cache=False)
    return pl.scan_csv(file, schema_overrides={"unit_price": MONEY}).with_columns(times)
