import sqlite3
from contextlib import closing

import dagster as dg
import pytest

from kiosko_platform.defs.instance import open_instance
from kiosko_platform.defs.runs import selection

ROLES = ["north", "south", "west"]
EXTENSIONS = """
import dagster as dg
import polars as pl

@dg.asset(ins={"rows": dg.AssetIn(key=["north", "visits"])})
def northern(rows: pl.DataFrame) -> pl.DataFrame:
    return rows

@dg.asset_check(asset=["south", "visits"])
def is_plausible():
    return dg.AssetCheckResult(passed=True)
"""


@pytest.fixture
def regions(shop, monkeypatch):
    monkeypatch.setattr(selection, "MOST_VIEW_STEPS", 2)
    schema = [{"name": "region", "type": "string", "classification": "internal"}]
    shop.contract("visits", schema, scope={"tenant": "region"})
    shop.declare("policy", roles={role: {"rows": {"tenant": [role]}, "tables": {"visits": "all"}} for role in ROLES})
    shop.deliver("visits.csv", "region\nnorth\nsouth\nsouth\nwest\n")
    return shop


def test_many_views_are_served_and_recorded_after_the_policy_with_no_step_each(regions):
    regions.run()
    assert [len(regions.query(role, "select * from visits")) for role in ROLES] == [1, 2, 1]
    with open_instance(regions.workspace) as instance:
        policy = instance.get_latest_materialization_event(dg.AssetKey("access_policy"))
        for role in ROLES:
            event = instance.get_latest_materialization_event(dg.AssetKey([role, "visits"]))
            assert (event.run_id, event.step_key) == (policy.run_id, policy.step_key)
            assert event.timestamp > policy.timestamp
            assert event.asset_materialization.metadata["files"].value == 1


def test_a_view_that_python_reads_keeps_its_step(regions):
    (regions.root / "extensions.py").write_text(EXTENSIONS)
    regions.run()
    with open_instance(regions.workspace) as instance:
        events = {role: instance.get_latest_materialization_event(dg.AssetKey([role, "visits"])) for role in ROLES}
    assert {role: event.step_key for role, event in events.items()} == {
        "north": "make_north__visits",
        "south": "make_south__visits",
        "west": "make_access_policy",
    }


@pytest.mark.slow
def test_each_run_has_a_file_like_those_that_dagster_sets_up(loaded_sample, tmp_path):
    def layout(path):
        with closing(sqlite3.connect(path)) as file:
            asked = ("select sql from sqlite_master", "select * from alembic_version", "pragma journal_mode")
            return [set(file.execute(sql)) for sql in asked]

    with dg.DagsterInstance.local_temp(str(tmp_path)) as instance:
        instance.all_logs("own")
    shards = list((loaded_sample / "data/dagster/history/runs").glob("*-*.db"))
    assert shards and all(layout(path) == layout(tmp_path / "history/runs/own.db") for path in shards)
