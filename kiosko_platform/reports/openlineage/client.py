"""The OpenLineage client, configured by its own variables and files."""

import concurrent.futures.thread  # noqa: F401  # Its exit hook must be registered before ours, to run after it.
import configparser
import logging
import re
import threading
import time
from collections.abc import Callable
from functools import cache, partial
from pathlib import Path
from typing import Any

from openlineage.client import OpenLineageClient, git
from openlineage.client.transport import Transport
from openlineage.client.transport.composite import CompositeTransport
from openlineage.client.transport.console import ConsoleTransport
from openlineage.client.transport.datadog import DatadogTransport
from openlineage.client.transport.http import HttpTransport
from openlineage.client.transport.http_common import DEFAULT_RETRY_CONFIG
from openlineage.client.transport.kafka import KafkaTransport
from openlineage.client.transport.transform.transform import TransformTransport
from requests import HTTPError

from kiosko_platform.errors import KioskoError

_FLUSH_SECONDS = 10
_PAUSE_FACTOR = 20


class _Withholding(logging.Handler):
    """Some transports only log a failure. This says that there was one, without the text."""

    def __init__(self, warn: Callable[[str], None]) -> None:
        super().__init__(logging.WARNING)
        self._warn = warn

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.ERROR or record.name == CompositeTransport.__module__:  # Only it warns of one.
            self._warn("The client logged a failure. Check the collector and its credentials.")


class _Pausing:
    """After a failure, one collector is skipped for many times as long as that took.

    One that hangs then slows a long run only a little, and one that just refused an event gets the next.
    """

    def __init__(self, emit: Callable[[Any], object]) -> None:
        self._emit, self._until = emit, 0.0
        self._failure = Exception()

    def __call__(self, event: Any) -> None:
        if (started := time.monotonic()) < self._until:
            raise self._failure.with_traceback(None)  # A composite transport then goes on to its fallback.
        try:
            self._emit(event)
        except Exception as failure:
            self._failure, self._until = failure, time.monotonic() + _PAUSE_FACTOR * (time.monotonic() - started)
            raise


@cache
def client(project: Path, warn: Callable[[str], None]) -> OpenLineageClient:
    library = logging.getLogger("openlineage")  # It logs the collector's URL, and so its password.
    library.propagate, library.handlers = False, [logging.NullHandler()]
    try:
        made = OpenLineageClient(source_code_location_dir=str(project))
        # With a file that it can't read, or that names no transport, it falls back to this one.
        is_valid = made.transport.kind != "console" or bool((made.config.transport or {}).get("type"))
    except Exception:  # Its text may hold a URL or a key.
        is_valid = False
    if not is_valid:
        raise KioskoError(
            "Its configuration isn't valid. Check openlineage.yml or the OPENLINEAGE variables. A URL starts with http."
        )
    console = logging.getLogger(ConsoleTransport.__module__)  # That transport's output is its log.
    console.handlers = [logging.StreamHandler()]
    console.setLevel(logging.INFO)
    library.addHandler(_Withholding(warn))
    _adjust(made.transport)
    _hide_git_login(made, project)
    # By the time of `atexit`, Python has closed the pool of threads in which async_http looks up its host.
    threading._register_atexit(_flush, made, warn)  # type: ignore[attr-defined]
    return made


def _flush(made: OpenLineageClient, warn: Callable[[str], None]) -> None:
    """Kafka and async_http send in the background."""
    if not made.close(_FLUSH_SECONDS):
        warn(f"The collector did not take them within {_FLUSH_SECONDS} s.")


def _hide_git_login(made: OpenLineageClient, project: Path) -> None:
    """The client would send the repository's URL as it is, and a clone in CI often has a token in that."""
    facet = made.config.facets.source_code_location
    if not facet.disabled and (folder := git._find_git_dir(str(project))):
        try:
            url = git.get_git_repo_url(facet.repo_url, folder)
            facet.repo_url = url and re.sub(r"^(https?://)[^/]*@", r"\1", url.strip('"'))  # git quotes some.
        except (configparser.Error, OSError, ValueError):  # It can't read all that git can, and has no URL to send.
            facet.disabled = True


def _adjust(transport: Transport) -> None:
    if isinstance(transport, CompositeTransport):
        for each in transport.transports:
            _adjust(each)
    elif isinstance(transport, TransformTransport):
        _adjust(transport.transport)
    elif isinstance(transport, DatadogTransport):
        _adjust(transport.http)
    elif isinstance(transport, KafkaTransport):
        transport.flush = False  # It would wait five minutes for a broker that is down.
        vars(transport)["emit"] = partial(_emit_and_poll, transport)
    else:
        vars(transport)["emit"] = _Pausing(transport.emit)
    if isinstance(transport, HttpTransport):
        # The default would spend nine seconds of a step on a collector that is down, or as long as that asks for.
        if transport.config.retry == DEFAULT_RETRY_CONFIG:
            once = {"total": 1, "respect_retry_after_header": False, "raise_on_status": False}
            transport.config.retry = DEFAULT_RETRY_CONFIG | once
        transport.session.hooks["response"].append(_refuse_redirect)


def _emit_and_poll(transport: KafkaTransport, event: Any) -> None:
    """Until the producer is polled, it keeps the events that it has sent, and reports none that it couldn't."""
    try:
        type(transport).emit(transport, event)
    finally:
        if transport.producer is not None:
            transport.producer.poll(0)


def _refuse_redirect(response: Any, **_: object) -> None:
    """After one of these, as to a login page, the event would be dropped and its sending count as a success."""
    if response.status_code in (301, 302, 303):
        raise HTTPError(response=response)
