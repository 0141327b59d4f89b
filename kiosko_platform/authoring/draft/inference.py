"""A column's type, found by letting the gate read its sample as each type in turn."""

import re
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import date, datetime
from itertools import compress
from typing import Any

import polars as pl

from kiosko_platform.authoring.draft import vocabulary as words
from kiosko_platform.authoring.draft.profile import Profile
from kiosko_platform.contracts.contract import Column
from kiosko_platform.contracts.sources.source import SourceConfig
from kiosko_platform.readers.casting.values import typed
from kiosko_platform.readers.chunks import Cells

MOSTLY = 0.9
"""The share of rows that must fit a type for the others to count as faults."""
MANY = 30
"""From this many rows on, what never happened is taken for a rule."""
_STRAY = 0.02

_STORED: dict[object, str] = {int: "integer", float: "float", bool: "boolean", date: "date", datetime: "timestamp"}
_DIGITS_THAT_ARE_TEXT = re.compile(r"0\d+(?:-\d+)*|\+\d[\d ]{6,}|\d{16,}")
_MAY_BE_DATE = r"\d{8}|\d\D+\d+\D+\d|\d.*\pL{3}|\pL{3}.*\d{4}"
_BEYOND_A_FLOAT = r"[1-9](?:[.,]?\d){16,}[.,]?[1-9]"
_NAMED_MONTH = r"^(?:\pL+[.,]* )?\d\d?[-/. ]+(?:\pL+ )?\pL{3,}[-/., ]+(?:\pL+ )?\d\d"
_LANGUAGES = (
    "es",
    "pt",
    "fr",
    "de",
    "it",
    "nl",
    "ca",
    "pl",
    "cs",
    "hr",
    "ro",
    "sv",
    "da",
    "nb",
    "tr",
    "ru",
    "uk",
    "id",
)
_FINE_SECONDS = re.compile(r"\d{4}-\d\d-\d\d([T ])\d\d:\d\d:\d\d\.\d{6}0*[1-9]\d*( ?(?:Z|UTC|[-+]\d\d(?::?\d\d)?|))")
_UNIT = r"([A-Z]{0,3}\p{Sc}|%|\b(?:USD|EUR|GBP|CHF|COP|MXN|BRL|kr|zł|Kč)\b|^S/\.?)"
_SHORT_DATE = re.compile(
    r"(?:\d\d?([-/]| (?=[A-Za-z]))(\d\d?|[A-Za-z]{3})\1|\d\d(\.)\d\d\.|\d\d?(\.)\d\d?\.(?=\d{4}))(\d{4}|\d\d)"
    r"( \d\d?:\d\d(:\d\d)?( ?[AP]M)?)?"
)


@dataclass
class Proposal:
    """A column's keys, or the source's, as they will be written."""

    keys: dict[str, Any] = field(default_factory=dict)
    notes: dict[str, str] = field(default_factory=dict)
    """Why a key is as it is."""
    offers: list[tuple[str, Any, str]] = field(default_factory=list)
    """Keys that are left commented out, each with its value and when to use it."""

    def set(self, key: str, value: Any, note: str = "") -> None:
        self.keys[key] = value
        self.notes[key] = note


def read_as(texts: Iterable[str], mark: str | None = None, locale: str | None = None, **keys: Any) -> pl.Series:
    cells = Cells(pl.DataFrame({"value": list(texts)}, schema={"value": pl.String}))
    source = SourceConfig.model_validate({"decimal_mark": mark, "locale": locale})
    return typed(cells, [Column(name="value", **keys)], source)["value"]


def share_of(profile: Profile, chosen: Iterable[object]) -> float:
    """The share of the sample's rows, given whether each of its values is chosen."""
    counts = profile.sample.counts
    flags = chosen.to_list() if isinstance(chosen, pl.Series) else chosen
    return sum(compress(counts.values(), flags)) / max(counts.total(), 1)


def share_holding(profile: Profile, pattern: str) -> float:
    """The share of rows that hold this. It rules out a type much sooner than a reading does."""
    return share_of(profile, pl.Series(list(profile.sample.counts), dtype=pl.String).str.contains(pattern))


def percent(share: float) -> str:
    return "under 0.1%" if share < 0.001 else f"{share:.1%}".replace(".0%", "%")


def written(profile: Profile) -> list[str]:
    return [*profile.sample.counts, *profile.shapes.values()]


