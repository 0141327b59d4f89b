"""Send OpenLineage events for each step, if a collector is configured. No failure of that fails the step."""

import logging
import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import date
from functools import cache, partial
from pathlib import Path

import polars as pl

from kiosko_platform.errors import KioskoError, safe_message
from kiosko_platform.sources.connecting import require_extra
from kiosko_platform.storage.workspace import Workspace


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
        send("FAIL" if isinstance(error, Exception | pl.exceptions.PanicException) else "ABORT", error)
        raise
    if run.failure:
        send("FAIL", KioskoError(run.failure))
    else:
        send("COMPLETE", None)


def _send(
    workspace: Workspace, asset: str, day: date | None, run_id: str, state: str, error: BaseException | None
) -> None:
    try:
        require_extra("openlineage")
        from kiosko_platform.reports.openlineage.client import client
        from kiosko_platform.reports.openlineage.events import run_event

        event = run_event(workspace, asset, day, run_id, state, error)
        collector = client(workspace.project.root, _warn)
    except Exception as failure:
        _warn(safe_message(failure))
        return
    try:
        collector.emit(event)
    except Exception as failure:
        # The error's text may hold the collector's URL, with a password in it.
        status = getattr(getattr(failure, "response", None), "status_code", None)
        _warn(f"The collector answered {status}." if status else f"Sending failed with {type(failure).__name__}.")


@cache
def _warn(cause: str) -> None:
    logging.getLogger("kiosko").warning("Some OpenLineage events were not sent. %s", cause)
