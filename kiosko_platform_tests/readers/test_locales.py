"""Numbers and dates as Babel writes them in many locales, and what else settles a value with two readings."""

import random
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import polars as pl
import pytest
from babel.dates import format_date, format_datetime, format_interval
from babel.numbers import format_decimal

from kiosko_platform import run_full_gate
from kiosko_platform_tests.gate.making import AS_OF, contract, read

LOCALES = ["en_US", "en_GB", "en_IN", "es_CO", "es_MX", "es", "pt_BR", "de", "de_CH", "fr"]
LOCALES += ["it", "nl", "pl", "sv", "fi", "ru", "tr", "ja", "zh", "ko"]
TWO_WAYS = "x can be read two ways: set source.decimal_mark"


def assert_exact_or_held(kind, values, texts, locale):
    expected = list(map(str, values))
    assert dict(zip(texts, read(kind, *texts, source={"locale": locale}), strict=True)) == dict(
        zip(texts, expected, strict=True)
    )
    for text, found, value in zip(texts, read(kind, *texts), expected, strict=True):
        assert found == value or found.startswith("x "), text


@pytest.mark.parametrize("locale", LOCALES)
def test_numbers_read_back_exactly_with_their_locale_and_are_never_misread_without(locale):
    rng = random.Random(locale)
    for kind, places, digits in [("integer", 0, 6), ("decimal", 0, 6), ("decimal", 2, 9), ("float", 3, 6)]:
        numbers = [Decimal(rng.randint(-(10**n), 10**n)).scaleb(-places) for n in rng.choices(range(digits + 1), k=30)]
        if kind == "float":  # Each has two readings, so that none settles the others.
            numbers = [Decimal(rng.randrange(1001, 999_999, 2)).scaleb(-rng.choice([0, 3])) for _ in numbers]
        typed = {"integer": int, "float": float, "decimal": lambda number: round(number, 2)}[kind]
        texts = [format_decimal(number, locale=locale) for number in numbers]
        assert_exact_or_held(kind, list(map(typed, numbers)), texts, locale)


@pytest.mark.parametrize("locale", LOCALES)
def test_dates_read_back_exactly_with_their_locale_and_are_never_misread_without(locale):
    rng = random.Random(locale)
    moments = [datetime(1990, 1, 1, tzinfo=UTC) + timedelta(minutes=rng.randrange(19_000_000)) for _ in range(60)]
    styles = ["short", "medium", "long", "full"] * 15
    days = [format_date(moment, style, locale) for moment, style in zip(moments, styles, strict=True)]
    assert_exact_or_held("date", [moment.date() for moment in moments], days, locale)
    times = [format_datetime(moment, rng.choice(["short", "medium"]), locale=locale) for moment in moments]
    assert_exact_or_held("timestamp", moments, times, locale)


@pytest.mark.parametrize(
    "locale, text, layout",
    [
        ("de", "15. Oktober 2026 um 15:05", None),
        ("pt_BR", "15 de outubro de 2026 às 15:05", None),
        ("cs", "15. října 2026 v 15:05", "%d. %B %Y v %H:%M"),
        ("fa", "2026/10/15 3:05 بعدازظهر", None),
    ],
)
def test_a_word_may_join_the_date_and_the_time(locale, text, layout):
    keys = {"format": layout} if layout else {}
    assert read("timestamp", text, source={"locale": locale}, **keys) == ["2026-10-15 15:05:00+00:00"]


def test_a_country_takes_its_languages_month_names_too():
    texts = "15 de septiembre de 2026", "15 de setiembre de 2026", "15-sep-26"
    assert read("date", *texts, source={"locale": "es_PE"}) == ["2026-09-15"] * 3
    assert read("date", "15. Jänner 2026", "15. Januar 2026", source={"locale": "de_AT"}) == ["2026-01-15"] * 2


def test_a_tuesday_is_not_march_wherever_it_stands():
    texts = ("8 dic 2026, mar", "08-dic-26 mar", "mar 8 dic 2026", "mar, 3 mar 2026", "30 ago - sep 2026")
    *found, two_months = read("date", *texts, source={"locale": "es"})
    assert found == ["2026-12-08"] * 3 + ["2026-03-03"] and two_months.startswith("x ")


def test_a_weekday_s_number_is_no_part_of_the_date():
    whole, without_a_year = read("date", "Thứ 2, 3/8/2026", "Thứ 2, 03/08", source={"locale": "vi"})
    assert whole == "2026-08-03" and without_a_year.startswith("x ")


def test_a_short_word_for_morning_is_not_skipped_as_a_weekday_s():
    assert read("timestamp", "04.03.26 12:05 \u0430", source={"locale": "az_Cyrl"})[0].startswith("x ")


@pytest.mark.parametrize("locale", ["rof", "vai_Latn"])
def test_a_numbered_month_is_not_taken_for_the_day(locale):
    assert read("date", "M01 4 2026", source={"locale": locale})[0].startswith("x ")


