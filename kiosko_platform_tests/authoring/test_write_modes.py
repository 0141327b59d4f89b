"""The authoring tools on rows that change."""

import pytest

from kiosko_platform import load_contract
from kiosko_platform.authoring.diff import compare
from kiosko_platform.authoring.draft.drafting import draft_contract, warnings_in
from kiosko_platform.authoring.draft.patterns import file_pattern
from kiosko_platform.record.days import records
from kiosko_platform.tables.combined import changes_by_day
from kiosko_platform_tests.sources.conftest import zipped
from kiosko_platform_tests.tables.feeds import DAY1, DAY2, DAY3, KEY, STATUS, deliver, text

DAYS = list(enumerate((DAY1, DAY2, DAY3)))


def drafted(shop, name, header, lines):
    """The loaded draft, and its text. `lines` gives a day's lines from its number and date."""
    for n, day in DAYS:
        deliver(shop, f"in/{day}.csv", header, *lines(n, day))
    draft = draft_contract(name, "me", sorted(shop.data.glob("landing/in/*")), {"files": "in/{date}.csv"}, {})
    (path := shop.root / f"contracts/{name}.yaml").write_text(draft)
    return load_contract(path), draft


def test_a_change_feed_is_drafted_as_a_merge_that_holds_none_of_its_rows(shop):
    def lines(n, day):
        new = [f"{n * 40 + i},placed,{day}T09:00:00Z,I" for i in range(40)]
        return [*new, f"{n * 40},paid,{day}T10:00:00Z,U", *([f"{n},,{day}T11:00:00Z,D"] if n else [])]

    contract, _ = drafted(shop, "orders", "order_id,status,updated_at,op", lines)
    assert (contract.write_mode, contract.primary_key, contract.sequence_by) == ("merge", ("order_id",), "updated_at")
    shop.settle()
    assert (shop.table("orders").height, shop.table("orders_quarantine").height) == (118, 0)


def test_keys_that_return_on_later_days_are_merged_without_a_sequence(shop):
    def lines(n, _):
        return [
            f"{i},{i * 7 % 31},{'paid' if i < n * 40 else 'placed'}" for i in range(max(n * 40 - 10, 0), n * 40 + 40)
        ]

    contract, _ = drafted(shop, "orders", "order_id,total,status", lines)
    assert (contract.write_mode, contract.sequence_by) == ("merge", None)


def test_full_dumps_are_drafted_as_replace(shop):
    contract, draft = drafted(
        shop, "crm", "customer_id,credit", lambda n, _: [f"{i},{i + (i == n)}" for i in range(40 + n)]
    )
    assert (contract.write_mode, contract.primary_key) == ("replace", ("customer_id",))
    assert "# history: true" in draft
    assert ["only the latest day" in note for _, note in warnings_in(draft)] == [True]
    shop.settle()
    assert shop.table("crm").height == 42


@pytest.mark.parametrize(
    ("name", "header", "line"),
    [
        (
            "products",
            "product_id,store_id,qty,updated_at",
            lambda i, n, day: f"{i // 2},{i % 2},{i + n},{day}T10:0{i % 2}:00Z",
        ),
        (
            "orders",
            "order_id,line,qty,updated_at",
            lambda i, n, day: f"{n * 50 + i // 3},{i % 3},{i},{day}T10:0{i % 3}:00Z",
        ),
        ("orders", "order_id,item,updated_at", lambda i, n, day: f"{n * 50 + i // 2},a{i},{day}T10:00:0{i % 2}Z"),
        (
            "orders",
            "order_id,line,updated_at",
            lambda i, n, day: f"{n * 99 + i - (i % 5 == 1)},{i % 5},{day}T10:0{i % 5}:00Z",
        ),
        ("tickets", "ticket_no,store,total", lambda i, n, _: f"S{i % 3}-{i // 3},S{i % 3},{i * 7 + n}"),
        ("sales", "sku,product,units", lambda i, n, _: f"{i},p{i},{5 * (i == n)}"),
        ("sales", "product_id,units", lambda i, n, _: f"{i},{i if (i + n) % 7 == 0 else 0}"),
    ],
)
def test_a_mode_that_could_hide_stores_lines_or_days_is_only_offered(shop, name, header, line):
    contract, draft = drafted(shop, name, header, lambda n, day: [line(i, n, day) for i in range(60)])
    assert contract.write_mode == "append" and "# write_mode:" in draft


@pytest.mark.parametrize(
    ("header", "key"),
    [("centre,sku", "{store},{item}"), ("store_id,sku", "{store},{item}"), ("item", "{store}-{item}")],
)
def test_rows_that_repeat_with_no_id_are_pointed_out_and_offered_as_dumps(shop, header, key):
    def lines(n, _):
        return [f"{key.format(store=i % 4, item=i // 4)},{i + (i == n)}" for i in range(40)]

    contract, draft = drafted(shop, "stock", f"{header},on_hand", lines)
    assert contract.write_mode == "append" and f"# primary_key: [{header.replace(',', ', ')}]" in draft
    assert ["full dumps" in note for _, note in warnings_in(draft)] == [True]


def test_a_daily_figure_of_each_store_is_keyed_by_both(shop):
    contract, _ = drafted(
        shop, "visits", "day,store_code,visits", lambda n, day: [f"{day},S{i},{i % 7}" for i in range(40)]
    )
    assert (contract.write_mode, contract.primary_key) == ("append", ("day", "store_code"))


