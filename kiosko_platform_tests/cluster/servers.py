"""A cluster on this machine: Redis, PostgreSQL and workers, on free loopback ports and in temporary folders."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

from kiosko_platform_tests.commands import REPOSITORY

HOST = "127.0.0.1"
POSTGRES = max(Path("/usr/lib/postgresql").glob("*/bin"), default=None)
INSTALLED = bool(POSTGRES and shutil.which("redis-server"))
_DOCUMENTED_INSTANCE = (REPOSITORY / "docs/cluster.md").read_text().split("```yaml")[1].split("```")[0]


def wait_for(condition, seconds=600):
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "gave up waiting"
        time.sleep(0.2)
    return found


def _free_port():
    with socket.create_server((HOST, 0)) as probe:
        return probe.getsockname()[1]


@contextmanager
def _process(command, log, stop=signal.SIGKILL, **options):
    with log.open("w") as file:
        process = subprocess.Popen(command, **{"stdout": file, "stderr": file, **options}, start_new_session=True)
    try:
        yield process
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, stop)
        process.wait()


class Cluster(ExitStack):
    """Everything that it starts ends when it is closed."""

    def __init__(self, folder):
        super().__init__()
        self.folder, self.home, self.settings = folder, folder / "dagster", {}

    def start_redis(self):
        port = str(_free_port())
        command = ["redis-server", "--bind", HOST, "--port", port, "--save", "", "--dir", self.folder]
        self.redis = self.enter_context(_process(command, log := self.folder / "redis.log"))
        wait_for(lambda: "Ready to accept" in log.read_text(), 60)
        self.settings["KIOSKO_CELERY_BROKER"] = f"redis://{HOST}:{port}/0"

    def start_postgres(self):
        # PostgreSQL won't run as root, and its own account can't reach into pytest's folders.
        data, port = self.enter_context(TemporaryDirectory()), str(_free_port())
        account = {"user": "postgres", "group": "postgres", "extra_groups": []} if os.geteuid() == 0 else {}
        if account:
            shutil.chown(data, "postgres", "postgres")
        create = [POSTGRES / "initdb", "-D", data, "-U", "kiosko", "-A", "trust", "-E", "UTF8", "--no-sync"]
        subprocess.run(create, check=True, capture_output=True, cwd=data, **account)
        serve = [POSTGRES / "postgres", "-D", data, "-h", HOST, "-p", port, "-k", "", "-F"]
        self.enter_context(_process(serve, log := self.folder / "postgres.log", signal.SIGQUIT, cwd=data, **account))
        wait_for(lambda: "ready to accept" in log.read_text(), 60)
        self.home.mkdir()
        (self.home / "dagster.yaml").write_text(_DOCUMENTED_INSTANCE)
        address = f"postgresql+psycopg2://kiosko@{HOST}:{port}/postgres"
        self.settings |= {"DAGSTER_HOME": str(self.home), "KIOSKO_POSTGRES_URL": address}

    def start(self, name, *arguments, **options):
        """Start `python -m ARGUMENTS`, with the cluster's settings and a log of this name."""
        command, log = [sys.executable, "-m", *arguments], self.folder / f"{name}.log"
        return self.enter_context(_process(command, log, env=os.environ | self.settings, **options))

    def start_worker(self, name):
        arguments = [
            "celery",
            "-A",
            "kiosko_platform.defs.worker",
            "worker",
            "--concurrency",
            "1",
            "--loglevel",
            "info",
        ]
        worker = self.start(name, *arguments, "--hostname", f"{name}@test", cwd=self.folder)
        wait_for(lambda: f"{name}@test ready" in self.log(name) or worker.poll() is not None)
        assert worker.poll() is None, self.log(name)
        return worker

    def log(self, name):
        return (self.folder / f"{name}.log").read_text()
