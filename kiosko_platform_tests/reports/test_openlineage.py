"""OpenLineage events, as a collector gets them."""

import json
import os
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing
from http.server import BaseHTTPRequestHandler, HTTPServer
from uuid import uuid4

import polars as pl
import pytest
from jsonschema import Draft202012Validator, FormatChecker
from referencing import Registry, Resource

from kiosko_platform.contracts.tables import raw_name
from kiosko_platform.errors import KioskoError
from kiosko_platform.reports import openlineage
from kiosko_platform.reports.openlineage.client import client
from kiosko_platform.reports.openlineage.datasets import describe_step
from kiosko_platform.reports.openlineage.events import run_event
from kiosko_platform_tests.commands import REPOSITORY, kiosko
from kiosko_platform_tests.governance.crm import open_crm
from kiosko_platform_tests.servers.postgres import Postgres
from kiosko_platform_tests.servers.processes import HOST, free_port
from kiosko_platform_tests.shop import Shop
from kiosko_platform_tests.sources.conftest import declare
from kiosko_platform_tests.till import D1, D2, D3

SCHEMAS = REPOSITORY.parent / "shared/data/openlineage"


class Collector(HTTPServer):
    def __init__(self):
        super().__init__((HOST, 0), Handler)
        self.events, self.status = [], 200

    def of(self, job, state="COMPLETE"):
        return [e for e in self.events if (e["job"]["name"].partition(".")[2], e["eventType"]) == (job, state)]


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.events.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        self.send_response(self.server.status)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def collector(monkeypatch):
    # The client writes variables of its own, and Kiosko remembers the client and its failures.
    monkeypatch.setattr(os, "environ", dict(os.environ))
    client.cache_clear()
    openlineage._warn.cache_clear()
    with Collector() as server:
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        os.environ["OPENLINEAGE_URL"] = f"http://{HOST}:{server.server_port}"
        yield server
        server.shutdown()


def facets_in(value):
    if isinstance(value, dict) and "_schemaURL" in value:
        yield value
    elif isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from facets_in(inner)


def assert_valid(events):
    """The event's schema passes a broken facet, so each facet is checked against its own, of whatever version."""
    schemas = {path.name: json.loads(path.read_text()) for path in SCHEMAS.rglob("*.json")}
    registry = Registry().with_resources((each["$id"], Resource.from_contents(each)) for each in schemas.values())
    facets = {json.dumps(facet): facet for facet in facets_in(events)}.values()
    for url, value in [*((e["schemaURL"], e) for e in events), *((f["_schemaURL"], f) for f in facets)]:
        address, _, pointer = url.partition("#")
        schema = {"$ref": f"{schemas[address.rpartition('/')[2]]['$id']}#{pointer}"}
        Draft202012Validator(schema, registry=registry, format_checker=FormatChecker()).validate(value)


@pytest.mark.slow
@pytest.mark.skipif(not SCHEMAS.exists(), reason="needs OpenLineage's JSON Schemas, which its wheel lacks")
def test_every_event_of_the_sample_is_valid_and_holds_no_personal_value(collector, tmp_path):
    kiosko("init", tmp_path / "demo")
    shop = Shop(tmp_path / "demo")
    shop.edit("contracts/policy.yaml", "roles:\n", "destinations: {bi: {url_env: BI_DB, roles: [finance]}}\nroles:\n")
    with Postgres() as server:
        os.environ["BI_DB"] = server.url()
        shop.run()
        shop.deliver("customers.csv", "nothing,here\n1,2\n")
        shop.run(status=1)

    assert {event["eventType"] for event in collector.events} == {"START", "COMPLETE", "FAIL"}
    assert_valid(collector.events)
    (sent,) = collector.of("bi.finance.customers")[0]["outputs"]
    assert (sent["namespace"], sent["name"]) == (f"postgres://{HOST}:{server.port}", "postgres.finance.customers")
    people = shop.table("customers").select("customer_email", "customer_phone").rows()
    text = json.dumps(collector.events, ensure_ascii=False)
    assert len(people) > 3 and [value for row in people for value in row if value and value in text] == []
    assert "s3cr3t" not in text


def test_each_step_starts_and_ends_once_with_its_counts_and_checks(till, collector):
    till.sell(D1, "a", "b,tea,N/A")
    till.run()

    runs = {}
    for event in collector.events:
        runs.setdefault(event["run"]["runId"], []).append(event["eventType"])
    assert {tuple(states) for states in runs.values()} == {("START", "COMPLETE")}
    (gate,), (published,) = collector.of("raw_sales"), collector.of("sales")
    assertions = gate["inputs"][0]["inputFacets"]["dataQualityAssertions"]["assertions"]
    assert [each["assertion"] for each in assertions if not each["success"]] == ["validity"]
    assert gate["run"]["facets"]["nominalTime"]["nominalStartTime"] == f"{D1}T00:00:00+00:00"
    assert [dataset["name"] for dataset in published["inputs"]] == [dataset["name"] for dataset in gate["outputs"]]
    assert published["outputs"][0]["outputFacets"]["outputStatistics"]["rowCount"] == 1
    assert [field["name"] for field in published["outputs"][0]["facets"]["schema"]["fields"]] == [
        *till.table("sales").columns
    ]
    assert len(collector.of("clerk.sales")) == len(collector.of("catalog")) == 1