def test_the_mark_and_the_format_override_the_locale():
    assert read("decimal", "1.500", source={"locale": "es-CO", "decimal_mark": "."}) == ["1.50"]
    found = read("date", "03/08/2026", "15 ago 2026", "2026-08-03", format="%m/%d/%Y", source={"locale": "es"})
    assert found == ["2026-03-08", "2026-08-15", "2026-08-03"]


@pytest.mark.parametrize("text", ["08/13/2026", "15 agua 2026", "ago 2026", "15 ago 2026 13:05 p. m.", "1 2 3 2026"])
def test_a_locale_guesses_nothing(text):
    assert read("timestamp", text, source={"locale": "es_CO"})[0].startswith("x ")


def test_a_month_in_another_language_names_the_key():
    assert "source.locale" in read("date", "15 ago 2026")[0]


def test_only_the_declared_zones_abbreviations_are_read_and_they_settle_a_clock_change():
    texts = ["2026-11-01 01:30 PDT", "Nov 1, 2026 1:30 AM PST", "2026-08-15 10:00 PST", "2026-08-15 10:00 EDT"]
    found = read("timestamp", *texts, source={"timezone": "America/Los_Angeles"})
    assert found[:2] == ["2026-11-01 08:30:00+00:00", "2026-11-01 09:30:00+00:00"]
    assert all("source.timezone" in reason for reason in found[2:])


@pytest.mark.parametrize("how", [{"format": "%d-%b-%y"}, {"source": {"locale": "en_GB"}}])
def test_a_two_digit_year_far_ahead_is_held_until_a_bound_settles_its_century(how):
    texts = ["14-MAR-51", "14-MAR-02", "14-MAR-85", "14-MAR-27", "2051-03-14"]
    held, *found = read("date", *texts, **how)
    assert ("century" in held, found) == (True, ["2002-03-14", "1985-03-14", "2027-03-14", "2051-03-14"])
    assert read("date", *texts[:4], maximum="2026-01-01", **how) == ["1951-03-14", *found[:2], "1927-03-14"]
    assert read("date", *texts[:3], minimum="2000-01-01", **how) == ["2051-03-14", "2002-03-14", "2085-03-14"]


@pytest.mark.parametrize("unit", ["", "$"])
@pytest.mark.parametrize("kind", ["integer", "decimal", "float"])
def test_a_dot_before_three_digits_is_held_unless_the_column_settles_it(kind, unit):
    def numbers(*texts):
        found = read(kind, *(f"{unit} {text}" for text in texts), **{"unit": unit} if unit else {})
        return [text if text.startswith("x ") else float(text) for text in found]

    assert numbers("1.000", "-12.000", "990") == [TWO_WAYS, TWO_WAYS, 990]
    assert numbers("1.000", "-12.000", "1.250.000") == [1000, -12_000, 1_250_000]
    assert numbers("1.000", "12,000", "2.0") == [1, 12_000, 2]
    assert numbers("1.000", "2.0", "2,0") == [TWO_WAYS, 2, 2]


def test_a_scale_of_three_settles_the_dot_unless_the_file_has_decimal_commas():
    assert read("decimal", "1.250", "12.500", scale=3) == ["1.250", "12.500"]
    assert read("decimal", "1.250", "0,5", scale=3) == ["1250.000", "0.500"]
    terms = contract({"name": "a", "type": "decimal"}, {"name": "x", "type": "decimal", "scale": 3})
    result = run_full_gate(pl.DataFrame({"a": ["1", "0,5"], "x": ["1.250", "2"]}), terms)
    assert result.quarantine["_reasons"].to_list() == [[TWO_WAYS]]


@pytest.mark.parametrize("block", [32, 1 << 20])
def test_a_value_is_settled_by_its_own_file_however_that_is_cut(block, tmp_path, monkeypatch):
    monkeypatch.setattr("kiosko_platform.readers.chunks.BLOCK_BYTES", block)
    for name, last in {"a": "0,5", "b": "0.5", "c": "5"}.items():
        (tmp_path / f"{name}.csv").write_text("x;y\n1.500;1\n" + "7;1\n" * 30 + f"{last};1\n")
    terms = contract({"name": "x", "type": "decimal"}, {"name": "y", "type": "integer"})
    result = run_full_gate(sorted(tmp_path.glob("*.csv")), terms, as_of=AS_OF)
    assert [float(x) for x in result.clean["x"] if x != 7] == [1500, 0.5, 1.5, 0.5, 5]
    assert result.quarantine.select("_file", "x").rows() == [("c.csv", "1.500")]


def test_a_stored_number_has_one_reading_and_settles_no_text(tmp_path):
    (tmp_path / "f.jsonl").write_text('{"x": 1.125}\n{"x": 0.5}\n{"x": "12.500"}\n')
    result = run_full_gate(tmp_path / "f.jsonl", contract({"name": "x", "type": "float"}))
    assert (result.clean["x"].to_list(), result.quarantine["x"].to_list()) == ([1.125, 0.5], ["12.500"])


def test_a_stored_date_is_not_turned_round_by_a_locale():
    terms = contract({"name": "x", "type": "date"}, {"name": "y", "type": "float"}, source={"locale": "de"})
    frame = pl.DataFrame({"x": [date(2026, 8, 3)], "y": [1.125]})
    assert run_full_gate(frame, terms).clean.equals(frame)


