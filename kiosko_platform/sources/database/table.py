"""A table or query as a source. Each day's rows, or all rows of a snapshot, are one item."""

from collections.abc import Collection, Mapping
from contextlib import AbstractContextManager
from datetime import date, datetime, timedelta
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo

from kiosko_platform.contracts.contract import NUMBERS
from kiosko_platform.contracts.declared import digest, header_key
from kiosko_platform.contracts.sources.connections import DatabaseConfig
from kiosko_platform.sources.connecting import SourceError
from kiosko_platform.sources.database.older_days import OlderDays
from kiosko_platform.sources.database.opening import open_database
from kiosko_platform.sources.database.reader import Checksum, DatabaseReader
from kiosko_platform.sources.file_names import extract_name
from kiosko_platform.sources.polled import DaySum, Inventory, Listed, OlderCheck, PolledSource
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
        listed, today = self._with_recent_days(before, now, days), self._day_at(now)
        if not before.listed_at or not self.contract.daily:  # All days counted as recent.
            return listed.model_copy(update={"older": OlderCheck(day=today)})
        every, last = self.config.full_check_days, before.older
        is_due = bool(every) and abs(today - last.day).days >= every
        # Rows that have been given a day, or have left theirs, may be in any day now.
        were_dated = listed.undated_rows < before.undated_rows
        is_early = bool(every) and not last.was_early and self._has_shrunk(before, listed)
        if not (is_due or were_dated or is_early):
            return listed.model_copy(update={"older": last if every else OlderCheck()})
        check = OlderCheck(day=today, was_early=not is_due)
        try:
            return self._with_older_days(listed, now, self._first_recent_day(before), check, were_dated)
        except SourceError as error:  # The recent days go on.
            return listed.model_copy(update={"older": check.model_copy(update={"failure": str(error)})})

    def _with_recent_days(self, before: Inventory, now: datetime, days: Collection[date]) -> Inventory:
        """Those within the lag, those that are named, and any that was extracted while it changed."""
        named, first_recent = {*days, *filter(None, before.unsettled)}, self._first_recent_day(before)
        start = self.contract.source.start
        since = max(min([first_recent, *named]), start or date.min) if before.listed_at else start
        with self._open() as reader:
            state = digest(reader.state, since, self._last_day(now), sorted(named)) if reader.state else None
            if state and state == before.state:
                return before.model_copy(update={"failure": None})
            found, layout = reader.checksums(since), reader.layout()
        undated = found.pop(None, _NO_ROWS).rows if self.contract.daily else 0
        # With new settings every day is checked, but not those that the database no longer reaches back to.
        first = since if before.listed_at else min(filter(None, found), default=self._last_day(now)) - timedelta(1)
        found = {day: _NO_ROWS for day in self._extracted(before) if day >= (first or date.min)} | found
        found = {day: each for day, each in found.items() if not day or day >= first_recent or day in named}
        sums = {day: each for day, each in before.sums.items() if day < first_recent} | _sums(found, layout)
        items = self._items(before, found, layout, now)
        return Inventory(items=items, undated_rows=undated, state=state, sums=sums, older=before.older)

    def _with_older_days(
        self, listed: Inventory, now: datetime, first_recent: date, check: OlderCheck, were_dated: bool
    ) -> Inventory:
        with self._open() as reader:
            found, layout = reader.checksums(self.contract.source.start), reader.layout()
        extracted = self._extracted(listed)
        checksums = {day: found.get(day, _NO_ROWS) for day in (*found, *extracted) if day and day < first_recent}
        older = OlderDays(_sums(checksums, layout), listed.sums, extracted)
        if self.contract.rows_move:  # Each update takes a row out of an older day, and is delivered in its new one.
            changed, doubtful = {day for day in older.changed if were_dated or older.gain(day) >= 0}, []
        else:
            changed, doubtful = older.changed - older.purged.keys(), sorted(older.doubtful)
        # A person's rows may come back with only the value blanked that they were erased by.
        passed_over = sorted(day for day in changed & self.days_with_removals if checksums[day].rows)
        items = self._items(listed, {day: checksums[day] for day in changed - self.days_with_removals}, layout, now)
        check = check.model_copy(update={"passed_over": passed_over, "seem_purged": doubtful})
        return listed.model_copy(update={"items": items, "sums": {**listed.sums, **older.now}, "older": check})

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

    def _extracted(self, inventory: Inventory) -> dict[date, int]:
        return {each.day: each.size for each in self._own_items(inventory).values() if each.day}

    def _has_shrunk(self, before: Inventory, listed: Inventory) -> bool:
        counts = {day: each.rows for day, each in listed.sums.items()}
        return not self.contract.rows_move and any(counts.get(day, 0) < each.rows for day, each in before.sums.items())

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


def _sums(found: Mapping[Any, Checksum], layout: object) -> dict[date, DaySum]:
    return {day: DaySum(**each._asdict(), layout=digest(layout)) for day, each in found.items() if day}
