"""A project whose source is a database, over time."""

import json
import os
import re
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing, contextmanager
from datetime import UTC, date, datetime, timedelta
from itertools import product
from random import Random
from threading import Timer

import polars as pl
import pytest

from kiosko_platform.contracts.sources.connections import DatabaseConfig
from kiosko_platform.errors import KioskoError
from kiosko_platform.pipeline.polling import poll_sources
from kiosko_platform.sources.connecting import SourceError
from kiosko_platform.sources.database import table
from kiosko_platform.sources.database.opening import open_database
from kiosko_platform.sources.database.sqlite import SqliteReader, open_sqlite
from kiosko_platform.storage.incidents import incidents
from kiosko_platform_tests.commands import REPOSITORY
from kiosko_platform_tests.servers.processes import PASSWORD
from kiosko_platform_tests.servers.relay import relay
from kiosko_platform_tests.sources.conftest import AMOUNT, EMAIL, ID, ago, declare, ids, only, problems

DAY = {"name": "day", "type": "date"}
TABLE = {"url_env": "SHOP_DB", "table": "sales"}


@pytest.fixture
def sales(shop, database):
    """Three days of sales, which have been published. Call it to insert a sale."""

    def sell(number, days_ago, email="eva@example.org"):
        database(f"insert into sales values ({number}, '{ago(days_ago)}', 1.5, '{email}')")

    def contract(lag_days=3, source=None, **keys):
        daily = {**TABLE, "day_column": "day", "lag_days": lag_days, **(source or {})}
        declare(shop, {"database": daily}, ID, DAY, AMOUNT, EMAIL, **keys)

    database("create table sales (id int, day date, amount decimal(9, 2), email varchar(50))")
    for number, days_ago in ((1, 9), (2, 2), (3, 1)):
        sell(number, days_ago)
    sell.contract = contract
    contract()
    shop.settle()
    assert ids(shop) == [1, 2, 3]
    return sell


@pytest.fixture
def extracted(monkeypatch):
    """The days that are extracted from now on."""
    days, copy = [], table.DatabaseTable._copy
    monkeypatch.setattr(
        table.DatabaseTable, "_copy", lambda self, item, path: (days.append(str(item.day)), copy(self, item, path))
    )
    return days


def test_only_a_day_that_has_changed_is_extracted_again(shop, database, sales, extracted):
    shop.settle()
    assert extracted == []
    sales(4, 2)
    database("update sales set amount = 1.5 where id = 3")
    shop.settle()
    assert (extracted, ids(shop)) == ([ago(2)], [1, 2, 3, 4])
    database("update sales set amount = -1.5 where id = 3")
    database("delete from sales where id = 2")
    shop.settle()
    assert (ids(shop), float(shop.table("sales")["amount"].sum())) == ([1, 3, 4], 1.5)


@only("postgres", "mariadb")
def test_a_row_that_commits_after_a_later_one_was_read_is_published(shop, database, sales):
    with closing(database.server.connect(database.name)) as slow, slow.cursor() as cursor:
        cursor.execute("begin")
        cursor.execute(f"insert into sales values (4, '{ago(2)}', 1, 'a@example.org')")
        sales(5, 0)
        shop.settle()
        assert ids(shop) == [1, 2, 3, 5]
        cursor.execute("commit")
    shop.settle()
    assert ids(shop) == [1, 2, 3, 4, 5]


@only("sqlite")
def test_a_day_before_the_lag_is_read_again_when_it_is_named(shop, sales):
    sales(4, 9)
    shop.settle()
    assert ids(shop) == [1, 2, 3]
    shop.settle(ago(9))
    assert ids(shop) == [1, 2, 3, 4]


def a_day_passes(shop):
    (path,) = shop.data.glob("records/sources/*/*")
    path.write_text(json.dumps(json.loads(path.read_text()) | {"older": {"day": ago(1)}, "state": None}))
    shop.settle()


def test_older_days_follow_the_database_by_the_next_day(shop, database, sales, extracted):
    for number, days_ago in ((4, 8), (5, 8), (6, 7), (7, 8), (8, 8), (9, 8), (10, 9)):
        sales(number, days_ago)
    a_day_passes(shop)
    assert ids(shop) == [*range(1, 11)]
    shop.settle()
    extracted.clear()
    database("delete from sales where id = 4")
    database("update sales set amount = 0 where id = 6")
    shop.settle()
    assert extracted == []
    a_day_passes(shop)
    assert (sorted(extracted), ids(shop)) == ([ago(8), ago(7)], [1, 2, 3, 5, 6, 7, 8, 9, 10])
    assert (float(shop.table("sales")["amount"].sum()), problems(shop)) == (12, [])


@only("sqlite")
def test_a_recent_row_that_is_backdated_is_never_missing(shop, database, sales):
    sales(4, 1)
    shop.settle()
    database(f"update sales set day = '{ago(9)}' where id = 4")
    shop.settle()
    assert (ids(shop), problems(shop)) == ([1, 2, 3, 4], [])


