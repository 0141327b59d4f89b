"""Checks beyond a row in a project: over time, across tables, and on models."""

import csv
import json
import shutil
from datetime import date, timedelta

import dagster as dg
import pytest

from kiosko_platform.contracts.contract import Contract
from kiosko_platform.errors import KioskoError
from kiosko_platform.ingest import validation
from kiosko_platform.ingest.context import context_of
from kiosko_platform.record.days import records
from kiosko_platform.storage.incidents import incidents

DAYS = [str(date(2026, 8, 3) + timedelta(n)) for n in range(14)]
ORDER, AMOUNT = {"name": "order_id", "type": "integer"}, {"name": "amount", "type": "decimal"}
STORE = {"name": "store", "type": "string", "pii": False}
ADDS_UP = {
    "name": "lines add up",
    "failing_rows": "select order_id from lines join orders using (order_id) group by order_id, total"
    " having sum(amount) <> total",
}
LARGE = {"name": "large", "sql": "amount < 100", "severity": "warn"}


def daily(shop, name, *schema, **keys):
    shop.contract(name, list(schema), f"{name}/{{date}}*.csv", {"due_until": DAYS[0]}, **keys)


def statuses(shop, name, check):
    return [record.verdict[check].status for record in records(shop.workspace, name).values()]


def alerts(shop):
    log = shop.data / "alerts/alerts.jsonl"
    return [json.loads(line)["incident"] for line in log.read_text().splitlines()] if log.exists() else []


def open_incidents(shop):
    return [each.summary for each in incidents(shop.workspace).open.values()]


def rebuild(shop):
    shutil.rmtree(shop.data / "warehouse")
    shop.settle()


@pytest.fixture
def orders(shop):
    """Order 1's lines don't add up."""
    shop.contract("orders", [ORDER, {"name": "total", "type": "decimal"}], primary_key=["order_id"])
    daily(shop, "lines", ORDER, AMOUNT, checks=[ADDS_UP])
    shop.deliver("orders.csv", "order_id,total\n1,31.00\n2,5.00\n")
    shop.deliver(f"lines/{DAYS[0]}.csv", "order_id,amount\n1,10.00\n2,5.00\n1,20.00\n")
    shop.settle()
    return shop


def test_held_rows_stay_held_through_a_rebuild_until_the_other_table_lets_them_pass(orders):
    before = orders.table("lines_quarantine")
    assert before.select("_line", "_checks").rows() == [(2, ["lines add up"]), (4, ["lines add up"])]
    rebuild(orders)
    assert orders.table("lines_quarantine").equals(before) and orders.table("lines").height == 1
    assert "lines add up" in str(open_incidents(orders))
    orders.deliver("orders.csv", "order_id,total\n1,30.00\n2,5.00\n")
    orders.settle()
    assert (orders.table("lines").height, open_incidents(orders)) == (3, [])


def test_a_correction_of_one_line_releases_the_whole_order(orders, tmp_path):
    orders.kiosko("quarantine", "export", "lines", "--day", DAYS[0], "--out", sheet := tmp_path / "sheet.csv")
    sheet.write_text(sheet.read_text().replace("20.00", "21.00"))
    orders.kiosko("quarantine", "submit", "lines", sheet, "--reason", "a typo")
    orders.settle()
    assert orders.table("lines")["amount"].sum() == 36


def test_published_rows_stay_when_a_late_line_breaks_their_order(orders):
    orders.deliver(f"lines/{DAYS[0]}_late.csv", "order_id,amount\n2,1.00\n")
    verdict = orders.settle().verdict
    assert (verdict.accepted, verdict["lines add up"].failed_rows) == (1, 3)
    assert "1 published row would fail" in verdict["lines add up"].detail
    assert orders.settle(rejudge=True).verdict.accepted == 0


