"""The project's Dagster instance."""

import os
import re
import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from importlib.util import find_spec
from pathlib import Path

import dagster as dg
import yaml

from kiosko_platform.defs.event_log import PooledEventLog
from kiosko_platform.errors import KioskoError
from kiosko_platform.storage.disk import private_folder
from kiosko_platform.storage.workspace import Workspace

_SETTINGS = """\
telemetry: {enabled: false}
# Libraries may print the values that they fail on, so no step's output is kept.
compute_logs: {module: dagster._core.storage.noop_compute_log_manager, class: NoOpComputeLogManager}
concurrency: {runs: {max_concurrent_runs: 2}}
nux: {enabled: false}
"""


def on_cluster() -> bool:
    """Whether steps go to Celery's workers."""
    wanted = bool(os.environ.get("KIOSKO_CELERY_BROKER"))
    if wanted and not find_spec("dagster_celery"):
        raise KioskoError("KIOSKO_CELERY_BROKER is set, so install the cluster extra: kiosko-platform[cluster].")
    return wanted


def dagster_home(workspace: Workspace) -> Path:
    """`DAGSTER_HOME` if it is set, else `data/dagster`. Settings that are there already are left alone."""
    workspace.disk.data.mkdir(0o700, exist_ok=True)
    home = Path(os.environ.get("DAGSTER_HOME") or workspace.disk.data / "dagster").resolve()
    if sign := re.search(r"\?|%[0-9A-Fa-f]{2}", str(home)):  # Dagster puts the path into a URL as it is.
        raise KioskoError(
            f'Dagster can\'t keep its history under a path with "{sign[0]}" in it. '
            "Rename that folder, or set DAGSTER_HOME to another."
        )
    private_folder(home)
    if not (home / "dagster.yaml").exists():
        (home / ".dagster.yaml").write_text(_SETTINGS)
        (home / ".dagster.yaml").replace(home / "dagster.yaml")
    return home


def open_instance(workspace: Workspace) -> dg.DagsterInstance:
    with workspace.disk.lock("kiosko.dagster"):  # Two processes must not create its tables at once.
        return dg.DagsterInstance.from_config(str(dagster_home(workspace)))


@contextmanager
def busy_instance(workspace: Workspace) -> Iterator[dg.DagsterInstance]:
    """The instance, for a process that writes many events. Unless it is set to store them elsewhere, that is SQLite."""
    home = dagster_home(workspace)
    settings = yaml.safe_load((home / "dagster.yaml").read_bytes()) or {}
    if {"storage", "event_log_storage", "instance_class"}.intersection(settings):
        with open_instance(workspace) as instance:
            yield instance
        return
    pooled = {"module": PooledEventLog.__module__, "class": PooledEventLog.__name__}
    overrides = {"event_log_storage": pooled | {"config": {"base_dir": str(home / "history/runs")}}}
    with workspace.disk.lock("kiosko.dagster"):
        instance = dg.DagsterInstance.local_temp(str(home), overrides)
    # SQLite tidies up its log whenever its last user leaves, and Dagster connects anew for each change of a run.
    with instance, closing(sqlite3.connect(home / "history/runs.db")) as idle:
        idle.execute("select count(*) from sqlite_master").fetchall()
        yield instance