@only("sqlite")
def test_a_nightly_purge_removes_no_published_row_though_it_spares_some(shop, database, sales, extracted):
    for number in range(10, 30):
        sales(number, 10 - number // 5)
    a_day_passes(shop)
    extracted.clear()
    for until in (14, 16, 21):
        database(f"delete from sales where id between 11 and {until}")
        a_day_passes(shop)
    assert (extracted, ids(shop), problems(shop)) == ([], [1, 2, 3, *range(10, 30)], [])
    assert purge_alerts(shop) == [ago(8)]


def purge_alerts(shop):
    alerts = shop.data / "alerts/alerts.jsonl"
    return re.findall(r"seems to have purged (.*?), so", alerts.read_text()) if alerts.exists() else []


@only("sqlite")
def test_a_purge_that_has_spared_an_old_row_takes_none_from_the_day_at_its_edge(shop, database, sales):
    for number in range(10, 30):
        sales(number, 8)
    a_day_passes(shop)
    database("delete from sales where id in (10, 11)")
    a_day_passes(shop)
    assert ids(shop) == [1, 2, 3, *range(10, 30)]


@only("sqlite")
def test_a_day_that_seems_purged_and_then_changes_is_named_until_it_is_extracted(shop, database, sales):
    for number in range(10, 14):
        sales(number, 7)
    a_day_passes(shop)
    database("delete from sales where id in (10, 11)")
    a_day_passes(shop)
    sales(14, 7)
    a_day_passes(shop)
    a_day_passes(shop)
    assert (ids(shop), purge_alerts(shop)) == ([1, 2, 3, 10, 11, 12, 13], [ago(7), ago(7)])
    shop.kiosko("run", "--day", ago(7), status=None)
    assert ids(shop) == [1, 2, 3, 12, 13, 14]


@only("sqlite")
def test_a_check_of_older_days_that_fails_stops_no_recent_day_and_can_be_turned_off(shop, database, sales, monkeypatch):
    def checksums(self, since, real=SqliteReader.checksums):
        if not since:
            raise SourceError("It timed out.")
        return real(self, since)

    monkeypatch.setattr(SqliteReader, "checksums", checksums)
    sales(4, 1)
    a_day_passes(shop)
    shop.settle()
    assert ids(shop) == [1, 2, 3, 4] and "couldn't be checked for changes. It timed out." in problems(shop)[0]
    sales.contract(source={"full_check_days": 0})
    a_day_passes(shop)
    assert problems(shop) == []


@only("sqlite")
def test_a_row_that_moves_between_older_days_is_counted_once(shop, database, sales):
    sales(4, 9)
    sales(5, 8)
    a_day_passes(shop)
    database(f"update sales set day = '{ago(8)}' where id = 4")
    a_day_passes(shop)
    assert (ids(shop), problems(shop)) == ([1, 2, 3, 4, 5], [])


@only("sqlite")
def test_an_erased_row_of_an_older_day_does_not_come_back_with_its_address_blanked(shop, database, sales):
    sales(4, 9, "bo@example.org")
    for number in range(5, 10):
        sales(number, 9)
    a_day_passes(shop)
    shop.kiosko("forget", "sales", "email=bo@example.org", "--reason=asked", "--apply", status=1)
    database("update sales set email = null where id = 4")
    a_day_passes(shop)
    database("delete from sales where id = 5")
    a_day_passes(shop)
    shop.settle()
    assert ids(shop) == [1, 2, 3, 5, 6, 7, 8, 9]
    assert (shop.data / "alerts/alerts.jsonl").read_text().count(f"kiosko run --day {ago(9)}") == 2


@only("sqlite")
def test_an_older_day_with_an_erasure_follows_the_database_again_once_it_is_named(shop, database, sales):
    sales(4, 9, "bo@example.org")
    sales(5, 9)
    a_day_passes(shop)
    shop.kiosko("forget", "sales", "email=bo@example.org", "--reason=asked", "--apply", status=1)
    database("delete from sales where id = 4; update sales set amount = 70 where id = 5")
    a_day_passes(shop)
    assert f"kiosko run --day {ago(9)}" in (shop.data / "alerts/alerts.jsonl").read_text()
    shop.kiosko("run", "--day", ago(9), "--day", ago(1), status=None)
    assert shop.table("sales")["amount"].max() == 70
    sales(6, 9)
    a_day_passes(shop)
    assert (ids(shop), problems(shop)) == ([1, 2, 3, 5, 6], [])


@only("sqlite")
def test_a_day_that_keeps_shrinking_has_all_days_checked_once(shop, database, sales, monkeypatch):
    for number in range(4, 8):
        sales(number, 1)
    shop.settle()
    starts, real = [], SqliteReader.checksums
    monkeypatch.setattr(SqliteReader, "checksums", lambda self, since: starts.append(since) or real(self, since))
    for number in range(4, 8):
        database(f"delete from sales where id = {number}")
        shop.settle()
    assert starts.count(None) == 1


@only("sqlite")
def test_a_merge_takes_a_row_that_is_given_an_older_day_which_others_have_left(shop, merged):
    merged(f"insert into sales values (4, '{ago(9)}', 4, null), (5, '{ago(9)}', 5, null), (6, null, 6, null)")
    a_day_passes(shop)
    merged(f"update sales set day = '{ago(1)}' where id in (4, 5)")
    assert 6 in merged(f"update sales set day = '{ago(9)}' where id = 6")


@only("sqlite")
def test_another_set_of_columns_rewrites_no_older_day_and_hides_no_later_change(shop, database, sales, extracted):
    database("alter table sales add column note text")
    a_day_passes(shop)
    assert sorted(extracted) == [ago(2), ago(1)]
    database("update sales set amount = 0 where id = 1")
    a_day_passes(shop)
    assert extracted[2:] == [ago(9)]


@only("sqlite")
def test_a_merge_takes_a_late_commit_in_an_older_day_but_not_each_day_that_a_row_left(
    shop, database, merged, extracted
):
    merged("insert into sales values " + ", ".join(f"({n}, '{ago(9)}', {n}, null)" for n in (4, 5, 6)))
    extracted.clear()
    database(f"update sales set day = '{ago(1)}', amount = 0 where id < 6 and id > 3")
    a_day_passes(shop)
    assert extracted == [ago(1)]
    database(f"insert into sales values (7, '{ago(9)}', 7, null)")
    a_day_passes(shop)
    assert merged() == {1: 1, 2: 2, 3: 3, 4: 0, 5: 0, 6: 6, 7: 7}


@only("sqlite")
def test_an_outage_longer_than_the_lag_leaves_no_gap(shop, sales):
    (path,) = shop.data.glob("records/sources/*/*")
    then = str(datetime.now(UTC) - timedelta(5))
    path.write_text(json.dumps(json.loads(path.read_text()) | {"listed_at": then}))
    sales(4, 7)
    shop.settle()
    assert ids(shop) == [1, 2, 3, 4]


@only("sqlite")
def test_today_waits_where_a_part_of_it_would_fail_volume(shop, database, sales):
    sales.contract(sla={"row_count": {"learn_weeks": 4}})
    sales(4, 0)
    shop.settle()
    assert ids(shop) == [1, 2, 3]


@only("sqlite")
@pytest.mark.parametrize("history", [False, True])
def test_a_merge_follows_rows_that_move_to_the_day_of_their_change(shop, database, history):
    database("create table sales (id int, day date, amount numeric)")
    database(f"insert into sales values (1, '{ago(3)}', 1), (2, '{ago(2)}', 2), (3, '{ago(2)}', 3)")
    merge = {"write_mode": "merge", "primary_key": ["id"], "sequence_by": "day", "history": history}
    declare(shop, {"database": TABLE | {"day_column": "day"}}, {"name": "id", "type": "integer"}, DAY, AMOUNT, **merge)
    shop.settle()
    database(f"update sales set day = '{ago(1)}', amount = amount * 10 where id < 3")
    shop.settle()
    assert sorted(shop.table("sales")["amount"]) == [3, 10, 20]
    assert not incidents(shop.workspace).open
    if history:
        assert sorted(shop.table("sales_history")["amount"]) == [1, 2, 3, 10, 20]


@pytest.fixture
def merged(shop, database):
    """Three rows of one day. Call it with a statement, to run that and get the table's amounts by id."""

    def contract(source=TABLE, **keys):
        columns = {"name": "id", "type": "integer"}, DAY, AMOUNT | {"minimum": 0}, EMAIL
        merge = {"write_mode": "merge", "primary_key": ["id"], "sequence_by": "day"}
        declare(shop, {"database": source | {"day_column": "day"}}, *columns, **merge | keys)

    def after(statement=None):
        if statement:
            database(statement)
        shop.settle()
        return dict(shop.table("sales").select("id", "amount").rows())

    database("create table sales (id int, day date, amount int, email varchar(50))")
    database("insert into sales values " + ", ".join(f"({n}, '{ago(2)}', {n}, 'p{n}@example.org')" for n in (1, 2, 3)))
    after.contract = contract
    contract()
    return after


@only("sqlite")
@pytest.mark.parametrize("sequence_by", ["day", None])
@pytest.mark.parametrize("days_ago", [2, 1])
def test_a_merged_row_keeps_its_last_good_version_while_its_update_is_held(shop, merged, sequence_by, days_ago):
    merged.contract(sequence_by=sequence_by)
    assert merged() == {1: 1, 2: 2, 3: 3}
    assert merged(f"update sales set day = '{ago(days_ago)}', amount = -1 where id = 2") == {1: 1, 2: 2, 3: 3}
    assert merged("update sales set amount = 10 where id = 1") == {1: 10, 2: 2, 3: 3}
    assert shop.table("sales_quarantine").height == 1
    shutil.rmtree(shop.data / "warehouse")
    assert merged() == {1: 10, 2: 2, 3: 3}
    assert merged("update sales set amount = 20 where id = 2") == {1: 10, 2: 20, 3: 3}
    assert merged("update sales set amount = 30 where id = 3") == {1: 10, 2: 20, 3: 30}
    assert shop.table("sales_quarantine").is_empty()
    assert len(list(shop.data.glob(f"deliveries/sales/{ago(2)}/*"))) == 1


@only("sqlite")
def test_an_erasure_reaches_a_last_good_version_that_the_database_has_overwritten(shop, merged):
    merged()
    assert merged(f"update sales set day = '{ago(1)}', amount = -1, email = null where id = 2") == {1: 1, 2: 2, 3: 3}
    shop.kiosko("forget", "sales", "email=p2@example.org", "--reason=asked", "--apply", status=1)  # The source is left.
    assert merged() == {1: 1, 3: 3}
    assert not [path for path in shop.data.glob("deliveries/**/*.csv") if "p2@" in path.read_text()]
    assert shop.files_holding('{"places_left": 1, "source_searched": false}', "audit")


@only("sqlite")
def test_a_new_query_takes_a_row_out_of_a_merge_only_as_a_delete(merged):
    merged()
    assert merged("delete from sales where id = 3") == {1: 1, 2: 2, 3: 3}
    merged.contract({"url_env": "SHOP_DB", "query": "select * from sales where id = 1"})
    assert merged() == {1: 1, 2: 2, 3: 3}
    marking = {"url_env": "SHOP_DB", "query": "select id, day, amount * (id = 1) as amount, email from sales"}
    merged.contract(marking, delete_when="amount = 0")
    assert merged() == {1: 1, 3: 3}


@only("sqlite")
@pytest.mark.parametrize("history", [False, True])
@pytest.mark.parametrize("sequence_by", ["day", None])
@pytest.mark.parametrize("seed", range(3))
@pytest.mark.slow
def test_a_merge_has_each_rows_last_good_state_whatever_the_database_does(shop, merged, seed, sequence_by, history):
    """Rows are updated in place or moved to a later day, made bad, mended, changed back and deleted."""
    keys = {"sequence_by": sequence_by, "history": history, "event_time": "day", "sla": {"freshness_hours": 200}}
    merged.contract(**keys)
    rng, expected, stored = Random(seed), merged(), {n: (2, n) for n in (1, 2, 3)}
    versions = {(n, 2): n for n in stored}
    for step in range(10):
        n, amount = rng.choice(list(stored)), rng.choice([-1, -1, 5, 6])
        statement = f"alter table sales add column unused_{step}"
        if step == 7:
            statement, _ = f"delete from sales where id = {n}", stored.pop(n)
        elif step % 4:
            days_ago = max(stored[n][0] - rng.choice([0, 1]), 0)
            statement = f"update sales set day = '{ago(days_ago)}', amount = {amount} where id = {n}"
            stored[n] = days_ago, amount
            if amount > 0:
                expected[n] = versions[n, days_ago] = amount
        assert merged(statement) == expected
        assert shop.table("sales_quarantine").height == sum(amount < 0 for _, amount in stored.values())
        assert bool(incidents(shop.workspace).open) == any(amount < 0 for _, amount in stored.values())
    shutil.rmtree(shop.data / "warehouse")
    assert merged() == expected
    if history:
        found = shop.table("sales_history").select("id", pl.col("day").cast(str), "amount").rows()
        assert sorted(found) == sorted((n, ago(days_ago), amount) for (n, days_ago), amount in versions.items())


@only("sqlite")
@pytest.mark.parametrize("history", [False, True])
def test_one_withdrawal_takes_back_all_extracts_of_a_merged_day(shop, merged, history):
    merged.contract(history=history)
    merged()
    merged(f"update sales set day = '{ago(1)}', amount = 10 where id = 1")
    merged("delete from sales where id = 2")
    said = shop.kiosko("withdraw", "sales", f"extract_{ago(2)}.csv", "--reason=wrong", "--apply").stdout
    assert ("Its keys go back" if history else "Its keys may leave the table") in said
    assert merged() == {1: 10}


@only("sqlite")
@pytest.mark.parametrize("address", ["new@example.org", "p2@example.org"])
def test_an_erasure_names_the_other_version_if_one_of_the_two_is_held(shop, merged, address):
    merged()
    merged(f"update sales set day = '{ago(1)}', amount = -1, email = 'new@example.org' where id = 2")
    said = shop.kiosko("forget", "sales", f"email={address}", "--reason=asked").output
    assert "1 other version of their rows" in said and "forget them by id (2)" in said


@only("sqlite")
@pytest.mark.parametrize("keys", [{}, {"primary_key": ["id"]}, {"primary_key": ["id"], "write_mode": "merge"}])
def test_a_day_that_came_as_a_file_and_then_from_the_database_is_not_doubled(shop, database, keys):
    columns = {"name": "id", "type": "integer"}, DAY
    declare(shop, {"files": "{date}.csv"}, *columns, **keys)
    shop.deliver(f"{ago(2)}.csv", f"id,day\n1,{ago(2)}\n2,{ago(2)}\n")
    shop.settle()
    database("create table sales (id int, day date)")
    database("insert into sales values " + ", ".join(f"({n}, '{ago(2)}')" for n in (1, 2, 3)))
    declare(shop, {"database": TABLE | {"day_column": "day"}}, *columns, **keys)
    shop.settle()
    assert (ids(shop), shop.table("sales_quarantine").height) == ([1, 2, 3], 0)
    declare(shop, {"files": "{date}.csv"}, *columns, **keys)
    shop.deliver(f"{ago(2)}.csv", "id,day\n" + "".join(f"{n},{ago(2)}\n" for n in (1, 2, 3, 4)))
    shop.settle()
    assert (ids(shop), shop.table("sales_quarantine").height) == ([1, 2, 3, 4], 0)


@only("sqlite")
def test_a_new_time_zone_moves_rows_between_days_and_names_a_day_that_it_empties(shop, database):
    database("create table sales (id int, at text)")
    times = [f"{ago(9)}T12:00Z", f"{ago(8)}T02:00Z", f"{ago(8)}T12:00Z", f"{ago(6)}T02:00Z"]
    database("insert into sales values " + ", ".join(f"({n}, '{at}')" for n, at in enumerate(times)))
    for zone in ("UTC", "America/Bogota"):
        source = {"database": TABLE | {"day_column": "at"}, "timezone": zone}
        declare(shop, source, ID, {"name": "at", "type": "timestamp"})
        shop.settle()
    assert ids(shop) == [0, 1, 2, 3]
    assert f"delivery:sales/{ago(6)}" in incidents(shop.workspace).open
    assert f"kiosko withdraw sales extract_{ago(6)}.csv" in shop.kiosko("status").output
    shop.kiosko("withdraw", "sales", f"extract_{ago(6)}.csv", "--reason=moved", "--apply")
    shop.settle()
    assert (ids(shop), shop.table("sales_quarantine").height) == ([0, 1, 2, 3], 0)


@only("sqlite")
def test_a_sqlite_file_that_has_not_changed_is_not_read(shop, sales, monkeypatch):
    shop.settle()
    monkeypatch.setattr("kiosko_platform.sources.database.sqlite.SqliteReader.checksums", None)
    shop.settle()
    assert (problems(shop), ids(shop)) == ([], [1, 2, 3])


@only("sqlite")
def test_an_emptied_table_removes_no_published_row(shop, database, sales):
    database("delete from sales")
    assert "now has no rows" in shop.settle().verdict["volume"].detail
    assert ids(shop) == [1, 2, 3]


def test_a_row_with_no_day_is_an_incident_until_it_gets_one(shop, database, sales):
    database("insert into sales values (4, null, 1, 'a@example.org')")
    shop.settle()
    assert "1 row whose day is missing" in problems(shop)[0]
    database(f"update sales set day = '{ago(9)}' where id = 4")
    shop.settle()
    assert (problems(shop), ids(shop)) == ([], [1, 2, 3, 4])


@pytest.mark.parametrize("names", [["email"], ["email", "note"]])
def test_null_and_empty_rows_are_counted_and_an_erased_row_is_not(shop, database, names):
    database(f"create table sales ({', '.join(f'{name} text' for name in names)})")
    database("insert into sales (email) values (null), (''), ('ana@example.org'), ('eva@example.org')")
    declare(shop, {"database": TABLE}, *({**EMAIL, "name": name, "nullable": name != "email"} for name in names))
    assert shop.settle().verdict.counts == {"rows": 4, "accepted": 2, "quarantined": 2, "discarded": 0}
    shop.kiosko("forget", "sales", "email=ana@example.org", "--reason=asked", "--apply", status=1)
    assert (shop.table("sales").height, shop.table("sales_quarantine").height) == (1, 2)


def test_a_forgotten_person_does_not_return_with_the_next_extract(shop, database, sales):
    sales(4, 2, "ana@example.org")
    shop.settle()
    said = shop.kiosko("forget", "sales", "email=ana@example.org", "--reason=asked", "--apply", status=1).output
    assert "sales in $SHOP_DB" in said
    assert "never writes to it" in said
    again = shop.kiosko("forget", "sales", "email=ana@example.org", "--reason=asked", "--apply").output
    assert "sales in $SHOP_DB, wasn't searched" in again
    sales(5, 2)
    sales(6, 1, "ana@example.org")
    shop.settle()
    assert ids(shop) == [1, 2, 3, 5]
    assert shop.files_holding("ana@example.org") == []


def test_a_withdrawn_extract_stays_out_until_its_rows_change(shop, database, sales):
    sales(4, 2)
    shop.settle()
    shop.kiosko("withdraw", "sales", f"extract_{ago(2)}.csv", "--reason=tests", "--apply")
    database("delete from sales where id = 2")
    sales(2, 2)  # The same rows, in another order.
    shop.settle()
    assert ids(shop) == [1, 3]
    database("delete from sales where id = 4")
    shop.settle()
    assert ids(shop) == [1, 2, 3]


@only("sqlite")
def test_an_expired_day_stays_out_though_the_database_keeps_it(shop, sales, extracted):
    sales.contract(lag_days=30, retention={"days": 5})
    shop.kiosko("retention", "--apply")
    sales(4, 9)
    shop.settle()
    assert (ids(shop), extracted) == ([2, 3], [])
    assert ago(9) not in shop.kiosko("retention").output


@only("sqlite")
def test_a_renamed_dataset_keeps_its_extracts(shop, sales, extracted):
    shop.edit("contracts/sales.yaml", "dataset: sales", "dataset: tickets")
    shop.settle()
    assert (ids(shop, "tickets"), extracted) == ([1, 2, 3], [])


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ({"table": "sale"}, "no such table|does not exist|doesn't exist"),
        ({"day_column": "dya"}, 'no column "dya" to be the day_column. Did you mean "day"'),
        ({"url_env": "NO_DB"}, "NO_DB is not set"),
    ],
)
def test_a_mistake_in_the_contract_is_an_incident_that_names_it(shop, sales, source, cause):
    sales.contract(source=source)
    shop.settle()
    assert pytest.RaisesExc(match=cause).matches(Exception(*problems(shop)))
    assert ids(shop) == [1, 2, 3]


