"""Nothing is counted twice, a mistake can be taken back, and what was removed never returns."""

import os
import time

import polars as pl
import pytest

from kiosko_platform.errors import KioskoError
from kiosko_platform.operations import correction_sheet
from kiosko_platform_tests.over_time.books import AMOUNT, D1, D2, D3, EMAIL, ID, TIME
from kiosko_platform_tests.tables.feeds import ago


def sales(*hours, day=D1):
    return ["at,amount", *(f"{day} {hour:02}:00:00,1.00" for hour in hours)]


def test_without_a_key_another_day_s_record_is_held_and_can_be_waived(books):
    books.dataset(TIME, AMOUNT, event_time="at")
    books.send(f"s/{D1}.csv", *sales(10, 11, 11))
    books.send(f"s/{D2}.csv", *sales(11), f"{D2} 09:00:00,1.00")
    assert books.settle().verdict["uniqueness"].reasons == {f"the same record was already published on {D1}": 1}
    assert books.total() == (4, 4)
    books.correct(D2, _action="waive")
    books.rebuild()
    books.settle(D1, D2)
    assert books.total() == (5, 5)


@pytest.fixture
def promotion(books):
    """A sale far below its price, which the next day's export repeats."""
    price = AMOUNT | {"baseline": {"by": "item", "values": {"pie": 4}}}
    books.dataset(TIME, {"name": "item", "type": "string", "classification": "internal"}, price, event_time="at")
    books.send(f"s/{D1}.csv", "at,item,amount", f"{D1} 09:30,pie,1")
    books.send(f"s/{D2}.csv", "at,item,amount", f"{D1} 09:30,pie,1", f"{D2} 10:00,pie,4")
    books.settle()
    return books


def waiving_sheet(books, day):
    books.kiosko("quarantine", "export", "s", "--day", day, "--out", sheet := books.root / f"{day}.csv")
    pl.read_csv(sheet, infer_schema=False).with_columns(_action=pl.lit("waive")).write_csv(sheet)
    return sheet


def test_a_waived_price_is_still_held_as_a_repeat_until_a_sheet_that_shows_that_waives_it(promotion):
    sheets = [waiving_sheet(promotion, day) for day in (D2, D1)]
    for sheet in (*reversed(sheets), *sheets):
        correction_sheet.submit(promotion.workspace, "s", sheet, "A promotion")
        promotion.settle()
    assert promotion.total() == (2, 5)
    promotion.correct(D2, _action="waive")
    promotion.settle(rejudge=True)
    assert promotion.total() == (3, 6)


def test_two_days_that_waive_one_sale_at_once_publish_it_once(promotion):
    for sheet in [waiving_sheet(promotion, day) for day in (D1, D2)]:
        correction_sheet.submit(promotion.workspace, "s", sheet, "A promotion")
    promotion.settle()
    assert promotion.total() == (2, 5)


@pytest.mark.parametrize("clears_landing", [False, True])
def test_without_a_key_two_hours_with_the_same_content_both_count(books, clears_landing):
    books.dataset(AMOUNT, files="s/{date}_{hour}.csv")
    for n, hour in enumerate(("21", "22", "23")):
        os.utime(path := books.send(f"s/{D1}_{hour}.csv", "amount", "5"), (1_790_000_000 + n,) * 2)
        record = books.settle()
        if clears_landing:
            path.unlink()
    assert (books.total(), record.verdict["volume"].status) == ((3, 15), "PASS")


@pytest.mark.parametrize(("is_renamed", "amount"), [(False, 5), (True, 0)])
def test_a_change_back_counts_though_the_first_file_was_cleared(books, is_renamed, amount):
    books.dataset({"name": "id", "type": "integer"}, AMOUNT, primary_key=["id"], write_mode="merge")
    for name, value, arrival in (("a", 5, 0), ("b", 0, 1), ("c", 5, 0 if is_renamed else 2)):
        os.utime(path := books.send(f"s/{D1}_{name}.csv", "id,amount", f"1,{value}"), (1_790_000_000 + arrival,) * 2)
        books.settle()
        path.unlink()
    assert (books.total(), "failed checks" in books.incidents()) == ((1, amount), not is_renamed)