@pytest.fixture
def totals(shop):
    """Nine days of lines, each with an order of 10. Call it to deliver the orders' totals."""

    def deliver(*rows):
        shop.deliver(f"orders/{DAYS[0]}.csv", "\n".join(["order_id,total", *rows, ""]))
        shop.settle()
        return statuses(shop, "lines", "lines add up")

    daily(shop, "orders", ORDER, {"name": "total", "type": "decimal"})
    daily(shop, "lines", ORDER, AMOUNT, checks=[ADDS_UP])
    for order, day in enumerate(DAYS[:9]):
        shop.deliver(f"lines/{day}.csv", f"order_id,amount\n{order},10\n")
    deliver("99,1")
    return deliver


def test_a_total_that_comes_after_its_lines_is_compared_while_their_day_is_recent(shop, totals):
    assert totals("0,11", "1,11", "2,10") == ["PASS", "WARN", *["PASS"] * 7]
    assert ([each["day"] for each in alerts(shop)], shop.table("lines").height) == ([DAYS[1]], 9)
    assert totals("1,10") == ["PASS"] * 9


def test_a_day_whose_results_stay_with_a_changed_table_is_not_read_again(shop, totals, monkeypatch):
    totals("1,11")
    read = []
    monkeypatch.setattr(
        validation, "context_of", lambda day, others: read.append(day.dataset) or context_of(day, others)
    )
    assert totals("1,11", "2,10") == ["PASS", "WARN", *["PASS"] * 7]
    monkeypatch.setattr("kiosko_platform.ingest.rechecking._have_results", None)
    shop.settle()
    assert (read, open_incidents(shop)) == (["orders"], [])


def test_a_new_total_has_no_day_checked_against_a_later_snapshot(shop, totals):
    within_cap = {"name": "cap", "failing_rows": "select order_id from lines, caps where lines.amount > caps.amount"}
    shop.contract("caps", [AMOUNT])
    daily(shop, "lines", ORDER, AMOUNT, checks=[ADDS_UP, within_cap])
    for cap in (10, 5):
        shop.deliver("caps.csv", f"amount\n{cap}\n")
        totals(f"99,{cap}")
    assert statuses(shop, "lines", "cap") == ["PASS"] * 9


def test_a_check_of_a_daily_table_and_a_snapshot_is_tried_again_until_the_snapshot_changes(shop, totals):
    query = "select order_id from lines join orders using (order_id), fees where lines.amount + fees.amount <> total"
    shop.contract("fees", [AMOUNT])
    shop.deliver("fees.csv", "amount\n0\n")
    daily(shop, "lines", ORDER, AMOUNT, checks=[{"name": "lines add up", "failing_rows": query}])
    totals("7,10")
    assert totals("7,10", "8,11") == [*["PASS"] * 8, "WARN"]
    shop.deliver("fees.csv", "amount\n1\n")
    assert totals("7,10", "8,11", "99,1") == totals("7,10", "8,11") == ["PASS"] * 9


def test_a_later_snapshot_says_nothing_about_a_day_that_passed(orders):
    for total in (30, 40):
        orders.deliver("orders.csv", f"order_id,total\n1,{total}\n2,5\n")
        orders.settle()
    assert statuses(orders, "lines", "lines add up") == ["PASS"]


def test_a_warning_alerts_when_it_starts_and_opens_no_incident(shop):
    daily(shop, "s", AMOUNT, rules=[LARGE], on_violation="reject")
    for day, amount in zip(DAYS, (1, 500, 501, 2, 502), strict=False):
        shop.deliver(f"s/{day}.csv", f"amount\n{amount}\n")
        shop.settle()
    shop.settle(rejudge=True)
    assert [(each["kind"], each["day"]) for each in alerts(shop)] == [("warning", DAYS[1]), ("warning", DAYS[4])]
    assert (shop.table("s").height, open_incidents(shop)) == (5, [])


def test_a_warning_does_not_wait_for_its_table(shop):
    daily(shop, "orders", ORDER, {"name": "total", "type": "decimal"})
    daily(shop, "lines", ORDER, AMOUNT, checks=[ADDS_UP | {"severity": "warn"}])
    shop.deliver(f"lines/{DAYS[0]}.csv", "order_id,amount\n1,10.00\n")
    shop.settle()
    assert (statuses(shop, "lines", "lines add up"), shop.table("lines").height) == (["SKIP"], 1)
    shop.deliver(f"orders/{DAYS[0]}.csv", "order_id,total\n1,11.00\n")
    shop.settle()
    assert statuses(shop, "lines", "lines add up") == ["WARN"]


