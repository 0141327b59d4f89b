"""Two datasets read the same text file, and one of them deletes."""

import pytest

from kiosko_platform_tests.over_time.books import EMAIL, HOLD, ID, TIME, Books
from kiosko_platform_tests.tables.feeds import ago

ANA, DAY = "ana@example.org", ago(1)


@pytest.fixture
def books(shop):
    books = Books(shop.root)
    for name in "ab":
        books.dataset(ID, EMAIL, name=name)
    return books


def test_an_erasure_names_the_other_dataset_until_it_has_lost_the_person_too(books):
    books.send(f"s/{DAY}.csv", "id,email", f"1,{ANA}", "2,bo@example.org")
    books.settle()
    assert "b reads those rows too" in books.apply("forget", "a", f"email={ANA}", status=1).output
    books.apply("forget", "b", f"email={ANA}")
    books.settle()
    assert (books.files_holding(ANA), books.rows("id", table="a"), books.rows("id", table="b")) == ([], ["2"], ["2"])


def test_an_erasure_spares_what_the_other_dataset_holds(books):
    books.dataset(ID, EMAIL, name="b", retention={"days": 9999, "legal_hold": HOLD})
    books.send(f"s/{DAY}.csv", "id,email", f"1,{ANA}", "2,bo@example.org")
    books.settle()
    assert "the legal hold of b keeps it" in books.apply("forget", "a", f"email={ANA}", status=1).output
    books.settle()
    assert (books.rows("id", table="a"), books.rows("id", table="b")) == (["2"], ["1", "2"])


@pytest.mark.parametrize("files", ["s/{date}.csv", f"s/{DAY}.csv"], ids=["daily", "snapshot"])
def test_an_erasure_does_not_bring_back_a_file_that_the_other_withdrew(books, files):
    books.dataset(ID, EMAIL, name="b", files=files)
    books.send(f"s/{DAY}.csv", "id,email", f"1,{ANA}", "2,test@example.org")
    books.settle()
    books.apply("withdraw", "b", f"s/{DAY}.csv")
    books.apply("forget", "a", f"email={ANA}")
    books.settle()
    assert (books.rows("id", table="a"), books.rows(table="b")) == (["2"], [])


def test_a_late_row_that_expires_in_one_dataset_stays_in_the_other(books):
    books.dataset(ID, TIME, name="a", event_time="at", retention={"days": 5})
    books.dataset(ID, TIME, name="b")
    books.send(f"s/{ago(9)}.csv", "id,at", f"1,{ago(9)} 10:00")
    books.send(f"s/{DAY}.csv", "id,at", f"2,{ago(9)} 11:00", f"3,{DAY} 10:00")
    books.settle()
    books.kiosko("retention", "--apply")
    books.settle()
    assert (books.rows("id", table="a"), books.rows("id", table="b")) == (["3"], ["1", "2", "3"])


def test_a_record_that_was_corrected_to_be_the_persons_leaves_the_shared_file(books):
    for name in "ab":
        books.dataset(ID, EMAIL | {"pattern": ".+@.+"}, name=name)
    books.send(f"s/{DAY}.csv", "id,email", "1,ana.example.org", "2,bo@example.org")
    books.settle()
    for name in "ab":
        books.correct(DAY, name, email=ANA)
    for name in "ab":
        books.apply("forget", name, f"email={ANA}", status=None)
    books.settle()
    assert books.files_holding("ana.example") == []


def test_a_json_key_that_only_the_erased_record_had_stays_for_the_other_dataset(books):
    books.dataset(ID, EMAIL, name="a", files="s/{date}.jsonl")
    books.dataset(ID, EMAIL | {"name": "note"}, name="b", files="s/{date}.jsonl")
    books.send(f"s/{DAY}.jsonl", f'{{"id": 1, "email": "{ANA}", "note": "x"}}', '{"id": 2, "email": "bo@example.org"}')
    books.settle()
    books.apply("forget", "a", f"email={ANA}", status=1)
    books.settle()
    assert books.rows("id", table="b") == ["2"]


def test_a_snapshot_goes_once_it_has_expired_in_both(books):
    books.dataset(ID, name="a", files="s.csv", retention={"days": 5})
    books.deliver("s.csv", "id\n1\n", received_at=f"{ago(9)}T10:00:00Z")
    books.settle()
    books.dataset(ID, name="b", files="s.csv", retention={"days": 5})
    for _ in "ab":
        books.kiosko("retention", "--apply")
        books.settle()
    assert not (books.data / "landing/s.csv").exists()
