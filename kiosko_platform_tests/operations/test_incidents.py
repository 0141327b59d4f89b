"""Whatever stops good data from flowing reaches a person, once, from a plain `kiosko run`."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from kiosko_platform.storage.audit import AuditLog
from kiosko_platform_tests.inbox import open_inbox
from kiosko_platform_tests.till import D1, D2

ID = [{"name": "id", "type": "integer"}]


def alerts(shop):
    path = shop.data / "alerts/alerts.jsonl"
    return [json.loads(line) for line in path.read_text().splitlines()] if path.exists() else []


def events(shop):
    return [(alert["event"], alert["incident"]["kind"]) for alert in alerts(shop)]


def status(shop):
    return json.loads(shop.kiosko("status", "--json").stdout)


def ago(days):
    return datetime.now(UTC) - timedelta(days)


def test_only_the_days_that_fell_due_after_the_first_run_alert(shop):
    shop.contract("s", ID, "s/{date}.csv")
    shop.declare("policy", schedule={"at": "00:00"})
    shop.deliver(f"s/{ago(6).date()}.csv", "id\n1\n")
    shop.settle()
    assert alerts(shop) == []
    path = shop.data / "records/first_runs.json"
    path.write_text(json.dumps({"s": {"time": ago(2).isoformat(), "ignored": []}}))
    shop.deliver(f"s/{ago(1).date()}.csv", "id\n2\n")
    shop.settle()
    shop.settle()
    [alert] = alerts(shop)
    day = str(ago(2).date())
    assert (alert["incident"]["kind"], alert["incident"]["day"]) == ("missing delivery", day)
    assert alert["link"] == f"http://127.0.0.1:3000/assets/raw_s?view=partitions&partition={day}"
    shop.deliver(f"s/{day}.csv", "id\n3\n")
    shop.settle()
    assert events(shop)[1:] == [("cleared", "missing delivery")]


def test_a_project_that_does_not_load_alerts_once_for_each_new_problem(shop, monkeypatch):
    shop.contract("s", [{"name": "id", "type": "integr"}])
    with open_inbox() as inbox:
        monkeypatch.setenv("KIOSKO_ALERT_URLS", inbox.url)
        shop.kiosko("run", status=2)
        shop.edit("contracts/s.yaml", "dataset:", "\n\ndataset:")
        shop.kiosko("run", status=2)
        assert inbox.titles == ["broken project"] and "integr" in inbox.messages[0]["message"]
        shop.declare("policy", rolls={})
        shop.kiosko("run", status=2)
        shop.declare("policy", roles={})
        shop.kiosko("run", status=2)
        shop.contract("s", ID)
        shop.run()
        assert inbox.titles[1:] == ["broken project", "Cleared: broken project"]


def test_an_error_outside_any_step_alerts_once(shop):
    (shop.root / "extensions.py").write_text("import nowhere\n")
    for _ in range(2):
        shop.kiosko("run", status=2)
    assert events(shop) == [("opened", "failed run")] and "extensions.py:1" in alerts(shop)[0]["incident"]["summary"]
    (shop.root / "extensions.py").unlink()
    shop.run()
    assert events(shop)[1:] == [("cleared", "failed run")]


def test_a_dead_run_of_format_version_1_clears_with_the_next_run(shop):
    died = {"kind": "failed run", "dataset": "daily", "day": D1, "summary": "run 1 failed: see its logs"}
    (shop.data / "records").mkdir(exist_ok=True)
    (shop.data / "records/incidents.json").write_text(json.dumps({"open": {f"process:/{D1}": died}}))
    (shop.data / "format_version").write_text("1\n")
    assert len(status(shop)["incidents"]) == 1
    shop.run()
    assert events(shop) == [("cleared", "failed run")]


def test_the_next_run_reports_a_killed_command(shop):
    (shop.data / "work/locks").mkdir(parents=True, exist_ok=True)
    (shop.data / "work/locks/command-0123").touch()
    shop.run()
    shop.run()
    assert events(shop) == [("opened", "failed run"), ("cleared", "failed run")]


@pytest.mark.parametrize(
    ("pattern", "file", "alerted"),
    [
        ("s/sales_{date}.csv", f"s/sale_{D1}.csv", True),
        ("s/sales_{date}.csv", "s/sales_2026-02-30.csv", True),
        ("s/sales_{date}.csv", "s/sales_2099-01-01.csv", True),
        ("s/sales_{date}.csv", f"s/new/sales_{D1}.csv", True),
        ("s/sales_{date}.csv", f"other/sales_{D1}.csv", False),
        ("s/sales_{date}.csv", f"s/sales_{D1}.csv.part", False),
        ("{date}/sales.csv", f"{D1}/sale.csv", True),
        ("sales.csv", "sales (1).csv", True),
        ("sales.csv", "drafts/sales.csv", False),
    ],
)
def test_a_new_file_that_no_run_reads_is_an_incident_of_its_folders_dataset(shop, pattern, file, alerted):
    shop.contract("sales", ID, pattern)
    shop.contract("a", ID, "quite_different.csv")
    shop.deliver("s/readme.txt", "It was here before the first run.")
    shop.settle()
    path = shop.deliver(file, "id\n1\n")
    shop.settle()
    shop.settle()
    found = [(alert["incident"]["dataset"], alert["incident"]["files"]) for alert in alerts(shop)]
    assert found == ([("sales", [file])] if alerted else [])
    path.unlink()
    shop.settle()
    assert status(shop)["incidents"] == []


def test_a_new_cause_alerts_again_and_other_counts_do_not(shop):
    schema = [*ID, {"name": "n", "type": "integer", "minimum": 0}]
    shop.contract("s", schema, sla={"row_count": {"min": 9}})
    contents = [("id,n\n1,x\n", 1), ("id,n\n1,x\n2,x\n3,3\n", 1), ("id,n\n1,x\n2,-1\n3,3\n", 2), ("1,1\n", 3)]
    for content, count in contents:
        shop.deliver("s.csv", content)
        shop.settle()
        assert events(shop) == [("opened", "failed checks")] * count, content


def test_a_resolved_incident_stays_closed_until_its_cause_changes(till):
    till.terms(sla={"max_quarantined_share": 0}, source={"end": D2})
    till.sell(D1, "a", "b,pie,1")
    till.settle(D1, D2)
    assert till.query("clerk", "select is_current from kiosko_status") == [{"is_current": False}]
    till.kiosko("resolve", "sales", "--day", D1, "--reason", "Ana says so")
    assert till.incidents() == [("missing delivery", D2)]
    till.kiosko("resolve", "sales", "--reason", "The store was closed")
    till.settle(D1, D2)
    assert till.incidents() == [] and "no file" not in till.kiosko("run").output
    assert [each["reason"] for each in status(till)["resolved"]] == ["Ana says so", "The store was closed"]
    assert till.files_holding("Ana says") == ["records/incidents.json"]
    assert AuditLog(till.workspace.disk).path.read_text().count('"resolve"') == 2
    till.sell(D1, "a", "b,pie,1", "c,tea,x")
    till.settle()
    assert till.incidents() == [("failed checks", D1)]
    assert [event for event, *_ in till.alerts()] == ["opened", "opened", "cleared", "cleared", "opened"]


def test_a_resolved_day_fails_no_run_that_validates_it_again_unasked(shop):
    shop.contract("s", ID, "s/{date}.csv", {"end": D1})
    shop.deliver(f"s/{D1}.csv", "id\nx\n")
    shop.settle()
    shop.kiosko("resolve", "s", "--day", D1, "--reason", "lost")
    shop.contract("s", [ID[0] | {"maximum": 9}], "s/{date}.csv", {"end": D1})
    assert list(shop.run()) == [("s", D1)]


def test_resolved_lost_references_open_again_for_another_column(shop):
    shop.contract("s", [{"name": name, "type": "integer", "references": f"{name}s.id"} for name in ("item", "till")])
    shop.deliver("s.csv", "item,till\n1,1\n")
    for name in ("items", "tills"):
        shop.contract(name, [ID[0] | {"unique": True}])
        shop.deliver(f"{name}.csv", "id\n1\n")
    shop.settle()
    for name in ("items", "tills"):
        shop.deliver(f"{name}.csv", "id\n2\n")
        shop.settle()
        assert "lost references" in shop.kiosko("resolve", "s", "--kind=drift", "--reason=known", status=2).stderr
        shop.kiosko("resolve", "s", "--kind=lost references", "--reason", "known")
    assert events(shop) == [("opened", "lost references"), ("cleared", "lost references")] * 2


def test_resolved_lost_references_stay_so_when_either_dataset_is_renamed(shop):
    for step, (own, other) in enumerate([("s", "items"), ("s", "items"), ("t", "items"), ("t", "goods")]):
        for path in (shop.root / "contracts").glob("[stig]*.yaml"):
            path.unlink()
        shop.contract(other, [ID[0] | {"unique": True}], "items.csv")
        shop.contract(own, [{"name": "item", "type": "integer", "references": f"{other}.id"}], "s.csv")
        if step < 2:
            shop.deliver("s.csv", "item\n0\n")
            shop.deliver("items.csv", f"id\n{step}\n")
        shop.settle()
        if step == 1:
            shop.kiosko("resolve", "s", "--reason", "known")
    assert events(shop) == [("opened", "lost references"), ("cleared", "lost references")]


def test_resolved_unfit_types_open_again_for_another_column(shop):
    shop.deliver("s.csv", "a,b\nx,y\n")
    for types in (("string", "string"), ("integer", "string"), ("integer", "integer")):
        shop.contract("s", [{"name": name, "type": kind} for name, kind in zip("ab", types, strict=True)])
        shop.settle()
        shop.kiosko("resolve", "s", "--reason", "known", status=None)
    assert events(shop) == [("opened", "unfit contract"), ("cleared", "unfit contract")] * 2


def test_resolve_says_what_it_cannot_close(shop):
    shop.contract("sales", ID, "{date}.csv", {"start": D1})
    shop.declare("models/nobodys", query="select id from sales")
    shop.run("--day", D1, status=1)
    for words, advice in [
        (["sale"], 'Did you mean "sales"?'),
        (["sales", "--day", D2], f"It has for {D1}."),
        (["nobodys"], "add an exception"),
    ]:
        assert advice in shop.kiosko("resolve", *words, "--reason", "why", status=2).stderr
    assert len(status(shop)["incidents"]) == 2


def test_python_assets_and_checks_alert_from_a_plain_run(shop):
    code = (
        "import dagster as dg\n"
        "@dg.asset_check(asset='s')\n"
        "def adds_up(): return dg.AssetCheckResult(passed=False)\n"
        "@dg.asset(deps=['s'])\n"
        "def report(): 1 / 0\n"
    )
    (shop.root / "extensions.py").write_text(code)
    shop.contract("s", ID)
    shop.deliver("s.csv", "id\n1\n")
    assert "adds_up" in shop.kiosko("run", status=1).output
    assert "the check adds_up failed" in (shop.data / "site/index.html").read_text()
    assert "its step failed" in (shop.data / "site/index.html").read_text()
    check, step = alerts(shop)
    assert check["link"].endswith("/assets/s?view=checks&checkDetail=adds_up")
    assert (step["incident"]["dataset"], step["incident"]["kind"]) == ("report", "failed run")
    (shop.root / "extensions.py").write_text(code.replace("False", "True").replace("1 / 0", "pass"))
    shop.run()
    assert events(shop)[2:] == [("cleared", "failed asset check"), ("cleared", "failed run")]
