"""Zip files. Each data file in one is a delivery, named `ZIP/MEMBER`. A member's name is never used as a path."""

import re
import shutil
import struct
import zlib
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from datetime import date
from functools import lru_cache
from pathlib import Path
from typing import IO
from zipfile import ZIP_DEFLATED, ZIP_STORED, BadZipFile, ZipFile, ZipInfo

from kiosko_platform.contracts.sources.file_pattern import day_of, matches
from kiosko_platform.errors import UnreadableError
from kiosko_platform.readers.chunks import unpack_limit
from kiosko_platform.readers.text import ZIP_SIGNATURE
from kiosko_platform.sources.file_names import copy_path, is_ignored

MAX_MEMBERS = 10_000
_BLOCK_BYTES = 8 << 20
_ENTRY_START = b"PK\x01\x02"
_ENCRYPTED, _UTF8_NAME = 1, 0x800
# Everything else in a zip file counts as data, so that a file that can't be read is reported and not passed over.
_NOT_DATA = re.compile(
    r"\.(?:md|pdf|docx?|rtf|html?|png|jpe?g|gif|svg|log|md5|sha\d*|sig|asc)$"
    r"|(?:^|/)(?:read.?me|l[eé]eme|licen[cs]e|not[ea]s?|info|about|manifest|checksums?)(?:\.txt|\.json)?$",
    re.IGNORECASE,
)


def is_zip(name: str) -> bool:
    return name.lower().endswith(".zip")


@lru_cache(maxsize=1 << 16)
def split_name(name: str) -> tuple[str, str]:
    """Split an item's name, or a pattern, into the file and the part inside it. That is empty unless it is a zip."""
    found = re.fullmatch(r"(.*?\.zip)/(.+)", name, re.IGNORECASE | re.DOTALL)
    return (found[1], found[2]) if found else (name, "")


def takes(pattern: str, name: str) -> bool:
    """Whether `source.files` reads this file or item, or something in it."""
    outer, inner = split_name(pattern)
    if matches(pattern, name):
        return not inner or bool(split_name(name)[1])
    return is_zip(name) and matches(outer, name) if inner else matches(pattern, split_name(name)[0])


def items_in(pattern: str, name: str, members: Collection[str]) -> dict[str, date | None]:
    """Return the day of each item in a file that the pattern takes. `members` are a zip file's, if it can be read.

    A zip file with nothing to offer is itself an item, so that fetching it says what is wrong.
    """
    outer, inner = split_name(pattern)
    if inner and members:
        names = (f"{name}/{member}" for member in members)
        return {each: day_of(pattern, each) for each in names if matches(pattern, each)}
    data = [f"{name}/{member}" for member in members if not _NOT_DATA.search(member)]
    return dict.fromkeys(data or [name], day_of(outer, name))


@contextmanager
def _whole_zip_required() -> Iterator[None]:
    try:
        yield
    except UnicodeDecodeError:
        raise UnreadableError("has a member whose name is marked as UTF-8, and isn't. Have it renamed.") from None
    except (BadZipFile, EOFError, zlib.error, NotImplementedError, ValueError):
        raise UnreadableError("is not a whole zip file. Have it sent again.") from None