def test_every_hour_of_the_night_counts_though_its_stores_have_names(books):
    city = {"name": "city", "type": "string", "classification": "internal"}
    books.dataset({"name": "store", "type": "integer"}, city, AMOUNT, files="s/{date}_{hour}.csv")
    for hour in (22, 23):
        books.send(f"s/{D1}_{hour}.csv", "store,city,amount", *(f"{n},City {n},0" for n in range(5)))
    assert (books.settle().verdict["volume"].status, books.total()) == ("PASS", (10, 0))


@pytest.mark.parametrize("clears_landing", [False, True])
def test_an_hours_file_that_is_sent_again_for_the_next_counts_once_and_fails_volume(books, clears_landing):
    books.dataset(
        {"name": "id", "type": "integer"}, AMOUNT, files="s/{date}_{hour}.csv", source={"start": D1, "end": D1}
    )
    for hour in range(22):
        books.send(f"s/{D1}_{hour:02}.csv", "id,amount")
    for hour in (22, 23):
        os.utime(
            path := books.send(f"s/{D1}_{hour}.csv", "id,amount", *(f"{n},{n}" for n in range(5))),
            (1_790_000_000 + hour,) * 2,
        )
        record = books.settle()
        if clears_landing:
            path.unlink()
    assert (books.total(), record.verdict["volume"].status) == ((5, 10), "FAIL")


def test_a_merge_whose_folder_was_copied_elsewhere_keeps_its_order(books):
    def deliver_to(folder, *files):
        keys = {"primary_key": ["id"], "write_mode": "merge", "files": f"{folder}/{{date}}*.csv"}
        books.dataset({"name": "id", "type": "integer"}, AMOUNT, **keys)
        for name, value, arrival in files:
            os.utime(books.send(f"{folder}/{D1}_{name}.csv", "id,amount", f"1,{value}"), (1_790_000_000 + arrival,) * 2)
        books.settle()

    deliver_to("old", ("morning", 5, 0), ("evening", 9, 1))
    deliver_to("new", ("evening", 9, 2), ("morning", 5, 3))
    assert books.total() == (1, 9)


def test_a_check_on_a_merge_sees_an_exact_repeat_once(books):
    check = {"name": "limit", "failing_rows": "select id from s group by id having sum(amount) > 10"}
    books.dataset({"name": "id", "type": "integer"}, AMOUNT, primary_key=["id"], write_mode="merge", checks=[check])
    books.send(f"s/{D1}_a.csv", "id,amount", "1,10", "2,11")
    books.send(f"s/{D1}_b.csv", "id,amount", "1,10")
    books.settle()
    assert (books.rows("id"), books.rows("id", table="s_quarantine")) == (["1"], ["2"])


@pytest.mark.parametrize("together", [True, False])
@pytest.mark.parametrize(
    ("files", "rows"),
    [
        ([(9, 10, 10), (9, 10, 10, 10, 11), (9, 10, 10, 10, 11, 12)], 6),
        ([(9, 10, 11, 12), (9, 10), (9,)], 4),
        ([(8, 9, 10, 11), (10, 11, 12, 13), (12, 13, 14)], 7),
        ([(9, 10, 11), (10, 12, 13), (8, 10, 14)], 9),
    ],
    ids=["cumulative", "in reverse", "a rolling window", "three stores"],
)
def test_without_a_key_an_export_counts_only_what_it_adds_to_its_day(books, files, rows, together):
    books.dataset(TIME, AMOUNT, event_time="at")
    for n, hours in enumerate(files):
        books.send(f"s/{D1}_{n}.csv", *sales(*hours))
        if not together:
            books.settle()
    books.settle()
    assert books.settle(D1).verdict.accepted == books.table("s").height == rows


