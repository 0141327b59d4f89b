"""pandera: lazy validation, which gathers every failure, and Polars joins for the other tables. It only counts."""

import json
import sys
from datetime import datetime, timedelta

import pandera.polars as pa
import polars as pl
from typed_orders import MONEY, scan_orders

file, landing, _, arrival, fewest, most, reading = sys.argv[1:]
arrival = datetime.fromisoformat(arrival)
schema = pa.DataFrameSchema(
    {
        "order_id": pa.Column(pl.String, unique=True),
        "store_id": pa.Column(pl.String),
        "product_id": pa.Column(pl.String),
        "quantity": pa.Column(pl.Int64, pa.Check.gt(0)),
        "unit_price": pa.Column(MONEY, pa.Check.ge(0)),
        "order_ts": pa.Column(pl.Datetime("us"), pa.Check.le(arrival + timedelta(minutes=5))),
    }
)
orders = scan_orders(file, reading).collect()
found = {
    "rows": orders.height,
    "freshness": arrival - orders["order_ts"].max() <= timedelta(hours=24),
    "volume": int(fewest) <= orders.height <= int(most),
    **dict.fromkeys(("completeness", "uniqueness", "validity"), 0),
}
try:
    schema.validate(orders, lazy=True)
except pa.errors.SchemaErrors as errors:
    checks = {"not_nullable": "completeness", "field_uniqueness": "uniqueness"}
    for check, count in errors.failure_cases["check"].value_counts().iter_rows():
        found[checks.get(check, "validity")] += count

stores = pl.scan_csv(f"{landing}/stores.csv").select("store_id", known_store=True)
products = pl.scan_csv(f"{landing}/products.csv", schema_overrides={"reference_price": MONEY})
usual = pl.col("reference_price")
unknown_store = pl.col("store_id").is_not_null() & pl.col("known_store").is_null()
joined = orders.lazy().join(stores, on="store_id", how="left").join(products, on="product_id", how="left")
counts = joined.select(
    consistency=(unknown_store | (pl.col("product_id").is_not_null() & usual.is_null())).sum(),
    accuracy=((pl.col("unit_price") - usual).abs() * 2 > usual).sum(),
)
print(json.dumps(found | counts.collect().row(0, named=True)))