@only("postgres", "mariadb")
def test_a_refused_login_is_one_incident_stops_no_other_dataset_and_shows_no_password(
    shop, database, sales, monkeypatch
):
    shop.contract("stores", [ID])
    shop.deliver("stores.csv", "id\n7\n")
    shop.declare("policy", roles={"analyst": {"tables": {"sales": "all"}}})
    monkeypatch.setenv("SHOP_DB", database.url.replace("s3cr3t", "s3cr3t%zz"))
    said = shop.kiosko("run", status=1).output + shop.kiosko("run", status=1).output + shop.kiosko("status").output
    assert "Can't read sales in $SHOP_DB" in said
    assert "password authentication failed" in said or "Access denied" in said
    assert (ids(shop), ids(shop, "stores")) == ([1, 2, 3], [7])
    assert shop.query("analyst", "select is_current from kiosko_status") == [{"is_current": False}]
    assert (shop.data / "alerts/alerts.jsonl").read_text().count("failed source") == 1

    monkeypatch.setenv("SHOP_DB", database.url)
    sales(4, 1)
    said += shop.kiosko("run").output
    assert (problems(shop), ids(shop)) == ([], [1, 2, 3, 4])
    assert shop.query("analyst", "select is_current from kiosko_status") == [{"is_current": True}]
    assert PASSWORD[:6] not in said
    assert shop.files_holding(PASSWORD[:6]) == []


