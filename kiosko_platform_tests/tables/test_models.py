"""Daily models whose days, inputs or query change."""

import shutil
from datetime import date

import pytest

from kiosko_platform.errors import KioskoError
from kiosko_platform.pipeline.runner import execute_directly
from kiosko_platform.pipeline.tasks import RunRequest, Task
from kiosko_platform.tables.model_checks import model_results
from kiosko_platform_tests.tables.feeds import DAY1, DAY2, DAY3, KEY, deliver, grant, rows

KIND = {"name": "kind", "type": "integer"}


def status(shop, table):
    [row] = shop.query("staff", f"select is_current, reason from kiosko_status where table_name = '{table}'")
    return row["is_current"], row["reason"]


@pytest.fixture
def events(shop):
    shop.contract("events", [KEY, KIND], "events/{date}.csv", {"start": DAY1, "end": DAY2})
    deliver(shop, f"events/{DAY1}.csv", "id,kind", "1,1")
    deliver(shop, f"events/{DAY2}.csv", "id,kind", "2,2")
    return shop


def test_two_days_may_swap_a_models_keys(events):
    events.model("kinds", "select kind, id from events", daily=True, primary_key=["kind"])
    events.settle()
    deliver(events, f"events/{DAY1}.csv", "id,kind", "1,2")
    deliver(events, f"events/{DAY2}.csv", "id,kind", "2,1")
    events.settle()
    assert rows(events, "kinds") == "1,2 2,1"
    deliver(events, f"events/{DAY1}.csv", "id,kind", "1,1")
    with pytest.raises(KioskoError, match="a key that another day has"):
        events.settle()


@pytest.mark.parametrize("failing", [DAY2, DAY3])
def test_a_day_cannot_take_a_key_from_one_that_keeps_it_by_failing(events, failing):
    check = {"name": "small", "failing_rows": "select * from kinds where id > 90"}
    events.model("kinds", "select kind, id from events", daily=True, primary_key=["kind"], checks=[check])
    events.contract("events", [KEY, KIND], "events/{date}.csv", {"start": DAY1, "end": DAY3})
    deliver(events, f"events/{DAY3}.csv", "id,kind", "3,3")
    events.settle()
    for n, day in enumerate((DAY1, DAY2, DAY3), 1):
        deliver(events, f"events/{day}.csv", "id,kind", f"{99 if day == failing else n},{n + 1}")
    with pytest.raises(KioskoError, match="fails its checks"):
        events.settle()
    assert events.table("kinds")["kind"].is_unique().all()
    deliver(events, f"events/{failing}.csv", "id,kind", f"9,{3 if failing == DAY2 else 4}")
    events.settle()
    assert rows(events, "kinds", "kind") == "2 3 4"


def test_a_model_that_waits_for_one_inputs_day_is_not_current_and_nor_is_its_total(events):
    events.contract("payments", [KEY], "payments/{date}.csv", {"start": DAY1, "end": DAY3})
    deliver(events, f"payments/{DAY1}.csv", "id", "1")
    deliver(events, f"payments/{DAY3}.csv", "id", "3")
    events.model("paid", "select e.id from events e left join payments using (id)", daily=True)
    events.model("total", "select count(*) as n from paid")
    grant(events, "total")
    events.settle()
    assert status(events, "total") == (False, f"paid {DAY2} waits for payments")
    deliver(events, f"payments/{DAY2}.csv", "id", "2")
    events.settle()
    assert (status(events, "total"), rows(events, "total")) == ((True, None), "2")


def test_a_daily_models_warning_goes_when_the_table_that_it_missed_arrives(events):
    events.contract("known", [KIND])
    deliver(events, "known.csv", "kind", "1")
    check = {"name": "known", "failing_rows": "select kind from kinds except select kind from known"}
    events.model("kinds", "select kind from events", daily=True, checks=[check | {"severity": "warn"}])
    for known, expected in ((["1"], ["PASS", "WARN"]), (["1", "2"], ["PASS", "PASS"])):
        deliver(events, "known.csv", "kind", *known)
        events.settle()
        assert [results[0].status for results in model_results(events.workspace, "kinds").values()] == expected


def test_the_status_says_that_an_edited_model_which_fails_is_withheld(events):
    checks = [{"name": "small", "metric": "select max(n) from total", "maximum": 10}]
    events.model("total", "select sum(kind) as n from events", checks=checks)
    grant(events, "total")
    events.settle()
    events.model("total", "select 100 * sum(kind) as n from events", checks=checks)
    with pytest.raises(KioskoError, match="fails its checks"):
        events.settle()
    assert "its rows are withheld until it is built" in status(events, "total")[1]


def test_a_total_is_not_current_while_only_some_days_are_built_again(events):
    events.model("total", "select count(*) as n from events")
    grant(events, "total")
    events.settle()
    shutil.rmtree(events.data / "warehouse")
    tasks = [Task(date.fromisoformat(DAY2), ("events",), ""), Task(None, ("total", "access_policy"), "")]
    assert not any(failures for _, failures in execute_directly(events.workspace, tasks, RunRequest()))
    assert status(events, "total") == (False, f"events {DAY1} is yet to be built")


def test_no_key_is_served_twice_when_two_days_both_claim_it(events):
    events.model("kinds", "select kind, id from events", daily=True, primary_key=["kind"])
    events.settle()
    deliver(events, f"events/{DAY1}.csv", "id,kind", "1,1", "3,2")
    deliver(events, f"events/{DAY2}.csv", "id,kind", "2,2", "4,4")
    with pytest.raises(KioskoError, match="a key that another day has"):
        events.settle()
    assert rows(events, "kinds") == "1,1 2,2 4,4"


def test_a_wrong_key_that_is_added_to_a_model_costs_no_day(events):
    events.model("lines", query := "select id, 1 as line from events", daily=True)
    events.settle()
    events.model("lines", query, daily=True, primary_key=["line"])
    with pytest.raises(KioskoError, match="a key that another day has"):
        events.settle()
    assert rows(events, "lines") == "1,1 2,1"


def test_a_model_of_bytes_is_served_and_masked(events):
    values = "unhex(md5(id::text)) as hash, unhex('ff0' || id) as secret, ['a'::blob] as parts, id::variant as any_type"
    events.model("m", f"select {values} from events", columns=[{"name": "secret", "pii": True}])
    grant(events, "m")
    events.settle()
    sql = "select lower(hex(hash)) = md5(any_type) as is_hash, parts, length(secret) as token from m"
    assert events.query("staff", sql) == [{"is_hash": True, "parts": ["a"], "token": 20}] * 2
