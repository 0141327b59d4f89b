import shutil
from datetime import time
from itertools import count, islice

import pytest

from kiosko_platform.errors import KioskoError
from kiosko_platform_tests.tables.feeds import DAY1, DAY2, DAY3, EMAIL, KEY, STATUS, ago, deliver, grant, rows


def declare(shop, *more, **keys):
    replace = {"primary_key": ["id"], "write_mode": "replace", "history": True}
    shop.contract("c", [KEY, STATUS, *more], "c/{date}*.csv", **(replace | keys))


@pytest.mark.slow
def test_daily_dumps_give_the_current_table_and_its_history(shop):
    declare(shop, EMAIL)
    grant(shop, "c", "c_history")
    deliver(shop, f"c/{DAY1}.csv", "id,status,email", "1,basic,a@example.org", "2,basic,b@example.org", "3,gold,")
    deliver(shop, f"c/{DAY2}.csv", "id,status,email", "1,gold,a@example.org", "2,basic,b@example.org", "3,,")
    deliver(shop, f"c/{DAY3}.csv", "id,status,email", "1,gold,a@example.org", "3,gold,")
    assert shop.run()["c", DAY2]["changes"] == {"inserted": 0, "updated": 1, "deleted": 0, "kept": 1}
    assert rows(shop, "c", "id", "status") == "1,gold 3,gold"
    history = rows(shop, "c_history", "id", "status", "valid_from", "valid_to")
    assert history == f"1,basic,{DAY1},{DAY2} 1,gold,{DAY2}, 2,basic,{DAY1},{DAY3} 3,gold,{DAY1},"
    assert len(shop.query("staff", "from c_history")) == 4
    assert shop.files_holding("@example.org", "serving") == []
    shop.kiosko("forget", "c", "email=a@example.org", "--reason", "asked", "--apply")
    assert shop.files_holding("a@example.org") == []


@pytest.mark.parametrize("status", ["basic", ""], ids=["published", "held"])
def test_an_erasure_is_not_done_while_a_former_address_stays_and_names_its_line(shop, status):
    columns = [EMAIL | {"name": "id"}, STATUS, EMAIL]
    shop.contract("c", columns, "c/{date}.csv", primary_key=["id"], write_mode="replace", history=True)
    deliver(shop, f"c/{DAY1}.csv", "id,status,email", "C1,gold,b@example.org", f"C77,{status},old@example.org")
    deliver(shop, f"c/{DAY2}.csv", "id,status,email", "C77,gold,new@example.org", "C1,gold,b@example.org")
    shop.settle()
    request = "forget", "c", "email=new@example.org", "--reason=asked"
    assert "other version" not in shop.kiosko(*request, "--exact").output
    for _ in range(2):
        said = " ".join(shop.kiosko(*request, "--apply", status=1).output.split())
        assert f"forget them by id (see line 3 of c/{DAY1}.csv)" in said and "C77" not in said
    shop.kiosko("forget", "c", "id=C77", "--reason=asked", "--apply")
    shop.kiosko(*request, "--apply")
    assert shop.files_holding("old@") == shop.files_holding("new@") == []


def test_a_dump_that_fails_volume_replaces_nothing(shop):
    declare(shop, sla={"row_count": {"min": 2}})
    deliver(shop, f"c/{DAY2}.csv", "id,status", "1,cut")
    shop.settle()
    deliver(shop, f"c/{DAY1}.csv", "id,status", "1,basic", "2,basic")
    deliver(shop, f"c/{DAY3}.csv", "id,status")
    shop.settle()
    assert rows(shop, "c_history") == f"1,basic,{DAY1}, 2,basic,{DAY1},"


@pytest.mark.parametrize("keys", [{}, {"primary_key": [], "history": False}], ids=["keyed", "keyless"])
def test_a_senders_rows_stay_while_its_file_is_absent_and_go_with_an_empty_one(shop, keys):
    declare(shop, **keys)
    deliver(shop, f"c/{DAY1}_north.csv", "id,status", "1,a")
    deliver(shop, f"c/{DAY1}_south.csv", "id,status", "2,a")
    deliver(shop, f"c/{DAY2}_north.csv", "id,status", "1,b")
    shop.settle()
    assert rows(shop, "c") == "1,b 2,a"
    deliver(shop, f"c/{DAY3}_north.csv", "id,status", "1,c")
    deliver(shop, f"c/{DAY3}_south.csv", "id,status")
    shop.settle()
    assert rows(shop, "c") == "1,c"


