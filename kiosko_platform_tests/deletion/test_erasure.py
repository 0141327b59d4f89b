import csv
import gzip
import io
import json
import shutil

import duckdb
import openpyxl
import polars as pl
import pytest

from kiosko_platform import KioskoError
from kiosko_platform.operations import correction_sheet
from kiosko_platform.pipeline import removals

ZOE = "zoe.marked@example.org"
HEADER = ["id", "email", "age"]
ROWS = [["A1", "ann@example.org", "31"], ["Z9", ZOE, "44"], ["B2", "bob@example.org", "52"]]
SCHEMA = [
    {"name": "id", "type": "string", "unique": True, "classification": "internal"},
    {"name": "email", "type": "string", "pii": True},
    {"name": "age", "type": "integer", "minimum": 0},
]
HOLD = {"owner": "legal", "reason": "Case 12", "approver": "counsel", "review_date": "2999-01-01"}


def text(rows=ROWS, separator=",", end="\n"):
    return "".join(separator.join(row) + end for row in [HEADER, *rows])


def parquet(rows=ROWS):
    pl.DataFrame(rows, schema=HEADER, orient="row").write_parquet(buffer := io.BytesIO())
    return buffer.getvalue()


def json_lines(rows=ROWS):
    return "".join(json.dumps(dict(zip(HEADER, row, strict=True))) + "\n" for row in rows)


def people(shop, content=None, file="people.csv", schema=SCHEMA, **keys):
    shop.contract("people", schema, file, **keys)
    shop.model("mailing", "select string_agg(email, ' ' order by id) as emails, count(*) as n from people")
    tables = {"people": "all", "mailing": "all"}
    shop.declare("policy", roles={"staff": {"raw_pii": True, "tables": tables}, "analyst": {"tables": tables}})
    if content is not None:
        shop.deliver(file, content)
        shop.settle()


def forget(shop, person=f"email={ZOE}", status=0, apply=True):
    words = ["forget", "people", person, "--reason", f"{person} asked", "--json", *["--apply"] * apply]
    return json.loads(shop.kiosko(*words, status=status).stdout)


def ids(shop):
    return sorted(shop.table("people")["id"])


FORMATS = {
    "people.csv": (text(), {}),
    "windows.csv": ("\ufeff" + text(separator=";", end="\r\n"), {}),
    "mac.csv": (text(end="\r"), {}),
    "people.tsv": (text(separator="\t"), {}),
    "wide.csv": (text().encode("utf-16"), {"encoding": "utf-16"}),
    "people.csv.gz": (gzip.compress(text().encode()), {}),
    "people.jsonl": (json_lines(), {}),
    "people.parquet": (parquet(), {}),
    "people.json": (f"[{json_lines().strip().replace(chr(10), ',')}]", {}),
    "dump.csv": (text().partition("\n")[2].replace("Z9", '"Z\\"9"'), {"header": False, "quoting": "backslash"}),
}


@pytest.mark.parametrize("file", FORMATS)
def test_a_person_leaves_every_format_and_stays_out_when_it_is_sent_again(shop, file):
    content, source = FORMATS[file]
    people(shop, content, file, source=source)
    assert "serving/staff/mailing/all.parquet" in shop.files_holding(ZOE)
    assert forget(shop)["left"] == []
    assert shop.files_holding(ZOE) == []
    assert forget(shop, apply=False)["found"] == []  # This reads the packed and the re-encoded files too.
    assert shop.query("staff", "from mailing") == [{"emails": "ann@example.org bob@example.org", "n": 2}]

    shop.deliver(file, content)
    shutil.rmtree(shop.data / "warehouse")
    verdict = shop.settle().verdict
    assert (verdict.rows, verdict.accepted, verdict.discarded) == (3, 2, 1)
    assert [place["place"] for place in forget(shop, apply=False)["found"]] == [f"data/landing/{file}"]
    assert set(shop.files_holding(ZOE)) <= {f"landing/{file}"}


