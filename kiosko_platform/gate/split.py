"""One batch through the rules: each is evaluated once, for the counts and the quarantine alike."""

from collections.abc import Sequence
from datetime import datetime
from functools import reduce
from operator import or_
from typing import cast

import polars as pl

from kiosko_platform.errors import UnfitError
from kiosko_platform.gate.batches import PIECE, Batch, Piece
from kiosko_platform.gate.quarantine import HELD, Failing
from kiosko_platform.gate.rules.baselines import observe
from kiosko_platform.gate.rules.rule_set import ARRIVAL, CLOCK_SKEW, REPEAT, WAIVED, WAS_OUTLIER, RuleSet
from kiosko_platform.gate.stats import Counts, ValidationStats
from kiosko_platform.readers.casting.values import typed
from kiosko_platform.readers.chunks import FAULT, FILE, LINE
from kiosko_platform.wording import plural


def split(rules: RuleSet, pieces: Sequence[Piece]) -> tuple[pl.DataFrame, Failing | None, ValidationStats]:
    """The accepted rows, the failing rows if there are any, and the tally."""
    names, stats = list(rules.contract.by_name), ValidationStats()
    batch = Batch(pieces, names)
    rows = _prepared(rules, batch)
    flags = _flags(rules, rows).rechunk()  # A mask in pieces would have every column cut to match.
    counted, held = _route_rows(rules, batch, flags, rows[REPEAT], stats)
    _measure(rules, batch, rows, held, stats)
    passed = rows[names]
    if rules.contract.named_checks:  # They name the rows that fail them, and may yet hold those.
        passed = rows[[*names, LINE]].with_columns(
            batch.of_piece(lambda piece: piece.number).cast(pl.UInt32).alias(PIECE)
        )
    if not counted.any():
        return passed, None, stats
    failing = rows.hstack([*flags, held.alias(HELD)]).filter(counted).cast({REPEAT: pl.String})
    return passed.filter(~held), Failing(failing, batch.cells.text.filter(counted)), stats


def _route_rows(
    rules: RuleSet, batch: Batch, flags: pl.DataFrame, repeats: pl.Series, stats: ValidationStats
) -> tuple[pl.Series, pl.Series]:
    """Which rows count as failing, and which of those are held. Only a merge takes back a published row."""
    fails = reduce(or_, flags)
    barred = reduce(or_, (flags[flag] for flag, rule in rules.rules.items() if rule.blocking))
    settled = batch.settled
    if rules.contract.delivers == "changes":  # Or it would matter which of two contradicting rows came first.
        rekeyed = pl.select(batch.of_delivery(lambda delivery: delivery.rekeyed)).to_series()
        settled = settled & (repeats.is_null() | rekeyed)
    for delivery, own in zip(batch.deliveries, batch.by_piece(barred & settled), strict=True):
        if not delivery.changed and (taken_back := int(own.sum())):
            reasons = repeats.filter(barred & settled).drop_nulls()
            raise UnfitError(
                f"{delivery.name}: the contract's types, keys or time zone no longer fit "
                f"{plural(taken_back, 'published row')}{f' ({reasons[0]})' if len(reasons) else ''}. "
                "Nothing changed. Undo that edit, or move such rows to quarantine with: kiosko run --rejudge"
            )
    if rules.contract.on_violation == "alert":
        return fails, barred
    held = barred | (fails & ~settled)
    stats.published_but_failing = int((fails & ~held).sum())
    return held, held


def _prepared(rules: RuleSet, batch: Batch) -> pl.DataFrame:
    """The typed rows, with all else that the rules look at."""
    file = batch.of_delivery(lambda delivery: delivery.name)
    rows = typed(batch.cells, rules.contract.columns, rules.contract.source)
    facts = {FILE: file, ARRIVAL: batch.of_delivery(lambda delivery: delivery.arrival)}
    repeats = _repeats(batch)
    if not rules.contract.keys:  # An equal record may be a real one: it can be waived, and is never taken back.
        repeats = repeats.scatter((_waived(batch, "uniqueness") | batch.settled).arg_true(), None)
    facts |= {REPEAT: pl.lit(repeats), WAIVED: pl.lit(_waived(batch, "accuracy"))}
    facts[WAS_OUTLIER] = pl.lit(batch.among([each.outliers for each in batch.deliveries]))
    rows = rows.hstack([*batch.cells.text[[LINE, FAULT]], *_selected(rows, *rules.lookups)])
    return rows.with_columns(**facts)


def _waived(batch: Batch, check: str) -> pl.Series:
    return batch.among([each.waived_lines(check) for each in batch.deliveries])


def _repeats(batch: Batch) -> pl.Series:
    """For each row that fails uniqueness, why. As an Enum, the others take a byte each."""
    rows, reasons = [pl.Series(dtype=pl.UInt32)], [pl.Series(dtype=pl.String)]
    for piece, start, height in zip(batch.pieces, batch.starts, batch.heights, strict=True):
        if day := piece.delivery.copy_of:
            rows.append(pl.int_range(start, start + height, dtype=pl.UInt32, eager=True))
            reasons.append(pl.repeat(f"the same file was published on {day}", height, eager=True))
        elif piece.repeats.height:
            rows.append(batch.cells.text[LINE].slice(start, height).search_sorted(piece.repeats[LINE]) + start)
            reasons.append(piece.repeats[REPEAT])
    why = pl.concat(reasons)
    why = why.cast(pl.Enum(why.unique()))
    return why.clear(batch.cells.text.height).scatter(pl.concat(rows), why)


def _flags(rules: RuleSet, rows: pl.DataFrame) -> pl.DataFrame:
    malformed, *tests = rules.tests
    if rows[FAULT].count():  # A malformed record's cells may be in the wrong columns, so it fails no other rule.
        tests = [test & ~malformed for test in tests]
    return _selected(rows, malformed, *tests)


def _selected(rows: pl.DataFrame, *columns: pl.Expr) -> pl.DataFrame:
    """An eager `select` would first copy every column of the frame into one piece of memory, needed or not."""
    return rows.lazy().select(columns).collect(engine="in-memory")


def _measure(rules: RuleSet, batch: Batch, rows: pl.DataFrame, held: pl.Series, stats: ValidationStats) -> None:
    contract, times = rules.contract, pl.repeat(None, rows.height)
    if (time := rules.event_time) is not None:
        times = pl.when(pl.col(FAULT).is_null() & (time <= pl.col(ARRIVAL) + CLOCK_SKEW)).then(time)
    columns = map(batch.by_piece, (held, rows[FAULT], _selected(rows, times).to_series()))
    for delivery, discarded, own, faults, moments in zip(batch.deliveries, batch.discarded, *columns, strict=True):
        quarantined, newest = int(own.sum()), cast(datetime | None, moments.max())
        stats.count(delivery, Counts(len(own) - quarantined, quarantined, discarded, faults.count(), newest))
    if rows[FAULT].count():
        rows = rows.filter(rows[FAULT].is_null())
    stats.unjudged = _selected(rows, pl.any_horizontal(False, *rules.unjudged.values()).sum()).item()
    if contract.sla.expect_each:
        stats.senders.append(rows[contract.sla.expect_each].unique())
    for column in contract.columns:
        if column.baseline and column.baseline.learn_days:
            passes = ~rules.inaccurate[column.name].fill_null(False)
            own = rows.filter(pl.col(REPEAT).is_null())  # A file sent on three days is one day's evidence.
            stats.observed[column.name] = [observe(pl.col(column.baseline.by), pl.col(column.name), passes, own)]
