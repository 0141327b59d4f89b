"""What every source of deliveries provides."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack
from datetime import date, datetime
from itertools import groupby
from pathlib import Path
from typing import NamedTuple

from kiosko_platform.contracts.contract import Contract
from kiosko_platform.sources.manifest import SentManifest, stated_time
from kiosko_platform.storage.workspace import Workspace


class SourceItem(NamedTuple):
    """One thing that a source offers: a file, a data file in a zip file, or a day of a table."""

    name: str
    day: date | None
    path: Path | None
    """The file on this machine that holds it."""


Files = dict[str, SourceItem]
"""The items of one day, by name."""


def by_file(items: Iterable[SourceItem]) -> list[list[SourceItem]]:
    """Group items as `discover` lists them, so that a zip file is written once for all its members."""
    return [list(own) for _, own in groupby(items, key=lambda item: item.path)]


class Arrival(NamedTuple):
    time: datetime
    stated: bool
    """The sender gave this time. Otherwise it only says when the item was last modified."""


class Fetched(NamedTuple):
    path: Path
    """A private copy, whose extension says how to read it."""
    sha256: str


class Source(ExitStack, ABC):
    """A source is an inbox: an item that it no longer offers changes no table. Close it after fetching from it."""

    def __init__(self, workspace: Workspace, contract: Contract) -> None:
        super().__init__()
        self.workspace, self.contract = workspace, contract

    @abstractmethod
    def discover(self) -> Iterable[SourceItem]:
        """Every item, also those outside the dataset's start and end. This reads no content."""

    @abstractmethod
    def version(self, item: SourceItem) -> str:
        """A text that changes whenever the item may have been sent again. It is cheap to get."""

    @abstractmethod
    def size(self, item: SourceItem) -> int:
        """Bytes or rows. It tells an item that was there at the first run from a later one of its name."""

    @abstractmethod
    def modified(self, item: SourceItem) -> datetime: ...

    @abstractmethod
    def fetch(self, item: SourceItem, folder: Path) -> Fetched:
        """Copy the item into the folder. Raises UnreadableError if it is unusable, and SourceError if the source is."""

    def announce(self, items: Sequence[SourceItem]) -> None:
        """Say what is fetched next, so that a source that can may get several at once."""

    @property
    def outage(self) -> str | None:
        """The cause, if it is known that nothing can be fetched for now."""
        return None

    def manifest(self, name: str) -> SentManifest | None:
        """The manifest that came with the item of this name."""
        return None

    def arrival(self, item: SourceItem) -> Arrival:
        stated = stated_time(self.manifest(item.name), self.contract.source.timezone)
        return Arrival(stated or self.modified(item), stated is not None)

    def purge(self, changes: Mapping[SourceItem, Path | None], version: str) -> None:
        """Give items of one file other content, or delete them, if it still has this version.

        A source that is read-only does nothing.
        """

    def delete(self, items: Iterable[SourceItem]) -> None:
        for own in by_file(items):
            self.purge(dict.fromkeys(own), self.version(own[0]))
