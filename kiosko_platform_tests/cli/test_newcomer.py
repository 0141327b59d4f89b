"""Slips that a newcomer makes, and what they are told."""

import sqlite3
from contextlib import closing

import pytest

from kiosko_platform.pipeline.runner import execute_directly, run
from kiosko_platform.pipeline.tasks import RunRequest
from kiosko_platform_tests.commands import kiosko
from kiosko_platform_tests.governance.crm import approve, change, open_crm
from kiosko_platform_tests.shop import Shop


def test_a_second_export_keeps_the_edited_sheet(sample):
    export = ["quarantine", "export", "orders", "--day", "2026-08-14", "--out", sample.root / "fix.csv"]
    sample.kiosko(*export)
    sample.edit("fix.csv", "P099", "P001-edited")
    assert "is now" in sample.kiosko(*export).stdout
    assert "P001-edited" in (sample.root / "fix.earlier-1.csv").read_text()


def test_unrelated_files_are_not_drafted_as_one(shop):
    files = [shop.deliver("a.csv", "id,name,city\n1,x,y\n"), shop.deliver("b.csv", "id,amount,method\n1,2,z\n")]
    assert "share few" in shop.kiosko("source", "draft", *files, "--name", "both", status=2).stderr
    assert "a_contract.yaml" in shop.kiosko("source", "draft", files[0]).stdout


def test_a_held_row_shows_the_token_that_the_role_sees(shop):
    shop.contract(
        "t", [{"name": "who", "type": "integer", "pii": True}, {"name": "n", "type": "integer", "minimum": 1}]
    )
    shop.declare("policy", roles={"r": {"tables": {"t": "all"}}})
    shop.deliver("t.csv", "who,n\n17850,1\n17850.0,0\n")
    shop.settle()
    assert shop.query("r", "from t")[0]["who"] in shop.kiosko("quarantine", "list", "t").stdout


def test_a_slip_gets_the_way_on(shop):
    assert 'Did you mean "status"' in kiosko("stauts", status=2).stderr
    assert f"inside the project {shop.root}" in kiosko("status", project=shop.root / "contracts", status=2).stderr
    assert "kiosko source draft" in shop.kiosko("status").stdout


def test_an_empty_project_takes_an_outside_file_and_a_first_role(tmp_path):
    kiosko("init", tmp_path / "own", "--empty")
    shop, file = Shop(tmp_path / "own"), tmp_path / "people.csv"
    file.write_text("n,email\n1,a@example.org\n2,b@example.org\n")
    assert "Copied 1 file to data/landing/people" in shop.kiosko("source", "draft", file).stdout
    assert "without raw_pii: email." in shop.kiosko("source", "review", "people").stdout
    shop.edit("contracts/policy.yaml", "#roles:", "roles:")
    with (shop.root / "contracts/policy.yaml").open("a") as policy:
        policy.write("  desk:\n    tables: {people: all}\n")
    shop.settle()
    assert shop.query("desk", "select n from people order by n") == [{"n": 1}, {"n": 2}]


def open_models(shop, query):
    shop.model("m", query)
    shop.model("top", "select n from m")
    return open_crm(shop, policy="roles:\n  analyst: {tables: {top: all}}\n")


@pytest.mark.parametrize(
    ("query", "why", "n"),
    [
        ("select max(length(contact)) as n from people", "computed from people.contact (personal)", 10),
        ("select id as n from people where contact like 'a%'", "chosen by people.contact (personal)", 1),
    ],
)
def test_a_column_that_a_model_hides_comes_with_a_cause_and_a_remedy_that_works(shop, query, why, n):
    note = open_models(shop, query).kiosko("query", "--role", "analyst", "from top").stderr.strip()
    assert why in note
    assert note in shop.kiosko("status").stdout
    failure = shop.kiosko("query", "--role", "analyst", "select sum(n) from top", status=2).stderr
    assert f"analyst gets n of top masked, and so as text.\n{note}" in failure
    approve(shop, *note.partition("kiosko source approve ")[2].split())
    assert shop.query("analyst", "from top") == [{"n": n}]
    assert "Nothing needs doing" in shop.kiosko("status").stdout


@pytest.mark.parametrize(
    "query",
    [
        "select p.id as n from people p join people q using (contact) where p.store = 'A'",
        "select contact as n from people",
        "select lower(contact) as n from people",
    ],
)
def test_a_model_that_hides_nothing_unexpected_gets_no_reminder(shop, query):
    assert not open_models(shop, query).kiosko("query", "--role", "analyst", "from top").stderr


