"""A dataset's state: what its log's entries add up to. Nothing here reads a file."""

from collections.abc import Iterable
from copy import copy
from dataclasses import dataclass, field
from datetime import date
from typing import TypeVar

from kiosko_platform.contracts.sources.address import overlap
from kiosko_platform.record.entries import (
    ContractApplied,
    Entry,
    Erased,
    Expired,
    FirstRun,
    Moved,
    Purged,
    Received,
    Redacted,
    Removal,
    Renamed,
    Retired,
    Withdrawn,
)

T = TypeVar("T")


@dataclass
class PartitionState:
    files: dict[str, str] = field(default_factory=dict)
    """Each file's id, by its present name."""
    latest: dict[str, Received] = field(default_factory=dict)
    """What last came for each file."""
    deliveries: dict[tuple[str, str], Received] = field(default_factory=dict)
    """The first arrival of each content of each file, by the file's id and the checksum."""
    names: dict[str, str] = field(default_factory=dict)
    """Each file's last name, by its id."""
    erased_lines: dict[str, list[int]] = field(default_factory=dict)
    rewritten_as: dict[str, list[str]] = field(default_factory=dict)
    withdrawn: set[str] = field(default_factory=set)
    """All three by the delivery's checksum."""

    def is_live(self, file: str, sha256: str) -> bool:
        """Whether the delivery still counts: it is neither withdrawn nor deleted."""
        return (file, sha256) in self.deliveries and sha256 not in self.withdrawn

    def original_checksum(self, name: str, checksum: str) -> str:
        """A file that an erasure has rewritten is known by the checksum that it came with."""
        originals = [sha256 for sha256, later in self.rewritten_as.items() if checksum in later]
        own = [sha256 for sha256 in originals if (self.files.get(name), sha256) in self.deliveries]
        return (own or originals or [checksum])[-1]

    def apply(self, entry: Received | Moved | Redacted | Withdrawn) -> None:
        if isinstance(entry, Received):
            self.latest[entry.file] = entry
            self.deliveries.setdefault((entry.file, entry.sha256), entry)
        if isinstance(entry, Received | Moved):
            if self.files.get(self.names.get(entry.file, "")) == entry.file:
                del self.files[self.names[entry.file]]
            self.files[entry.name], self.names[entry.file] = entry.file, entry.name
        elif isinstance(entry, Redacted):
            self.erased_lines[entry.sha256] = sorted({*self.erased_lines.get(entry.sha256, ()), *entry.lines})
            self.rewritten_as[entry.sha256] = [*self.rewritten_as.get(entry.sha256, ()), *entry.checksums]
        else:
            self.withdrawn.add(entry.sha256)

    def emptied(self) -> "PartitionState":
        """Without its deliveries. What was taken out of them stays out if they come again."""
        return PartitionState(erased_lines=self.erased_lines, rewritten_as=self.rewritten_as, withdrawn=self.withdrawn)


@dataclass
class DatasetState:
    """Callers share it, so treat it as frozen."""

    name: str | None = None
    former_names: list[str] = field(default_factory=list)
    applied: ContractApplied | None = None
    sources: list[str] = field(default_factory=list)
    """Each that it has had."""
    columns: dict[str, list[str]] = field(default_factory=dict)
    """The last name and aliases of every column that there has been, by its id. The latest come last."""
    first_run: dict[str, int] | None = None
    partitions: dict[date | None, PartitionState] = field(default_factory=dict)
    erasures: list[Erased] = field(default_factory=list)
    expired: dict[date | None, list[str]] = field(default_factory=dict)
    removals: list[Removal] = field(default_factory=list)
    purged: int = 0
    is_retired: bool = False
    """Nothing has come since its data was deleted."""

    def partition(self, day: date | None) -> PartitionState:
        return self.partitions.get(day) or PartitionState()

    @property
    def pending_removals(self) -> list[Removal]:
        return self.removals[self.purged :]

    @property
    def has_data(self) -> bool:
        return any(partition.deliveries for partition in self.partitions.values())

    def after(self, entries: Iterable[Entry]) -> "DatasetState":
        """The state once these entries are added. It copies only the partitions that they touch."""
        state, copied = _copied(self), set()
        for entry in entries:
            if isinstance(entry, Received | Moved | Redacted | Withdrawn | Expired) and entry.day not in copied:
                state.partitions[entry.day] = _copied(state.partition(entry.day))
                copied.add(entry.day)
            state._apply(entry)
        return state

    def _apply(self, entry: Entry) -> None:
        if isinstance(entry, Removal):
            self.removals.append(entry)
        match entry:
            case Renamed():
                self.former_names += [self.name] if self.name else []
                self.name = entry.name
            case ContractApplied():
                if self.is_retired and not any(overlap(each, entry.source) for each in self.sources):
                    self.expired = {}  # Another feed has the name now.
                self.applied, self.sources = entry, list(dict.fromkeys([*self.sources, entry.source]))
                gone = {column: names for column, names in self.columns.items() if column not in entry.columns}
                self.columns = gone | entry.columns
            case FirstRun():
                self.first_run = entry.sizes
            case Erased():
                if all((known.column, known.tokens) != (entry.column, entry.tokens) for known in self.erasures):
                    self.erasures.append(entry)
            case Expired():
                self.expired[entry.day] = [*self.expired.get(entry.day, ()), *entry.versions]
                self.partitions[entry.day] = self.partitions[entry.day].emptied()
            case Retired():
                self.partitions = {day: _copied(each).emptied() for day, each in self.partitions.items()}
                self.first_run, self.is_retired = None, True
            case Purged():
                self.purged = max(self.purged, entry.removals)
            case _:
                self.is_retired = self.is_retired and not isinstance(entry, Received)
                self.partitions[entry.day].apply(entry)


def _copied(state: T) -> T:
    """A copy with containers of its own."""
    twin = copy(state)
    vars(twin).update(
        {name: copy(value) for name, value in vars(state).items() if isinstance(value, dict | list | set)}
    )
    return twin
