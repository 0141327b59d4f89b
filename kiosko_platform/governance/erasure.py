"""Erasure: removing one person's rows from every place that Kiosko keeps or reads them."""

import os
import re
import shutil
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime
from pathlib import Path

import polars as pl

from kiosko_platform.contracts.contract import Contract
from kiosko_platform.contracts.declared import header_key
from kiosko_platform.errors import DeniedError, KioskoError, UnreadableError
from kiosko_platform.gate.checksum import sha256_of
from kiosko_platform.gate.formats.chunks import RECORD
from kiosko_platform.gate.formats.opening import format_of
from kiosko_platform.gate.values import read_values
from kiosko_platform.governance.admission import admit
from kiosko_platform.governance.derived import lagging, rederive, views_of
from kiosko_platform.governance.person import (
    Found,
    count_in,
    delivered,
    in_corrections,
    in_quarantine,
    referring,
    search,
)
from kiosko_platform.warehouse.access import current_account
from kiosko_platform.warehouse.arrivals import arrivals, known_arrival, save_arrivals
from kiosko_platform.warehouse.corrections import attached, corrections, save_corrections
from kiosko_platform.warehouse.days import DayRecord, Edition, judged_path, record_of, records, save_record, store_part
from kiosko_platform.warehouse.disk import signature
from kiosko_platform.warehouse.finder import Finder
from kiosko_platform.warehouse.ingest import clear_superseded
from kiosko_platform.warehouse.intake import keep, raw_path
from kiosko_platform.warehouse.publishing import publish, publish_quarantine
from kiosko_platform.warehouse.scrubbing import scrub
from kiosko_platform.warehouse.staleness import dependencies
from kiosko_platform.warehouse.store import Store
from kiosko_platform.warehouse.tables import scan
from kiosko_platform.warehouse.tombstones import Tombstone, erasure_key, tombstones
from kiosko_platform.wording import suggest


@dataclass(frozen=True)
class Erasure:
    found: list[Found]
    derived: list[str]
    """The models and role views that are made again."""
    referring: list[Found]
    left: list[Found]
    """What Kiosko couldn't rewrite."""
    deleted: list[str]
    """The parts of Python assets that were deleted, and wait to be materialized again."""


def forget(store: Store, dataset: str, column: str, value: str, reason: str, apply: bool) -> Erasure:
    contract = store.project.contract(dataset)
    if column not in contract.by_name:
        raise KioskoError(f'{dataset} has no column "{column}". {suggest(column, contract.by_name)}')
    typed = read_values(pl.Series([value]), contract.by_name[column], contract.source.timezone)
    if typed.null_count():
        raise KioskoError(f"The value is empty, or not of the type {contract.by_name[column].type}.")
    if contract.retention and (hold := contract.retention.legal_hold):
        store.audit("forget", dataset, "legal_hold", "denied")
        raise DeniedError(f"{dataset} is under a legal hold ({hold.reason}), so nothing is erased. Ask {hold.owner}.")
    key = erasure_key(store, create=apply)
    token = typed.to_frame().select(Finder(contract, key, []).token(pl.first())).item()
    reason = re.sub(re.escape(value.strip()), "[the person]", reason, flags=re.IGNORECASE)
    stone = Tombstone(
        column=header_key(column), token=token, who=current_account(), time=datetime.now(UTC), reason=reason
    )
    finder = Finder(contract, key, [stone])
    found, others = search(store, finder), list(referring(store, finder))
    left, deleted = [place for place in found if place.note], []
    if apply:
        _remember(store, dataset, stone)
        deleted = finish_erasures(store)
        left = [replace(place, note=place.note or "couldn't be rewritten") for place in search(store, finder)]
        left += [Found(name, None, "it is out of date: run kiosko run") for name in lagging(store, dataset)]
        store.audit("verify_erasure", dataset, "erasure", "failure" if left else "success", places_left=len(left))
    if contract.source.duckdb:
        left.append(Found(contract.source.duckdb, None, "Kiosko never writes to it: delete the rows there"))
    derived = [each.name for each in store.project.derived_from(dataset)] + [v.name for v in views_of(store, dataset)]
    return Erasure(found, derived, others, left, deleted)


def _remember(store: Store, dataset: str, stone: Tombstone) -> None:
    with store.disk.lock(dataset):
        store.save(str, stone.column, "records", "erasing", f"{dataset}.json")
        known = tombstones(store, dataset)
        if not any((each.column, each.token) == (stone.column, stone.token) for each in known):
            store.save(list[Tombstone], [*known, stone], "records", "tombstones", f"{dataset}.json")


def unfinished_erasures(store: Store) -> list[str]:
    return [
        path.stem for path in store.path("records", "erasing").glob("*.json") if path.stem in store.project.contracts
    ]


