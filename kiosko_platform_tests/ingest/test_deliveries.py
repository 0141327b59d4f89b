"""What is published stays published, and nothing is published twice."""

import gzip
import io
import json
import re
import shutil
from itertools import permutations

import polars as pl
import pytest
from openpyxl import Workbook

from kiosko_platform_tests.till import D1, D2, D3, HEADER


def copy(till, path, name, received_at=None):
    return till.deliver(name, path.read_bytes(), received_at)


@pytest.mark.parametrize(
    ("content", "trouble"), [(None, None), (b"", "unreadable"), (HEADER, "incomplete"), (b"\xff\x00\xfe", "unreadable")]
)
def test_a_vanished_emptied_or_unreadable_file_leaves_its_last_good_version(till, content, trouble):
    path = till.sell(D1, "a", "b,pie,2")
    till.settle()
    path.unlink() if content is None else till.deliver(path.name, content)
    assert till.settle(D1).trouble == trouble
    assert (till.ids(), list(till.held())) == (["a"], ["b"])
    till.items(tea=2, pie=2)
    till.settle()
    assert till.ids() == ["a", "b"]


def test_a_snapshot_keeps_its_last_good_version_too(till):
    till.settle()
    till.items()
    assert till.settle().trouble == "incomplete"
    (till.data / "landing/items.csv").unlink()
    assert till.settle().trouble is None
    assert till.table("items")["item"].to_list() == ["tea", "bun"]


@pytest.mark.parametrize("items", [{"bun": 1}, {"tea": 20, "bun": 1}], ids=["dropped product", "new price"])
def test_only_rejudging_takes_published_rows_back(till, items):
    till.sell(D1, "a", "b,bun,1")
    till.settle()
    till.items(**items)
    assert "1 published row would fail today" in till.settle(D1).verdict["volume"].detail
    assert (till.ids(), till.failing(D1)) == (["a", "b"], [])
    till.settle(D1, rejudge=True)
    assert (till.ids(), list(till.held())) == (["b"], ["a"])


def test_a_corrected_file_replaces_its_earlier_self_and_keeps_its_unchanged_rows(till):
    till.sell(D1, "a", "b,bun,1", "c,bun,1")
    till.settle()
    till.items(bun=1)
    till.sell(D1, "new,bun,1", "a", "b,bun,1.10")
    till.settle()
    assert till.table("sales").select("id", pl.col("price").cast(str)).rows() == [
        ("new", "1.00"),
        ("a", "2.00"),
        ("b", "1.10"),
    ]


def test_a_later_file_of_the_day_loses_only_its_own_repeats(till):
    till.sell(D1, "a", "b", part="_z")
    till.settle()
    till.sell(D1, "b", "c", part="_a")
    for _ in range(2):
        till.settle(D1)
        assert till.ids() == ["a", "b", "c"]
        assert till.table("sales_quarantine").select("id", "_file").rows() == [("b", f"sales_{D1}_a.csv")]


def test_files_that_come_together_both_lose_a_shared_key(till):
    till.sell(D1, "a", "b")
    till.sell(D1, "b", "c", part="_2")
    assert till.settle().verdict.quarantined == 2
    assert till.ids() == ["a", "c"]


@pytest.mark.parametrize("key", [True, False])
def test_a_copy_counts_once_even_after_its_original_is_corrected(till, key):
    till.terms(key=key)
    copy(till, till.sell(D1, "a", "b"), f"sales_{D1} (1).csv")
    verdict = till.settle().verdict
    assert f"sales_{D1} (1).csv is a copy of sales_{D1}.csv, and counts once" in verdict["volume"].detail
    assert (verdict.rows, verdict["freshness"].detail) == (2, "8.00h of 24h SLA")
    till.sell(D1, "a", "c")
    till.settle()
    assert till.ids() == ["a", "c"]


def reordered(content):
    header, *records = content.replace(b",", b";").splitlines()
    return b"\r\n".join([header, *reversed(records)])


