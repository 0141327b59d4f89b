"""`kiosko ui`."""

import json
import os
import re
import signal
import socket
import subprocess
import sys
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from http.client import HTTPConnection, HTTPException
from pathlib import Path
from threading import Event, Thread

import click

from kiosko_platform.cli.options import project_option
from kiosko_platform.cli.printing import say
from kiosko_platform.errors import KioskoError, safe_message

HOST = "127.0.0.1"
_LOG_TIME = re.compile(r"^[\d-]+ [\d:]+ \S+ - ")
_RELOADED = "The project was reloaded, as an edit, an approval or a run has changed its definitions."
_NOISE = re.compile(r"\S+ - (DEBUG|INFO) - |\s|Traceback|Stack Trace|The above exception|During handling")


@click.command()
@click.option("--port", default=3000, show_default=True, type=click.IntRange(1, 65535), help="The port to listen on.")
@project_option
def ui(port: int, root: Path) -> None:
    """Start the Dagster UI, the schedule and the sensors.

    The UI has no login, so it listens on this machine only. It reloads when a contract changes.

    \b
    Example:
      kiosko ui --port 3000
    """
    from kiosko_platform.defs.instance import dagster_home, open_instance
    from kiosko_platform.operations.outages import open_or_alert, report_load_failure

    workspace = open_or_alert(root)
    root, url = workspace.project.root, f"http://{HOST}:{port}"
    if not (root / "workspace.yaml").exists():
        raise KioskoError("The project has no workspace.yaml. Copy the one from a folder made by kiosko init.")
    with socket.socket() as probe:
        if probe.connect_ex((HOST, port)) == 0:
            raise KioskoError(f"Port {port} is in use. Pick another with --port.")
    open_instance(workspace).dispose()
    os.environ.setdefault("KIOSKO_UI_URL", url)
    settings = {"PYTHONWARNINGS": "ignore", **os.environ}
    settings["DAGSTER_HOME"] = str(dagster_home(workspace))

    stopping = Event()
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, lambda *_: stopping.set())
    say("Starting Dagster…", err=True)
    loaded, announced = _state(root), False
    with _dagster(root, port, settings) as server:
        while not stopping.is_set():
            if server.poll() is not None:
                raise KioskoError("Dagster stopped by itself. Its reason is above.")
            if not announced:
                if announced := _ask(port, "{ version }"):
                    say(f"The UI is at {url}. Stop it with Ctrl-C.")
            elif (now := _state(root)) != loaded and _ask(port, "mutation { reloadWorkspace { __typename } }"):
                loaded = now
                if isinstance(now, str):  # No sensor runs while the definitions don't load.
                    report_load_failure(root, KioskoError(now))
                say(now if isinstance(now, str) else _RELOADED, err=True)
            time.sleep(1)
        say("Stopping…", err=True)


@contextmanager
def _dagster(root: Path, port: int, settings: dict[str, str]) -> Iterator[subprocess.Popen[str]]:
    """In a session of its own, so that Ctrl-C reaches only this process, which then stops the others in order."""
    options = ["-w", "workspace.yaml", "-h", HOST, "-p", str(port)]
    options += ["--log-level", "warning", "--code-server-log-level", "warning"]
    server = subprocess.Popen(
        [sys.executable, "-m", "kiosko_platform.defs.dev_server", *options],
        cwd=root,
        env=settings,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        start_new_session=True,
    )
    assert server.stdin
    relay = Thread(target=_relay_trouble, args=[server.stdout], daemon=True)
    relay.start()
    try:
        yield server
    finally:
        server.stdin.close()
        # The relay ends when the last process does. A run that is interrupted records that it was.
        for patience, stop in ((15, signal.SIGINT), (30, signal.SIGKILL)):
            relay.join(patience)
            if relay.is_alive():
                with suppress(ProcessLookupError):
                    os.killpg(server.pid, stop)
        server.wait()


def _relay_trouble(lines: Iterable[str]) -> None:
    """Dagster logs every step, and a traceback on each tick while a contract is broken. Say each trouble once."""
    said = set()
    for line in map(click.unstyle, lines):
        message = _LOG_TIME.sub("", line)
        if os.environ.get("KIOSKO_DEBUG") or not (_NOISE.match(message) or message in said):
            said.add(message)
            with suppress(OSError):  # Dagster would hang if nobody read its output.
                say(line.rstrip(), err=True)


def _state(root: Path) -> object:
    """Changes when the definitions would: with the contracts, and with what is approved. Text is an error."""
    from kiosko_platform.contracts.extensions import extensions
    from kiosko_platform.governance.approval_state import read_approvals
    from kiosko_platform.pipeline.opening import open_workspace
    from kiosko_platform.record.calendar import first_day
    from kiosko_platform.reports.catalog import column_readers

    try:
        workspace, code = open_workspace(root), root / "extensions.py"
        extensions(workspace.project.root)
        return (
            workspace.project.version,
            read_approvals(workspace).revision,
            first_day(workspace),
            column_readers(workspace),
            code.exists() and code.read_bytes(),
        )
    except (KioskoError, OSError) as error:
        return safe_message(error)


def _ask(port: int, query: str) -> bool:
    connection = HTTPConnection(HOST, port, timeout=120)
    try:
        connection.request("POST", "/graphql", json.dumps({"query": query}), {"Content-Type": "application/json"})
        return connection.getresponse().status == 200
    except (OSError, HTTPException):
        return False
    finally:
        connection.close()
