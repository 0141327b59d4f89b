"""Soda Core: a contract verified on tables in DuckDB's memory. It only counts."""

import json
import sys
from collections import Counter
from pathlib import Path

import duckdb
from soda_core.contracts import verify_contract_locally
from soda_duckdb import DuckDBDataSource

file, landing, _, arrival, fewest, most, _ = sys.argv[1:]
cursor = duckdb.connect(config={"autoinstall_known_extensions": False}).cursor()
cursor.execute("create table orders as from read_csv(?, types={'unit_price': 'decimal(18,2)'})", [file])
cursor.execute("create table stores as from read_csv(?)", [f"{landing}/stores.csv"])
cursor.execute(
    "create table products as from read_csv(?, types={'reference_price': 'decimal(18,2)'})", [f"{landing}/products.csv"]
)
session = verify_contract_locally(
    data_sources=[DuckDBDataSource.from_existing_cursor(cursor, name="shop")],
    contract_file_path=str(Path(__file__).with_name("soda_contract.yaml")),
    variables={"ARRIVAL": arrival, "FEWEST": int(fewest), "MOST": int(most)},
)
if session.has_errors:
    sys.exit(session.get_errors_str())

found = Counter()
for result in session.contract_verification_results[0].check_results:
    if result.check.name in ("freshness", "volume"):
        found[result.check.name] = result.is_passed
    else:
        found[result.check.name] += int(result.threshold_value)
    if result.check.name == "volume":
        found["rows"] = int(result.threshold_value)
print(json.dumps(found))