@only("sqlite")
def test_status_and_erasure_need_no_source(shop, database, sales, monkeypatch):
    sales(4, 2)
    poll_sources(shop.workspace)
    database.path.unlink()
    shop.settle()
    monkeypatch.setattr(table, "open_database", None)
    assert "There is no file" in shop.kiosko("status").output
    shop.kiosko("forget", "sales", "id=2", "--reason=asked", "--apply", status=1)
    assert ids(shop) == [1, 3]


@contextmanager
def interrupted(database, monkeypatch, action):
    """A large day is waiting, and `action` happens in the middle of its extract."""
    numbers = "generate_series(4, 50000) as seq" if database.kind == "postgres" else "seq_4_to_50000"
    database(f"insert into sales select seq, '{ago(1)}', 1, 'eva@example.org' from {numbers}")
    with relay(database.server.port, 500_000, action) as port:
        monkeypatch.setenv("SHOP_DB", database.url.replace(f":{database.server.port}/", f":{port}/"))
        yield
    monkeypatch.setenv("SHOP_DB", database.url)


@only("postgres", "mariadb")
def test_a_server_killed_in_the_middle_of_an_extract_changes_nothing(shop, database, sales, monkeypatch):
    with interrupted(database, monkeypatch, database.server.stop), pytest.raises(KioskoError, match="Can't read sales"):
        shop.settle()
    shop.settle()
    assert "refused" in problems(shop)[-1]
    assert ids(shop) == [1, 2, 3]
    database.server.start()
    shop.settle()
    assert (problems(shop), len(ids(shop))) == ([], 50_000)


