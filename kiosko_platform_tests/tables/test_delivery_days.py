"""`_day` in models, and feeds that come by the month or by the hour."""

from datetime import date
from zipfile import ZipFile

import pytest

from kiosko_platform.contracts.sources.file_pattern import day_of
from kiosko_platform.errors import ContractError
from kiosko_platform.record.calendar import missing_days
from kiosko_platform.sources.discovery import scan_landing
from kiosko_platform_tests.tables.feeds import DAY1, DAY2, EMAIL, KEY, ago, deliver, grant, rows


def test_a_model_reads_the_delivery_day_and_a_star_leaves_it_out(shop):
    shop.contract("s", [KEY, {"name": "filename", "type": "integer"}], "s/{date}.csv")
    queries = {
        "select _day as day, sum(id) as n from s group by all": f"{DAY1},1 {DAY2},2",
        f"from s where _day = '{DAY2}'": "2,0",
        "select _DAY, * exclude (filename) from s": f"{DAY1},1 {DAY2},2",
        "select b.*, a._day from s a join s b on a._day < b._day": f"2,0,{DAY1}",
        "with d as (select *, _day from s) select * from d where id = 1": f"1,0,{DAY1}",
        "select id from s where _day = (select max(_day) from s)": "2",
        "select id * 2 as _day, count(*) as n from s group by _day": "2,1 4,1",
        "select * from m2 where _day is not null": f"{DAY1},1 {DAY2},2",
    }
    for n, query in enumerate(queries):
        shop.model(f"m{n}", query)
    grant(shop, "s", "m0")
    deliver(shop, f"s/{DAY1}.csv", "id,filename", "1,0")
    deliver(shop, f"s/{DAY2}.csv", "id,filename", "2,0")
    shop.settle()
    assert {query: rows(shop, f"m{n}") for n, query in enumerate(queries)} == queries
    assert shop.query("staff", "from m0 order by day")[0] == {"day": DAY1, "n": 1}
    assert list(shop.query("staff", "from s")[0]) == ["id", "filename"]


def test_a_star_beside_the_delivery_day_keeps_its_masks(shop):
    shop.contract("s", [KEY, EMAIL], "s/{date}.csv")
    shop.model("m", "select _day, * from s")
    grant(shop, "m")
    deliver(shop, f"s/{DAY1}.csv", "id,email", "1,ana@example.org")
    shop.settle()
    [row] = shop.query("staff", "from m")
    assert (row["_day"], row["id"]) == (DAY1, 1) and "@" not in row["email"]


def test_a_snapshot_has_no_delivery_day(shop):
    shop.contract("s", [KEY])
    shop.model("m", "select _day from s")
    with pytest.raises(ContractError, match="_day"):
        shop.settle()


@pytest.mark.parametrize(
    ("pattern", "name", "day"),
    [
        ("b_{month}.csv", "b_202603.xlsx", date(2026, 3, 1)),
        ("b_{month}*.csv", "b_20260302.csv", None),
        ("b_{month}.csv", "b_2026-13.csv", None),
        ("{date}/{date}{hour}.csv", "2026-03-02/2026030223.csv", date(2026, 3, 2)),
        ("{hour}/{date}.csv", "07/2026-03-02.csv", date(2026, 3, 2)),
        ("{date}T{hour}.csv", "2026-03-02T24.csv", None),
    ],
)
def test_the_day_in_a_name(pattern, name, day):
    assert day_of(pattern, name) == day


def test_a_monthly_file_is_due_once_its_month_has_ended(shop):
    first, second, *later, _this_month = sorted({ago(days)[:7] for days in range(130)})
    shop.contract("b", [KEY], "b/budget_{month}.csv", {"start": f"{first}-15"})
    for month in (first, *later):
        deliver(shop, f"b/budget_{month}.csv", "id", "1")
    shop.settle()
    assert shop.table("b").height == 1 + len(later)
    assert missing_days(shop.workspace, "b", scan_landing(shop.workspace)) == [date.fromisoformat(f"{second}-01")]


def test_an_hour_without_a_file_fails_volume_until_it_comes(shop):
    spring = "2026-03-29"  # In Madrid it has no hour 02.
    shop.contract("h", [KEY], "h/{date}_{hour}.csv", {"start": spring, "end": spring, "timezone": "Europe/Madrid"})
    for hour in set(range(24)) - {2, 7}:
        deliver(shop, f"h/{spring}_{hour:02}.csv", "id", str(hour))
    verdict = shop.settle().verdict
    assert verdict.published and verdict["volume"].status == "FAIL" and verdict["volume"].detail.endswith("hour 07")
    with ZipFile(shop.data / f"landing/h/{spring}_07.zip", "w") as file:
        file.writestr("rows.csv", "id\n7\n")
    assert shop.settle().verdict.passed


def test_a_daily_model_reads_a_monthly_input_only_through_a_whole_one(shop):
    number = {"name": "n", "type": "integer"}
    shop.contract("sales", [number], "sales_{date}.csv")
    shop.contract("rates", [{"name": "rate", "type": "integer"}], "rates_{month}.csv")
    shop.model("doubled", "select 2 * rate as rate from rates", daily=True)
    shop.model("priced", "select n * rate as total from sales, doubled", daily=True)
    assert "doubled has rows only on a month's first day" in shop.kiosko("contract", "lint", status=2).stderr
    shop.model("doubled", "select _day as month, 2 * rate as rate from rates")
    shop.model(
        "priced", "select n * rate as total from sales join doubled on month = date_trunc('month', _day)", daily=True
    )
    for name, content in (
        ("sales_2026-03-02", "n\n3\n"),
        ("rates_2026-02", "rate\n1\n"),
        ("rates_2026-03", "rate\n5\n"),
    ):
        shop.deliver(f"{name}.csv", content)
    shop.settle()
    assert shop.table("priced").rows() == [(30,)]


@pytest.mark.parametrize(
    ("query", "status"),
    [
        ("select n from sales union all select -n as n from rent", 0),
        ("with money as (select n from sales union all select n from rent) select sum(n) as n from money", 0),
        ("with r as (select max(n) as most from rent) select n from sales where n < (select most from r)", 2),
        ("select n from sales except select n from rent", 2),
    ],
)
def test_a_daily_model_may_unite_a_monthly_input_with_a_daily_one(shop, query, status):
    for name, placeholder in (("sales", "{date}"), ("rent", "{month}")):
        shop.contract(name, [{"name": "n", "type": "integer"}], f"{name}_{placeholder}.csv")
    shop.model("m", query, daily=True)
    assert ("a month's first day" in shop.kiosko("contract", "lint", status=status).output) == bool(status)
