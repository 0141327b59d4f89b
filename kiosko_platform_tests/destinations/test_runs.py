"""Destinations in real runs: the assets, deletions, and a server that is down or dies."""

import json
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager

import dagster as dg
import pytest
import yaml

from kiosko_platform import build_definitions
from kiosko_platform.destinations import session
from kiosko_platform.pipeline.steps import send
from kiosko_platform_tests.servers.processes import wait_for
from kiosko_platform_tests.till import D1, D2, D3

pytestmark = pytest.mark.server
FORGET_BOB = ("forget", "visits", "email=bob@example.org", "--reason", "Asked", "--apply")


@contextmanager
def down(server):
    server.stop()
    try:
        yield
    finally:
        server.start()


def many(count, tag):
    return [f"{n},{tag}{n}@example.org" for n in range(count)]


def test_a_run_materializes_each_table_with_its_lineage_and_the_next_does_nothing(bi):
    bi.run()
    assert bi.values("select id from analyst.visits", "ana") == [1, 2, 3]
    assert bi.values("select table_name from analyst.kiosko_status where is_current", "ana") == ["people", "visits"]

    key = dg.AssetKey(["bi", "analyst", "visits"])
    spec = build_definitions(bi.root, pictures=False).resolve_assets_def(key).get_asset_spec()
    assert {dep.asset_key.to_user_string() for dep in spec.deps} == {"analyst/visits", "bi/analyst"}
    assert spec.metadata["dagster/column_lineage"].deps_by_column["email"][0].asset_key.path == ["analyst", "visits"]
    with dg.DagsterInstance.from_config(str(bi.data / "dagster")) as instance:
        made = instance.get_latest_materialization_event(key).asset_materialization
        assert (made.metadata["rows sent"].value, made.metadata["days sent"].value) == (3, 2)
        runs = instance.get_runs_count()
        bi.run()
        assert instance.get_runs_count() == runs


def test_the_daily_job_sends_its_day(bi):
    build_definitions(bi.root, pictures=False).resolve_job_def("daily").execute_in_process(partition_key=D2)
    assert bi.values("select id from finance.visits") == [3]
    assert bi.is_current()


def test_the_sensor_asks_for_a_table_that_the_database_lacks_once(bi):
    bi.run()
    defs = build_definitions(bi.root, pictures=False)
    with dg.instance_for_test() as instance:

        def tick(cursor=None):
            context = dg.build_sensor_context(instance, cursor, definitions=defs)
            return defs.resolve_sensor_def("arrivals").evaluate_tick(context)

        assert not tick().run_requests
        bi.sql("drop table finance.people")
        (request,) = (first := tick()).run_requests
        assert [key.to_user_string() for key in request.asset_selection] == ["bi/finance", "bi/finance/people"]
        assert not tick(first.cursor).run_requests


def test_a_reader_in_a_loop_sees_only_the_old_rows_or_the_new(bi):
    bi.visit(D2, *many(20_000, "a"))
    bi.send()
    bi.visit(D1, *many(30_000, "b"))
    bi.visit(D2, *many(40_000, "c"))
    seen, done = set(), threading.Event()

    def read():
        with closing(bi.server.connect(bi.database, "ana")) as connection, connection.cursor() as cursor:
            while not done.wait(0.002):
                cursor.execute("select count(*) from analyst.visits")
                seen.add(cursor.fetchone()[0])

    with ThreadPoolExecutor(1) as thread:
        reading = thread.submit(read)
        try:
            bi.run()
        finally:
            done.set()
        reading.result()
    assert seen == {20_002, 70_000}


def test_a_rejected_delivery_shows_in_the_status(bi):
    bi.visits(on_violation="reject")
    bi.visit(D3, "N/A,ann@example.org")
    bi.run(status=1)
    assert bi.status() == {"visits": f"failed checks in visits {D3}"}


