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
from kiosko_platform.gate.baselines import summarized
from kiosko_platform.gate.batches import Piece, batched
from kiosko_platform.gate.inputs import Delivery, Remark, Surroundings
from kiosko_platform.gate.quarantine import Failing, gathered, quarantined
from kiosko_platform.gate.repeats import find_repeats
from kiosko_platform.gate.rulebook import Rulebook
from kiosko_platform.gate.split import split
from kiosko_platform.gate.streaming import Write, in_parallel
from kiosko_platform.gate.survey import Survey, survey_of
from kiosko_platform.gate.tally import Counts, Tally
from kiosko_platform.gate.verdict import Verdict
from kiosko_platform.wording import plural


@dataclass(frozen=True)
class FileOutcome:
    rows: int
    malformed: int
    accepted: int
    fresh: bool
    header: list[str]


@dataclass(frozen=True)
class Judgement:
    verdict: Verdict
    files: dict[str, FileOutcome]
    unreadable: dict[str, str]
    """The cause, for each file that was held whole."""
    observed: dict[str, pl.DataFrame]
    spared: int
    """How many published rows would fail today."""
    holders: set[date]
    """The other days that have published keys of this one."""


def judge(
    contract: Contract, deliveries: Sequence[Delivery], around: Surroundings, accept: Write, hold: Write
) -> Judgement:
    """Pass each record to `accept` or `hold`, in file order."""
    tally = Tally()
    with ExitStack() as files, ThreadPoolExecutor(1) as aside:
        rules = aside.submit(Rulebook, contract, around)  # Learning baselines takes as long as the first reading.
        survey = survey_of(deliveries, contract, bool(around.published), files)
        repeats, holders = find_repeats(contract, survey.keys, around.published)
        book = rules.result()
        survey.keys.clear()
        for delivery in survey.headers:
            tally.count(delivery, Counts(discarded=delivery.erased))
        pieces = (survey.pieces.popleft()._replace(repeats=own) for own in repeats)  # Each is let go once judged.
        failing = _accepting(book, pieces, accept, tally)
        for held, part in in_parallel(partial(quarantined, book), gathered(failing)):
            hold(held)
            tally.add(part)
    return _conclude(book, survey, tally, holders)


def _accepting(book: Rulebook, pieces: Iterable[Piece], accept: Write, tally: Tally) -> Iterator[Failing]:
    """The second reading. Yields the rows that failed."""
    for accepted, failing, part in in_parallel(partial(split, book), batched(pieces, list(book.contract.by_name))):
        accept(accepted)
        tally.add(part)
        if failing:
            yield failing


def _conclude(book: Rulebook, survey: Survey, tally: Tally, holders: set[date]) -> Judgement:
    contract, spared = book.contract, tally.spared
    remarks = [*book.around.remarks, *(Remark("validity", cause, fails=True) for cause in survey.unreadable.values())]
    remarks += [Remark("validity", note) for note in survey.notes]
    if unknown := list(survey.unknown):
        remarks.append(Remark("validity", f"not in the contract, and not published: {', '.join(unknown[:30])}"))
    if spared:
        remarks.append(Remark("volume", f"{plural(spared, 'published row')} would fail today: see run --rejudge"))
    results = checks.results(book, tally, remarks)
    rejected = contract.on_violation == "reject" and any(result.status == "FAIL" for result in results)
    verdict = Verdict(
        dataset=contract.dataset,
        day=book.around.day,
        rows=tally.total.rows,
        accepted=tally.total.accepted,
        quarantined=tally.total.quarantined,
        discarded=tally.total.discarded,
        published=bool(survey.headers) and not rejected and not checks.too_many_held(book, tally),
        checks=results,
        unknown_columns=unknown,
    )
    files = {}
    for delivery, counts in tally.files.items():
        fresh, header = checks.is_fresh(book, checks.age_of(delivery, counts)), survey.headers[delivery]
        files[delivery.name] = FileOutcome(counts.rows, counts.malformed, counts.accepted, fresh, header)
    observed = {name: summarized(frames) for name, frames in tally.observed.items()}
    return Judgement(verdict, files, survey.unreadable, observed, spared, holders)