@pytest.mark.parametrize("locale", ["en_GB", "en_AU", "es_ES"])
def test_september_is_read_in_three_letters_where_babel_has_four(locale):
    assert read("date", "04-SEP-21", "04-sept-21", source={"locale": locale}) == ["2021-09-04"] * 2


@pytest.mark.parametrize("locale", ["ln", "st", "sid", "saq", "yrl"])
def test_a_month_whose_name_also_means_something_else_is_never_misread(locale):
    days = [date(2026, month, day) for month in range(1, 13) for day in range(9, 16)]
    for style in ("medium", "full"):
        found = read("date", *(format_date(day, style, locale) for day in days), source={"locale": locale})
        assert all(text == str(day) or text.startswith("x ") for text, day in zip(found, days, strict=True))


@pytest.mark.parametrize(
    ("source", "text", "expected"),
    [
        *(({"locale": "fr"}, "1.250", None), ({"locale": "de_CH"}, "1,250", None), ({"locale": "fr"}, "1,250", 1.25)),
        *(({"locale": "de"}, "1.250", 1250), ({"locale": "de_AT"}, "1.250", 1250), ({"locale": "en"}, "1,250", 1250)),
        *(({"locale": "fr"}, "1.250,5", 1250.5), ({"locale": "fr", "decimal_mark": ","}, "1.250", 1250)),
    ],
)
def test_a_locale_settles_only_the_thousands_separator_that_it_writes(source, text, expected):
    result = run_full_gate(pl.DataFrame({"x": [text]}), contract({"name": "x", "type": "float"}, source=source))
    assert result.clean["x"].to_list() == ([expected] if expected else [])
    assert expected or TWO_WAYS in str(result.quarantine.row(0))


@pytest.mark.parametrize("amount", ["1'234.50", "1 234,50"])
def test_a_locale_that_writes_money_with_another_mark_takes_both(amount):
    terms = contract({"name": "x", "type": "decimal"}, source={"locale": "fr_CH"})
    assert str(run_full_gate(pl.DataFrame({"x": [amount]}), terms).clean.item()) == "1234.50"


@pytest.mark.parametrize(
    ("locale", "text", "expected"),
    [
        *(("en_CA", text, "2026-08-15") for text in ("15-Aug-26", "Aug 15, 26", "2026-08-15", "15/08/2026")),
        *(("fr_CA", "15-août-26", "2026-08-15"), ("sv", "15-aug-26", "2026-08-15"), ("ja", "26/08/15", "2026-08-15")),
        *(("en_CA", "15/08/26", None), ("sv", "26-08-15", None), ("hu", "15. márc. 26.", None)),
    ],
)
def test_a_two_digit_year_is_never_taken_for_the_day(locale, text, expected):
    (found,) = read("date", text, source={"locale": locale})
    assert found == expected if expected else found.startswith("x ") and "format" in found


def test_a_format_says_where_the_year_is_beside_a_local_month_name():
    assert read("date", "26 août 15", format="%y %b %d", source={"locale": "fr"}) == ["2026-08-15"]
    assert read("date", "26-08-15", format="%y-%m-%d", source={"locale": "sv"}) == ["2026-08-15"]


def test_a_name_with_an_invisible_character_is_known():
    assert read("date", format_date(date(2026, 10, 15), "long", "ml"), source={"locale": "ml"}) == ["2026-10-15"]


@pytest.mark.parametrize(
    ("locale", "text"),
    [
        ("en_GB", "3-5 Aug 2026"),
        ("en_US", "Aug 3-5, 2026"),
        ("de", "3.-5. August 2026"),
        ("es", "mar 18/08"),
        ("es", "3-5 mar 2026"),
        ("it", "mar 18.08"),
    ],
)
def test_a_range_of_days_or_a_day_with_no_year_is_no_date(locale, text):
    assert read("date", text, source={"locale": locale})[0].startswith("x ")


def test_turkish_capitals_and_a_tuesday_in_august_are_read():
    assert read("date", "15 MAYIS 2026", "15 NİSAN 2026", source={"locale": "tr"}) == ["2026-05-15", "2026-04-15"]
    assert read("date", "mar 18-08-2026", "mar, 3 mar 2026", source={"locale": "es"}) == ["2026-08-18", "2026-03-03"]


@pytest.mark.parametrize("locale", ["en_US", "en_GB", "de", "es_CO", "fr", "it", "fil"])
def test_no_range_that_babel_writes_is_a_date(locale):
    ranges = [
        format_interval(date(2026, 3, 10), date(2026, 3, 12), style, locale=locale) for style in ("MMMd", "yMMMd")
    ]
    typed = [text.replace("\u2013", "-") for text in ranges]
    assert [found[:2] for found in read("date", *ranges, *typed, source={"locale": locale})] == ["x "] * 4


def test_a_month_that_is_joined_to_its_day_and_year_is_read():
    assert read("date", "Aug-15-26", "Aug 15 26", source={"locale": "en_US"}) == ["2026-08-15"] * 2
