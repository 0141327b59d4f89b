"""A first contract for a new source, written from its files."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from datetime import timedelta
from itertools import combinations
from pathlib import Path
from typing import Any

import polars as pl
from pydantic import ValidationError

from kiosko_platform.authoring.draft import proposals
from kiosko_platform.authoring.draft import vocabulary as words
from kiosko_platform.authoring.draft.headers import Heading, heading_of
from kiosko_platform.authoring.draft.inference import (
    Proposal,
    locale_of_months,
    marks_that_fit,
    typed_proposal,
    written,
)
from kiosko_platform.authoring.draft.patterns import day_of_sample
from kiosko_platform.authoring.draft.personal import may_identify_people, personal_columns
from kiosko_platform.authoring.draft.profile import Prescan, survey
from kiosko_platform.authoring.draft.table_definition import DeclaredTable
from kiosko_platform.authoring.draft.write_mode import propose_write_mode
from kiosko_platform.contracts.contract import NUMBERS, Contract
from kiosko_platform.contracts.declared import header_key, header_signs
from kiosko_platform.contracts.sources.file_pattern import date_formats
from kiosko_platform.contracts.sources.source import WEEKDAYS
from kiosko_platform.errors import KioskoError, UnreadableError, naming
from kiosko_platform.wording import plural

_SIGN_NAMES = {"%": "_percent", "#": "_number", "+": "_plus"}

_TO_CHECK = re.compile(r" *[^ #].*?  # (.*Check that.*)")


def draft_contract(
    name: str,
    owner: str,
    files: Sequence[Path],
    source: Mapping[str, object],
    known: Mapping[str, pl.Series],
    table: DeclaredTable | None = None,
) -> str:
    """The text of a draft. `source` is written as given, and `known` has the values of each key, by TABLE.COLUMN.

    With `table`, the file is an extract from that table.
    """
    if not files:
        raise KioskoError("There is nothing to draft from. Name at least one file.")
    top, origin = Proposal({"dataset": name, "owner": owner, "status": "draft"}), Proposal(dict(source))
    given = _text_contract(top, origin, [{"name": "any"}]).source
    if table:
        given = given.model_copy(update={"header": True, "quoting": "standard", "decimal_mark": "."})
    headings = []
    with _advising_options():
        for path in files:
            with naming(path):
                headings.append(heading_of(path, given))
        declared, stored = _columns(headings)
        contract = _text_contract(top, origin, declared)
        parts = [n for n in contract.by_name if any(word.search(n) for word in (words.ID, words.LINE, words.DAY))]
        found = survey(files, contract, list(combinations(parts[:4], 2)))
    if found.rows.total() == found.malformed:
        raise KioskoError(f"{files[0].name} has a header but no rows to learn from. Draft from a file that has some.")

    marks: dict[str, str] = dict.fromkeys(stored, given.mark or ".")
    locale = given.locale or locale_of_months(found.columns.values())
    if not given.mark:
        marks |= _propose_decimal_mark(origin, found, stored, locale)
    columns = {n: typed_proposal(n, profile, stored[n], marks[n], locale) for n, profile in found.columns.items()}
    for written_so in date_formats(given.files or "")[:1]:
        _take_order_from_names(columns.values(), written_so)
    if table:
        table.set_types(columns, contract, found.columns)
        numbers = [found.columns[each] for each, column in columns.items() if column.keys["type"] in NUMBERS]
        if any("," in text for profile in numbers for text in written(profile)):  # SQLite takes text in any column.
            origin.set("decimal_mark", ".", "Some numbers are stored as text, with a comma.")
    for keys in declared:
        columns[keys["name"]].keys |= keys
        columns[keys["name"]].notes["optional"] = "Some files lack it."
    if any(key == "decimal_mark" for key, *_ in origin.offers):
        for each, column in columns.items():
            if column.keys.get("scale") == 3 and marks_that_fit(each, found.columns[each]) == {".", ","}:
                column.keys["scale"] = 2  # Three places would settle what the files leave open.
    _propose_null_values(origin, columns, found)
    _propose_rules(top, columns, found, known, marks, propose_write_mode(top, contract, columns, found))
    if table:
        table.set_keys(top, columns, contract)
    _propose_calendar(origin, top, contract, columns, found)
    return "".join(f"{line}\n" for line in _document(top, origin, columns, found))


def _take_order_from_names(columns: Iterable[Proposal], date_format: str) -> None:
    """Dates that are written just as the one in the files' names have its order of day and month."""
    for column in columns:
        layouts = [layout for key, layout, _ in column.offers if key == "format"]
        if layout := next((each for each in layouts if each.startswith(date_format)), None):
            column.offers = [offer for offer in column.offers if offer[0] != "format"]
            column.notes.pop("type", None)
            column.set("format", layout, "The order of day and month is that of the files' names.")


