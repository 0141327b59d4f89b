"""One chunk through the rules: each is evaluated once, for the counts and the quarantine alike."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime

import polars as pl

from kiosko_platform.contracts.contract import Contract
from kiosko_platform.errors import KioskoError
from kiosko_platform.gate.baselines import observe
from kiosko_platform.gate.formats.chunks import FAULT, LINE, RECORD, Cells, Chunk, shaped
from kiosko_platform.gate.inputs import ACTION, Delivery
from kiosko_platform.gate.repeats import is_settled
from kiosko_platform.gate.rulebook import ARRIVAL, CLOCK_SKEW, REPEAT, WAIVED, Rulebook
from kiosko_platform.gate.rules import Rule
from kiosko_platform.gate.values import typed
from kiosko_platform.gate.verdict import CHECKS, Check

FILE, FAILED_CHECKS, REASONS = "_file", "_checks", "_reasons"
NAMED_ROWS = 3
_SETTLED = "__settled"


@dataclass
class Tally:
    """What the checks need to know of a chunk, once its rows are gone."""

    delivery: Delivery
    accepted: int = 0
    quarantined: int = 0
    discarded: int = 0
    spared: int = 0
    """Published rows that would fail today."""
    failed: Counter[Check] = field(default_factory=Counter)
    reasons: Counter[tuple[Check, str]] = field(default_factory=Counter)
    examples: dict[tuple[Check, str], list[tuple[str | None, int]]] = field(default_factory=dict)
    """A few rows for each reason: the key where it may be shown, and the line."""
    unjudged: int = 0
    newest: datetime | None = None
    senders: pl.Series | None = None
    observed: dict[str, pl.DataFrame] = field(default_factory=dict)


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
    broken = [rule for rule, flag in zip(book.rules, flags, strict=True) if flag.any()]
    flags = flags.select(str(book.rules.index(rule)) for rule in broken)
    tally = Tally(delivery, accepted=rows.height, discarded=discarded)
    _measure(book, rows, tally)
    if not broken:
        return rows.select(names), quarantine_schema(contract).to_frame(), tally
    rows = rows.hstack(flags)
    fails = pl.any_horizontal(flags.columns)
    barred = pl.any_horizontal(False, *(name for name, rule in zip(flags.columns, broken, strict=True) if rule.bars))
    lenient = contract.on_violation == "alert"
    held = barred if lenient else barred | (fails & ~pl.col(_SETTLED))
    counted, held_rows = rows.select(counted=fails if lenient else held, held=held)
    if delivery.unsettled is not None:
        taken_back, tally.spared = rows.select(a=(held & pl.col(_SETTLED)).sum(), b=(fails & ~counted).sum()).row(0)
        if taken_back and not delivery.changed:
            raise KioskoError(
                f"{delivery.name}: the contract's types or keys no longer fit {taken_back} published rows. "
                "Nothing changed. Undo that edit, or take the rows back with: kiosko run --rejudge"
            )
    reasons = _explain(book, rows.filter(counted), dict(zip(flags.columns, broken, strict=True)), tally)
    quarantine = cells.text.filter(held_rows).hstack(reasons.filter(held_rows.filter(counted)))
    quarantine = quarantine.select(
        *names, pl.lit(delivery.name).alias(FILE), pl.col(LINE).cast(pl.Int64), FAILED_CHECKS, REASONS, RECORD
    )
    tally.quarantined, tally.accepted = quarantine.height, rows.height - quarantine.height
    return rows.select(names).filter(~held_rows), quarantine, tally


def _prepared(book: Rulebook, delivery: Delivery, cells: Cells, repeats: pl.DataFrame) -> pl.DataFrame:
    rows = typed(cells, book.contract.columns, book.contract.source).hstack(cells.text.select(LINE, FAULT))
    repeat = pl.lit(delivery.copy_of and f"the same file was published on {delivery.copy_of}", pl.String)
    if delivery.copy_of is None and repeats.height:
        if repeats[LINE].is_duplicated().any():
            repeats = repeats.group_by(LINE).agg(pl.col(REPEAT).str.join(", and "))
        repeat = pl.col(LINE).replace_strict(repeats[LINE], repeats[REPEAT], default=None)
    waived = pl.lit(False)
    if delivery.corrections is not None:
        waived = pl.col(LINE).is_in(delivery.corrections.filter(pl.col(ACTION) == "waive")[LINE].implode())
    facts = {REPEAT: repeat, WAIVED: waived, _SETTLED: is_settled(delivery), ARRIVAL: pl.lit(delivery.arrival)}
    return rows.with_columns(*book.lookups, **facts)


def _flags(book: Rulebook, rows: pl.DataFrame) -> pl.DataFrame:
    malformed, *others = book.rules
    # A malformed record's cells may be in the wrong columns, so it fails no other rule.
    sound = ~malformed.fails if rows[FAULT].null_count() < rows.height else pl.lit(True)
    tests = [malformed.fails, *(rule.fails.fill_null(False) & sound for rule in others)]
    try:
        return rows.select(test.alias(str(n)) for n, test in enumerate(tests))
    except pl.exceptions.PolarsError as error:
        if not book.contract.rules:
            raise
        problem = f"A SQL rule of {book.contract.dataset} can't be evaluated on these rows ({type(error).__name__})."
    raise KioskoError(f"{problem} Use TRY_CAST in place of CAST, and NULLIF around a divisor.")


def _measure(book: Rulebook, rows: pl.DataFrame, tally: Tally) -> None:
    contract = book.contract
    if rows[FAULT].null_count() < rows.height:
        rows = rows.filter(pl.col(FAULT).is_null())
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


def _explain(book: Rulebook, failing: pl.DataFrame, broken: dict[str, Rule], tally: Tally) -> pl.DataFrame:
    """Count the failing rows into the tally, and give each its checks and reasons."""
    broken = dict(sorted(broken.items(), key=lambda item: CHECKS.index(item[1].check)))
    said = {}
    for flag, rule in broken.items():
        own = failing.filter(failing[flag])
        wording = own.with_columns(__said=pl.lit(rule.reason) if rule.wording is None else rule.wording)["__said"]
        # Accuracy words a range for each key, which would be too many to count apart.
        counted = pl.lit(rule.reason) if rule.check == "accuracy" or rule.wording is None else wording
        _count(book, rule.check, own.with_columns(__said=counted), tally)
        place = pl.when(flag).then(pl.col(flag).cum_sum() - 1)
        said[flag] = pl.when(flag).then(pl.lit(rule.reason)) if rule.wording is None else pl.lit(wording).gather(place)
    checks = {
        check: pl.any_horizontal(flags)
        for check in CHECKS
        if (flags := [flag for flag, rule in broken.items() if rule.check == check])
    }
    totals = failing.select(fails.sum().alias(check) for check, fails in checks.items()).row(0)
    tally.failed.update(dict(zip(checks, totals, strict=True)))
    return failing.select(
        pl.concat_list(pl.when(fails).then(pl.lit(check)) for check, fails in checks.items())
        .list.drop_nulls()
        .alias(FAILED_CHECKS),
        pl.concat_list(said.values()).list.drop_nulls().alias(REASONS),
    )


def _count(book: Rulebook, check: Check, rows: pl.DataFrame, tally: Tally) -> None:
    key = next((key for key in book.contract.keys if all(map(book.may_show, key))), ())
    label = pl.concat_str(pl.col(key).cast(pl.String), separator="/") if key else pl.lit(None, pl.String)
    # A cell in the wrong column may be personal, so only what looks like an id is shown.
    like_an_id = label.str.contains(r"^\w[\w./:#-]{0,39}$") & pl.col(FAULT).is_null()
    sizes = rows["__said"].value_counts(sort=True)
    tally.reasons.update({(check, reason): count for reason, count in sizes.iter_rows()})
    for reason in sizes["__said"].head(10):
        few = rows.filter(rows["__said"] == reason).head(NAMED_ROWS)
        tally.examples[check, reason] = few.select(pl.when(like_an_id).then(label).alias("key"), LINE).rows()