@only("postgres", "mariadb")
def test_a_server_that_falls_silent_is_given_up(shop, database, sales, monkeypatch):
    sales.contract(source={"timeout_seconds": 2})
    with interrupted(database, monkeypatch, lambda: True), pytest.raises(KioskoError, match="not answer within 2 s"):
        shop.settle()
    assert ids(shop) == [1, 2, 3]


@only("sqlite")
def test_another_accounts_database_in_wal_mode_gets_no_log_and_is_never_read_half_written(database, monkeypatch):
    database("pragma journal_mode = wal; create table sales (id int); insert into sales values (1)")
    monkeypatch.setattr("os.geteuid", lambda: database.path.stat().st_uid + 1)
    with open_database(DatabaseConfig(**TABLE), "UTC", database.path.parent) as reader:
        assert reader.checksums(None)[None].rows == 1
    assert list(database.path.parent.glob("*.db*")) == [database.path]
    opening = open_database(DatabaseConfig(**TABLE), "UTC", database.path.parent)
    with pytest.raises(KioskoError, match="written to while it was read"), opening:
        database("insert into sales values (zeroblob(10000))")


@only("sqlite")
def test_a_drivers_unforeseen_error_is_an_incident_and_the_other_datasets_run(shop, database, monkeypatch):
    declare(shop, {"database": TABLE}, ID)
    declare(shop, {"files": "stores.csv"}, ID, name="stores")
    shop.deliver("stores.csv", "id\n1\n")
    monkeypatch.setattr(table, "open_database", lambda *_: int("a secret"))
    shop.settle()
    [problem] = problems(shop)
    assert ids(shop, "stores") == [1] and "ValueError" in problem and "secret" not in problem


