"""`kiosko run`: doing, in order, whatever is out of date or was asked for."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date

from kiosko_platform.contracts.tables import Table
from kiosko_platform.errors import KioskoError
from kiosko_platform.governance.erasure import finish_erasures
from kiosko_platform.governance.ledger import read_ledger
from kiosko_platform.governance.retention import finish_deletions
from kiosko_platform.governance.review import unrecorded
from kiosko_platform.governance.serving import require_token_key
from kiosko_platform.operations.plan import APPLY_POLICY, GOVERN, Work, needs_governing, stages, stale_parts, work_for
from kiosko_platform.warehouse.days import is_due, is_retired, records
from kiosko_platform.warehouse.incidents import close_moot_incidents
from kiosko_platform.warehouse.landing import Landing, survey_landing
from kiosko_platform.warehouse.store import Store

Part = tuple[str, date | None]
# A day's new edition may free keys that another day waits for, which a later pass then releases.
_MOST_PASSES = 3


@dataclass(frozen=True)
class Request:
    days: Sequence[date] | None = None
    """The only days to run. None for all."""
    as_of: str | None = None
    rejudge: bool = False
    again: bool = True
    """Run those days even if they are up to date."""

    def covers(self, day: date | None) -> bool:
        return self.days is None or day is None or day in self.days


@dataclass
class Outcome:
    judged: dict[Part, None] = field(default_factory=dict)
    failures: dict[str, None] = field(default_factory=dict)


Run = Callable[[Work, str | None, bool], list[str]]
Track = Callable[[list[Work]], Iterator[Work]]


def catch_up(store: Store, request: Request, run: Run, track: Track = iter) -> Outcome:
    outcome, failed = Outcome(), set[Work]()

    def do(work: Work, rejudge: bool = False) -> None:
        if failures := run(work, request.as_of, rejudge):
            failed.add(work)
        outcome.failures |= dict.fromkeys(failures)
        outcome.judged |= {(name, work.day): None for name in work.tables if name in store.project.contracts}

    store.disk.sweep()
    require_token_key(store)
    with suppress(KioskoError):  # If they can't be finished yet, the retention step tries again and says why.
        finish_deletions(store)
        finish_erasures(store)
    if (ledger := read_ledger(store)).policy and unrecorded(store.project, ledger):
        do(APPLY_POLICY)  # A tighter policy doesn't wait for a long backfill.
    for number in range(_MOST_PASSES):
        landing, idle = survey_landing(store), True
        for stage in stages(store.project):
            asked = [part for table in stage for part in _asked(store, table, request, landing)] if not number else []
            stale = [(t.name, day) for t in stage for day in stale_parts(store, t, landing) if request.covers(day)]
            for work in track([work for work in work_for(stage, asked + stale) if work not in failed]):
                do(work, request.rejudge and any(day == work.day for _, day in asked))
                idle = False
        if idle:
            break
    close_moot_incidents(store)
    if outcome.judged or needs_governing(store):
        for work in track([GOVERN]):
            do(work)
    return outcome


def _asked(store: Store, table: Table, request: Request, landing: Landing) -> list[Part]:
    if not table.contract or not request.again:
        return []
    known = {*landing.deliveries[table.name], *records(store, table.name)}
    if request.days is None:
        return [(table.name, day) for day in known if request.rejudge and not is_retired(store, table.name, day)]
    days = [day for day in request.days if table.daily and not is_retired(store, table.name, day)]
    return [(table.name, day) for day in days if day in known or is_due(store, table, day)]
