"""What has become of the days before `lag_days` since they were last checked."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from functools import cached_property

from kiosko_platform.sources.polled import DaySum

_MUCH = 0.25


@dataclass(frozen=True)
class OlderDays:
    now: Mapping[date, DaySum]
    checked: Mapping[date, DaySum]
    """As of the last check."""
    extracted: Mapping[date, int]
    """How many rows each had when it was last extracted."""

    def _before(self, day: date) -> DaySum:
        return self.checked.get(day) or DaySum(rows=self.extracted.get(day, 0), total=0, layout="")

    def gain(self, day: date) -> int:
        return self.now[day].rows - self._before(day).rows

    @cached_property
    def changed(self) -> set[date]:
        """Another set of columns changes every sum, and is no reason to rewrite all of history."""
        comparable = (day for day, each in self.now.items() if each.layout == self._before(day).layout)
        return {*filter(self.gain, self.now), *(day for day in comparable if self.now[day] != self._before(day))}

    @cached_property
    def purged(self) -> dict[date, bool]:
        """The days that look purged, each with whether its purge had begun by the last check.

        A purge goes from the oldest day on, and may spare a few rows. The day at its edge may have lost little so far.
        """
        # If other days have gained just what some have lost, those rows were given another date.
        were_moved = not sum(map(self.gain, self.now))
        purged, most_rows_before, had_begun = {}, 0, False
        for day in sorted(day for day in self.now if self.extracted.get(day)):
            had, has = self.extracted[day], self.now[day].rows
            is_at_edge, lost_much = most_rows_before < _MUCH * had, had - has >= _MUCH * had
            had_lost = self._before(day).rows < had
            had_begun = is_at_edge and (had_begun or had_lost)
            if has < had and (is_at_edge or lost_much) and (had_lost or not were_moved):
                purged[day] = had_begun
            most_rows_before = 0 if lost_much else max(most_rows_before, has)
        return purged

    @property
    def doubtful(self) -> set[date]:
        """The purged days whose change is more than a known purge going on."""
        return {day for day in self.changed & self.purged.keys() if not self.purged[day] or self.gain(day) >= 0}
