"""The released code stores a project with a long history, and this code opens it."""

import io
import json
import os
import shutil
import subprocess
import sys
import tarfile
from hashlib import sha256
from itertools import count

import duckdb
import polars as pl
import pytest

from kiosko_platform.storage.audit import AuditLog
from kiosko_platform_tests.commands import REPOSITORY, kiosko
from kiosko_platform_tests.dying import dying_at
from kiosko_platform_tests.governance.crm import ME
from kiosko_platform_tests.shop import Shop

pytestmark = pytest.mark.slow

RELEASE = "e768225"
D0, D1, D2, D3, D4 = (f"2026-03-0{n}" for n in range(1, 6))
ERASED = "zoe@example.org"
TEXT = {"type": "string", "classification": "internal"}
PEOPLE = [
    {"name": "id", "type": "integer", "unique": True},
    {"name": "email", "type": "string", "pii": True},
    {"name": "card", "type": "string", "mask": {"keep_suffix": 2}},
    {"name": "nickname", "type": "string", "pii": True},
    {"name": "city", **TEXT},
]
SALES = [
    {"name": "id", **TEXT, "unique": True},
    {"name": "item", **TEXT},
    {"name": "price", "type": "decimal", "baseline": {"by": "item", "values": {"tea": 2}}},
]
EVERYONE = f"""\
id,email,card,nickname,city
1,ann@example.org,400012,an,Lima
2,{ERASED},400034,zo,Cali
3,bo@x.org,,b,Quito
"""


class Released(Shop):
    """Its commands run the released code."""

    def __init__(self, root, code):
        super().__init__(root)
        self.code = code

    def kiosko(self, *args, status=0):
        environment = os.environ | {"PYTHONPATH": str(self.code)}
        command = [sys.executable, "-P", "-m", "kiosko_platform", *map(str, args)]
        done = subprocess.run(command, cwd=self.root, env=environment, capture_output=True, text=True)
        assert status in (None, done.returncode), done.stdout + done.stderr
        return done


def declare_sales(shop, schema=SALES, name="sales"):
    source = {"files": "sales_{date}*.csv", "end": D4}
    terms = {"retention": {"days": 3650}, "sla": {"max_quarantined_share": 0.9}}
    shop.declare("sales", dataset=name, owner="team@example.org", source=source, schema=schema, **terms)


def live_through_a_year(shop):
    shop.contract("people", PEOPLE, source={"timezone": "America/Bogota"})
    shop.contract("notes", [{"name": "text", **TEXT}])
    declare_sales(shop)
    opened = [{"name": "city", "classification": "internal"}]
    shop.model("regulars", "select city from people where email like '%example.org'", columns=opened)
    shop.model("takings", "select sum(price) as total from sales", daily=True)
    tables = dict.fromkeys(("people", "sales", "regulars", "takings"), "all")
    roles = {"staff": {"raw_pii": True, "tables": tables}, "analyst": {"tables": tables}}
    shop.declare("policy", roles=roles, trusted_writers=[ME])
    shop.deliver("notes.csv", "text\nhello\n")
    shop.deliver("people.csv", EVERYONE)
    stated = {"fingerprint": sha256(b"id,email,card,nickname,city").hexdigest(), "sensitivity": {"id": "confidential"}}
    shop.deliver("people.csv.manifest.json", json.dumps(stated))
    shop.deliver(f"sales_{D0}.csv", "id,item,price\nexpired,tea,2\n")
    shop.deliver(f"sales_{D1}.csv", "id,item,price\na,tea,2\nb,tea,two\nc,tea,20\nd,tea,?\ne,tea,held\nf,tea,1.990\n")
    shop.deliver(f"sales_{D2}_noon.csv", "id,item,price\ng,tea,2\n")
    shop.deliver(f"sales_{D3}.csv", "id,item,price\ni,tea,2\na,tea,2\n")
    shop.deliver(f"sales_{D4}.csv", "id,item,price\nj,tea,2\n")
    shop.kiosko("run")
    shop.kiosko("source", "approve", "regulars", "--lowering")
    shop.kiosko("quarantine", "export", "sales", "--day", D1, "--out", sheet := shop.root / "fix.csv")
    rows = pl.read_csv(sheet, infer_schema=False)
    actions = pl.col("id").replace_strict({"c": "waive", "d": "discard"}, default=None)
    rows.with_columns(pl.col("price").replace("two", "2.10"), _action=actions).write_csv(sheet)
    shop.deliver(f"sales_{D2}_evening.csv", "id,item,price\ng,tea,2\nh,tea,2\n")
    shop.deliver(f"sales_{D4}.csv", "id,item,price\nj,tea,rejected\n")
    (shop.data / f"landing/sales_{D3}.csv").unlink()
    shop.kiosko("quarantine", "submit", "sales", sheet, "--reason", "confirmed", status=None)
    shop.kiosko("forget", "people", f"email={ERASED}", "--reason", "asked", "--apply")
    shop.kiosko("retention", "--as-of", "2036-02-28", "--apply")
    shop.contract("people", [*PEOPLE[:3], PEOPLE[3] | {"pii": False}, PEOPLE[4]], source={"timezone": "America/Bogota"})
    (shop.root / "contracts/notes.yaml").rename(shop.root / "notes.yaml")
    shop.kiosko("run", status=1)
    shop.kiosko("quarantine", "export", "sales", "--day", D1, "--out", shop.root / "later.csv")