@pytest.mark.parametrize(("file", "write"), [("p.csv", text), ("p.jsonl", json_lines), ("p.parquet", parquet)])
@pytest.mark.parametrize("after", [[], ROWS[2:]], ids=["last", "between"])
def test_the_records_after_the_persons_stay_though_they_have_no_value_in_that_column(shop, file, write, after):
    rows = [*ROWS[:2], ["N1", "", "20"], ["N2", "", "21"], *after]
    people(shop, write(rows), file)
    forget(shop)
    others = sorted(row[0] for row in rows if row[1] != ZOE)
    assert (ids(shop), shop.files_holding(ZOE)) == (others, [])
    assert f"landing/{file}" in shop.files_holding("N2")


def test_a_value_that_matches_no_row_is_not_reported_as_erased(shop):
    people(shop, text())
    said = shop.kiosko("forget", "people", "id=z9", "--reason", "Asked", "--apply").stdout
    assert "nothing was erased" in said and "Erased" not in said


@pytest.mark.parametrize(("answer", "status", "later"), [("\n", 2, ["C3"]), ("y\n", 0, [])])
def test_a_person_at_a_terminal_confirms_a_value_that_no_row_has(shop, monkeypatch, answer, status, later):
    people(shop, text())
    monkeypatch.setattr("click.testing._NamedTextIOWrapper.isatty", lambda self: self.name == "<stdin>")
    shop.kiosko("forget", "people", "id=C3", "--reason", "Asked", "--apply", input=answer, status=status)
    shop.deliver("people.csv", text([ROWS[0], ["C3", "cy@example.org", "20"]]))
    shop.settle()
    assert ids(shop) == ["A1", *later]


def test_a_workbook_is_named_and_left_alone_and_all_else_is_erased(shop):
    book = openpyxl.Workbook()
    for row in [HEADER, *ROWS]:
        book.active.append(row)
    book.save(buffer := io.BytesIO())
    people(shop, buffer.getvalue(), "people.xlsx")
    assert [place["place"] for place in forget(shop, status=1)["left"]] == ["data/landing/people.xlsx"]
    assert (shop.data / "landing/people.xlsx").read_bytes() == buffer.getvalue()
    [copy] = (shop.data / "deliveries").rglob("*.xlsx")
    assert ZOE not in str(list(openpyxl.load_workbook(copy).active.values))
    assert (ids(shop), shop.files_holding(ZOE)) == (["A1", "B2"], [])


def test_through_dagster_nothing_under_data_holds_the_person_afterwards(sample):
    email = "customer3@example.com"
    done = sample.kiosko("forget", "customers", "customer_id=C003", "--reason", "C003 asked", "--apply")
    assert "Erased, and checked to be gone" in done.stdout
    for value in (email, "C003", "555-0103"):
        assert sample.files_holding(value) == []
    sample.deliver(
        "customers.csv", f"customer_id,customer_email,customer_phone\nC003,{email},1\nC009,new@example.com,2\n"
    )
    assert sample.run()["customers", None]["discarded"] == 1
    assert sample.query("support", "select customer_id from customers") == [{"customer_id": "C009"}]
    assert sample.files_holding(email) == ["landing/customers.csv"]
    sample.kiosko("audit", "verify")


def test_without_apply_nothing_changes(shop):
    people(shop, text())
    before = shop.files_holding(ZOE)
    done = forget(shop, apply=False)
    assert {"place": "data/landing/people.csv", "rows": 1, "note": ""} in done["found"]
    assert set(done["derived"]) == {"mailing", "staff/people", "staff/mailing", "analyst/people", "analyst/mailing"}
    assert (shop.files_holding(ZOE), shop.settle()) == (before, None)


