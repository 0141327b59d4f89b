import shutil

import pytest

from kiosko_platform.errors import KioskoError
from kiosko_platform_tests.tables.feeds import DAY1, DAY2, DAY3, EMAIL, KEY, STATUS, ago, deliver, grant, rows, text

VERSION = {"name": "version", "type": "integer"}
CHANGES = {
    DAY1: ["1,placed,1", "2,placed,1", "3,placed,1"],
    DAY2: ["1,paid,2", "1,shipped,3", "2,deleted,4"],
    DAY3: ["2,paid,2", "3,placed,1"],  # A late version of a deleted key, and a repeat.
}
HEADER = "id,status,version"


def declare(shop, *more, columns=(KEY, STATUS, VERSION), files="o/{date}*.csv", **keys):
    merge = {"write_mode": "merge", "sequence_by": "version", "delete_when": "status = 'deleted'", "history": True}
    shop.contract("o", [*columns, *more], files, primary_key=["id"], **(merge | keys))


def test_a_run_merges_days_that_come_out_of_order_and_says_what_each_changed(shop):
    declare(shop)
    grant(shop, "o", "o_history")
    for day in (DAY3, DAY1):
        deliver(shop, f"o/{day}.csv", HEADER, *CHANGES[day])
        shop.settle()
    deliver(shop, f"o/{DAY2}.csv", HEADER, *CHANGES[DAY2])
    verdict = shop.run()["o", DAY2]
    assert (verdict["quarantined"], verdict["changes"]) == (0, {"inserted": 0, "updated": 1, "deleted": 1, "kept": 0})
    assert [tuple(row.values()) for row in shop.query("staff", "from o")] == [(1, "shipped", 3), (3, "placed", 1)]
    assert (
        rows(shop, "o_history")
        == "1,paid,2,2,3 1,placed,1,1,2 1,shipped,3,3, 2,paid,2,2,4 2,placed,1,1,2 3,placed,1,1,"
    )
    assert "0 inserted, 1 updated, 1 deleted" in shop.kiosko("status", status=None).stdout
    assert "valid_from" in shop.kiosko("lineage", "o.version", "--downstream").stdout
    assert shop.run() == {}


@pytest.mark.parametrize("order", [(DAY1, DAY2), (DAY2, DAY1)])
def test_of_two_days_that_contradict_each_other_the_later_is_held_whichever_came_first(shop, order):
    declare(shop)
    for day in order:
        deliver(shop, f"o/{day}.csv", HEADER, {DAY1: "1,placed,1", DAY2: "1,paid,1"}[day], "2,placed,1")
        shop.settle()
    assert rows(shop, "o") == "1,placed,1 2,placed,1"
    assert shop.table("o_quarantine")["_reasons"].to_list() == [
        [f"the same id and version came with other values on {DAY1}"]
    ]
    shop.kiosko("withdraw", "o", f"o/{DAY1}.csv", "--reason", "wrong", "--apply")
    assert rows(shop, "o") == "1,paid,1 2,placed,1"


def test_a_held_change_leaves_the_last_good_row_until_it_is_corrected(shop, tmp_path):
    declare(shop)
    deliver(shop, f"o/{DAY1}.csv", HEADER, "1,placed,1")
    deliver(shop, f"o/{DAY2}.csv", HEADER, "1,paid,x2")
    shop.settle()
    assert rows(shop, "o") == "1,placed,1"
    sheet = tmp_path / "held.csv"
    shop.kiosko("quarantine", "export", "o", "--day", DAY2, "--out", sheet)
    sheet.write_text(sheet.read_text().replace("x2", "2"))
    shop.kiosko("quarantine", "submit", "o", sheet, "--reason", "a typo")
    assert rows(shop, "o") == "1,paid,2"


@pytest.mark.parametrize("on_violation", ["quarantine", "alert"])
def test_a_delete_needs_its_key_and_its_sequence_and_nothing_else(shop, on_violation):
    shop.contract("shops", [KEY])
    deliver(shop, "shops.csv", "id", "7")
    more = [text("op"), {"name": "shop", "type": "integer", "references": "shops.id", "nullable": False}]
    declare(shop, *more, delete_when="op = 'D'", on_violation=on_violation)
    deliver(shop, f"o/{DAY1}.csv", "id,status,version,op,shop", *(f"{n},placed,1,,7" for n in (1, 2, 3)))
    deliver(shop, f"o/{DAY2}.csv", "id,status,version,op,shop", "1,,2,D,", "2,,2,D,99", "3,,,D,", ",,2,D,")
    assert shop.settle().verdict.quarantined == 2
    assert rows(shop, "o", "id") == "3"


