"""dataframely: one schema, whose `filter` splits the rows. It writes both files."""

import json
import sys
from datetime import datetime, timedelta

import dataframely as dy
import polars as pl
from typed_orders import MONEY, scan_orders

file, landing, out, arrival, fewest, most, reading = sys.argv[1:]
arrival = datetime.fromisoformat(arrival)
stores = pl.read_csv(f"{landing}/stores.csv")["store_id"]
products = pl.read_csv(f"{landing}/products.csv", schema_overrides={"reference_price": MONEY})


class Orders(dy.Schema):
    order_id = dy.String(primary_key=True)
    store_id = dy.String(nullable=False)
    product_id = dy.String(nullable=False)
    quantity = dy.Int64(nullable=False, min_exclusive=0)
    unit_price = dy.Decimal(18, 2, nullable=False, min=0)
    order_ts = dy.Datetime(nullable=False, max=arrival + timedelta(minutes=5))

    @dy.rule()
    def consistency(cls):
        known_product = pl.col("product_id").is_in(products["product_id"].implode())
        return pl.col("store_id").is_in(stores.implode()) & known_product

    @dy.rule()
    def accuracy(cls):
        usual = pl.col("product_id").replace_strict(products["product_id"], products["reference_price"], default=None)
        return (pl.col("unit_price") - usual).abs() * 2 <= usual


orders = scan_orders(file, reading).collect()
clean, failures = Orders.filter(orders)
clean.write_parquet(f"{out}/clean.parquet", compression="lz4")
failures.write_parquet(f"{out}/quarantine.parquet", compression="lz4")

found = {
    "rows": orders.height,
    "quarantined": len(failures),
    "freshness": arrival - orders["order_ts"].max() <= timedelta(hours=24),
    "volume": int(fewest) <= orders.height <= int(most),
    **dict.fromkeys(("completeness", "uniqueness", "validity", "consistency", "accuracy"), 0),
}
checks = {
    "nullability": "completeness",
    "primary_key": "uniqueness",
    "consistency": "consistency",
    "accuracy": "accuracy",
}
for rule, count in failures.counts().items():
    found[checks.get(rule.rpartition("|")[2], "validity")] += count
print(json.dumps(found))
