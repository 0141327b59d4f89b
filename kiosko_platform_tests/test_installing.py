"""Kiosko as its users install it: outside the checkout, from a wheel and from a git URL."""

import os
import subprocess
import sys
from contextlib import ExitStack

import pytest

from kiosko_platform_tests.commands import REPOSITORY, kiosko
from kiosko_platform_tests.servers.mariadb import MariaDb
from kiosko_platform_tests.servers.postgres import Postgres
from kiosko_platform_tests.servers.processes import HOST, PASSWORD, free_port
from kiosko_platform_tests.servers.s3 import ACCESS_KEY, S3, SECRET_KEY
from kiosko_platform_tests.servers.sftp import Sftp
from kiosko_platform_tests.shop import Shop
from kiosko_platform_tests.till import rest

pytestmark = pytest.mark.slow
PIP = [sys.executable, "-m", "pip", "--quiet"]
SOURCE_EXTRAS = ("postgres", "mysql", "s3", "sftp")
EXTRAS = (*SOURCE_EXTRAS, "openlineage")


def call(*command, cwd, status=0, **variables):
    environment = os.environ | variables
    done = subprocess.run(list(map(str, command)), cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == status, done.stdout + done.stderr
    return done


class Installed:
    """A virtual environment with Kiosko and none of its extras."""

    def __init__(self, source, folder):
        self.source, self.folder, self.url = source, folder, f"git+file://localhost{REPOSITORY}"
        self.python, self.kiosko = folder / "venv/bin/python", folder / "venv/bin/kiosko"
        if source == "wheel":
            call(*PIP, "wheel", "--no-deps", "--wheel-dir", folder, REPOSITORY, cwd=folder)
            self.url = next(folder.glob("*.whl")).as_uri()
        call(sys.executable, "-m", "venv", "--without-pip", "venv", cwd=folder)
        self.install()
        self.base = self.packages()

    def packages(self):
        return {path.name.partition("-")[0] for path in self.folder.glob("venv/lib/*/site-packages/*.dist-info")}

    def install(self, *extras):
        pinned = ["--no-compile", "--constraint", REPOSITORY / "requirements.txt"]
        wanted = f"kiosko-platform[{','.join(extras)}] @ {self.url}"
        call(*PIP, "--python", self.python, "install", *pinned, wanted, cwd=self.folder)

    def remove_extras(self):
        if added := self.packages() - self.base:
            call(*PIP, "--python", self.python, "uninstall", "--yes", *added, cwd=self.folder)


@pytest.fixture(scope="module", params=["wheel", "git"])
def environment(request, tmp_path_factory):
    return Installed(request.param, tmp_path_factory.mktemp(request.param))


@pytest.fixture
def installed(environment):
    environment.remove_extras()
    return environment


def test_init_and_run_work_once_installed(installed, tmp_path):
    call(installed.kiosko, "init", "demo", cwd=tmp_path)
    done = call(installed.kiosko, "run", cwd=tmp_path / "demo")

    assert "47.58h of 24h SLA" in done.stdout
    assert "Warning" not in done.stderr
    assert "<script" in (tmp_path / "demo/data/site/index.html").read_text()
    assert (
        "17.55" in call(installed.kiosko, "query", "--role=analyst", "from daily_sales", cwd=tmp_path / "demo").stdout
    )


class Servers(ExitStack):
    """A server for each extra, with one row on it."""

    def __init__(self, folder):
        super().__init__()
        self.postgres, mariadb, s3, sftp = (self.enter_context(kind()) for kind in (Postgres, MariaDb, S3, Sftp))
        shop = mariadb.new_database()
        self.postgres.execute("create table sales as select 7 as id")
        mariadb.execute("create table sales as select 7 as id", shop)
        bucket, store = s3.new_bucket()
        store.put("sales.csv", b"id\n7\n")
        (folder / "sales.csv").write_text("id\n7\n")
        rest(folder / "sales.csv")
        login = {"host_key": sftp.public_key(), "private_key_env": "DROP_KEY", "password_env": "DROP_PASSWORD"}
        self.sources = {
            "postgres": {"database": {"url_env": "POSTGRES_DB", "table": "sales"}},
            "mysql": {"database": {"url_env": "MYSQL_DB", "table": "sales"}},
            "s3": {"files": "sales.csv", "remote": {"url": f"s3://{bucket}", "endpoint": s3.endpoint}},
            "sftp": {"files": "sales.csv", "remote": {"url": sftp.url(folder), **login}},
            "openlineage": {"files": "sales.csv"},
        }
        self.variables = {
            "POSTGRES_DB": self.postgres.url(),
            "MYSQL_DB": mariadb.url(shop),
            "AWS_ACCESS_KEY_ID": ACCESS_KEY,
            "AWS_SECRET_ACCESS_KEY": SECRET_KEY,
            "DROP_KEY": str(sftp.folder / "client"),
            "DROP_PASSWORD": PASSWORD,
        }

    def project(self, root, extras):
        """A project that needs these extras, with a dataset named after each."""
        kiosko("init", root, "--empty")
        shop, schema = Shop(root), [{"name": "id", "type": "integer"}]
        for extra in extras:
            shop.declare(extra, dataset=extra, owner="team@example.org", source=self.sources[extra], schema=schema)
        if "postgres" in extras:
            destinations = {"bi": {"url_env": "BI_DB", "roles": ["analyst"]}}
            shop.declare("policy", roles={"analyst": {"tables": {"postgres": "all"}}}, destinations=destinations)
            self.destination = self.postgres.new_database()
            self.variables["BI_DB"] = self.postgres.url(self.destination)
        if "openlineage" in extras:
            shop.deliver("sales.csv", "id\n7\n")
            (root / "openlineage.yml").write_text("transport: {type: file, log_file_path: events.jsonl, append: true}")
        return shop


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    with Servers(tmp_path_factory.mktemp("drop")) as started:
        yield started


def test_a_missing_extra_is_named(installed, servers, tmp_path):
    shop = servers.project(tmp_path / "shop", EXTRAS)
    done = call(installed.kiosko, "run", cwd=shop.root, status=1, **servers.variables)
    assert [extra for extra in EXTRAS if f"The {extra} extra is not installed" not in done.stdout + done.stderr] == []


def test_each_extra_works(installed, servers, tmp_path):
    """From the wheel each is alone, to show that none leans on another. From git, each install is a new build."""
    for extras in [[extra] for extra in EXTRAS] if installed.source == "wheel" else [EXTRAS]:
        installed.remove_extras()
        installed.install(*extras)
        shop = servers.project(tmp_path / extras[0], extras)

        call(installed.kiosko, "run", cwd=shop.root, **servers.variables)

        assert [shop.table(extra).rows() for extra in extras] == [[(7,)]] * len(extras)
        if "postgres" in extras:
            assert servers.postgres.execute("table analyst.postgres", servers.destination) == [(7,)]
        if "openlineage" in extras:
            events = (shop.root / "events.jsonl").read_text()
            assert ".raw_openlineage" in events and "s3cr3t" not in events
    if installed.source == "git":
        sources = ('"postgres.public.sales"', f"mysql://{HOST}:", "s3://", f"file://{HOST}:")
        assert all(name in events for name in sources)


def test_the_cluster_extra_and_the_component_load(installed, till):
    installed.install("cluster")
    script = """
from dagster.components.core.package_entry import discover_entry_point_package_objects as discover
from kiosko_platform import build_definitions
print(build_definitions(".", pictures=False).executor.name, [key.to_typename() for key in discover()])
"""
    broker = f"redis://{HOST}:{free_port()}/0"
    printed = call(installed.python, "-c", script, cwd=till.root, KIOSKO_CELERY_BROKER=broker).stdout
    assert not printed.startswith("in_process") and "'kiosko_platform.KioskoComponent'" in printed
