"""What arrives in PostgreSQL, and what a change of rows or columns does to it."""

import json
from contextlib import closing
from datetime import UTC, date, datetime, time
from decimal import Decimal
from random import Random

import polars as pl
import pytest

from kiosko_platform_tests.destinations.warehouse import ID, TEXT
from kiosko_platform_tests.till import D1, D2, D3, rest

pytestmark = pytest.mark.server


def test_only_changed_days_are_sent(bi):
    assert bi.send() == ""
    written = "select _kiosko_partition, xmin::text from analyst.visits"
    before, people = dict(bi.sql(written)), bi.sql("select xmin::text from analyst.people")
    assert bi.is_current()

    bi.visit(D2, "3,bob@example.org", "4,ann@example.org")
    bi.visit(D3, "5,ann@example.org")
    assert bi.send() == ""

    after = dict(bi.sql(written))
    assert after[D1] == before[D1] and after[D2] != before[D2]
    assert bi.sql("select xmin::text from analyst.people") == people
    assert bi.values("select id from analyst.visits") == [1, 2, 3, 4, 5]
    assert bi.columns("analyst.people") == ["age", "email", "id"]
    assert bi.values("select obj_description('analyst.people'::regclass)") == ["Those who've signed up."]


def test_awkward_text_arrives_as_it_is_served(bi):
    random = Random(0)
    pieces = ["\\.", "\n", "\r", "\r\n", '"', ",", "\\", "\\N", "é", "😀", "'", "%s", "\t", "NULL", "x"]
    texts = ["\\.", "a\n\\.\nb", None, *("".join(random.choices(pieces, k=random.randint(1, 5))) for _ in range(300))]
    bi.contract("notes", [{"name": 'a "note" 100%s', **TEXT, "description": "100% 'so' \\"}], "notes.parquet")
    pl.DataFrame({'a "note" 100%s': texts}).write_parquet(bi.data / "landing/notes.parquet")
    rest(bi.data / "landing/notes.parquet")
    bi.model("blanks", "select nullif(left(email, 0), case id when 1 then '' end) as blank from people")
    bi.declare(
        "policy",
        roles={"finance": {"raw_pii": True, "tables": {"notes": "all", "blanks": "all"}}},
        destinations={"bi": {"url_env": "BI_DB", "roles": ["finance"]}},
    )
    assert bi.send() == ""

    served = [text for row in bi.query("finance", "from notes") for text in row.values()]
    assert len(served) > 250 and "\\." in served
    assert bi.values("select * from finance.notes") == sorted(served, key=str)
    assert bi.values("select * from finance.blanks") == ["", None]


def test_every_type_keeps_its_value(bi):
    doc = {"name": "doc", "type": "json", "classification": "internal"}
    bi.contract("things", [ID, {"name": "price", "type": "decimal"}, {"name": "at", "type": "timestamp"}, doc])
    row = '9223372036854775807,9999999999999999.99,2026-03-02T23:59:59.999999-05:00,"{""a"": ""\\u0000""}"'
    rest(bi.deliver("things.csv", f"id,price,at,doc\n{row}\n"))
    made = {
        "id": 9223372036854775807,
        "price": Decimal("9999999999999999.99"),
        '"at"': datetime(2026, 3, 3, 4, 59, 59, 999999, UTC),
        "doc": {"a": "\0"},
        "id > 0": True,
        "id / id / 3": 1 / 3,
        "id * 'inf'::double": float("inf"),
        "id::ubigint * 2": 18446744073709551614,
        '"at"::date': date(2026, 3, 3),
        '"at"::timestamp': datetime(2026, 3, 3, 4, 59, 59, 999999),
        '"at"::timestamp::time': time(4, 59, 59, 999999),
        "[price, null]": [9999999999999999.99, None],
        "{'n': id}": {"n": 9223372036854775807},
        "('\\x00' || id)::blob": memoryview(b"\x009223372036854775807").cast("c"),
    }
    bi.model("kinds", f"select {', '.join(f'{sql} as c{n}' for n, sql in enumerate(made))} from things")
    bi.model("edges", """select "at"::date - 800000 as early, if(id > 0, 'infinity'::date, null) as late from things""")
    bi.policy(analyst={"kinds": "all", "edges": "all"})
    bi.sql(f"alter database {bi.database} set timezone = 'Asia/Tokyo'")
    assert bi.send() == ""

    assert bi.sql("select * from analyst.kinds") == [tuple(made.values())]
    assert bi.sql("select date '2026-03-03' - early, late::text from analyst.edges") == [(800000, "infinity")]


def test_a_nul_character_stops_only_its_table_and_the_message_gives_the_remedy(bi):
    bi.visits({"name": "note", **TEXT, "optional": True})
    bi.send()
    rest(bi.deliver(f"visits_{D3}.jsonl", json.dumps({"id": 7, "email": None, "note": "secret\0text"}) + "\n"))
    rest(bi.deliver("people.csv", "id,email,age\n3,cy@example.org,50\n"))

    problems = bi.send()
    assert f"note on {D3} has the character NUL" in problems and "secret" not in problems
    assert bi.values("select id from analyst.visits") == [1, 2, 3]
    assert bi.values("select id from analyst.people") == [3]
    assert bi.status() == {"visits": "a newer version is yet to be sent"}

    bi.visits({"name": "note", **TEXT, "optional": True, "pattern": r"[^\x00]*"})
    bi.run("--rejudge")
    assert bi.is_current()


