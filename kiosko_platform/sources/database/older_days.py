"""Which days before `lag_days` are extracted again: those whose rows changed, but not those that were purged."""

from collections.abc import Mapping
from datetime import date
from itertools import accumulate

from kiosko_platform.sources.polled import DaySum


def changed_days(
    now: Mapping[date, DaySum], before: Mapping[date, DaySum], extracted: Mapping[date, int], rows_move: bool
) -> set[date]:
    """`now` has the older days, and `extracted` how many rows each had when it was last extracted."""
    changed = {day for day in now if day not in before or _differs(now[day], before[day])}
    if rows_move:  # Each update takes a row out of an older day, and is delivered in its new one.
        counts = {**extracted, **{day: each.rows for day, each in before.items()}}
        return {day for day in changed if now[day].rows >= counts.get(day, 0)}
    return changed - _purged({day: now[day].rows < rows for day, rows in extracted.items() if day in now})


def _differs(now: DaySum, before: DaySum) -> bool:
    """Another set of columns changes every sum, and is no reason to rewrite all of history."""
    return now.rows != before.rows or (now.layout == before.layout and now.total != before.total)


def _purged(has_lost_rows: Mapping[date, bool]) -> set[date]:
    """A database purges from its oldest day on, though it may spare some rows and so a whole day."""
    days = sorted(has_lost_rows)
    balances = list(accumulate((1 if has_lost_rows[day] else -1 for day in days), initial=0))
    return {day for day in days[: balances.index(max(balances))] if has_lost_rows[day]}