def warnings_in(draft: str) -> Iterator[tuple[int, str]]:
    """The number and the note of each line that says that rows will be held or may be misread, as the draft stands."""
    for number, line in enumerate(draft.splitlines(), 1):
        # What a suggestion would have checked doesn't matter yet.
        if note := re.search(r"  # ([^#]*(?:will be held|can be read two ways).*)", line) or _TO_CHECK.match(line):
            yield number, note[1].partition(" Choose this")[0]


def _text_contract(top: Proposal, origin: Proposal, columns: Sequence[Mapping[str, Any]]) -> Contract:
    schema = [{"type": "string", **keys} for keys in columns]
    try:
        return Contract.model_validate({**top.keys, "source": origin.keys, "schema": schema})
    except ValidationError as failure:
        error = failure.errors()[0]
        place, cause = ".".join(map(str, error["loc"])), error["msg"].removeprefix("Value error, ")
        raise KioskoError(f"The draft's {place} is not valid: {cause}") from None


def _columns(headings: Sequence[Heading]) -> tuple[list[dict[str, Any]], dict[str, pl.DataType | None]]:
    """A column for each header that any file has, and its stored type."""
    clashing = {key for heading in headings for key, count in Counter(map(header_key, heading)).items() if count > 1}

    def identity(cell: str) -> str:
        return header_key(cell) + (header_signs(cell) if header_key(cell) in clashing else "")

    cells = {identity(cell): (cell, dtype) for heading in headings for cell, dtype in heading.items()}
    files = Counter(key for heading in headings for key in set(map(identity, heading)))
    if 2 * sum(count == len(headings) for count in files.values()) < len(files):
        raise KioskoError("These files share few of their columns. Draft each kind of file with a --name of its own.")
    columns: list[dict[str, Any]] = []
    stored, taken = {}, set(cells)
    for key, (cell, dtype) in cells.items():
        # The names that Kiosko keeps for itself all start with punctuation, which a name in snake case never does.
        name = words.snake_case(cell)
        name = name if name[:1].isalpha() else f"column_{name or len(columns) + 1}"
        name += "".join(_SIGN_NAMES.get(sign, "_amount") for sign in key.removeprefix(header_key(cell)))
        while header_key(name) != key and header_key(name) in taken:
            name += "_2"
        taken.add(header_key(name))
        column: dict[str, Any] = {"name": name} | ({"aliases": [cell]} if header_key(name) != key else {})
        columns.append(column | ({"optional": True} if files[key] < len(headings) else {}))
        stored[name] = dtype
    return columns, stored


@contextmanager
def _advising_options() -> Iterator[None]:
    """The readers' advice is about a contract, and there is none yet."""
    try:
        yield
    except UnreadableError as error:
        if key := re.search(r"source\.(encoding|sheet)", str(error)):
            raise UnreadableError(f"{error} A draft takes {key[0]} as --{key[1]}.") from None
        raise


