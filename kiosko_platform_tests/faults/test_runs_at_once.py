import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor, wait

import duckdb
import pytest

from kiosko_platform.ingest import validation
from kiosko_platform.pipeline.housekeeping import keep_house
from kiosko_platform_tests.till import D1, D2, D3


def deliver_shared_keys(till):
    till.model("takings", "select * from sales", daily=True)
    till.settle()
    for day in (D1, D2, D3):
        till.sell(day, "shared", f"own{day}")


def test_steps_that_race_double_no_key(till):
    deliver_shared_keys(till)
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(till.settle, (D3, D2, D1, D1)))
    assert till.ids("takings") == [f"own{D1}", f"own{D2}", f"own{D3}", "shared"]


def test_another_run_does_not_clear_an_incident_whose_verdict_is_about_to_be_stored(till, monkeypatch):
    till.sell(D1, "shared")
    till.settle()
    till.sell(D2, "shared", "own")
    others, save = [], validation.save_record

    def late(*arguments):
        others.append(pool.submit(keep_house, till.workspace))
        wait(others, timeout=0.5)
        save(*arguments)

    monkeypatch.setattr(validation, "save_record", late)
    with ThreadPoolExecutor(1) as pool:
        till.settle()
    assert others and [alert for alert in till.alerts() if alert[0] == "cleared"] == []


@pytest.mark.slow
def test_four_runs_finish_beside_a_reader_and_double_no_key(till):
    deliver_shared_keys(till)
    with duckdb.connect(till.data / "serving/clerk/clerk.duckdb", read_only=True):
        command = [sys.executable, "-m", "kiosko_platform", "run", "--day"]
        options = {"cwd": till.root, "stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
        runs = [subprocess.Popen([*command, day], **options) for day in (D1, D1, D2, D3)]
        errors = [run.communicate()[1] for run in runs]
    assert [run.returncode for run in runs] == [0] * 4, errors
    assert [row["id"] for row in till.query("clerk", "from sales order by id")] == [
        f"own{D1}",
        f"own{D2}",
        f"own{D3}",
        "shared",
    ]
    assert len(till.alerts()) == 2
    till.kiosko("audit", "verify")
