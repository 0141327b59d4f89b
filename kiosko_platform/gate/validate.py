"""The gate. It goes through a day's files twice: for the keys, to find repeats, and then for all, chunk by chunk."""

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass
from datetime import date
from functools import partial

import polars as pl

from kiosko_platform.contracts.contract import Contract
from kiosko_platform.gate import checks
from kiosko_platform.gate.batches import Piece, batched
from kiosko_platform.gate.inputs import CheckNote, Delivery, ValidationContext, file_failure
from kiosko_platform.gate.prescan import Prescan, prescan
from kiosko_platform.gate.quarantine import Failing, gathered, quarantined
from kiosko_platform.gate.rules.baselines import summarized
from kiosko_platform.gate.rules.repeated_records import repeated_records
from kiosko_platform.gate.rules.rule_set import RuleSet
from kiosko_platform.gate.rules.uniqueness import by_chunk, repeated_keys
from kiosko_platform.gate.rules.versions import contradictions
from kiosko_platform.gate.split import split
from kiosko_platform.gate.stats import Counts, ValidationStats
from kiosko_platform.gate.verdict import CheckResult, Verdict
from kiosko_platform.parallel import in_parallel
from kiosko_platform.storage.parquet import Write
from kiosko_platform.wording import plural


@dataclass(frozen=True)
class FileOutcome:
    rows: int
    malformed: int
    accepted: int
    fresh: bool
    header: list[str]
    decimal_commas: set[str]


@dataclass(frozen=True)
class ValidationResult:
    verdict: Verdict
    files: dict[str, FileOutcome]
    unreadable: dict[str, str]
    """The cause, for each file that was held whole."""
    observed: dict[str, pl.DataFrame]
    published_but_failing: int
    """How many published rows would fail today."""
    conflicting_days: set[date]
    """The other days that have published keys of this one."""
    profile: pl.DataFrame | None
    """What later days' drift is compared with."""


def validate(
    contract: Contract, deliveries: Sequence[Delivery], context: ValidationContext, accept: Write, hold: Write
) -> ValidationResult:
    """Pass each record to `accept` or `hold`, in file order."""
    stats = ValidationStats()
    with ExitStack() as files, ThreadPoolExecutor(1) as aside:
        loading = aside.submit(RuleSet, contract, context)  # Learning baselines takes as long as the first reading.
        scanned = prescan(deliveries, contract, bool(context.published), files)
        if contract.delivers == "changes":
            found = contradictions(contract, scanned, context)
        elif contract.keys:
            found = repeated_keys(contract, scanned.keys, context)
        else:
            found = repeated_records(contract, scanned, context)
        repeats, conflicting_days = by_chunk(found, len(scanned.pieces))
        rules = loading.result()
        scanned.keys.clear()
        for delivery in scanned.headers:
            stats.count(delivery, Counts(discarded=delivery.erased))
        named = None
        if contract.named_checks:
            # Most contracts have none, and then don't wait for this import.
            from kiosko_platform.gate.named.delivery_checks import DeliveryChecks

            named = DeliveryChecks(rules, scanned.pieces, accept, hold, files)
            accept, hold = named.accept, named.hold
        # Each piece is let go once it is checked.
        pieces = (scanned.pieces.popleft()._replace(repeats=own, number=n) for n, own in enumerate(repeats))
        failing = _accepting(rules, pieces, accept, stats)
        for held, part in in_parallel(partial(quarantined, rules), gathered(failing)):
            hold(held)
            stats.add(part)
        named_results = named.finish(stats) if named else []
    return _conclude(rules, scanned, stats, conflicting_days, named_results)


def _accepting(rules: RuleSet, pieces: Iterable[Piece], accept: Write, stats: ValidationStats) -> Iterator[Failing]:
    """The second reading. Yields the rows that failed."""
    for accepted, failing, part in in_parallel(partial(split, rules), batched(pieces, list(rules.contract.by_name))):
        accept(accepted)
        stats.add(part)
        if failing:
            yield failing


def _conclude(
    rules: RuleSet, scanned: Prescan, stats: ValidationStats, conflicting_days: set[date], named: list[CheckResult]
) -> ValidationResult:
    contract, published_but_failing = rules.contract, stats.published_but_failing
    notes = [
        *rules.context.notes,
        *(file_failure("validity", name, cause) for name, cause in scanned.unreadable.items()),
    ]
    notes += [CheckNote("validity", note) for note in scanned.notes]
    if unknown := list(scanned.unknown):
        notes.append(CheckNote("validity", f"not in the contract, and not published: {', '.join(unknown[:30])}"))
    if published_but_failing:
        notes.append(
            CheckNote("volume", f"{plural(published_but_failing, 'published row')} would fail today: see run --rejudge")
        )
    results = checks.results(rules, stats, notes)
    rejected = contract.on_violation == "reject" and any(result.status == "FAIL" for result in (*results, *named))
    verdict = Verdict(
        dataset=contract.dataset,
        day=rules.context.day,
        rows=stats.total.rows,
        accepted=stats.total.accepted,
        quarantined=stats.total.quarantined,
        discarded=stats.total.discarded,
        published=bool(scanned.headers) and not rejected and not checks.too_many_held(rules, stats),
        checks=results,
        named_checks=named,
        unknown_columns=unknown,
    )
    files = {}
    for delivery, counts in stats.files.items():
        fresh, header = checks.is_fresh(rules, checks.age_of(delivery, counts)), scanned.headers[delivery]
        commas = scanned.decimal_commas[delivery]
        files[delivery.name] = FileOutcome(counts.rows, counts.malformed, counts.accepted, fresh, header, commas)
    observed = {name: summarized(frames) for name, frames in stats.observed.items()}
    return ValidationResult(
        verdict, files, scanned.unreadable, observed, published_but_failing, conflicting_days, stats.profile
    )