def test_an_erasure_leaves_the_rows_and_the_statistics(bi):
    bi.visit(D1, "1,bob@example.org", "2,bob@example.org")
    bi.send()
    sampled = "select most_common_vals::text from pg_stats where tablename = 'visits' and attname = 'email'"
    bi.sql("analyze")
    assert bi.values(sampled, "fin") == ["{bob@example.org}"]

    printed = bi.kiosko(*FORGET_BOB).stdout
    assert "bi/finance/visits" in printed and "Erased, and checked to be gone" in printed

    assert bi.values("select id from finance.visits union select id from analyst.visits") == []
    assert bi.values(sampled, "fin") == [None]


def test_an_erasure_is_not_done_while_a_lock_keeps_the_person_in_the_statistics(bi, monkeypatch):
    monkeypatch.setattr(session, "LOCK_TIMEOUT", "200ms")
    bi.visit(D1, "1,ann@example.org", "2,bob@example.org")
    bi.send()
    bi.sql("analyze")
    sampled = "select most_common_vals::text from pg_stats where tablename = 'visits' and attname = 'email'"
    with closing(bi.server.connect(bi.database)) as connection, connection.cursor() as vacuum:
        vacuum.execute("begin; lock finance.visits in share update exclusive mode")
        assert "checked to be gone" not in bi.kiosko(*FORGET_BOB, status=None).stdout
        assert bi.values(sampled, "fin") == []
    assert bi.send() == ""
    assert (bi.values(sampled, "fin"), bi.values("select id from finance.visits", "fin")) == ([None], [1])


def test_an_erasure_names_a_materialized_view_that_still_has_the_person(bi):
    bi.send()
    bi.sql("create view seen as table finance.visits; create materialized view kept as table seen")
    bi.sql("create materialized view unrelated as table finance.people")
    printed = bi.kiosko(*FORGET_BOB, status=1).stdout
    assert "Not erased from the materialized view public.kept in bi" in printed and "unrelated" not in printed
    assert bi.values("select email from seen") == ["ann@example.org"]


def test_an_erasure_names_a_materialized_view_of_a_table_that_is_no_longer_sent(bi):
    bi.send()
    bi.sql("create materialized view kept as table finance.visits")
    policy = yaml.safe_load((bi.root / "contracts/policy.yaml").read_text())
    bi.model("stays", "from visits")
    policy["roles"]["finance"]["tables"] = {"stays": "all", "people": "all"}
    bi.declare("policy", **policy)
    bi.run()
    printed = bi.kiosko("forget", "people", "email=bob@example.org", "--reason=Asked", "--apply", status=1).stdout
    assert "Not erased from the materialized view public.kept in bi" in printed


def test_a_run_with_nothing_to_send_takes_back_what_someone_else_has_granted(bi):
    bi.run()
    bi.sql("grant usage on schema finance to public; grant select on finance.visits to public")
    assert bi.values("select count(*) from finance.visits", "ana") == [3]
    bi.run()
    assert bi.values("select has_schema_privilege('finance', 'usage')", "ana") == [False]


def test_an_erasure_is_not_done_while_the_destination_is_down(bi):
    bi.send()
    with down(bi.server):
        printed = bi.kiosko(*FORGET_BOB, status=1).stdout
        assert "Not erased from the destination bi/finance" in printed and "checked to be gone" not in printed
        assert "drop any materialized view" in printed
        assert bi.files_holding("bob@example.org", "serving/finance/visits") == []
        bi.kiosko(*FORGET_BOB, status=1)
        bi.run(status=1)
    assert bi.files_holding('"verify_erasure"', "audit") and not bi.files_holding('"forget"', "audit")

    bi.run()
    assert bi.values("select email from finance.visits") == ["ann@example.org"]
    assert bi.files_holding('"forget"', "audit") and bi.send() == ""


def test_an_erasure_arrives_though_the_table_cannot_be_sent(bi):
    bi.send()
    bi.sql("alter table finance.visits add check (id < 0) not valid")
    bi.kiosko(*FORGET_BOB)
    assert bi.values("select email from finance.visits") == []
    assert list(bi.status("finance")) == ["visits"]