def test_a_withdrawn_file_leaves_every_table_and_frees_its_keys(books):
    books.dataset(ID, AMOUNT)
    books.model("m", "select sum(amount) as amount from s")
    books.grant("s", "m")
    books.send(f"s/{D1}_a.csv", "id,amount", "1,10.00")
    books.send(f"s/{D1}_test.csv", "id,amount", "2,9999.00")
    books.send(f"s/{D2}.csv", "id,amount", "2,5.00")
    books.settle()
    preview = books.kiosko("withdraw", "s", f"s/{D1}_test.csv", "--reason", "a test").stdout
    assert "take 1 published row" in preview
    assert "publish up to 1 held row" in preview
    assert "Did you mean" in books.apply("withdraw", "s", f"s/{D1}_tset.csv", status=2).stderr
    books.send("s/misnamed.csv", "id,amount", "7,1.00")
    assert "just delete it" in books.apply("withdraw", "s", "s/misnamed.csv", status=2).stderr
    (books.data / "landing/s/misnamed.csv").unlink()
    assert books.total() == (2, 10009)
    assert "Published 1 held row" in books.apply("withdraw", "s", f"data/landing/s/{D1}_test.csv").stdout
    assert (books.query("staff", "from m"), books.stored("9999.00")) == ([{"amount": 15}], [])
    assert (books.settle(), books.audited("withdraw")) == (None, ["success"])
    books.send(f"s/{D1}_test.csv", "id,amount", "3,1.00")
    books.rebuild()
    assert books.total() == (3, 16)


def test_status_says_how_to_close_a_day_whose_only_file_was_withdrawn(books):
    books.dataset(ID, AMOUNT)
    books.send(f"s/{D1}.csv", "id,amount", "1,10.00")
    books.send(f"s/{D2}.csv", "id,amount", "2,5.00")
    books.settle()
    books.apply("withdraw", "s", f"s/{D2}.csv")
    assert f"kiosko resolve s --day {D2}" in books.kiosko("status").stdout


def test_status_marks_a_failed_day_that_was_resolved(books):
    books.dataset(ID)
    books.send(f"s/{D1}.csv", "id", "x", "1")
    books.settle()
    books.kiosko("resolve", "s", "--day", D1, "--reason", "known")
    [line] = [line for line in books.kiosko("status").stdout.splitlines() if "FAIL" in line]
    assert line.endswith("resolved")


def test_a_withdrawal_counts_the_files_held_rows_too(books):
    books.dataset(ID, AMOUNT)
    books.send(f"s/{D1}.csv", "id,amount", "1,1.00", "2,0.125")
    assert "raise its scale" in books.settle().verdict["validity"].detail
    assert "its 1 row in quarantine" in books.kiosko("withdraw", "s", f"s/{D1}.csv", "--reason", "a test").stdout


def test_a_day_whose_only_file_was_withdrawn_names_that_file(books):
    books.dataset(ID)
    books.send(f"s/{D1}_north.csv", "id", "1")
    books.settle()
    books.apply("withdraw", "s", f"s/{D1}_north.csv")
    assert f"no delivery but s/{D1}_north.csv" in books.settle(D1).verdict["volume"].detail


def test_withdrawing_a_rejected_file_leaves_its_last_good_version_and_clears_the_incident(books):
    books.dataset(ID, files="s.csv", on_violation="reject")
    for lines in (["1"], ["2", "x"]):
        books.send("s.csv", "id", *lines)
        books.settle()
    books.apply("withdraw", "s", "s.csv")
    assert (books.rows(), books.incidents()) == (["1"], {})
    books.apply("withdraw", "s", "s.csv")
    assert (books.rows(), list(books.incidents())) == ([], ["missing delivery"])


