"""Sources outside the project. Only `poll` and `fetch` connect to one: all else reads the last poll's inventory.

So `kiosko status`, `kiosko query` and planning are as quick for these as for files, and work while a source is down.
"""

from abc import abstractmethod
from collections.abc import Collection, Iterator
from datetime import UTC, date, datetime, timedelta
from functools import cached_property
from pathlib import Path

from kiosko_platform.checksum import sha256_of
from kiosko_platform.contracts.declared import digest
from kiosko_platform.contracts.sources.address import source_address
from kiosko_platform.errors import safe_message
from kiosko_platform.sources.connecting import FileError, SourceError
from kiosko_platform.sources.file_names import copy_path
from kiosko_platform.sources.source import Fetched, Source, SourceItem
from kiosko_platform.stored_model import StoredModel


class Listed(StoredModel):
    """An item as a poll saw it."""

    day: date | None
    version: str
    size: int
    """The bytes of a file, or the rows of an extract."""
    modified: datetime


class ListedFile(StoredModel):
    """A file in a remote folder. It is an item, holds items, is a manifest, or fits no pattern."""

    size: int
    modified: datetime
    version: str
    first_seen: datetime
    """When a poll first saw this version."""
    is_whole: bool = False
    members: dict[str, int] = {}
    """The size of each member of a zip file."""
    text: str | None = None
    """A manifest's content."""
    refusal: str | None = None
    """Why the server wouldn't give the poll its list of members, or its manifest."""


class DaySum(StoredModel):
    """A day's rows in a database, as a poll summed them up."""

    rows: int
    total: int
    layout: str


class OlderCheck(StoredModel):
    """The last check of a database's days before the lag."""

    day: date = date.min
    was_early: bool = False
    """It came before it was due, as the next one may not."""
    passed_over: list[date] = []
    """The days that changed and weren't extracted, as something was erased or withdrawn from them."""
    seem_purged: list[date] = []
    """The days that changed and weren't extracted, as they may have been purged."""
    failure: str | None = None


class Inventory(StoredModel):
    settings: str = ""
    items: dict[str, Listed] = {}
    files: dict[str, ListedFile] = {}
    undated_rows: int = 0
    """Rows of a table that belong to no day, and so to no item."""
    state: str | None = None
    """While a database gives the same, there is no need to sum up its rows again."""
    unsettled: list[date | None] = []
    """The days that changed between the poll and their extract. After the next poll they are extracted again."""
    sums: dict[date, DaySum] = {}
    older: OlderCheck = OlderCheck()
    listed_at: datetime | None = None
    """When the last poll that succeeded began."""
    polled_at: datetime | None = None
    failure: str | None = None
    """Why the last poll failed, or a fetch after it."""


class PolledSource(Source):
    days_with_removals: frozenset[date] = frozenset()
    """Those whose last delivery was withdrawn, or had a person erased from it. Whoever polls says which."""

    @abstractmethod
    def _list(self, before: Inventory, now: datetime, days: Collection[date]) -> Inventory:
        """Connect, and return what the source offers now."""

    @abstractmethod
    def _copy(self, item: SourceItem, target: Path) -> None: ...

    @cached_property
    def _settings(self) -> str:
        """Changes when the contract names another place, or divides it into other days."""
        source = self.contract.source
        day_column = source.database and source.database.day_column
        return digest(source_address(self.contract), day_column, source.timezone, str(source.start), str(source.end))

    @property
    def _place(self) -> tuple[str, ...]:
        return "sources", self.workspace.dataset_ids[self.contract.dataset], "inventory.json"

    @property
    def _lock_name(self) -> str:
        return f"kiosko.source.{self.workspace.dataset_ids[self.contract.dataset]}"

    @cached_property
    def inventory(self) -> Inventory:
        """It is empty from a change of the settings until the next poll that succeeds."""
        stored = self._stored()
        if stored.settings == self._settings:
            return stored
        return Inventory(failure=stored.failure, polled_at=stored.polled_at if stored.failure else None)

    def _stored(self) -> Inventory:
        return self.workspace.load(Inventory, "records", *self._place) or Inventory()

    def _store(self, inventory: Inventory) -> None:
        self.workspace.save(Inventory, inventory, "records", *self._place)
        vars(self).pop("inventory", None)

    @property
    def outage(self) -> str | None:
        return self.inventory.failure

    @property
    def is_due(self) -> bool:
        """Whether the sensor should poll it now. It leaves alone one that is being polled."""
        source, last = self.contract.source, self.inventory.polled_at
        config = source.database or source.remote
        has_waited = not last or not config or abs(datetime.now(UTC) - last) >= timedelta(minutes=config.poll_minutes)
        return has_waited and not self.workspace.disk.is_held(self._lock_name)

    def poll(self, days: Collection[date] = ()) -> Inventory:
        """Look at the source, and store what it offers or why it can't be reached. `days` are checked however old."""
        with self.workspace.disk.lock(self._lock_name):
            before, now = self._stored(), datetime.now(UTC)
            known = before if before.settings == self._settings else Inventory(items=before.items, files=before.files)
            try:
                found = self._list(known, now, days).model_copy(update={"listed_at": now, "settings": self._settings})
            except Exception as error:  # Whatever a driver raises, the other datasets must run.
                found = before.model_copy(update={"failure": self._about(error)})
            self._store(found.model_copy(update={"polled_at": now}))
        return self.inventory

    def _about(self, error: Exception) -> str:
        return f"Can't read {self.contract.source.database or self.contract.source.remote}. {safe_message(error)}"

    def discover(self) -> Iterator[SourceItem]:
        return (SourceItem(name, listed.day, None) for name, listed in self.inventory.items.items())

    def version(self, item: SourceItem) -> str:
        listed = self.inventory.items[item.name]
        if self.contract.retention and not self.contract.daily:  # A snapshot's retention counts from its last arrival.
            return f"{listed.version} {listed.modified.isoformat()}"
        return listed.version

    def size(self, item: SourceItem) -> int:
        return self.inventory.items[item.name].size

    def modified(self, item: SourceItem) -> datetime:
        return self.inventory.items[item.name].modified

    def fetch(self, item: SourceItem, folder: Path) -> Fetched:
        """After one failure, other days don't each wait for the source. The next poll tries it again."""
        if self.outage:
            raise SourceError(self.outage)
        target = copy_path(folder, item.name)
        try:
            self._copy(item, target)
        except FileError:
            raise
        except SourceError as error:
            with self.workspace.disk.lock(self._lock_name):
                self._store(self._stored().model_copy(update={"failure": self._about(error)}))
            raise SourceError(self._about(error)) from None
        return Fetched(target, sha256_of(target))
