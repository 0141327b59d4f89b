"""One chunk through the rules: each is evaluated once, for the counts and the quarantine alike."""

from functools import reduce
from operator import or_

import polars as pl

from kiosko_platform.contracts.contract import Contract
from kiosko_platform.errors import KioskoError
from kiosko_platform.gate.baselines import observe
from kiosko_platform.gate.formats.chunks import FAULT, LINE, RECORD, Cells, Chunk, no_text, shaped
from kiosko_platform.gate.inputs import ACTION, Delivery
from kiosko_platform.gate.repeats import is_settled
from kiosko_platform.gate.rulebook import ARRIVAL, CLOCK_SKEW, REPEAT, WAIVED, Rulebook
from kiosko_platform.gate.rules import Rule
from kiosko_platform.gate.tally import Tally, explain
from kiosko_platform.gate.values import typed

FILE, FAILED_CHECKS, REASONS = "_file", "_checks", "_reasons"


def quarantine_schema(contract: Contract) -> pl.Schema:
    texts = pl.List(pl.String)
    extra = {FILE: pl.String(), LINE: pl.Int64(), FAILED_CHECKS: texts, REASONS: texts, RECORD: pl.String()}
    return pl.Schema({**dict.fromkeys(contract.by_name, pl.String()), **extra})


def corrected(chunk: Chunk, delivery: Delivery, names: list[str]) -> tuple[Cells, int]:
    """The chunk with its corrections applied, and how many of its records they discard."""
    cells = chunk(names)
    if delivery.corrections is None:
        return cells, 0
    own = delivery.corrections.join(cells.text.select(LINE), on=LINE, how="semi")
    kept = shaped(own.filter(pl.col(ACTION) != "discard"), names)
    text = pl.concat([cells.text.join(own, on=LINE, how="anti"), kept]).sort(LINE)
    return Cells(text, cells.bare and own.is_empty()), own.height - kept.height


def split(
    book: Rulebook, delivery: Delivery, chunk: Chunk, repeats: pl.DataFrame
) -> tuple[pl.DataFrame, pl.DataFrame, Tally]:
    """The accepted rows, the quarantined rows, and the tally."""
    contract, names = book.contract, list(book.contract.by_name)
    cells, discarded = corrected(chunk, delivery, names)
    rows = _prepared(book, delivery, cells, repeats)
    flags = _flags(book, rows)
    broken = {flag.name: rule for rule, flag in zip(book.rules, flags, strict=True) if flag.any()}
    tally = Tally(delivery, accepted=rows.height, discarded=discarded)
    _measure(book, rows, tally)
    rows = rows.hstack(flags[list(broken)]) if broken else rows
    counted, held = _fates(book, delivery, rows, broken, tally)
    if not counted.any():
        return rows[names], quarantine_schema(contract).to_frame(), tally
    reasons = explain(book, rows.filter(counted), broken, tally)
    reasons.columns = [FAILED_CHECKS, REASONS]
    quarantine = cells.text.filter(held).hstack(reasons.filter(held.filter(counted)))
    quarantine = quarantine.select(
        *names, pl.lit(delivery.name).alias(FILE), pl.col(LINE).cast(pl.Int64), FAILED_CHECKS, REASONS, RECORD
    )
    tally.quarantined, tally.accepted = quarantine.height, rows.height - quarantine.height
    return rows[names].filter(~held), quarantine, tally


def _fates(
    book: Rulebook, delivery: Delivery, rows: pl.DataFrame, broken: dict[str, Rule], tally: Tally
) -> tuple[pl.Series, pl.Series]:
    """Which rows count as failing, and which of those are held. Neither takes back a published row."""
    nothing = pl.repeat(False, rows.height, eager=True)
    fails = reduce(or_, (rows[flag] for flag in broken), nothing)
    barred = reduce(or_, (rows[flag] for flag, rule in broken.items() if rule.bars), nothing)
    settled = nothing if delivery.unsettled is None else rows.select(is_settled(delivery)).to_series()
    if not delivery.changed and (taken_back := (barred & settled).sum()):
        raise KioskoError(
            f"{delivery.name}: the contract's types or keys no longer fit {taken_back} published rows. "
            "Nothing changed. Undo that edit, or take the rows back with: kiosko run --rejudge"
        )
    if book.contract.on_violation == "alert":
        return fails, barred
    held = barred | (fails & ~settled)
    tally.spared = int((fails & ~held).sum())
    return held, held


def _prepared(book: Rulebook, delivery: Delivery, cells: Cells, repeats: pl.DataFrame) -> pl.DataFrame:
    rows = typed(cells, book.contract.columns, book.contract.source).hstack(cells.text[[LINE, FAULT]])
    repeat = pl.lit(no_text(REPEAT, rows.height))
    if delivery.copy_of:
        repeat = pl.lit(f"the same file was published on {delivery.copy_of}")
    elif repeats.height:
        if repeats[LINE].is_duplicated().any():
            repeats = repeats.group_by(LINE).agg(pl.col(REPEAT).str.join(", and "))
        at = pl.repeat(None, rows.height, dtype=pl.UInt32, eager=True)
        at.scatter(rows[LINE].search_sorted(repeats[LINE]), pl.int_range(repeats.height, dtype=pl.UInt32, eager=True))
        repeat = pl.lit(repeats[REPEAT].gather(at))
    waived = pl.lit(False)
    if delivery.corrections is not None:
        waived = pl.col(LINE).is_in(delivery.corrections.filter(pl.col(ACTION) == "waive")[LINE].implode())
    facts = {REPEAT: repeat, WAIVED: waived, ARRIVAL: pl.lit(delivery.arrival)}
    return rows.with_columns(*book.lookups, **facts)


def _flags(book: Rulebook, rows: pl.DataFrame) -> pl.DataFrame:
    malformed, *others = book.rules
    # A malformed record's cells may be in the wrong columns, so it fails no other rule.
    tests = [malformed.fails, *(rule.fails.fill_null(False) for rule in others)]
    if rows[FAULT].null_count() < rows.height:
        tests[1:] = [test & ~malformed.fails for test in tests[1:]]
    try:
        return rows.select(test.alias(f"__rule:{n}") for n, test in enumerate(tests))
    except pl.exceptions.PolarsError as error:
        if not book.contract.rules:
            raise
        problem = f"A SQL rule of {book.contract.dataset} can't be evaluated on these rows ({type(error).__name__})."
    raise KioskoError(f"{problem} Use TRY_CAST in place of CAST.")


def _measure(book: Rulebook, rows: pl.DataFrame, tally: Tally) -> None:
    contract = book.contract
    if malformed := rows.height - rows[FAULT].null_count():
        tally.malformed, rows = malformed, rows.filter(rows[FAULT].is_null())
    figures = {"unjudged": pl.any_horizontal(False, *book.unjudged.values()).sum()}
    if (time := book.event_time) is not None:
        figures["newest"] = pl.when(time <= pl.col(ARRIVAL) + CLOCK_SKEW).then(time).max()
    found = rows.select(**figures).row(0, named=True)
    tally.unjudged, tally.newest = found["unjudged"], found.get("newest")
    if contract.sla.expect_each:
        tally.senders = rows[contract.sla.expect_each].unique()
    for column in contract.columns:
        if column.baseline and column.baseline.learn_days:
            passes = ~book.inaccurate[column.name].fill_null(False)
            own = rows.filter(pl.col(REPEAT).is_null())  # A file sent on three days is one day's evidence.
            tally.observed[column.name] = observe(pl.col(column.baseline.by), pl.col(column.name), passes, own)
