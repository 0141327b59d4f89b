"""Names are only labels: renaming a column, a dataset or a file changes no total and drops no decision."""

import pytest

from kiosko_platform import KioskoError
from kiosko_platform.governance.approval_state import read_approvals
from kiosko_platform.pipeline.opening import open_workspace
from kiosko_platform_tests.dying import dying_at
from kiosko_platform_tests.governance.crm import ME
from kiosko_platform_tests.over_time.books import AMOUNT, D1, D2, D3, EMAIL, HOLD, ID, TIME

QTY = {"name": "qty", "type": "integer"}


def test_a_correction_survives_a_renamed_and_an_added_column(books):
    books.dataset(ID, QTY, AMOUNT | {"aliases": ["Importe"]})
    books.send(f"s/{D1}.csv", "id,qty,Importe,tax", "1,1,10.00,1.00", "2,x,90.00,9.00")
    books.settle()
    books.correct(D1, qty="1", amount="80.00")
    books.dataset(ID, QTY, AMOUNT | {"name": "total", "aliases": ["Importe"]}, AMOUNT | {"name": "tax"})
    for step in (books.settle, books.rebuild):
        step()
        assert books.rows("total", "tax") == ["10.00,1.00", "80.00,9.00"]


@pytest.mark.parametrize("change", [{}, {"files": "moved/{date}.csv", "renamed_from": "s"}], ids=["source", "key"])
def test_a_renamed_dataset_keeps_its_history_and_its_incidents(books, change):
    books.dataset(ID, EMAIL, AMOUNT, status="reviewed")
    books.send(f"s/{D1}.csv", "id,email,amount", "1,a@example.org,10.00", "2,b@example.org,x", "3,c@example.org,5")
    books.send(f"s/{D2}.csv", "id,email,amount", "4,d@example.org,x")
    books.settle()
    books.kiosko("source", "approve", "s")
    books.correct(D1, amount="90.00")
    books.apply("forget", "s", "email=a@example.org")
    alerts = (books.data / "alerts/alerts.jsonl").read_text()
    (books.root / "contracts/s.yaml").unlink()
    books.dataset(ID, EMAIL | {"pii": False}, AMOUNT, name="sales", status="reviewed", **change)
    books.grant("sales")
    books.send(f"{'moved' if change else 's'}/2026-03-04.csv", "id,email,amount", "5,a@example.org,1.00")
    books.settle()
    assert (books.rows("id", "amount", table="sales"), books.rows()) == (["2,90.00", "3,5.00"], [])
    assert "@" not in str(books.query("analyst", "from sales"))
    assert '"state": "approved"' in books.kiosko("source", "status", "--json").stdout
    assert books.incidents()["failed checks"].dataset == "sales"
    assert (books.data / "alerts/alerts.jsonl").read_text() == alerts
    books.apply("forget", "sales", "email=c@example.org", status=None)
    assert books.stored("c@example.org") == []


def test_an_old_name_can_be_given_to_a_new_dataset(books):
    books.dataset(ID, files="old.csv")
    books.send("old.csv", "id", "1")
    books.send("new.csv", "id", "2")
    books.settle()
    (books.data / "landing/old.csv").unlink()
    books.dataset(ID, name="archive", files="old.csv")
    books.dataset(ID, files="new.csv")
    for step in (books.settle, books.rebuild):
        step()
        assert (books.rows(table="archive"), books.rows()) == (["1"], ["2"])


def test_two_new_contracts_on_a_removed_one_s_source_must_say_which_it_is(books):
    books.dataset(ID, EMAIL, files="s.csv")
    books.send("s.csv", "id,email", "1,a@example.org", "2,b@example.org")
    books.settle()
    books.apply("forget", "s", "email=a@example.org")
    books.send("s.csv", "id,email", "1,a@example.org", "2,b@example.org")
    (books.root / "contracts/s.yaml").unlink()
    for name in ("one", "two"):
        books.dataset(ID, EMAIL, name=name, files="s.csv")
    with pytest.raises(KioskoError, match="renamed_from: s"):
        books.settle()
    books.dataset(ID, EMAIL, name="two", files="s.csv", renamed_from="s")
    books.settle()
    assert books.rows("id", table="one") == books.rows("id", table="two") == ["2"]