def test_a_merged_table_and_its_history_are_sent_and_erased(bi):
    bi.visits(primary_key=["id"], write_mode="merge", history=True)
    bi.visit(D3, "1,cy@example.org", "2,bob@example.org")
    bi.policy(analyst={"visits": "all", "visits_history": "all"})
    assert bi.send() == ""
    assert bi.values("select id from analyst.visits") == [1, 2, 3]
    assert bi.values("select id from analyst.visits_history where valid_to is not null")[0] == 1

    bi.kiosko(*FORGET_BOB)
    assert bi.values("select id from analyst.visits_history") == [1, 1]


def test_a_dataset_that_was_renamed_and_then_retired_leaves_no_table(bi):
    def grant(table):
        destinations = {"bi": {"url_env": "BI_DB", "roles": ["analyst"]}}
        bi.declare("policy", roles={"analyst": {"tables": {table: "all"}}}, destinations=destinations)

    bi.send()
    bi.edit("contracts/people.yaml", "dataset: people", "dataset: members")
    grant("members")
    assert bi.send() == ""
    assert bi.tables("analyst") == ["members"]

    (bi.root / "contracts/people.yaml").unlink()
    grant("visits")
    bi.kiosko("source", "retire", "members", "--reason", "Unused", "--apply")
    assert bi.tables("analyst") == []


def test_retention_and_withdrawal_arrive(bi):
    bi.visits(retention={"days": 36_500})
    bi.visit(D3, "4,ann@example.org")
    bi.send()
    expire = ("retention", "--as-of", "2126-02-07T12:00", "--apply")
    with down(bi.server):
        assert "isn't finished in the destination bi/analyst" in bi.kiosko(*expire, status=2).stderr
    bi.kiosko(*expire)
    assert bi.values("select id from analyst.visits") == [3, 4]

    bi.kiosko("withdraw", "visits", f"visits_{D3}.csv", "--reason", "A test", "--apply")
    assert bi.values("select id from analyst.visits") == [3]


def test_a_refused_login_is_an_incident_without_the_password_and_the_folders_are_served(bi, monkeypatch):
    with monkeypatch.context() as wrong:
        wrong.setenv("BI_DB", bi.server.url(bi.database, "loader", "wr0ng-pass"))
        printed = bi.kiosko("run", status=1).output
    assert "password authentication failed" in printed and "wr0ng" not in printed
    assert bi.files_holding("wr0ng-pass") == []
    assert len(bi.query("analyst", "from visits")) == 3
    alerts = [json.loads(line) for line in (bi.data / "alerts/alerts.jsonl").read_text().splitlines()]
    assert sorted(alert["incident"]["dataset"] for alert in alerts) == ["bi/analyst", "bi/finance"]
    assert bi.send() == ""


def test_a_removed_destination_that_cannot_be_reached_says_how_to_let_go_of_it(bi, monkeypatch):
    bi.policy(sent=["analyst"])
    bi.send()
    bi.policy(sent=[])
    monkeypatch.delenv("BI_DB")
    assert "delete data/records/destinations/BI_DB.analyst.json" in bi.kiosko("run", status=1).output
    (bi.data / "records/destinations/BI_DB.analyst.json").unlink()
    assert bi.send() == ""


def stall_next_load(bi):
    """Make the server sleep in the middle of a COPY. Returns a function that waits until it does."""
    bi.send()
    bi.sql(
        """create function stall() returns trigger language plpgsql as 'begin perform pg_sleep(60); return new; end';
           create trigger stall before insert on analyst.visits for each row when (new.id = 5000)
           execute function stall()"""
    )
    bi.visit(D2, *many(50_000, "a"))
    return lambda: wait_for(lambda: bi.sql("select 1 from pg_stat_activity where wait_event = 'PgSleep'"), 60)


