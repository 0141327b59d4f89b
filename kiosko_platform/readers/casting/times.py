"""Dates and times as people write them. One that has two readings is not read."""

import re
from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import date
from functools import partial
from typing import Any, Literal

import polars as pl

from kiosko_platform.contracts.column_types import time_layout
from kiosko_platform.contracts.contract import Column
from kiosko_platform.contracts.sources.locales import locale_named, words_of
from kiosko_platform.contracts.sources.source import SourceConfig
from kiosko_platform.readers.casting.centuries import in_century, takes_short_years
from kiosko_platform.readers.casting.fast_timestamps import microseconds_of_day
from kiosko_platform.readers.casting.local_times import respelled

_MANY = 10_000
"""For fewer times, setting up the arithmetic of `fast_timestamps` takes longer than strptime does."""
_UTC = pl.Datetime("us", "UTC")
_EITHER: tuple[Literal["earliest", "latest"], ...] = ("earliest", "latest")
_MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {name[:size]: n for n, name in enumerate(_MONTHS.split(), 1) for size in (3, 4, 9)}
_PARTS = dict(zip("dembBhyY", "ddmmmmyy", strict=True))
_WRITTEN = (
    r"(?i)^(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? +)?"
    r"(?:(?<y1>[0-9]{4})[-/. ](?<m1>[0-9]{1,2}|[a-z]{3,9})[-/. ](?<d1>[0-9]{1,2})"
    r"|(?<y2>[0-9]{4})(?<m2>[0-9]{2})(?<d2>[0-9]{2})"
    r"|(?<d3>[0-9]{1,2})(?:st|nd|rd|th|\.)?[-/ ]?(?<m3>[a-z]{3,9})\.?,?[-/ ]?(?<y3>[0-9]{4})"
    r"|(?<m4>[a-z]{3,9})\.?[-/ ](?<d4>[0-9]{1,2})(?:st|nd|rd|th)?,?[-/ ](?<y4>[0-9]{4})"
    r"|(?<first>[0-9]{1,2})[-/.](?<second>[0-9]{1,2})[-/.](?<y5>[0-9]{4}))"
    r"(?:(?:T|,?\s+(?:at )?)(?<clock>[0-9]{1,2}:[0-9]{2}(?::[0-9]{2})?|[0-9]{6})(?:[.,](?<fraction>[0-9]{1,6})0*)?"
    r"(?:\s*(?<half>[ap])\.?m\.?)?\s*"
    r"(?:(?<zone>Z|UTC|GMT)?(?:(?<sign>[-+])(?<hours>[01][0-9])(?::?(?<minutes>[0-5][0-9]))?)?|(?<name>[a-z]{3,5})))?$"
)
_ISO = re.compile(r"\d{4}([-/])\d\d\1\d\d(?:([T ])\d\d:\d\d(:\d\d(\.\d{1,6})?)?(Z|[-+]\d\d:\d\d)?)?", re.ASCII)


