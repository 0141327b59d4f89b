"""A connection to PostgreSQL that can't hang, and whose errors show neither a password nor a value."""

import os
import socket
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import dataclass
from types import TracebackType
from typing import Any

import psycopg2
import psycopg2.errorcodes

from kiosko_platform.interrupts import interruptible
from kiosko_platform.sources.connecting import CONNECT_SECONDS, SourceError
from kiosko_platform.sources.database.url import DatabaseUrl

# The errors of these classes name objects and settings. Any other may quote a value.
_SAFE_ERROR_CLASSES = ("08", "0A", "25", "28", "2B", "3D", "3F", "40", "42", "53", "54", "55", "57")
_ABOUT_SYNTAX_OR_A_NAME = ("42601", "42602", "42704", "42883", "42P01", "3F000")
_OF_NAMES_IN_VALUES = ("42703", "0A000")
"""Users' SQL may raise these too for a value. Kiosko's own raises them only for a table's columns."""
_LARGEST_SETTING = 2**31 - 1
_printed = threading.local()


@dataclass(frozen=True)
class _QuietHook:
    """If the server ends a session in a COPY, psycopg2 prints the error, which quotes a row, and raises another."""

    usual: Callable[..., object]

    def __call__(self, kind: type[BaseException], error: BaseException, traceback: TracebackType | None) -> None:
        if isinstance(error, SystemError) and isinstance(error.__cause__, psycopg2.Error):
            _printed.error = error.__cause__
        else:
            self.usual(kind, error, traceback)


@contextmanager
def connect(url: DatabaseUrl, timeout_seconds: int = CONNECT_SECONDS, is_source: bool = False) -> Iterator[Any]:
    """Yield a psycopg2 connection, and close it. Its errors are raised as SourceError."""
    login = {"host": url.host, "port": url.port, "user": url.user, "password": url.password, "dbname": url.database}
    options: dict[str, Any] = {"connect_timeout": min(CONNECT_SECONDS, timeout_seconds), "application_name": "kiosko"}
    # psycopg2 ends a COPY without letting other threads run, so `watched` can't cut that wait short.
    options["tcp_user_timeout"] = min((timeout_seconds + 1) * 1000, _LARGEST_SETTING)
    # Even an empty value would keep libpq from taking PGPASSWORD and the like.
    options |= {key: value for key, value in login.items() if value} | url.options | {"client_encoding": "utf8"}
    if not isinstance(sys.excepthook, _QuietHook):
        sys.excepthook = _QuietHook(sys.excepthook)
    _printed.error = None
    try:
        with closing(_log_in(options)) as connection:
            yield connection
    except psycopg2.Error as raised:
        error = _printed.error or raised
        if _may_quote_a_value(error, is_source):
            cause = f"error {error.pgcode}, {_error_name(str(error.pgcode))}"
        else:
            # libpq gives a line for each of the host's addresses. The one that answered says most.
            refusal = next((line for line in str(error).splitlines() if "FATAL:" in line), str(error))
            cause = (error.diag.message_primary or url.scrubbed(refusal)).rstrip(".")
        raise SourceError(f"PostgreSQL says: {cause}.") from None


def _may_quote_a_value(error: psycopg2.Error, is_source: bool) -> bool:
    """An error about syntax or a name that points at no place in the SQL is about a value, as in `to_tsquery(note)`."""
    # A function's RAISE gives any text any code, and the SQL that it executes may be built from a value.
    if error.diag.source_function == "exec_stmt_raise" or "EXECUTE" in (error.diag.context or ""):
        return True
    if error.pgcode in _ABOUT_SYNTAX_OR_A_NAME or (is_source and error.pgcode in _OF_NAMES_IN_VALUES):
        # A function's usual fault is to call another by an unqualified name.
        return not (error.diag.statement_position or (error.pgcode == "42883" and error.diag.internal_position))
    return bool(error.pgcode and not error.pgcode.startswith(_SAFE_ERROR_CLASSES))


def _log_in(options: dict[str, Any]) -> Any:
    try:
        return psycopg2.connect(**options)
    except UnicodeDecodeError as error:  # A refusal comes in the server's own encoding.
        raise psycopg2.OperationalError(error.object.decode(errors="replace")) from None


def _error_name(code: str) -> str:
    try:
        return psycopg2.errorcodes.lookup(code).lower().replace("_", " ")
    except KeyError:
        return "which a function raised"


@contextmanager
def watched(connection: Any, seconds: int, message: str, progress: Callable[[], object]) -> Iterator[None]:
    """Cut the connection, and raise this message, once `progress` has returned the same for that many seconds.

    libpq has no timeout for an answer, and would wait for a frozen server for ever. Nor does it heed Ctrl-C.
    """
    done, timed_out = threading.Event(), threading.Event()

    def cut() -> None:
        with suppress(OSError):
            link.shutdown(socket.SHUT_RDWR)

    def watch() -> None:
        last, since = progress(), time.monotonic()
        while not done.wait(0.25):
            if progress() != last:
                last, since = progress(), time.monotonic()
            elif time.monotonic() - since > seconds:
                timed_out.set()
                cut()
                return

    with socket.socket(fileno=os.dup(connection.fileno())) as link, interruptible(cut):
        watcher = threading.Thread(target=watch, daemon=True)
        watcher.start()
        try:
            yield
        except psycopg2.Error:
            if timed_out.is_set():
                raise SourceError(message) from None
            raise
        finally:
            done.set()
            watcher.join()
