"""Find personal identifiers in text: addresses, phone numbers, cards, bank accounts and national ids."""

import re
from collections import Counter
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import lru_cache
from importlib import import_module
from itertools import accumulate
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import polars as pl

EMAIL = r"[^\s@,;<>()*]+@[^\s@,;<>()]+\.\p{L}{2,}"
_PHONE_CUE = (
    r"(?i:tel|(?:tele|cell)?phone|mobile|call(?: me)?(?: at| on)?|whatsapp|cel|celular|tel[eé]fon[eo]|m[oó]vil)"
)
# Digits alone are ids. A phone number has a country code, or is grouped as phone numbers are.
_PHONE_NUMBERS = [
    r"\+[1-9](?:[ ()/-]{0,2}[0-9]){7,14}",
    r"\+[1-9][0-9]{0,2}(?:[ .][0-9]{1,4}){3,5}",  # With one dot only, it is a signed decimal.
    r"\([0-9]{2,5}\) ?[0-9]{3,5}[ .-]?[0-9]{4}",
    r"(?:1[ .-])?[2-9][0-9]{2}[ .-][0-9]{3}[ .-][0-9]{4}",
    r"0[1-9][0-9]{1,3} [0-9]{3,4} ?[0-9]{3,4}",
    r"0[1-9](?: [0-9]{2}){4}",
    rf"{_PHONE_CUE}[.:]? *[0-9]{{3}}(?:[ .-]?[0-9]{{3,4}}){{1,3}}",
]
_START, _END = r"(?:^|[^0-9A-Za-z_-])", r"(?:$|[^0-9A-Za-z_-])"
_SPACE = "[ \u00a0\u2009\u202f]"
"""What a space in a pattern stands for. Word processors and web pages group numbers with no-break spaces."""
PHONE = rf"{_START}(?:{'|'.join(_PHONE_NUMBERS)}){_END}".replace(" ", _SPACE)
_SHORTEST = len("a@b.cc")
_MOST_CANDIDATES, _MOST_CHECKED = 100_000, 2000


@dataclass(frozen=True)
class NumberKind:
    """A checksum alone is weak: one in ten random numbers passes a card's. So a number counts only if it passes, and
    either follows a word that names it, or at least half of the column's numbers of that shape pass too."""

    what: str
    checksum: str | None
    """A module of python-stdnum."""
    shape: str | None
    """How it is written when it can be recognised with no word before it."""
    cue: str | None = None
    after_cue: str = ""
    fewest: int = 1
    """How many must pass with no word before them. More, where ordinary codes have that shape too."""

    @property
    def bare_pattern(self) -> str | None:
        # The digits after a decimal point are no number of their own.
        return self.shape and rf"(?:^|[^0-9A-Za-z_.,-]|[^0-9][.,])({self.shape}){_END}".replace(" ", _SPACE)

    @property
    def cued_pattern(self) -> str | None:
        between = r"\.?(?: ?(?:(?i-u:number|numero|num|nro|no)|[Nn]\.?[º°]))?[.:#= -]{0,4}"
        pattern = rf"(?:^|[^A-Za-z])(?i:{self.cue}){between}({self.after_cue or self.shape}){_END}"
        return self.cue and pattern.replace(" ", _SPACE)

    def is_valid(self, number: str) -> bool:
        if not self.checksum:
            return True
        module = import_module(f"stdnum.{self.checksum}")
        check, groups = module.is_valid, re.split(f"{_SPACE}|[./-]", number)
        digits = "".join(groups).upper()
        # The library also refuses some that are issued: a CURP with the sex X, and a RUT above 100 million.
        if self.checksum in ("mx.curp", "cl.rut"):
            return len(digits.lstrip("0")) > 7 and module.calc_check_digit(digits[:-1]) == digits[-1]
        if self.checksum == "iban":  # It may end in letters, so the next word may have been taken for its last group.
            # The library's lists of banks are incomplete.
            return any(check(start, check_country=False) for start in accumulate(groups))
        return bool(check(digits.zfill(9)))  # A DNI is often written without its leading 0.

    def any_is_valid(self, numbers: list[str]) -> bool:
        return any(map(self.is_valid, numbers))

    def half_are_valid(self, numbers: list[str]) -> bool:
        return sum(map(self.is_valid, numbers)) >= max(len(numbers) / 2, self.fewest)


