"""How the peers on Polars read the orders into typed columns."""

import polars as pl

MONEY = pl.Decimal(18, 2)


def scan_orders(file, reading):
    """`usual` is as the libraries' docs read a file. `tuned` is the fastest way that we know."""
    if reading == "usual":
        return pl.scan_csv(file, schema_overrides={"unit_price": MONEY}, try_parse_dates=True)
    times = pl.col("order_ts").str.to_datetime("%Y-%m-%dT%H:%M:%S", cache=False)
    return pl.scan_csv(file, schema_overrides={"unit_price": MONEY}).with_columns(times)