def finish_erasures(store: Store) -> list[str]:
    """Every step can be repeated, so this also completes an erasure that was cut short."""
    deleted = []
    for dataset in unfinished_erasures(store):
        with store.disk.lock(dataset):
            stones = tombstones(store, dataset)
            finder = Finder(store.project.contract(dataset), erasure_key(store), stones)
            _drop_other_kind(store, finder.contract)
            for day in (days := list(records(store, dataset))):
                _erase_from_inputs(store, finder, day)
            for name, path, day in delivered(store, finder.contract):
                with suppress(UnreadableError, PermissionError):  # The search afterwards names these.
                    _erase_from_delivery(store, finder, name, path, day)
            for day in days:
                _erase_from_warehouse(store, finder, day)
        deleted += rederive(store, dataset)
        store.disk.sweep()
        with store.disk.lock(dataset):
            store.audit("forget", dataset, "erasure", people=len(stones))
            if tombstones(store, dataset) == stones:
                store.target("records", "erasing", f"{dataset}.json").unlink(missing_ok=True)
    return deleted


def _drop_other_kind(store: Store, contract: Contract) -> None:
    """What is left from when a snapshot was daily, or the other way round. No run reads it, so it goes whole."""
    other = "all*" if contract.daily else "[0-9]*"
    name = contract.dataset
    for folder in (
        store.target("raw", name),
        store.target("judged", name),
        store.target("records", "corrections", name),
    ):
        for path in folder.glob(other):
            shutil.rmtree(path) if path.is_dir() else path.unlink()


def _erase_from_inputs(store: Store, finder: Finder, day: date | None) -> None:
    """The stored copies and the corrections. A record goes too if it was corrected to be the person's."""
    contract, dataset = finder.contract, finder.contract.dataset
    stored, record = corrections(store, dataset, day), record_of(store, dataset, day)
    own = in_corrections(finder, stored, record.latest if record else None)
    if record:
        clear_superseded(store, contract, day, record)
    for arrival in arrivals(store, dataset, day):
        if (path := raw_path(store, contract, day, arrival.name, arrival.sha256)).exists():
            lines = {*arrival.erased_lines, *attached(own, contract, arrival.name, arrival.sha256, path)}
            keep(store, contract, day, arrival.model_copy(update={"erased_lines": sorted(lines)}), path, arrival.sha256)
    if own:
        erased = {(correction.sha256, correction.line) for correction in own}
        save_corrections(store, dataset, day, [c for c in stored if (c.sha256, c.line) not in erased])


def _erase_from_delivery(store: Store, finder: Finder, name: str, path: Path, day: date | None) -> None:
    dataset, seen, path = finder.contract.dataset, signature(path), path.resolve()
    arrival = known_arrival(store, dataset, day, name, store.disk.checksum(path) or "")
    if format_of(path) == "excel" or not (spans := finder.spans_in(path, arrival.erased_lines if arrival else ())):
        return
    aside = path.with_name(f".erasing-{path.name}")
    try:
        aside.touch(0o600)
        scrub(path, aside, spans, finder.contract)
        shutil.copystat(path, aside)
        with suppress(PermissionError):
            os.chown(aside, path.stat().st_uid, path.stat().st_gid)
        if arrival:
            same = arrival.model_copy(update={"rewritten_as": [*arrival.rewritten_as, sha256_of(aside)]})
            save_arrivals(store, dataset, day, [same])
        if signature(path) == seen:
            aside.replace(path)
    finally:
        aside.unlink(missing_ok=True)


def _erase_from_warehouse(store: Store, finder: Finder, day: date | None) -> None:
    """Judging the day again would do, unless its delivery is rejected. So its stored rows are filtered first."""
    contract, dataset = finder.contract, finder.contract.dataset
    record = record_of(store, dataset, day)
    assert record
    filtered: DayRecord = record.model_copy(
        update={
            "latest": _without(store, finder, day, record.latest),
            "standing": record.standing and _without(store, finder, day, record.standing),
        }
    )
    save_record(store, dataset, day, filtered)
    clear_superseded(store, contract, day, filtered)
    if filtered.depends_on.own != dependencies(store, contract, day).own:
        with suppress(KioskoError):  # The next run reports what keeps the day from being judged.
            admit(store.acting_as("extractor"), dataset, day)
    publish(store, store.project.tables[dataset], day)
    publish_quarantine(store, dataset, day)


def _without(store: Store, finder: Finder, day: date | None, edition: Edition) -> Edition:
    dataset = finder.contract.dataset

    def stored(rows: pl.LazyFrame) -> str:
        with store.disk.scratch() as folder:
            rows.sink_parquet(folder / "new", compression="lz4")
            return store_part(store, dataset, day, folder / "new")

    update: dict[str, object] = {}
    if count_in(finder, accepted := judged_path(store, dataset, day, edition.accepted)):
        rows = scan(accepted)
        update |= {"accepted": stored(rows.filter(~finder.in_values(rows.collect_schema()))), "observed": {}}
    held = scan(judged_path(store, dataset, day, edition.quarantine)).collect()
    if (own := in_quarantine(finder, held, edition)).any():
        # The rows' lines stay, as they say which records were never published.
        cells = [pl.when(~own).then(name).alias(name) for name in finder.contract.by_name if name in held.columns]
        record = pl.when(own).then(pl.col(RECORD).str.replace_all("[^\r\n]", "")).otherwise(RECORD).alias(RECORD)
        update |= {"quarantine": stored(held.with_columns(*cells, record).lazy()), "observed": {}}
    return edition.model_copy(update=update)