def rows_of(shop):
    """Every table, quarantine and role view."""
    paths = [*shop.data.glob("warehouse/tables/*/*.parquet"), *shop.data.glob("serving/*/*/*.parquet")]
    return {
        str(path.relative_to(shop.data)): pl.read_parquet(path).write_json()
        for path in paths
        if path.parent.name not in ("control_results", "kiosko_status", "notes", "notes_quarantine")
    }


def approvals_of(shop):
    status = json.loads(shop.kiosko("source", "status", "--json").stdout)
    facts = ("name", "state", "served", "pending", "protection")
    return [{fact: table[fact] for fact in facts} for table in status["sources"] + status["models"]]


def alerts_of(shop):
    alerts = map(json.loads, (shop.data / "alerts/alerts.jsonl").read_text().splitlines())
    return [(alert["event"], alert["incident"]["kind"], alert["incident"]["day"]) for alert in alerts]


def verdicts_of(shop):
    status = json.loads(shop.kiosko("status", "--json", status=None).stdout)
    facts = ("day", "rows", "accepted", "quarantined", "discarded", "published", "checks")
    verdicts = [verdict for dataset in status["datasets"] for verdict in dataset["recent"]]
    for result in (result for verdict in verdicts for result in verdict["checks"]):
        result.pop("causes", None)  # The release has none.
    return [{fact: verdict[fact] for fact in facts} for verdict in verdicts]


def extract_release(folder):
    archive = subprocess.run(["git", "archive", RELEASE], cwd=REPOSITORY, capture_output=True)
    if archive.returncode:
        pytest.skip("This checkout lacks the released commit.")
    with tarfile.open(fileobj=io.BytesIO(archive.stdout)) as files:
        files.extractall(folder, filter="data")
    return folder


@pytest.fixture(scope="module")
def stored(tmp_path_factory):
    folder = tmp_path_factory.mktemp("released")
    kiosko("init", folder / "shop", "--empty")
    shop = Released(folder / "shop", extract_release(folder / "code"))
    live_through_a_year(shop)
    assert (shop.data / "format_version").read_text() == "1\n"
    shop.before = {each: each(shop) for each in (rows_of, approvals_of, alerts_of, verdicts_of)}
    return shop


@pytest.fixture
def shop(stored, tmp_path):
    return Shop(shutil.copytree(stored.root, tmp_path / "shop"))


def test_the_stored_project_has_all_that_it_is_meant_to(stored):
    assert sorted(stored.table("sales")["id"]) == list("abcfghij")
    assert sorted(stored.table("sales_quarantine")["id"]) == list("aegj")
    tables = {table["name"]: table for table in stored.before[approvals_of]}
    people, regulars = tables["people"], tables["regulars"]
    assert (list(people["pending"]), people["protection"]["id"]) == (["nickname"], "confidential")
    assert (regulars["pending"], regulars["protection"]) == ({}, {"city": "internal"})


def test_all_is_as_it_was_and_no_alert_is_sent_again(stored, shop):
    assert shop.run(status=1) == {}  # One delivery is still rejected.
    for view in (rows_of, approvals_of, verdicts_of):
        assert view(shop) == stored.before[view]
    assert alerts_of(shop) == [*stored.before[alerts_of], ("opened", "removed dataset", None)]
    assert shop.query("analyst", "select table_name from kiosko_status where not is_current order by 1") == [
        {"table_name": "sales"},
        {"table_name": "takings"},
    ]
    shop.kiosko("audit", "verify")
    assert (shop.data / "format_version").read_text() == "2\n"
    assert not (shop.data / "warehouse/raw").exists()


def test_a_rebuild_gives_the_same_rows(stored, shop):
    shop.kiosko("status", status=None)
    for folder in ("warehouse", "serving"):
        shutil.rmtree(shop.data / folder)
    shop.settle()
    assert rows_of(shop) == stored.before[rows_of]


def test_what_was_erased_or_deleted_stays_out_and_an_old_sheet_can_be_submitted(shop):
    shop.deliver("people.csv", EVERYONE + "4,new@example.org,,n,Lima\n")
    shop.deliver(f"sales_{D0}.csv", "id,item,price\nexpired,tea,2\n")
    (sheet := shop.root / "later.csv").write_text(sheet.read_text().replace("e,tea,held", "e,tea,2"))
    shop.kiosko("quarantine", "submit", "sales", sheet, "--reason", "confirmed", status=None)
    shop.settle()
    assert shop.table("people")["id"].to_list() == [1, 3, 4]
    assert shop.files_holding(ERASED) == ["landing/people.csv"]
    assert sorted(shop.table("sales")["id"]) == list("abcefghij")
    assert shop.table("sales").filter(id="f")["price"].cast(str).item() == "1.99"