def test_a_server_that_dies_in_the_middle_keeps_the_old_rows_and_the_next_run_finishes(bi):
    stalled = stall_next_load(bi)
    with ThreadPoolExecutor(1) as thread:
        sending = thread.submit(bi.send)
        stalled()
        with down(bi.server):
            assert "bi/analyst/visits was not sent" in sending.result()
    assert "already closed" not in sending.result()
    assert bi.values("select id from analyst.visits") == [1, 2, 3]

    bi.sql("drop function stall cascade")
    assert bi.send() == ""
    assert bi.values("select count(*) from analyst.visits") == [50_002]


def test_a_session_that_is_ended_during_a_load_prints_no_row(bi):
    bi.send()
    bi.sql("create index on finance.visits (email); create index on finance.visits (id)")
    bi.visit(D2, *many(200_000, "secret"))
    loading = "select pg_terminate_backend(pid) from pg_stat_progress_copy where tuples_processed > 5000"
    command = [sys.executable, "-m", "kiosko_platform", "run"]
    with subprocess.Popen(command, cwd=bi.root, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as run:
        wait_for(lambda: bi.sql(f"{loading} and relid = 'finance.visits'::regclass"), 60)
        printed = run.communicate()[0]
    assert "was not sent" in printed and "secret" not in printed and "Traceback" not in printed


def test_a_server_that_stops_answering_is_given_up(bi):
    stall_next_load(bi)
    bi.policy(sent=["analyst"])
    bi.edit("contracts/policy.yaml", "url_env: BI_DB", "url_env: BI_DB\n    timeout_seconds: 1")
    assert "did not answer within 1 s" in bi.send()
    bi.sql("select pg_terminate_backend(pid) from pg_stat_activity where wait_event = 'PgSleep'")


def test_a_load_that_is_given_up_leaves_no_value_that_is_now_masked(bi):
    bi.send()
    bi.sql(
        """create function stall() returns trigger language plpgsql as 'begin perform pg_sleep(60); return new; end';
           create trigger stall before insert on analyst.people for each row when (new.id = 1)
           execute function stall()"""
    )
    bi.edit("contracts/policy.yaml", "url_env: BI_DB", "url_env: BI_DB\n    timeout_seconds: 2")
    bi.people(pii=True)
    assert "did not answer within 2 s" in bi.send()
    assert bi.values("select age from analyst.people") == []


def test_a_new_column_gives_way_to_a_long_query(bi, monkeypatch):
    monkeypatch.setattr(session, "LOCK_TIMEOUT", "200ms")
    bi.send()
    bi.people({"name": "score", "type": "integer", "optional": True})
    with closing(bi.server.connect(bi.database, "ana")) as connection, connection.cursor() as reader:
        reader.execute("begin; select from analyst.people")
        assert "held a lock" in bi.send()
        assert bi.values("select id from analyst.people", "ana") == [1, 2]
    assert bi.send() == ""


def test_a_file_that_someone_changed_in_the_roles_folder_is_not_sent(bi):
    bi.send()
    bi.sql("drop table analyst.people")
    raw = (bi.data / "serving/finance/people/all.parquet").read_bytes()
    (bi.data / "serving/analyst/people/all.parquet").write_bytes(raw)
    with pytest.raises(Exception, match="is out of date or was changed"):
        send(bi.workspace, "bi/analyst/people")
    assert bi.tables("analyst") == ["visits"]


def test_an_erasure_is_not_done_while_an_index_keeps_the_table_from_being_analyzed(bi):
    bi.visit(D1, "1,ann@example.org", "2,bob@example.org")
    bi.visit(D3, "4,eva@example.org")
    bi.send()
    bi.sql("create function public.inner_one(text) returns text language sql immutable as 'select $1'")
    bi.sql("create function public.outer_one(text) returns text language sql immutable as 'select inner_one($1)'")
    bi.sql("create index on finance.visits (public.outer_one(email)); analyze")
    printed = bi.kiosko("forget", "visits", "id=4", "--reason", "asked", "--apply", status=None).output
    assert "checked to be gone" not in printed and "inner_one" in printed
    assert bi.values("select attname from pg_stats where tablename = 'visits'", "fin") == []
