"""The gate. It reads a day's files twice: the keys alone, to find repeats, and then everything, chunk by chunk."""

from collections.abc import Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import dataclass, field
from datetime import date
from functools import partial

import polars as pl

from kiosko_platform.contracts.contract import Contract
from kiosko_platform.errors import UnreadableError
from kiosko_platform.gate import checks
from kiosko_platform.gate.baselines import summarized
from kiosko_platform.gate.batches import Piece, batched, corrected
from kiosko_platform.gate.formats.chunks import FAULT, LINE, Chunk
from kiosko_platform.gate.formats.opening import open_content
from kiosko_platform.gate.inputs import Delivery, Remark, Surroundings
from kiosko_platform.gate.quarantine import Failing, gathered, quarantined
from kiosko_platform.gate.repeats import NO_REPEATS, Keys, find_repeats, keys_in
from kiosko_platform.gate.rulebook import Rulebook
from kiosko_platform.gate.split import split
from kiosko_platform.gate.streaming import Write, in_parallel
from kiosko_platform.gate.tally import Counts, Tally
from kiosko_platform.gate.values import typed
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


@dataclass
class _Survey:
    """The first reading."""

    pieces: list[Piece] = field(default_factory=list)
    keys: list[tuple[Delivery, list[Keys]]] = field(default_factory=list)
    headers: dict[Delivery, list[str]] = field(default_factory=dict)
    unknown: dict[str, None] = field(default_factory=dict)
    unreadable: dict[str, str] = field(default_factory=dict)
    notes: dict[str, None] = field(default_factory=dict)


def judge(
    contract: Contract, deliveries: Sequence[Delivery], around: Surroundings, accept: Write, hold: Write
) -> Judgement:
    """Pass each record to `accept` or `hold`, in file order."""
    survey, tally = _Survey(), Tally()
    with ExitStack() as files, ThreadPoolExecutor(1) as aside:
        rules = aside.submit(Rulebook, contract, around)  # Learning baselines takes as long as the first reading.
        for delivery in deliveries:
            _look_over(delivery, contract, bool(around.published), survey, files)
        repeats, holders = find_repeats(contract, survey.keys, around.published)
        book = rules.result()
        survey.keys.clear()
        for delivery in survey.headers:
            tally.count(delivery, Counts(discarded=delivery.erased))
        pieces = (piece._replace(repeats=own) for piece, own in zip(survey.pieces, repeats, strict=True))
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


def _look_over(delivery: Delivery, contract: Contract, ranged: bool, survey: _Survey, files: ExitStack) -> None:
    """Add the file to the survey, whole or not at all."""
    try:
        reading = open_content(delivery.content, contract, files)
        found = list(in_parallel(partial(_keys_of, delivery, contract, ranged), reading.chunks))
    except UnreadableError as error:
        survey.unreadable[delivery.name] = f"{delivery.name} {error}"
        return
    survey.pieces += [Piece(delivery, chunk, NO_REPEATS, whole_file=len(found) == 1) for chunk, _ in found]
    survey.keys += [(delivery, keys) for _, keys in found]
    survey.headers[delivery] = reading.header
    survey.unknown |= dict.fromkeys(reading.unknown)
    survey.notes |= dict.fromkeys(reading.notes)


def _keys_of(delivery: Delivery, contract: Contract, ranged: bool, chunk: Chunk) -> tuple[Chunk, list[Keys]]:
    if not (names := list(dict.fromkeys(name for key in contract.keys for name in key))):
        return chunk, []
    cells, _ = corrected(chunk, delivery, names)
    values = typed(cells, [contract.by_name[name] for name in names], contract.source).hstack([cells.text[LINE]])
    if cells.text[FAULT].null_count() < values.height:
        values = values.filter(cells.text[FAULT].is_null())
    return chunk, [keys_in(values, key, ranged) for key in contract.keys]


def _conclude(book: Rulebook, survey: _Survey, tally: Tally, holders: set[date]) -> Judgement:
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
