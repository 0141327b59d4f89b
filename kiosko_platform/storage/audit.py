"""The audit log: one JSON line an event, each sealed to the one before under a secret key.

The head, kept apart from the log, says where the log should end. It is written after the event, so a log may run
past its head, but never stop short of it.
"""

import hmac
import json
import os
import secrets
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from kiosko_platform.errors import KioskoError
from kiosko_platform.storage.disk import Disk, file_identity, joined, owner_only, private_folder

Event = dict[str, Any]
LOG = "audit/events.jsonl"
_SEAL_AT = 67  # Bytes from a seal's start to its line's end.


@dataclass(frozen=True)
class _Head:
    count: int = 0
    seal: str = ""
    size: int = 0


class AuditLog:
    def __init__(self, disk: Disk) -> None:
        self.disk = disk
        self.path, self.head_path, self.key_path = (
            joined(disk, name) for name in (LOG, "keys/audit.head", "keys/audit.key")
        )

    def version(self) -> object:
        """Changes whenever `events` may."""
        try:
            return file_identity(str(self.path)), file_identity(str(self.key_path))
        except FileNotFoundError:
            return object()

    def append(self, events: Sequence[Event]) -> None:
        with self.disk.lock("kiosko.audit"):
            if not self.key_path.exists() and not self.path.exists():
                # The head comes first, so a key without one always means that it was removed.
                self._write_head(_Head(), key := secrets.token_hex(32).encode())
                self.disk.write(self.key_path, key)
            key = self._key()
            private_folder(self.path.parent)
            with open(self.path, "ab+", opener=owner_only) as file:
                head = self._resume(file, key)
                count, seal = head.count, head.seal
                for event in events:
                    entry = {"seq": (count := count + 1), "event_time": datetime.now(UTC).isoformat(), **event}
                    seal = _seal(key, seal, json.dumps(entry).encode())
                    file.write(json.dumps(entry | {"seal": seal}).encode() + b"\n")
                file.flush()
                os.fsync(file.fileno())
                self._write_head(_Head(count, seal, file.tell()), key)

    def _resume(self, file: Any, key: bytes) -> _Head:
        """Go on from the head, so that a cut-off tail stays visible, and take in what a killed writer left past it."""
        head = self._head(key) or _Head(seal="the head was lost", size=file.seek(0, os.SEEK_END))
        file.seek(head.size)
        for line in file.readlines():
            if seal := _verified(line, head.seal, key):
                head = _Head(head.count + 1, seal, head.size + len(line))
            elif not line.endswith(b"\n") and _starts_entry(line, head.count + 1):
                file.truncate(file.seek(0, os.SEEK_END) - len(line))
        if file.seek(0, os.SEEK_END) and os.pread(file.fileno(), 1, file.tell() - 1) != b"\n":
            file.write(b"\n")
        return head

    def problem(self) -> tuple[int, str | None]:
        """How many entries are sound, and what is wrong after them, if anything is."""
        if not self.path.exists() and not self.key_path.exists():
            return 0, "it is gone, and so is its key" if (self.disk.data / "warehouse/tables").exists() else None
        if not self.key_path.exists():
            return 0, "its key, data/keys/audit.key, is lost"
        key, count, seal = self._key(), 0, ""
        head = self._head(key)
        for line in self._lines(0):
            if not line.endswith(b"\n") and head and count >= head.count and _starts_entry(line, count + 1):
                break
            if not (seal := _verified(line, seal, key)) or (head and head.count == count + 1 and head.seal != seal):
                moved = not _starts_entry(line, count + 1)
                return count, f"line {count + 1}: " + (
                    "an entry was removed, added or moved here" if moved else "the entry was edited"
                )
            count += 1
        if not head:
            return count, f"line {count + 1}: the record of where the log ends, data/keys/audit.head, is lost or edited"
        if count < head.count:
            return count, f"line {count + 1}: the log is cut off, and should have {head.count} entries"
        return count, None

    def events(self, offset: int = 0, seal: str = "") -> Iterator[tuple[Event, int]]:
        """Each genuine event, with the place after it. From a place and its seal on, if the log still has them."""
        if not self.path.exists():
            return
        key = self._key()
        if offset and not next(self._lines(offset - _SEAL_AT), b"").startswith(seal.encode()):
            offset, seal = 0, ""
        for line in self._lines(offset):
            offset += len(line)
            if _verified(line, seal, key):
                yield json.loads(line), offset
            seal = line[-_SEAL_AT:-3].decode(errors="replace")

    def _lines(self, offset: int) -> Iterator[bytes]:
        if self.path.exists():
            with self.path.open("rb") as file:
                file.seek(offset)
                yield from file

    def _key(self) -> bytes:
        try:
            return self.key_path.read_bytes()
        except FileNotFoundError:
            raise KioskoError(
                "The audit log's key, data/keys/audit.key, is lost. Restore it from a backup. To start a new log "
                "instead, move data/audit elsewhere."
            ) from None

    def _head(self, key: bytes) -> _Head | None:
        try:
            seal, _, body = self.head_path.read_bytes().partition(b" ")
            return _Head(*json.loads(body)) if seal.decode() == _seal(key, "head", body) else None
        except (FileNotFoundError, ValueError):
            return None

    def _write_head(self, head: _Head, key: bytes) -> None:
        body = json.dumps([head.count, head.seal, head.size]).encode()
        self.disk.write(self.head_path, _seal(key, "head", body).encode() + b" " + body)


def _seal(key: bytes, previous: str, body: bytes) -> str:
    return hmac.new(key, previous.encode() + body, "sha256").hexdigest()


def _verified(line: bytes, previous: str, key: bytes) -> str:
    """The line's seal if it is right, else nothing."""
    body, _, rest = line.rpartition(b', "seal": "')
    seal = _seal(key, previous, body + b"}")
    return seal if hmac.compare_digest(rest, seal.encode() + b'"}\n') else ""


def _starts_entry(line: bytes, number: int) -> bool:
    start = b'{"seq": %d,' % number
    return line.startswith(start) or start.startswith(line)