def marks_that_fit(name: str, profile: Profile) -> set[str] | None:
    """The decimal marks under which most of a column is read, or None if its values need no mark to be settled."""
    if not _may_be_number(name, profile) or words.ID.search(name):
        return None
    if not pl.Series(written(profile), dtype=pl.String).str.contains(r"\d[.,]\d").any():
        return None
    marks = [mark for mark, other in (".,", ",.") if share_holding(profile, rf"[{other}]\d\d?$") <= 0.5]
    shares = {mark: _fit(profile, mark, type="float", **_unit(profile)) for mark in marks}
    best = max(shares.values(), default=0)
    return {mark for mark, share in shares.items() if share == best} if best >= MOSTLY else None


def locale_of_months(profiles: Iterable[Profile]) -> str | None:
    """A language that reads every column of dates whose month names aren't English, if there are such columns."""
    named = [profile for profile in profiles if share_holding(profile, _NAMED_MONTH) >= MOSTLY]
    foreign = [profile for profile in named if _fit(profile, locale="en_GB", type="timestamp") < 1]
    fits = {
        each: [_fit(profile, locale=each, type="timestamp") for profile in foreign] for each in _LANGUAGES if foreign
    }
    best = max(fits, key=lambda each: sum(fits[each]), default=None)
    english = sum(_fit(profile, locale="en_GB", type="timestamp") for profile in foreign)
    if not best or max(fits[best]) < MOSTLY or sum(fits[best]) <= english:
        return None
    texts = [text for profile in foreign for text in profile.sample.counts]
    readings = [read_as(texts, locale=each, type="timestamp") for each in fits if fits[each] == fits[best]]
    # `listopada` is October in Croatian, and November in Polish.
    return None if any((each != readings[0]).any() for each in readings) else best


def typed_proposal(name: str, profile: Profile, stored: pl.DataType | None, mark: str, locale: str | None) -> Proposal:
    proposal = Proposal({"name": name})
    if isinstance(stored, pl.Decimal) and stored.scale <= 18:
        proposal.keys |= {"type": "decimal", "scale": stored.scale}
    elif not profile.sample.counts:
        kind = _STORED.get(stored.to_python()) if stored is not None else None
        proposal.set("type", kind or "string", "" if kind else "No file has a value to tell its type by.")
    elif (
        keys := _other(name, profile) or _time(name, profile, proposal, locale) or _number(name, profile, stored, mark)
    ):
        proposal.keys |= keys
        if keys.get("unit") == "%" and not all("%" in text for text in written(profile)):
            proposal.notes["unit"] = "Some values lack the sign. Check that those are percentages too."
        if not proposal.offers:
            note_misfits(proposal, profile, mark, locale)
    else:
        digits = share_of(profile, map(str.isdigit, profile.sample.counts)) >= MOSTLY
        proposal.set("type", "string", "Mostly digits, but a label rather than a number." if digits else "")
    return proposal


def note_misfits(proposal: Proposal, profile: Profile, mark: str, locale: str | None = None) -> None:
    """Say if the proposed type would hold some of the sample's values, or round them."""
    keys = {key: value for key, value in proposal.keys.items() if key != "name"}
    if profile.sample.counts and (fit := _fit(profile, mark, locale=locale, **keys)) < 1:
        proposal.notes["type"] = f"Not so in {percent(1 - fit)} of values, whose rows will be held."
    elif keys["type"] == "float" and share_holding(profile, _BEYOND_A_FLOAT):
        proposal.notes["type"] = "A float rounds its values to about 16 digits. To keep them, use decimal or string."


def _fit(profile: Profile, mark: str | None = None, **keys: Any) -> float:
    return share_of(profile, read_as(profile.sample.counts, mark, **keys).is_not_null())


def _other(name: str, profile: Profile) -> dict[str, Any] | None:
    texts = {text.lower() for text in profile.sample.counts}
    # A lone F or N may be a code, and 0 and 1 may be counts.
    spelled = texts & {"true", "false", "yes", "no"} or texts in ({"y", "n"}, {"t", "f"})
    if (spelled or words.FLAG.search(name)) and _fit(profile, type="boolean") >= MOSTLY:
        return {"type": "boolean"}
    nested = share_of(profile, (text[0] in "{[" for text in profile.sample.counts)) >= MOSTLY
    return {"type": "json"} if nested and _fit(profile, type="json") >= MOSTLY else None


