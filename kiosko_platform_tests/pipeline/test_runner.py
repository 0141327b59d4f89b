"""`kiosko run` and `kiosko status`."""

import json
import os
import subprocess
import sys
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest

from kiosko_platform.pipeline import runner
from kiosko_platform.pipeline.tasks import RunRequest, Task
from kiosko_platform_tests.commands import REPOSITORY, kiosko
from kiosko_platform_tests.shop import Shop
from kiosko_platform_tests.till import D1, D2, D3, TEXT, Till

BAD_DAY, GOOD_DAY = "2026-08-14", "2026-08-15"


def assert_sample_days(shop, verdicts):
    bad, good = ({v["day"]: v for v in verdicts}[day] for day in (BAD_DAY, GOOD_DAY))
    named = [check["detail"].split("; ")[0].rpartition(": ")[2] for check in bad["checks"] if check["status"] == "FAIL"]
    assert named == ["ORD-9503", "ORD-9502", "ORD-9507", "ORD-9508", "ORD-9509", "47.58h of 24h SLA"]
    assert (bad["rows"], bad["accepted"], bad["quarantined"], bad["checks"][6]["status"]) == (12, 6, 6, "PASS")
    assert [check["status"] for check in good["checks"]] == ["PASS"] * 7
    assert round(good["checks"][5]["figures"]["age_hours"], 1) == 23.2
    sales = shop.table("daily_sales").drop("store_id").group_by("day").sum().sort("day").tail(2)
    assert sales.select("orders", "revenue").rows() == [(6, Decimal("17.55")), (8, Decimal("19.90"))]


def test_the_sample_s_two_days_get_their_known_verdicts(loaded_sample):
    assert_sample_days(Shop(loaded_sample), json.loads((loaded_sample.parent / "sample.json").read_text()))


@pytest.mark.slow
def test_the_machine_s_time_zone_changes_nothing(tmp_path):
    kiosko("init", tmp_path / "far")
    command = [sys.executable, "-m", "kiosko_platform", "run", "--from", BAD_DAY, "--to", GOOD_DAY, "--json"]
    done = subprocess.run(
        command, cwd=tmp_path / "far", env=os.environ | {"TZ": "Pacific/Pago_Pago"}, capture_output=True
    )
    assert_sample_days(Shop(tmp_path / "far"), json.loads(done.stdout))


def state(folder):
    return {path: (path.stat().st_mtime_ns, path.read_bytes()) for path in folder.rglob("*") if path.is_file()}


def tables(till):
    folders = (
        "records/datasets",
        "warehouse/validated",
        "warehouse/tables/sales",
        "warehouse/tables/takings",
        "serving",
        "alerts",
    )
    return [state(till.data / folder) for folder in folders]


def test_a_second_run_changes_no_file_and_running_a_day_again_no_table(till):
    till.model("takings", "select * from sales", daily=True)
    till.sell(D1, "a", "b,pie,1", "c", "c")
    till.sell(D2, "a", "d")
    till.run()
    before, published = state(till.data), tables(till)
    assert till.run() == {}
    assert state(till.data) == before
    till.run("--from", D1, "--to", D2)
    assert tables(till) == published


def test_missing_days_and_stray_files_are_reported_and_fail_nothing(till):
    till.terms(source={"end": "2026-03-08", "days": ["mon", "tue", "wed"]})
    till.sell(D1, "a")
    strays = ["sales_2026-02-30.csv", "sales_2026-01-01.csv", "sales.csv"]
    for name in (*strays, f"sales_{D2}.csv.part", f".sales_{D2}.csv"):
        till.deliver(name, "id\n")
    notes = till.kiosko("run").stderr
    assert f"sales: no file for 2 due days ({D2}, {D3})." in notes
    assert sorted(line.split()[2].rstrip(",") for line in notes.splitlines() if "Not read" in line) == sorted(strays)
    assert "nothing was due" in till.kiosko("run", "--day", "2026-03-05").stderr


def test_a_due_day_with_no_file_fails_until_the_file_comes(till):
    till.sell(D1, "a")
    verdict = till.run("--from", D1, "--to", D2, status=1)["sales", D2]
    failed = {check["check"]: check["detail"] for check in verdict["checks"] if check["status"] != "SKIP"}
    assert list(failed) == ["freshness", "volume"]
    assert all(f"data/landing/sales_{D2}*.csv" in detail for detail in failed.values())
    assert (till.ids(), till.incidents()) == (["a"], [("missing delivery", D2)])
    till.sell(D2, "b")
    till.settle()
    assert (till.ids(), till.incidents()) == (["a", "b"], [])


@pytest.mark.slow
def test_today_s_file_can_be_run(till):
    now = datetime.now(UTC)
    till.settle()
    assert "no delivery for today" in till.kiosko("run", "--day", now.date(), status=1).stderr
    till.deliver(f"sales_{now.date()}.csv", f"id,item,price,at\na,tea,2,{now.isoformat()}\n")
    assert till.run()["sales", str(now.date())]["accepted"] == 1


