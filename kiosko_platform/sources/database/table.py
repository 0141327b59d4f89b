"""A table or query as a source. Each day's rows, or all rows of a snapshot, are one item."""

from collections.abc import Collection, Mapping
from contextlib import AbstractContextManager
from datetime import date, datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

from kiosko_platform.contracts.contract import NUMBERS
from kiosko_platform.contracts.declared import digest, header_key
from kiosko_platform.contracts.sources.connections import DatabaseConfig
from kiosko_platform.sources.database.older_days import changed_days
from kiosko_platform.sources.database.opening import open_database
from kiosko_platform.sources.database.reader import Checksum, DatabaseReader
from kiosko_platform.sources.file_names import extract_name
from kiosko_platform.sources.polled import DaySum, Inventory, Listed, PolledSource
from kiosko_platform.sources.source import SourceItem

_NO_ROWS = Checksum(0, 0)


class DatabaseTable(PolledSource):
    """An item's version is a checksum of its rows that the database computes, so only changed days are extracted."""

    @property
    def config(self) -> DatabaseConfig:
        assert self.contract.source.database
        return self.contract.source.database

    def _open(self) -> AbstractContextManager[DatabaseReader]:
        return open_database(self.config, self.contract.source.timezone, self.workspace.project.root)

    def _list(self, before: Inventory, now: datetime, days: Collection[date]) -> Inventory:
        start, in_full = self.contract.source.start, self._is_due_in_full(before, now)
        named, first_recent = {*days, *filter(None, before.unsettled)}, self._first_recent_day(before)
        since = start if in_full else max(min([first_recent, *named]), start or date.min)
        with self._open() as reader:
            state = digest(reader.state, since, self._last_day(now), sorted(named)) if reader.state else None
            if state and state == before.state:
                return before.model_copy(update={"failure": None})
            found = reader.checksums(since)
            if since and not in_full and self._has_lost_rows(before, found, since):  # They may be in any day now.
                found, since, in_full = reader.checksums(start), start, True
            layout = reader.layout()
        undated = found.pop(None, _NO_ROWS).rows if self.contract.daily else 0
        extracted = {each.day: each.size for each in self._own_items(before).values() if each.day}
        # With new settings every day is checked, but not those that the database no longer reaches back to.
        first = since if before.listed_at else min(filter(None, found), default=self._last_day(now)) - timedelta(1)
        found = {day: _NO_ROWS for day in extracted if day >= (first or date.min)} | found

        sums = {day: DaySum(**each._asdict(), layout=digest(layout)) for day, each in found.items() if day}
        older = {day for day in (*sums, *before.sums) if day < first_recent and day not in named}
        changed: set[date] = set()
        checked_in_full = before.checked_in_full
        if in_full:
            older_sums = {day: each for day, each in sums.items() if day in older}
            changed = changed_days(older_sums, before.sums, extracted, self.contract.rows_move)
            checked_in_full = None if changed else self._day_at(now)  # A change may be half done, so look again.
        else:
            sums = {day: each for day, each in sums.items() if day not in older}
            sums |= {day: each for day, each in before.sums.items() if day in older}
        wanted = {day: checksum for day, checksum in found.items() if day not in older or day in changed}
        return Inventory(
            items=self._items(before, wanted, layout, now),
            undated_rows=undated,
            state=None if changed else state,
            sums=sums,
            checked_in_full=checked_in_full,
        )

    def _items(
        self, before: Inventory, found: Mapping[date | None, Checksum], layout: object, now: datetime
    ) -> dict[str, Listed]:
        """A day that has lost all its rows is extracted too: the gate keeps its last good version, and says so."""
        by_day = {each.day: (name, each) for name, each in self._own_items(before).items()}
        # Where rows move that is no fault, but a check that is meant for a whole day would take it for one.
        skips_empty_days = self.contract.rows_move and self.contract.needs_whole_days
        for day, checksum in found.items():
            if day and (not self.contract.source.spans(day) or day > self._last_day(now)):
                continue
            version = digest(*checksum, layout, *([now] if day in before.unsettled else []))
            is_new = day not in by_day or by_day[day][1].version != version
            if is_new and (checksum.rows or not skips_empty_days):
                by_day[day] = extract_name(day), Listed(day=day, version=version, size=checksum.rows, modified=now)
        return dict(by_day.values())

    def _own_items(self, inventory: Inventory) -> dict[str, Listed]:
        """Earlier settings may have been those of a remote folder, or of a snapshot."""
        extracts = {name: each for name, each in inventory.items.items() if name.startswith("extract")}
        return {name: each for name, each in extracts.items() if bool(each.day) == self.contract.daily}

    def _first_recent_day(self, before: Inventory) -> date:
        """The lag counts back from the last poll that succeeded, so that an outage leaves no gap."""
        return self._day_at(before.listed_at) - timedelta(self.config.lag_days) if before.listed_at else date.min

    def _is_due_in_full(self, before: Inventory, now: datetime) -> bool:
        last = before.checked_in_full
        return not last or not self.contract.daily or abs(self._day_at(now) - last).days >= self.config.full_check_days

    def _has_lost_rows(self, before: Inventory, found: Mapping[date | None, Checksum], since: date) -> bool:
        counts: dict[date | None, int] = {None: before.undated_rows}
        if not self.contract.rows_move:
            counts |= {day: each.rows for day, each in before.sums.items() if day >= since}
        return any(found.get(day, _NO_ROWS).rows < rows for day, rows in counts.items())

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