@pytest.mark.parametrize(
    "record",
    [
        f"Z9,{ZOE},-1",
        f"Z9, {ZOE.title()} ,old",
        f"Z9,{ZOE}",
        f"Z9,x,{ZOE},44",
        f"Z9 {ZOE} 44",
        f'"Z\n9",{ZOE},44',
        f'"Marked\nLane",Z9,{ZOE},44',
        f"Z9,{ZOE},1\nZ9,{ZOE},2",
        f'Z9,"{ZOE},44',
        f'Q7,"open@example.org,1\nZ9,{ZOE},44',
    ],
)
def test_held_and_malformed_records_go_and_their_neighbours_stay(shop, record):
    people(shop, f"id,email,age\nA1,ann@example.org,31\n{record}\nB2,bob@example.org,52\nC3,cy@example.org,-5\n")
    forget(shop)
    assert shop.files_holding(ZOE) == shop.files_holding("Marked") == []
    lines = (shop.data / "landing/people.csv").read_text().split()
    assert [line[:2] for line in lines if line[:2] != "Q7"] == ["id", "A1", "B2", "C3"]
    assert shop.table("people_quarantine").height == 1
    assert ids(shop) == (["A1"] if "Q7" in record else ["A1", "B2"])


@pytest.mark.parametrize(
    ("file", "content"),
    [
        ("people.csv", f"id,age,email\n1,1,a@example.org\n3,1,{ZOE},x\n7,3,other@example.org,x\n"),
        ("people.jsonl", f'{{"id":1}}\n{{"id":3,"email":"{ZOE}"\n{{"id":7,"age":3,"email":"other@example.org"\n'),
    ],
)
def test_a_small_id_does_not_take_the_malformed_record_of_someone_of_that_age(shop, file, content):
    people(shop, content, file, schema=[{"name": "id", "type": "integer"}, *SCHEMA[1:]])
    forget(shop, "id=3")
    assert shop.files_holding(ZOE) == []
    assert f"landing/{file}" in shop.files_holding("other@example.org")
    assert shop.table("people_quarantine").height == 1


def test_both_a_rejected_delivery_and_the_version_that_stands_are_erased(shop):
    people(shop, text(), on_violation="reject")
    shop.deliver("people.csv", text([*ROWS, ["C3", "cy@example.org", "-1"]]))
    assert not shop.settle().verdict.published
    forget(shop)
    shop.settle()
    assert (ids(shop), shop.files_holding(ZOE)) == (["A1", "B2"], [])


@pytest.mark.parametrize(("delivered", "change"), [(ZOE, {"age": "4"}), ("typo", {"age": "4", "email": ZOE})])
def test_a_corrected_row_goes_with_its_correction_and_other_corrections_stay(shop, delivered, change):
    people(shop, text([ROWS[0], ["Z9", delivered, "-4"], ["B2", "bob@example.org", "-5"]]))
    correction_sheet.export(shop.workspace, "people", None, sheet := shop.root / "fix.csv")
    zoe, bob = csv.DictReader(sheet.read_text(encoding="utf-8-sig").splitlines())
    pl.DataFrame([zoe | change, bob | {"age": "5"}]).write_csv(sheet)
    correction_sheet.submit(shop.workspace, "people", sheet, "Confirmed")
    shop.settle()
    assert ids(shop) == ["A1", "B2", "Z9"]
    forget(shop)
    assert (ids(shop), shop.files_holding(ZOE)) == (["A1", "B2"], [])
    shutil.rmtree(shop.data / "warehouse")
    shop.settle()
    assert ids(shop) == ["A1", "B2"]


def test_every_day_is_erased_be_its_file_gone_unjudged_or_theirs_alone(shop):
    people(shop, file="people_{date}.jsonl")
    shop.deliver("people_2026-01-01.jsonl", json_lines())
    shop.deliver("people_2026-01-02.jsonl", json_lines([["Z8", ZOE, "1"]]))
    shop.settle()
    (shop.data / "landing/people_2026-01-01.jsonl").unlink()
    shop.deliver("people_2026-01-03.jsonl", json_lines([["Z7", ZOE, "1"], ["C3", "cy@example.org", "1"]]))
    forget(shop)
    assert shop.files_holding(ZOE) == []
    shop.settle()
    assert shop.settle("2026-01-02").trouble is None
    assert shop.query("staff", "select n from mailing") == [{"n": 3}]