@pytest.mark.parametrize(
    ("suffix", "saved"),
    [("csv.gz", gzip.compress), ("csv", reordered), ("csv", lambda content: re.sub(rb"T(\d\d)", rb" \1", content))],
)
def test_with_no_key_a_file_that_was_saved_another_way_is_a_copy_too(till, suffix, saved):
    till.terms(key=False)
    content = saved(till.sell(D1, "a", "b").read_bytes())
    till.deliver(f"sales_{D1}_again.{suffix}", content, f"{D1}T23:00:00")
    till.deliver(f"sales_{D2}.{suffix}", content, f"{D2}T01:00:00")
    till.sell(D1, "a", "c", part="_other")
    till.settle()
    assert f"sales_{D1}_again.{suffix} is a copy of sales_{D1}.csv" in till.settle(D1).verdict["volume"].detail
    assert till.ids() == ["a", "a", "b", "c"]
    assert till.held() == {key: [f"the same record was already published on {D1}"] for key in "ab"}


def test_with_no_key_an_earlier_version_under_a_new_name_is_a_copy_unless_it_was_another_stores(till):
    till.terms(key=False)
    versions = [till.sell(D1, "a", "b").read_bytes(), till.sell(D1, "y", part="_1").read_bytes()]
    till.settle()
    till.sell(D1, "a", "c")
    till.sell(D1, "x", part="_1")
    till.settle()
    for n, content in enumerate(versions, 2):
        till.deliver(f"sales_{D1}_{n}.csv", content, f"{D1}T23:00:00")
    till.settle()
    assert till.ids() == ["a", "c", "x", "y"]


def test_a_copy_counts_once_its_unpublished_original_is_removed(till):
    till.terms(on_violation="reject")
    till.sell(D1, "x,pie,1", part="_1")
    copy(till, original := till.sell(D1, "a", part="_2"), f"sales_{D1}_3.csv", f"{D1}T21:00:00")
    till.settle()
    original.unlink()
    till.sell(D1, "x", part="_1")
    till.settle()
    assert till.ids() == ["a", "x"]


def keyless(shop):
    shop.contract("s", [{"name": "n", "type": "integer"}, {"name": "at", "type": "timestamp"}], "s/{date}.csv")


def sales(size, day):
    return "n,at\n" + "".join(f"{n},{day} 10:00\n" for n in range(size))


def test_a_dated_copy_under_another_day_counts_once_with_no_key_and_no_event_time(shop):
    keyless(shop)
    for day in (D1, D2):
        shop.deliver(f"s/{day}.csv", sales(5, D2))
    assert f"is the file that was published on {D1}" in shop.settle().verdict["volume"].detail
    assert shop.table("s").height == 5
    shop.deliver(f"s/{D1}.csv", sales(2, D1))
    shop.settle()
    assert shop.table("s").height == 7


def test_a_dated_copy_counts_once_when_the_held_rows_of_both_days_are_freed(shop):
    shop.contract("items", [{"name": "n", "type": "integer", "unique": True}])
    shop.deliver("items.csv", "n\n9\n")
    columns = [{"name": "n", "type": "integer", "references": "items.n"}, {"name": "at", "type": "timestamp"}]
    shop.contract("s", columns, "s/{date}.csv")
    for day in (D1, D2):
        shop.deliver(f"s/{day}.csv", sales(2, D1))
    shop.settle()
    shop.deliver("items.csv", "n\n0\n1\n9\n")
    shop.settle()
    assert (shop.table("s").height, shop.table("s_quarantine").height) == (2, 0)


def test_a_copy_that_was_published_before_its_times_were_known_outlasts_a_rejudge(shop):
    shop.contract("s", [{"name": "n", "type": "integer"}, {"name": "at", "type": "string"}], "s/{date}.csv")
    for day in (D1, D2):
        shop.deliver(f"s/{day}.csv", sales(5, D1))
    shop.settle()
    keyless(shop)
    assert (shop.settle(rejudge=True).trouble, shop.table("s").height) == (None, 10)


def test_two_days_that_came_under_each_other_s_names_can_be_sent_again(shop):
    keyless(shop)
    for first, second in ((sales(7, D2), sales(3, D1)), (sales(3, D1), sales(7, D2))):
        shop.deliver(f"s/{D1}.csv", first)
        shop.deliver(f"s/{D2}.csv", second)
        shop.settle()
    assert shop.table("s")["at"].dt.date().cast(str).to_list() == [D1] * 3 + [D2] * 7


