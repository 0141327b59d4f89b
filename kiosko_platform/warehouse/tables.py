"""Published tables: one Parquet file for each day, and a stamp that says what each was made from."""

from collections.abc import Mapping
from datetime import UTC, date, datetime
from pathlib import Path

import polars as pl

from kiosko_platform.contracts.tables import Table, quarantine_name
from kiosko_platform.errors import KioskoError
from kiosko_platform.gate.checksum import sha256_of
from kiosko_platform.gate.fact import Fact
from kiosko_platform.gate.formats.parquet import scan_parquet
from kiosko_platform.warehouse.duckdb_views import refresh_warehouse_database
from kiosko_platform.warehouse.store import Store, day_named, part_name


class Stamp(Fact):
    version: str
    """The file's SHA-256."""
    rows: int
    run_id: str | None
    time: datetime
    code_version: str
    contract_version: str | None
    inputs: dict[str, str]
    """The SHA-256 of each delivered file, or of each `TABLE/DAY`, that it was made from."""
    origins: dict[str, str]


def part_path(store: Store, table: str, day: date | None) -> Path:
    return store.path("tables", table, f"{part_name(day)}.parquet")


def stamps(store: Store, table: str) -> dict[date | None, Stamp]:
    stored = store.load(dict[str, Stamp], "tables", table, "stamps.json") or {}
    return {day_named(part): stamp for part, stamp in stored.items()}


def stamp_of(store: Store, table: str, day: date | None) -> Stamp | None:
    return (store.load(dict[str, Stamp], "tables", table, "stamps.json") or {}).get(part_name(day))


def is_whole(store: Store, table: str, day: date | None, stamp: Stamp) -> bool:
    return store.disk.checksum(part_path(store, table, day)) == stamp.version


def fits(table: Table, stamp: Stamp) -> bool:
    """Whether each stored column still means what the project says. If not, its protection can't be known."""
    return all(table.origins.get(name, origin) == origin for name, origin in stamp.origins.items())


def own_stamps(store: Store, table: Table) -> dict[date | None, Stamp]:
    """Without those left from when the table was daily and now isn't, or the other way round."""
    return {day: stamp for day, stamp in stamps(store, table.name).items() if table.daily == bool(day)}


def readable_parts(store: Store, table: Table, parts: Mapping[date | None, Stamp]) -> list[Path]:
    """The files of these parts, once they are known to be whole and to fit the project."""
    for day, stamp in parts.items():
        if not fits(table, stamp) or not is_whole(store, table.name, day, stamp):
            with store.disk.lock(table.name):  # Another run may be between its rename and its stamp.
                now = stamp_of(store, table.name, day)
                if not (now and fits(table, now) and is_whole(store, table.name, day, now)):
                    label = store.label(part_path(store, table.name, day))
                    raise KioskoError(f"{label} is damaged or out of date. Make it again with: kiosko run")
    return [part_path(store, table.name, day) for day in parts]


def scan(*paths: Path) -> pl.LazyFrame:
    return pl.concat(map(scan_parquet, paths), how="diagonal_relaxed")


def put(
    store: Store, table: Table, day: date | None, finished: Path, inputs: dict[str, str], version: str | None = None
) -> Stamp:
    """Publish a finished file as the table's part for the day. The caller holds the table's lock."""
    stamp = Stamp(
        version=version or sha256_of(finished),
        rows=scan(finished).select(pl.len()).collect().item(),
        run_id=store.run_id,
        time=datetime.now(UTC),
        code_version=table.code_version,
        contract_version=table.contract.contract_version if table.contract else None,
        inputs=inputs,
        origins=table.origins,
    )
    resource = f"{table.name}/{part_name(day)}"
    store.audit("publish", resource, table.path, rows=stamp.rows, version=stamp.version)
    store.disk.place(finished, store.target("tables", table.name, f"{part_name(day)}.parquet"), stamp.version)
    _save(store, table.name, stamps(store, table.name) | {day: stamp})
    drop(store, table.name, [other for other in stamps(store, table.name) if table.daily != bool(other)])
    return stamp


def drop(store: Store, table: str, days: list[date | None]) -> None:
    if not days:
        return
    gone, names = set(map(part_name, days)), (table, quarantine_name(table))
    held = {name: {path.stem for path in store.path("tables", name).glob("*.parquet")} for name in names}
    if emptied := [name for name, parts in held.items() if parts and parts <= gone]:
        refresh_warehouse_database(store.acting_as("publisher"), emptied)
    for day in days:
        store.target("tables", table, f"{part_name(day)}.parquet").unlink(missing_ok=True)
    if (stored := stamps(store, table)).keys() & days:
        _save(store, table, {day: stamp for day, stamp in stored.items() if day not in days})


def _save(store: Store, table: str, by_day: dict[date | None, Stamp]) -> None:
    stored = dict(sorted((part_name(day), stamp) for day, stamp in by_day.items()))
    store.save(dict[str, Stamp], stored, "tables", table, "stamps.json")
