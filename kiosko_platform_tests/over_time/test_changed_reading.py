"""A sender changes how it writes its files from one day on, and the contract follows."""

import pytest

from kiosko_platform.errors import KioskoError
from kiosko_platform_tests.tables.feeds import DAY1, DAY2, DAY3, EMAIL, KEY, ago, deliver, rows, text

FILES, CITY, HEADERLESS = "t/{date}*.csv", text("city"), {"header": False}
DELETED_SOON = {"days": 5, "on_expiry": "delete"}


@pytest.mark.parametrize(
    ("value", "before", "after", "published", "rejudged"),
    [
        ('"1.250"', ({"type": "float"}, {"decimal_mark": "."}), ({}, {"decimal_mark": ","}), "1.25", "1250.0"),
        ("03/08/2026", ({"type": "date"}, {"locale": "es_CO"}), ({}, {"locale": "en_US"}), "2026-08-03", "2026-03-08"),
        (
            "03/08/2026",
            ({"type": "date", "format": "%d/%m/%Y"}, {}),
            ({"format": "%m/%d/%Y"}, {}),
            "2026-08-03",
            "2026-03-08",
        ),
        ("Bogotá", (CITY, {}), ({}, {"encoding": "cp1252"}), "Bogotá", None),
        ("NA", (CITY | {"nullable": False}, {}), ({}, {"null_values": ["NA"]}), "NA", None),
    ],
)
def test_published_values_change_only_with_a_rejudge(shop, value, before, after, published, rejudged):
    shop.contract("t", [KEY, before[0] | {"name": "v"}], FILES, before[1])
    deliver(shop, f"t/{DAY1}.csv", "id,v", f"1,{value}")
    shop.settle()
    shop.contract("t", [KEY, before[0] | after[0] | {"name": "v"}], FILES, after[1])
    assert shop.settle().verdict.passed
    assert rows(shop, "t", "v") == published
    shop.settle(rejudge=True)
    assert rows(shop, "t", "v") == (rejudged or "")


def test_a_run_says_that_stored_days_keep_their_reading_and_a_new_file_for_one_is_refused(shop):
    price = {"name": "price", "type": "float"}
    shop.contract("t", [KEY, price], FILES, {"decimal_mark": ".", "end": DAY1})
    deliver(shop, f"t/{DAY1}.csv", "id;price", "1;1.250")
    shop.settle()
    shop.contract("t", [KEY, price], FILES, {"decimal_mark": ",", "end": DAY1})
    assert "1 day are read as they were published" in shop.kiosko("run").output
    deliver(shop, f"t/{DAY1}_late.csv", "id;price", "2;1,250")
    with pytest.raises(KioskoError, match="reads other values"):
        shop.settle()
    assert rows(shop, "t") == "1,1.25"


@pytest.mark.parametrize("optional", [False, True])
def test_stored_files_keep_a_column_whose_alias_is_replaced(shop, optional):
    shop.contract("t", [KEY, text("city", optional=optional, aliases=["Town"])], FILES)
    deliver(shop, f"t/{DAY1}.csv", "id,Town", "1,Cali")
    deliver(shop, f"t/{DAY3}.csv", "id,Town,Place", "3,Quito,Centro")
    shop.settle()
    shop.contract("t", [KEY, text("city", optional=optional, aliases=["Place"])], FILES)
    deliver(shop, f"t/{DAY2}.csv", "id,Place", "2,Lima")
    shop.settle()
    assert rows(shop, "t") == "1,Cali 2,Lima 3,Quito"
    if optional:
        shop.settle(rejudge=True)
        assert rows(shop, "t") == "1, 2,Lima 3,Centro"


def test_a_new_word_for_missing_releases_rows_and_applies_to_published_ones(shop):
    columns = [KEY, CITY, {"name": "n", "type": "integer"}]
    shop.contract("t", columns, FILES)
    deliver(shop, f"t/{DAY1}.csv", "id,city,n", "1,NA,1", "2,Cali,NA")
    shop.settle()
    shop.contract("t", columns, FILES, {"null_values": ["NA"]})
    shop.settle()
    assert rows(shop, "t") == "1,,1 2,Cali,"


@pytest.mark.parametrize(
    ("columns", "record"),
    [
        ([KEY, CITY, EMAIL], "2,Lima,bo@example.org"),
        ([KEY, CITY], "2,Lima"),
        ([KEY, CITY, text("zip", optional=True)], "2,Lima,15001"),
        ([KEY, text("zip", optional=True), EMAIL, CITY], "2,15001,bo@example.org,Lima"),
    ],
    ids=["swapped", "dropped", "dropped and added", "inserted"],
)
def test_a_file_without_a_header_keeps_its_order_of_fields(shop, columns, record):
    shop.contract("t", [KEY, EMAIL, CITY], FILES, HEADERLESS)
    deliver(shop, f"t/{DAY1}.csv", "1,ana@example.org,Cali", "3,eva@example.org,Quito", "x,held@example.org,Pasto")
    shop.settle()
    shop.contract("t", columns, FILES, HEADERLESS)
    deliver(shop, f"t/{DAY2}.csv", record)
    shop.settle()
    assert rows(shop, "t", "id", "city") == "1,Cali 2,Lima 3,Quito"
    assert rows(shop, "t_quarantine", "city") == "Pasto"
    shop.kiosko("forget", "t", "city=Quito", "--reason", "asked", "--apply")
    assert (rows(shop, "t", "id", "city"), shop.files_holding("eva@")) == ("1,Cali 2,Lima", [])