class Archive:
    """An open zip file. Raises UnreadableError if it is damaged, or past a limit."""

    def __init__(self, file: IO[bytes], size: int) -> None:
        with _whole_zip_required():
            self._zip = ZipFile(file)
        entries, limit = self._zip.infolist(), unpack_limit(size)
        if len(entries) > MAX_MEMBERS:
            raise UnreadableError(f"holds more than the limit of {MAX_MEMBERS:,} files. Send it as several.")
        # zipfile doesn't notice when a damaged length makes one entry swallow the next.
        swallows = any(_ENTRY_START in entry.comment + entry.extra + entry.orig_filename.encode() for entry in entries)
        # In a file that is cut short it may find the directory of a member, such as a workbook, and read that.
        file.seek(0)
        is_inner = file.read(4) == ZIP_SIGNATURE and all(entry.header_offset for entry in entries)
        if swallows or is_inner or not all(0 <= entry.header_offset < size for entry in entries):
            raise UnreadableError("is not a whole zip file. Have it sent again.")
        # zipfile stops at a member's declared size, so a false one can't get round this.
        if sum(entry.file_size for entry in entries) > limit:
            raise UnreadableError(f"unpacks to more than its limit of {limit >> 20:,} MiB. Send its files unpacked.")
        for entry in (entry for entry in entries if not entry.flag_bits & _UTF8_NAME):
            with suppress(UnicodeError):
                entry.filename = _name_in_utf8(entry)
        self._members = _by_name(entries)
        self.names = list(self._members)
        self.sizes = {name: entry.file_size for name, entry in self._members.items() if not _is_litter(name)}
        """Without what file managers and unfinished transfers add."""

    def unpack(self, member: str, target: Path) -> None:
        if member not in self._members:
            raise UnreadableError("holds no data file, such as a .csv. Have it sent again.")
        if is_zip(member):
            raise UnreadableError("is a zip file inside a zip file. Have its files put in the outer one.")
        with _whole_zip_required(), self._open(self._members[member]) as packed, target.open("wb") as unpacked:
            shutil.copyfileobj(packed, unpacked, _BLOCK_BYTES)

    def _open(self, entry: ZipInfo) -> IO[bytes]:
        if entry.flag_bits & _ENCRYPTED:
            raise UnreadableError("is protected by a password. Have it sent without one.")
        # zipfile would unpack a block of any other kind in memory, whatever its size.
        if entry.compress_type not in (ZIP_STORED, ZIP_DEFLATED):
            raise UnreadableError("is packed in a way that Kiosko doesn't read. Have it zipped with Deflate.")
        return self._zip.open(entry)

    def has_data_besides(self, members: Collection[str]) -> bool:
        return any(name not in members and not _NOT_DATA.search(name) for name in self.sizes)

    def write_copy(self, target: Path, changes: Mapping[str, Path | None]) -> None:
        """Write a copy in which these members have other content, or are left out."""
        changed = {self._members[name].header_offset: content for name, content in changes.items()}
        with _whole_zip_required(), ZipFile(target, "w") as copy:
            copy.comment = self._zip.comment
            for entry in self._zip.infolist():
                content = changed.get(entry.header_offset)
                if entry.header_offset in changed and not content:
                    continue
                same = ZipInfo(entry.filename, entry.date_time)
                same.external_attr, same.file_size = entry.external_attr, entry.file_size
                same.compress_type, same.create_system = entry.compress_type, entry.create_system
                with content.open("rb") if content else self._open(entry) as source, copy.open(same, "w") as member:
                    shutil.copyfileobj(source, member, _BLOCK_BYTES)


def _name_in_utf8(entry: ZipInfo) -> str:
    """zipfile assumes cp437. But Linux and macOS write UTF-8, and tools on Windows add it in an extra field."""
    stored, extra = entry.orig_filename.encode("cp437"), entry.extra
    while len(extra) >= 4:
        kind, size = struct.unpack("<2sH", extra[:4])
        if kind == b"up" and extra[4:9] == struct.pack("<BL", 1, zlib.crc32(stored)):
            return extra[9 : 4 + size].decode()
        extra = extra[4 + size :]
    return entry.filename.encode("cp437").decode()


def _is_litter(name: str) -> bool:
    return "__MACOSX" in name.split("/") or is_ignored(name)


def _by_name(entries: list[ZipInfo]) -> dict[str, ZipInfo]:
    """Leave out folders. A member whose name is taken gets a number in front."""
    named: dict[str, ZipInfo] = {}
    for position, entry in enumerate(entries, 1):
        parts = [part for part in re.split(r"[/\\]", entry.filename) if part not in ("", ".", "..")]
        name = "/".join(parts)
        if not name or entry.filename.endswith(("/", "\\")):
            continue
        while name in named:
            name = f"{position}/{name}"
        named[name] = entry
    return named


@contextmanager
def open_archive(path: Path) -> Iterator[Archive]:
    try:
        file = path.open("rb")
    except (FileNotFoundError, PermissionError):
        raise UnreadableError("can't be opened. Check its permissions.") from None
    with file:
        yield Archive(file, path.stat().st_size)


def unpacked(path: Path, folder: Path, pattern: str = "") -> dict[str, Path]:
    """Return a file by its name or, for a zip file, its data files, unpacked into the folder.

    Of `source.files`, only a part that names members applies.
    """
    if not is_zip(path.name):
        return {path.name: path}
    inner = split_name(pattern)[1]
    with open_archive(path) as archive:
        names = items_in(f"*.zip/{inner}" if inner else "*.zip", path.name, archive.sizes) or [path.name]
        copies = {name: copy_path(folder, name) for name in names}
        for name, copy in copies.items():
            archive.unpack(split_name(name)[1], copy)
    return copies