@pytest.mark.parametrize(("severity", "status"), [("warn", "WARN"), ("error", "FAIL")])
def test_drift_learns_from_the_record_and_stops_at_a_lasting_change(shop, severity, status):
    daily(shop, "s", AMOUNT, sla={"drift": {"severity": severity}}, on_violation="reject")
    for n, day in enumerate(DAYS[:10]):
        shop.deliver(
            f"s/{day}.csv", "amount\n" + "".join(f"{(row + n) * (100 if n > 5 else 1)}\n" for row in range(50))
        )
        if n == 5:
            shop.settle()
            shutil.rmtree(shop.data / "warehouse")
    shop.settle()
    assert statuses(shop, "s", "drift") == ["SKIP"] * 5 + ["PASS"] + [status] * 3 + ["PASS"]
    assert len(alerts(shop)) == (1 if severity == "warn" else 3)


def test_a_snapshot_that_fails_a_metric_replaces_nothing(shop):
    shop.contract("s", [AMOUNT], checks=[{"name": "total", "metric": "select sum(amount) from s", "maximum": 9}])
    for amount in (1, 10):
        shop.deliver("s.csv", f"amount\n{amount}\n")
        record = shop.settle()
    assert shop.table("s")["amount"].to_list() == [1] and "replaces nothing" in record.verdict["total"].detail


def test_no_metric_tells_a_protected_value_of_another_table_or_a_model(shop):
    shop.contract("staff", [{"name": "salary", "type": "integer", "pii": True}])
    checks = [{"name": "top", "metric": "select max(salary) from staff", "maximum": 1, "severity": "warn"}]
    shop.contract("s", [AMOUNT], checks=checks)
    own = {"name": "own", "metric": "select max(salary) from m", "maximum": 1, "severity": "warn"}
    shop.model("m", "from staff", checks=[*checks, own])
    shop.deliver("staff.csv", "salary\n917263\n")
    path = shop.deliver("s.csv", "amount\n1\n")
    shop.settle()
    said = (
        shop.kiosko("status").stdout + shop.kiosko("check", path, "--contract", shop.root / "contracts/s.yaml").stdout
    )
    assert said.count("withheld") == 4 and "917" not in said + str(alerts(shop))


def test_a_figure_is_withheld_on_stored_days_once_its_column_is_personal(shop):
    def declare(**protection):
        highest = {"name": "highest", "maximum": 5, "severity": "warn"}
        wage = {"name": "wage", "type": "integer", **protection}
        daily(shop, "staff", wage, checks=[highest | {"metric": "select max(wage) from staff"}])
        shop.model("pay", "select wage as w from staff", checks=[highest | {"metric": "select max(w) from pay"}])
        shop.settle()

    shop.deliver(f"staff/{DAYS[0]}.csv", "wage\n73519\n")
    declare()
    assert shop.files_holding("73,519", "records/datasets") and shop.files_holding("73,519", "records/model_checks")
    declare(pii=True)
    assert shop.files_holding("73,519", "records/datasets", "records/model_checks") == []
    assert shop.settle() is None


@pytest.fixture
def returns(shop):
    ticket = {"name": "ticket", "type": "integer"}
    shop.contract("sales", [STORE, ticket | {"pii": True}], primary_key=["store", "ticket"])
    daily(shop, "returns", STORE, ticket, foreign_keys=[{"columns": ["store", "ticket"], "table": "sales"}])
    shop.declare("policy", roles={"analyst": {"tables": {"sales": "all", "returns": "all"}}})
    shop.deliver("sales.csv", "store,ticket\nnorth,1\nsouth,2\n")
    shop.deliver(f"returns/{DAYS[0]}.csv", "store,ticket\nnorth,1\nnorth,2\n")
    shop.settle()
    return shop


