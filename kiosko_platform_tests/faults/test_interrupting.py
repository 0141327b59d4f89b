import asyncio
import signal
import sqlite3
import subprocess
import sys
import time
from contextlib import closing, suppress

import pytest

from kiosko_platform.interrupts import interruptible
from kiosko_platform.sources.discovery import polled_sources
from kiosko_platform.storage.incidents import failed_steps
from kiosko_platform_tests.commands import kiosko
from kiosko_platform_tests.servers.processes import wait_for
from kiosko_platform_tests.shop import Shop

ENDLESS = "select max(a.n * b.n + c.n * d.n) as most from numbers a, numbers b, numbers c, numbers d"


@pytest.fixture(autouse=True)
def usual_handler():
    """A background job starts with Ctrl-C ignored, and so would its children."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


def interrupted(shop, *words, once):
    """Press Ctrl-C in the command, and return what it said."""
    command = [sys.executable, "-m", "kiosko_platform", *words]
    with subprocess.Popen(command, cwd=shop.root, stderr=subprocess.PIPE, text=True) as process:
        try:
            wait_for(lambda: once() or process.poll() is not None)
            process.send_signal(signal.SIGINT)
            return process.communicate(timeout=60)[1]
        finally:
            process.kill()


@pytest.mark.slow
def test_ctrl_c_ends_a_backfill_and_not_only_its_present_day(tmp_path):
    kiosko("init", tmp_path / "shop")
    shop = Shop(tmp_path / "shop")
    assert "Aborted" in interrupted(shop, "run", once=lambda: shop.table("orders").height)
    assert not (shop.data / "warehouse/tables/orders/2026-08-15.parquet").exists()


@pytest.mark.slow
@pytest.mark.parametrize("days", [1, 20], ids=["in a Dagster run", "in a backfill"])
def test_ctrl_c_during_a_models_query_is_no_failure_of_the_model(tmp_path, days):
    kiosko("init", tmp_path / "shop", "--empty")
    shop, last = Shop(tmp_path / "shop"), f"2026-08-{days:02}"
    shop.contract("numbers", [{"name": "n", "type": "integer"}], "{date}.csv", {"start": "2026-08-01", "end": last})
    shop.model("largest", ENDLESS, daily=True)
    for day in range(1, days + 1):
        shop.deliver(f"2026-08-{day:02}.csv", "n\n" + "".join(f"{n + day}\n" for n in range(5000)))

    def is_querying():
        if published := shop.table("numbers").height:
            time.sleep(2)
        return published

    assert "Aborted" in interrupted(shop, "run", once=is_querying)
    assert not failed_steps(shop.workspace)


@pytest.mark.slow
@pytest.mark.parametrize("is_locked", [False, True])
def test_ctrl_c_ends_the_wait_for_a_database_and_blames_nobody(shop, tmp_path, monkeypatch, is_locked):
    monkeypatch.setenv("SHOP_DB", f"sqlite:///{tmp_path}/shop.db")
    query = "with recursive n (i) as (select 1 union all select i + 1 from n) select max(i) as i from n"
    source = {"database": {"url_env": "SHOP_DB", "query": query}}
    shop.declare("n", dataset="n", owner="team@example.org", source=source, schema=[{"name": "i", "type": "integer"}])

    def is_polling():
        if began := (shop.data / "work/locks/kiosko.source.n").exists():
            time.sleep(1)
        return began

    with closing(sqlite3.connect(tmp_path / "shop.db", isolation_level=None)) as writer:
        writer.executescript(f"create table t (i); {'begin exclusive' if is_locked else ''}")
        assert interrupted(shop, "run", once=is_polling).strip() == "Aborted!"
    assert not polled_sources(shop.workspace)[0].outage


def test_a_signal_that_a_library_swallows_is_raised_again():
    with pytest.raises(KeyboardInterrupt), interruptible(), interruptible(), suppress(KeyboardInterrupt):
        signal.raise_signal(signal.SIGINT)


def test_a_programs_own_handler_gets_a_signal_once_and_nothing_is_cancelled():
    calls = []
    signal.signal(signal.SIGINT, lambda *_: calls.append("handler"))
    with interruptible(lambda: calls.append("cancel")):
        signal.raise_signal(signal.SIGINT)
    assert calls == ["handler"]


def test_an_asyncio_program_still_hears_its_signals():
    async def program():
        heard = asyncio.Event()
        asyncio.get_running_loop().add_signal_handler(signal.SIGUSR1, heard.set)
        with interruptible(), interruptible():
            signal.raise_signal(signal.SIGUSR1)
        return await asyncio.wait_for(heard.wait(), 10)

    assert asyncio.run(program())