@pytest.mark.parametrize("keys", [{}, {"primary_key": ["n"]}, {"primary_key": ["n"], "write_mode": "merge"}])
@pytest.mark.parametrize("is_south_published", [True, False])
def test_one_store_s_file_under_another_s_name_replaces_nothing(shop, keys, is_south_published):
    shop.contract("s", [{"name": "n", "type": "integer"}], "s/{date}_*.csv", **keys)
    shop.deliver(f"s/{D1}_north.csv", "n\n1\n2\n")
    shop.settle()
    shop.deliver(f"s/{D1}_south.csv", "n\n3\n")
    if is_south_published:
        shop.settle()
    shop.deliver(f"s/{D1}_north.csv", "n\n3\n")
    record = shop.settle()
    assert f"it is now a copy of s/{D1}_south.csv" in record.verdict["volume"].detail
    assert (record.trouble, sorted(shop.table("s")["n"])) == ("incomplete", [1, 2, 3])
    shop.deliver(f"s/{D1}_south.csv", "n\n1\n2\n")  # So the two had been swapped.
    assert (shop.settle().trouble, sorted(shop.table("s")["n"])) == (None, [1, 2, 3])


@pytest.mark.parametrize(
    "keys",
    [
        {"primary_key": ["n"]},
        {"event_time": "at"},
        {"primary_key": ["n"], "write_mode": "merge"},
        {"primary_key": ["n"], "write_mode": "merge", "sequence_by": "at"},
    ],
)
def test_yesterday_s_file_under_today_s_name_replaces_nothing_unless_the_two_swap(shop, keys):
    shop.contract("s", [{"name": "n", "type": "integer"}, {"name": "at", "type": "timestamp"}], "s/{date}.csv", **keys)
    files = f"n,at\n1,{D1} 10:00\n", f"n,at\n2,{D2} 10:00\n"
    for day, text in zip((D1, D2), files, strict=True):
        shop.deliver(f"s/{day}.csv", text)
    shop.settle()
    shop.deliver(f"s/{D2}.csv", files[0])
    assert f"is now a copy of s/{D1}.csv" in shop.settle().verdict["volume"].detail
    assert sorted(shop.table("s")["n"]) == [1, 2]
    shop.deliver(f"s/{D1}.csv", files[1])
    assert (shop.settle().trouble, sorted(shop.table("s")["n"])) == (None, [1, 2])


@pytest.mark.parametrize("put", [shutil.copy, shutil.move])
def test_a_corrected_file_that_came_under_a_new_name_can_be_put_over_the_wrong_one(shop, put):
    shop.contract(
        "s", [{"name": "n", "type": "integer", "unique": True}, {"name": "v", "type": "integer"}], "s/{date}*"
    )
    wrong = shop.deliver(f"s/{D1}.csv", "n,v\n1,1000\n2,2000\n")
    shop.settle()
    fixed = shop.deliver(f"s/{D1}_fixed.csv", "n,v\n1,10\n2,20\n3,30\n")
    shop.settle()
    put(fixed, wrong)
    assert (shop.settle().trouble, sorted(shop.table("s")["v"])) == (None, [10, 20, 30])


@pytest.mark.parametrize("keys", [{}, {"primary_key": ["n"]}])
def test_days_whose_names_were_all_off_by_one_are_put_right(shop, keys):
    shop.contract("s", [{"name": "n", "type": "integer"}, {"name": "at", "type": "timestamp"}], "s/{date}.csv", **keys)
    for shift in (1, 0):
        for day in range(10, 14):
            shop.deliver(f"s/2026-03-{day}.csv", f"n,at\n{day - shift},2026-03-{day - shift:02} 10:00\n")
        shop.settle()
    assert shop.table("s")["n"].to_list() == list(range(10, 14))


NORTH, SOUTH, EAST = (f"{D1}_{store}" for store in ("north", "south", "east"))


