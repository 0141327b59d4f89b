"""Corrections while the files and the contract change."""

import polars as pl
import pytest

from kiosko_platform.operations import correction_sheet
from kiosko_platform_tests.tables.feeds import DAY1, KEY, deliver, rows, text

QUANTITY = {"name": "quantity", "type": "integer", "maximum": 10}
FILE, OTHER_FILE = f"t/{DAY1}_a.csv", f"t/{DAY1}_b.csv"


def declare(shop, *columns, **keys):
    shop.contract("t", list(columns), "t/{date}_*.csv", **keys)
    return shop


def correct(shop, edits, file=FILE):
    """Replace held quantities in this file. None discards the row."""
    shop.settle()
    shop.kiosko("quarantine", "export", "t", "--day", DAY1, "--out", path := shop.root / "fix.csv")
    sheet, quantity = pl.read_csv(path, infer_schema=False).filter(_file=file), pl.col("quantity")
    action = quantity.replace_strict({old: "discard" for old, new in edits.items() if not new}, default=None)
    new = quantity.replace({old: new for old, new in edits.items() if new})
    sheet.with_columns(new, _action=action.cast(pl.String)).write_csv(path)
    correction_sheet.submit(shop.workspace, "t", path, "typo")
    shop.settle()


def test_a_correction_does_not_follow_a_record_that_changed_in_a_later_column(shop):
    deliver(declare(shop, KEY, QUANTITY), FILE, "id,quantity,price", "1,20,5", "2,30,5")
    correct(shop, {"20": "2"})
    declare(shop, KEY, QUANTITY, {"name": "price", "type": "integer"})
    correct(shop, {"30": "3"})
    assert rows(shop, "t") == "1,2,5 2,3,5"
    deliver(shop, FILE, "id,quantity,price", "1,20,5", "2,30,999")
    shop.settle()
    assert rows(shop, "t") == "1,2,5"


def test_a_corrected_row_gets_the_column_that_an_alias_finds_and_keeps_its_correction(shop):
    lines = "id,quantity,remark", "1,20,late", "2,99,test"
    deliver(declare(shop, KEY, QUANTITY, text("note", optional=True)), FILE, *lines)
    correct(shop, {"20": "2", "99": None})
    declare(shop, KEY, QUANTITY, text("note", optional=True, aliases=["remark"])).settle()
    assert rows(shop, "t") == "1,2,late"
    deliver(shop, FILE, *lines, "3,3,new")
    assert (shop.settle().verdict.quarantined, rows(shop, "t")) == (0, "1,2,late 3,3,new")


@pytest.mark.parametrize("corrected", [FILE, OTHER_FILE])
def test_a_cumulative_file_does_not_bring_a_corrected_record_a_second_time(shop, corrected):
    at = {"name": "at", "type": "timestamp"}
    lines = ["at,quantity", *(f"{DAY1} 1{n}:00:00,{quantity}" for n, quantity in enumerate((1, 2, 30, 99, 4)))]
    deliver(declare(shop, at, QUANTITY, event_time="at"), FILE, *lines[:-1])
    shop.settle()
    deliver(shop, OTHER_FILE, *lines)
    correct(shop, {"30": "3", "99": None}, corrected)
    declare(shop, at, QUANTITY | {"maximum": 100}, event_time="at").settle()
    # Discarding the later copy of a record leaves the first.
    assert rows(shop, "t", "quantity") == ("1 2 3 4" if corrected == FILE else "1 2 3 4 99")
