"""Numbers as people write them. A number is read exactly, or not at all."""

import re
from collections.abc import Sequence
from decimal import Decimal

import polars as pl

from kiosko_platform.contracts.column_types import dtype_of
from kiosko_platform.contracts.contract import Column
from kiosko_platform.contracts.sources.locales import locale_named
from kiosko_platform.contracts.sources.source import SourceConfig

_GAPS = "[ '\u2019\u00a0\u202f\u2009]"
_OTHER = {".": ",", ",": "."}
TAGS = {".": "\x01", ",": "\x02", None: "\x03"}
"""What a reader puts after a number with two readings: the mark that its file shows, or that the file casts doubt."""
_ANY_TAG = "".join(TAGS.values())


def _two_ways(marks: str) -> str:
    """One separator before three digits may be a decimal mark or a thousands separator."""
    return f"[1-9][0-9]{{0,2}}[{marks}][0-9]{{3}}"


def _alone(digits: str, unit: str | None) -> str:
    """A whole cell with these digits, and any sign and unit."""
    unit = f"(?:{pl.escape_regex(unit)})?" if unit else ""
    return rf"^[-+(\u2212\s]*{unit}[-(\u2212\s]*{digits}[-)\s]*{unit}[-)\s]*$"


def expects_three_places(column: Column) -> bool:
    """Then the contract says that `1.250` has a decimal point."""
    return column.type == "decimal" and column.scale >= 3


def may_be_thousands(text: pl.Expr, unit: str | None = None) -> pl.Expr:
    return text.str.contains(_alone(_two_ways(".,"), unit))


