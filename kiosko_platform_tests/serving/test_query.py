import json
import struct
from decimal import Decimal

import pytest


def query(shop, sql, *words, role="analyst", status=0):
    return shop.kiosko("query", "--role", role, sql, *words, status=status)


def last_event(shop):
    return json.loads((shop.data / "audit/events.jsonl").read_text().splitlines()[-1])


def test_the_three_formats_give_the_same_figures(sample):
    sql = "select count(*) as n, sum(revenue) as revenue from fact_orders where order_ts::date = '2026-08-15'"
    assert query(sample, sql, "--format", "csv").stdout == "n,revenue\n8,19.90\n"
    assert query(sample, sql).stdout.split()[-2:] == ["8", "19.90"]
    assert sample.query("analyst", sql) == [{"n": 8, "revenue": 19.9}]
    assert sample.query("analyst", "from customers limit 0") == []
    assert query(sample, "select 1 as a limit 0", "--format", "csv").stdout == "a\n"


def test_json_keeps_every_digit_and_is_always_valid(sample):
    sql = (
        "select 12345678901234567.89 as a, [a] as b, 'nan'::double as c, '-inf'::double as d, 'NaN \"' as e, null as f"
    )
    rows = json.loads(query(sample, sql, "--format", "json").stdout, parse_float=Decimal, parse_constant=pytest.fail)
    exact = Decimal("12345678901234567.89")
    assert rows == [{"a": exact, "b": [exact], "c": "NaN", "d": "-Infinity", "e": 'NaN "', "f": None}]


def test_csv_defuses_formulas_and_leaves_numbers_alone(sample):
    text = query(sample, "select '=1+1' as a, -2 as b, -1e-7 as c, 'x,\"y' as d", "--format", "csv").stdout
    assert text.splitlines()[1] == '\'=1+1,-2,-1e-07,"x,""y"'


def test_a_query_reaches_nothing_but_the_role_and_each_denial_is_on_record(sample):
    data, own = sample.data, sample.data / "serving/analyst"
    before = sorted(own.rglob("*"))
    for sql in [
        "from orders",
        "from customers_quarantine",
        "select customer_phone from customers",
        f"from '{data}/serving/finance/customers/all.parquet'",
        f"from '{own}/customers/../../finance/customers/all.parquet'",
        f"from read_csv('{data}/landing/customers.csv')",
        f"from read_text('{data}/keys/token.key')",
        f"from glob('{data}/*')",
        f"copy (select 1) to '{own}/customers/new.parquet'",
        f"with x as (copy (select 1) to '{own}/customers/new.csv') from x",
        f"""pivot (from query('with x as (copy (select 1) to ''{own}/customers/new.csv'') from x')) on Count""",
        f"""from "Query" /**/ ('with x as (copy (select 1) to ''{own}/customers/new.csv'') from x')""",
        f"attach '{data}/kiosko.duckdb'",
        "create table t as pivot dim_product on category using count(*)",
        "set enable_external_access = true",
        "select 1; create table t as select 1",
    ]:
        refused = query(sample, sql, status=1)
        assert (refused.stdout, refused.stderr[:7]) == ("", "Denied:"), sql
        assert (last_event(sample)["action"], last_event(sample)["outcome"]) == ("query", "denied"), sql
    assert sorted(own.rglob("*")) == before
    assert sample.query("analyst", "select 'copy' as copy, 1 as query") == [{"copy": "copy", "query": 1}]


def test_a_mistake_is_status_2_and_its_text_is_not_logged(sample):
    assert "MARKED" in query(sample, "select MARKED from customers", status=2).stderr
    assert (last_event(sample)["outcome"], last_event(sample)["detail"]) == ("failure", {"tables": ["customers"]})
    query(sample, "selec MARKED", status=2)
    assert 'Did you mean "analyst"' in query(sample, "select 1", role="analystMARKED", status=2).stderr
    assert last_event(sample)["outcome"] == "denied"
    assert sample.files_holding("MARKED") == []


def test_an_unknown_table_gets_one_of_the_role_suggested(sample):
    assert (
        'analyst has no table "customer". Did you mean "customers"?' in query(sample, "from customer", status=2).stderr
    )
    assert "Choose from: " in query(sample, "from repairs", status=2).stderr


def test_a_windows_line_break_prints_as_a_line_break(sample):
    assert query(sample, "select 'a' || chr(13) || chr(10) || 'b' as note").stdout.split()[-2:] == ["a", "b"]


def test_a_table_with_a_day_gone_gives_no_answer_rather_than_a_wrong_one(sample):
    (sample.data / "serving/analyst/fact_orders/2026-08-14.parquet").unlink()
    assert "2026-08-14.parquet is gone" in query(sample, "select count(*) from fact_orders", status=2).stderr
    assert len(sample.query("analyst", "from customers")) == 6


def test_a_pivot_is_a_query(sample):
    sql = "pivot (select category from dim_product) on category using count(*)"
    assert sum(sample.query("analyst", sql)[0].values()) == 4


def test_a_role_can_be_tied_to_accounts_and_environments(shop, monkeypatch):
    shop.contract("people", [{"name": "n", "type": "integer"}])
    grant = {"tables": {"people": "all"}}
    shop.declare("policy", roles={"others": grant | {"users": ["x"]}, "tester": grant | {"environments": ["test"]}})
    shop.deliver("people.csv", "n\n1\n")
    shop.settle()
    monkeypatch.setenv("USER", "x")
    assert "isn't among the users" in query(shop, "from people", role="others", status=1).stderr
    assert "environment production" in query(shop, "from people", role="tester", status=1).stderr
    assert list(shop.data.glob("serving/tester/people/*")) == []
    monkeypatch.setenv("KIOSKO_ENVIRONMENT", "test")
    shop.settle()
    assert shop.query("tester", "from people") == [{"n": 1}]


def test_a_restricted_column_is_served_only_where_it_is_named(shop):
    shop.contract(
        "pay", [{"name": "n", "type": "integer"}, {"name": "wage", "type": "integer", "classification": "restricted"}]
    )
    shop.model("doubled", "select n, wage * 2 as twice from pay")
    broad = {"raw_pii": True, "tables": {"pay": "all", "doubled": "all"}}
    shop.declare("policy", roles={"broad": broad, "payroll": {"tables": {"pay": ["all", "wage"]}}})
    shop.deliver("pay.csv", "n,wage\n1,900\n")
    shop.settle()
    assert shop.query("broad", "from pay") == shop.query("broad", "from doubled") == [{"n": 1}]
    assert shop.query("payroll", "from pay") == [{"n": 1, "wage": 900}]


def test_the_database_files_are_in_the_format_that_duckdb_1_reads(sample):
    for file in ("kiosko.duckdb", "serving/analyst/analyst.duckdb"):
        assert struct.unpack_from("<4sQ", (sample.data / file).read_bytes(), 8) == (b"DUCK", 64)