def test_a_file_can_be_withdrawn_before_it_is_run(books):
    books.dataset(ID, source={"end": D1})
    books.send(f"s/{D1}_a.csv", "id", "1")
    books.send(f"s/{D1}_b.csv", "id", "2")
    books.apply("withdraw", "s", f"s/{D1}_b.csv")
    books.settle()
    assert (books.rows(), books.settle()) == (["1"], None)


@pytest.mark.parametrize(("old", "new", "later"), [("integer", "string", "0042"), ("string", "integer", "42")])
def test_an_erasure_survives_a_new_type(books, old, new, later):
    books.dataset(ID | {"type": old, "pii": False}, EMAIL, files="s.csv")
    books.send("s.csv", "id,email", "41,a@example.org", "0042,b@example.org")
    books.settle()
    books.apply("forget", "s", "id=0042")
    books.dataset(ID | {"type": new, "pii": False}, EMAIL, files="s.csv")
    books.send("s.csv", "id,email", "41,a@example.org", f"{later},b@example.org", "43,c@example.org")
    books.settle()
    assert (books.rows("id"), books.stored("b@example.org")) == (["41", "43"], [])


def test_a_correction_cannot_bring_back_an_erased_person(books):
    books.dataset(ID, EMAIL | {"pattern": r"\S+@\S+"})
    books.send(f"s/{D1}.csv", "id,email", "1,a@example.org", "2,b@example.org", "3,b example.org")
    books.settle()
    books.apply("forget", "s", "email=b@example.org")
    assert books.correct(D1, email="b@example.org").verdict.discarded == 2
    assert books.stored("b@example.org") == books.stored("b example.org") == []


def test_a_deleted_day_s_rows_are_discarded_in_whatever_file_they_wait_or_come(books):
    books.dataset(ID, TIME, AMOUNT, event_time="at", retention={"days": 3650})
    old = f"1,{D1} 10:00,777.77"
    books.send(f"s/{D1}.csv", "id,at,amount", old)
    books.send(f"s/{D2}.csv", "id,at,amount", old, f"2,{D2} 10:00,5.00")
    books.settle()
    books.kiosko("retention", "--as-of", "2036-02-29", "--apply")
    assert (books.rows("id"), books.files_holding("777.77")) == (["2"], [])
    books.send(f"s/{D3}.csv", "id,at,amount", old, f"3,{D3} 10:00,5.00")
    assert books.settle().verdict.discarded == 1
    assert (books.rows("id"), books.stored("777.77")) == (["2", "3"], [])


def test_a_snapshot_s_retention_counts_from_when_it_was_last_sent(books):
    books.dataset(ID, files="s.csv", retention={"days": 30})
    os.utime(books.send("s.csv", "id", "1"), (time.time() - 40 * 86400,) * 2)
    books.settle()
    assert "would be deleted" in books.kiosko("retention").stdout
    books.send("s.csv", "id", "1")
    books.settle()
    assert "Nothing has expired" in books.kiosko("retention").stdout


@pytest.mark.parametrize("has_run", [True, False])
def test_withdrawing_a_copy_never_takes_the_originals_rows(books, has_run):
    books.dataset(ID, AMOUNT)
    books.send(f"s/{D1}_a.csv", "id,amount", "1,10.00")
    books.settle()
    books.send(f"s/{D1}_a (1).csv", "id,amount", "1,10.00")
    if has_run:
        books.settle()
    assert f"is a copy of s/{D1}_a.csv" in books.apply("withdraw", "s", f"s/{D1}_a (1).csv", status=2).stderr
    books.settle()
    assert books.total() == (1, 10)
    assert "with the same content" in " ".join(books.apply("withdraw", "s", f"s/{D1}_a.csv").stdout.split())
    assert books.table("s").is_empty()


def test_three_rolling_exports_count_each_record_once(books):
    books.dataset(TIME, AMOUNT, event_time="at")
    for name, hours in {"a": range(1, 7), "b": range(2, 8), "c": range(6, 11)}.items():
        books.send(f"s/{D1}_{name}.csv", *sales(*hours))
        books.settle()
    assert books.total() == (10, 10)