def test_a_retirement_names_the_files_that_go_and_counts_no_withdrawn_one(books):
    books.dataset(ID, files="s_*.csv")
    books.send("s_north.csv", "id", "1")
    books.send("s_test.csv", "id", "2")
    books.settle()
    books.apply("withdraw", "s", "s_test.csv")
    (books.data / "landing/s_test.csv").unlink()
    (books.root / "contracts/s.yaml").unlink()
    preview = books.kiosko("source", "retire", "s", "--reason", "unused").stdout
    assert "of 1 delivered file of s, and 1 file in data/landing (s_north.csv)" in preview


def test_a_removed_dataset_is_an_incident_until_it_is_retired_and_erased_people_stay_out(books):
    books.dataset(ID, EMAIL, files="s.csv")
    books.grant("s")
    everyone = ("id,email", "1,a@example.org", "2,b@example.org")
    books.send("s.csv", *everyone)
    books.settle()
    books.apply("forget", "s", "id=1")
    assert "still has a contract" in books.apply("source", "retire", "s", status=2).stderr
    (books.root / "contracts/s.yaml").unlink()
    books.grant()
    books.settle()
    assert "kiosko source retire s" in books.incidents()["removed dataset"].summary
    assert "Put its contract back" in books.apply("forget", "s", "id=2", status=2).stderr
    assert "add --apply" in books.kiosko("source", "retire", "s", "--reason", "unused").stdout
    assert books.stored("b@example.org")
    books.apply("source", "retire", "s")
    assert (books.files_holding("b@example.org"), books.incidents(), books.audited("retire")) == ([], {}, ["success"])
    books.dataset(ID, EMAIL, files="s.csv")
    books.send("s.csv", *everyone)
    books.settle()
    assert books.rows("id") == ["2"]


def test_a_legal_hold_outlasts_its_contract(books):
    books.dataset(ID, files="s.csv", retention={"days": 9999, "legal_hold": HOLD})
    books.send("s.csv", "id", "1")
    books.settle()
    assert "legal hold" in books.apply("withdraw", "s", "s.csv", status=1).stderr
    (books.root / "contracts/s.yaml").unlink()
    assert "legal hold" in books.apply("source", "retire", "s", status=1).stderr
    assert books.audited("retire") == books.audited("withdraw") == ["denied"]


@pytest.mark.parametrize("key", [[ID], []], ids=["key", "no key"])
@pytest.mark.parametrize("run_between", [False, True], ids=["moved", "copied and removed"])
def test_a_renamed_file_is_the_same_file(books, key, run_between):
    books.dataset(*key, TIME, AMOUNT, event_time="at")
    lines = ["id,at,amount", f"1,{D1} 10:00:01,100.00", f"2,{D1} 11:00:07,20.00"]
    old = books.send(f"s/{D1}_nroth.csv", *lines)
    books.settle()
    books.send(f"s/{D1}_north.csv", *lines)
    if run_between:
        books.settle()
    old.unlink()
    books.settle()
    books.send(f"s/{D1}_north.csv", *lines[:2], lines[2].replace("20.00", "25.00"))
    books.settle()
    assert books.total() == (2, 125)


def test_old_days_keep_their_encoding_when_the_store_changes_it(books):
    city = {"name": "city", "type": "string", "classification": "public"}
    books.dataset(ID, city, source={"encoding": "cp1252"})
    books.deliver(f"s/{D1}.csv", "id,city\n1,Bogotá\n".encode("cp1252"))
    books.settle()
    books.dataset(ID, city)
    books.send(f"s/{D2}.csv", "id,city", "2,Medellín")
    for step in (books.settle, books.rebuild):
        step()
        assert (books.rows("city"), books.incidents()) == (["Bogotá", "Medellín"], {})


@pytest.mark.parametrize("edit", ["renamed", "second contract", "header dropped", "field inserted", "two edits"])
def test_a_field_with_no_header_keeps_its_protection_under_a_new_name(books, edit):
    books.dataset(ID, EMAIL, source={"header": edit == "header dropped"})
    books.settle()
    if edit == "two edits":
        books.dataset(QTY, ID, source={"header": True})
        books.settle()
    name, inserted = "t" if edit == "second contract" else "s", [QTY] if edit == "field inserted" else []
    books.send(f"s/{D1}.csv", "1,5,Ana Ruiz" if inserted else "1,Ana Ruiz")
    holder = {"name": "holder", "type": "string", "classification": "internal"}
    books.dataset(ID, *inserted, holder, name=name, source={"header": False})
    books.grant(name)
    books.settle()
    assert books.query("analyst", f"select len(holder) as n from {name}") == [{"n": 20}]
    books.kiosko("source", "approve", name, "--lowering")
    books.settle()
    assert books.query("analyst", f"select holder from {name}") == [{"holder": "Ana Ruiz"}]


