"""What a deletion must leave, and what it must not, when it is cut short or takes a file's only example of a key."""

import json

import pytest

from kiosko_platform.deletion.withdrawal import log_withdrawal, withdrawal_of
from kiosko_platform_tests.over_time.books import D1, EMAIL, ID, Books


@pytest.fixture
def books(shop):
    return Books(shop.root)


def test_a_withdrawal_that_is_repeated_to_finish_it_leaves_the_last_good_version(books):
    books.dataset(ID, on_violation="reject")
    for record in ("1", "x"):
        books.send(f"s/{D1}.csv", "id", record)
        books.settle()
    log_withdrawal(books.workspace, withdrawal_of(books.workspace, "s", f"s/{D1}.csv"), "cut short")
    books.apply("withdraw", "s", f"s/{D1}.csv")
    assert books.rows() == ["1"]


def test_retention_takes_what_a_killed_erasure_left_beside_a_file(books):
    books.dataset(ID, EMAIL, retention={"days": 5})
    for name in (f"s/{D1}.csv", f"s/.erasing-{D1}.csv"):
        books.send(name, "id,email", "1,bo@example.org")
    books.settle()
    books.kiosko("retention", "--apply")
    assert books.files_holding("bo@") == []


@pytest.mark.parametrize(("start", "between", "end"), [("", "\n", ""), ("[", ",\n", "]")], ids=["lines", "array"])
def test_erasing_the_only_record_with_a_key_leaves_the_others(books, start, between, end):
    books.dataset(ID, EMAIL, files="s/{date}.json")
    records = '{"id": 1, "email": "ana@example.org", "app": 1}', '{"id": 2, "app": 2}'
    books.send(f"s/{D1}.json", start + between.join(records) + end)
    books.settle()
    books.apply("forget", "s", "id=1")
    books.rebuild()
    assert (books.rows("id"), books.files_holding("ana@"), books.incidents()) == (["2"], [], {})


def test_text_from_before_a_column_was_json_is_withheld(books):
    books.dataset(ID, EMAIL)
    books.grant("s")
    books.send(f"s/{D1}.csv", "id,email", "1,call me", '2,"{""to"": 5}"')
    books.settle()
    books.dataset(ID, {"name": "email", "type": "json", "pii": True, "paths": {"to": {"pii": True}}})
    books.settle()
    books.settle(rejudge=True)
    assert books.rows("id") == ["2"]


@pytest.mark.parametrize(
    ("header", "encoding", "is_named"),
    [
        ("id,email", "cp1252", True),
        ("id,name", "cp1252", True),
        ("id,name", "utf-8", True),
        ("sku,name", "cp1252", False),
    ],
)
def test_an_unreadable_stray_is_no_find_and_is_named_unless_it_is_another_datasets(shop, header, encoding, is_named):
    shop.contract("people", [{"name": "id", "type": "integer"}, {"name": "email", "type": "string", "pii": True}])
    shop.deliver("people.csv", "id,email\n1,ann@example.org\n")
    shop.deliver("old (1).csv", f"{header}\n2,Müller\n".encode(encoding))
    shop.settle()
    report = json.loads(shop.kiosko("forget", "people", "id=7", "--reason", "asked", "--json").stdout)
    assert (report["found"], ["couldn't be searched" in each["note"] for each in report["left"]]) == (
        [],
        [True] * is_named,
    )