def _propose_decimal_mark(
    origin: Proposal, found: Prescan, stored: Mapping[str, object], locale: str | None
) -> dict[str, str]:
    """The mark to read each column with. Where columns disagree none is set, and the gate goes value by value."""
    typed_in = {name: profile for name, profile in found.columns.items() if stored[name] in (None, pl.String)}
    fitting = {name: marks for name, profile in typed_in.items() if (marks := marks_that_fit(name, profile))}
    common = {".", ","}.intersection(*fitting.values())
    doubtful = ", ".join(name for name, marks in fitting.items() if len(marks) == 2)
    has_commas = any("," in text for name in fitting for text in written(found.columns[name]))
    if locale and fitting and len(common) != 1:
        origin.offers.append(("locale", locale, "The language of the month names. It also settles the decimal mark."))
    elif locale:
        origin.set("locale", locale, "The language of the month names. Add the country, as in es_MX.")
    if len(common) == 1 and (common == {","} or has_commas or doubtful or locale):
        (mark,) = common
        origin.set("decimal_mark", mark, doubtful and f"Other columns show it. Check that it holds for {doubtful} too.")
    elif len(common) != 1 and doubtful:
        origin.offers += [
            ("decimal_mark", ".", f"Numbers in {doubtful} can be read two ways. Choose this if 1,234 is over 1000,"),
            ("decimal_mark", ",", "or this if 1.234 is. Then check their types."),
        ]
    return {name: max(common or marks) for name, marks in fitting.items()}


def _propose_null_values(origin: Proposal, columns: Mapping[str, Proposal], found: Prescan) -> None:
    """NA among numbers is a missing value. Among text alone it may be Namibia."""
    texts = [name for name, column in columns.items() if column.keys["type"] == "string"]
    nulls = set[str]()
    for name in (name for name in columns if name not in texts):
        nulls |= set(found.columns[name].blanks) - ({"null"} if columns[name].keys["type"] == "json" else set())
    nulls |= {"\\N" for profile in found.columns.values() if "\\N" in profile.blanks}  # As database dumps write it.
    if nulls:
        also = ", ".join(name for name in texts if nulls & set(found.columns[name].blanks))
        origin.set(
            "null_values",
            sorted(nulls),
            f"Read as missing. Check that this is right for the text of {also} too." if also else "Read as missing.",
        )
    for profile in found.columns.values():
        profile.missing += sum(profile.blanks.pop(blank, 0) for blank in nulls)
        if profile.sample.whole:
            profile.sample.counts += profile.blanks


def _propose_rules(
    top: Proposal,
    columns: Mapping[str, Proposal],
    found: Prescan,
    known: Mapping[str, pl.Series],
    marks: Mapping[str, str],
    keys_recur: bool,
) -> None:
    dataset = top.keys["dataset"]
    personal = personal_columns(dataset, columns, found)
    key = None if keys_recur else proposals.key_column(dataset, columns, found)
    if not (key or keys_recur or any(offer == "write_mode" for offer, *_ in top.offers)):
        proposals.propose_key_pair(top, found)
    for name, column in columns.items():
        profile = found.columns[name]
        proposals.propose_presence(column, profile, name == key)
        if top.keys.get("write_mode") == "merge":  # Every version repeats such a column's value.
            column.offers = [offer for offer in column.offers if offer[0] != "unique"]
        proposals.propose_reference(column, profile, dataset, known)
        if name in personal:
            column.set("pii", True, personal[name])
        elif "references" not in column.keys:
            if may_identify_people(dataset, column, profile):
                column.set("type", "string", "A long number that may identify people. As text, it waits for review.")
            proposals.propose_values(column, profile, marks[name])


