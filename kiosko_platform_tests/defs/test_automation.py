"""The schedule and the sensors, evaluated on a real instance, with the runs that they ask for."""

import json
import signal
import subprocess
import sys
from datetime import UTC, datetime, timedelta

import dagster as dg
import pytest

from kiosko_platform import build_definitions
from kiosko_platform.defs.instance import open_instance
from kiosko_platform.defs.runs import liveness
from kiosko_platform.pipeline.planner import reports_are_stale
from kiosko_platform_tests.inbox import open_inbox
from kiosko_platform_tests.till import D1, D2, rest

QUIET = {"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}}


class Daemon:
    def __init__(self, till, instance):
        self.till, self.instance, self.cursors = till, instance, {}
        self.load()

    def load(self):
        self.definitions = build_definitions(self.till.root, pictures=False)

    def tick(self, name="arrivals"):
        cursor = self.cursors.get(name)
        context = dg.build_sensor_context(self.instance, cursor, definitions=self.definitions)
        result = self.definitions.resolve_sensor_def(name).evaluate_tick(context)
        self.cursors[name] = result.cursor
        return result.run_requests

    def execute(self, request):
        return self.definitions.resolve_job_def(request.job_name or "daily").execute_in_process(
            QUIET,
            self.instance,
            partition_key=request.partition_key,
            asset_selection=request.asset_selection,
            tags=request.tags,
            raise_on_error=False,
        )

    def work(self):
        """Tick until nothing is asked for. Returns the days that ran."""
        days = []
        for _ in range(8):
            if not (requests := self.tick()):
                return [day for day in days if day]
            for request in requests:
                self.execute(request)
                days.append(request.partition_key)
        raise AssertionError(f"The sensor never rests: {days}")

    def morning(self, time):
        context = dg.build_schedule_context(self.instance, time, repository_def=self.definitions.get_repository_def())
        (request,) = self.definitions.resolve_schedule_def("every_morning").evaluate_tick(context).run_requests
        return request


@pytest.fixture
def daemon(till):
    with open_instance(till.workspace) as instance:
        yield Daemon(till, instance)


def test_the_sensor_runs_whole_files_once_and_releases_orphans(till, daemon):
    till.sell(D1, "a", "b,pie,1")
    (unfinished := till.sell(D2, "c")).touch()
    assert daemon.work() == [D1]
    rest(unfinished)
    assert [request.partition_key for request in daemon.tick()] == [D2]
    till.settle()
    till.items(tea=2, pie=1)
    assert daemon.work() == [D1]
    assert [row["id"] for row in till.query("clerk", "from sales order by id")] == ["a", "b", "c"]
    assert not reports_are_stale(till.workspace)


@pytest.mark.slow
def test_the_sensor_leaves_failed_work_alone_until_something_changes(till, daemon):
    till.model("numbers", "select item::integer as n from items")
    daemon.load()
    daemon.work()
    assert till.incidents() == [("failed run", "None")]
    till.items(**{"1": 1})
    assert [request.job_name for request in daemon.tick()] == ["refresh"]


def test_the_sensor_skips_a_day_that_its_definitions_lack_and_runs_the_rest(till, daemon):
    till.settle()
    till.terms(source={"start": "2026-03-01"})
    till.sell("2026-03-01", "early")
    till.sell(D1, "a")
    assert daemon.work() == [D1]


def test_the_sensors_wait_and_alert_while_a_contract_is_broken(till, daemon):
    till.model("typo", "select prise from sales")
    assert not daemon.tick()
    assert not daemon.tick("alerts")
    assert till.alerts() == [("opened", "broken project", None)]


def test_the_schedule_runs_yesterday_of_the_project_s_zone_even_on_a_fresh_project(till, daemon):
    till.declare("policy", roles={"clerk": {"tables": {"sales": "all"}}}, schedule={"timezone": "Pacific/Auckland"})
    till.sell(D1, "a")
    daemon.load()
    schedule = daemon.definitions.resolve_schedule_def("every_morning")
    assert (schedule.cron_schedule, schedule.execution_timezone) == ("0 9 * * *", "Pacific/Auckland")
    assert schedule.default_status == dg.DefaultScheduleStatus.RUNNING
    result = daemon.execute(daemon.morning(datetime(2026, 3, 2, 20, tzinfo=UTC)))
    assert result.success
    checks = [check for check in result.get_asset_check_evaluations() if check.asset_key == dg.AssetKey("raw_sales")]
    assert [(check.partition, check.passed) for check in checks] == [(D1, True)] * 7
    assert all({type(value.value) for value in check.metadata.values()} & {int, float} for check in checks)
    assert till.query("clerk", "select id from sales") == [{"id": "a"}]
    assert (till.data / "catalog.yaml").exists()


@pytest.mark.slow
def test_a_late_file_clears_the_morning_s_missing_delivery(till, daemon, monkeypatch):
    with open_inbox() as inbox:
        monkeypatch.setenv("KIOSKO_ALERT_URLS", inbox.url)
        daemon.tick("alerts")
        assert not daemon.execute(daemon.morning(datetime(2026, 3, 3, 9, tzinfo=UTC))).success
        assert (till.data / "catalog.yaml").exists()
        daemon.tick("alerts")
        till.sell(D1, "a", at=f"{D2}T11:00:00")
        assert daemon.work() == [D1]
    assert inbox.titles == [f"missing delivery in sales {D1}", f"Cleared: missing delivery in sales {D1}"]


def killed_run(till, daemon, request):
    """A run of the request whose process is killed in its first step, under the project's own executor."""
    tags = request.tags | {"dagster/partition": request.partition_key}
    names = [key.to_user_string() for key in request.asset_selection]
    arguments = [sys.executable, "-c", KILLED, till.root, json.dumps([tags, names])]
    assert subprocess.run(arguments, stderr=subprocess.DEVNULL).returncode == -signal.SIGKILL
    return daemon.instance.get_runs(limit=1)[0]


KILLED = """
import json, os, sys
import dagster as dg
from kiosko_platform.defs.assets import tables
from kiosko_platform.defs.runs import liveness
from kiosko_platform.defs.instance import open_instance
from kiosko_platform.pipeline.opening import open_workspace

tables.execute = lambda *_: os.kill(os.getpid(), 9)
tags, names = json.loads(sys.argv[2])
job = dg.build_reconstructable_job("kiosko_platform.defs.runs.running", "job_named", (sys.argv[1], "daily"))
dg.execute_job(job, open_instance(open_workspace(sys.argv[1])), tags=tags, asset_selection=[*map(dg.AssetKey, names)])
"""


@pytest.mark.slow
def test_a_killed_run_is_noticed_at_the_next_tick_and_its_work_goes_on(till, daemon):
    daemon.work()
    daemon.tick("alerts")
    till.sell(D1, "a")
    [request] = daemon.tick()
    run = killed_run(till, daemon, request)
    assert (run.status, daemon.tick()) == (dg.DagsterRunStatus.STARTED, [])
    daemon.tick("alerts")
    assert daemon.instance.get_run_by_id(run.run_id).is_failure
    assert till.query("clerk", "select is_current from kiosko_status") == [{"is_current": False}]
    assert daemon.work() == [D1]
    assert till.alerts() == [("opened", "failed run", D1), ("cleared", "failed run", D1)]


@pytest.mark.slow
def test_work_that_kills_each_of_its_runs_is_tried_four_times_and_alerts_once(till, daemon):
    daemon.work()
    daemon.tick("alerts")
    till.sell(D1, "a")
    job, tries = daemon.definitions.resolve_job_def("daily"), 0
    while tries < 9 and [request for request in daemon.tick() if request.partition_key]:
        daemon.instance.report_run_failed(daemon.instance.create_run_for_job(job, tags={"dagster/partition": D1}))
        daemon.tick("alerts")
        tries += 1
    assert (tries, till.alerts()) == (4, [("opened", "failed run", D1)])


def test_a_run_that_never_started_is_dead_and_a_re_executed_one_is_not(till, daemon, monkeypatch):
    job, create = daemon.definitions.resolve_job_def("daily"), daemon.instance.create_run_for_job
    starting = create(job, status=dg.DagsterRunStatus.STARTING)
    inherited = {"tags": {"kiosko/command": "command-gone"}, "root_run_id": starting.run_id}
    again = create(job, status=dg.DagsterRunStatus.STARTED, parent_run_id=starting.run_id, **inherited)
    for grace, is_dead in [(timedelta(minutes=1), False), (timedelta(0), True)]:
        monkeypatch.setattr(liveness, "_START_OR_END", grace)
        daemon.tick("alerts")
        assert [daemon.instance.get_run_by_id(run.run_id).is_failure for run in (starting, again)] == [is_dead, False]


@pytest.mark.slow
def test_a_missing_day_is_one_failure_and_the_other_days_are_served(till, daemon):
    till.model("takings", "select * from sales", daily=True)
    till.sell(D1, "a")
    daemon.load()
    assert daemon.execute(dg.RunRequest(partition_key=D1)).success
    result = daemon.execute(dg.RunRequest(partition_key=D2))
    [failure] = result.get_step_failure_events()
    assert f"The delivery of sales for {D2} is missing" in failure.step_failure_data.user_failure_data.description
    made = {event.asset_key.to_user_string() for event in result.get_asset_materialization_events()}
    assert {"clerk/sales", "catalog_page"} <= made
    for name in ("raw_sales", "sales", "sales_quarantine", "takings"):
        assert day_states(daemon, name, D1, D2) == ["MATERIALIZED", "FAILED"], name
    till.sell(D2, "b")
    daemon.work()
    assert day_states(daemon, "raw_sales", D2) == day_states(daemon, "takings", D2) == ["MATERIALIZED"]
    latest = daemon.instance.get_latest_materialization_event(dg.AssetKey("sales")).asset_materialization
    assert [latest.metadata[f"dagster/{count}"].value for count in ("row_count", "partition_row_count")] == [2, 1]


def day_states(daemon, asset, *days):
    partitions = daemon.definitions.resolve_assets_def(asset).partitions_def
    states = daemon.instance.get_status_by_partition(dg.AssetKey(asset), days, partitions)
    return [states[day] and states[day].value for day in days]


def test_a_long_backfill_shows_its_unreadable_day_as_failed(till, daemon):
    days = [f"2026-03-{n:02}" for n in range(2, 18)]
    for day in days:
        till.sell(day, day, header="what,is,this" if day == D2 else "id,item,price,at")
    till.run(status=1)
    for name in ("raw_sales", "sales"):
        assert day_states(daemon, name, *days[:3]) == ["MATERIALIZED", "FAILED", "MATERIALIZED"]
    assert till.alerts() == [("opened", "failed checks", D2)]


def test_the_alerts_sensor_keeps_the_status_asset_up_to_date(till, daemon):
    def shown():
        daemon.tick("alerts")
        records = daemon.instance.fetch_materializations(dg.AssetKey("kiosko_status"), 9).records
        return len(records), records[0].asset_materialization.metadata["ignored files"].value

    assert shown() == shown() == (1, "None")
    till.deliver("sale.csv", "")
    assert shown() == (2, "| file | why |\n| --- | --- |\n| sale.csv | no contract's source.files fits it |")


def test_no_asset_alone_publishes_a_rejected_day(till, daemon):
    till.terms(on_violation="reject")
    till.model("takings", "select * from sales", daily=True)
    till.sell(D1, "old")
    till.settle()
    till.sell(D1, "sound-but-rejected", "b,pie,1")
    till.sell(D2, "sound-but-rejected-too", "d,pie,1")
    till.settle()
    daemon.load()
    for spec in daemon.definitions.resolve_all_asset_specs():
        if "sales" in spec.key.to_user_string() or spec.key.path[0] in ("takings", "access_policy"):
            for day in (D1, D2) if spec.partitions_def else (None,):
                job = "daily" if day else "refresh"
                result = daemon.execute(dg.RunRequest(job_name=job, partition_key=day, asset_selection=[spec.key]))
                assert result.success == (spec.key != dg.AssetKey("sales"))
    assert till.ids("takings") == ["old"]
    assert till.files_holding("sound-but-rejected", "warehouse/tables", "serving") == []


FRAGILE = """
from pathlib import Path
import dagster as dg

@dg.asset
def retention_cohorts() -> None:
    assert Path(__file__).with_name("mended").exists()

@dg.asset(partitions_def=dg.DailyPartitionsDefinition("2020-01-01"))
def make_features() -> None:
    assert Path(__file__).with_name("mended").exists()
"""


def test_a_python_asset_s_failure_is_an_incident_until_it_succeeds_or_is_removed(till, daemon):
    def after_running(*names):
        daemon.execute(dg.RunRequest(partition_key=D1, asset_selection=[dg.AssetKey(name) for name in names]))
        daemon.tick("alerts")
        return till.incidents()

    till.sell(D1, "a")
    till.settle()
    (till.root / "extensions.py").write_text(FRAGILE)
    daemon.load()
    daemon.tick("alerts")
    both = [("failed run", D1), ("failed run", "None")]
    assert after_running("retention_cohorts", "make_features") == both
    assert after_running("raw_sales") == both
    (till.root / "mended").touch()
    assert after_running("make_features") == [("failed run", "None")]
    (till.root / "extensions.py").unlink()
    daemon.load()
    assert after_running("raw_sales") == []


@pytest.mark.slow
def test_the_sensor_and_the_daily_job_merge_each_day_and_the_table_says_what_changed(shop):
    columns = [{"name": name, "type": "integer"} for name in ("id", "n")]
    shop.contract("o", columns, "o_{date}.csv", {"start": D1, "end": D2}, primary_key=["id"], write_mode="merge")
    with open_instance(shop.workspace) as instance:
        daemon = Daemon(shop, instance)
        rest(shop.deliver(f"o_{D1}.csv", "id,n\n1,1\n"))
        assert daemon.work() == [D1]
        assert shop.table("o").rows() == [(1, 1)]
        rest(shop.deliver(f"o_{D2}.csv", "id,n\n1,2\n2,2\n"))
        assert daemon.execute(dg.RunRequest(partition_key=D2)).success
        assert shop.table("o").rows() == [(1, 2), (2, 2)]
        metadata = instance.get_latest_materialization_event(dg.AssetKey("o")).asset_materialization.metadata
        assert [metadata[name].value for name in ("inserted", "updated", "deleted")] == [1, 1, 0]