def test_without_a_sequence_the_later_hour_wins_however_late_the_earlier_comes(shop):
    declare(shop, columns=(KEY, STATUS), files="o/{date}T{hour}.csv", sequence_by=None)
    for minute, (hour, status) in enumerate([("09", "a"), ("11", "a"), ("10", "b")]):
        shop.deliver(f"o/{DAY1}T{hour}.csv", f"id,status\n1,{status}\n", f"{DAY1}T12:0{minute}:00Z")
        shop.settle()
    assert rows(shop, "o_history") == f"1,a,{DAY1},"


def test_a_row_that_moves_to_another_store_leaves_its_old_role_and_the_history_is_masked(shop):
    declare(shop, text("store"), EMAIL, scope={"tenant": "store"})
    tables = {"o": "all", "o_history": "all"}
    shop.declare("policy", roles={name: {"tables": tables, "rows": {"tenant": [name]}} for name in ("north", "south")})
    for day, row in ((DAY1, "1,placed,1,north"), (DAY2, "1,placed,2,south")):
        deliver(shop, f"o/{day}.csv", "id,status,version,store,email", f"{row},ana@example.org")
        shop.settle()
    assert shop.query("north", "select id from o") == []
    assert shop.query("south", "select id from o") == [{"id": 1}]
    assert shop.query("north", "select store, valid_to from o_history") == [{"store": "north", "valid_to": 2}]
    assert shop.files_holding("ana@", "serving") == []


def test_references_and_daily_models_follow_the_merged_table(shop):
    declare(shop)
    shop.contract("paid", [{"name": "order_id", "type": "integer", "references": "o.id"}], "paid/{date}.csv")
    shop.model("m", "select paid._day, id, status from paid join o on id = order_id", daily=True)
    deliver(shop, f"o/{DAY1}.csv", HEADER, "1,placed,1")
    deliver(shop, f"paid/{DAY1}.csv", "order_id", "1", "2")
    shop.settle()
    assert rows(shop, "m") == f"{DAY1},1,placed"
    deliver(shop, f"o/{DAY2}.csv", HEADER, "1,shipped,2", "2,placed,1")
    shop.settle()
    assert rows(shop, "m") == f"{DAY1},1,shipped {DAY1},2,placed"


def test_an_appended_dataset_becomes_a_merged_one_and_its_held_repeats_are_released(shop):
    shop.contract("o", [KEY, STATUS, VERSION], "o/{date}*.csv", primary_key=["id"])
    grant(shop, "o")
    for day, row in ((DAY1, "1,placed,1"), (DAY2, "1,shipped,2")):
        deliver(shop, f"o/{day}.csv", HEADER, row)
    assert shop.settle().verdict.quarantined == 1
    declare(shop)
    shop.settle()
    assert (rows(shop, "o"), rows(shop, "o_quarantine")) == ("1,shipped,2", "")
    assert shop.query("staff", "select status from o") == [{"status": "shipped"}]


@pytest.mark.slow
def test_a_rejected_day_fails_the_run_and_the_other_days_are_merged(shop):
    declare(shop, on_violation="reject")
    deliver(shop, f"o/{DAY1}.csv", HEADER, "1,placed,1", "2,,1")
    deliver(shop, f"o/{DAY2}.csv", HEADER, "3,placed,1")
    assert not shop.run(status=1)["o", DAY1]["published"]
    assert rows(shop, "o") == "3,placed,1"


def test_a_new_sequence_that_published_rows_lack_leaves_the_table_whole(shop):
    declare(shop, sequence_by=None)
    deliver(shop, f"o/{DAY1}.csv", HEADER, "1,placed,")
    shop.settle()
    declare(shop)
    with pytest.raises(KioskoError, match="--rejudge"):
        shop.settle()
    assert rows(shop, "o") == "1,placed,"


@pytest.mark.parametrize("second_day", [DAY1, DAY2])
@pytest.mark.parametrize(
    "edit", [{"sequence_by": "batch"}, {"columns": (KEY, STATUS, VERSION)}], ids=["sequence", "type"]
)
def test_an_edit_that_makes_published_versions_contradict_each_other_leaves_the_table_whole(shop, second_day, edit):
    batch, as_text = {"name": "batch", "type": "integer"}, {"columns": (text("id"), STATUS, VERSION)}
    declare(shop, batch, **as_text)
    deliver(shop, f"o/{DAY1}_a.csv", f"{HEADER},batch", "1,placed,1,7")
    deliver(shop, f"o/{second_day}_b.csv", f"{HEADER},batch", "1,paid,2,7", "01,other,1,8")
    shop.settle()
    declare(shop, batch, **as_text | edit)
    with pytest.raises(KioskoError, match="--rejudge"):
        shop.settle()
    assert rows(shop, "o", "id", "status") == "01,other 1,paid"
    declare(shop, batch, **as_text)
    shop.settle()
    assert (rows(shop, "o", "id", "status"), rows(shop, "o_quarantine")) == ("01,other 1,paid", "")
    declare(shop, batch, **as_text | edit)
    shop.settle(rejudge=True)
    assert shop.table("o_quarantine").height