# Sixteen digits in fours, or American Express and Diners Club. The first digit is that of the large issuers.
_CARD = r"[2-6][0-9]{3}(?:[ .-]?[0-9]{4}){3}|3[04678][0-9]{2}[ -][0-9]{6}[ -][0-9]{4,5}|3[47][0-9]{13}"
_CARD += r"|3[47][0-9]{2}(?:[ -][0-9]{4}){2}[ -][0-9]{3}"
_WITH_A_DIGIT = r"(?:[0-9][A-Z0-9]{0,3}|[A-Z][0-9][A-Z0-9]{0,2}|[A-Z]{2}[0-9][A-Z0-9]?|[A-Z]{3}[0-9])"
_IBAN = rf"[A-Z]{{2}}[0-9]{{2}}(?:[A-Z0-9]{{11,30}}|(?: [A-Z0-9]{{4}}){{2}} {_WITH_A_DIGIT}(?: [A-Z0-9]{{1,4}}){{0,5}})"
_GAP, _DOTTED = "[ ./-]{0,3}", r"[0-9]{1,2}\.[0-9]{3}\.[0-9]{3}"
_IDENTITY_CARD = r"(?:[0-9]{6,10}|[0-9]{1,3}(?:[ .][0-9]{3}){2,3})(?:-?[A-Za-z])?"
_CARDS = NumberKind("a card number", "luhn", _CARD, "card|visa|mastercard|amex|tarjeta|cart[aã]o")
_NUMBER_KINDS = (
    NumberKind(
        "a bank account", "iban", _IBAN, "iban", rf"[A-Za-z]{{2}}(?:{_GAP}[0-9]){{2}}(?:{_GAP}[A-Za-z0-9]){{11,30}}"
    ),
    _CARDS,
    NumberKind("a national id", "us.ssn", r"[0-9]{3}-[0-9]{2}-[0-9]{4}", "ssn", r"[0-9]{3}[ -]?[0-9]{2}[ -]?[0-9]{4}"),
    NumberKind(
        "a national id", "br.cpf", r"[0-9]{3}\.[0-9]{3}\.[0-9]{3}-[0-9]{2}", "cpf", rf"[0-9](?:{_GAP}[0-9]){{10}}"
    ),
    NumberKind("a national id", "br.cpf", r"[0-9]{9}-[0-9]{2}", fewest=5),
    NumberKind("a national id", "es.dni", r"[0-9]{8}-?[A-Z]"),
    NumberKind("a national id", "es.dni", rf"[0-9]{{8}}(?:-?[a-z]| [A-Z])|{_DOTTED}[ -]?[A-Za-z]", fewest=5),
    NumberKind("a national id", "es.nie", r"[XYZxyz]-?[0-9]{7}-?[A-Za-z]", "nie", r"[XYZ][ -]?[0-9]{7}[ -]?[A-Z]"),
    NumberKind(
        "a national id",
        "cl.rut",
        _DOTTED + "-[0-9kK]",
        r"r\.?u\.?t",
        rf"0*[0-9]{{1,3}}(?:[ .]?[0-9]{{3}}){{2}}{_GAP}[0-9kK]",
    ),
    NumberKind("a national id", "cl.rut", r"[0-9]{7,8}-[0-9kK]", fewest=5),
    NumberKind("a national id", "mx.curp", r"[A-Z]{4}[0-9]{6}[HMX][A-Z]{5}[0-9A-Z][0-9]"),
    # These have no checksum: a British insurance number, and a Colombian, Argentine or Peruvian identity card.
    NumberKind("a national id", None, r"[A-CEGHJ-PR-TW-Z]{2}(?: [0-9]{2}){3} [A-D]"),
    NumberKind("a national id", None, None, r"c[eé]dula|c\.c|dni", _IDENTITY_CARD),
)
# Each pattern, with what it finds, and the test of the numbers that it matches.
_SEARCHES: dict[str, tuple[str, Callable[[list[str]], bool] | None]] = {
    EMAIL: ("an e-mail address", None),
    **{kind.cued_pattern: (kind.what, kind.any_is_valid) for kind in _NUMBER_KINDS if kind.cued_pattern},
    **{kind.bare_pattern: (kind.what, kind.half_are_valid) for kind in _NUMBER_KINDS if kind.bare_pattern},
    PHONE: ("a phone number", None),  # Last, as the groups of a bank account may look like one.
}
MAY_HOLD_IDENTIFIER = "|".join(_SEARCHES)


def columns_with_candidates(texts: "pl.LazyFrame") -> list[str]:
    """The only ones in which `identifier_in` can find anything."""
    import polars as pl

    long_enough = pl.all().filter(pl.all().str.len_bytes() >= _SHORTEST)
    found = texts.select(long_enough.str.contains(MAY_HOLD_IDENTIFIER).any()).collect()
    return [column.name for column in found if column.item()]