@only("postgres")
def test_a_time_that_gains_a_zone_is_extracted_again(shop, database):
    database("create table sales as select 1 as id, timestamp '2026-03-02 10:00' as sold")
    declare(shop, {"database": TABLE, "timezone": "America/Bogota"}, ID, {"name": "sold", "type": "timestamp"})
    shop.settle()
    assert shop.table("sales")["sold"].item().astimezone(UTC).hour == 15
    database("alter table sales alter sold type timestamptz using sold at time zone 'UTC'")
    shop.settle()
    assert shop.table("sales")["sold"].item().astimezone(UTC).hour == 10


@only("sqlite")
def test_a_write_that_was_interrupted_is_named(shop, database, sales):
    writer = f"""
import os, sqlite3
connection = sqlite3.connect({str(database.path)!r})
connection.execute("pragma cache_size = 1")
connection.executemany("insert into sales (email) values (?)", [["x" * 999]] * 999)
os._exit(0)"""
    subprocess.run([sys.executable, "-c", writer], check=True)
    shop.settle()
    assert "was interrupted" in problems(shop)[0]


@only("mariadb")
def test_a_float_with_declared_places_has_the_cents_that_the_database_shows(shop, database):
    database("create table sales (id int, amount float(10, 2))")
    database("insert into sales values (1, 300000.09)")
    declare(shop, {"database": TABLE}, ID, AMOUNT)
    shop.settle()
    assert str(shop.table("sales")["amount"].item()) == "300000.09"


@only("mariadb")
def test_a_mistake_in_a_query_is_named(shop, database):
    database("create table sales (id int)")
    declare(shop, {"database": {"url_env": "SHOP_DB", "query": "select sum(id) as id from sales group by 1"}}, ID)
    shop.settle()
    assert "Can't group on" in problems(shop)[0]


@only("sqlite")
def test_a_view_that_changes_by_itself_is_extracted_again(shop, database):
    database("create view sales as select abs(random() / 2) as id")
    declare(shop, {"database": TABLE}, ID)
    seen = set()
    for _ in range(4):
        shop.settle()
        seen.update(ids(shop))
    assert len(seen) == 4


def test_a_sqlite_log_that_was_just_written_is_no_proof_that_nothing_changes(tmp_path):
    path, config = tmp_path / "till.db", DatabaseConfig(url_env="SHOP_DB", table="sales")
    with closing(sqlite3.connect(path)) as writer:
        writer.executescript("pragma journal_mode = wal; create table sales (id int); insert into sales values (1)")
        with open_sqlite(path, config, "UTC") as reader:
            assert reader.state is None
        os.utime(f"{path}-wal", (0, 0))
        with open_sqlite(path, config, "UTC") as reader:
            assert reader.state


