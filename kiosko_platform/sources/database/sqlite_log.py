"""Read another account's SQLite file without making its log.

The first to open a database in WAL mode makes its log, with the file's mode. One that is read-only, or of another
owner or group, would lock writers out.
"""

import fcntl
import os
import time
from contextlib import suppress
from pathlib import Path
from stat import S_ISGID, S_IWGRP, S_IWUSR
from threading import Lock

from kiosko_platform.sources.connecting import SourceError

_MODE_OFFSET, _WAL_MODE = 18, b"\x02"
_SHARED_BYTES = 510, 0x40000002
"""The length and the start of what SQLite's readers lock."""
_TRIES, _PAUSE = 50, 0.02
_kept_open, _keeping = dict[Path, int](), Lock()


def must_read_unlocked(path: Path) -> bool:
    """The caller then connects. Closing that connection ends the lock which this may have taken."""
    if _may_make_log(path) or not os.access(path, os.R_OK):
        return False
    file = _descriptor(path)
    if os.pread(file, 1, _MODE_OFFSET) != _WAL_MODE:
        return False
    for _ in range(_TRIES):  # Without a reader's lock, the last writer could take the log away once it was seen.
        with suppress(BlockingIOError, PermissionError):
            fcntl.lockf(file, fcntl.LOCK_SH | fcntl.LOCK_NB, *_SHARED_BYTES)
            break
        time.sleep(_PAUSE)
    log, index = (Path(f"{path.resolve()}-{suffix}") for suffix in ("wal", "shm"))
    with suppress(FileNotFoundError):
        if log.stat().st_size and not index.exists():
            fcntl.lockf(file, fcntl.LOCK_UN, *_SHARED_BYTES)
            raise SourceError(f"{path} has a log that only its writers may open. Have its owner open it, and close it.")
    return not (log.exists() and index.exists())


def _may_make_log(path: Path) -> bool:
    stat, folder = path.stat(), path.resolve().parent
    new_group = folder.stat().st_gid if folder.stat().st_mode & S_ISGID else os.getegid()
    is_alike = os.geteuid() == stat.st_uid and (new_group == stat.st_gid or not stat.st_mode & S_IWGRP)
    return bool((os.geteuid() == 0 or is_alike) and stat.st_mode & S_IWUSR and os.access(folder, os.W_OK))


def _descriptor(path: Path) -> int:
    """Closing any descriptor of a file drops this process's locks on it. So one stays open until it is replaced."""
    with _keeping:
        if path in _kept_open and os.fstat(_kept_open[path]).st_ino != path.stat().st_ino:
            os.close(_kept_open.pop(path))
        if path not in _kept_open:
            _kept_open[path] = os.open(path, os.O_RDONLY)
        return _kept_open[path]