def test_a_foreign_key_inherits_protection_so_that_tokens_join(returns):
    [row] = returns.query("analyst", "from returns join sales using (store, ticket)")
    assert row["store"] == "north" and str(row["ticket"]) != "1"


def test_a_foreign_key_releases_rows_and_notices_those_that_lose_their_row(returns):
    returns.deliver("sales.csv", "store,ticket\nnorth,2\nsouth,1\n")
    returns.settle()
    assert returns.table("returns").height == 2
    assert "1 published row whose store and ticket is no longer in sales" in str(open_incidents(returns))


def test_an_erasure_names_the_rows_that_refer_to_the_person_by_a_foreign_key(returns):
    def mentions(ticket):
        return "returns" in returns.kiosko("forget", "sales", f"ticket={ticket}", "--reason", "request").stdout

    assert (mentions(1), mentions(2)) == (True, False)


def test_a_model_that_fails_its_check_keeps_its_previous_version_until_it_passes(shop):
    shop.contract("s", [AMOUNT])
    checks = [{"name": "plausible", "failing_rows": "select 'x' from m where takings > 1000"}]
    shop.model("m", "select sum(amount) as takings from s", checks=checks)
    shop.deliver("s.csv", "amount\n10\n")
    shop.settle()
    shop.deliver("s.csv", "amount\n100000\n")
    with pytest.raises(KioskoError, match="plausible: the query gives 1 row"):
        shop.settle()
    assert shop.table("m").item() == 10 and "plausible" in str(open_incidents(shop))
    shop.deliver("s.csv", "amount\n10\n")
    shop.settle()
    [result] = json.loads(shop.kiosko("status", "--json").stdout)["named_checks"]
    assert (result["table"], result["status"], open_incidents(shop)) == ("m", "PASS", [])


@pytest.mark.parametrize(
    ("rows", "fault"),
    [("b\nb", "2 rows sharing a key"), ('""', "1 row with a missing key"), ("a", "a key that another day has")],
)
def test_a_daily_models_key_holds_over_all_days(shop, rows, fault):
    daily(shop, "s", AMOUNT, STORE)
    shop.model("m", "select store from s", daily=True, primary_key=["store"])
    for day, stores in zip(DAYS, ("a", rows), strict=False):
        shop.deliver(f"s/{day}.csv", "amount,store\n" + "".join(f"1,{store}\n" for store in stores.split()))
    with pytest.raises(KioskoError, match=fault):
        shop.settle()
    assert shop.table("m")["store"].to_list() == ["a"]


def test_a_model_is_checked_again_when_a_table_that_only_its_check_reads_changes(shop):
    shop.contract("s", [STORE])
    shop.contract("stores", [STORE])
    check = {"name": "known", "failing_rows": "from m anti join stores using (store)", "severity": "warn"}
    shop.model("m", "from s", checks=[check])
    shop.deliver("s.csv", "store\na\n")
    for stores in ("a", "b", "c"):
        shop.deliver("stores.csv", f"store\n{stores}\n")
        shop.settle()
    assert [(each["kind"], each["dataset"]) for each in alerts(shop)] == [("warning", "m")]


@pytest.mark.slow
def test_named_checks_reach_dagster_the_status_and_the_evidence(orders):
    from kiosko_platform.defs.build import build_definitions
    from kiosko_platform.defs.instance import open_instance

    orders.edit("contracts/lines.yaml", "checks:", f"rules: [{json.dumps(LARGE | {'sql': 'amount < 15'})}]\nchecks:")
    metric = {"name": "über 9", "metric": "select count(*) from m", "minimum": 9}
    orders.model("m", "from lines", checks=[metric])
    printed = orders.kiosko("run", status=1).stdout
    assert "FAIL lines add up" in printed and "large" in printed
    graph = build_definitions(orders.root).resolve_asset_graph()
    assert dg.AssetKey("orders") in graph.get(dg.AssetKey("raw_lines")).parent_keys
    evaluated = dg.DagsterEventType.ASSET_CHECK_EVALUATION
    with open_instance(orders.workspace) as instance:
        events = [event for run in instance.get_runs() for event in instance.all_logs(run.run_id, evaluated)]
    results = {each.check_name: each for each in (event.dagster_event.event_specific_data for event in events)}
    figures = {"large": "failed_rows", "lines_add_up": "failed_rows", "uber_9": "value"}
    assert [(results[n].passed, results[n].metadata[f].value) for n, f in figures.items()] == [
        (False, n) for n in (1, 2, 1)
    ]
    assert "1, expected at least 9" in orders.kiosko("status").stdout
    with (orders.data / "evidence/check-results.csv").open() as file:
        listed = {(row["table"], row["check"], row["status"]) for row in csv.DictReader(file)}
    assert listed >= {("lines", "large", "WARN"), ("lines", "lines add up", "FAIL"), ("m", "über 9", "FAIL")}


