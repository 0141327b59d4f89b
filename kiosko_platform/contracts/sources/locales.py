"""How a locale writes numbers and dates, from Babel's tables. Babel's own parsers guess, so they aren't used."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING, Literal

if TYPE_CHECKING:
    import babel

WORD = r"\p{Han}|[\pL\pM&&[^\p{Han}]]+"
INVISIBLE = r"[\p{Cf}\x{307}]"
"""With the dot that a Turkish capital I keeps in lower case."""
_CONTEXTS, _WIDTHS = ("format", "stand-alone"), ("abbreviated", "wide")


@dataclass(frozen=True)
class Locale:
    decimal_mark: Literal[".", ","] | None
    """None if it has one for money and another for other numbers, as `fr_CH` does."""
    groups_with_other_mark: bool
    """As `de` writes 1.250. `fr` writes 1 250, so a 1.250 may come from a system with a decimal point."""
    order: str
    """Of day, month and year in a date of digits, such as `dmy`."""
    named_order: str | None
    """The same where the month has its name. None if the year is first, as spreadsheets still write `15-aug-26`."""
    months: Mapping[str, int]
    """Each word that names a month, in lower case."""
    fillers: frozenset[str]
    """The other words in its dates: weekdays, and such as the `de` of `15 de agosto`."""
    numbered_weekdays: frozenset[str]
    """Such as the Vietnamese `thứ 2`, whose digit is no part of the date."""
    am: frozenset[str]
    pm: frozenset[str]
    dotted_clock: bool
    """It writes 15:05 as 15.05."""


@cache
def locale_named(name: str) -> Locale:
    """Raises LookupError or ValueError if there is none."""
    import babel  # Only contracts with a locale pay for it.

    if "@" in name:  # Babel would take sr_RS@latin, and give its Cyrillic names.
        raise LookupError(name)
    try:
        known = babel.Locale.parse(name.replace("-", "_"))
    except babel.UnknownLocaleError:
        raise LookupError(name) from None
    meanings: dict[str, set[int]] = {}
    weekdays = words_of(" ".join(text for _, text in _names(known.days)))
    for month, text in _names(known.months):
        words = words_of(text)
        for word in words - weekdays if len(words) > 1 else words:  # As the `third` of `third month` and `third day`.
            meanings.setdefault(word, set()).add(month)
    months = {word: min(numbers) for word, numbers in meanings.items() if len(numbers) == 1}
    # In a date whose month has no word of its own, a weekday's would pass for it.
    if any(not words_of(text) & months.keys() for _, text in _names(known.months)):
        months = {word: month for word, month in months.items() if word not in weekdays}
    if known.territory:  # Babel has one spelling for a country, as Peru's `setiembre`. Its language's is written too.
        general = locale_named(known.language).months
        months |= {word: general[word] for word in general.keys() - meanings.keys() - weekdays}
    if months.get("sept") == 9:  # Where Babel has only that, spreadsheets and databases still write three letters.
        months.setdefault("sep", 9)
    formats = known.date_formats, known.datetime_formats, known.datetime_formats_relative
    patterns = [str(pattern) for each in formats for pattern in each.values()]
    literals = [re.sub(r"'([^']*)'|[A-Za-z]", r"\1", pattern) for pattern in patterns]
    order, fillers = _order(known.date_formats["short"]), words_of(" ".join(literals)) | weekdays
    # Where months are numbered, as in `M01`, only the order tells them from days.
    layouts = [*known.date_formats.values(), known.datetime_skeletons["yMMMd"]]
    numbered = words_of(" ".join(text for _, text in _names(known.months) if re.search(r"\d", text)))
    has_one_order = all(_order(each) == order for each in layouts)
    fillers |= meanings.keys() - months.keys() - (set() if has_one_order else numbered)
    periods = [known.day_periods[context].get(width, {}) for context in _CONTEXTS for width in _WIDTHS]
    narrow = known.day_periods["format"].get("narrow", {})
    fillers -= weekdays & {_plain(narrow[half]) for half in ("am", "pm") if half in narrow}  # It must not be skipped.
    named_order, symbols = _order(known.date_formats["long"]), known.number_symbols["latn"]
    mark: Literal[".", ","] = "," if symbols["decimal"] == "," else "."
    return Locale(
        decimal_mark=mark if symbols.get("currencyDecimal", mark) == mark else None,
        groups_with_other_mark=not {symbols["group"], symbols.get("currencyGroup")}.isdisjoint(".,"),
        order=order,
        named_order=None if named_order[0] == "y" else named_order,
        months=months,
        fillers=frozenset(fillers),
        numbered_weekdays=frozenset(_plain(text) for _, text in _names(known.days) if re.search(r"\D[0-9]$", text)),
        am=frozenset({"am", *(_plain(each["am"]) for each in periods if "am" in each)}),
        pm=frozenset({"pm", *(_plain(each["pm"]) for each in periods if "pm" in each)}),
        dotted_clock=".mm" in str(known.time_formats["short"]),
    )


def _order(pattern: object) -> str:
    codes = re.sub("'[^']*'", "", str(pattern)).lower()
    return "".join(sorted("dmy", key=codes.find))


def _names(table: "babel.localedata.LocaleDataDict") -> Iterator[tuple[int, str]]:
    for context in _CONTEXTS:
        for width in _WIDTHS:
            for number, name in table[context][width].items():
                yield from ((number, name), (number, name.upper()))  # A dotless i doesn't come back from capitals.


def _plain(text: str) -> str:
    import polars as pl

    return pl.Series([text]).str.to_lowercase().str.replace_all(INVISIBLE, "").item()


def words_of(text: str) -> set[str]:
    import polars as pl

    return set(pl.Series([_plain(text)]).str.extract_all(WORD).item())
