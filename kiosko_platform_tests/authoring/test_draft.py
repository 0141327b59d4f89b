import gzip
import re
from datetime import date, datetime, timedelta
from decimal import Decimal
from itertools import cycle, islice

import openpyxl
import polars as pl
import pytest

from kiosko_platform import load_contract, run_full_gate
from kiosko_platform.authoring.draft import profile
from kiosko_platform.authoring.draft.drafting import draft_contract
from kiosko_platform.authoring.draft.patterns import file_pattern
from kiosko_platform.errors import KioskoError
from kiosko_platform.readers import chunks
from kiosko_platform_tests.commands import REPOSITORY

SHARED = REPOSITORY.parent / "shared" / "data"


class Draft:
    def __init__(self, folder, files, name="things", source=None, known=None):
        self.files = files
        self.text = draft_contract(name, "me@example.org", files, source or {}, known or {})
        (folder / "contract.yaml").write_text(self.text, encoding="utf-8")
        self.contract = load_contract(folder / "contract.yaml")
        self.types = {column.name: column.type for column in self.contract.columns}

    def __getitem__(self, name):
        return self.contract.by_name[name]

    def verdict(self, **references):
        return run_full_gate(self.files, self.contract, references=references)


def written(path, content):
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


@pytest.fixture
def draft(tmp_path):
    """Drafts a CSV file in which each column goes round its values."""

    def of(columns, rows=60, **options):
        cells = {name: [str(v) or None for v in islice(cycle(values), rows)] for name, values in columns.items()}
        return Draft(tmp_path, [written(tmp_path / "f.csv", pl.DataFrame(cells).write_csv())], **options)

    return of


@pytest.mark.parametrize(
    ("name", "values", "keys"),
    [
        ("n", [1, 22, -3], {"type": "integer", "minimum": None}),
        ("quantity", [1, 2], {"type": "integer", "minimum": "0", "maximum": None, "nullable": False}),
        ("balance", ["1.50", "2"], {"type": "decimal", "scale": 2, "minimum": None}),
        ("price", ["5.00", "7.00"], {"type": "decimal", "scale": 2}),
        ("price", ["0.001", "2.5"], {"type": "decimal", "scale": 3}),
        ("price", ["$1,200.50", "$3"], {"type": "decimal", "unit": "$"}),
        ("weight", ["1.5", "0.125", ""], {"type": "float", "nullable": True}),
        ("latitude", ["40.41", "41.3851"], {"type": "float", "minimum": "-90", "maximum": "90"}),
        ("zip", [90210, 10001], {"type": "string"}),
        ("area", [123, "007"], {"type": "string"}),
        ("phone", [600123456, 600123457], {"type": "string", "pii": True}),
        ("invoice", [*range(100, 158), "C158", "C159"], {"type": "string"}),
        ("paid", ["Yes", "no"], {"type": "boolean"}),
        ("is_new", [0, 1], {"type": "boolean"}),
        ("returns", [0, 1], {"type": "integer"}),
        ("extra", ['{"a": 1}', "[]"], {"type": "json"}),
        ("sale_date", [20260803, 20260804], {"type": "date", "format": None}),
        ("at", ["2026-08-03T10:00:00+02:00"], {"type": "timestamp", "format": None}),
        ("at", ["03/08/2026", "13/08/2026"], {"type": "date", "format": "%d/%m/%Y"}),
        ("at", ["8/3/26 1:05 PM", "8/13/26 11:00 AM"], {"type": "timestamp", "format": "%m/%d/%y %I:%M %p"}),
        ("at", ["03-Aug-26"], {"type": "date", "format": "%d-%b-%y"}),
        ("status", ["open", "on", "null"], {"allowed": ("null", "on", "open"), "protection": None}),
        ("status", [*["open", "shut"] * 29, "open", "opne"], {"allowed": None}),
    ],
)
def test_a_column_is_proposed_as_its_values_and_name_suggest_and_passes(draft, name, values, keys):
    drafted = draft({name: values, "other": ["x"]})
    assert {key: getattr(drafted[name], key) for key in keys} == keys
    assert drafted.contract.status == "draft"
    assert drafted.verdict().accepted == 60


