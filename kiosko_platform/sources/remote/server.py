"""What each kind of file server provides."""

import io
import shutil
from collections.abc import Iterator
from contextlib import AbstractContextManager
from datetime import datetime
from pathlib import Path
from typing import IO, Any, NamedTuple, Protocol

from kiosko_platform.contracts.sources.connections import RemoteConfig
from kiosko_platform.sources.connecting import require_extra

_BLOCK_BYTES = 8 << 20


class RemoteFile(NamedTuple):
    name: str
    """Its path under the contract's `remote.url`."""
    size: int
    modified: datetime
    version: str


class FileServer(Protocol):
    shows_unfinished_uploads: bool
    downloads_at_once: int

    def list(self, pattern: str) -> Iterator[RemoteFile]:
        """Yield the files that fit the pattern, and the others in the folders near them."""

    def read(self, file: RemoteFile, start: int, size: int) -> bytes:
        """Return exactly these bytes of this version of the file, or raise ChangedError."""


def open_server(config: RemoteConfig) -> AbstractContextManager[FileServer]:
    """Whatever goes wrong with the server is raised as a SourceError."""
    require_extra(config.scheme)
    if config.scheme == "s3":
        from kiosko_platform.sources.remote.s3 import open_s3

        return open_s3(config)
    from kiosko_platform.sources.remote.sftp import open_sftp

    return open_sftp(config)


def open_file(server: FileServer, file: RemoteFile) -> IO[bytes]:
    """Return a file object that can seek, so that a zip file's members are listed without fetching them."""
    return io.BufferedReader(_Ranges(server, file), 1 << 16)


def download(server: FileServer, file: RemoteFile, target: Path) -> None:
    with target.open("wb") as copy:
        shutil.copyfileobj(open_file(server, file), copy, _BLOCK_BYTES)


class _Ranges(io.RawIOBase):
    def __init__(self, server: FileServer, file: RemoteFile) -> None:
        self.server, self.file, self.position = server, file, 0

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        self.position = max(0, offset + (0, self.position, self.file.size)[whence])
        return self.position

    def readinto(self, buffer: Any) -> int:
        size = max(0, min(len(buffer), _BLOCK_BYTES, self.file.size - self.position))
        if size:
            buffer[:size] = self.server.read(self.file, self.position, size)
        self.position += size
        return size
