"""Dates and times in the words of `source.locale`, respelled year first."""

import re
from collections.abc import Iterable

import polars as pl

from kiosko_platform.contracts.contract import Column
from kiosko_platform.contracts.sources.locales import INVISIBLE, WORD, Locale
from kiosko_platform.readers.casting.centuries import in_century

_ZONE = r"\s*(?:(?:utc|gmt)?[-+][0-9]{2}:?[0-9]{2}|[a-z]{1,5})$"


def respelled(text: pl.Series, locale: Locale, column: Column, short_years: bool) -> pl.Series:
    """`sáb, 15 de agosto de 2026, 3:05 p. m.` as `2026-08-15 3:05 pm`. Null if a word is not the locale's."""
    parts = _day_and_time(text, locale)
    days = parts["day"].unique().drop_nulls()  # Many times share a few days.
    dates = parts["day"].replace_strict(days, _dates(days, locale, column, short_years), default=None)
    return (dates.cast(pl.String) + " " + parts["time"]).str.strip_chars()


def _dates(days: pl.Series, locale: Locale, column: Column, short_years: bool) -> pl.Series:
    parts, order, named_order = days.to_frame("day"), locale.order, locale.named_order
    words, numbers = pl.col("day").str.extract_all(WORD), pl.col("day").str.extract_all("[0-9]+")
    only_months = {word: month for word, month in locale.months.items() if word not in locale.fillers}
    sure, possible = (
        words.list.eval(pl.element().replace_strict(each, default=None, return_dtype=pl.String).drop_nulls().unique())
        for each in (only_months, locale.months)
    )
    months = pl.when(sure.list.len() > 0).then(sure).otherwise(possible)  # `mar` is also a Tuesday.
    known = words.list.eval(pl.element().is_in([*locale.months, *locale.fillers])).list.all()
    known &= _is_one_day(pl.col("day"), locale)
    only = pl.when(months.list.len() == 1).then(months.list.first())
    parts = parts.with_columns(month=only, numbers=numbers, known=known)
    numbers, named = pl.col("numbers"), pl.col("numbers").list.len() == 2
    first, second, third = (numbers.list.get(n, null_on_oob=True) for n in range(3))
    starts_with_year = pl.when(named).then((named_order or order)[0] == "y").otherwise(order[0] == "y")
    year_first = (first.str.len_bytes() == 4) | ((numbers.list.last().str.len_bytes() <= 2) & starts_with_year)
    day_first = order.index("d") < order.index("m")
    # With the year last, a locale that writes it first says nothing of the order of the other two.
    in_order = (numbers.list.len() == 3) & (year_first | (order[0] != "y"))
    year = pl.when(year_first).then(first).otherwise(numbers.list.last())
    day = pl.when(year_first).then(numbers.list.last()).when(named | day_first).then(first).otherwise(second)
    month: pl.Expr = (
        pl.when(named).then("month").when(in_order).then(pl.when(year_first | day_first).then(second).otherwise(first))
    )
    if order == "ydm":
        day, month = pl.when(named).then(day).otherwise(second), pl.when(named).then(month).otherwise(third)
    parts = parts.with_columns(date=pl.when("known").then(pl.format("{}-{}-{}", year, month, day)))
    date: pl.Expr = pl.when(pl.col("date").str.contains("^[0-9]{4}-")).then("date")
    if short_years:
        # Where only dates in digits start with the year, as in Canada, `15/08/26` is written both ways.
        digits_tell = order[0] != "y" or not named_order or named_order[0] == "y"
        has_one_reading = pl.when(named).then(bool(named_order)).otherwise(digits_tell)
        short = pl.when(pl.col("date").str.contains("^[0-9]{2}-"), has_one_reading).then("date")
        date = date.fill_null(in_century(short.str.to_date("%y-%m-%d", strict=False), column).cast(pl.String))
    return parts.select(date).to_series()


def _is_one_day(text: pl.Expr, locale: Locale) -> pl.Expr:
    """Beside a month's name there are a day and a year. `3-5 mar 2026` is a range, and `mar 18/08` a Tuesday."""

    def has_any(part: pl.Expr, words: Iterable[str]) -> pl.Expr:
        return part.str.extract_all(WORD).list.eval(pl.element().is_in(list(words))).list.any()

    amid_numbers = text.str.replace_all("^[^0-9]*|[^0-9]*$", "")
    names_a_month = has_any(text, locale.months.keys() - locale.fillers) | has_any(amid_numbers, locale.months)
    is_joined = amid_numbers.str.contains(r"^[0-9]+(?:\.?\s*[-/]\s*|\.)[0-9]{1,2}$")
    is_joined &= ~text.str.contains(r"\pL[-/][0-9]+[-/][0-9]")  # Unless the name is too, as in `Aug-15-26`.
    is_range = amid_numbers.str.contains("[\u2013\u2014&]|^[0-9]+-[0-9]+,")
    return ~is_range & pl.when(text.str.count_matches("[0-9]+") == 2).then(~is_joined).otherwise(~names_a_month)


def _day_and_time(text: pl.Series, locale: Locale) -> pl.DataFrame:
    """The time in English, and the text that is left without it."""
    text = text.str.to_lowercase().str.replace_all(INVISIBLE, "")
    if locale.numbered_weekdays:
        text = text.str.replace(rf"\b(?:{'|'.join(map(pl.escape_regex, sorted(locale.numbered_weekdays)))})\b", " ")
    if locale.dotted_clock:
        text = text.str.replace(r"([0-9].*\s[0-9]{1,2})\.([0-9]{2})$", "$1:$2")
        text = text.str.replace(r"([0-9].*\s[0-9]{1,2})\.([0-9]{2})\.([0-9]{2})$", "$1:$2:$3")
    half = f"{_any_of(locale.am)}|{_any_of(locale.pm)}"
    clock = r"[0-9]{1,2}:[0-9]{2}(?::[0-9]{2}(?:[.,][0-9]+)?)?"
    time = rf"(?:(?<before>{half})\s*)?(?<clock>{clock})(?:\s*(?<after>{half})(?:\s|$))?(?<zone>{_ZONE})?"
    found = text.str.extract_groups(time).struct.unnest()
    said = pl.coalesce("after", "before")
    is_pm = said.str.contains(f"^(?:{_any_of(locale.pm)})$")
    english = pl.when(is_pm).then(pl.lit("pm")).when(~is_pm).then(pl.lit("am"))
    spelled = pl.concat_str("clock", english, pl.col("zone").str.strip_chars(), separator=" ", ignore_nulls=True)
    return found.select(day=pl.lit(text.str.replace(time, " ")), time=spelled)


def _any_of(names: Iterable[str]) -> str:
    """With or without their dots and spaces: `p. m.`, `p.m.` and `pm` are one."""
    bare = sorted({re.sub(r"[.\s]", "", name) for name in names}, key=lambda name: (-len(name), name))
    return "|".join(r"[.\s]*".join(map(pl.escape_regex, name)) + r"\.?" for name in bare)