def test_renamed_from_can_be_added_after_a_run_and_counts_once(books):
    books.dataset(ID)
    books.send(f"s/{D1}.csv", "id", "1")
    books.settle()
    (books.root / "contracts/s.yaml").unlink()
    books.send(f"moved/{D2}.csv", "id", "2")
    for keys in ({}, {"renamed_from": "s"}):
        books.dataset(ID, name="sales", files="moved/{date}.csv", **keys)
        books.settle()
    assert books.rows(table="sales") == ["1", "2"]
    books.apply("source", "retire", "sales_replaced")
    books.rebuild()
    assert (books.rows(table="sales"), books.incidents()) == (["1", "2"], {})
    books.dataset(ID, files="other/{date}.csv")
    books.send(f"other/{D1}.csv", "id", "3")
    books.settle()
    (books.root / "contracts/s.yaml").unlink()
    books.settle()
    assert (books.rows(table="sales"), books.incidents()["removed dataset"].dataset) == (["1", "2"], "s")


@pytest.mark.parametrize("loss", ["file", "correction", "bad file", "withdrawal"])
def test_a_late_renamed_from_waits_while_it_would_lose_rows(books, loss):
    books.dataset(ID)
    books.send(f"s/{D1}.csv", "id", "1")
    books.settle()
    (books.root / "contracts/s.yaml").unlink()
    books.dataset(ID, name="sales", files="moved/{date}.csv")
    path = books.send(f"moved/{D2}.csv", "id", "2", "x" if loss == "correction" else "3")
    books.settle()
    if loss == "file":
        path.unlink()
    elif loss == "bad file":
        path.write_text("other\n1\n")
    elif loss == "withdrawal":
        books.send(f"moved/{D3}.csv", "id", "4")
        books.apply("withdraw", "sales", f"moved/{D3}.csv")
    else:
        books.correct(D2, "sales", id="3")
    books.dataset(ID, name="sales", files="moved/{date}.csv", renamed_from="s")
    books.settle()
    assert books.rows(table="sales") == ["2", "3"]
    assert "can't take over" in books.incidents()["removed dataset"].summary


def test_a_renamed_dataset_s_history_keeps_its_approvals(books):
    def declare(name):
        books.dataset(ID | {"unique": False}, EMAIL, name=name, primary_key=["id"], write_mode="merge", history=True)
        roles = {"staff": {"raw_pii": True, "tables": {f"{name}_history": "all"}}}
        books.declare("policy", roles=roles, approvers=[ME])
        books.settle()

    books.send(f"s/{D1}.csv", "id,email", "1,a@example.org")
    declare("s")
    books.kiosko("source", "approve", "--policy", status=None)
    (books.root / "contracts/s.yaml").unlink()
    declare("people")
    assert books.query("staff", "select email from people_history") == [{"email": "a@example.org"}]


def test_a_contract_that_is_put_back_has_its_incidents_again(books):
    books.dataset(ID)
    books.send(f"s/{D1}.csv", "id", "x")
    books.settle()
    (books.root / "contracts/s.yaml").unlink()
    books.settle()
    assert list(books.incidents()) == ["removed dataset"]
    books.dataset(ID)
    books.settle()
    assert list(books.incidents()) == ["failed checks"]


def two_feeds(books):
    for name, rows in {"a": ["1,ana@example.org", "2,bo@example.org"], "b": ["11,cy@example.org"]}.items():
        books.dataset(ID, EMAIL, name=name, files=f"{name}/{{date}}.csv")
        books.send(f"{name}/{D1 if name == 'a' else D2}.csv", "id,email", *rows)
    books.settle()
    books.apply("forget", "a", "email=ana@example.org")


def test_two_datasets_swap_their_names(books):
    two_feeds(books)
    books.dataset(ID, EMAIL, name="a", files="b/{date}.csv")
    books.dataset(ID, EMAIL, name="b", files="a/{date}.csv")
    books.send(f"a/{D3}.csv", "id,email", "5,ana@example.org", "6,di@example.org")
    for step in (books.settle, books.rebuild):
        step()
        assert (books.rows("id", table="a"), books.rows("id", table="b")) == (["11"], ["2", "6"])


