"""Taking a delivery in. The gate judges Kiosko's own copy, which can neither change while it is read nor vanish."""

import shutil
from dataclasses import dataclass, field
from datetime import date, datetime
from pathlib import Path

from kiosko_platform.contracts.contract import Contract
from kiosko_platform.errors import KioskoError, UnreadableError
from kiosko_platform.gate.checksum import sha256_of
from kiosko_platform.gate.formats.text import is_gzip
from kiosko_platform.warehouse.arrivals import (
    Arrival,
    arrivals_of,
    known_arrival,
    new_arrival,
    note_first_run,
    save_arrivals,
)
from kiosko_platform.warehouse.days import DayRecord, retired_parts
from kiosko_platform.warehouse.disk import signature
from kiosko_platform.warehouse.duckdb_source import export_table
from kiosko_platform.warehouse.finder import Finder
from kiosko_platform.warehouse.landing import Files, state_of
from kiosko_platform.warehouse.scrubbing import scrub
from kiosko_platform.warehouse.store import Store, part_name
from kiosko_platform.warehouse.tombstones import erasure_key, tombstones


@dataclass
class Intake:
    arrivals: dict[str, Arrival] = field(default_factory=dict)
    seen: dict[str, str] = field(default_factory=dict)
    unreadable: dict[str, str] = field(default_factory=dict)


def raw_path(store: Store, contract: Contract, day: date | None, name: str, sha256: str) -> Path:
    suffixes = ".parquet" if contract.source.duckdb else "".join(Path(name).suffixes[-1 - is_gzip(Path(name)) :])
    return store.path("raw", contract.dataset, part_name(day), sha256 + suffixes.lower())


def take_in(
    store: Store, contract: Contract, day: date | None, files: Files, asked: datetime | None, before: DayRecord | None
) -> Intake:
    note_first_run(store, contract)
    intake, earlier = Intake(), {file.name: file for file in before.latest.files} if before else {}
    retired = retired_parts(store, contract.dataset).get(part_name(day), ())

    def arrival_of(name: str, path: Path, folder: Path) -> Arrival | None:
        seen = signature(path) if path.exists() else None
        state = intake.seen[name] = state_of(store, contract, path)
        if state in retired:
            return None
        content = export_table(path, contract.source.table, folder) if contract.source.table else path
        if state in ("gone", "forbidden"):
            raise UnreadableError("can't be opened. Check its permissions.")
        sha256 = sha256_of(content) if contract.source.table else state
        arrival = known_arrival(store, contract.dataset, day, name, sha256)
        arrival = arrival or new_arrival(store, contract, day, (name, path, sha256), asked, earlier.get(name))
        if is_kept(store, contract, day, name, arrival.sha256):
            return arrival
        copy = Path(shutil.copyfile(content, folder / raw_path(store, contract, day, name, arrival.sha256).name))
        if signature(path) != seen and not contract.source.table:
            raise KioskoError(f"{name} changed while it was read. Nothing changed: run again once it is whole.")
        return keep(store, contract, day, arrival, copy, sha256)

    with store.disk.scratch() as folder:
        for name, path in files.items():
            try:
                if arrival := arrival_of(name, path, folder):
                    intake.arrivals[name] = arrival
            except UnreadableError as error:
                intake.unreadable[name] = f"{name} {error}"
    if intake.arrivals:
        save_arrivals(store, contract.dataset, day, list(intake.arrivals.values()))
    return intake


def is_kept(store: Store, contract: Contract, day: date | None, name: str, sha256: str) -> bool:
    """Whether the warehouse has a sound copy of this content."""
    known = arrivals_of(store, contract.dataset, day, sha256)
    rewritten = [each for arrival in known if arrival.sha256 == sha256 for each in arrival.rewritten_as]
    return store.disk.checksum(raw_path(store, contract, day, name, sha256)) in (sha256, *rewritten)


def keep(store: Store, contract: Contract, day: date | None, arrival: Arrival, content: Path, sha256: str) -> Arrival:
    """Move the content into the warehouse as this arrival's copy, without the records of forgotten people."""
    kept = store.target("raw", contract.dataset, part_name(day), content.name)
    stones = tombstones(store, contract.dataset)
    if stones and (spans := Finder(contract, erasure_key(store), stones).spans_in(content, arrival.erased_lines)):
        with store.disk.scratch() as folder:
            scrub(content, scrubbed := folder / content.name, spans, contract)
            erased = sorted({*arrival.erased_lines, *(start for start, _ in spans)})
            rewritten = [*arrival.rewritten_as, sha256_of(scrubbed)]
            arrival = arrival.model_copy(update={"erased_lines": erased, "rewritten_as": rewritten})
            save_arrivals(store, contract.dataset, day, [arrival])
            store.disk.place(scrubbed, kept, rewritten[-1])
    elif content != kept:
        store.disk.place(content, kept, sha256)
    return arrival