@pytest.mark.parametrize(
    "words",
    [["--from", D1], ["--day", D1, "--to", D2], ["--from", D2, "--to", D1], ["--day", "2999-01-01"], ["--as-of", "x"]],
)
def test_a_bad_call_is_exit_status_two(till, words):
    till.kiosko("run", *words, status=2)


def test_datasets_with_other_starts_and_zones_share_a_project_in_an_oddly_named_folder(tmp_path):
    kiosko("init", root := tmp_path / "Ana's [2026] 店 (ñ) {a}*", "--empty")
    till = Till(root)
    schema = [{"name": "id", **TEXT, "references": "sales.id"}, {"name": "at", "type": "timestamp"}]
    till.contract("refunds", schema, "refunds/{date}.csv", {"start": D2, "timezone": "Asia/Tokyo"})
    till.model("days", 'select "at"::date as day from refunds', daily=True)
    till.model("net", "select id from sales where id not in (from refunds select id)")
    till.sell(D1, "a")
    till.sell(D2, "a", "b")
    till.deliver(f"refunds/{D2}.csv", f"id,at\na,{D2}T01:00:00\nz,{D2}T01:00:00\n")
    assert till.run()["refunds", D2]["quarantined"] == 1
    assert (str(till.table("days").item()), till.ids("net")) == (D2, ["b"])
    assert till.query("clerk", "select count(*) as n from sales") == [{"n": 2}]


def shop_of_three_files(shop, seeds):
    key, number = {"name": "id", "type": "integer", "unique": True}, {"type": "integer", "nullable": False}
    schemas = {
        "customers": [{"name": name, "type": "string", "pii": True} for name in ("first_name", "last_name")],
        "orders": [{"name": "user_id", **number, "references": "customers.id"}, {"name": "status", **TEXT}],
        "payments": [{"name": "order_id", **number, "references": "orders.id"}, {"name": "amount", **number}],
    }
    schemas["payments"][1]["exclusive_minimum"] = 0
    for name, schema in schemas.items():
        shop.contract(name, [key, *schema])
        shop.deliver(f"{name}.csv", seeds[name])
    joins = "customers c join orders o on o.user_id = c.id join payments p on p.order_id = o.id"
    shop.model("spend", f"select c.id, first_name as name, sum(amount) as total from {joins} group by all")
    shop.declare("policy", roles={"marketing": {"tables": {"spend": "all"}}})
    counts = {name: (v["accepted"], v["quarantined"]) for (name, _), v in shop.run().items()}
    assert {len(row["name"]) for row in shop.query("marketing", "from spend")} == {20}
    assert json.loads(shop.kiosko("lineage", "--json").stdout)["spend.total"] == ["payments.amount"]
    assert "table: spend" in (shop.data / "catalog.yaml").read_text()
    return counts, shop.table("spend")["total"].sum()


def test_a_new_shop_needs_no_python(shop):
    seeds = {
        "customers": "id,first_name,last_name\n1,Ana,B.\n",
        "orders": "id,user_id,status\n1,1,placed\n2,9,placed\n",
        "payments": "id,order_id,amount\n1,1,700\n2,1,0\n3,2,100\n",
    }
    assert shop_of_three_files(shop, seeds) == ({"customers": (1, 0), "orders": (1, 1), "payments": (1, 2)}, 700)


@pytest.mark.slow
def test_neither_does_the_jaffle_shop(shop):
    if not (paths := list((REPOSITORY.parent / "shared/data/jaffle_shop/seeds").glob("raw_*.csv"))):
        pytest.skip("The jaffle shop's seeds aren't beside the repository.")
    counts, total = shop_of_three_files(shop, {path.stem.removeprefix("raw_"): path.read_bytes() for path in paths})
    assert (counts, total) == ({"customers": (100, 0), "orders": (99, 0), "payments": (110, 3)}, 167_200)


def test_status_says_what_is_wrong_and_what_to_do(sample):
    screen = sample.kiosko("status").stdout
    assert len(screen.splitlines()) <= 30
    assert f"kiosko quarantine export orders --day {BAD_DAY}" in screen
    status = json.loads(sample.kiosko("status", "--json").stdout)
    assert {each["dataset"]: each["quarantined"] for each in status["datasets"]}["orders"] == 6
    assert [(each["dataset"], each["day"]) for each in status["incidents"]] == [("orders", BAD_DAY)]


def test_a_large_file_that_is_taken_in_ahead_of_its_step_counts_once(till, monkeypatch):
    monkeypatch.setattr(runner, "_LARGE_BYTES", 0)
    till.settle()
    till.sell(D1, "a")
    till.sell(D2, "b")
    runner.prepare(till.workspace, Task(None, ("catalog",), ""), RunRequest([date.fromisoformat(D2)]))
    assert [path.parent.name for path in till.data.glob("deliveries/sales/*/*")] == [D2]
    till.settle()
    assert (till.ids(), till.failing(D2)) == (["a", "b"], [])