def test_a_rejected_delivery_fails_its_table_in_a_backfill_too(till, collector):
    till.terms(on_violation="reject")
    till.sell(D2, "a,tea,N/A")
    till.settle()
    (failed,) = [
        event
        for event in collector.of("sales", "FAIL")
        if D2 in str(event["run"]["facets"]["nominalTime"]["nominalStartTime"])
    ]
    assert "rejected" in failed["run"]["facets"]["errorMessage"]["message"]


def test_a_models_checks_are_reported_whether_they_pass_or_fail(till, collector):
    till.model("sold", "select item from sales", primary_key=["item"])
    till.sell(D1, "a")
    till.settle()
    till.sell(D2, "b")
    with pytest.raises(KioskoError, match="fails its checks"):
        till.settle()
    ends = [collector.of("sold", state)[-1] for state in ("COMPLETE", "FAIL")]
    assert [event["run"]["facets"]["test"]["tests"][0]["status"] for event in ends] == ["pass", "fail"]


def test_a_merged_table_and_its_history_are_reported(till, collector, caplog):
    till.terms(key=False, primary_key=["id"], write_mode="merge", history=True)
    till.sell(D1, "a")
    till.sell(D2, "a,bun,1")
    till.settle()
    outputs = [collector.of(job)[-1]["outputs"][0] for job in ("sales", "sales_history")]
    assert [output["outputFacets"]["outputStatistics"]["rowCount"] for output in outputs] == [1, 2]
    assert "were not sent" not in caplog.text


def test_column_lineage_marks_masks_and_filters_and_hides_a_models_literals(shop, collector):
    shop.model("doubled", "select id * 2 as twice from people where contact <> 'ann-secret'")
    open_crm(shop)
    shop.deliver("people.csv", "id,store,contact\n4,A,cy-secret\n")
    shop.run()

    def lineage(job):
        return collector.of(job)[-1]["outputs"][0]["facets"]["columnLineage"]

    masked = {
        name: field["inputFields"][0]["transformations"][0]["masking"]
        for name, field in lineage("analyst.people")["fields"].items()
    }
    assert masked == {"id": False, "store": False, "contact": True}
    assert [each["field"] for each in lineage("manager.people")["dataset"]] == ["store"]
    assert [each["field"] for each in lineage("doubled")["fields"]["twice"]["inputFields"]] == ["id"]
    assert [each["field"] for each in lineage("doubled")["dataset"]] == ["contact"]
    assert "-secret" not in json.dumps(collector.events)


@pytest.mark.parametrize("trouble", ["closed", 302, 401, 503, "misconfigured", "composite", "no such file"])
def test_a_collector_in_trouble_fails_no_run_and_is_mentioned_once(till, collector, caplog, trouble):
    if trouble == "closed":
        os.environ["OPENLINEAGE_URL"] = f"http://user:s3cr3t@{HOST}:{free_port()}"
    elif trouble == "composite":
        collector.status, os.environ["OPENLINEAGE__TRANSPORT__TYPE"] = 401, "composite"
        os.environ["OPENLINEAGE_URL"] = f"http://user:s3cr3t@{HOST}:{collector.server_port}"
    elif trouble == "no such file":
        os.environ["OPENLINEAGE_CONFIG"] = os.environ.pop("OPENLINEAGE_URL")
    elif trouble == "misconfigured":
        os.environ["OPENLINEAGE__TRANSPORT__TYPE"] = "pigeon"
    else:
        collector.status = trouble
    till.sell(D1, "a")
    till.sell(D3, "b")
    till.settle()
    assert till.ids() == ["a", "b"]
    warnings = [record.getMessage() for record in caplog.records if record.name == "kiosko"]
    assert len(warnings) == (2 if trouble == "composite" else 1)  # That one both logs and raises.
    assert "were not sent" in warnings[0] and "s3cr3t" not in caplog.text


@pytest.mark.slow
def test_a_configuration_file_is_honoured_and_without_one_nothing_is_imported(till, tmp_path):
    till.sell(D1, "a")
    script = "import sys, kiosko_platform_tests.shop as s; s.Shop('.').settle(); print('openlineage' in sys.modules)"
    options = {"cwd": till.root, "env": os.environ | {"HOME": str(tmp_path)}, "text": True}
    assert subprocess.check_output([sys.executable, "-c", script], **options) == "False\n"

    (till.root / "openlineage.yml").write_text("transport: {type: file, log_file_path: events.jsonl, append: true}")
    till.sell(D2, "b")
    assert subprocess.check_output([sys.executable, "-c", script], **options) == "True\n"
    assert '"shop.raw_sales"' in (till.root / "events.jsonl").read_text()


