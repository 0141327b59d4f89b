"""A table or query as a source. Each day's rows, or all rows of a snapshot, are one item."""

from collections.abc import Collection
from contextlib import AbstractContextManager
from datetime import date, datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

from kiosko_platform.contracts.contract import NUMBERS
from kiosko_platform.contracts.declared import digest, header_key
from kiosko_platform.contracts.sources.connections import DatabaseConfig
from kiosko_platform.sources.database.opening import open_database
from kiosko_platform.sources.database.reader import Checksum, DatabaseReader
from kiosko_platform.sources.file_names import extract_name
from kiosko_platform.sources.polled import Inventory, Listed, PolledSource
from kiosko_platform.sources.source import SourceItem


class DatabaseTable(PolledSource):
    """An item's version is a checksum of its rows that the database computes, so only changed days are extracted."""

    @property
    def config(self) -> DatabaseConfig:
        assert self.contract.source.database
        return self.contract.source.database

    def _open(self) -> AbstractContextManager[DatabaseReader]:
        return open_database(self.config, self.contract.source.timezone, self.workspace.project.root)

    def _list(self, before: Inventory, now: datetime, days: Collection[date]) -> Inventory:
        source, since = self.contract.source, self._first_day_to_check(before, [*days, *filter(None, before.unsettled)])
        last_day = self._last_day(now)
        with self._open() as reader:
            state = digest(reader.state, since, last_day) if reader.state else None
            if state and state == before.state:
                return before.model_copy(update={"failure": None})
            found = reader.checksums(since)
            layout = reader.layout()
            undated = found.pop(None, Checksum(0, 0)).rows if self.contract.daily else 0
            if undated < before.undated_rows and since != source.start:  # They may have been given any day.
                found, since = reader.checksums(source.start), source.start
                undated = found.pop(None, Checksum(0, 0)).rows
        by_day = {each.day: (name, each) for name, each in before.items.items() if self._is_own(name, each)}
        # A day that has lost all its rows is extracted too: the gate keeps its last good version, and says so.
        # Where rows move that is no fault, but a check that is meant for a whole day would take it for one.
        if self.contract.daily and not (self.contract.rows_move and self.contract.needs_whole_days):
            # With new settings every day is checked, but not those that the database no longer reaches back to.
            first = since if before.listed_at else min(filter(None, found), default=last_day) - timedelta(1)
            found = {day: Checksum(0, 0) for day in by_day if day and day >= (first or date.min)} | found
        for day, checksum in found.items():
            version = digest(*checksum, layout, *([now] if day in before.unsettled else []))
            is_offered = not day or (source.spans(day) and day <= last_day)
            if is_offered and (day not in by_day or by_day[day][1].version != version):
                listed = Listed(day=day, version=version, size=checksum.rows, modified=now)
                by_day[day] = extract_name(day), listed
        return Inventory(items=dict(by_day.values()), undated_rows=undated, state=state)

    def _is_own(self, name: str, listed: Listed) -> bool:
        """Earlier settings may have been those of a remote folder, or of a snapshot."""
        return name.startswith("extract") and bool(listed.day) == self.contract.daily

    def _first_day_to_check(self, before: Inventory, days: Collection[date]) -> date | None:
        """The lag counts back from the last poll that succeeded, so that an outage leaves no gap."""
        start = self.contract.source.start
        if not before.listed_at:
            return start
        lag = self._day_at(before.listed_at) - timedelta(self.config.lag_days)
        return max(min([lag, *days]), start or date.min)

    def _day_at(self, moment: datetime) -> date:
        return moment.astimezone(ZoneInfo(self.contract.source.timezone)).date()

    def _last_day(self, now: datetime) -> date:
        """Today, unless a day in progress would fail a check that is meant for a whole one."""
        return self._day_at(now) - timedelta(1 if self.contract.needs_whole_days else 0)

    def _copy(self, item: SourceItem, target: Path) -> None:
        numbers = {key for column in self.contract.columns if column.type in NUMBERS for key in column.header_keys}
        with self._open() as reader:
            rows = reader.extract(item.day, target, lambda name: header_key(name) in numbers)
        if rows != self.size(item):  # It may be half reloaded, and have the poll's checksum again when that is done.
            with self.workspace.disk.lock(self._lock_name):
                stored = self._stored()
                self._store(stored.model_copy(update={"unsettled": [*stored.unsettled, item.day], "state": None}))