def test_declaring_the_mask_ends_the_reminder(shop):
    open_models(shop, "select max(length(contact)) as n from people")
    change(shop, "contracts/models/m.yaml", "query:", "columns: [{name: n, mask: redact}]\nquery:")
    assert "Nothing needs doing" in shop.kiosko("status").stdout


def test_a_star_says_what_it_leaves_out(shop):
    change(open_crm(shop), "contracts/people.yaml", "pii: true", "pii: true, classification: restricted")
    assert "leaves out contact" in shop.kiosko("query", "--role", "analyst", "select * from people").stderr
    assert not shop.kiosko("query", "--role", "analyst", "select count(*) from people").stderr


def test_the_sample_misses_no_day_and_still_takes_a_later_one(sample):
    assert "no file" not in sample.kiosko("status").output
    day = (sample.data / "landing/orders/orders_2026-08-15.csv").read_text().replace("08-15", "08-20")
    sample.deliver("orders/orders_2026-08-20.csv", day.replace("ORD-", "NEW-"), "2026-08-21T09:00:00")
    output = sample.kiosko("run").output
    assert "2026-08-20" in output and "no file" not in output


def test_files_whose_date_ends_with_its_year_are_a_daily_feed(shop):
    first = shop.deliver("fees/Fees 31.12.2025.csv", "n,fee\n1,2.50\n")
    shop.kiosko("source", "draft", first, "--name", "fees")
    shop.deliver("fees/Fees 2.1.2026.csv", "n,fee\n2,2.50\n")
    assert list(shop.run()) == [("fees", "2025-12-31"), ("fees", "2026-01-02")]

    shop.edit("contracts/fees_contract.yaml", "{date:%d.%m.%Y}", "{date}")
    printed = " ".join(shop.kiosko("status").stdout.split())
    assert "Files that aren't read: 2" in printed and "as in {date:%d.%m.%Y}" in printed


def test_a_draft_asks_for_the_order_of_a_names_date_and_says_which_rows_it_would_hold(shop):
    first = shop.deliver("fees/02.01.2026.csv", "n,paid,due\n1,02.01.2026,02/01/2026\n")
    draft = ["source", "draft", first, "--name", "fees"]
    assert "--date-format %d.%m.%Y" in shop.kiosko(*draft, status=2).output
    printed = " ".join(shop.kiosko(*draft, "--date-format", "%m.%d.%Y").stdout.split())
    assert "The order of day and month is ambiguous" in printed
    contract = shop.workspace.project.contract("fees")
    assert (str(contract.source.start), [each.format for each in contract.columns]) == (
        "2026-02-01",
        [None, "%m.%d.%Y", None],
    )


def test_a_draft_names_its_own_option_for_an_encoding(shop):
    file = shop.deliver("towns.csv", "town,n\nBogotá,1\n".encode("cp1252"))

    assert "as --encoding" in shop.kiosko("source", "draft", file, status=2).output


def test_a_second_forget_confirms_the_first(shop):
    shop.contract("people", [{"name": "email", "type": "string", "pii": True}])
    shop.deliver("people.csv", "email\nann@example.org\nbo@example.org\n")
    shop.settle()
    forget = ("forget", "people", "email=ann@example.org", "--reason", "Ticket 2", "--apply")

    assert "erased before" not in shop.kiosko(*forget).stdout
    assert "was erased before, and no row of people has it now" in shop.kiosko(*forget).stdout


def test_numbers_that_sqlite_stores_say_nothing_of_those_that_were_typed(shop, monkeypatch):
    monkeypatch.setenv("TILL", "sqlite:///till.db")
    with closing(sqlite3.connect(shop.root / "till.db")) as till, till:
        till.execute("create table paid (id integer primary key, amount numeric)")
        till.executemany("insert into paid values (?, ?)", enumerate([*[2.25, 3.5] * 10, "1,250"]))
    source = {"database": {"url_env": "TILL", "table": "paid"}}
    schema = [{"name": "id", "type": "integer"}, {"name": "amount", "type": "decimal"}]
    shop.declare("paid", dataset="paid", owner="o", source=source, schema=schema)
    shop.settle()

    assert shop.table("paid_quarantine")["amount"].to_list() == ["1,250"]