def check(**keys):
    return {"checks": [{"name": "c", **keys}]}


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (check(failing_rows="select total from orders"), 'returns "total", which is no column of the dataset'),
        (check(failing_rows="select order_id from m"), "need each other in a circle"),
        (check(failing_rows="select order_id from oders"), 'no table "oders". Did you mean "orders"'),
        (check(failing_rows="select nope from lines"), "nope"),
        (check(failing_rows="from read_csv('x.csv')"), "no table of the project"),
        (check(failing_rows="delete from lines"), "single SELECT"),
        (check(failing_rows="from lines", maximum=1), "only a metric takes"),
        (check(metric="select 1, 2"), "must give one number"),
        (check(metric="select 'a'"), "must give one number"),
        (check(metric="select 1", minimum=2, maximum=1), "Swap them"),
        (check(), "exactly one of failing_rows and metric"),
        (check(name="Volume", metric="select 1"), "taken by a check of Kiosko's own"),
        (check(name="large!", metric="select 1") | {"rules": [LARGE]}, 'taken by the check "large"'),
        ({"foreign_keys": [{"columns": ["amount"], "table": "orders"}]}, 'orders has no column "amount"'),
        ({"foreign_keys": [{"columns": ["id"], "table": "orders"}]}, 'names "id", which is no column'),
        ({"foreign_keys": [{"columns": ["amount"], "table": "orders", "to": ["total"] * 2}]}, "as many names"),
        ({"sla": {"drift": {}}}, "this is a snapshot"),
    ],
)
def test_a_badly_written_check_is_an_error_when_the_project_loads(shop, keys, message):
    shop.contract("orders", [ORDER, {"name": "total", "type": "decimal"}])
    shop.contract("lines", [ORDER, AMOUNT], **keys)
    shop.model("m", "from lines")
    assert message in shop.kiosko("contract", "lint", status=2).stderr


def test_only_a_contract_with_the_new_keys_has_a_new_rules_version():
    def version(**keys):
        return Contract.model_validate({"dataset": "d", "owner": "o", "schema": [AMOUNT], **keys}).rules_version

    rule = {"name": "r", "sql": "amount > 0"}
    assert version(rules=[rule]) == "9b6d4c1797570a9e"  # As release 0.1.0 gives it.
    edits = [{"rules": [rule | {"severity": "warn"}]}, {"rules": [rule]}, {"sla": {"drift": {}}}, {}]
    edits += [check(metric="select 1"), {"foreign_keys": [{"columns": ["amount"], "table": "t"}]}]
    assert len({version(**keys) for keys in edits}) == len(edits)
    assert version(**check(metric="select 1", description="Why.")) == version(**check(metric="select 1"))


def test_a_late_sale_joins_its_day_in_the_samples_daily_sales(sample):
    def sales():
        return sample.table("daily_sales").filter(day=date(2026, 8, 15), store_id="S01")["orders"].to_list()

    [before] = sales()
    late = "order_id,store_id,product_id,quantity,unit_price,order_ts\nLATE-1,S01,P001,1,0.55,2026-08-15T23:00:00\n"
    sample.deliver("orders/orders_2026-08-16.csv", late, received_at="2026-08-17T08:00:00")
    sample.settle()
    assert sales() == [before + 1]
