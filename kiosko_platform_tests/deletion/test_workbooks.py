"""A workbook has sheets and columns that a dataset doesn't read, and may serve two datasets."""

import zipfile
from datetime import datetime, time

import openpyxl
import pytest
from openpyxl.utils.datetime import MAC_EPOCH, WINDOWS_EPOCH

from kiosko_platform_tests.over_time.books import EMAIL, HOLD, ID, Books
from kiosko_platform_tests.tables.feeds import ago, text

FILES, DAY, ANA = "shop_{date}.xlsx", ago(9), "ana@example.org"
ORDERS, STOCK = [["id", "email"], [1, ANA], [2, "bo@example.org"]], [["item", "n"], ["tea", 5]]
SHORT = {"days": 5, "on_expiry": "delete"}


@pytest.fixture
def books(shop):
    return Books(shop.root)


def send(books, day=DAY, epoch=WINDOWS_EPOCH, **sheets):
    book = openpyxl.Workbook()
    book.remove(book.active)
    book.epoch = epoch
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    book.save(path := books.deliver(f"shop_{day}.xlsx", b""))
    return path


def declare(books, name, *columns, sheet=None, source=None, **keys):
    books.dataset(*columns, name=name, files=FILES, source={"sheet": sheet, **(source or {})}, **keys)


def copies_with(books, value):
    found = []
    for path in books.data.glob("deliveries/*/*/*.xlsx"):
        with zipfile.ZipFile(path) as book:
            found += {path.parts[-3] for name in book.namelist() if value.encode() in book.read(name)}
    return found


@pytest.mark.parametrize("named", [True, False])
def test_an_erasure_reaches_another_datasets_copy_and_its_later_ones(books, named):
    declare(books, "orders", ID, EMAIL, sheet="Orders" if named else None)
    declare(books, "stock", text("item"), {"name": "n", "type": "integer"}, sheet="Stock" if named else None)
    path = send(books, Orders=ORDERS, Stock=STOCK)
    books.settle()
    path.unlink()
    books.apply("forget", "orders", f"email={ANA}")
    assert copies_with(books, ANA) == []
    send(books, ago(8), Orders=ORDERS[:2], Stock=[STOCK[0], ["jam", 7]])
    books.settle()
    books.rebuild()
    assert (copies_with(books, ANA), books.rows(table="stock")) == ([], ["jam,7", "tea,5"])


def test_another_datasets_copy_keeps_the_sheet_that_it_was_published_from(books):
    declare(books, "orders", ID, EMAIL, sheet="Orders")
    path = send(books, Orders=ORDERS, Stock=STOCK, Plan=[STOCK[0], ["jam", 7]])
    for sheet in ("Stock", "Plan"):
        declare(books, "stock", text("item"), sheet=sheet)
        books.settle()
        path.unlink(missing_ok=True)
    books.apply("forget", "orders", f"email={ANA}")
    books.rebuild()
    assert (copies_with(books, ANA), books.rows(table="stock")) == ([], ["tea"])


def test_retention_leaves_a_workbook_that_was_sent_again_to_the_other_dataset(books):
    declare(books, "orders", ID, EMAIL, sheet="Orders", retention={"days": 5})
    declare(books, "stock", text("item"), sheet="Stock")
    send(books, Orders=ORDERS, Stock=STOCK)
    books.settle()
    send(books, Orders=ORDERS, Stock=[STOCK[0], ["jam", 7]])
    books.kiosko("retention", "--apply")
    books.settle()
    assert books.rows(table="stock") == ["jam"]


def test_a_dataset_that_reads_the_persons_sheet_too_is_named(books):
    for name in ("orders", "twin"):
        declare(books, name, ID, EMAIL)
    path = send(books, Orders=ORDERS)
    books.settle()
    path.unlink()
    assert "twin reads those rows too" in books.apply("forget", "orders", f"email={ANA}", status=1).output


def test_an_erasure_reaches_a_sheet_that_is_skipped(books):
    declare(books, "orders", ID, EMAIL, sheet="Orders")
    send(books, Orders=[ORDERS[0], ORDERS[2]], Backup=ORDERS)
    books.settle()
    assert f"shop_{DAY}.xlsx" in books.apply("forget", "orders", f"email={ANA}", status=1).output
    assert (copies_with(books, ANA), books.rows("id", table="orders")) == ([], ["2"])


@pytest.mark.parametrize("epoch", [WINDOWS_EPOCH, MAC_EPOCH])
def test_a_column_that_is_added_after_an_erasure_has_its_stored_values(books, epoch):
    declare(books, "orders", ID, EMAIL, source={"locale": "es_CO"})
    later = [["kg", "at", "opens"], *[[1.125, datetime(2026, 3, 4, 10, 30), time(9, 15)]] * 2]
    send(books, epoch=epoch, Orders=[row + more for row, more in zip(ORDERS, later, strict=True)])
    books.settle()
    books.apply("forget", "orders", f"email={ANA}", status=1)
    added = {"name": "kg", "type": "float"}, {"name": "at", "type": "timestamp"}, text("opens")
    declare(books, "orders", ID, EMAIL, *added, source={"locale": "es_CO"})
    books.settle()
    assert books.rows("kg", "at", "opens", table="orders") == ["1.125,2026-03-04 10:30:00+00:00,09:15:00"]


@pytest.mark.parametrize("held", [False, True])
def test_retention_leaves_a_workbook_to_the_dataset_that_is_yet_to_read_it(books, held):
    declare(books, "orders", ID, EMAIL, sheet="Orders", retention=SHORT)
    kept = {"days": 3650, **({"legal_hold": HOLD} if held else {})}
    declare(books, "stock", text("item"), {"name": "n", "type": "integer"}, sheet="Stock", retention=kept)
    path = send(books, Orders=ORDERS, Stock=STOCK)
    books.kiosko("retention", "--apply")
    assert path.exists()
    books.settle()
    books.kiosko("retention", "--apply")
    assert (books.rows(table="stock"), books.rows(table="orders")) == (["tea,5"], [])
    assert (path.exists(), copies_with(books, ANA)) == (held, ["stock"] * held)


def test_corrections_and_held_lines_of_one_sheet_say_nothing_about_another(books):
    amount = {"name": "amount", "type": "integer", "minimum": 0}
    declare(books, "orders", ID, amount, sheet="Draft")
    head = ["id", "amount"]
    send(books, Draft=[head, [1, -1], [3, 3]], Final=[head, [7, 70], [3, 3], [8, -8], [1, -1]])
    books.settle()
    books.correct(DAY, "orders", amount="1")
    declare(books, "orders", ID, amount, sheet="Final")
    books.settle()
    assert books.rows(table="orders") == ["1,1", "3,3"]
    books.settle(rejudge=True)
    assert books.rows(table="orders") == ["1,1", "3,3", "7,70"]