def _time(name: str, profile: Profile, proposal: Proposal, locale: str | None) -> dict[str, Any] | None:
    texts = profile.sample.counts
    if share_holding(profile, _MAY_BE_DATE) < MOSTLY:
        return None
    if share_of(profile, map(str.isdigit, texts)) > 0.5 and not words.DAY.search(name):
        return None
    clock = share_holding(profile, r"\d:\d\d|\dT\d") > 0
    keys = {"type": "timestamp" if clock else "date"}
    if locale and share_holding(profile, _NAMED_MONTH) >= MOSTLY and _fit(profile, locale=locale, **keys) >= MOSTLY:
        return keys
    if fine := next(filter(None, map(_FINE_SECONDS.fullmatch, texts)), None):
        gap, zone = fine.groups()
        keys["format"] = f"%Y-%m-%d{gap}%H:%M:%S%.f" + re.sub("[-+].*", "%#z", zone)
        proposal.notes["format"] = "What is finer than a microsecond is dropped."
    layouts = Counter(layout for text in texts if (layout := _layouts(text)))
    if not layouts or fine:
        return keys if _fit(profile, **keys) >= MOSTLY else None
    misses = {layout: 1 - _fit(profile, format=layout, **keys) for layout in layouts.most_common(1)[0][0]}
    # A stray date in the other order is a fault. It neither casts doubt on an order, nor settles one.
    rivals = [layout for layout, missed in misses.items() if missed <= max(5 * min(misses.values()), _STRAY)]
    if 1 - min(misses.values()) < MOSTLY and _fit(profile, **keys) < MOSTLY:
        return None
    if len(rivals) == 1:
        return keys | {"format": rivals[0]}
    proposal.notes["type"] = "The order of day and month is ambiguous. Choose a format, or such rows will be held."
    firsts = {"%d": "day", "%m": "month", "%y": "year"}
    proposal.offers += [("format", layout, f"If the {firsts[layout[:2]]} comes first.") for layout in rivals]
    return keys


def _layouts(text: str) -> tuple[str, ...]:
    """The formats that a date may be in, if it isn't plain which."""
    if not (found := _SHORT_DATE.fullmatch(text)):
        return ()
    dash, middle, dot, lone_dot, year, clock, seconds, half = found.groups()
    if middle and middle.isalpha():
        orders = ["dby"] if len(year) == 2 else []
    else:
        orders = ["dmY", "mdY"] if len(year) == 4 else ["dmy", "mdy", "ymd"]
    time = f" %{'I' if half else 'H'}:%M{':%S' if seconds else ''}{half[:-2] + '%p' if half else ''}" if clock else ""
    return tuple((dash or dot or lone_dot).join(f"%{code}" for code in order) + time for order in orders)


def _may_be_number(name: str, profile: Profile) -> bool:
    return not words.LABEL.search(name) and not any(map(_DIGITS_THAT_ARE_TEXT.fullmatch, written(profile)))


def _unit(profile: Profile) -> dict[str, str]:
    signs = pl.Series(list(profile.sample.counts), dtype=pl.String).str.extract(_UNIT).drop_nulls()
    return {"unit": signs.mode().sort()[0]} if 2 * len(signs) > len(profile.sample.counts) else {}


def _number(name: str, profile: Profile, stored: pl.DataType | None, mark: str) -> dict[str, Any] | None:
    if stored is not None and stored.is_integer() and not words.LABEL.search(name):
        return {"type": "integer"}
    if not _may_be_number(name, profile) and not (stored is not None and stored.is_float()):
        return None
    unit, texts = _unit(profile), written(profile)
    if words.ID.search(name):
        plain = stored != pl.String and all(re.fullmatch(r"-?\d+(?:\.0)?", text) for text in texts)
        return {"type": "integer"} if plain else None
    if not unit and share_holding(profile, r"^[^A-DF-Za-df-z]*\d[^A-DF-Za-df-z]*$") < MOSTLY:
        return None
    numbers = read_as(texts, mark, type="float", **unit)
    fit = share_of(profile, numbers.is_not_null())
    money = words.MONEY.search(name) or unit.get("unit", "%") != "%"
    count = words.COUNT.search(name)
    codes = int(pl.Series(texts).str.contains(r"^(?:[A-Z]+-?\d+|\d+[A-Z]+)$").sum())
    if fit < MOSTLY or (codes > 1 and not money and not count):
        return None
    values = numbers.drop_nulls().to_list()
    # Floats have 15 good digits, and the shortest spelling of one shows the places that it needs.
    places = next((n for n in range(7) if all(round(number, n) == number for number in values)), None)
    shown = set(pl.Series(texts).str.extract(rf"[{mark}](\d+)").str.len_chars().drop_nulls().unique())
    measured = bool(shown) or (stored is not None and stored.is_float())
    if count and not money and _fit(profile, mark, type="integer", **unit) >= 0.98 * fit:
        return {"type": "integer", **unit}
    if places == 0 and not measured and (not money or profile.rows >= MANY):
        return {"type": "integer", **unit}
    if places is not None and (money or shown == {2} or (places == 2 and len(profile.sample.counts) >= 100)):
        return {"type": "decimal", "scale": max(places, 2), **unit}
    return {"type": "float", **unit}
