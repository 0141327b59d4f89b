"""The text for a number in a cell, which its format may make a date, a percentage or a code."""

import math
import re
from collections.abc import Callable
from datetime import datetime, timedelta
from decimal import Decimal
from functools import partial
from typing import NamedTuple

import polars as pl
from openpyxl.styles.numbers import BUILTIN_FORMATS
from openpyxl.utils.datetime import MAC_EPOCH, WINDOWS_EPOCH, from_excel, from_ISO8601

from kiosko_platform.contracts.contract import Contract
from kiosko_platform.readers.chunks import is_day_before_month, stored_number

AS_STORED = "\0as stored\0"
"""In place of a column's name, it has each number given as its format, this mark and its saved digits."""
_PART = re.compile(r'"[^"]*"|\[[^]]*\]|[\\_*].|.')
_ASIAN_DATES = {*range(27, 37), *range(50, 59), *range(71, 82)}
_ASIAN_TIMES = {32, 33, 75, 76, 78, 79, 80}
_ELAPSED = re.compile(r"\[(h+|m+|s+)\]")
_YEARS_OF_HOURS = 10_000
"""As a date this is in 1927, and as a length of time 27 years."""


class Spelling(NamedTuple):
    text_of: Callable[[str], str]
    usual: Callable[[pl.Series], pl.Series] | None = None
    """Gives the same as `text_of` for the usual values of a whole column at once, and null for the others."""


def built_in_format(number: int) -> str:
    if number in _ASIAN_TIMES:
        return "h:mm:ss"
    return "yyyy-mm-dd" if number in _ASIAN_DATES else BUILTIN_FORMATS.get(number, "General")


def _shown(number_format: str) -> str:
    """The codes that shape a positive number, in lower case. A first section that only hides it is passed over."""
    parts = _PART.findall(number_format.lower())
    codes = "".join(part for part in parts if len(part) == 1 or _ELAPSED.match(part))
    return next(filter(str.strip, codes.replace("-", " ").split(";")), "")


def _is_date_or_time(number_format: str) -> bool:
    """Letters after digits are a unit that was left unquoted, as in `0.00 USD`."""
    codes = _shown(number_format)
    return bool(re.search("[dmyhs]", codes)) and not re.match(r"[^dmyhs]*[0#]|.*#", codes)


def spelling(number_format: str, from_1904: bool, contract: Contract | None, name: str | None) -> Spelling:
    """How to write the numbers that one column has in one format."""
    if name == AS_STORED:
        days = (MAC_EPOCH - WINDOWS_EPOCH).days if from_1904 and _is_date_or_time(number_format) else 0
        return Spelling(partial(_as_stored, number_format, days))
    column = contract.by_name.get(name or "") if contract else None
    if _is_date_or_time(number_format):
        epoch, name_month = MAC_EPOCH if from_1904 else WINDOWS_EPOCH, is_day_before_month(column)
        dates_from = _first_date(number_format)
        usual = None if dates_from or name_month else _USUAL_MOMENTS[epoch]
        return Spelling(partial(_serial_text, epoch, dates_from, name_month), usual)
    is_label = not column or column.type == "string"
    percent = "%" in _shown(number_format) and column is not None and (is_label or column.unit == "%")
    # A format of zeros is how Excel keeps those of the zip code 00501, or of the version 1.10.
    zeros = re.fullmatch(r"#*(0+)(?:\.(0+))?%?", re.sub(r"\[[^]<>=]*\]|_.", "", number_format.partition(";")[0]))
    width, places = (len(zeros[1]), len(zeros[2] or "") * is_label) if zeros else (0, 0)
    masks = _masks(number_format) if is_label and column and not zeros else []

    def text_of(saved: str) -> str:
        text = f"{Decimal(_digits(saved)).scaleb(2):f}" if percent else _digits(saved)
        if masks and text.isdigit():
            return _masked(text, next((parts for most, parts in masks if int(text) <= most), ["0"]))
        if zeros and "e" not in text:
            whole, _, fraction = text.partition(".")
            whole = ("-" if whole.startswith("-") else "") + whole.lstrip("-").zfill(width)
            text = f"{whole}.{fraction.ljust(places, '0')}".removesuffix(".")
        if contract and name and "." in text:
            text = stored_number(text, contract, name)
        return text + ("%" if percent else "")

    if percent or masks or width > 1 or places:
        return Spelling(text_of)
    return Spelling(text_of, _whole_numbers if text_of("1.5") != "1.5" else _short_numbers)


def _as_stored(number_format: str, later_by: int, saved: str) -> str:
    """A date that counts from 1904 is made to count from 1900."""
    is_date = later_by and float(saved) >= max(_first_date(number_format), 1)
    return f"{number_format}{AS_STORED}{Decimal(saved) + later_by if is_date else saved}"


def _whole_numbers(saved: pl.Series) -> pl.Series:
    return saved.set(~saved.str.contains("^-?[0-9]+$"), None)


