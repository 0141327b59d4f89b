"""`kiosko ui`."""

import json
import os
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from http.client import HTTPConnection
from pathlib import Path

import click

from kiosko_platform.cli.options import project_option
from kiosko_platform.cli.printing import say
from kiosko_platform.errors import KioskoError

HOST = "127.0.0.1"


@click.command()
@click.option("--port", default=3000, show_default=True, type=click.IntRange(1, 65535))
@project_option
def ui(port: int, root: Path) -> None:
    """Start the Dagster UI, the schedule and the sensors.

    The UI has no login, so it listens on this machine only. It reloads when a contract changes.

    \b
    Example:
      kiosko ui --port 3000
    """
    from kiosko_platform.defs.instance import dagster_home, open_instance
    from kiosko_platform.warehouse.store import open_store

    store = open_store(root)
    with socket.socket() as probe:
        if probe.connect_ex((HOST, port)) == 0:
            raise KioskoError(f"Port {port} is in use. Pick another with --port.")
    open_instance(store).dispose()
    root, url = store.project.root, f"http://{HOST}:{port}"
    settings = {
        "KIOSKO_UI_URL": url,
        "PYTHONWARNINGS": "ignore",
        **os.environ,
        "DAGSTER_HOME": str(dagster_home(store)),
    }
    command = ["dev", "-w", "workspace.yaml", "-h", HOST, "-p", str(port), "--log-level", "warning"]
    command += ["--code-server-log-level", "warning"]
    server = subprocess.Popen([sys.executable, "-m", "dagster", *command], cwd=root, env=settings, stdout=sys.stderr)
    for stop in (signal.SIGINT, signal.SIGTERM):
        signal.signal(stop, lambda *_: server.send_signal(signal.SIGINT))
    loaded, announced = _state(root), False
    while server.poll() is None:
        with suppress(subprocess.TimeoutExpired):
            server.wait(1)
        if not announced and (announced := _ask(port, "{ version }")):
            say(f"The UI is at {url}. Stop it with Ctrl-C.")
        if (now := _state(root)) != loaded and _ask(port, "mutation { reloadWorkspace { __typename } }"):
            loaded = now
    raise SystemExit(0 if announced else 2)


def _state(root: Path) -> object:
    """Changes when the definitions would: with the contracts, and with what is approved."""
    from kiosko_platform.governance.ledger import read_ledger
    from kiosko_platform.operations.plan import first_day
    from kiosko_platform.warehouse.store import open_store

    try:
        store, code = open_store(root), root / "extensions.py"
        return store.project.version, read_ledger(store).revision, first_day(store), code.exists() and code.read_bytes()
    except (KioskoError, OSError) as error:
        return str(error)


def _ask(port: int, query: str) -> bool:
    connection = HTTPConnection(HOST, port, timeout=120)
    try:
        connection.request("POST", "/graphql", json.dumps({"query": query}), {"Content-Type": "application/json"})
        return connection.getresponse().status == 200
    except OSError:
        return False
    finally:
        connection.close()