@pytest.mark.parametrize(("name", "cause"), [("xmin", "reserved"), ("é" * 32, "63 bytes")])
def test_a_column_name_that_postgresql_cannot_take_is_refused(bi, name, cause):
    bi.people({"name": name, "type": "integer", "optional": True})
    assert cause in bi.send()
    assert bi.tables("analyst") == ["visits"]


def test_a_view_survives_new_rows_and_new_columns(bi):
    bi.send()
    bi.sql("create view public.counted as select count(id) as n from analyst.visits")
    bi.visits({"name": "minutes", "type": "integer", "optional": True})
    bi.visit(D3, "4,ann@example.org,15", header="id,email,minutes")
    assert bi.send() == ""
    assert bi.values("select n from counted") == [4]
    assert bi.values("select minutes from analyst.visits") == [15, None, None, None]


def test_a_column_gets_its_new_type(bi):
    bi.send()
    bi.people(type="decimal")
    assert bi.send() == ""
    assert bi.values("select age::text from analyst.people") == ["30.00", "40.00"]
    assert bi.columns("analyst.people") == ["age", "email", "id"]


def test_a_transaction_that_began_before_a_run_keeps_seeing_the_old_rows(bi):
    bi.send()
    with closing(bi.server.connect(bi.database, "ana")) as connection, connection.cursor() as reader:
        reader.execute("begin isolation level repeatable read; select count(*) from analyst.visits")
        rest(bi.deliver("people.csv", "id,email,age\n3,cy@example.org,50\n"))
        bi.visit(D2, "8,bob@example.org")
        assert bi.send() == ""
        reader.execute("select (select sum(id) from analyst.people), (select sum(id) from analyst.visits)")
        assert reader.fetchall() == [(3, 6)]


def test_a_dropped_table_or_schema_is_made_again(bi):
    bi.send()
    bi.sql("drop table analyst.visits; drop schema finance cascade; alter table analyst.people drop column age")
    assert not bi.is_current()
    assert bi.send() == ""
    assert (
        bi.values("select id from analyst.visits", "ana")
        == bi.values("select id from finance.visits", "fin")
        == [1, 2, 3]
    )
    assert bi.values("select age from analyst.people") == [30, 40]


def test_without_its_list_of_tables_a_schema_is_filled_again_once_it_is_empty(bi):
    bi.send()
    bi.sql("drop table analyst._kiosko_tables")
    assert "Drop the schema's other tables too" in bi.send()
    bi.sql("drop table analyst.people, analyst.visits, analyst.kiosko_status")
    assert bi.send() == ""
    assert bi.values("select id from analyst.visits", "ana") == [1, 2, 3]


def test_a_database_that_publishes_all_its_tables_takes_changes(bi):
    bi.sql("create publication everything for all tables")
    assert bi.send() == ""
    bi.visit(D2, "3,bob@example.org", "4,ann@example.org")
    assert bi.send() == ""
    assert bi.values("select id from analyst.visits") == [1, 2, 3, 4]


def test_a_list_that_is_no_valid_json_is_named(bi):
    bi.model("ratios", "select [id / 0] as shares from visits")
    destinations = {"bi": {"url_env": "BI_DB", "roles": ["finance"]}}
    bi.declare("policy", roles={"finance": {"tables": {"ratios": "all"}}}, destinations=destinations)
    assert "The column shares has a value that isn't valid JSON" in bi.send()


def constraints(bi, table):
    return bi.values(f"select conname from pg_constraint where conrelid = '{table}'::regclass")


def test_a_constraint_that_new_rows_break_outlasts_a_new_type_in_the_same_run(bi):
    bi.send()
    bi.sql("alter table finance.people add constraint adult check (age >= 18)")
    bi.people(type="decimal")
    rest(bi.deliver("people.csv", "id,email,age\n1,ann@example.org,5\n"))
    assert "break the constraint adult" in bi.send()
    assert (constraints(bi, "finance.people"), bi.values("select age from finance.people")) == (["adult"], [30, 40])


def test_a_foreign_key_is_made_again_after_the_key_that_it_needs(bi):
    rest(bi.deliver("staff.csv", "boss,id\n1,1\n1,2\n"))
    bi.policy(analyst={"staff": "all"})
    for kind in ("integer", "string"):
        bi.contract("staff", [{"name": name, "type": kind, "classification": "internal"} for name in ("boss", "id")])
        assert bi.send() == ""
        if kind == "integer":
            bi.sql("alter table analyst.staff add primary key (id), add foreign key (boss) references analyst.staff")
    assert constraints(bi, "analyst.staff") == ["staff_boss_fkey", "staff_pkey"]


def test_a_server_that_quotes_all_names_has_no_column_retyped(bi):
    bi.sql(f"alter database {bi.database} set quote_all_identifiers = on")
    assert bi.send() == "" and bi.is_current()


def test_one_run_removes_a_destination_whose_tables_refer_to_each_other(bi):
    bi.visit(D2, "2,bob@example.org")
    bi.send()
    bi.sql("alter table finance.people add primary key (id)")
    bi.sql("alter table finance.visits add foreign key (id) references finance.people")
    bi.policy(sent=())
    assert (bi.send(), bi.tables("finance")) == ("", [])