def quick_times(text: pl.Series, samples: Sequence[str], column: Column, source: SourceConfig) -> pl.Expr:
    """Values in the declared format or, failing one, those written in ISO just as the middle sample is."""
    timezone = source.timezone
    if column.format:
        read = _strptime(text, time_layout(column.format), column)
        if takes_short_years(column, source):
            read = read.to_frame().select(in_century(pl.first(), column)).to_series()
        return _checked(read, column.format, timezone)
    sample = samples[len(samples) // 2] if samples else ""
    if not (shape := _ISO.fullmatch(sample)) or (column.type == "date" and shape[2]):
        return pl.lit(None, pl.Date if column.type == "date" else _UTC)
    dash, gap, seconds, fraction, zone = shape.groups()
    layout = (
        f"%Y{dash}%m{dash}%d"
        + (f"{gap}%H:%M" if gap else "")
        + (":%S" if seconds else "")
        + ("%.f" if fraction else "")
    )
    layout += {None: "", "Z": "Z"}.get(zone, "%:z")
    if len(text) > _MANY and seconds and not fraction and all(each.startswith(sample[:11]) for each in samples):
        local = _mostly_one_day(text, sample, partial(_strptime, layout=layout, column=column))
    else:
        local = _strptime(text, layout, column)
    # strptime also takes short years, and a longer fraction than can be stored.
    return _checked(local, layout, timezone, pl.lit(text).str.len_bytes() == len(sample))


def _strptime(text: pl.Series, layout: str, column: Column) -> pl.Series:
    if column.type == "date":
        return text.str.to_date(layout, strict=False, cache=False)
    return text.str.to_datetime(layout, time_unit="us", strict=False, cache=False)


def _mostly_one_day(text: pl.Series, sample: str, parse: Callable[[pl.Series], pl.Series]) -> pl.Series:
    day, zone = sample[:11], sample[19:]
    midnight = parse(pl.Series([f"{day}00:00:00{zone}"]))
    ticks = microseconds_of_day(text, day, zone) + midnight.to_physical()
    if ticks.null_count() > text.null_count():
        others = ticks.is_null().arg_true()
        ticks = ticks.scatter(others, parse(text.gather(others)).to_physical())
    return ticks.cast(midnight.dtype)


def _checked(read: pl.Series, layout: str, timezone: str, *conditions: pl.Expr) -> pl.Expr:
    local = pl.lit(read)
    if read.dtype == pl.Date:
        return pl.when(local >= date(1000, 1, 1), *conditions).then(local)
    zoned = re.search("%[:#]*z|%\\+|(?:Z|UTC|GMT)$|^%s$", layout)
    moment = local.cast(_UTC) if zoned else _localized(local, timezone)
    return pl.when(moment.to_physical() >= _YEAR_1000, *conditions).then(moment)


_YEAR_1000 = -30_610_224_000_000_000


def _localized(local: pl.Expr, timezone: str) -> pl.Expr:
    if timezone == "UTC":
        return local.cast(_UTC)
    return local.dt.replace_time_zone(timezone, ambiguous="null", non_existent="null").dt.convert_time_zone("UTC")


def read_times(text: pl.Series, column: Column, source: SourceConfig) -> pl.Series:
    """Any spelling that has one reading. A declared format or locale rules out the other order of day and month."""
    locale = locale_named(source.locale) if source.locale else None
    codes = re.findall("%-?([dembBhyY])", column.format or "")
    order = declared = "".join(dict.fromkeys(_PARTS[code] for code in codes))
    if "d" not in order or "m" not in order:
        order = locale.order if locale and locale.order[0] != "y" else ""
    elif "m" not in codes:  # A format that names the month says nothing of dates in digits.
        order = locale.order if locale else ""
    # A word that is another month in English, as Sesotho's `Jan` for June, is left to the locale.
    clashing = [word for word, n in locale.months.items() if _MONTH_NUMBERS.get(word, n) != n] if locale else []
    english = text.str.replace_many(clashing, ["?"], ascii_case_insensitive=True) if clashing else text
    read = _read_written(english, column, source.timezone, order)
    if locale and len(left := read.is_null().arg_true()):
        if len(declared) == len(locale.order):
            locale = replace(locale, order=order, named_order=declared)
        literal_words = words_of(re.sub("%[-:#.0-9]*[A-Za-z]", " ", column.format or ""))
        locale = replace(locale, fillers=locale.fillers | literal_words)
        plain = respelled(text.gather(left), locale, column, takes_short_years(column, source))
        read = read.scatter(left, _read_written(plain, column, source.timezone, ""))
    return read


def _read_written(text: pl.Series, column: Column, timezone: str, order: str) -> pl.Series:
    """In digits or in English. `order` is that of day and month, such as `dmy`, if it is known."""

    def number(*names: str) -> pl.Expr:
        return pl.coalesce(names).cast(pl.Int64, strict=False)

    first, second, word = number("first"), number("second"), pl.coalesce("m1", "m2", "m3", "m4")
    if order:
        day_first = pl.lit(order.index("d") < order.index("m"))
    else:
        day_first = pl.when((first > 12) | (first == second)).then(True).when(second > 12).then(False)
    day = pl.coalesce(number("d1", "d2", "d3", "d4"), pl.when(day_first).then(first).when(~day_first).then(second))
    month = pl.coalesce(
        word.cast(pl.Int64, strict=False),
        word.str.to_lowercase().replace_strict(_MONTH_NUMBERS, default=None),
        pl.when(day_first).then(second).when(~day_first).then(first),
    )
    clock = pl.col("clock").fill_null("00:00").str.replace(r"^(.):", "0$1:").str.replace_all(":", "")
    hour, minute, sec = (clock.str.pad_end(6, "0").str.slice(n, 2).cast(pl.Int64) for n in (0, 2, 4))
    half = pl.col("half").str.to_lowercase()
    hour = pl.when(half.is_null()).then(hour).when(hour <= 12).then(hour % 12 + 12 * (half == "p"))
    year = number("y1", "y2", "y3", "y4", "y5")
    sound = (year >= 1000) & (pl.col("fraction").is_null() | (clock.str.len_bytes() == 6))
    stamp = pl.when(sound).then(pl.format("{}-{}-{} {}:{}:{}", year, month, day, hour, minute, sec))
    local = stamp.str.to_datetime("%Y-%m-%d %H:%M:%S", time_unit="us", strict=False, cache=False)
    local += pl.duration(microseconds=pl.col("fraction").fill_null("0").str.pad_end(6, "0").cast(pl.Int64))
    parts = text.str.extract_groups(_WRITTEN).struct.unnest().with_columns(local=local)
    local = pl.col("local")
    if column.type == "date":  # Spreadsheets add midnight to a date. Any other time would be lost.
        return parts.select(pl.when(local == local.dt.truncate("1d")).then(local.dt.date())).to_series()
    east = (number("hours") * 60 + number("minutes").fill_null(0)) * (1 - 2 * (pl.col("sign") == "-").cast(pl.Int64))
    zoned = pl.col("zone").is_not_null() | pl.col("sign").is_not_null()
    moment: Any = pl.when(zoned).then((local - pl.duration(minutes=east.fill_null(0))).cast(_UTC))
    if parts["name"].count():
        moment = moment.when(pl.col("name").is_not_null()).then(_named(local, pl.col("name"), timezone))
    return parts.select(moment.otherwise(_localized(local, timezone))).to_series()


def _named(local: pl.Expr, name: pl.Expr, timezone: str) -> pl.Expr:
    """The moment at which the zone's clocks showed this time under this abbreviation, such as PDT."""
    first, last = (local.dt.replace_time_zone(timezone, ambiguous=each, non_existent="null") for each in _EITHER)
    fitting = (pl.when(each.dt.to_string("%Z") == name.str.to_uppercase()).then(each) for each in (first, last))
    return pl.coalesce(fitting).dt.convert_time_zone("UTC")


def time_advice(text: pl.Expr, column: Column, source: SourceConfig) -> pl.Expr:
    """Why a text that looks like a time wasn't read, where a contract key would settle it."""
    if column.format:
        return pl.lit(f"is not a {column.type} in the format {column.format}")
    local = text.str.replace("T", " ").str.head(16).str.to_datetime("%Y-%m-%d %H:%M", strict=False)
    in_words = ": if it is in another language, set source.locale"
    if source.locale:
        in_words = f" that source.locale {source.locale} reads: set the column's format"
    timezone, small = source.timezone, "(?:0?[1-9]|1[0-2])"
    return (
        pl.when(
            text.str.contains(rf"^(?:{small}[-/.]{small}[-/.][0-9]{{4}}|[0-9]+[-/. ]+\w+[-/. ]+[0-9]{{2}}\.?(?: |$))")
            & ~text.str.contains("^[0-9]{4}")
        )
        .then(pl.lit("can be read two ways: set the column's format"))
        .when(text.str.contains(r":[0-9]{2}[.,][0-9]{7}"))
        .then(pl.lit("is finer than a microsecond: to drop the rest, set the column's format, with %.f"))
        .when(text.str.contains(r"^[2-6][0-9]{4}(?:[.,][0-9]+)?$"))
        .then(pl.lit("looks like a spreadsheet's day number: format those cells as dates before saving"))
        .when(local.is_not_null() & _localized(local, timezone).is_null())
        .then(pl.lit(f"is skipped or repeated by a clock change in source.timezone {timezone}: add its offset"))
        .when(text.str.contains(r":[0-9]{2}(?:\s*[AP]M)?\s+[A-Z]{2,4}T$") & ~text.str.ends_with("GMT"))
        .then(pl.lit(f"names a zone that source.timezone {timezone} didn't have then: set source.timezone"))
        .when(text.str.contains(r"\pL{3}|\p{Han}|[ap]\.\sm") & text.str.contains("[0-9]{4}"))
        .then(pl.lit(f"is not a {column.type}{in_words}"))
    )