@pytest.mark.parametrize("keys", [{}, {"primary_key": [], "history": False}], ids=["keyed", "keyless"])
@pytest.mark.parametrize("name", ["{time:%H%M}_{store}", "{store}_{time:%H-%M-%S}", "T{time:%H%M%S}Z_{store}"])
@pytest.mark.parametrize("stores", [("north", "south"), ("0101", "0102")])
def test_a_late_senders_rows_stay_though_each_name_has_a_time_of_day(shop, keys, name, stores):
    declare(shop, **keys)
    for minute, (day, key, status) in enumerate([(DAY1, 0, "a"), (DAY1, 1, "a"), (DAY2, 0, "b"), (DAY3, 1, "c")]):
        file = name.format(time=time(3, minute, 7), store=stores[key])
        deliver(shop, f"c/{day}_{file}.csv", "id,status", f"{key},{status}")
    shop.settle()
    assert rows(shop, "c") == "0,b 1,c"


@pytest.mark.parametrize("daily", [True, False])
@pytest.mark.parametrize(
    ("key", "second", "left"),
    [
        (["id"], [",a,1", "2,b,"], "1 2"),
        (["id"], ["1,a,1", "#REF!,b,"], "1 2"),
        (["id"], ["1,a,1", ",c,1"], "1"),
        (["id"], ["3,c,1", ",c,1"], "3 4"),
        (["id"], ["1,a,1", ",c,1", ",c,1"], "1 3 4"),
        (["id", "status"], [",a,1", "3,,1", "2,b,"], "1 2 3"),
    ],
    ids=["blank", "unreadable", "either of two", "the absent one", "both", "part of a key"],
)
def test_a_record_that_has_lost_its_key_keeps_the_row_that_it_equals(shop, daily, key, second, left):
    columns = [{"name": "id", "type": "integer"}, STATUS, {"name": "level", "type": "integer"}]
    mode = {"write_mode": "replace"} if daily else {}
    shop.contract("c", columns, "c/{date}.csv" if daily else "c/all.csv", primary_key=key, **mode)
    for day, lines in ((DAY1, ["1,a,1", "2,b,", "3,c,1", "4,c,1"]), (DAY2, second)):
        deliver(shop, f"c/{day if daily else 'all'}.csv", "id,status,level", *lines)
        shop.settle()
    assert rows(shop, "c", "id") == left


def dump(size, first=0):
    return "id,status\n" + "".join(f"{n},open\n" for n in range(first, first + size))


@pytest.mark.parametrize("daily", [True, False])
@pytest.mark.parametrize(
    ("content", "limits", "sign"),
    [
        (dump(99), {}, "leaves under half of the rows, 99 of 200"),
        (dump(170)[:-3], {"min": 100}, "stops in the middle of a line"),
        (dump(199)[:-7], {}, "stops in the middle of a line"),
        (dump(99), {"min": 1}, None),
        (dump(100), {}, None),
        (dump(190)[:-1], {}, None),
    ],
    ids=["halved", "cut", "torn", "allowed", "smaller", "edited"],
)
def test_a_file_that_was_cut_short_deletes_nothing_until_it_is_whole(shop, daily, content, limits, sign):
    keys = {"primary_key": ["id"], "sla": {"row_count": limits}}
    declare(shop, **keys) if daily else shop.contract("c", [KEY, STATUS], "c/all.csv", **keys)
    first, second = (f"c/{day if daily else 'all'}.csv" for day in (DAY1, DAY2))
    shop.deliver(first, dump(200))
    shop.settle()
    shop.deliver(second, content)
    volume = shop.settle().verdict["volume"]
    assert (volume.status, sign in volume.detail) == ("FAIL", True) if sign else volume.status == "PASS"
    assert shop.table("c").height == (200 if sign else len(content.splitlines()) - 1)
    shop.deliver(second, dump(195))
    assert shop.settle().verdict.passed and shop.table("c").height == 195


@pytest.mark.parametrize(("before", "now"), [([300], [99, 99, 99]), ([500, 150], [500, 20])])
def test_a_dump_whose_parts_change_in_size_is_not_cut_short(shop, before, now):
    declare(shop)
    for day, sizes in ((DAY1, before), (DAY2, now)):
        keys = count()
        for part, size in enumerate(sizes):
            deliver(shop, f"c/{day}_{part}.csv", "id,status", *(f"{key},{day}" for key in islice(keys, size)))
    shop.settle()
    assert shop.table("c")["status"].to_list() == [DAY2] * sum(now)