def test_a_removed_dataset_comes_back_with_its_contract(shop):
    (shop.data / "landing/notes.csv").unlink()
    shop.settle()
    (shop.root / "notes.yaml").rename(shop.root / "contracts/notes.yaml")
    shop.settle()
    assert shop.table("notes").rows() == [("hello",)]


def test_contracts_that_were_edited_after_the_last_run_are_applied(stored, shop):
    declare_sales(shop, [*SALES[:2], SALES[2] | {"name": "paid", "aliases": ["price"], "scale": 3}])
    shop.model("takings", "select sum(paid) as total from sales", daily=True)
    shop.settle()
    assert shop.table("sales").schema["paid"] == pl.Decimal(18, 3)
    assert shop.table("takings")["total"].sum() == stored.table("takings")["total"].sum()


def test_an_upgrade_that_is_killed_at_any_write_is_finished_by_the_next_command(stored, tmp_path):
    for fatal in count(1, 4):
        shop, finished = Shop(shutil.copytree(stored.root, tmp_path / str(fatal))), False
        with dying_at(fatal):
            finished = bool(shop.workspace)
        assert shop.settle() is None
        assert (rows_of(shop), approvals_of(shop)) == (stored.before[rows_of], stored.before[approvals_of])
        assert AuditLog(shop.workspace.disk).problem()[1] is None
        assert not (shop.data / "warehouse/judged").exists()
        if finished:
            break
    assert fatal > 50


@pytest.fixture
def old(stored, tmp_path):
    """An empty project of the release. Once it has run, `Shop(old.root)` opens it with today's code."""
    (tmp_path / "old/contracts").mkdir(parents=True)
    return Released(tmp_path / "old", stored.code)


def test_an_erasure_reaches_a_file_that_only_the_release_could_read_and_spares_its_other_rows(old):
    price = {"name": "cost", "type": "decimal", "aliases": ["Price $"]}
    old.contract("people", [*PEOPLE[:2], price])
    old.deliver("people.csv", f"id,email,Price €\n1,ann@example.org,1\n2,{ERASED},2\n")
    old.kiosko("run")
    shop = Shop(old.root)
    shop.kiosko("forget", "people", f"email={ERASED}", "--reason", "asked", "--apply")
    assert (shop.table("people")["id"].to_list(), shop.files_holding(ERASED)) == ([1], [])


def test_an_optional_column_that_only_the_release_found_keeps_its_values(old):
    price = {"name": "cost", "type": "integer", "aliases": ["Price $"], "optional": True}
    old.contract("people", [PEOPLE[0], price])
    old.deliver("people.csv", "id,Price €\n1,7\n")
    old.kiosko("run")
    (shop := Shop(old.root)).contract("people", [PEOPLE[0], price | {"minimum": 0}])
    shop.settle()
    assert shop.table("people").rows() == [(1, 7)]


def test_an_erasure_names_the_copy_that_a_rename_under_the_release_left(old):
    old.deliver("people.csv", EVERYONE)
    for name in ("people", "clients"):
        old.declare("people", dataset=name, owner="team@example.org", source={"files": "people.csv"}, schema=PEOPLE)
        old.kiosko("run")
    shop, words = Shop(old.root), ["--reason", "asked", "--apply"]
    assert "source retire people" in shop.kiosko("forget", "clients", f"email={ERASED}", *words, status=1).output
    shop.kiosko("source", "retire", "people", *words)
    assert (shop.files_holding(ERASED), shop.table("clients").height) == ([], 2)


def test_a_duckdb_source_is_read_again_if_the_warehouse_was_lost_before_the_upgrade(old):
    with duckdb.connect(old.root / "shop.duckdb") as database:
        database.execute("create table people as select 1 as id")
    source = {"duckdb": "shop.duckdb", "table": "people"}
    old.declare("people", dataset="people", owner="team@example.org", source=source, schema=PEOPLE[:1])
    old.kiosko("run")
    shutil.rmtree(old.data / "warehouse")
    (shop := Shop(old.root)).settle()
    assert shop.table("people").rows() == [(1,)]


def test_a_rejudge_leaves_a_repeated_record_with_its_first_day(old):
    old.contract("sales", [{"name": "at", "type": "timestamp"}], "sales_{date}.csv", {"end": D2}, event_time="at")
    old.deliver(f"sales_{D1}.csv", f"at\n{D1} 10:00\n{D1} 10:00\n")
    old.deliver(f"sales_{D2}.csv", f"at\n{D1} 10:00\n{D2} 11:00\n")
    old.kiosko("run")
    (shop := Shop(old.root)).settle(rejudge=True)
    assert [pl.read_parquet(shop.data / f"warehouse/tables/sales/{day}.parquet").height for day in (D1, D2)] == [2, 1]