def _short_numbers(saved: pl.Series) -> pl.Series:
    """Those that are written as they are saved: none that needs rounding, or that could pass for thousands."""
    short = r"^-?(?:[0-9]+|(?:0|[1-9][0-9]{0,10})\.(?:[0-9]?|[0-9]{3})[1-9])$"
    text = saved
    # Excel saves 1.1 as 1.1000000000000001, which is the same binary number.
    if (is_long := saved.str.len_bytes() > 16).any():
        shortest = saved.cast(pl.Float64, strict=False).cast(pl.String)
        text = shortest.zip_with(is_long & saved.str.contains(".", literal=True), saved)
    return text.set(~text.str.contains(short).fill_null(False), None)


def _moments(epoch: datetime, saved: pl.Series) -> pl.Series:
    """Those from March 1900, before which Excel's calendar is wrong, to the year 9000 or so."""
    serial = pl.first().cast(pl.Float64, strict=False)
    serial = pl.when(serial.is_between(61, 2_600_000)).then(serial)
    milliseconds = ((serial - serial.floor()) * 86_400 * 1000).round(mode="half_to_even")
    moment = pl.lit(epoch) + pl.duration(days=serial.floor().cast(pl.Int64), milliseconds=milliseconds.cast(pl.Int64))
    text = moment.dt.to_string("iso:strict").str.strip_suffix(".000000").str.strip_suffix("T00:00:00")
    return saved.to_frame().lazy().select(text).collect().to_series()


_USUAL_MOMENTS = {epoch: partial(_moments, epoch) for epoch in (MAC_EPOCH, WINDOWS_EPOCH)}


def _masks(number_format: str) -> list[tuple[float, list[str]]]:
    """For a format that sets text among whole digits, as that of a phone number does: its parts, up to which number."""
    masks: list[tuple[float, list[str]]] = []
    for section in number_format.split(";"):
        limit = re.search(r"\[<(=?)([0-9]+)\]", section)
        parts = [part for part in _PART.findall(section) if part[0] not in "[_*"]
        if not {"0", "#"} & set(parts) or any(len(part) == 1 and part not in "0#-()+: " for part in parts):
            return []
        masks.append((int(limit[2]) - (not limit[1]) if limit else math.inf, parts))
        if not limit:
            break
    return masks


def _masked(digits: str, parts: list[str]) -> str:
    """From the right, each 0 or # takes a digit, and the first takes all that are left."""
    left, shown = digits.lstrip("0"), ""
    first = next(n for n, part in enumerate(parts) if part in ("0", "#"))
    for n, part in reversed(list(enumerate(parts))):
        if part in ("0", "#"):
            left, taken = ("", left) if n == first else (left[:-1], left[-1:])
            shown = (taken or part.strip("#")) + shown
        else:
            shown = (part[1:] if part[0] == "\\" else part.strip('"')) + shown
    return shown


def _digits(saved: str) -> str:
    if saved.removeprefix("-").isdigit():
        return saved
    # Excel shows, and people type, 15 digits. Those beyond are left over from binary arithmetic.
    text = f"{float(saved):.15g}"
    return f"{Decimal(text):f}" if re.search("e(?:-0|\\+[0-9]{2}$)", text) else text


def _first_date(number_format: str) -> float:
    """The number from which on a cell has a date. Below it, it has a length of time, such as 25:00 typed as a time."""
    letters = set(_shown(number_format))
    if "[" in letters:  # As in [h]:mm.
        return math.inf
    return _YEARS_OF_HOURS if letters & {"h", "s"} and not letters & {"d", "y"} else 0


def _serial_text(epoch: datetime, dates_from: float, name_month: bool, saved: str) -> str:
    try:
        is_duration = bool(dates_from) and float(saved) < dates_from
        return _iso(from_excel(float(saved), epoch, is_duration), name_month)
    except (OverflowError, ValueError):
        return "#VALUE!"


def moment_text(saved: str, contract: Contract | None, name: str | None) -> str:
    """For a cell that stores its date in ISO 8601."""
    column = contract.by_name.get(name or "") if contract else None
    has_day = re.match("[0-9]{4}-", saved)  # openpyxl drops the zone, and a time that follows a space.
    return _iso(datetime.fromisoformat(saved) if has_day else from_ISO8601(saved), is_day_before_month(column))


def _iso(value: object, name_month: bool) -> str:
    if isinstance(value, timedelta):
        hours, rest = divmod(abs(value), timedelta(hours=1))
        return f"{'-' if value.days < 0 else ''}{hours:02}{str(rest)[1:]}"
    text = value.isoformat().removesuffix("T00:00:00") if isinstance(value, datetime) else str(value)
    if name_month and text[4:5] == text[7:8] == "-":
        month = int(text[5:7])
        return text[:5] + "JanFebMarAprMayJunJulAugSepOctNovDec"[3 * month - 3 : 3 * month] + text[7:]
    return text
