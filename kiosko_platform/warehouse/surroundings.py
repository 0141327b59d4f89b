"""What the warehouse knows around a day: references, other days' keys, and history to learn from."""

from datetime import date, timedelta

import polars as pl

from kiosko_platform.contracts.contract import Contract
from kiosko_platform.contracts.declared import digest
from kiosko_platform.errors import KioskoError
from kiosko_platform.gate.inputs import Surroundings
from kiosko_platform.warehouse.arrivals import arrivals
from kiosko_platform.warehouse.corrections import corrections
from kiosko_platform.warehouse.days import Edition, judged_path, record_of, records
from kiosko_platform.warehouse.store import Store
from kiosko_platform.warehouse.tables import own_stamps, part_path, readable_parts, scan, stamp_of, stamps


def surroundings(store: Store, contract: Contract, day: date | None) -> Surroundings:
    references = {}
    for table in (store.project.tables[name] for name in store.project.tables[contract.dataset].inputs):
        if not (parts := own_stamps(store, table)):
            raise KioskoError(
                f"{contract.dataset} refers to {table.name}, which isn't published yet. Deliver that first."
            )
        references[table.name] = scan(*readable_parts(store, table, parts))
    if day is None:
        return Surroundings(None, references)
    others = {other: edition for other, edition in standing_editions(store, contract.dataset).items() if other != day}
    observed: dict[str, list[pl.LazyFrame]] = {}
    for column in contract.columns:
        window = (column.baseline and column.baseline.learn_days) or 0
        observed[column.name] = [
            scan(judged_path(store, contract.dataset, other, edition.observed[column.name]))
            for other, edition in (others.items() if window else ())
            if 0 < (day - other).days <= window and column.name in edition.observed
        ]
    weeks = [day - timedelta(weeks=n + 1) for n in range(contract.sla.row_count.learn_weeks or 0)]
    usual = [others[other].rows for other in weeks if other in others]
    return Surroundings(
        day, references, _claimed(store, contract, day, others) if contract.keys else {}, observed, usual
    )


def standing_editions(store: Store, dataset: str) -> dict[date, Edition]:
    return {day: record.standing for day, record in records(store, dataset).items() if day and record.standing}


def _claimed(store: Store, contract: Contract, day: date, others: dict[date, Edition]) -> dict[str, date]:
    """A day holds a key from when it accepts it, until it has published an edition without it."""
    claimed = {}
    published = stamps(store, contract.dataset)
    for other, edition in others.items():
        path = judged_path(store, contract.dataset, other, edition.accepted)
        if store.disk.checksum(path) != edition.accepted:
            raise KioskoError(
                f"{store.label(path)} is damaged, so keys can't be compared. Repair it: kiosko run --day {other}"
            )
        claimed[str(path)] = other
    for known, stamp in published.items():
        if known and known != day and (known not in others or stamp.version != others[known].accepted):
            claimed[str(part_path(store, contract.dataset, known))] = known
    return claimed


def version_of(store: Store, contract: Contract, day: date | None, dependency: str) -> str:
    """The present version of something that a verdict depends on."""
    kind, _, name = dependency.partition(":")
    if kind == "table":
        return digest([stamp.version for stamp in stamps(store, name).values()])
    if kind == "day":
        other = date.fromisoformat(name)
        record, stamp = record_of(store, contract.dataset, other), stamp_of(store, contract.dataset, other)
        return digest(record and record.standing and record.standing.accepted, stamp and stamp.version)
    erased = [arrival.erased_lines for arrival in arrivals(store, contract.dataset, day) if arrival.erased_lines]
    decided = [(c.file, c.sha256, c.line, c.action, c.values) for c in corrections(store, contract.dataset, day)]
    return digest(contract.rules_version, decided, erased)