def test_a_merge_whose_keys_would_repeat_is_appended_only_once_that_is_accepted(shop):
    declare(shop)
    for day, row in ((DAY1, "1,placed,1"), (DAY2, "1,shipped,2")):
        deliver(shop, f"o/{day}.csv", HEADER, row)
    shop.settle()
    shop.contract("o", [KEY, STATUS, VERSION], "o/{date}*.csv", primary_key=["id"])
    assert "undo that edit" in shop.kiosko("run", status=2).output
    assert rows(shop, "o") == "1,shipped,2"
    shop.run("--rejudge")
    assert (rows(shop, "o", "id"), rows(shop, "o_quarantine", "id")) == ("1", "1")


def test_without_a_sequence_a_content_that_comes_back_is_the_latest(shop):
    declare(shop, sequence_by=None)
    for hour, (file, status) in enumerate([("x", "a"), ("x", "b"), ("y", "c"), ("x", "a")]):
        shop.deliver(f"o/{DAY1}_{file}.csv", f"{HEADER}\n1,{status},1\n", f"{DAY1}T0{hour}:00:00Z")
        shop.settle()
        assert rows(shop, "o", "status") == status


@pytest.mark.slow
@pytest.mark.parametrize(
    "edit",
    [{"primary_key": ["status"]}, {"write_mode": "replace", "sequence_by": None, "delete_when": None}],
    ids=["key", "mode"],
)
def test_no_edit_loses_the_rows_that_outlived_their_day(shop, edit):
    def declare_with(**keys):
        merge = {"write_mode": "merge", "primary_key": ["id"], "sequence_by": "version"}
        retention = {"days": 30, "on_expiry": "delete"}
        shop.contract("o", [KEY, STATUS, VERSION], "o/{date}.csv", retention=retention, **merge | keys)

    declare_with()
    deliver(shop, f"o/{ago(40)}.csv", HEADER, "1,placed,1", "2,placed,1")
    deliver(shop, f"o/{ago(2)}.csv", HEADER, "3,placed,2")
    shop.run()
    declare_with(**edit)
    for command in ("run", "run", "status"):
        assert "outlived their deliveries" in shop.kiosko(command, status=None).output
    declare_with()
    shop.run()
    assert rows(shop, "o", "id") == "1 2 3"


@pytest.fixture
def aged(shop):
    """Key 1 is superseded, 2 is current, 3 is deleted, and 4 has an older version that came late."""
    declare(shop, EMAIL, retention={"days": 30})
    old = ["1,placed,1,superseded@example.org", "2,placed,1,current@example.org", "3,deleted,5,deleted@example.org"]
    deliver(shop, f"o/{ago(40)}.csv", f"{HEADER},email", *old, "4,shipped,9,")
    deliver(shop, f"o/{ago(2)}.csv", f"{HEADER},email", "1,paid,2,", "3,placed,1,", "4,placed,1,")
    shop.settle()
    shop.kiosko("retention", "--apply")
    return shop


def test_retention_deletes_superseded_versions_and_brings_back_no_older_one(aged):
    assert aged.files_holding("superseded@") == aged.files_holding("deleted@") == []
    deliver(aged, f"o/{ago(1)}.csv", f"{HEADER},email", "3,paid,2,", "1,placed,1,")
    shutil.rmtree(aged.data / "warehouse")
    aged.settle()
    assert rows(aged, "o", "id", "status") == "1,paid 2,placed 4,shipped"
    assert rows(aged, "o_history", "id", "valid_from") == "1,2 2,1 4,1 4,9"


def test_a_row_that_outlived_its_delivery_goes_once_it_is_superseded(aged):
    deliver(aged, f"o/{ago(1)}.csv", f"{HEADER},email", "2,paid,2,")
    aged.settle()
    aged.kiosko("retention", "--apply")
    assert aged.files_holding("current@") == []
    assert rows(aged, "o", "id", "status") == "1,paid 2,paid 4,shipped"


