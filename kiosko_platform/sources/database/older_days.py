"""Which days before `lag_days` are extracted again: those whose rows changed, but not those that were purged."""

from collections.abc import Mapping
from datetime import date

from kiosko_platform.sources.polled import DaySum


def changed_days(
    now: Mapping[date, DaySum], before: Mapping[date, DaySum], extracted: Mapping[date, int], rows_move: bool
) -> set[date]:
    """`now` has the older days, and `extracted` how many rows each had when it was last extracted."""
    known = {day: DaySum(rows=extracted.get(day, 0), total=0, layout="") for day in now} | dict(before)
    changed = {day for day in now if _differs(now[day], known[day])}
    if rows_move:  # Each update takes a row out of an older day, and is delivered in its new one.
        return {day for day in changed if now[day].rows >= known[day].rows}
    return changed - _purged(now, extracted)


def _differs(now: DaySum, before: DaySum) -> bool:
    """Another set of columns changes every sum, and is no reason to rewrite all of history."""
    return now.rows != before.rows or (now.layout == before.layout and now.total != before.total)


def _purged(now: Mapping[date, DaySum], extracted: Mapping[date, int]) -> set[date]:
    """A purge goes from the oldest day on, so the day at its edge may have lost only a few rows so far."""
    purged, is_at_edge = set(), True
    for day in sorted(now.keys() & extracted.keys()):
        lost = extracted[day] - now[day].rows
        is_at_edge = lost > 0 and (is_at_edge or lost >= extracted[day] / 4)
        if is_at_edge:
            purged.add(day)
    return purged