@pytest.mark.parametrize("moved", ["a", "ab"])
def test_two_datasets_swap_their_names_as_their_sources_move(books, moved):
    def swap(moved):
        for name, old in ("ab", "ba"):
            folder = f"new_{old}" if old in moved else old
            books.dataset(ID, EMAIL, name=name, files=f"{folder}/{{date}}.csv", renamed_from=old)

    two_feeds(books)
    swap(moved)
    if moved == "ab":
        assert "first the names, then the sources" in books.kiosko("run", status=2).output
        swap("")
        books.settle()
        swap(moved)
    books.send(f"new_a/{D3}.csv", "id,email", "5,ana@example.org", "6,di@example.org")
    books.settle()
    assert (books.rows("id", table="a"), books.rows("id", table="b")) == (["11"], ["2", "6"])


@pytest.mark.parametrize("fatal", range(1, 9))
def test_a_swap_of_names_that_is_killed_moves_reviews_and_incidents_once(books, fatal):
    two_feeds(books)
    books.send(f"a/{D2}.csv", "id,email", "x,bo@example.org")
    books.settle()
    before = read_approvals(books.workspace).tables
    books.dataset(ID, EMAIL, name="a", files="b/{date}.csv")
    books.dataset(ID, EMAIL, name="b", files="a/{date}.csv")
    with dying_at(fatal):
        open_workspace(books.root)
    after = read_approvals(books.workspace).tables
    assert (after["a"].sources, after["b"].sources) == (before["b"].sources, before["a"].sources)
    assert books.incidents()["failed checks"].dataset == "b"


def test_a_successor_takes_over_a_name(books):
    two_feeds(books)
    (books.root / "contracts/b.yaml").unlink()
    books.dataset(ID, EMAIL, name="a", files="b/{date}.csv", renamed_from="b")
    for step in (books.settle, books.rebuild):
        step()
        assert (books.rows("id", table="a"), books.incidents()["removed dataset"].dataset) == (["11"], "a_replaced")


def test_both_halves_of_a_split_dataset_keep_its_erasures(books):
    books.dataset(ID, EMAIL, name="a")
    books.send(f"s/{D1}_s.csv", "id,email", "1,ana@example.org", "2,bo@example.org")
    books.settle()
    books.apply("forget", "a", "email=ana@example.org")
    (books.root / "contracts/a.yaml").unlink()
    books.dataset(ID, EMAIL, name="north", files="s/{date}_n.csv", renamed_from="a")
    books.dataset(ID, EMAIL, name="south", files="s/{date}_s.csv")
    books.send(f"s/{D2}_s.csv", "id,email", "3,ana@example.org")
    books.settle()
    assert books.rows("id", table="south") == ["2"]
    assert "north reads those rows too" in books.apply("forget", "south", "id=2", status=1).output


def test_two_columns_swap_their_names_in_steps(books):
    def declare(email, colour):
        books.dataset(ID, EMAIL | {"name": email, "aliases": ["Mail"]}, EMAIL | {"name": colour, "aliases": ["Colour"]})

    declare("x", "y")
    books.send(f"s/{D1}.csv", "id,Mail,Colour", "1,ana@example.org,red", "x,cy@example.org,green")
    books.settle()
    books.correct(D1, id="3")
    books.apply("forget", "s", "x=ana@example.org")
    declare("y", "x")
    with pytest.raises(KioskoError, match="make this edit in two"):
        books.settle()
    for names in (("z", "y"), ("z", "x"), ("y", "x")):
        declare(*names)
        books.settle()
    books.send(f"s/{D2}.csv", "id,Mail,Colour", "4,ana@example.org,red", "5,di@example.org,blue")
    for step in (books.settle, books.rebuild):
        step()
        assert books.rows("id", "x", "y") == ["3,green,cy@example.org", "5,blue,di@example.org"]


def test_a_new_feed_under_a_removed_name_does_not_lift_its_hold(books):
    books.dataset(ID, retention={"days": 5, "legal_hold": HOLD})
    books.dataset(ID, name="t", retention={"days": 5})
    path = books.send(f"s/{D1}.csv", "id", "1")
    books.settle()
    books.dataset(ID, files="other/{date}.csv", retention={"days": 5, "on_expiry": "delete"})
    assert "give it another name" in books.kiosko("run", status=2).output
    (books.root / "contracts/s.yaml").unlink()
    books.kiosko("retention", "--apply")
    assert path.exists()