def test_a_row_that_outlived_its_delivery_follows_a_rename_and_is_erased(aged):
    declare(aged, {**EMAIL, "name": "contact", "aliases": ["email"]}, retention={"days": 30})
    aged.settle()
    assert "current@example.org" in rows(aged, "o", "contact")
    aged.kiosko("forget", "o", "contact=current@example.org", "--reason", "asked", "--apply")
    assert (aged.files_holding("current@"), rows(aged, "o", "id")) == ([], "1 4")


def test_a_row_that_outlived_its_day_expires_once_its_next_version_is_erased(aged):
    deliver(aged, f"o/{ago(1)}.csv", f"{HEADER},email", "2,paid,2,moved@example.org")
    aged.settle()
    aged.kiosko("forget", "o", "email=moved@example.org", "--reason=asked", "--apply", "--exact")
    aged.kiosko("retention", "--apply")
    assert aged.files_holding("current@example.org") == []


def test_with_an_event_time_a_key_expires_with_its_current_row(shop):
    declare(shop, {"name": "at", "type": "date"}, event_time="at", retention={"days": 30})
    deliver(shop, f"o/{ago(40)}.csv", f"{HEADER},at", f"1,shipped,2,{ago(40)}", f"2,placed,1,{ago(40)}")
    late = [f"1,placed,1,{ago(3)}", f"2,paid,2,{ago(3)}", f"3,placed,1,{ago(3)}", f"3,paid,2,{ago(40)}"]
    deliver(shop, f"o/{ago(2)}.csv", f"{HEADER},at", *late)
    shop.settle()
    shop.kiosko("retention", "--apply")
    assert rows(shop, "o_history", "id", "status") == rows(shop, "o", "id", "status") == "2,paid"


def test_retention_leaves_a_file_that_no_run_has_merged_yet(shop):
    declare(shop, retention={"days": 30})
    for key in (1, 2):
        deliver(shop, f"o/{ago(40)}_{key}.csv", HEADER, f"{key},placed,1")
        shop.kiosko("retention", "--apply")
        shop.settle()
    assert rows(shop, "o") == "1,placed,1 2,placed,1"


def test_an_erasure_names_no_other_version_that_has_no_personal_value(shop):
    declare(shop, EMAIL)
    deliver(shop, f"o/{DAY1}.csv", f"{HEADER},email", "1,placed,1,old@example.org", "1,paid,2,")
    shop.settle()
    assert "other version" not in shop.kiosko("forget", "o", "email=old@example.org", "--reason", "asked").output


def test_erasing_a_keys_current_row_does_not_make_an_older_one_current(shop):
    declare(shop, EMAIL)
    deliver(shop, f"o/{DAY1}.csv", f"{HEADER},email", "1,placed,1,old@example.org", "1,paid,2,new@example.org")
    shop.settle()
    said = shop.kiosko("forget", "o", "email=new@example.org", "--reason", "asked", "--apply", status=1).output
    assert (rows(shop, "o"), rows(shop, "o_history"), shop.files_holding("new@")) == ("", "", [])
    assert "1 other version of their rows in o: the email differs" in " ".join(said.split())


@pytest.mark.slow
def test_a_run_deletes_what_has_expired_and_a_type_that_an_outlived_row_does_not_fit_changes_nothing(shop):
    retention = {"days": 30, "on_expiry": "delete"}
    declare(shop, text("code"), retention=retention)
    deliver(shop, f"o/{ago(40)}.csv", f"{HEADER},code", "1,superseded,1,7", "1,paid,2,A7")
    shop.run()
    assert (rows(shop, "o_history"), shop.files_holding("superseded")) == ("1,paid,2,A7,2,", [])
    declare(shop, {"name": "code", "type": "integer"}, retention=retention)
    assert "don't fit the new type of code" in shop.kiosko("run", status=1).output
    assert rows(shop, "o") == "1,paid,2,A7"


def test_a_type_that_does_not_fit_lets_no_losing_write_mode_through(shop):
    declare(shop, text("note"))
    deliver(shop, f"o/{DAY1}.csv", f"{HEADER},note", "1,placed,1,a", "1,paid,2,b")
    shop.settle()
    appended = {"write_mode": "append", "sequence_by": None, "delete_when": None, "history": False}
    declare(shop, {"name": "note", "type": "integer"}, **appended)
    with pytest.raises(KioskoError, match="--rejudge"):
        shop.settle()
    declare(shop, text("note"))
    shop.settle()
    assert rows(shop, "o") == "1,paid,2,b"