@pytest.mark.parametrize(("first", "then"), [("t/{date}.csv", "all.csv"), ("t/*.csv", "new/{date}.csv")])
def test_an_erasure_between_daily_and_snapshot_removes_only_the_person(shop, first, then):
    shop.contract("t", [KEY, EMAIL], first)
    deliver(shop, f"t/{DAY1}.csv", "id,email", "1,ana@example.org", "2,bo@example.org")
    shop.settle()
    (shop.data / f"landing/t/{DAY1}.csv").unlink()
    shop.contract("t", [KEY, EMAIL], then)
    shop.kiosko("forget", "t", "id=2", "--reason", "asked", "--apply")
    assert shop.files_holding("bo@") == []
    shop.contract("t", [KEY, EMAIL], first)
    shop.settle()
    assert rows(shop, "t") == "1,ana@example.org"


@pytest.mark.parametrize("then", ["all.csv", "new/{date}.csv"])
def test_retention_reaches_a_day_that_the_pattern_has_left(shop, then):
    shop.contract("t", [KEY, EMAIL], FILES)
    deliver(shop, f"t/{ago(9)}.csv", "id,email", "1,ana@example.org")
    shop.settle()
    shop.contract("t", [KEY, EMAIL], then, retention=DELETED_SOON)
    shop.kiosko("retention", "--apply")
    assert shop.files_holding("ana@") == []


def test_a_month_expires_as_a_month_after_the_files_become_daily(shop):
    shop.contract("t", [KEY], "t/{month}.csv")
    deliver(shop, "t/2026-03.csv", "id", "1")
    shop.settle()
    shop.contract("t", [KEY], FILES, retention=DELETED_SOON)
    assert "Nothing has expired" in shop.kiosko("retention", "--as-of", "2026-04-04").output
    assert "2026-03-01" in shop.kiosko("retention", "--as-of", "2026-04-07").output


def test_a_whole_days_file_lacks_no_hour_after_the_files_become_hourly(shop):
    shop.contract("t", [KEY], "t/{date}.csv", {"end": DAY1})
    deliver(shop, f"t/{DAY1}.csv", "id", "1")
    shop.settle()
    shop.contract("t", [KEY], "t/{date}_{hour}.csv", {"end": DAY1})
    assert shop.settle(DAY1).verdict.passed


def test_a_rejudge_of_a_day_that_was_unreadable_does_not_repeat_a_later_days_records(shop):
    at, amount = {"name": "at", "type": "timestamp"}, {"name": "amount", "type": "integer"}
    shop.contract("t", [at, amount], FILES, event_time="at")
    deliver(shop, f"t/{DAY1}.csv", "at,amt", f"{DAY1} 10:00,5")
    deliver(shop, f"t/{DAY2}.csv", "at,amount", f"{DAY1} 10:00,5", f"{DAY2} 10:00,9")
    shop.settle()
    shop.contract("t", [at, amount | {"aliases": ["amt"]}], FILES, event_time="at")
    shop.settle(DAY1, rejudge=True)
    assert rows(shop, "t", "amount") == "5 9"


def test_a_file_sent_again_is_not_read_in_the_format_of_an_older_one(shop):
    def declare(layout):
        shop.contract("t", [KEY, {"name": "v", "type": "date", "format": layout}], "t/*.csv")

    declare("%d/%m/%Y")
    deliver(shop, "t/north.csv", "id,v", "1,25/08/2026")
    deliver(shop, "t/south.csv", "id,v", "2,03/08/2026")
    shop.settle()
    declare("%m/%d/%Y")
    deliver(shop, "t/south.csv", "id,v", "2,08/03/2026")
    with pytest.raises(KioskoError, match="--rejudge"):
        shop.settle()
    deliver(shop, "t/north.csv", "id,v", "1,08/25/2026")
    assert (shop.settle().verdict.passed, rows(shop, "t")) == (True, "1,2026-08-25 2,2026-08-03")


def test_a_day_that_keeps_its_decimal_mark_follows_a_new_type_and_time_zone(shop):
    def declare(kind, **source):
        shop.contract("t", [{"name": "price", **kind}, {"name": "at", "type": "timestamp"}], FILES, source)
        shop.settle()

    deliver(shop, f"t/{DAY1}.csv", "price;at", f"1.250;{DAY1} 10:00")
    declare({"type": "float"}, decimal_mark=".")
    declare({"type": "decimal", "scale": 3}, decimal_mark=",")
    declare({"type": "decimal", "scale": 3}, decimal_mark=",", timezone="America/Bogota")
    assert rows(shop, "t") == f"1.250,{DAY1} 15:00:00+00:00"


@pytest.mark.parametrize("other", [CITY, {"name": "n", "type": "integer"}], ids=["published", "all held"])
def test_putting_the_fields_in_order_does_not_publish_an_erased_person(shop, other):
    shop.contract("t", [KEY, other, EMAIL], FILES, HEADERLESS)
    deliver(shop, f"t/{DAY1}.csv", "1,ana@example.org,5", "2,bo@example.org,6")
    shop.settle()
    shop.kiosko("forget", "t", "email=ana@example.org", "--reason", "asked", "--apply", status=None)
    shop.contract("t", [KEY, EMAIL, other], FILES, HEADERLESS)
    shop.settle(rejudge=other is CITY)
    assert (rows(shop, "t"), shop.files_holding("ana@")) == ("2,bo@example.org,6", [f"landing/t/{DAY1}.csv"])
