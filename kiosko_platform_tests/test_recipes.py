"""The tutorial and the recipes, followed to the letter. The recipe for dbt is in reports/test_dbt.py, which has dbt."""

import os
import re
import shlex
import signal
import sys
from pathlib import Path

import pytest
import yaml

from kiosko_platform_tests.commands import kiosko
from kiosko_platform_tests.manual import DOCS, blocks, follow, recipe, shell
from kiosko_platform_tests.over_time.test_upgrade import Released, extract_release
from kiosko_platform_tests.servers.postgres import Postgres
from kiosko_platform_tests.servers.processes import HOST, PASSWORD, free_port, running, wait_until_logged
from kiosko_platform_tests.servers.s3 import ACCESS_KEY, S3, SECRET_KEY
from kiosko_platform_tests.servers.sftp import Sftp

ORDERS = "order_id,amount\nA1,2.50\nA2,4.00\n"
TWO_ORDERS_ACCEPTED = re.compile(r"orders +2026-08-14 +2 +2 +0 ")
DEFINITIONS = """
from pathlib import Path
import dagster as dg

defs = dg.load_from_defs_folder(path_within_project=Path(__file__).parent)
"""


def section(text, title):
    return text.partition(f"\n## {title}\n")[2].partition("\n## ")[0]


@pytest.fixture(scope="module")
def postgres():
    with Postgres() as server:
        yield server


@pytest.mark.slow
def test_the_tutorial(tmp_path):
    printed = follow((DOCS / "tutorial.md").read_text(), tmp_path)
    assert re.search(r"R1 +[0-9a-f]{20}", printed) and "ana@example.org" not in printed


@pytest.mark.slow
@pytest.mark.parametrize("name", ["change-feed", "nightly-dumps"])
def test_a_recipe_in_an_empty_project(name, shop):
    follow(recipe(name), shop.root)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["wrong-file", "erasure"])
def test_a_recipe_in_the_sample(name, sample):
    follow(recipe(name), sample.root)


@pytest.mark.slow
def test_renaming_and_retiring(sample):
    follow(recipe("rename-or-retire"), sample.root)
    assert not (sample.root / "data/landing/customers.csv").exists()
    assert not list((sample.root / "data/deliveries").glob("customers/**/*.*"))


@pytest.mark.slow
def test_checking_a_pull_request(tmp_path):
    kiosko("init", project := tmp_path / "demo")
    author = {f"GIT_{who}_{what}": "test" for who in ("AUTHOR", "COMMITTER") for what in ("NAME", "EMAIL")}
    assert "customer_phone" in follow(recipe("pull-request"), project, **author)

    steps = yaml.safe_load((project / ".github/workflows/contracts.yml").read_text())["jobs"]["contracts"]["steps"]
    lint, diff = (step["run"] for step in steps[-2:])
    job = f"git update-ref refs/remotes/origin/main main\n{lint}\n{diff} || echo Failed with $?"
    assert "Failed with 1" in shell(job, project, GITHUB_BASE_REF="main", GITHUB_STEP_SUMMARY="summary.md")
    assert "lowered" in (project / "summary.md").read_text()


@pytest.mark.slow
def test_adding_kiosko_to_a_dagster_project(tmp_path):
    (package := tmp_path / "src/my_project").joinpath("defs").mkdir(parents=True)
    (package / "__init__.py").touch()
    (package / "defs/__init__.py").touch()
    (package / "definitions.py").write_text(DEFINITIONS)
    layout = '[tool.dg]\ndirectory_type = "project"\n[tool.dg.project]\nroot_module = "my_project"\n'
    (tmp_path / "pyproject.toml").write_text(layout)
    follow(recipe("dagster"), tmp_path, PYTHONPATH=str(tmp_path / "src"))


@pytest.mark.slow
def test_upgrading_the_released_sample(tmp_path):
    (project := tmp_path / "shop").mkdir()
    old = Released(project, extract_release(tmp_path / "code"))
    old.kiosko("init", ".")
    old.kiosko("run", "--day", "2026-08-15")
    count = ("query", "--role", "analyst", "select count(*) from fact_orders where order_ts >= '2026-08-15'")
    before = old.kiosko(*count).stdout

    follow(recipe("upgrade"), project)

    assert (project / "data/format_version").read_text() == "2\n"
    assert kiosko(*count, project=project).stdout == before
    project.rename(tmp_path / "upgraded")
    (tmp_path / "before-upgrade").rename(project)
    assert old.kiosko(*count).stdout == before


@pytest.mark.server
def test_reading_a_database_table(postgres, shop):
    ((_, tables),) = blocks(recipe("database"), "sql")
    postgres.execute(tables, database := postgres.new_database())
    postgres.execute("create role reader login password 'PASSWORD'; grant select on sales to reader", database)
    follow(recipe("database"), shop.root, {"db.example.org/shop": f"{HOST}:{postgres.port}/{database}"})


@pytest.mark.server
def test_connecting_a_bi_tool(postgres, sample):
    ((_, accounts),) = blocks(recipe("bi-tool"), "sql")
    for statement in accounts.splitlines():
        postgres.execute(statement)
    follow(recipe("bi-tool"), sample.root, {"db.example.org": f"{HOST}:{postgres.port}"})


@pytest.mark.server
def test_fetching_from_sftp(shop, tmp_path):
    (file := tmp_path / "outgoing/orders/orders_2026-08-14.csv").parent.mkdir(parents=True)
    file.write_text(ORDERS)
    an_hour_ago = file.stat().st_mtime - 3600
    os.utime(file, (an_hour_ago, an_hour_ago))
    with Sftp() as server:
        real = {
            "-p 22 drop.example.org": f"-p {server.port} {HOST}",
            "sftp://kiosko@drop.example.org/outgoing": server.url(tmp_path / "outgoing"),
            "~/.ssh/id_ed25519": server.folder / "client",
            "--set private_key_env": "--set password_env=PASSPHRASE --set private_key_env",
        }
        printed = follow(section(recipe("sftp-or-s3"), "SFTP"), shop.root, real, PASSPHRASE=PASSWORD)
    assert TWO_ORDERS_ACCEPTED.search(printed), printed


@pytest.mark.server
def test_fetching_from_s3(shop):
    with S3() as server:
        bucket, store = server.new_bucket()
        store.put("stores/orders/orders_2026-08-14.csv", ORDERS.encode())
        real = {"YOUR_KEY": ACCESS_KEY, "YOUR_SECRET": SECRET_KEY, "acme-drop": bucket}
        real["--set region"] = f"--set endpoint={server.endpoint} --set region"
        printed = follow(section(recipe("sftp-or-s3"), "S3"), shop.root, real, AWS_ENDPOINT_URL=server.endpoint)
    assert TWO_ORDERS_ACCEPTED.search(printed), printed


@pytest.mark.server
def test_running_as_a_service(sample, tmp_path):
    text = recipe("service").replace("/opt/kiosko/bin", str(Path(sys.executable).parent))
    text = text.replace("/srv/shop", str(sample.root)).replace("3000", str(free_port()))
    start = shlex.split(re.search("^ExecStart=(.*)", text, re.MULTILINE)[1])
    with running(start, log := tmp_path / "journal", signal.SIGTERM, cwd=sample.root) as service:
        wait_until_logged(service, log, "The UI is at")
        assert "dagster_version" in follow(text, sample.root)
        service.terminate()
        assert service.wait(60) == 0

    ((_, entry),) = blocks(text, "crontab")
    shell(entry.split(maxsplit=5)[5], tmp_path)