def test_an_erasure_works_on_a_warehouse_that_was_deleted(shop):
    people(shop, text())
    shutil.rmtree(shop.data / "warehouse")
    forget(shop)
    assert shop.files_holding(ZOE) == []


def test_files_that_cannot_be_rewritten_are_named(shop):
    people(shop, text())
    shop.deliver("people.csv.bak", text())
    shop.deliver("notes.txt", "Nothing to see.")
    shop.deliver("people.csv", f"id,mail\nZ9,{ZOE}\n")
    shop.settle()
    left = [place["place"] for place in forget(shop, status=1)["left"]]
    assert left == [f"data/{name}" for name in shop.files_holding(ZOE)]
    assert left == ["data/landing/people.csv", "data/landing/people.csv.bak"]


def test_rows_that_refer_to_the_person_are_listed_and_stay(shop):
    people(shop, text())
    shop.model("members", "select id as member from people")
    schema = [SCHEMA[0], {"name": "buyer", "type": "string", "references": "members.member", "pii": False}]
    shop.contract("sales", schema)
    shop.deliver("sales.csv", "id,buyer\nS1,Z9\nS2,A1\nS3,Z9\n")
    shop.settle()
    assert forget(shop)["referring"] == [{"place": "sales.buyer of all", "rows": 2, "note": "S1, S3"}]
    shop.settle()
    assert shop.table("sales").height == 3


def test_a_legal_hold_stops_an_erasure_on_record(shop):
    people(shop, text(), retention={"days": 9999, "legal_hold": HOLD})
    refused = shop.kiosko("forget", "people", "id=Z9", "--reason", "Asked", "--apply", status=1)
    assert "legal hold (Case 12)" in refused.stderr
    last = json.loads((shop.data / "audit/events.jsonl").read_text().splitlines()[-1])
    assert (last["action"], last["outcome"], last["policy_id"]) == ("forget", "denied", "legal_hold")
    assert ids(shop) == ["A1", "B2", "Z9"]


@pytest.mark.slow
def test_the_next_run_finishes_an_erasure_that_was_cut_short(shop, monkeypatch):
    people(shop, text())
    with monkeypatch.context() as patch:
        patch.setattr(removals, "_rebuild", lambda *_: 1 / 0)
        shop.kiosko("forget", "people", "id=Z9", "--reason", "Asked", "--apply", status=2)
    shop.run()
    assert shop.files_holding(ZOE) == []


def test_a_source_database_is_named_and_the_person_stays_out_of_later_readings(shop):
    shop.declare("people", dataset="people", owner="o", source={"duckdb": "crm.duckdb", "table": "t"}, schema=SCHEMA)
    for statement in (f"create table t as select 'Z9' id, '{ZOE}' email, 1 age", "insert into t values ('A1', 'a', 2)"):
        with duckdb.connect(shop.root / "crm.duckdb") as connection:
            connection.execute(statement)
        shop.settle()
        if "create" in statement:
            assert [place["place"] for place in forget(shop, status=1)["left"]] == ["crm.duckdb"]
    assert (ids(shop), shop.files_holding(ZOE)) == (["A1"], [])


def test_renaming_the_column_does_not_bring_the_person_back(shop):
    people(shop, text())
    forget(shop)
    shop.edit("contracts/models/mailing.yaml", "(email", "(contact")
    shop.contract("people", [SCHEMA[0], SCHEMA[1] | {"name": "contact"}, SCHEMA[2]])
    shop.deliver("people.csv", text().replace("email", "contact"))
    with pytest.raises(KioskoError, match="aliases of its new name"):
        shop.settle()
    shop.contract("people", [SCHEMA[0], SCHEMA[1] | {"name": "contact", "aliases": ["email"]}, SCHEMA[2]])
    shop.settle()
    assert ids(shop) == ["A1", "B2"]


def test_an_unreadable_file_that_is_sent_later_leaves_no_copy(shop):
    people(shop, text())
    forget(shop)
    shop.deliver("people.csv", f"id,mail\nZ9,{ZOE}\n")
    assert shop.settle().trouble == "unreadable"
    assert (ids(shop), shop.files_holding(ZOE)) == (["A1", "B2"], ["landing/people.csv"])