def test_real_faults_are_held_rather_than_accommodated(draft):
    drafted = draft({"id": [1, *range(1, 100)], "quantity": [*[1] * 98, "2.6", "many"]}, rows=100)
    assert drafted["id"].unique
    assert drafted.verdict().quarantine["_line"].to_list() == [2, 3, 100, 101]


def test_an_ambiguous_date_is_left_to_its_owner_who_removes_one_hash(draft, tmp_path):
    drafted = draft({"day": ["03/08/2026", "04/08/2026"]})
    assert (drafted["day"].type, drafted["day"].format) == ("date", None)
    assert "ambiguous" in drafted.text
    chosen = written(tmp_path / "chosen.yaml", drafted.text.replace('# format: "%m', 'format: "%m'))
    assert run_full_gate(drafted.files, chosen).clean["day"][0] == date(2026, 3, 8)


def test_one_stray_date_settles_no_order_of_day_and_month(draft):
    drafted = draft({"day": [*["03/08/2026"] * 59, "08/13/2026"]})
    assert (drafted["day"].format, "ambiguous" in drafted.text) == (None, True)


def test_a_decimal_mark_is_set_only_on_evidence(draft):
    settled = draft({"price": ["1,5", "1.234,25"], "weight": ["1,250"]})
    assert settled.verdict().clean.row(1) == (Decimal("1234.25"), 1.25)
    for doubtful in (draft({"weight": ["1,250"]}), draft({"weight": ["1.250"]})):
        assert doubtful.contract.source.decimal_mark is None
        assert '# decimal_mark: ","' in doubtful.text
    mixed = draft({"price": ["1,5"], "cost": ["1.5"]})
    assert mixed.verdict().clean.row(0) == (Decimal("1.5"), Decimal("1.5"))


def test_na_is_missing_among_numbers_but_not_among_text_alone(draft):
    assert draft({"country": ["NA", "ES"]}).contract.source.null_values == ()
    assert draft({"n": [1, "NA"]}).verdict().clean["n"].to_list()[:2] == [1, None]


def test_personal_columns_are_marked_and_none_of_their_values_is_copied(draft):
    personal = {
        "Surname": ["okafor", "lindqvist"],
        "reach": ["ana@example.org", "bo@example.org"],
        "dial": ["+34 600 123 456", "+34 600 123 457"],
        "text": [*["fine"] * 59, "write to cy@example.org"],
        "salary": [51234, 61234],
        "gender_type": ["female", "male"],
        "born_or_dob": ["1984-03-09", "1991-11-23"],
        "customer_id": [7001, 7002],
    }
    drafted = draft(personal | {"helper": ["maria", "tomas"], "type": ["Ingrid", "Olaf"], "product_name": ["tea"]})
    assert [column.name for column in drafted.contract.columns if column.pii] == [name.lower() for name in personal]
    assert drafted["helper"].protection is None
    assert drafted["salary"].minimum is None
    values = [*(value for values in personal.values() for value in values), "maria", "Ingrid"]
    assert not [value for value in values if str(value) in drafted.text]


def test_a_name_is_personal_among_customers_but_not_among_products(draft):
    assert draft({"name": ["x"]}, name="customers")["name"].pii
    assert not draft({"name": ["x"]}, name="products")["name"].pii


def test_a_reference_needs_both_its_values_and_its_name_to_fit(draft):
    known = {f"{table}.id": pl.Series(range(100)) for table in ("customers", "raw_orders", "stores")}
    columns = {"id": range(60), "order_id": [1, 2], "user_id": [3, 4], "store_id": [1, 500], "quantity": [1]}
    drafted = draft(columns, known=known)
    assert drafted.contract.references == [("raw_orders", "id")]
    assert drafted["order_id"].references == "raw_orders.id"
    offers = re.findall(r"# references: (\S+)", drafted.text)
    assert (offers[0], offers[-1]) == ("customers.id", "stores.id")