@pytest.mark.parametrize(
    ("suffix", "first", "second", "kept"),
    [
        ("csv", dump(9), dump(6)[:-6], 9),
        ("csv", dump(9)[:-1], dump(5) + '5,"op', 9),
        (
            "jsonl",
            '{"id":1,"status":"a"}\n{"id":2,"status":"a"}\n{"id":3,"status":"a"}',
            '{"id":1,"status":"a"}\n{"i',
            3,
        ),
        ("csv", dump(9), dump(6)[:-1], 6),
        ("csv", dump(9), dump(9, first=9)[:-6], 8),
        ("csv", dump(9) + "Made on Monday\n", dump(6) + "Made on Tuesday", 6),
        ("csv", dump(9) + "Mon 5 Oct", dump(6) + "Tue 20 Oct", 6),
        ("csv", dump(9) + "End", dump(6)[:-6], 9),
        ("csv", dump(9), dump(6) + "6,open,late", 7),
        ("csv", dump(9), "id,status\n" + "x,open\n" * 4 + dump(8)[10:-6], 9),
    ],
    ids=[
        "small",
        "never a last break",
        "JSON",
        "edited",
        "as many records",
        "footer",
        "new footer",
        "footer lost",
        "too many fields",
        "many held",
    ],
)
def test_a_torn_last_record_shows_a_cut_at_any_size(shop, suffix, first, second, kept):
    shop.contract("c", [KEY, STATUS], f"c/{{date}}.{suffix}", primary_key=["id"], write_mode="replace")
    shop.deliver(f"c/{DAY1}.{suffix}", first)
    shop.deliver(f"c/{DAY2}.{suffix}", second)
    shop.settle()
    assert shop.table("c").height == kept


@pytest.mark.parametrize(("size", "lost"), [(150, 3), (195, 6)])
def test_a_cut_dump_stays_out_once_its_last_record_is_erased(shop, size, lost):
    declare(shop)
    shop.deliver(f"c/{DAY1}.csv", dump(200))
    shop.deliver(f"c/{DAY2}.csv", dump(size)[:-lost])
    shop.settle()
    shop.kiosko("forget", "c", f"id={size - 1}", "--reason=asked", "--apply")
    shop.settle()
    assert shop.table("c").height == 199


@pytest.mark.parametrize("first", [dump(9)[:-1], dump(6)], ids=["never a last break", "as many rows"])
def test_an_erased_last_record_is_no_cut_by_itself(shop, first):
    declare(shop)
    shop.deliver(f"c/{DAY1}.csv", first)
    shop.settle()
    shop.kiosko("forget", "c", "id=5", "--reason=asked", "--apply")
    shop.deliver(f"c/{DAY2}.csv", dump(6)[:-1])
    shop.settle()
    assert rows(shop, "c", "id") == "0 1 2 3 4"


def test_a_dump_that_seemed_cut_beside_a_wrong_one_counts_once_that_is_withdrawn(shop):
    declare(shop)
    for day, size in ((DAY1, 200), (DAY2, 1000), (DAY3, 201)):
        shop.deliver(f"c/{day}.csv", dump(size))
    shop.settle()
    shop.kiosko("withdraw", "c", f"c/{DAY2}.csv", "--reason=wrong", "--apply", status=None)
    shop.settle()
    assert shop.table("c").height == 201


def test_a_row_that_stays_held_is_no_file_that_stops_coming(shop):
    declare(shop)
    for day, name, status in ((DAY1, "ab", "a"), (DAY2, "cd", ""), (DAY3, "ef", "")):
        deliver(shop, f"c/{day}_{name}.csv", "id,status", "1,a", f"2,{status}")
    shop.settle()
    assert rows(shop, "c") == "1,a 2,a" and not shop.files_holding("A file that last came")


@pytest.mark.parametrize("whole_parts", [0, 2])
def test_a_cut_dump_is_recognised_under_a_random_name(shop, whole_parts):
    declare(shop, sla={"row_count": {"min": 1}})
    for part in range(1, whole_parts + 1):
        shop.deliver(f"c/{DAY1}_{'c' * part}.csv", dump(300, 300 * part))
        shop.deliver(f"c/{DAY2}_{'d' * part}.csv", dump(300, 300 * part))
    shop.deliver(f"c/{DAY1}_ab.csv", dump(300))
    shop.deliver(f"c/{DAY2}_xy.csv", dump(30)[:-2])
    shop.settle()
    assert shop.table("c").height == 300 * (whole_parts + 1)


@pytest.mark.parametrize(
    ("south", "passes"), [(dump(20, 5000)[:-3], False), (dump(151, 5000), True)], ids=["cut", "whole"]
)
def test_a_sender_that_missed_a_day_is_compared_with_its_own_last_file(shop, south, passes):
    declare(shop)
    shop.deliver(f"c/{DAY1}_south.csv", dump(150, 5000))
    for day in (DAY1, DAY2):
        shop.deliver(f"c/{day}_north.csv", dump(1000))
    shop.settle()
    shop.deliver(f"c/{DAY3}_south.csv", south)
    assert shop.settle().verdict.passed == passes
    shop.deliver(f"c/{DAY3}_north.csv", dump(1000))
    shop.settle()
    assert shop.table("c").height == (1151 if passes else 1150)


