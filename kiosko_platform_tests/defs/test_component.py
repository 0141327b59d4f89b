"""Kiosko as a Component, in a code location that has assets, resources and an executor of its own."""

import shutil
import sys
from importlib import import_module
from uuid import uuid4

import dagster as dg
import pytest
import yaml

from kiosko_platform.storage.incidents import incidents
from kiosko_platform_tests.till import D1, D2, Till

pytestmark = pytest.mark.filterwarnings(
    "ignore::dagster.BetaWarning", "ignore::dagster.PreviewWarning", "ignore:`parse_obj_as`"
)
HOST = """
import dagster as dg
import polars as pl

@dg.asset(partitions_def=dg.MonthlyPartitionsDefinition("2025-01-01"))
def invoices(): ...

@dg.asset(metadata={"dagster/column_schema": dg.TableSchema([dg.TableColumn("unowned")])})
def broken():
    raise ValueError

@dg.asset(ins={"sales": dg.AssetIn(SALES)})
def sold(sales: pl.DataFrame) -> int:
    return sales.height

defs = dg.Definitions(
    assets=[invoices, broken, sold],
    jobs=[dg.define_asset_job("daily", [broken])],
    resources={"io_manager": dg.InMemoryIOManager(), "duckdb": dg.ResourceDefinition.none_resource()},
    executor=dg.multiprocess_executor,
)
"""
EXTENSIONS = """
import dagster as dg
import polars as pl

@dg.asset(partitions_def=dg.DailyPartitionsDefinition("2026-01-01"))
def copied(sales: pl.DataFrame) -> pl.DataFrame:
    return sales

@dg.asset_check(asset=copied)
def is_fine():
    return dg.AssetCheckResult(passed=True)

@dg.op
def first(rows: pl.DataFrame) -> pl.DataFrame:
    return rows.head(1)

@dg.graph_asset
def first_item(items):
    return first(first(items))

@dg.op(out=dg.DynamicOut())
def each_row(rows: pl.DataFrame):
    yield dg.DynamicOutput(rows, "all")

@dg.op
def together(parts: list) -> pl.DataFrame:
    return pl.concat(parts)

@dg.graph_asset
def first_items(items):
    return together(each_row(items).map(first).collect())

@dg.asset_check(asset=copied, additional_deps=[first_item])
def comes_last():
    return dg.AssetCheckResult(passed=True)
"""


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Load a code location with the host's assets, and a defs.yaml for each of the given attributes."""
    monkeypatch.setattr(sys, "path", [str(tmp_path), *sys.path])

    def load(*components, sales="sales"):
        name = f"host_{uuid4().hex}"
        for n, attributes in enumerate(components):
            (folder := tmp_path / name / f"defs/kiosko_{n}").mkdir(parents=True)
            declared = {"type": "kiosko_platform.KioskoComponent", "attributes": attributes}
            (folder / "defs.yaml").write_text(yaml.safe_dump(declared))
        (tmp_path / name / "defs/own.py").write_text(HOST.replace("SALES", repr(sales)))
        (tmp_path / name / "defs/__init__.py").touch()
        defs = dg.ComponentTree.from_module(import_module(f"{name}.defs"), tmp_path).build_defs()
        dg.Definitions.validate_loadable(defs)
        return defs

    return load


def tick(defs, sensor, instance, cursor=None):
    context = dg.build_sensor_context(instance, cursor, definitions=defs)
    return defs.resolve_sensor_def(sensor).evaluate_tick(context)


def follow_sensor(defs, sensor, instance):
    cursor = None
    while (result := tick(defs, sensor, instance, cursor)).run_requests:
        cursor = result.cursor
        for request in result.run_requests:
            job = defs.resolve_job_def(request.job_name)
            job.execute_in_process(
                instance=instance, partition_key=request.partition_key, asset_selection=request.asset_selection
            )


def test_its_job_runs_only_its_own_assets_and_the_hosts_can_read_them(till, load):
    till.sell(D1, "a", "b")
    defs = load({"project": "../../../shop"})

    daily = defs.resolve_job_def("kiosko_daily")
    result = daily.execute_in_process(partition_key=D1)

    made = {event.asset_key.to_user_string() for event in result.get_asset_materialization_events()}
    assert {"sales", "clerk/sales", "catalog_page"} <= made and not made & {"invoices", "broken", "sold"}
    assert daily.executor_def.name == "in_process"
    assert defs.resolve_job_def("daily").executor_def.name == "multiprocess"
    assert till.incidents() == [] and "unowned" not in (till.data / "catalog.yaml").read_text()
    sold = defs.resolve_implicit_global_asset_job_def().execute_in_process(asset_selection=[dg.AssetKey("sold")])
    assert sold.output_for_node("sold") == 2


@pytest.mark.slow
def test_two_projects_keep_apart_by_their_prefixes(till, load, tmp_path):
    (till.root / "extensions.py").write_text(EXTENSIONS)
    north = Till(shutil.copytree(till.root, tmp_path / "north"))
    till.sell(D1, "a")
    north.sell(D2, "n")
    components = [{"project": str(shop.root), "key_prefix": shop.root.name} for shop in (till, north)]
    defs = load(*components, sales=["north", "sales"])

    with dg.instance_for_test() as instance:
        follow_sensor(defs, "kiosko_north_arrivals", instance)
        assert (till.ids(), north.ids(), north.ids("copied")) == ([], ["n"], ["n"])
        assert north.table("first_item").height == north.table("first_items").height == 1
        assert {key.path[0] for key in instance.get_asset_keys()} == {"north"}
        alone = {"asset_selection": [dg.AssetKey(["north", "first_item"])], "instance": instance}
        assert defs.resolve_implicit_global_asset_job_def().execute_in_process(**alone).success

    check = defs.resolve_asset_graph().get_check_spec(dg.AssetCheckKey(dg.AssetKey(["north", "copied"]), "comes_last"))
    assert [dep.asset_key.path for dep in check.additional_deps] == [["north", "first_item"]]
    view = defs.resolve_assets_def(["north", "clerk", "sales"]).get_asset_spec()
    assert view.metadata["dagster/column_lineage"].deps_by_column["id"][0].asset_key.path == ["north", "sales"]


def test_the_hosts_runs_neither_hold_up_the_sensor_nor_open_incidents(till, load):
    till.sell(D1, "a")
    defs = load({"project": str(till.root)})
    with dg.instance_for_test() as instance:
        cursor = tick(defs, "kiosko_alerts", instance).cursor
        defs.resolve_job_def("daily").execute_in_process(instance=instance, raise_on_error=False)
        instance.create_run_for_job(defs.resolve_job_def("daily"), status=dg.DagsterRunStatus.STARTED)

        tick(defs, "kiosko_alerts", instance, cursor)

        assert [each for each in incidents(till.workspace).open.values() if each.kind == "failed run"] == []
        assert tick(defs, "kiosko_arrivals", instance).run_requests
