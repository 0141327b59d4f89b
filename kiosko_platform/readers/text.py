"""A text file as blocks of whole lines in UTF-8, however it is packed or encoded."""

import codecs
import gzip
import mmap
import os
import re
import tempfile
import threading
import zlib
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import IO

from kiosko_platform.errors import KioskoError, UnreadableError
from kiosko_platform.readers import chunks
from kiosko_platform.readers.chunks import MAX_RECORD_BYTES, unpack_limit

_SPOOLED_IN_MEMORY = 1 << 20
_ENCODING_FIX = (
    "If all its sender's files are Windows text, set source.encoding: cp1252, or utf-16 for Excel's Unicode Text. "
    "If only this one is, save it as UTF-8."
)
OLE_SIGNATURE, ZIP_SIGNATURE = b"\xd0\xcf\x11\xe0", b"PK\x03\x04"
XLS_SIGNATURES = (OLE_SIGNATURE, *(bytes([9, version, size, 0]) for version in (0, 2, 4, 8) for size in (4, 6, 8, 16)))
"""Excel before version 5, and many a till's export, write the sheet's records with no container around them."""
_SIGNATURES = {
    b"%PDF-": "a PDF document. Export the table as CSV or .xlsx.",
    ZIP_SIGNATURE: "a zip archive or an .xlsx workbook. Give it the extension that it was saved with.",
    OLE_SIGNATURE: "an .xls workbook or another Office document. Give it the extension that it was saved with.",
    b"\x1f\x8b": "a gzip file. Add .gz to its name.",
    b"PAR1\x15": "a Parquet file. Give it the extension .parquet.",
    b"SQLite format 3\0": "an SQLite database. Export the table as CSV.",
    b"\x89PNG\r\n": "an image. Export the table as CSV or .xlsx.",
    b"\xff\xd8\xff": "an image. Export the table as CSV or .xlsx.",
}

# Once glibc has freed a block this large, it keeps smaller ones for reuse and doesn't fault them in anew: mallopt(3).
bytes(31 << 20)


class TextFile:
    """Random access to the text. A day may have more files than a process may keep open, so few are."""

    def __init__(self, path: Path, encoding: str, files: ExitStack) -> None:
        self.path, self.lock = path, threading.Lock()
        self.spool: IO[bytes] | None = None
        """Where a packed or re-encoded file is unpacked to: memory, or a temporary file with no name."""
        self.state = _state(path.stat())
        self.size = self.state[0]
        _refuse_binary(path, encoding)
        if is_gzip(path) or not is_utf8(encoding):
            self.replace_text(_unpacked(path, encoding), files)
        self.start = len(codecs.BOM_UTF8) if self.read(0, 3) == codecs.BOM_UTF8 else 0

    def replace_text(self, blocks: Iterable[bytes], files: ExitStack) -> None:
        """From now on read these in place of the file. They may be made from its text."""
        spool = files.enter_context(tempfile.SpooledTemporaryFile(_SPOOLED_IN_MEMORY))  # noqa: SIM115
        self.size, self.spool, self.start = sum(map(spool.write, blocks)), spool, 0

    def read(self, offset: int, size: int) -> bytes:
        if self.spool:
            with self.lock:
                self.spool.seek(offset)
                return self.spool.read(size)
        with self.path.open("rb") as file:
            self._require_unchanged(file)
            if (size := min(size, self.size - offset)) <= 0:
                return b""
            # Copying from a mapping takes a quarter of the time of `read`.
            skip = offset % mmap.ALLOCATIONGRANULARITY
            with mmap.mmap(file.fileno(), skip + size, access=mmap.ACCESS_COPY, offset=offset - skip) as mapped:
                block = mapped[skip:]
            self._require_unchanged(file)
            return block

    def _require_unchanged(self, file: IO[bytes]) -> None:
        if _state(os.fstat(file.fileno())) != self.state:
            raise KioskoError(f"{self.path.name} changed while it was read. Try again once it is whole.")

    def lines_at(self, offset: int, line: int, size: int | None = None) -> bytes:
        """About `size` bytes from the start of the given line, up to a line's end, checked to be UTF-8."""
        block = self.unchecked_lines_at(offset, line, size or chunks.BLOCK_BYTES)
        with utf8_required(line):
            if not block.isascii():
                block.decode()
        return block

    def unchecked_lines_at(self, offset: int, line: int, size: int) -> bytes:
        while offset + size < self.size:
            # A look at the last few lines first saves copying the block to cut it.
            near = max(size - 4096, 0)
            if end := self.read(offset + near, size - near).rfind(b"\n") + 1:
                return self.read(offset, near + end)
            block = self.read(offset, size)
            # A carriage return at the very end may be half of a Windows line end.
            if end := block.rfind(b"\n") + 1 or block.rfind(b"\r", 0, -1) + 1:
                return block[:end]
            if size >= MAX_RECORD_BYTES:
                raise too_long(line)
            size = min(size * 2, MAX_RECORD_BYTES)
        return self.read(offset, self.size - offset)