def _propose_calendar(
    origin: Proposal, top: Proposal, contract: Contract, columns: Mapping[str, Proposal], found: Prescan
) -> None:
    stamps = [name for name, column in columns.items() if column.keys["type"] == "timestamp"]
    local = any(
        not re.search(r"(?:Z|UTC|GMT|:\d\d(?:[.,]\d+)? ?[-+]\d\d(?::?\d\d)?)$", text)
        for n in stamps
        for text in found.columns[n].sample.counts
    )
    if local and "timezone" not in origin.keys:
        origin.offers.append(
            ("timezone", "Europe/Madrid", "Times have no offset. Unless they are UTC, name their zone.")
        )
    elif stamps and "timezone" not in origin.keys:
        origin.offers.append(("timezone", "Europe/Madrid", "Models cast times to dates in this zone, or else in UTC."))
    rows: Counter[Any] = Counter()
    for path, count in found.rows.items():
        if day := day_of_sample(contract.source.files, path):
            rows[day] += count
    if not rows:
        return
    due = [name for n, name in enumerate(WEEKDAYS) if any(day.weekday() == n for day in rows)]
    span = [min(rows) + timedelta(n) for n in range((max(rows) - min(rows)).days + 1)]
    # A few files picked from a long time say nothing about the days between them.
    steady = len(span) >= 12 and len(rows) >= max(2 * len(due), 0.7 * sum(WEEKDAYS[d.weekday()] in due for d in span))
    if steady and not contract.source.monthly and len(due) < len(WEEKDAYS) and "days" not in origin.keys:
        origin.set("days", due, "No file came on another weekday.")
    origin.offers.append(("end", str(max(rows)), "If no more files will come, so that later days aren't missed."))
    least, most = min(rows.values()), max(rows.values())
    if top.keys.get("write_mode") == "replace":  # A dump that was cut short would delete the keys that it lacks.
        why = f"A dump had {least:,} to {most:,} rows. A smaller one than this counts as cut short."
        top.set("sla", {"row_count": {"min": max(least // 2, 1)}}, why)
        return
    sla = {"row_count": {"min": max(least // 3, 1), "max": most * 3}} | ({"freshness_hours": 24} if stamps else {})
    has_key = "primary_key" in top.keys or any(column.keys.get("unique") for column in columns.values())
    if stamps and not has_key:
        top.offers.append(("event_time", stamps[0], "With no key, this has records held that another day published."))
    elif len(stamps) > 1:
        top.offers.append(("event_time", stamps[0], "The time that freshness goes by."))
    top.offers.append(("sla", sla, f"A day had {least:,} to {most:,} rows."))


def _document(top: Proposal, origin: Proposal, columns: Mapping[str, Proposal], found: Prescan) -> Iterator[str]:
    place = "the table" if "database" in origin.keys else plural(len(found.rows), "file")
    yield f"# Drafted from {plural(found.rows.total(), 'row')} in {place}."
    yield "# Keys that are commented out are suggestions: remove the # from those that hold."
    yield "# No role gets it until its status is reviewed. This command asks how sensitive each text column is:"
    yield f"#   kiosko source review {top.keys['dataset']}"
    if found.malformed:
        yield f"# Malformed, and to be held: {plural(found.malformed, 'record')}."
    if found.unknown:
        yield f"# Left out: {plural(len(found.unknown), 'column')} with no name at the top of a file. See kiosko check."
    yield from _lines(top, "")
    if origin.keys or origin.offers:
        yield "source:" if origin.keys else "# source:"
        yield from _lines(origin, "  ")
    yield "schema:"
    for column in columns.values():
        first, *rest = _lines(column, "    ")
        yield f"  - {first.lstrip()}"
        yield from rest


def _lines(proposal: Proposal, indent: str) -> Iterator[str]:
    entries = [(key, value, proposal.notes.get(key)) for key, value in proposal.keys.items()]
    for key, value, note in [*entries, *((f"# {key}", value, note) for key, value, note in proposal.offers)]:
        yield f"{indent}{key}: {inline_yaml(value)}" + (f"  # {note}" if note else "")


def inline_yaml(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(inline_yaml, value))}]"
    if isinstance(value, dict):
        return "{" + ", ".join(f"{inline_yaml(key)}: {inline_yaml(inner)}" for key, inner in value.items()) + "}"
    if not isinstance(value, str):
        return json.dumps(value)
    plain = re.fullmatch(r"[^\W\d][-\w./@]*|\d{4}-\d\d-\d\d", value)
    if plain and value.lower() not in ("null", "true", "false", "yes", "no", "on", "off"):
        return value
    return json.dumps(value, ensure_ascii=not value.isprintable())