def test_sqlite_counts_the_same_rows_as_undated_however_old_they_are(tmp_path):
    days = "2026-02-28", "2026-02-30", "1026-02-28", "1900-01-01", "2026-2-28", "-2026-02-28"
    clocks = "", "10:00", "24:00:00", "23:59:60", "9:05", "10:00:00.1234567", "10:00:00.", "10"
    zones = "", " ", "Z", "z", "+05:30", " +14:00", "\t+01:00", "+0100", "+01:00 ", " UTC"
    values = [
        *map("".join, product(days, ("", " ", "T", "  ", "TT", " T", "\t"), clocks, zones)),
        None,
        5,
        2461000.5,
        b"x",
    ]
    with closing(sqlite3.connect(path := tmp_path / "till.db")) as writer, writer:
        writer.execute("create table sales (day)").executemany("insert into sales values (?)", zip(values))
    with open_sqlite(path, DatabaseConfig(url_env="SHOP_DB", table="sales", day_column="day"), "UTC") as reader:
        everything = reader.checksums(None)
        assert reader.checksums(date(2026, 8, 1)) == {None: everything[None]}
        assert everything[date(2026, 2, 28)].rows > 50


@pytest.mark.parametrize("parsed", ["json_extract('{}', note)", "(select count(*) from words where words match note)"])
def test_a_sqlite_function_that_fails_on_a_value_does_not_quote_it(tmp_path, parsed):
    with closing(sqlite3.connect(path := tmp_path / "till.db")) as writer:
        writer.executescript(
            "create virtual table words using fts5 (word); create table sales as select 'Eva: x' as note"
        )
    config = DatabaseConfig(url_env="SHOP_DB", query=f"select {parsed} as parsed from sales")
    with pytest.raises(SourceError, match=r"^SQLite says: (?!.*Eva)"), open_sqlite(path, config, "UTC") as reader:
        reader.checksums(None)


@only("sqlite")
def test_the_manuals_rounding_mends_a_float_and_turns_no_text_into_a_number(shop, database):
    database("create table sales (id int, amount)")
    database("insert into sales values (1, 4.449999999999999), (2, 'N/A'), (3, '1,234.50')")
    (rounded,) = re.findall(r"`(iif\(.*?)`", (REPOSITORY / "docs/sources.md").read_text())
    declare(shop, {"database": {"url_env": "SHOP_DB", "query": f"select id, {rounded} from sales"}}, ID, AMOUNT)
    shop.settle()
    assert shop.table("sales")["amount"].cast(pl.String).to_list() == ["4.45", "1234.50"]


def test_a_sqlite_column_whose_name_is_not_utf8_is_named_as_the_cause(tmp_path):
    with closing(sqlite3.connect(path := tmp_path / "till.db")) as writer:
        writer.executescript(
            """create table sales (anno int); pragma writable_schema = on;
            update sqlite_master set sql = replace(sql, 'nn', cast(x'f1' as text))"""
        )
    with pytest.raises(SourceError, match="isn't UTF-8"), open_sqlite(path, DatabaseConfig(**TABLE), "UTC") as reader:
        reader.checksums(None)


def test_a_sqlite_view_that_never_names_its_columns_is_given_up(tmp_path):
    endless = "with recursive n (id) as (select 1 union all select id from n), m as (select max(id) id from n)"
    sqlite3.connect(path := tmp_path / "till.db").close()
    config = DatabaseConfig(url_env="SHOP_DB", query=f"{endless} select a.id from m a, m b", timeout_seconds=1)
    with pytest.raises(SourceError, match="did not answer"), open_sqlite(path, config, "UTC") as reader:
        reader.column_names()
        reader.checksums(None)


def test_a_sqlite_writer_that_closes_as_kiosko_opens_leaves_it_no_log_to_make(tmp_path, monkeypatch):
    program = (
        "import sqlite3, sys; c = sqlite3.connect(sys.argv[1]); c.executescript(input()); print(); sys.stdin.read()"
    )
    command = [sys.executable, "-uc", f"{program}; c.close()", path := tmp_path / "till.db"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0) as writer:
        writer.stdin.write(b"pragma journal_mode = wal; create table sales (id int); insert into sales values (1)\n")
        writer.stdout.readline()

        def connect(*args, real=sqlite3.connect, **options):
            writer.communicate()
            assert (tmp_path / "till.db-wal").exists() and (tmp_path / "till.db-shm").exists()
            return real(*args, **options)

        monkeypatch.setattr("os.geteuid", lambda: path.stat().st_uid + 1)
        monkeypatch.setattr(sqlite3, "connect", connect)
        with open_sqlite(path, DatabaseConfig(**TABLE), "UTC") as reader:
            assert reader.checksums(None)[None].rows == 1
    subprocess.run(command, input=b"pragma journal_mode = delete\n", check=True, capture_output=True)


def test_a_sqlite_table_may_have_a_dot_and_a_newer_schema_is_not_called_corrupt(tmp_path):
    config = DatabaseConfig(url_env="SHOP_DB", table="main.dbo.Sales")
    with closing(sqlite3.connect(path := tmp_path / "till.db")) as writer:
        writer.executescript('create table "dbo.Sales" (id int primary key); create view v as select 1')
        with open_sqlite(path, config, "UTC") as reader:
            assert reader.definition().primary_key == reader.column_names() == ["id"]
        writer.executescript(
            "pragma writable_schema = on; update sqlite_master set sql = sql || ' new syntax' where name = 'v'"
        )
    with pytest.raises(SourceError, match="A newer SQLite"), open_sqlite(path, config, "UTC"):
        pass


