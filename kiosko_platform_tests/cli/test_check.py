import shutil
import subprocess
import sys

import polars as pl

from kiosko_platform_tests.commands import REPOSITORY, kiosko, kiosko_json

FILE, CONTRACT = "data/landing/orders/orders_2026-08-14.csv", "contracts/orders_contract.yaml"


def test_references_come_from_the_project_even_before_its_first_run(tmp_path, monkeypatch):
    kiosko("init", tmp_path / "new")
    monkeypatch.chdir(tmp_path / "new")
    verdict = kiosko_json("check", FILE, "--contract", CONTRACT, "--out", tmp_path / "out", status=1)
    assert [(check["status"], check["failed_rows"]) for check in verdict["checks"]] == [
        *[("FAIL", rows) for rows in (1, 2, 1, 1, 1, 0)],
        ("PASS", 0),
    ]
    assert (verdict["day"], verdict["checks"][5]["detail"]) == ("2026-08-14", "47.58h of 24h SLA")
    assert pl.read_parquet(tmp_path / "out/quarantine.parquet")["_line"].to_list() == [3, 4, 8, 9, 10, 11]
    assert {path.stat().st_mode & 0o777 for path in (tmp_path / "out").iterdir()} == {0o600}
    assert [path.name for path in (tmp_path / "new/data").iterdir()] == ["landing"]


def test_a_refusal_leaves_earlier_output_alone(tmp_path):
    options = ["--contract", REPOSITORY / "contracts/stores_contract.yaml", "--out", tmp_path]
    kiosko("check", shutil.copy(REPOSITORY / "data/landing/stores.csv", tmp_path), *options)
    (tmp_path / "stores.csv").write_text("")
    assert "stores.csv is empty" in kiosko("check", tmp_path / "stores.csv", *options, status=2).stderr
    assert pl.read_parquet(tmp_path / "clean.parquet").height == 4


def test_the_gate_alone_imports_no_dagster():
    command = [sys.executable, "-X", "importtime", "-m", "kiosko_platform", "check", FILE, "--contract", CONTRACT]
    done = subprocess.run(command, cwd=REPOSITORY, capture_output=True, text=True)
    assert "12 read, 6 accepted, 6 quarantined" in done.stdout
    assert "polars" in done.stderr
    assert "dagster" not in done.stderr
    assert "\x1b" not in done.stdout
