"""Which of a draft's columns look personal, by their names and by their values."""

import re
from collections.abc import Callable, Mapping
from datetime import UTC, datetime

from stdnum import ean
from stdnum.br import cpf

from kiosko_platform.authoring.draft import vocabulary as words
from kiosko_platform.authoring.draft.inference import MOSTLY, Proposal, read_as, share_holding
from kiosko_platform.authoring.draft.profile import Prescan, Profile

_FEWEST_VALUES = 5
_MOST_CHECKED = 500
_ADULT_YEARS = 18
_SHAPES = {
    "IP addresses": r"(?:[0-9]{1,3}\.){3}[0-9]{1,3}",
    "bank accounts": r"[A-Z]{2}[0-9]{2}(?: ?[A-Z0-9]{4}){3,7}(?: ?[A-Z0-9]{1,3})?",
    "card numbers": r"[3-6][0-9]{3}(?:[- ][0-9]{4}){3}",
    "social security numbers": r"[0-9]{3}-[0-9]{2}-[0-9]{4}",
}
# With or without the country code: Colombia, Spain and Brazil.
_MOBILE = r"^(?:(?:57)?3(?:0[0-5]|1[0-9]|2[0-4]|5[01])[0-9]{7}|(?:34)?6[0-9]{8}|(?:55)?[1-9]{2}9[6-9][0-9]{7})$"


def personal_columns(dataset: str, columns: Mapping[str, Proposal], found: Prescan) -> dict[str, str]:
    """The columns that look personal, each with the reason."""
    reasons = {}
    for name, column in columns.items():
        kind = column.keys["type"]
        if words.PERSONAL.search(name) and kind != "boolean" and not words.ABOUT_PERSONAL.search(name):
            reasons[name] = "Its name suggests personal data."
        if reason := _reason_in_values(dataset, column, found.columns[name]):
            reasons[name] = reason
    about_people = reasons or words.PEOPLE.search(words.snake_case(dataset))
    for name in (name for name in columns if name not in reasons):
        if name == "name" and share_holding(found.columns[name], "[0-9]") >= MOSTLY:
            continue  # In a web shop's export, `Name` is the order's number.
        if words.PERSON.search(name) or (name == "id" and words.PERSON.search(words.subject_of(dataset))):
            reasons[name] = "Seems to identify a person. Masked, it still joins with other masked columns."
        elif words.PERSONAL_AMONG_PEOPLE.search(name) and (about_people or words.PEOPLE.search(name)):
            reasons[name] = "Its name suggests personal data."
    return reasons


def may_identify_people(dataset: str, column: Proposal, profile: Profile) -> bool:
    """Whether an integer column is long, as a national id or a loyalty card is, and nothing says what it names."""
    is_code = len(profile.sample.counts) < min(_FEWEST_VALUES, MOSTLY * profile.sample.rows)
    if column.keys["type"] != "integer" or "unit" in column.keys or is_code:
        return False
    return share_holding(profile, "^[0-9]{7,}$") >= MOSTLY and not _names_things(dataset, column.keys["name"], profile)


def _reason_in_values(dataset: str, column: Proposal, profile: Profile) -> str | None:
    name, kind = column.keys["name"], column.keys["type"]
    if profile.identifier and (kind in ("string", "json", "integer") or "e-mail" in profile.identifier):
        return f"Holds {profile.identifier}."
    for what, shape in _SHAPES.items() if kind == "string" else ():
        if share_holding(profile, f"^(?:{shape})$") >= 0.5:
            return f"Its values look like {what}."
    if len(profile.sample.counts) < _FEWEST_VALUES:
        return None
    if kind in ("string", "integer") and share_holding(profile, "^[0-9]{9,13}$") >= MOSTLY:
        if _mostly(profile, lambda text: cpf.is_valid(text.zfill(11))):  # A number has lost its first zeros.
            return "Its values look like national ids."
        if share_holding(profile, _MOBILE) >= MOSTLY and not _names_things(dataset, name, profile):
            return "Its values look like mobile numbers."
    return "Its values look like dates of birth." if kind == "date" and _are_birth_dates(column, profile) else None


def _names_things(dataset: str, name: str, profile: Profile) -> bool:
    """Whether the numbers are amounts, barcodes, a counter, or the ids of something else than people."""
    subject = words.subject_of(dataset) if not words.ID.sub("", name) else name
    if any(vocabulary.search(subject) for vocabulary in (words.THING, words.MONEY, words.COUNT, words.SIGNED)):
        return True
    numbers = [int(text) for text in profile.sample.counts if text.isascii() and text.isdigit()]
    is_counter = len(numbers) >= _FEWEST_VALUES and max(numbers) - min(numbers) < 2 * profile.rows
    return is_counter or _mostly(profile, _is_barcode)


def _is_barcode(text: str) -> bool:
    """Swiss social security numbers, and the loyalty cards in a shop's own range, have a barcode's check digit."""
    whole = text.zfill(12) if len(text) == 11 else text  # As a number, a UPC loses its leading 0.
    return ean.is_valid(whole) and not re.fullmatch(r"0*(?:756[0-9]{10}|2[0-9]{12}|4[0-9]{11})", text)


def _are_birth_dates(column: Proposal, profile: Profile) -> bool:
    """Scattered over decades, and nearly all of them an adult's age ago. A long daily or monthly series is not."""
    layout = {"format": column.keys["format"]} if "format" in column.keys else {}
    days = read_as(profile.sample.counts, type="date", **layout).drop_nulls()
    if len(days) < _FEWEST_VALUES or column.keys["name"] in ("date", "day", "fecha", "data"):
        return False
    ages = datetime.now(UTC).year - days.dt.year()
    are_adults = ages.is_between(_ADULT_YEARS, 110).sum() >= 0.8 * len(ages)
    return are_adults and ages.n_unique() >= _FEWEST_VALUES and (days.dt.day() != 1).any()


def _mostly(profile: Profile, is_valid: Callable[[str], bool]) -> bool:
    values = list(profile.sample.counts)[:_MOST_CHECKED]
    return sum(map(is_valid, values)) >= MOSTLY * len(values)
