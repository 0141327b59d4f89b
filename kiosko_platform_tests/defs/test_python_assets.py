import dagster as dg
import polars as pl
import pytest
import yaml

from kiosko_platform import build_definitions
from kiosko_platform.defs.assets.io_manager import WarehouseIOManager
from kiosko_platform_tests.commands import kiosko_json

ASSETS = """
import dagster as dg
import polars as pl

lineage = dg.TableColumnLineage({"loud": [dg.TableColumnDep(dg.AssetKey("people"), "email")]})

@dg.asset(owners=["team:crm"], code_version="7", metadata={"dagster/column_lineage": lineage})
def shouted(people: pl.DataFrame) -> pl.DataFrame:
    return people.select(loud=pl.col("email").str.to_uppercase())

@dg.asset(key_prefix="crm")
def again(shouted: pl.LazyFrame) -> pl.LazyFrame:
    return shouted

@dg.asset(ins={"rows": dg.AssetIn(["analyst", "people"])})
def tokens(rows):
    return rows

@dg.asset(partitions_def=dg.DailyPartitionsDefinition("2020-01-01"))
def by_day(people: pl.DataFrame) -> pl.DataFrame:
    return people
"""


@pytest.fixture
def people(shop):
    shop.contract("people", [{"name": "email", "type": "string", "pii": True}], "people_{date}.csv")
    shop.declare("policy", roles={"analyst": {"tables": {"people": "all"}}})
    shop.deliver("people_2026-01-01.csv", "email\nann@example.org\n")
    shop.deliver("people_2026-01-03.csv", "email\nzoe@example.org\nbob@example.org\n")
    return shop


def catalog(shop):
    return {entry["table"]: entry for entry in yaml.safe_load((shop.data / "catalog.yaml").read_text())}


def test_an_extension_is_loaded_stored_listed_traced_and_erased(people):
    (people.root / "extensions.py").write_text(ASSETS)
    people.run()
    everyone = ["ANN@EXAMPLE.ORG", "ZOE@EXAMPLE.ORG", "BOB@EXAMPLE.ORG"]
    assert people.table("shouted")["loud"].to_list() == people.table("crm/again")["loud"].to_list() == everyone
    assert people.table("tokens").to_dicts() == people.query("analyst", "from people")
    assert people.table("by_day").equals(people.table("people"))
    entry = catalog(people)["shouted"]
    assert (entry["owner"], entry["contract"], entry["n_pii_columns"]) == ("team:crm", None, 1)
    assert kiosko_json("lineage", project=people.root)["shouted.loud"] == ["people.email"]
    step, *_, last = kiosko_json("lineage", "shouted.loud", "--day", "2026-01-03", project=people.root)["steps"]
    assert (step["code_version"], list(step["inputs"])) == ("7", ["people/2026-01-01", "people/2026-01-03"])
    assert last["files"][0]["name"] == "people_2026-01-03.csv"

    done = kiosko_json("forget", "people", "email=zoe@example.org", "--reason", "Asked", "--apply", project=people.root)
    assert set(done["deleted"]) == {"shouted/all", "crm/again/all", "tokens/all", "by_day/2026-01-03"}
    assert people.files_holding("zoe@example") == people.files_holding("ZOE@EXAMPLE") == []
    people.run()
    assert people.table("crm/again").height == 2


@pytest.mark.slow
def test_an_erasure_reaches_what_an_asset_made_before_its_input_was_renamed(shop):
    source = "import dagster as dg, polars as pl\n@dg.asset\ndef top(a: pl.DataFrame) -> pl.DataFrame:\n    return a\n"
    (shop.root / "extensions.py").write_text(source)
    columns = [{"name": "email", "type": "string", "pii": True}]
    shop.contract("a", columns, "people.csv")
    shop.deliver("people.csv", "email\nann@example.org\nbo@example.org\n")
    shop.run()
    for file in ("extensions.py", "contracts/a.yaml"):
        (shop.root / file).unlink()
    shop.contract("c", columns, "people.csv")
    shop.settle()
    shop.kiosko("forget", "c", "email=ann@example.org", "--reason", "Asked", "--apply")
    assert shop.files_holding("ann@") == []


def test_a_merged_asset_is_stored_and_stays_in_the_catalog_and_the_lineage(people):
    lineage = dg.TableColumnLineage({"n": [dg.TableColumnDep(dg.AssetKey("people"), "email")]})

    @dg.asset(owners=["team:crm"], metadata={"dagster/column_lineage": lineage})
    def lengths(people: pl.DataFrame) -> pl.DataFrame:
        return people.select(n=pl.col("email").str.len_chars(), untraced=1)

    @dg.asset
    def failing(people: pl.DataFrame):
        int(people["email"][0])

    people.settle()
    merged = dg.Definitions.merge(build_definitions(people.root), dg.Definitions(assets=[lengths, failing]))
    job = merged.resolve_implicit_global_asset_job_def()
    result = job.execute_in_process(
        asset_selection=[lengths.key, failing.key, dg.AssetKey("catalog")], raise_on_error=False
    )
    assert "failing failed: ValueError" in str(result.all_events)
    assert "ann@example.org" not in str(result.all_events)
    assert people.table("lengths")["n"].to_list() == [15, 15, 15]
    assert "fails on lengths: no lineage for untraced" in people.kiosko("evidence", status=1).output
    (people.data / "catalog.yaml").unlink()
    people.run(status=1)
    assert "lengths" in catalog(people)
    assert kiosko_json("lineage", project=people.root)["lengths.n"] == ["people.email"]


@pytest.fixture
def manager(shop):
    return WarehouseIOManager(base_dir=str(shop.data / "warehouse/tables"), data_dir=str(shop.data))


def materialize(manager, *assets):
    return dg.materialize(assets, resources={"io_manager": manager}, raise_on_error=False)


@dg.asset
def first() -> pl.DataFrame:
    return pl.DataFrame({"email": ["ann@example.org"]})


def test_an_asset_reads_the_frame_of_another(manager):
    @dg.asset
    def second(first: pl.DataFrame) -> None:
        assert first.height == 1

    assert materialize(manager, first, second).success


def test_the_ops_of_a_graph_asset_pass_frames_and_nothing(manager, shop):
    @dg.op
    def rows() -> pl.DataFrame:
        return pl.DataFrame({"n": [1, 2]})

    @dg.op
    def nothing():
        return None

    @dg.op
    def total(rows: pl.LazyFrame, nothing) -> pl.DataFrame:
        return rows.select(pl.sum("n"), nothing=nothing is None).collect()

    @dg.graph_asset
    def summed():
        return total(rows(), nothing())

    assert materialize(manager, summed).success
    assert shop.table("summed").rows() == [(3, True)]


def test_the_io_manager_keeps_rows_out_of_the_event_log(manager):
    [made] = materialize(manager, first).asset_materializations_for_node("first")
    assert "ann@example.org" not in str(made.metadata)


def test_the_io_manager_keeps_the_previous_file_when_a_write_dies(manager, shop, monkeypatch):
    materialize(manager, first)
    [path] = shop.data.rglob("*.parquet")
    before = path.read_bytes()

    def die(_frame, target, **_):
        with target if hasattr(target, "write") else open(target, "wb") as file:
            file.write(b"PAR1")
        raise OSError

    monkeypatch.setattr(pl.DataFrame, "write_parquet", die)
    monkeypatch.setattr(pl.LazyFrame, "sink_parquet", die)
    assert not materialize(manager, first).success
    assert path.read_bytes() == before