def test_a_new_feed_under_a_retired_name_starts_afresh(books):
    books.dataset(ID, EMAIL, retention={"days": 5})
    books.send(f"s/{D1}.csv", "id,email", "1,ana@example.org", "2,bo@example.org")
    books.settle()
    books.apply("forget", "s", "email=ana@example.org")
    books.kiosko("retention", "--apply")
    (books.root / "contracts/s.yaml").unlink()
    books.apply("source", "retire", "s")
    books.dataset(ID, files="other/{date}.csv")
    books.send(f"other/{D1}.csv", "id", "7")
    for step in (books.settle, books.rebuild):
        step()
        assert (books.rows(), books.incidents()) == (["7"], {})


def test_a_folder_that_one_dataset_has_left_passes_on_no_erasure(books):
    for files in ("inbox/{date}.csv", "staff/{date}.csv"):
        books.dataset(ID, files=files)
        books.settle()
    books.dataset(ID, name="clients", files="inbox/{date}.csv")
    for folder in ("inbox", "staff"):
        books.send(f"{folder}/{D1}.csv", "id,of", f"7,{folder}", f"8,{folder}")
    books.settle()
    books.apply("forget", "s", "id=7")
    books.dataset(ID, name="clients", files="inbox/{date}.csv", description="Edited")
    books.settle()
    assert (books.rows(), books.rows(table="clients")) == (["8"], ["7", "8"])


def test_a_retired_dataset_that_comes_back_elsewhere_keeps_its_erasures_by_a_renamed_column(books):
    mail = EMAIL | {"name": "mail", "aliases": ["email"]}
    books.send(f"s/{D1}.csv", "id,email", "1,ana@example.org", "2,bo@example.org")
    for column in (EMAIL, mail):
        books.dataset(ID, column)
        books.settle()
    books.apply("forget", "s", "mail=ana@example.org")
    (books.root / "contracts/s.yaml").unlink()
    books.apply("source", "retire", "s")
    books.dataset(ID, EMAIL | {"name": "mail"}, files="other/{date}.csv")
    books.send(f"other/{D1}.csv", "id,mail", "3,ana@example.org", "4,cy@example.org")
    books.settle()
    assert books.rows("id") == ["4"]


def test_files_that_a_dataset_has_left_behind_are_still_its_own(books):
    books.send(f"old/{D1}.csv", "id", "7", "8")
    for files in ("old/{date}.csv", "new/{date}.csv"):
        books.dataset(ID, files=files)
        books.settle()
    books.apply("forget", "s", "id=7", status=None)
    books.dataset(ID, name="archive", files="old/{date}.csv")
    books.settle()
    assert books.rows(table="archive") == ["8"]
    assert "s reads those rows too" in books.apply("forget", "archive", "id=8", status=1).output


def test_a_feed_beside_a_narrowed_one_takes_none_of_its_erasures(books):
    books.send(f"x/{D1}_eu.csv", "id", "7", "8")
    for files in ("x/{date}_*.csv", "x/{date}_eu.csv"):
        books.dataset(ID, files=files)
        books.settle()
    books.send(f"x/{D1}_us.csv", "id", "7", "9")
    books.apply("forget", "s", "id=7", status=None)
    books.dataset(ID, name="us", files="x/{date}_us.csv")
    books.settle()
    assert books.rows(table="us") == ["7", "9"]


def test_an_erasure_names_a_removed_dataset_that_read_the_same_files_before_it_moved(books):
    books.send(f"old/{D1}.csv", "id", "7", "8")
    books.dataset(ID, files="old/{date}.csv")
    for files in ("old/{date}.csv", "new/{date}.csv"):
        books.dataset(ID, name="t", files=files)
        books.settle()
    (books.root / "contracts/t.yaml").unlink()
    assert "source retire t" in books.apply("forget", "s", "id=7", status=1).output


def test_a_role_that_has_lost_its_last_table_is_told_how_to_say_so(books):
    books.dataset(ID)
    books.declare("policy", roles={"analyst": {"tables": None}})
    assert "write tables: {} for none" in books.kiosko("run", status=2).output


def test_a_grant_that_was_missed_in_a_rename_is_told_the_new_name(books):
    books.dataset(ID, name="riders", renamed_from="members", primary_key=["id"], write_mode="merge", history=True)
    books.grant("members_history")
    assert 'write "riders_history"' in books.kiosko("contract", "lint", status=2).output


def test_lint_names_the_dataset_that_a_contract_now_declares(books):
    books.dataset(ID, name="sales")
    books.model("shop_sales", "select id from sales")
    books.edit("contracts/sales.yaml", "dataset: sales", "dataset: receipts")
    assert 'It was renamed: write "receipts"' in books.kiosko("contract", "lint", status=2).stderr