def test_two_columns_are_a_key_where_chance_cannot_explain_it(draft):
    drafted = draft({"order_id": [n // 3 for n in range(90)], "line": [1, 2, 3]}, rows=90)
    assert drafted.contract.keys == [("order_id", "line")]


def test_headers_become_snake_case_names_that_still_match(draft):
    drafted = draft({name: ["x"] for name in ("InvoiceNo", "Unit Price (€)", "Año", "ano", "_line", "2026", "%", "店")})
    assert list(drafted.types) == ["invoice_no", "unit_price", "ano_2", "ano", "line", "column_2026", "column_7", "店"]
    assert drafted.verdict().accepted == 60


def test_daily_files_give_weekdays_optional_columns_and_keys_over_all_of_them(tmp_path):
    days = [day for n in range(14) if (day := date(2026, 8, 3) + timedelta(n)).weekday() < 5]
    files = [written(tmp_path / f"{day}.csv", f"id,n\n1,{day.day}\n2,1\n") for day in days]
    written(files[-1], "N,ID,new\n5,1,x\n")
    drafted = Draft(tmp_path, files, source=file_pattern([path.name for path in files]))
    assert (drafted.contract.source.days, drafted.contract.source.start) == (
        ("mon", "tue", "wed", "thu", "fri"),
        days[0],
    )
    assert drafted.contract.keys == []
    assert drafted["new"].optional
    every_offer = written(tmp_path / "all.yaml", re.sub(r"(?m)^( *)# (?=[a-z_]+: )", r"\1", drafted.text))
    assert load_contract(every_offer).sla.row_count.max == 6


def workbook(path):
    book = openpyxl.Workbook()
    book.active.append(["Read me"])
    sheet = book.create_sheet("Sales")
    for row in (["Report"], [], ["Item", "Price", "Day"], ["té", 1.5, date(2026, 8, 3)], ["b", 2, date(2026, 8, 4)]):
        sheet.append(row)
    book.save(path)


@pytest.mark.parametrize(("more", "message"), [([["Item", "Price"]], "several sheets"), ([], "seems to go on")])
def test_a_draft_does_not_pick_one_of_two_sheets_of_records(more, message, tmp_path):
    book = openpyxl.Workbook()
    for row in (["Item", "Price"], ["a", 1], ["b", 2]):
        book.active.append(row)
    second = book.create_sheet("South")
    for row in (*more, ["c", 3]):
        second.append(row)
    book.save(tmp_path / "f.xlsx")
    with pytest.raises(KioskoError, match=message):
        draft_contract("sales", "a@example.org", [tmp_path / "f.xlsx"], {}, {})


TABLE = pl.DataFrame({"Item": ["té", "b"], "Price": [1.5, 2], "Day": [date(2026, 8, 3), date(2026, 8, 4)]})


@pytest.mark.parametrize(
    ("name", "content", "source"),
    [
        ("f.csv", "Report, August;;\r\n\r\n" + TABLE.write_csv(separator=";", decimal_comma=True), {}),
        ("f.csv", "\ufeffsep=:\n" + TABLE.write_csv(separator=":"), {}),
        ("f.csv", ",Item,Price,Day\n0,té,1.5,2026-08-03\n1,b,2,2026-08-04\n", {}),
        ("f.tsv", TABLE.write_csv(separator="\t").encode("cp1252"), {"encoding": "cp1252"}),
        ("f.jsonl.gz", gzip.compress(TABLE.write_ndjson().encode(), mtime=0), {}),
        ("f.parquet", TABLE.write_parquet, {"duckdb": "shop.duckdb", "table": "t"}),
        ("f.xlsx", workbook, {}),
    ],
    ids=["titles", "sep", "index", "cp1252", "json", "parquet", "excel"],
)
def test_every_format_gives_the_same_columns(tmp_path, name, content, source):
    content(tmp_path / name) if callable(content) else written(tmp_path / name, content)
    drafted = Draft(tmp_path, [tmp_path / name], source=source)
    assert drafted.types == {"item": "string", "price": "decimal", "day": "date"}
    assert drafted.verdict().clean.rows() == TABLE.rows()


def test_a_stored_type_is_kept(tmp_path):
    columns = {"a": [Decimal("1.5000")], "b": [2.0], "c": [datetime(2026, 8, 3)], "d": pl.Series([None], dtype=pl.Int8)}
    pl.DataFrame(columns | {"e": [{"x": 1}], "id": ["12"], "f": [1.125]}).write_parquet(tmp_path / "f.parquet")
    drafted = Draft(tmp_path, [tmp_path / "f.parquet"])
    assert list(drafted.types.values()) == ["decimal", "float", "timestamp", "integer", "json", "string", "float"]
    assert (drafted["a"].scale, drafted.verdict().accepted) == (4, 1)


def test_a_rare_value_counts_though_the_sample_is_small(draft, monkeypatch):
    monkeypatch.setattr(profile, "SAMPLE_BYTES", 10_000)
    monkeypatch.setattr(chunks, "BLOCK_BYTES", 40_000)
    columns = {"id": range(5000), "area": [*range(4999), "007"], "price": [*(f"{n}.5" for n in range(4999)), "0.001"]}
    drafted = draft(columns, rows=5000)
    assert (drafted["id"].unique, drafted["area"].type, drafted["price"].scale) == (True, "string", 3)
    sample = profile.Sample(10_000)
    for _ in range(2):
        sample.add(pl.Series(range(5000)).cast(pl.String))
    assert 20 < len(sample.counts) < 125
    assert set(sample.counts.values()) == {2}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "f.csv is empty"),
        ("a,b\n", "no rows"),
        ("Ana,ana@example.org\nBo,bo@example.org\n", "f.csv has values where its header should be"),
        ("a,A\n1,2\n", "f.csv has more than one column for a"),
        (b"a\n\xe9\n", "f.csv is not UTF-8"),
    ],
)
def test_a_file_that_cannot_be_drafted_is_refused_with_the_cause(tmp_path, content, cause):
    with pytest.raises(KioskoError, match=cause):
        Draft(tmp_path, [written(tmp_path / "f.csv", content)])


def test_a_bad_name_or_path_is_refused(tmp_path):
    with pytest.raises(KioskoError, match="start with a letter"):
        Draft(tmp_path, [tmp_path / "f.csv"], name="9 lives")
    with pytest.raises(KioskoError, match="can't be opened"):
        Draft(tmp_path, [tmp_path / "f.csv"])


@pytest.mark.skipif(not SHARED.exists(), reason="needs the public data sets")
def test_a_draft_from_four_weeks_of_real_sales_accepts_the_next(tmp_path):
    files = sorted((SHARED / "online_retail" / "retail").glob("*.csv"))
    drafted = Draft(tmp_path, files[:20], "sales", file_pattern([f"retail/{path.name}" for path in files[:20]]))
    assert "sat" not in drafted.contract.source.days
    assert run_full_gate(files[20:26], drafted.contract).quarantined == 0


@pytest.mark.parametrize(("month", "locale"), [("listopada", None), ("prosinca", "hr"), ("października", "pl")])
def test_a_month_that_two_languages_number_differently_settles_no_locale(draft, month, locale):
    found = draft({"sold": [f"{day} {month} 2026" for day in range(1, 9)]})
    assert (found.contract.source.locale, found.types["sold"]) == (locale, "date" if locale else "string")
