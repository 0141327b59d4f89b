"""What has become of the days before `lag_days` since they were last checked."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date

from kiosko_platform.sources.polled import DaySum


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

    @property
    def changed(self) -> set[date]:
        """Another set of columns changes every sum, and is no reason to rewrite all of history."""
        comparable = (day for day, each in self.now.items() if each.layout == self._before(day).layout)
        return {*filter(self.gain, self.now), *(day for day in comparable if self.now[day] != self._before(day))}

    @property
    def purged(self) -> set[date]:
        """A purge goes from the oldest day on, so the day at its edge may have lost only a few rows so far."""
        purged, is_at_edge = set(), True
        for day in sorted(self.now.keys() & self.extracted.keys()):
            lost = self.extracted[day] - self.now[day].rows
            is_at_edge = lost > 0 and (is_at_edge or lost >= self.extracted[day] / 4)
            if is_at_edge:
                purged.add(day)
        if sum(map(self.gain, self.now)):
            return purged
        # Other days have gained just what these have lost, so the rows were given another date.
        return {day for day in purged if self._before(day).rows < self.extracted[day] or not self.gain(day)}
