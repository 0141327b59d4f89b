"""The UI and the catalog page, for a usual project and one with ten times its tables and days."""

import json
import shutil
import time
from datetime import date, timedelta
from functools import partial
from statistics import median

from kiosko_platform_tests.benchmarks.measuring import target
from kiosko_platform_tests.benchmarks.projects import expect, scratch_project, timed_run
from kiosko_platform_tests.browser.conftest import ONLY_LOOPBACK, QUIET
from kiosko_platform_tests.browser.server import Server, eventually

_COLUMNS = [{"name": f"c{n}", "type": "integer", "unique": not n} for n in range(30)]
_FIRST_DAY = date(2026, 1, 1)


def ui(settings):
    tables, days = settings.scaled(20, 2), settings.scaled(36, 2)
    usual, large = (_times(tables * times, days * times, settings.repeats) for times in (1, 10))
    yield f"{tables} datasets with a model for every fourth, one of them with {days} days. Then ten times each.\n"
    rows = [f"| {what} | {usual[what]:.2f} | {large[what]:.2f} |" for what in usual]
    yield "\n".join(["| Seconds until it shows | Usual | Ten times |", "|---|---:|---:|", *rows]) + "\n"
    yield target("The most that any grows", max(large[what] / usual[what] for what in usual), "at most", 10)


def _times(tables, days, repeats):
    from playwright.sync_api import sync_playwright

    with scratch_project() as shop:
        last_day = _fill(shop, tables, days)
        found, started = {"the first run, by the command": timed_run(shop)[0].wall}, time.perf_counter()
        with Server(shop.root, "kiosko_platform", "ui") as server, sync_playwright() as playwright:
            eventually(lambda: "raw_orders" in server.assets(), "the assets")
            found["kiosko ui, until it has the assets"] = time.perf_counter() - started
            browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=[*QUIET, ONLY_LOOPBACK])
            pages = {
                "the list of assets": (f"{server.url}/assets", "access_policy"),
                "a table's days": (f"{server.url}/assets/orders?view=partitions", f"Materialized ({days})"),
                "a check": (f"{server.url}/assets/raw_orders?view=checks&checkDetail=uniqueness", "failed_rows"),
                "the catalog page": ((shop.data / "site/index.html").as_uri(), "orders"),
            }
            jobs = {what: partial(_open, browser, *page) for what, page in pages.items()}
            jobs["a day, run again from the UI"] = partial(_run_day, server, last_day)
            return found | {what: median(_timed(job) for _ in range(repeats)) for what, job in jobs.items()}


def _fill(shop, tables, days):
    """Returns the last day."""

    def deliver(name, key):
        shop.deliver(name, ",".join(column["name"] for column in _COLUMNS) + "\n" + ",".join([str(key)] * 30) + "\n")

    dates = [str(_FIRST_DAY + timedelta(n)) for n in range(days)]
    shop.contract("orders", _COLUMNS, "orders/{date}.csv", {"start": dates[0], "end": dates[-1]})
    for n, day in enumerate(dates):
        deliver(f"orders/{day}.csv", n)
    for n in range(1, tables):
        shop.contract(f"set_{n}", _COLUMNS)
        deliver(f"set_{n}.csv", n)
    models = {f"model_{n}": f"select c0, c1 + c2 as total from set_{n}" for n in range(1, tables, 4)}
    for name, query in models.items():
        shop.model(name, query)
    shop.declare("policy", roles={"analyst": {"tables": dict.fromkeys(["orders", *models], "all")}})
    return dates[-1]


def _timed(job):
    started = time.perf_counter()
    job()
    return time.perf_counter() - started


def _open(browser, url, text):
    """In a new profile, so that nothing is cached."""
    with browser.new_context() as context:
        (page := context.new_page()).goto(url)
        page.get_by_text(text).locator("visible=true").first.wait_for(timeout=120_000)


def _run_day(server, day):
    assets = ", ".join(f"{{path: [{json.dumps(name)}]}}" for name in ("raw_orders", "orders", "orders_quarantine"))
    job = 'repositoryLocationName: "kiosko", repositoryName: "__repository__", jobName: "daily"'
    tags = f'executionMetadata: {{tags: [{{key: "dagster/partition", value: "{day}"}}]}}'
    launch = f"launchRun(executionParams: {{selector: {{{job}, assetSelection: [{assets}]}}, {tags}}})"
    run = server.ask(f"mutation {{ {launch} {{ ... on LaunchRunSuccess {{ run {{ id }} }} }} }}")["launchRun"]["run"]
    [status] = eventually(lambda: {"SUCCESS", "FAILURE"} & {server.runs()[run["id"]]}, "the run")
    expect("The run", {"status": status}, {"status": "SUCCESS"})
