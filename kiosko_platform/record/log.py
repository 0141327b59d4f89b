"""Each dataset's log: `data/records/datasets/ID/log.jsonl`. One line holds the entries that were appended together."""

import os
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import NamedTuple

from pydantic import TypeAdapter, ValidationError

from kiosko_platform.errors import KioskoError
from kiosko_platform.record.entries import Entry
from kiosko_platform.record.state import DatasetState
from kiosko_platform.storage.disk import signature
from kiosko_platform.storage.workspace import Workspace

_EMPTY = DatasetState()


class _Read(NamedTuple):
    signature: tuple[int, int, int] | None
    lines: bytes
    state: DatasetState


_last_read: dict[Path, _Read] = {}


@cache
def _line_format() -> TypeAdapter[list[Entry]]:
    return TypeAdapter(list[Entry])


class DatasetLog:
    def __init__(self, workspace: Workspace, dataset_id: str) -> None:
        self.workspace, self.id = workspace, dataset_id
        self.path = workspace.path("records", "datasets", dataset_id, "log.jsonl")

    def state(self) -> DatasetState:
        return self._read().state

    def length(self) -> int:
        """Grows with each entry."""
        return len(self._read().lines)

    def append(self, entries: Sequence[Entry]) -> None:
        """Add all of the entries or, if the process dies, none."""
        if not entries:
            return
        line = _line_format().dump_json(list(entries)) + b"\n"
        with self.workspace.disk.lock(f"{self.id}.log"):
            if not self.path.exists():
                self.workspace.disk.write(self.path, line)
                return
            with self.path.open("r+b") as file:
                file.seek(len(self._read().lines))
                file.truncate()  # A killed writer may have left half a line.
                file.write(line)
                file.flush()
                os.fsync(file.fileno())

    def _read(self) -> _Read:
        """Only lines that this process hasn't seen are parsed."""
        before = _last_read.get(self.path) or _Read(None, b"", _EMPTY)
        try:
            now = signature(self.path)
            if now == before.signature:
                return before
            content = self.path.read_bytes()
        except FileNotFoundError:
            return _Read(None, b"", _EMPTY)
        lines = content[: content.rfind(b"\n") + 1]
        if not lines.startswith(before.lines):
            before = _Read(None, b"", _EMPTY)
        try:
            new = [_line_format().validate_json(line) for line in lines[len(before.lines) :].splitlines()]
        except ValidationError:
            raise KioskoError(f"{self.workspace.label(self.path)} is damaged. Restore it from a backup.") from None
        read = _last_read[self.path] = _Read(now, lines, before.state.after(entry for line in new for entry in line))
        return read


def log_of(workspace: Workspace, dataset: str) -> DatasetLog:
    return DatasetLog(workspace, workspace.dataset_ids[dataset])


def state_of(workspace: Workspace, dataset: str) -> DatasetState:
    return log_of(workspace, dataset).state()


def stored_states(workspace: Workspace) -> dict[str, DatasetState]:
    """Of every dataset that has a log, by its id, whether or not it still has a contract."""
    ids = sorted(next(os.walk(workspace.path("records", "datasets")), ("", [], []))[1])
    return {dataset_id: DatasetLog(workspace, dataset_id).state() for dataset_id in ids}