@pytest.mark.parametrize("key", [True, False])
@pytest.mark.parametrize(
    ("first", "then", "expected"),
    [
        ({NORTH: [1], SOUTH: []}, {NORTH: []}, [1]),
        ({NORTH: [1], SOUTH: [2]}, {SOUTH: None, NORTH: [2]}, [1, 2]),
        ({NORTH: [1], SOUTH: [2], EAST: [3]}, {NORTH: [2], SOUTH: [3]}, [1, 2, 3]),
        ({NORTH: [1]}, {NORTH: [5], f"{NORTH}_v2": [5]}, [5]),
        ({NORTH: [1, 2], SOUTH: [5, 6]}, {NORTH: [1, 2, 3], SOUTH: [1, 2, 3]}, [1, 2, 3, 5, 6]),
        ({NORTH: [1], f"{NORTH}_east": [5]}, {NORTH: [5]}, [1, 5]),
    ],
    ids=[
        "emptied like another",
        "the other is gone",
        "shifted by one store",
        "under two names",
        "another's correction",
        "a sibling",
    ],
)
def test_a_file_that_comes_to_equal_another_loses_its_rows_only_to_a_correction(shop, key, first, then, expected):
    shop.contract("s", [{"name": "n", "type": "integer", "unique": key}], "s/{date}_*.csv")
    for files in (first, then):
        for name, rows in files.items():
            path = shop.deliver(f"s/{name}.csv", "n\n" + "".join(f"{n}\n" for n in rows or ()))
            if rows is None:
                path.unlink()
        shop.settle()
    assert sorted(shop.table("s")["n"]) == expected


@pytest.mark.parametrize("keys", [{}, {"primary_key": ["n"]}])
@pytest.mark.parametrize("other", [SOUTH, f"{D2}_north"])
@pytest.mark.parametrize("event", ["corrected", "emptied", "erased"])
def test_an_overwritten_file_keeps_its_rows_whatever_then_happens_to_the_original(shop, keys, other, event):
    def send(name, *rows):
        shop.deliver(f"s/{name}.csv", "n,at\n" + "".join(f"{n},{D2} 10:00\n" for n in rows))

    shop.contract("s", [{"name": "n", "type": "integer"}, {"name": "at", "type": "timestamp"}], "s/{date}_*", **keys)
    send(NORTH, 1, 2)
    send(other, 5, 6, 7)
    shop.settle()
    send(NORTH, 5, 6, 7)
    shop.settle()
    if event == "erased":
        shop.kiosko("forget", "s", "n=7", "--reason=asked", "--apply")
    else:
        send(other, *((5, 6, 7, 8) if event == "corrected" else ()))
    shop.settle()
    assert sorted(shop.table("s")["n"]) == [1, 2, 5, 6, *{"corrected": [7, 8], "emptied": [7], "erased": []}[event]]


def test_a_rejudge_lets_a_copy_replace_a_file(shop):
    shop.contract("s", [{"name": "n", "type": "integer"}], "s/{date}_*.csv")
    shop.deliver(f"s/{SOUTH}.csv", "n\n2\n")
    for n in (1, 2):
        shop.deliver(f"s/{NORTH}.csv", f"n\n{n}\n")
        shop.settle()
    assert (shop.settle(D1, rejudge=True).trouble, shop.table("s")["n"].to_list()) == (None, [2])


@pytest.mark.parametrize("keys", [{}, {"primary_key": ["n"]}, {"primary_key": ["n"], "write_mode": "merge"}])
@pytest.mark.parametrize("shift", [1, -1])
def test_days_that_are_sent_again_under_their_neighbours_names_keep_their_rows(shop, keys, shift):
    shop.contract("s", [{"name": "n", "type": "integer"}, {"name": "at", "type": "timestamp"}], "s/{date}.csv", **keys)
    for off in (0, shift):
        for day in (day for day in (10, 11, 12) if day + off in (10, 11, 12)):
            shop.deliver(f"s/2026-03-{day + off}.csv", f"n,at\n{day},2026-03-{day} 10:00\n")
        shop.settle()
    assert sorted(shop.table("s")["n"]) == [10, 11, 12]


def test_a_shorter_json_array_is_whole_without_a_last_line_break(shop):
    shop.contract("s", [{"name": "n", "type": "integer"}], "s/{date}.json")
    for size, end in ((200, "\n"), (150, "")):
        shop.deliver(f"s/{D1}.json", json.dumps([{"n": n} for n in range(size)]) + end)
        shop.settle()
    assert shop.table("s").height == 150


