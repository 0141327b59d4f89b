"""`source.files`, proposed from the names of a few deliveries."""

import re
from collections.abc import Sequence
from datetime import UTC, date, datetime
from itertools import takewhile
from pathlib import Path

from kiosko_platform.contracts.sources.file_pattern import YEAR_LAST, date_regex, day_in, day_of, is_date_format
from kiosko_platform.errors import KioskoError
from kiosko_platform.sources.zip_file import is_zip

_DATE = re.compile(r"(?<!\d)(?:19|20)\d\d[-_.]?\d\d[-_.]?\d\d")
_MONTH = re.compile(r"(?<!\d)(?:(?:19|20)\d\d[-_.]|20[2-9]\d)(?:0[1-9]|1[0-2])(?!\d)")


def file_pattern(names: Sequence[str], date_format: str | None = None) -> dict[str, str]:
    """`files`, and `start` if they are daily, for names under data/landing."""
    if not names:
        raise KioskoError("There is nothing to draft from. Name at least one file.")
    if date_format and not is_date_format(date_format):
        raise KioskoError("--date-format has %d, %m and %Y or %y, once each, as in %d.%m.%Y.")
    if date_format and not any(_dated(name, date_format) for name in names):
        raise KioskoError(f"{names[0]} has no date in the format {date_format}. Correct --date-format.")
    if not date_format and not any(_dated(name, None) for name in names):
        date_format = _year_last_format(names)
    dated = [found for name in names if (found := _dated(name, date_format))]
    if dated and len(dated) < len(names):
        undated = next(name for name in names if not _dated(name, date_format))
        raise KioskoError(f"{undated} has no date in its name, as the others do. Rename it, or leave it out.")
    if not dated:
        return _monthly_pattern(names) or {"files": _common_path(names)}
    days, befores, afters = zip(*dated, strict=True)
    # A daily pattern takes every format, so one extension can stand for the others.
    stems = [re.sub(r"\.[A-Za-z]+(?:\.gz)?$", "", after) for after in afters]
    for tails in ([stem + afters[0][len(stems[0]) :] for stem in stems], afters):
        pattern = _common_path(befores) + _placeholder(date_format) + _common_path(tails)
        if all(day_of(pattern, name) == day for name, day in zip(names, days, strict=True)):
            return {"files": pattern, "start": str(min(days))}
    raise KioskoError("No one pattern fits the names of these files. Name them alike, such as sales/2026-08-03.csv.")


def _monthly_pattern(names: Sequence[str]) -> dict[str, str] | None:
    """It takes two months to tell a monthly feed from a snapshot with a month in its name."""
    pattern = _common_path([_MONTH.sub("\0", name, count=1) for name in names]).replace("\0", "{month}")
    months = {day_of(pattern, name) for name in names}
    if None in months or len(months) < 2 or max(filter(None, months)).year > datetime.now(UTC).year + 1:
        return None
    return {"files": pattern, "start": str(min(filter(None, months)))}


def _year_last_format(names: Sequence[str]) -> str | None:
    """The one order of day and month that makes a date of every name that has such a number."""
    if not (found := [each for each in map(YEAR_LAST.search, names) if each]):
        return None
    formats = [found[0][1].join(order) for order in (("%d", "%m", "%Y"), ("%m", "%d", "%Y"))]
    fitting = [each for each in formats if all(_dated(written[0], each) for written in found)]
    if len(fitting) > 1:
        raise KioskoError(
            f"In {found[0].string}, either the day or the month may come first. "
            f"Add --date-format {formats[0]} if it is the day, or else --date-format {formats[1]}"
        )
    return fitting[0] if fitting else None


def _placeholder(date_format: str | None) -> str:
    return f"{{date:{date_format}}}" if date_format else "{date}"


def _dated(name: str, date_format: str | None) -> tuple[date, str, str] | None:
    """The day, and the text around it with * for what goes with the day: a month's folder, or the time of export."""
    candidates = re.finditer(date_regex(date_format) if date_format else _DATE, name)
    in_file_first = sorted(candidates, key=lambda found: "/" in name[found.end() :])
    for found in in_file_first:
        if day := day_of(_placeholder(date_format), found[0]):
            before = re.sub(r"(?<![^/=])(?:19|20)\d\d(?:[-_/]?(?:\w+=)?\d\d){0,2}(?=/)", _stars, name[: found.start()])
            return day, before, re.sub(r"(?<![A-SU-Za-z\d])\d(?:[-_:]?\d){3,}", "*", name[found.end() :])
    return None


def _stars(found: re.Match[str]) -> str:
    return re.sub(r"\d[-_\d]*", "*", found[0])


def _common_path(paths: Sequence[str]) -> str:
    split = [path.split("/") for path in paths]
    if len({len(parts) for parts in split}) == 1:
        return "/".join(map(_common_name, zip(*split, strict=True)))
    shared = _shared_start([parts[:-1] for parts in split])
    return "/".join([*shared, "**", _common_name([parts[-1] for parts in split])])


def _common_name(names: Sequence[str]) -> str:
    """Whole words only: S01 and S02 give *, as S10 may come next."""
    if len(set(names)) == 1:
        return names[0]
    split = [re.findall(r"[^\W_]+|.", name) for name in names]
    head = _shared_start(split)
    tail = _shared_start([words[len(head) :][::-1] for words in split])
    return re.sub(r"\*+", "*", "".join([*head, "*", *reversed(tail)]))


def _shared_start(lists: Sequence[Sequence[str]]) -> list[str]:
    return [items[0] for items in takewhile(lambda items: len(set(items)) == 1, zip(*lists, strict=False))]


def day_of_sample(pattern: str | None, path: Path) -> date | None:
    """A zip file's member is in a folder that is named as the zip file."""
    return day_in(pattern or "", path.parent if is_zip(path.parent.name) else path)