def test_a_sqlite_source_is_named_by_its_absolute_path_as_any_file_is(shop, monkeypatch):
    monkeypatch.setenv("SHOP_DB", "sqlite:///till.db")
    declare(shop, {"database": {"url_env": "SHOP_DB", "table": "sales"}}, {"name": "id", "type": "integer"})
    [source] = describe_step(shop.workspace, raw_name("sales"), None).inputs
    assert (source.namespace, source.name) == ("file", f"{shop.workspace.project.root}/till.db/sales")


def test_a_source_table_is_only_named_and_lineage_uses_its_own_column_names(shop, monkeypatch):
    monkeypatch.setenv("SHOP_DB", "sqlite:///till.db")
    with closing(sqlite3.connect(shop.root / "till.db")) as database:
        database.executescript("create table sales (sale_no int, note text); insert into sales values (1, 'a')")
    columns = {"name": "id", "type": "integer", "aliases": ["sale_no"]}, {"name": "n", "type": "date", "optional": True}
    declare(shop, {"database": {"url_env": "SHOP_DB", "table": "sales"}}, *columns)
    shop.settle()
    event = run_event(shop.workspace, raw_name("sales"), None, str(uuid4()), "COMPLETE", None)
    lineage = event.outputs[0].facets["columnLineage"].fields
    assert {name: [each.field for each in found.inputFields] for name, found in lineage.items()} == {"id": ["sale_no"]}
    assert event.inputs[0].facets == {}


def test_the_console_transport_prints_the_events(till, collector, capsys):
    os.environ["OPENLINEAGE__TRANSPORT__TYPE"] = "console"
    till.sell(D1, "a")
    till.settle()
    assert '"shop.raw_sales"' in capsys.readouterr().err


@pytest.mark.parametrize("password", ["s3cr3t", "s3cr3t;1"])
def test_the_repository_is_named_without_its_login(till, collector, password):
    for words in (["init", "-q"], ["remote", "add", "origin", f"https://ci:{password}@git.example.org/shop.git"]):
        subprocess.run(["git", *words], cwd=till.root, check=True)
    os.environ["OPENLINEAGE__FACETS__SOURCE_CODE_LOCATION__DISABLED"] = "false"
    till.sell(D1, "a")
    till.settle()
    sent = json.dumps(collector.events)
    assert "https://git.example.org/shop.git" in sent and "s3cr3t" not in sent


def test_a_process_that_ends_after_one_step_still_sends_in_the_background_to_a_named_host(till, collector):
    script = """
from kiosko_platform.pipeline.opening import open_workspace
from kiosko_platform.reports.openlineage import reported_step
with reported_step(open_workspace("."), "items", None): pass
"""
    url = os.environ.pop("OPENLINEAGE_URL").replace(HOST, "localhost")
    transport = {"OPENLINEAGE__TRANSPORT__TYPE": "async_http", "OPENLINEAGE__TRANSPORT__URL": url}
    subprocess.run([sys.executable, "-c", script], cwd=till.root, env=os.environ | transport, check=True)
    assert [event["eventType"] for event in collector.events] == ["START", "COMPLETE"]


def test_a_collector_that_is_down_costs_another_no_event(till, collector):
    urls = [f"http://{HOST}:{free_port()}", os.environ.pop("OPENLINEAGE_URL")]
    os.environ["OPENLINEAGE__TRANSPORT__TYPE"] = "composite"
    os.environ["OPENLINEAGE__TRANSPORT__TRANSPORTS"] = json.dumps([{"type": "http", "url": url} for url in urls])
    till.sell(D1, "a")
    till.settle()
    for job in ("raw_items", "items", "raw_sales", "sales", "sales_quarantine"):
        assert (len(collector.of(job, "START")), len(collector.of(job))) == (1, 1)


def test_a_panic_is_a_failure_and_an_interrupt_is_not(till, collector):
    for error in (pl.exceptions.PanicException, KeyboardInterrupt):
        with pytest.raises(error), openlineage.reported_step(till.workspace, "items", None):
            raise error
    assert [event["eventType"] for event in collector.events] == ["START", "FAIL", "START", "ABORT"]


def test_a_failure_names_no_row(till, collector):
    till.terms(on_violation="reject")
    till.sell(D1, "ticket-77,tea,N/A")
    assert "ticket-77" in till.settle().verdict["validity"].detail
    (failed,) = collector.of("sales", "FAIL")
    assert failed["run"]["facets"]["errorMessage"]["message"] == f"The delivery of sales for {D1} is rejected"
    assert "ticket-77" not in json.dumps(collector.events)
