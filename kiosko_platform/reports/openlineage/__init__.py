"""Send OpenLineage events for each step, if a collector is configured. No failure of that fails the step."""

import logging
import os
import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date
from functools import cache, partial
from pathlib import Path

from kiosko_platform.errors import KioskoError, safe_message
from kiosko_platform.sources.connecting import require_extra
from kiosko_platform.storage.workspace import Workspace

# After a failure, events are skipped for this many times as long as it took. A collector that hangs then slows a long
# run by a twentieth, and one that only refused an event gets the next.
_PAUSE_FACTOR = 20
_paused_until, _failures = 0.0, 0


def _is_configured() -> bool:
    """Look where openlineage-python does, without the time that importing it takes."""
    if os.environ.get("OPENLINEAGE_DISABLED", "").strip().lower() == "true":
        return False
    variables = ("OPENLINEAGE_URL", "OPENLINEAGE_CONFIG", "OPENLINEAGE__TRANSPORT")
    if any(name.startswith(variables) and os.environ[name] for name in os.environ):
        return True
    return any(os.path.isfile(Path(folder, "openlineage.yml")) for folder in ("", os.path.expanduser("~/.openlineage")))


@dataclass
class StepRun:
    failure: str | None = None
    """Set it if the step fails without raising."""


@contextmanager
def reported_step(workspace: Workspace, asset: str, day: date | None) -> Iterator[StepRun]:
    """Send START, and then COMPLETE, FAIL or ABORT, for the step that makes this asset."""
    run = StepRun()
    if not _is_configured():
        yield run
        return
    send = partial(_send, workspace, asset, day, str(uuid.uuid4()))
    send("START", None)
    try:
        yield run
    except BaseException as error:
        send("FAIL" if isinstance(error, Exception) else "ABORT", error)
        raise
    if run.failure:
        send("FAIL", KioskoError(run.failure))
    else:
        send("COMPLETE", None)


def _send(
    workspace: Workspace, asset: str, day: date | None, run_id: str, state: str, error: BaseException | None
) -> None:
    global _paused_until
    if time.monotonic() < _paused_until:
        return
    try:
        require_extra("openlineage")
        from kiosko_platform.reports.openlineage.client import client
        from kiosko_platform.reports.openlineage.events import run_event

        event = run_event(workspace, asset, day, run_id, state, error)
        collector = client(workspace.project.root, _failed)
    except Exception as failure:
        _warn(safe_message(failure))
        return
    started, failures = time.monotonic(), _failures
    try:
        collector.emit(event)
    except Exception as failure:
        # The error's text may hold the collector's URL, with a password in it.
        status = getattr(getattr(failure, "response", None), "status_code", None)
        _failed(f"The collector answered {status}." if status else f"Sending failed with {type(failure).__name__}.")
    if _failures > failures:  # A composite transport only logs that one of its parts failed.
        _paused_until = time.monotonic() + _PAUSE_FACTOR * (time.monotonic() - started)


def _failed(cause: str) -> None:
    global _failures
    _failures += 1
    _warn(cause)


@cache
def _warn(cause: str) -> None:
    logging.getLogger("kiosko").warning("Some OpenLineage events were not sent. %s", cause)