def test_a_file_that_stops_coming_keeps_its_rows_beside_a_held_row_and_is_alerted_once(shop):
    declare(shop)
    deliver(shop, f"c/{ago(5)}_0105_south.csv", "id,status", "2,a")
    for days, status in ((5, "a"), (4, ""), (3, "c"), (2, "d")):
        deliver(shop, f"c/{ago(days)}_011{days}_north.csv", "id,status", f"1,{status}")
        shop.settle()
    assert rows(shop, "c") == "1,d 2,a"
    assert (shop.data / "alerts/alerts.jsonl").read_text().count(f"A file that last came on {ago(5)}") == 1


def test_dumps_with_a_time_in_their_names_replace_each_other(shop):
    declare(shop)
    deliver(shop, f"c/{DAY1}_0201.csv", "id,status", "1,a")
    deliver(shop, f"c/{DAY2}_0207.csv", "id,status", "2,a")
    shop.settle()
    assert rows(shop, "c") == "2,a"


@pytest.mark.parametrize("daily", [True, False])
@pytest.mark.parametrize(
    ("lines", "expected"),
    [(["new,1", '"open,2', "new,3"], "1,new 2,old 3,old"), (["new,1", "Ann,Jr,2", "new,3"], "1,new 2,old 3,new")],
)
def test_a_malformed_record_deletes_no_key_that_is_in_it(shop, daily, lines, expected):
    declare(shop) if daily else shop.contract("c", [KEY, STATUS], "c/all.csv", primary_key=["id"])
    for day, dump in ((DAY1, ["old,1", "old,2", "old,3", "old,4"]), (DAY2, lines)):
        deliver(shop, f"c/{day if daily else 'all'}.csv", "status,id", *dump)
        shop.settle()
    assert rows(shop, "c") == expected


def test_a_file_that_cannot_be_read_deletes_nothing_though_every_name_is_new(shop):
    declare(shop)
    deliver(shop, f"c/{DAY1}_n1.csv", "id,status", "1,a", "3,a")
    deliver(shop, f"c/{DAY1}_s1.csv", "id,status", "2,a")
    deliver(shop, f"c/{DAY2}_n2.csv", "id,status", "1,b")
    shop.settle()
    deliver(shop, f"c/{DAY2}_s2.csv", "id", "2")
    shop.settle()
    assert rows(shop, "c") == "1,b 2,a"


def test_the_same_dump_on_another_day_is_no_repeat_and_starts_no_version(shop):
    declare(shop, {"name": "since", "type": "date"}, event_time="since")
    for day in (DAY1, DAY2):
        deliver(shop, f"c/{day}.csv", "id,status,since", "1,a,2026-01-01")
        assert shop.settle().verdict.passed
    assert rows(shop, "c_history") == f"1,a,2026-01-01,{DAY1},"


def test_a_missing_value_and_a_swap_of_two_values_are_changes(shop):
    declare(shop, *({"name": name, "type": "integer"} for name in "ab"))
    deliver(shop, f"c/{DAY1}.csv", "id,status,a,b", "1,x,1,2", "2,x,0,", "3,x,,")
    deliver(shop, f"c/{DAY2}.csv", "id,status,a,b", "1,x,2,1", "2,x,,0", "3,x,0,0")
    shop.settle()
    assert shop.table("c_history").height == 6


def test_retention_deletes_old_dumps_and_the_versions_that_only_they_had(shop):
    declare(shop, retention={"days": 30})
    deliver(shop, f"c/{ago(40)}.csv", "id,status", "1,superseded", "2,same")
    deliver(shop, f"c/{ago(2)}.csv", "id,status", "1,new", "2,same")
    shop.settle()
    shop.kiosko("retention", "--apply")
    assert shop.files_holding("superseded") == []
    history = rows(shop, "c_history")
    shutil.rmtree(shop.data / "warehouse")
    shop.settle()
    assert history == rows(shop, "c_history") == f"1,new,{ago(2)}, 2,same,{ago(2)},"


def test_a_new_key_that_an_old_dump_lacks_never_publishes_a_wrong_history(shop):
    declare(shop, primary_key=["id", "status"])
    deliver(shop, f"c/{DAY1}.csv", "id,status", "1,a", "1,b")
    deliver(shop, f"c/{DAY2}.csv", "id,status", "1,a")
    shop.settle()
    before = rows(shop, "c_history")
    declare(shop)
    with pytest.raises(KioskoError, match=f"published rows of {DAY1} lack or repeat id"):
        shop.settle(DAY2)
    assert rows(shop, "c_history") == before