def test_a_drafted_dump_that_is_cut_short_deletes_no_row(shop):
    drafted(shop, "crm", "customer_id,credit", lambda n, _: [f"{i},{i + (i == n)}" for i in range(40)])
    shop.settle()
    deliver(shop, f"in/{DAY3}.csv", "customer_id,credit", *(f"{i},{i}" for i in range(15)))
    assert "replaces nothing" in shop.kiosko("run", status=1).output
    assert shop.table("crm").height == 40


@pytest.mark.parametrize(
    ("header", "lines"),
    [
        ("order_id,total", lambda n, _: [f"{i},{n * 100 + i}" for i in range(40)]),
        ("order_id,item", lambda n, _: [f"{n * 40 + i // 2},{i}" for i in range(40)]),
        ("customer_id,zone,total", lambda n, _: [f"{i},{i % 7},{n}{i}" for i in range(n * 30, n * 30 + 40)]),
        ("order_id,total", lambda n, _: [f"{n * 40 + i},{i}" for i in range(40)]),
    ],
    ids=["numbers start anew each day", "an order's lines", "someone else's id", "no repeat"],
)
def test_keys_that_recur_for_another_reason_stay_appended(shop, header, lines):
    assert drafted(shop, "orders", header, lines)[0].write_mode == "append"


def test_files_of_several_months_are_drafted_as_monthly():
    assert file_pattern(["b/plan_2026-02.csv", "b/plan_2026-01.csv"]) == {
        "files": "b/plan_{month}.csv",
        "start": "2026-01-01",
    }
    assert file_pattern(["plan_2026-02.csv"]) == {"files": "plan_2026-02.csv"}


MERGE = {"write_mode": "merge", "sequence_by": "version", "delete_when": "op = 'D'", "history": True}
COLUMNS = [KEY, STATUS, {"name": "version", "type": "integer"}, text("op", allowed=["I", "U", "D"])]


def test_diff_odcs_and_the_json_schema_know_the_keys(shop, tmp_path):
    shop.contract("o", COLUMNS, "o/{date}T{hour}.csv", primary_key=["id"], **MERGE)
    merged = load_contract(path := shop.root / "contracts/o.yaml")
    for key, value in {"write_mode": "append", "sequence_by": None, "delete_when": None, "history": False}.items():
        [change] = compare(merged, merged.model_copy(update={key: value})).changes
        assert (change.key, change.kind) == (key, "breaking")
    assert all(f'"{key}"' in shop.kiosko("contract", "schema").stdout for key in MERGE)
    (tmp_path / "o.odcs.yaml").write_text(shop.kiosko("contract", "export", path).stdout)
    shop.kiosko("contract", "import", tmp_path / "o.odcs.yaml", "--out", tmp_path / "back")
    assert load_contract(next((tmp_path / "back").iterdir())) == merged


@pytest.mark.parametrize(
    ("files", "keys"),
    [("{date}.csv", MERGE), ("{date}T{hour}.csv", MERGE), ("{date}.csv", {"write_mode": "replace", "history": True})],
)
def test_simulated_days_change_the_keys_of_the_day_before_and_only_their_bad_rows_are_held(shop, files, keys):
    shop.contract("o", COLUMNS, f"o/{files}", primary_key=["id"], **keys)
    shop.kiosko("simulate", "--days", 2, "--rows", 100, "--dirty", 0.1)
    shop.settle()
    verdicts = [record.verdict for record in records(shop.workspace, "o").values()]
    assert [(each.quarantined, each["volume"].status) for each in verdicts] == [(10, "PASS")] * 2
    assert list(changes_by_day(shop.workspace, "o").values())[-1].updated > 5


def test_a_monthly_file_is_simulated(shop):
    shop.contract("b", [KEY], "b/{month}.csv")
    shop.kiosko("simulate", "--days", 70)
    shop.settle()
    assert len(records(shop.workspace, "b")) >= 2


def test_zipped_dumps_are_drafted_as_plain_ones_are(shop):
    content = "id,total\n" + "".join(f"{n},{n % 7}\n" for n in range(40))
    files = [shop.deliver(f"in/{day}.zip", zipped([("dump.csv", content + f"{99 + n},1\n")])) for n, day in DAYS]
    shop.kiosko("source", "draft", "--name", "people", *files, "--owner", "me")
    assert shop.workspace.project.contract("people").write_mode == "replace"


def test_a_month_needs_no_separator():
    assert file_pattern(["items_202610.csv", "items_202611.csv"])["files"] == "items_{month}.csv"
    assert file_pattern(["store_209501.csv", "store_209502.csv"])["files"] == "store_*.csv"


def test_check_orders_a_days_changes_as_a_run_does(shop):
    shop.contract("t", [KEY, STATUS], "t/{date}_{hour}.csv", write_mode="merge", primary_key=["id"])
    files = [shop.deliver(f"t/{DAY1}_0{n}.csv", f"id,status\n1,{each}\n") for n, each in enumerate("aba")]
    checked = shop.kiosko("check", *reversed(files), "--contract", shop.root / "contracts/t.yaml")
    assert "3 read, 3 accepted" in checked.output


def test_check_reads_a_reference_file_in_the_contracts_locale(shop):
    columns = [{"name": "day", "type": "date"}, {"name": "total", "type": "decimal"}]
    keys = {"foreign_keys": [{"columns": ["day", "total"], "table": "heads"}]}
    check = {"name": "known", "failing_rows": "select total from t except select total from heads"}
    shop.contract("t", columns, source={"locale": "es_CO"}, checks=[check], **keys)
    file = shop.deliver("t.csv", "day;total\n03/08/2026;1.500\n")
    checked = shop.kiosko("check", file, "--contract", shop.root / "contracts/t.yaml", "--ref", f"heads={file}")
    assert "1 read, 1 accepted" in checked.output