def test_an_erasure_does_not_make_two_overlapping_files_look_alike_by_chance(books):
    books.dataset(TIME, AMOUNT, event_time="at")
    for name, hours in {"a": (1, 2, 3, 4), "b": (3, 4, 5, 6)}.items():
        books.send(f"s/{D1}_{name}.csv", "at,amount", *(f"{D1} 0{hour}:00:00,{hour}" for hour in hours))
    books.settle()
    books.apply("forget", "s", "amount=3")
    assert books.total() == (5, 18)


def test_pages_that_shift_are_no_copies_for_good(books):
    books.dataset(ID, files="s/*.csv")
    for pages in ({1: "34", 2: "12"}, {3: "12"}, {1: "56", 2: "34"}):
        for page, ids in pages.items():
            books.send(f"s/page{page}.csv", "id", *ids)
        books.settle()
    assert books.rows() == list("123456")


def test_a_file_that_was_like_another_for_a_while_counts_again(books):
    books.dataset(AMOUNT, files="s/*.csv")
    for files in ({"n": "12", "s": "13"}, {"n": "13"}, {"s": "7"}):
        for name, amounts in files.items():
            books.send(f"s/{name}.csv", "amount", *amounts)
        books.settle()
    assert books.total() == (3, 11)


def test_a_dropped_column_makes_no_published_file_a_copy(books):
    books.dataset(EMAIL, AMOUNT)
    for name in ("north", "south"):
        books.send(f"s/{D1}_{name}.csv", "email,amount", f"{name}@example.org,100")
    books.settle()
    books.dataset(AMOUNT)
    for step in (books.settle, books.rebuild):
        step()
        assert books.total() == (2, 200)


def test_an_outlier_stays_held_once_the_days_that_showed_it_have_expired(books):
    price = AMOUNT | {"baseline": {"by": "email", "learn_days": 30}}
    books.dataset(ID, EMAIL, price, retention={"days": 30})
    for n in range(4):
        usual = [f"{n * 100 + i},a@example.org,10" for i in range(12)]
        books.send(f"s/{ago(33 - n)}.csv", "id,email,amount", *usual, *(["999,a@example.org,9999"] if n == 3 else []))
    books.settle()
    books.kiosko("retention", "--apply")
    books.apply("forget", "s", "id=301")
    assert books.total() == (11, 110)
    books.correct(ago(30), amount="11")
    assert books.total() == (12, 121)


def test_an_empty_day_teaches_no_row_count(books):
    books.dataset(ID, sla={"row_count": {"learn_weeks": 4}})
    for week, rows in enumerate((12, 12, 12, 0, 0, 0, 12)):
        books.send(f"s/{ago(70 - 7 * week)}.csv", "id", *(str(week * 100 + n) for n in range(rows)))
    assert books.settle().verdict["volume"].status == "PASS"


@pytest.mark.parametrize("files", ["s/{date}*.csv", "s/*.csv"], ids=["daily", "snapshot"])
def test_a_backup_that_was_only_ever_a_copy_stays_one(books, files):
    books.dataset(ID, AMOUNT, files=files)
    for rows in (["1,10"], ["1,10", "2,20", "3,30"]):
        for name in ("a", "a_copy"):
            books.send(f"s/{D1}_{name}.csv", "id,amount", *rows)
        books.settle()
    books.send(f"s/{D1}_a.csv", "id,amount", " 1,11", "02,20")
    books.settle()
    books.apply("forget", "s", "id=1")
    assert books.rows() == ["2,20.00"]


def test_a_file_that_is_corrected_to_anothers_content_is_the_copy(books):
    books.dataset(AMOUNT)
    books.send(f"s/{D1}_a.csv", "amount", "1", "5")
    books.send(f"s/{D1}_b.csv", "amount", "1000", "5")
    books.settle()
    books.deliver(f"s/{D1}_a.csv", "amount\n1000\n5\n", received_at=f"{D1}T01:00:00Z")
    books.settle()
    assert books.total() == (2, 1005)