def test_a_lost_erasure_key_stops_the_delivery(shop):
    people(shop, text())
    forget(shop)
    (shop.data / "keys/erasure.key").unlink()
    shop.deliver("people.csv", text(ROWS[1:]))
    with pytest.raises(KioskoError, match=r"erasure\.key is lost"):
        shop.settle()


def test_copies_from_when_the_dataset_was_daily_go_too(shop):
    schema = [{"name": "email", "type": "string", "pii": True}]
    shop.contract("people", schema, files="people_{date}.csv")
    shop.deliver("people_2026-08-03.csv", "email\ngone@example.org\n")
    shop.settle()
    (shop.data / "landing/people_2026-08-03.csv").unlink()
    shop.contract("people", schema)
    shop.deliver("people.csv", "email\ngone@example.org\nstays@example.org\n")
    shop.settle()
    shop.kiosko("forget", "people", "email=gone@example.org", "--reason", "asked", "--apply")
    assert shop.files_holding("gone@example.org") == []


@pytest.mark.parametrize("encodings", [("cp1252", "utf-8"), ("utf-8", "utf-16"), ("utf-16", "cp1252")])
def test_each_file_is_searched_and_rewritten_in_the_encoding_that_it_was_published_with(shop, encodings):
    paths = []
    for day, encoding in enumerate(encodings, 1):
        people(shop, file="{date}.csv", source={"encoding": encoding})
        rows = [[f"Ñ{day}", "ann@example.org", "31"], [f"Z{day}", ZOE, "44"]]
        paths.append(shop.deliver(f"2026-08-0{day}.csv", text(rows).encode(encoding)))
        shop.settle()
    assert len(ids(shop)) == 4
    assert forget(shop)["left"] == []
    shop.settle()
    assert ids(shop) == ["Ñ1", "Ñ2"]
    for path, encoding in zip(paths, encodings, strict=True):
        assert "Ñ" in path.read_text(encoding) and ZOE not in path.read_text(encoding)


def test_a_stray_copy_in_another_encoding_is_named(shop):
    people(shop, text())
    shop.deliver("people - Copy.csv", text([*ROWS, ["Ö1", "jo@example.org", "20"]]).encode("cp1252"))
    shop.deliver("notes.pdf", b"%PDF-1.7 \xff")
    assert [each["place"] for each in forget(shop, status=1)["left"]] == ["data/landing/people - Copy.csv"]


@pytest.mark.parametrize("same_day", [True, False])
def test_a_held_row_that_takes_the_erased_rows_key_is_named_beforehand(shop, same_day):
    again = ["Z9", "zoe.new@example.org", "44"]
    people(shop, file="{date}.csv")
    shop.deliver("2026-08-01.csv", text([*ROWS, again] if same_day else ROWS))
    shop.deliver("2026-08-02.csv", text([["C3", "cy@example.org", "9"], *([] if same_day else [again])]))
    shop.settle()
    [named] = forget(shop, apply=False)["same_keys"]
    assert (named["rows"], named["note"]) == (1, "if that is theirs too, forget them by id (Z9)")
    assert forget(shop)["same_keys"] == [named]
    assert "not sent" not in shop.kiosko("status").stdout
    assert forget(shop, "id=Z9")["same_keys"] == [] and "Z9" not in ids(shop)


OPTIONAL_EMAIL = [SCHEMA[0], SCHEMA[1] | {"optional": True}, SCHEMA[2]]
WITH_ALIAS = [SCHEMA[0], OPTIONAL_EMAIL[1] | {"aliases": ["contact"]}, SCHEMA[2]]
RENAMED = text().replace("email", "contact", 1)


