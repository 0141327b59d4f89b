"""The floor: typed CSV to Parquet, with no checks."""

import sys

from typed_orders import scan_orders

file, _, out, *_ = sys.argv[1:]
scan_orders(file, "tuned").sink_parquet(f"{out}/all.parquet", compression="lz4")