def test_a_file_of_one_record_does_not_join_two_stores(books):
    books.dataset(TIME, AMOUNT, event_time="at")
    for name, hours in {"a": (1, 3, 5, 7, 9, 11, 13), "b": (2, 4, 5, 8, 9, 12, 14), "c": (5,)}.items():
        books.send(f"s/{D1}_{name}.csv", *sales(*hours))
    books.settle()
    assert books.total() == (14, 14)


def test_a_stale_backup_stays_a_copy_as_a_snapshots_keys_turn_over(books):
    books.dataset(ID, files="s/*.csv")
    books.send("s/a_copy.csv", "id", "1", "2")
    for ids in ("12", "23", "34"):
        books.send("s/a.csv", "id", *ids)
        os.utime(books.data / "landing/s/a_copy.csv")
        books.settle()
    assert books.rows() == ["3", "4"]


@pytest.mark.parametrize("second", [f"{D1}_b", D2], ids=["within a day", "on the next day"])
@pytest.mark.parametrize("gains", [True, False], ids=["gains", "loses"])
def test_an_export_that_gains_or_loses_a_column_repeats_no_record(books, second, gains):
    def export(name, hours, with_email):
        header, *rows = sales(*hours)
        if with_email:
            header, rows = f"{header},email", [f"{row},a@example.org" for row in rows]
        books.send(f"s/{name}.csv", header, *rows)
        books.settle()

    books.dataset(TIME, AMOUNT, *([] if gains else [EMAIL | {"optional": True}]), event_time="at")
    export(D1, (9, 10), not gains)
    books.dataset(TIME, AMOUNT, EMAIL | {"optional": True}, event_time="at")
    export(second, (9, 10, 11), gains)
    assert books.total() == (3, 3)


def test_records_that_differ_in_a_column_that_both_files_have_are_both_published(books):
    books.dataset(TIME, AMOUNT, EMAIL | {"optional": True}, event_time="at")
    books.send(f"s/{D1}_a.csv", *sales(8))
    books.send(f"s/{D1}_b.csv", "at,amount,email", f"{D1} 09:00:00,1.00,a@b.co")
    books.send(f"s/{D2}.csv", "at,amount,email", f"{D1} 09:00:00,1.00,c@d.co")
    books.settle()
    assert books.total() == (3, 3)


def test_an_erasure_leaves_what_a_day_teaches_though_its_latest_file_was_rejected(books):
    price = AMOUNT | {"baseline": {"by": "email", "learn_days": 30}}
    books.dataset(ID, EMAIL, price, on_violation="reject")
    usual = [f"{n},a@example.org,10" for n in range(12)]
    books.send(f"s/{D1}.csv", "id,email,amount", *usual, "50,gone@example.org,10")
    books.settle()
    books.send(f"s/{D1}.csv", "id,email,amount", *usual, "x,a@example.org,10")
    books.settle()
    books.apply("forget", "s", "email=gone@example.org")
    books.send(f"s/{D2}.csv", "id,email,amount", "99,a@example.org,9999")
    books.settle()
    assert (books.total(), books.stored("gone@example.org")) == ((12, 120), [])


def test_a_copy_that_may_be_a_backup_or_a_page_is_an_incident_until_it_is_withdrawn(books):
    books.dataset(ID, files="s/*.csv")
    books.send("s/a_copy.csv", "id", "1", "2")
    for ids in ("12", "34"):
        books.send("s/a.csv", "id", *ids)
        os.utime(books.data / "landing/s/a_copy.csv")
        verdict = books.settle().verdict
    assert "s/a_copy.csv was a copy of s/a.csv" in verdict["validity"].detail
    assert list(books.incidents()) == ["failed checks"]
    books.apply("withdraw", "s", "s/a_copy.csv")
    assert (books.rows(), books.incidents()) == (["3", "4"], {})


