"""Read another account's SQLite file without making its log.

The first to open a database in WAL mode makes its log, with the file's mode. One that is read-only, or of another
owner or group, would lock writers out.
"""

import fcntl
import os
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from stat import S_ISGID, S_IWGRP, S_IWUSR
from threading import RLock

from kiosko_platform.sources.connecting import SourceError

_MODE_OFFSET, _WAL_MODE = 18, b"\x02"
_SHARED_BYTES = 510, 0x40000002
"""The length and the start of what SQLite's readers lock."""
_TRIES, _PAUSE = 50, 0.02
_turns = dict[Path, RLock]()


@contextmanager
def sparing_the_log(path: Path) -> Iterator[bool]:
    """Yields whether the file must be read as immutable, with no lock of SQLite's own."""
    if _may_make_log(path) or not os.access(path, os.R_OK):
        yield False
        return
    # Closing any descriptor of a file drops all of this process's locks on it, so its readers take turns.
    with _turns.setdefault(path.resolve(), RLock()), path.open("rb") as file:
        yield os.pread(file.fileno(), 1, _MODE_OFFSET) == _WAL_MODE and not _has_log(path, file.fileno())


def side_file(path: Path, suffix: str) -> Path:
    """SQLite keeps its journal, log and index beside the file itself, not beside a link to it."""
    return Path(f"{path.resolve()}-{suffix}")


def _has_log(path: Path, descriptor: int) -> bool:
    for _ in range(_TRIES):  # Without a reader's lock, the last writer could take the log away once it was seen.
        with suppress(BlockingIOError, PermissionError):
            fcntl.lockf(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB, *_SHARED_BYTES)
            break
        time.sleep(_PAUSE)
    log, index = side_file(path, "wal"), side_file(path, "shm")
    with suppress(FileNotFoundError):
        if log.stat().st_size and not index.exists():
            raise SourceError(f"{path} has a log that only its writers may open. Have its owner open it, and close it.")
    return log.exists() and index.exists()


def _may_make_log(path: Path) -> bool:
    stat, folder = path.stat(), path.resolve().parent
    new_group = folder.stat().st_gid if folder.stat().st_mode & S_ISGID else os.getegid()
    is_alike = os.geteuid() == stat.st_uid and (new_group == stat.st_gid or not stat.st_mode & S_IWGRP)
    return bool((os.geteuid() == 0 or is_alike) and stat.st_mode & S_IWUSR and os.access(folder, os.W_OK))