def test_a_draft_of_a_table_holds_the_text_that_it_says_it_will(shop, monkeypatch):
    monkeypatch.setenv("TILL", "sqlite:///till.db")
    with closing(sqlite3.connect(shop.root / "till.db")) as till, till:
        till.execute("create table paid (id integer primary key, amount numeric)")
        till.executemany("insert into paid values (?, ?)", enumerate([*[2.25, 3.5] * 10, "4,50"]))
    shop.kiosko("source", "draft", "--database", "TILL", "--table", "paid")
    shop.settle()

    assert "whose rows will be held" in (shop.root / "contracts/paid_contract.yaml").read_text()
    assert shop.table("paid_quarantine")["amount"].to_list() == ["4,50"]


@pytest.mark.parametrize(
    ("value", "other", "shape"),
    [
        ("محمد عبد الله", "محمد عبدالله", "xxxx xxxxxxx"),
        ("राम कुमार सिंह", "रामकुमार सिंह", "xxxxxxxx xxxx"),
        ("+44 7700 900123", "+44 (0)7700 900123", "+## (#)#### ######"),
        ("Zoë O'Neill", "Zoe\u0308 ONeill", "Xxx XXxxxx"),
    ],
    ids=["Arabic", "Hindi", "trunk prefix", "decomposed"],
)
def test_another_spelling_is_found_in_any_script_and_shown_as_its_shape(shop, value, other, shape):
    shop.contract("people", [{"name": "who", "type": "string", "pii": True}])
    shop.deliver("people.csv", f"who\n{value}\n{other}\n")
    shop.settle()
    printed = shop.kiosko("forget", "people", f"who={value}", "--reason=r", "--apply", status=1)
    assert f"shaped like {shape}." in " ".join(printed.stdout.split())


def test_forget_names_other_spellings_by_their_shape_until_they_are_forgotten_too(shop):
    shop.contract("people", [{"name": "mobile", "type": "string", "pii": True}])
    spellings = ["+44 7700 900123", "+447700900123", "07700 900123"]
    shop.deliver("people.csv", "\n".join(["mobile", *spellings, "+44 7700 900124", "+33 1 00 90 01 23", ""]))
    shop.settle()
    for place, status in enumerate((1, 1, 0)):
        printed = shop.kiosko("forget", "people", f"mobile={spellings[place]}", "--reason=r", "--apply", status=status)
        text = " ".join(printed.stdout.split())
        assert ("shaped like ##### ###### or +############." in text) == (place == 0) and "900" not in text
    assert shop.table("people").height == 2
    for flags, status in (([], 1), (["--exact"], 0)):
        shop.kiosko("forget", "people", "mobile=7700900124", "--reason=r", "--apply", *flags, status=status)


def test_forget_names_a_held_row_that_has_the_value_in_another_column(shop):
    text = {"type": "string", "pii": True}
    shop.contract("orders", [{"name": "no", **text}, {"name": "email", **text}, {"name": "qty", "type": "integer"}])
    shop.deliver("orders.csv", "no,email,qty\nN1,lena@example.org,1\nLena@example.org,N2,x\nN3,bo@example.org,x\n")
    shop.settle()
    reason = ("--reason", "Ticket 5", "--apply")

    printed = shop.kiosko("forget", "orders", "email=lena@example.org", *reason, status=1).stdout
    assert "a held row has that value in no." in printed and "checked to be gone" not in printed
    shop.kiosko("forget", "orders", "email=N2", *reason)
    shop.kiosko("forget", "orders", "email=lena@example.org", *reason)
    assert not shop.files_holding("ena@example.org")


def test_pii_as_a_classification_is_told_its_own_key(shop):
    shop.contract("people", [{"name": "email", "type": "string", "classification": "pii"}])

    assert "write pii: true" in shop.kiosko("run", status=2).output


def test_status_says_to_run_when_a_role_lags_behind_its_table(till):
    till.sell("2026-08-03", "a")
    run(till.workspace, RunRequest(tables=till.workspace.project.tables, reports=False), execute_directly)
    assert "yet to be served as clerk/" in " ".join(till.kiosko("status").stdout.split())
    till.settle()
    assert "yet to be served" not in till.kiosko("status").stdout


def test_one_shops_unreadable_file_is_named_and_not_blamed_for_anothers_line(shop):
    shop.contract("fees", [{"name": "n", "type": "integer"}], "{date}_*.csv", {"end": "2026-08-03"})
    shop.deliver("2026-08-03_leeds.csv", "n\n1\nx\n")
    shop.deliver("2026-08-03_york.csv", b"n\n\xe9\n")
    printed = " ".join(shop.kiosko("run", status=1).output.split())
    assert "is unreadable in part" in printed and "2026-08-03_leeds.csv line 3" in printed
    assert "Have 2026-08-03_york.csv corrected" in " ".join(shop.kiosko("status").stdout.split())