def test_a_withdrawal_releases_the_rows_that_its_wrong_prices_made_outliers(books):
    books.dataset(ID, EMAIL, AMOUNT | {"baseline": {"by": "email", "learn_days": 30}})
    books.send(f"s/{D1}.csv", "id,email,amount", *(f"{n},a@example.org,1000" for n in range(12)))
    books.send(f"s/{D2}.csv", "id,email,amount", "20,a@example.org,10")
    assert books.settle().verdict["accuracy"].failed_rows == 1
    assert "Published 1 held row" in books.apply("withdraw", "s", f"s/{D1}.csv").stdout
    assert books.total() == (1, 10)


@pytest.mark.parametrize("narrow", [["at,amount"], sales(20)], ids=["no rows", "other rows"])
@pytest.mark.parametrize("day", [D1, D2])
def test_a_file_that_lacks_a_column_does_not_make_two_others_alike(books, narrow, day):
    books.dataset(TIME, AMOUNT, EMAIL | {"optional": True}, event_time="at")
    for name, store in ((f"{D1}_a", "a"), (f"{day}_b", "b")):
        books.send(f"s/{name}.csv", "at,amount,email", *(f"{row},{store}@example.org" for row in sales(9, 10)[1:]))
    books.send(f"s/{day}_c.csv", *narrow)
    books.settle()
    assert books.total()[0] == 4 + len(narrow) - 1


def test_a_withdrawn_file_teaches_nothing_though_its_day_stays_rejected(books):
    books.dataset(ID, EMAIL, AMOUNT | {"baseline": {"by": "email", "learn_days": 30}}, on_violation="reject")
    books.send(f"s/{D1}_x.csv", "id,email,amount", *(f"{n},a@example.org,1000" for n in range(12)))
    for row in ("50,b@example.org,1", "x,b@example.org,1"):
        books.send(f"s/{D1}_y.csv", "id,email,amount", row)
        books.settle()
    books.send(f"s/{D2}.csv", "id,email,amount", "20,a@example.org,10")
    books.settle()
    books.apply("withdraw", "s", f"s/{D1}_x.csv")
    assert books.rows("id") == ["20", "50"]


@pytest.mark.parametrize("tills", [("a", "a"), ("a", "b")])
def test_a_later_export_without_a_column_adds_just_the_records_that_it_has_more_often(books, tills):
    books.dataset(TIME, AMOUNT, EMAIL | {"optional": True}, event_time="at")
    lines = [f"{row},{till}@example.org" for row, till in zip(sales(10, 10)[1:], tills, strict=True)]
    for name, count in (("a", 1), ("b", 2)):
        books.send(f"s/{D1}_{name}.csv", "at,amount,email", f"{D1} 09:00:00,1.00,a@example.org", *lines[:count])
    books.send(f"s/{D1}_c.csv", *sales(9, 10, 10, 10, 11))
    books.settle()
    assert books.total() == (5, 5)


def test_a_sheet_protects_codes_that_look_like_dates_and_refuses_a_decimal_that_looks_like_thousands(books):
    code, weight = {"name": "code", "type": "string", "classification": "internal"}, AMOUNT | {"scale": 3, "minimum": 0}
    books.dataset(code, weight, source={"decimal_mark": "."})
    books.send(f"s/{D1}.csv", "code,amount", *(f"{text},-1" for text in ("MAR10", "Dec 24", "true", "ORD-10", "Marta")))
    books.settle()
    codes = pl.read_csv(waiving_sheet(books, D1), infer_schema=False)["code"].to_list()
    assert codes == ["'MAR10", "'Dec 24", "'true", "ORD-10", "Marta"]
    with pytest.raises(KioskoError, match="the mark in amount would be read as one for thousands"):
        books.correct(D1, amount="1,125")
    books.correct(D1, amount="1.125")
    assert books.total() == (5, 5.625)