def _refuse_binary(path: Path, encoding: str) -> None:
    """So that its sender isn't told to try another encoding."""
    with _gzip_required(), gzip.open(path) if is_gzip(path) else path.open("rb") as file:
        start = file.read(1024)
    for signature, kind in _SIGNATURES.items():
        if start.startswith(signature):
            raise UnreadableError(f"is not text, but {kind}")
    is_wide = len("a".encode(encoding).strip(codecs.BOM_UTF8)) > 1
    has_mark = start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    # Text may hold a NUL or use one control character as a separator, but it doesn't hold many kinds.
    if not is_wide and not has_mark and len(set(re.findall(b"[\x01-\x08\x0e-\x19]", start))) > 4:
        raise UnreadableError("is not text, but a binary file. Export the table as CSV or .xlsx.")


@contextmanager
def _gzip_required() -> Iterator[None]:
    try:
        yield
    except (gzip.BadGzipFile, EOFError, zlib.error):
        raise UnreadableError("is not a whole gzip file. Have it sent again.") from None


def _state(stat: os.stat_result) -> tuple[int, int, int]:
    return stat.st_size, stat.st_mtime_ns, stat.st_ino


@contextmanager
def utf8_required(line: int) -> Iterator[None]:
    """Around the decoding of a block that starts on this line."""
    try:
        yield
    except UnicodeDecodeError as error:
        line += len((error.object[: error.start] + b".").splitlines()) - 1
        raise UnreadableError(f"is not UTF-8 (line {line}). {_ENCODING_FIX}") from None


def too_long(line: int) -> UnreadableError:
    return UnreadableError(
        f"has a record longer than the limit of {MAX_RECORD_BYTES >> 20} MiB, which starts on line {line}. "
        "If a quote opens there, close it."
    )


def is_markup(start: bytes) -> bool:
    """Whether a file that begins so is HTML or XML, in UTF-16 or in any encoding that extends ASCII."""
    tags = rb"(?i)^[\s\xef\xbb\xbf\xfe\xff]*<(?:[!?]|(?:html|head|meta|body|style|table|div|font|h[1-6]|b|br|p)\b)"
    return bool(re.match(tags, start.replace(b"\0", b"")))


def is_gzip(path: Path) -> bool:
    return path.suffix.lower() == ".gz"


def is_utf8(encoding: str) -> bool:
    return codecs.lookup(encoding).name in ("utf-8", "utf-8-sig")


def _unpacked(path: Path, encoding: str) -> Iterator[bytes]:
    limit = room = unpack_limit(path.stat().st_size)
    try:
        with _gzip_required(), gzip.open(path) if is_gzip(path) else path.open("rb") as file:
            blocks: Iterator[bytes] = iter(partial(file.read, 1 << 20), b"")
            if not is_utf8(encoding):
                blocks = (text.encode() for text in codecs.iterdecode(blocks, encoding))
            for block in blocks:
                if (room := room - len(block)) < 0:
                    raise UnreadableError(f"unpacks to more than its limit of {limit >> 20:,} MiB. Send it unpacked.")
                yield block
    except UnicodeError:
        raise UnreadableError(f"is not {encoding} text. Set source.encoding to what its sender exports.") from None