def test_a_sqlite_log_without_its_index_gets_none_that_would_lock_writers_out(tmp_path, monkeypatch):
    with closing(sqlite3.connect(path := tmp_path / "till.db")) as writer:
        writer.executescript("pragma locking_mode = exclusive; pragma journal_mode = wal; create table sales (id int)")
        monkeypatch.setattr("os.geteuid", lambda: path.stat().st_uid + 1)
        with pytest.raises(SourceError, match="only its writers"), open_sqlite(path, DatabaseConfig(**TABLE), "UTC"):
            pass


@only("postgres")
@pytest.mark.parametrize(
    "parsed",
    [
        "to_tsquery(email || ' a b')::text",
        "email::regclass::text",
        "('a.b.' || email)::regclass::text",
        "has_column_privilege('sales', email, 'select')::text",
    ],
)
def test_a_query_that_parses_a_value_does_not_quote_it(shop, database, parsed):
    database("create table sales (email text); insert into sales values ('eva@example.org')")
    declare(shop, {"database": {"url_env": "SHOP_DB", "query": f"select {parsed} as email from sales"}}, EMAIL)
    shop.settle()
    assert ["eva@" in each for each in problems(shop)] == [False]


@only("sqlite")
def test_a_sqlite_view_that_never_answers_is_given_up(shop, database):
    database(
        "create view sales as with recursive n (id) as (select 1 union all select id from n) select max(id) id from n"
    )
    declare(shop, {"database": TABLE | {"timeout_seconds": 1}}, ID)
    poll_sources(shop.workspace)
    assert "did not answer within 1 s" in problems(shop)[0]


def before_the_next_extract(monkeypatch, action):
    copy, pending = table.DatabaseTable._copy, [action]
    monkeypatch.setattr(
        table.DatabaseTable, "_copy", lambda *arguments: (pending and pending.pop()(), copy(*arguments))
    )


@only("postgres")
def test_a_reload_that_commits_while_the_extract_waits_is_seen_whole(shop, database, sales, monkeypatch):
    sales(4, 2)
    with closing(database.server.connect(database.name)) as job, job.cursor() as cursor:
        commit = Timer(0.5, cursor.execute, ["commit"])
        reload = "begin; create temp table kept as table sales; truncate sales; insert into sales table kept"
        before_the_next_extract(monkeypatch, lambda: (cursor.execute(reload), commit.start()))
        shop.settle()
        commit.join()
    assert ids(shop) == [1, 2, 3, 4]


def test_a_day_that_was_extracted_half_reloaded_is_extracted_again(shop, database, sales, monkeypatch):
    sales(4, 2)
    before_the_next_extract(monkeypatch, lambda: database("delete from sales where id = 2"))
    shop.settle()
    assert ids(shop) == [1, 3, 4]
    sales(2, 2)  # The day has the checksum again that the poll saw.
    shop.settle()
    assert ids(shop) == [1, 2, 3, 4]


@only("mariadb")
def test_a_poll_that_is_given_up_leaves_no_query_on_the_server(shop, database):
    database("create view sales as select benchmark(1e10, md5(rand())) as id")
    declare(shop, {"database": TABLE | {"timeout_seconds": 1}}, ID)
    poll_sources(shop.workspace)
    assert "did not answer within 1 s" in problems(shop)[0]
    database("set lock_wait_timeout = 10; drop view sales")  # It would wait for that query, and fail.


@only("mariadb")
def test_a_reload_under_a_table_lock_is_seen_whole(shop, database, sales, monkeypatch):
    sales(4, 2)
    database("create table kept as select * from sales")
    with closing(database.server.connect(database.name)) as job, job.cursor() as cursor:
        steps = ["truncate sales", "insert into sales select * from kept", "unlock tables"]
        finish = Timer(0.5, lambda: list(map(cursor.execute, steps)))
        before_the_next_extract(
            monkeypatch, lambda: (cursor.execute("lock tables sales write, kept read"), finish.start())
        )
        shop.settle()
        finish.join()
    assert ids(shop) == [1, 2, 3, 4]


@only("sqlite")
def test_a_quoted_column_that_is_gone_is_an_error_and_not_its_own_name(shop, database):
    database("create table sales (id int, email text); insert into sales values (1, 'a\"b@example.org')")
    query = """select "id", "email" from "sales" where email <> 'x"y' -- "a" comment"""
    declare(shop, {"database": {"url_env": "SHOP_DB", "query": query}}, ID, EMAIL)
    shop.settle()
    database("alter table sales rename email to mail")
    shop.settle()
    assert shop.table("sales").rows() == [(1, 'a"b@example.org')] and "no such column: email" in problems(shop)[0]


@pytest.mark.parametrize(("mode", "makes_a_log"), [(0o664, False), (0o444, False), (0o644, True)])
def test_a_sqlite_log_is_made_only_if_the_files_group_could_write_to_it(tmp_path, monkeypatch, mode, makes_a_log):
    with closing(sqlite3.connect(path := tmp_path / "a.db")) as connection:
        connection.executescript("pragma journal_mode = wal; create table sales (id int)")
    if os.geteuid() == 0:
        os.chown(path, 5001, -1)
        monkeypatch.setattr(os, "geteuid", lambda: 5001)
    path.chmod(mode)
    monkeypatch.setattr(os, "getegid", lambda: path.stat().st_gid + 1)
    with open_sqlite(path, DatabaseConfig(**TABLE), "UTC") as reader:
        reader.checksums(None)
    assert (tmp_path / "a.db-wal").exists() == makes_a_log