def two_way_rows(text: pl.Series, column: Column) -> pl.Series:
    """Where the cells are that have two readings. A look at its length or last bytes rules out nearly every cell."""

    def is_digit(place: int) -> pl.Series:
        return text.cast(pl.Binary).bin.get(place, null_on_oob=True).is_between(ord("0"), ord("9"))

    if column.type == "integer" or column.unit:
        suspect = text.str.len_bytes() >= len("1.990")
    else:
        suspect = text.cast(pl.Binary).bin.get(-3, null_on_oob=True) != ord(".")
    if not column.unit and suspect.sum() > max(len(text) // 4, 5000):
        suspect &= ~(is_digit(-1) & is_digit(-4))
    at = suspect.arg_true()
    return at.filter(text.gather(at).str.contains(_alone(_two_ways(".,"), column.unit))) if len(at) else at


def shows_mark(text: pl.Series, column: Column, mark: str) -> bool:
    """Whether some value is a number only if this is the decimal mark."""
    only_zeros = column.type == "integer"
    own, other = (_alone(_digits_with(each, only_zeros and each == mark), column.unit) for each in (mark, _OTHER[mark]))
    group = re.escape(_OTHER[mark])
    for part in (text.head(1000), text.slice(1000)):  # Most columns show their mark at once.
        marked = part.filter(part.str.contains(f"{re.escape(mark)}|{group}.*{group}"))
        if marked.filter(~marked.str.contains(other)).str.contains(own).any():
            return True
    return False


def untagged(text: pl.Expr) -> pl.Expr:
    """The text as it was delivered."""
    return text.str.strip_chars_end(_ANY_TAG)


def quick_numbers(text: pl.Expr, column: Column, mark: str | None, samples: Sequence[str] = ()) -> pl.Expr:
    """Plain digits, by Polars' own casts. Whatever those would round or misread is left null for `read_numbers`."""
    if column.type == "integer":
        return text.cast(pl.Int64, strict=False)
    if mark == ",":
        text = pl.when(~text.str.contains(".", literal=True)).then(text.str.replace(",", ".", literal=True))
    if column.type == "float":
        if not mark:
            text = pl.when(~may_be_thousands(text, column.unit)).then(text.str.strip_suffix(TAGS["."]))
        value = text.cast(pl.Float64, strict=False)
        return pl.when(value.is_finite()).then(value)
    value = text.cast(dtype_of(column), strict=False)
    if column.scale == 2 and samples and all(sample[-3:-2] == (mark or ".") for sample in samples):
        # Prices as tills write them: a look at one byte is five times as fast as the expression below.
        return pl.when(text.cast(pl.Binary).bin.get(-3, null_on_oob=True) == ord(".")).then(value)
    return pl.when(~text.str.contains(rf"[eE]|\.[0-9]{{{column.scale + 1}}}")).then(value)


def _is_foreign_to_locale(text: pl.Expr, column: Column, source: SourceConfig) -> pl.Expr:
    """As `1.250` is in French, where a point is neither the decimal mark nor what groups thousands."""
    locale = locale_named(source.locale) if source.locale and not source.decimal_mark else None
    if not locale or not locale.decimal_mark or locale.groups_with_other_mark:
        return pl.lit(False)
    return text.str.contains(_alone(_two_ways(_OTHER[locale.decimal_mark]), column.unit))


def read_numbers(text: pl.Series, column: Column, source: SourceConfig) -> pl.Series:
    """Any spelling that has one reading."""
    cell, mark = pl.first(), source.mark
    text = text.to_frame().select(pl.when(~_is_foreign_to_locale(cell, column, source)).then(cell)).to_series()
    values = _read(text, column, mark)
    for shown in () if mark else ".,":
        if len(at := text.str.ends_with(TAGS[shown]).arg_true()):
            values.scatter(at, _read(text.gather(at).str.head(-1).str.strip_chars(), column, shown))
    return values


def _read(text: pl.Series, column: Column, mark: str | None) -> pl.Series:
    text = text.str.replace_all(r"[\u200e\u200f\u061c]", "").str.replace("\u2212", "-")
    if column.unit:
        text = text.str.replace(rf"^([-+(]?)\s*{pl.escape_regex(column.unit)}\s*", "$1")
        text = text.str.replace(rf"\s*{pl.escape_regex(column.unit)}([-)]?)$", "$1")
    text = text.str.replace(r"^\((.*)\)$|^(.*[0-9])-$", "-$1$2")
    cell = pl.first()
    doubtful = cell.str.contains(_alone(_two_ways("," if expects_three_places(column) else ".,"), column.unit))
    readings = [_written_with(cell, option) for option in mark or ".,"]
    plain = text.to_frame().select(pl.when(pl.lit(bool(mark)) | ~doubtful).then(pl.coalesce(readings))).to_series()
    if column.type != "float":
        powers = plain.filter(plain.str.contains("[eE]"))
        plain = plain.replace({power: f"{Decimal(power):f}" for power in powers}) if len(powers) else plain
        plain = plain.str.replace(r"\.0*$|(\.[0-9]*[1-9])0+$", "$1").str.replace(r"^([-+]?)$", "${1}0")
    return plain.to_frame().select(quick_numbers(cell, column, ".")).to_series()


def _digits_with(mark: str, only_zeros: bool = False) -> str:
    """The digits of a number that has this decimal mark. `only_zeros` may follow the mark of an integer."""
    point, group, fraction = re.escape(mark), re.escape(_OTHER[mark]), "0" if only_zeros else "[0-9]"
    groups = f"[1-9][0-9]{{0,2}}(?:(?:{group}[0-9]{{2,3}})*{group}[0-9]{{3}}|(?:{_GAPS}[0-9]{{3}})+)"
    return f"(?:(?:[0-9]+|{groups})(?:{point}{fraction}*)?|{point}{fraction}+)"


def _written_with(text: pl.Expr, mark: str) -> pl.Expr:
    """The number with a point and no grouping, if `mark` can be its decimal mark."""
    digits = text.str.replace_all(f"{re.escape(_OTHER[mark])}|{_GAPS}", "").str.replace(mark, ".", literal=True)
    return pl.when(text.str.contains(f"^[-+]?{_digits_with(mark)}(?:[eE][-+]?0*[0-9]{{1,2}})?$")).then(digits)


def number_advice(text: pl.Expr, column: Column, source: SourceConfig) -> pl.Expr:
    """Why a text that looks like a number wasn't read, where a contract key would settle it."""
    if source.mark:
        key = "source.decimal_mark" if source.decimal_mark else "decimal mark of source.locale,"
        unsettled = text.str.contains(_alone(f"[0-9]*{re.escape(_OTHER[source.mark])}[0-9]+", column.unit))
        advice = f'is not written with the {key} "{source.mark}"'
    else:
        unsettled = may_be_thousands(text.str.strip_suffix(TAGS[None]), column.unit)
        fix = "correct it in the database" if source.database else "set source.decimal_mark"
        advice = f"can be read two ways: {fix}"
    signs = text.str.replace(column.unit, "", literal=True) if column.unit else text
    return (
        pl.when(_is_foreign_to_locale(text, column, source))
        .then(pl.lit("can be read two ways: set source.decimal_mark"))
        .when(unsettled)
        .then(pl.lit(advice))
        .when(text.str.contains(r"^-?[0-9]+\.[0-9]*(?:0{9}|9{9})[0-9]{0,3}[1-9]$"))
        .then(pl.lit("has a float's rounding error in its last places: round it at the source"))
        .when(text.str.contains(r"[0-9]") & signs.str.contains(r"[\p{Sc}%]"))
        .then(pl.lit("has a currency or percent sign: set the column's unit"))
    )
