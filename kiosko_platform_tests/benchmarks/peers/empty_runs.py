"""Dagster alone: one run a day of a dataset's three assets and its checks, which do nothing."""

import sqlite3
import sys

import dagster as dg

home, checks, days = sys.argv[1], sys.argv[2].split(","), sys.argv[3:]
daily = dg.DailyPartitionsDefinition(days[0], end_offset=1)
specs = [dg.AssetCheckSpec(check, asset="raw_sales", partitions_def=daily) for check in checks]


@dg.multi_asset(specs=[dg.AssetSpec("raw_sales", partitions_def=daily)], check_specs=specs)
def raw_sales():
    yield dg.MaterializeResult()
    yield from (dg.AssetCheckResult(check_name=check, passed=True) for check in checks)


@dg.asset(deps=["raw_sales"], partitions_def=daily)
def sales() -> None: ...


@dg.asset(deps=["raw_sales"], partitions_def=daily)
def sales_quarantine() -> None: ...


job = dg.Definitions([raw_sales, sales, sales_quarantine], jobs=[dg.define_asset_job("daily")]).resolve_job_def("daily")
quiet = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}
with dg.DagsterInstance.from_config(home) as instance:
    # As `kiosko run` does, so that the two differ only in the work.
    kept_open = [sqlite3.connect(f"{home}/history/{name}") for name in ("runs.db", "runs/index.db")]
    for connection in kept_open:
        connection.execute("select count(*) from sqlite_master").fetchall()
    for day in days:
        job.execute_in_process(quiet, instance, partition_key=day)
