"""`source.files`: which files are a dataset's, and which day each is for."""

import re
from collections.abc import Mapping
from datetime import date
from functools import lru_cache
from pathlib import PurePath
from unicodedata import normalize

_PARTS = {
    "{date}": r"(?<!\d)(?P<year>\d{4})[-_.]?(?P<month>\d\d)[-_.]?(?P<day>\d\d)",
    "{month}": r"(?<!\d)(?P<year>\d{4})[-_.]?(?P<month>\d\d)(?!\d)",
    "{hour}": r"(?P<hour>[01]\d|2[0-3])",
    "**/": "(?:.*/)?",
    "*": "[^/]*?",
    "?": "[^/]",
}
_DATE = re.compile(r"\{date(?::([^{}*?]*))?\}")
"""`{date}`, or with a format, as in `{date:%d.%m.%Y}`."""
_CODES = {"%d": r"(?P<day>\d\d?)", "%m": r"(?P<month>\d\d?)", "%Y": r"(?P<year>\d{4})", "%y": r"(?P<year>\d\d)"}
# A daily pattern that ends in one of these takes them all: stores don't agree on a format.
EXTENSIONS = r"\.(?:(?:csv|tsv|jsonl?|ndjson)(?:\.gz)?|xlsx?|parquet|zip)"
YEAR_LAST = re.compile(r"(?<!\d)[0-3]?\d([-_.])[0-3]?\d\1(?:19|20)\d\d(?!\d)")
"""A plain `{date}` doesn't take `03-08-2026`, which may be in August or in March."""


def has_date(pattern: str) -> bool:
    return bool(_DATE.search(pattern))


def is_dated(pattern: str) -> bool:
    return has_date(pattern) or "{month}" in pattern


def date_formats(pattern: str) -> list[str]:
    return [found[1] for found in _DATE.finditer(pattern) if found[1] is not None]


def is_date_format(text: str) -> bool:
    return sorted(re.findall("%.?", text.replace("%y", "%Y"))) == ["%Y", "%d", "%m"]


def date_regex(date_format: str, codes: Mapping[str, str] = _CODES) -> str:
    """A day or month may lack its leading zero, unless it touches another number."""
    regex = "".join(codes.get(piece) or re.escape(piece) for piece in re.split("(%.)", date_format))
    if re.search("%.%", date_format):
        regex = regex.replace(r"\d?", r"\d")
    return rf"(?<!\d){regex}(?!\d)"


@lru_cache
def _compiled(pattern: str) -> re.Pattern[str]:
    """Only `*`, `**/`, `?` and the placeholders are special, so brackets in a name are just brackets."""
    stem, any_format = normalize("NFC", pattern), 0
    if is_dated(pattern):
        stem, any_format = re.subn(f"{EXTENSIONS}$", "", stem, flags=re.IGNORECASE)
    body = ""
    parts = _PARTS | {f"{{date:{each}}}": date_regex(each) for each in date_formats(stem) if is_date_format(each)}
    for piece in re.split(f"({'|'.join(map(re.escape, parts))})", stem):
        part = parts.get(piece) or re.escape(piece)
        for name in re.findall(r"\?P<(\w+)>", body):  # A placeholder may come twice, and the first counts.
            part = part.replace(f"?P<{name}>", "?:")
        body += part
    return re.compile(body + EXTENSIONS * any_format, re.IGNORECASE)


@lru_cache(maxsize=1 << 16)  # A run lists the landing folder several times.
def matches(pattern: str, name: str) -> bool:
    return bool(_compiled(pattern).fullmatch(normalize("NFC", name)))


@lru_cache(maxsize=1 << 16)
def day_of(pattern: str, name: str) -> date | None:
    """The day in a name under `data/landing`, if it fits the pattern and is a real date."""
    found = _compiled(pattern).fullmatch(normalize("NFC", name))
    parts = found.groupdict() if found else {}
    if "year" not in parts:
        return None
    try:
        return date(int(f"20{parts['year']}"[-4:]), int(parts["month"]), int(parts.get("day", 1)))
    except ValueError:
        return None


def hour_of(pattern: str, name: str) -> int | None:
    found = _compiled(pattern).fullmatch(normalize("NFC", name)) if "{hour}" in pattern else None
    return int(found["hour"]) if found else None


def name_without_day(pattern: str, name: str, day: date) -> str:
    """What a file has in common with the same sender's file of another day, in whatever format."""
    numbers = {"%d": f"0?{day.day}", "%m": f"0?{day.month}", "%Y": f"{day:%Y}", "%y": f"{day:%y}"}
    spellings = [date_regex(each, numbers) for each in date_formats(pattern)]
    spellings.append("[-_.]?".join(day.isoformat().split("-")[: 2 if "{month}" in pattern else 3]))
    return re.sub(f"(?i){'|'.join(spellings)}|{EXTENSIONS}$", "", name.lower())


def filled_in(pattern: str, day: date, hour: str = "00") -> str:
    dated = _DATE.sub(lambda found: day.strftime(found[1]) if found[1] else str(day), pattern)
    return dated.replace("{month}", str(day)[:7]).replace("{hour}", hour)


def day_in(pattern: str, path: PurePath) -> date | None:
    """The same for a file that may be anywhere."""
    return day_of(pattern, "/".join(path.parts[-1 - pattern.count("/") :])) or day_of(PurePath(pattern).name, path.name)


def top_folder(pattern: str) -> tuple[str, int | None]:
    """The folder that all of a pattern's files are under, and how many levels below it they can be."""
    folder = re.split(r"[*?{]", pattern)[0].rpartition("/")[0]
    rest = pattern.removeprefix(folder).lstrip("/")
    return folder, None if "**" in rest else rest.count("/")


def may_be_under(pattern: str, folder: str) -> bool:
    """Whether a file in the folder, or deeper, can fit the pattern."""
    start = "/".join(pattern.split("/")[: folder.count("/") + 1])
    return "**" in start or matches(f"{start}/", f"{folder}/")


def expected_name(pattern: str, day: date | None) -> str:
    return filled_in(pattern, day, "*") if day else pattern