def test_a_list_whose_dates_are_of_other_days_may_come_unchanged_each_day(shop):
    keyless(shop)
    for day in (D1, D2):
        shop.deliver(f"s/{day}.csv", sales(5, "2020-01-01"))
    shop.settle()
    assert shop.table("s").height == 10


@pytest.mark.parametrize(("cut", "rows"), [(4, 200), (0, 50)], ids=["broken off", "corrected"])
def test_a_file_that_is_sent_again_replaces_nothing_if_it_broke_off(shop, cut, rows):
    keyless(shop)
    shop.deliver(f"s/{D1}.csv", sales(200, D1))
    shop.settle()
    shop.deliver(f"s/{D1}.csv", sales(50, D1)[: -cut or None])
    assert (shop.settle().trouble, shop.table("s").height) == ("incomplete" if cut else None, rows)


@pytest.mark.parametrize("key", [True, False])
def test_a_copy_under_another_day_s_name_is_never_published(till, key):
    till.terms(key=key)
    copy(till, till.sell(D1, "a", "b"), f"sales_{D2}.csv", f"{D2}T01:00:00")
    till.settle()
    assert till.held() == {key: [f"the same file was published on {D1}"] for key in "ab"}
    till.sell(D1, "a", "b", "c")
    till.settle(D1, D2)
    assert till.ids() == ["a", "b", "c"]


@pytest.mark.parametrize("key", [True, False])
def test_a_file_first_sent_under_the_wrong_day_is_released_when_that_day_is_corrected(till, key):
    till.terms(key=key)
    copy(till, till.sell(D2, "b"), f"sales_{D1}.csv", f"{D2}T20:00:00")
    till.settle()
    till.sell(D1, "a")
    till.settle()
    till.settle()
    assert (till.ids(), till.held()) == (["a", "b"], {})


@pytest.mark.parametrize("order", list(permutations([D1, D2, D3]))[::2])
def test_the_first_day_to_publish_a_key_keeps_it(till, order):
    for day in order:
        till.sell(day, "shared", f"own{day}")
        till.settle()
    till.settle(D1, D2, D3)
    assert till.ids().count("shared") == 1
    assert till.table("sales_quarantine")["_reasons"].to_list() == [[f"id was already published on {order[0]}"]] * 2


def test_a_day_takes_files_in_mixed_formats_and_names_the_unreadable_one(till):
    def row(name):
        return {"id": name, "item": "tea", "price": "2", "at": f"{D1}T12:00:00"}

    book, parquet, excel = Workbook(), io.BytesIO(), io.BytesIO()
    for cells in (row("").keys(), row("xlsx").values()):
        book.active.append(list(cells))
    book.save(excel)
    pl.DataFrame([row("parquet")]).write_parquet(parquet)
    files = {
        "csv.gz": gzip.compress(pl.DataFrame([row("gz")]).write_csv().encode()),
        "jsonl": pl.DataFrame([row("jsonl")]).write_ndjson(),
        "parquet": parquet.getvalue(),
        "xlsx": excel.getvalue(),
    }
    for suffix, content in files.items():
        till.deliver(f"sales_{D1}.{suffix}", content, f"{D1}T20:00:00")
    broken = till.deliver(f"sales_{D1}_south.xlsx", excel.getvalue()[:300])
    till.sell(D2, "next")
    assert broken.name in till.kiosko("run", status=1).stderr
    assert [row["id"] for row in till.query("clerk", "from sales order by id")] == sorted(
        ["gz", "jsonl", "next", "parquet", "xlsx"]
    )
    assert "still unreadable" in till.kiosko("run", status=1).stderr
    broken.unlink()
    till.settle()
    assert (till.failing(D1), till.incidents()) == ([], [])


def test_a_rebuilt_warehouse_gives_the_same_verdicts(till):
    till.sell(D1, "a", "b,pie,1", at=None)
    before = till.settle().verdict
    shutil.rmtree(till.data / "warehouse")
    assert till.settle() is None
    assert (till.verdict(D1), till.ids(), list(till.held())) == (before, ["a"], ["b"])