@pytest.mark.parametrize(
    ("pattern", "first", "second", "keys"),
    [
        ("people.csv", "people.csv", "people.csv", {}),
        ("{date}.csv", "2026-03-02.csv", "2026-03-02.csv", {}),
        ("{date}.csv", "2026-03-02.csv", "2026-03-03.csv", {"write_mode": "replace", "primary_key": ["id"]}),
    ],
    ids=["snapshot", "day sent again", "next dump"],
)
def test_rows_that_come_again_without_the_erased_column_wait_for_its_alias(shop, pattern, first, second, keys):
    people(shop, file=pattern, schema=OPTIONAL_EMAIL, **keys)
    shop.deliver(first, text())
    shop.settle()
    forget(shop)
    shop.deliver(second, RENAMED)
    assert "no longer has email" in shop.settle().verdict["validity"].detail
    assert (ids(shop), shop.files_holding("Z9")) == (["A1", "B2"], [f"landing/{second}"])

    people(shop, file=pattern, schema=WITH_ALIAS, **keys)
    assert shop.settle().verdict.passed
    assert (ids(shop), shop.files_holding(ZOE)) == (["A1", "B2"], [f"landing/{second}"])


def test_an_erased_column_that_is_gone_for_good_is_accepted_once(shop):
    people(shop, text(), schema=OPTIONAL_EMAIL)
    forget(shop)
    shop.deliver("people.csv", "id,age\nA1,31\nC3,9\n")
    assert not shop.settle().verdict.passed
    assert shop.settle(rejudge=True).verdict.passed
    shop.deliver("people.csv", "id,age\nA1,31\nC3,9\nD4,7\n")
    assert (shop.settle().verdict.passed, ids(shop)) == (True, ["A1", "C3", "D4"])


def test_an_alias_does_not_publish_an_erased_person_from_a_stored_file(shop):
    people(shop, file="{date}.csv", schema=OPTIONAL_EMAIL)
    shop.deliver("2026-03-02.csv", RENAMED)
    shop.settle()
    forget(shop)
    people(shop, file="{date}.csv", schema=WITH_ALIAS)
    shop.settle()
    assert (ids(shop), shop.files_holding(ZOE)) == (["A1", "B2"], ["landing/2026-03-02.csv"])


def test_a_correction_goes_with_its_record_though_it_lacks_the_column_that_finds_them(shop):
    people(shop, RENAMED.replace("44", "-44"), schema=OPTIONAL_EMAIL)
    shop.kiosko("quarantine", "export", "people", "--out", sheet := shop.root / "fix.csv")
    sheet.write_text(sheet.read_text().replace("-44", "45"))
    correction_sheet.submit(shop.workspace, "people", sheet, "typo")
    people(shop, schema=WITH_ALIAS)
    shop.settle()
    assert shop.table("people").filter(id="Z9").row(0) == ("Z9", ZOE, 45)
    forget(shop)
    assert shop.files_holding("Z9") == []


def test_the_only_record_with_an_optional_key_can_be_erased_by_it(shop):
    people(shop, f'{{"id": "A1", "age": 1}}\n{json_lines(ROWS[1:2])}', "people.jsonl", OPTIONAL_EMAIL)
    forget(shop)
    assert ids(shop) == ["A1"]


def test_a_dump_whose_one_file_never_had_the_erased_column_goes_on(shop):
    people(shop, file="{date}_*.csv", schema=OPTIONAL_EMAIL, write_mode="replace", primary_key=["id"])
    for day in ("2026-03-02", "2026-03-03"):
        shop.deliver(f"{day}_web.csv", text())
        shop.deliver(f"{day}_till.csv", "id,age\nT1,20\n")
        assert shop.settle().verdict.passed
        forget(shop)
    assert ids(shop) == ["A1", "B2", "T1"]


def test_an_alias_reveals_an_erased_person_in_the_last_good_version_of_a_rejected_day(shop):
    people(shop, RENAMED, schema=OPTIONAL_EMAIL, on_violation="reject")
    shop.deliver("people.csv", "id,contact,age\nA1,ann@example.org,old\n")
    assert not shop.settle().verdict.published
    forget(shop)
    people(shop, schema=WITH_ALIAS, on_violation="reject")
    shop.settle()
    assert (ids(shop), shop.files_holding(ZOE)) == (["A1", "B2"], [])