def identifier_in(column: "pl.LazyFrame") -> str | None:
    """What kind of identifier the frame's only column holds, such as "a card number", if it holds any."""
    import polars as pl  # Every command imports this module, and most never search a column.

    long_enough, patterns = column.filter(pl.first().str.len_bytes() >= _SHORTEST), list(_SEARCHES)
    while patterns:
        candidates = long_enough.filter(pl.first().str.contains("|".join(patterns)))
        texts = candidates.head(_MOST_CANDIDATES).collect().to_series()
        matching = {pattern: texts.filter(texts.str.contains(pattern)) for pattern in patterns if len(texts)}
        for pattern, found in matching.items():
            what, counts = _SEARCHES[pattern]
            if len(found) and (not counts or counts(_numbers(found, pattern))):
                return what
        if len(texts) < _MOST_CANDIDATES:
            break
        # The column is full of harmless codes of some shape. Search all of it for the other shapes.
        patterns = [pattern for pattern, found in matching.items() if len(found) < _MOST_CHECKED]
    return None


def has_card_numbers(integers: "pl.LazyFrame") -> bool:
    """For a column of integers. These are mostly ids, so nearly all of the long ones must pass."""
    import polars as pl

    long_enough = integers.filter(pl.first() >= 10**14).head(_MOST_CHECKED)
    texts = long_enough.collect().to_series().unique().cast(pl.String)
    shaped = texts.filter(texts.str.contains(f"^(?:{_CARD})$"))
    return len(shaped) >= 0.9 * len(texts) > 0 and sum(map(_CARDS.is_valid, shaped)) >= 0.9 * len(texts)


def _numbers(texts: "pl.Series", pattern: str) -> list[str]:
    """Up to a limit of the distinct numbers that fit the pattern, which has them as its only group."""
    matches = texts.unique(maintain_order=True).head(_MOST_CHECKED).str.extract_all(pattern).explode()
    return matches.str.extract(pattern).drop_nulls().unique(maintain_order=True).head(_MOST_CHECKED).to_list()


_DAY = r"(?:19|20)\d\d[-_.]?(?:0\d|1[0-2])[-_.]?[0-3]\d|[0-3]\d[-_.][0-3]\d[-_.](?:19|20)\d\d"
_TIME = r"[T_ -]?[0-2]\d(?:[-:.]?[0-5]\d){0,2}"
# Days, times and checksums are common in files' names, and are long numbers too.
_HARMLESS_IN_A_NAME = re.compile(rf"((?<!\d)(?:{_DAY})(?:{_TIME})?(?!\d)|\b(?=\d{{0,63}}[a-f])[0-9a-f]{{32,64}}\b)")
_EXTENSION = r"\.(?i:csv|tsv|txt|dat|jsonl?|ndjson|parquet|xls[xm]?|zip|gz|pdf)\b"
_ANY_EXTENSION = re.compile(_EXTENSION)
_ADDRESS_IN_A_NAME = re.compile(rf"(?<![^\s/])[^\s/@]+(?:@|%40)(?:(?!{_EXTENSION})[^\s/])+")
_NUMBER_IN_A_NAME = re.compile(r"\d(?:[ .()-]{0,2}\d){6,}")
# A name may hold spaces, so it is taken to start after the punctuation that ends a clause.
_FILE_NAME = re.compile(rf"(?:^|(?<=[,;:] )|(?<=\n))(?:(?![,;:] ).){{1,400}}{_EXTENSION}")


@lru_cache(maxsize=1 << 14)  # Each of a day's files is named by several steps.
def shown_file_name(name: str) -> str:
    """The name without any e-mail address or long number, as in `returns/2026-08-14_….csv`."""
    parts = _HARMLESS_IN_A_NAME.split(name)
    for n in range(0, len(parts), 2):
        parts[n] = _NUMBER_IN_A_NAME.sub("…", parts[n])
    return _ADDRESS_IN_A_NAME.sub(_without_address, "".join(parts))


def _without_address(match: re.Match[str]) -> str:
    day = _HARMLESS_IN_A_NAME.search(match[0].partition("@")[0])
    return f"{day[0]}_…" if day else "…"


@lru_cache(maxsize=1 << 12)  # Every stored verdict passes here.
def with_file_names_hidden(message: str) -> str:
    """The message with `shown_file_name` applied to each data file that it names."""
    if not _ANY_EXTENSION.search(message):
        return message
    return _FILE_NAME.sub(lambda match: shown_file_name(match[0]), message)


def by_shown_name(checksums: Mapping[str, str]) -> dict[str, str]:
    """Each file's checksum, under the name that reports show. Files whose shown names are equal are numbered."""
    shown, seen = {}, Counter[str]()
    for name, checksum in checksums.items():
        seen[name := shown_file_name(name)] += 1
        shown[name if seen[name] == 1 else f"{name} ({seen[name]})"] = checksum
    return shown
