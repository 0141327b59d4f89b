"""Send one message to one Apprise URL. URLs hold secrets, so none is ever logged or stored."""

import logging
import os
import re
import socket
import time
from collections.abc import Set
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, Literal, cast

from kiosko_platform.contracts.declared import digest

ANSWER_SECONDS = 30.0
"""How long an endpoint may take to answer, unless its URL sets `rto`. Apprise's own limit is four seconds."""


@dataclass(frozen=True)
class Attempt:
    outcome: Literal["sent", "failed", "unanswered"]
    """`unanswered` means that the endpoint took the request and didn't reply in time, so it may have the message."""
    recipients: Set[str]
    """A hash for each of the URL's recipients that has the message now."""


def alert_urls() -> list[str]:
    if not (text := os.environ.get("KIOSKO_ALERT_URLS", "").strip(",; \t\r\n")):
        return []
    from apprise.utils.parse import parse_urls  # Slow to import, and most runs send nothing.

    for name in ("apprise", "urllib3"):  # Both log URLs.
        logging.getLogger(name).propagate = False
        logging.getLogger(name).handlers = [logging.NullHandler()]
    return list(dict.fromkeys(url.strip() for url in parse_urls(text)))


class _Recipients:
    """Stands in for the set in which Apprise notes who has each part of a message, so that it can outlive the call."""

    def __init__(self, hashes: Set[str]) -> None:
        self.hashes = set(hashes)

    def _hash(self, slot: tuple[int | None, tuple[type, str]]) -> str:
        part, (kind, recipient) = slot
        return digest(part, None if kind is object else recipient)  # A bare object stands for all recipients.

    def __contains__(self, slot: Any) -> bool:
        return self._hash(slot) in self.hashes

    def add(self, slot: Any) -> None:
        self.hashes.add(self._hash(slot))


def notify(url: str, title: str, body: str, good_news: bool, skipped: Set[str]) -> Attempt:
    """Send the message to all the URL's recipients but the `skipped` ones, which an earlier attempt reached."""
    import apprise
    from apprise.plugins.base import _delivery_tracker

    recipients = _Recipients(skipped)
    token = _delivery_tracker.set(cast(Any, recipients))
    try:
        if (service := _service(url)) is None:
            return Attempt("failed", skipped)
        kind = apprise.NotifyType.SUCCESS if good_news else apprise.NotifyType.FAILURE
        started = time.monotonic()
        if apprise.Apprise(service).notify(body, title, kind, body_format=apprise.NotifyFormat.TEXT):
            return Attempt("sent", recipients.hashes)
        unanswered = time.monotonic() - started >= service.socket_read_timeout and _has_connected(service)
        return Attempt("unanswered" if unanswered else "failed", recipients.hashes)
    except Exception:  # Any of a hundred plugins may raise, with the URL in its message.
        return Attempt("failed", recipients.hashes)
    finally:
        _delivery_tracker.reset(token)


def _has_connected(service: Any) -> bool:
    """For a service whose time ran out. Only a mail server has one limit for connecting and for answering."""
    if service.socket_connect_timeout < service.socket_read_timeout:
        return True
    with suppress(OSError), socket.create_connection((service.smtp_host, service.port), service.socket_read_timeout):
        return True
    return False


def _service(url: str) -> Any:
    import apprise
    from apprise.plugins.email import NotifyEmail

    service: Any = apprise.Apprise.instantiate(url)
    if service is None:
        return None
    service.retry = 0  # Apprise's own retries would forget who was reached in earlier runs.
    if not re.search("[?&;]rto=", url):
        service.socket_read_timeout = ANSWER_SECONDS
    service.socket_connect_timeout = min(service.socket_connect_timeout, service.socket_read_timeout / 2)
    if service.overflow_mode == apprise.OverflowMode.UPSTREAM:  # A service refuses a message that is too long.
        service.overflow_mode = apprise.OverflowMode.SPLIT
    if isinstance(service, NotifyEmail):
        service.socket_connect_timeout = service.socket_read_timeout  # It waits this long for each answer too.
        # One refused copy would count as a failure for the whole e-mail.
        copied = {*service.cc, *service.bcc} - {address for _, address in service.targets}
        service.targets += [(False, address) for address in sorted(copied)]
        service.cc, service.bcc = set(), set()
    return service
