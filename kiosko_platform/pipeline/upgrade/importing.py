"""Turn what format version 1 stored into each dataset's record. No row is validated again."""

import shutil
from collections.abc import Iterator
from dataclasses import replace
from datetime import date
from pathlib import Path

import polars as pl

from kiosko_platform.contracts.column_types import dtype_of
from kiosko_platform.contracts.contract import Column, Contract
from kiosko_platform.contracts.declared import digest, header_key
from kiosko_platform.deletion.erasure import reading_of
from kiosko_platform.governance.approval_state import TableState, read_approvals
from kiosko_platform.ingest.cache import Kind, cache_key
from kiosko_platform.ingest.dependencies import dependencies
from kiosko_platform.ingest.edits.applying import applied_entry
from kiosko_platform.ingest.replay import write_held_lines
from kiosko_platform.pipeline.upgrade.approvals import carry_over_approvals
from kiosko_platform.pipeline.upgrade.version_1 import Arrival, Edition, OldDataset, OldRecord, dataset_names
from kiosko_platform.readers.header import match_header
from kiosko_platform.readers.text import is_gzip
from kiosko_platform.record.contracts import StoredContract, keys_of, save_contract, with_ids
from kiosko_platform.record.corrections import corrections
from kiosko_platform.record.days import DayRecord, Dependencies, PartitionVersion, ValidatedFile, save_record
from kiosko_platform.record.entries import Entry, Erased, Expired, FirstRun, Purged, Received, Redacted, Renamed
from kiosko_platform.record.log import log_of
from kiosko_platform.record.partition import Partition
from kiosko_platform.storage.incidents import incident_key, incidents, update_incidents
from kiosko_platform.storage.parquet import scan
from kiosko_platform.storage.tables import metadata_of
from kiosko_platform.storage.workspace import Workspace

_TYPES = {pl.Int64: "integer", pl.Float64: "float", pl.Boolean: "boolean", pl.Date: "date", pl.Datetime: "timestamp"}


def import_datasets(workspace: Workspace) -> None:
    """Also those that no longer have a contract. Each one's id is the name that it was stored under."""
    names = dataset_names(workspace.disk.data)
    workspace = replace(workspace, dataset_ids={name: name for name in (*names, *workspace.project.contracts)})
    for name in names:
        with workspace.disk.lock(name):
            _import_dataset(workspace, OldDataset(workspace.disk.data, name))
    failed_runs = {key for key, each in incidents(workspace).open.items() if key.startswith("run:")}
    _mark_as_blocking(workspace, failed_runs)
    carry_over_approvals(workspace)


def _import_dataset(workspace: Workspace, old: OldDataset) -> None:
    name = old.name
    for folder in (("records", "datasets", name), ("deliveries", name), ("validated", name)):
        shutil.rmtree(workspace.target(*folder), ignore_errors=True)
    deleted = old.deleted(finished=True)
    records = {day: old.record(day) for day in old.days()}
    days = [day for day, record in records.items() if record or day not in deleted]
    published = [(day, record.standing) for day, record in records.items() if record and record.standing]
    contract = with_ids(workspace, name, _contract_of(workspace, old, *(published[-1] if published else (None, None))))
    entries: list[Entry] = [Renamed(name=name), applied_entry(workspace, name, contract, declared="")]
    if (sizes := old.first_run()) is not None:
        entries.append(FirstRun(sizes=sizes))
    erasures = list(_erasures(old, contract))
    finished: list[Entry] = [*_expiries(deleted), *([] if old.is_erasing() else erasures)]
    entries += [*finished, Purged(removals=len(finished))]
    for day in (day for day in days if not (day and day in deleted)):
        entries += _deliveries(old, day, records[day], contract.contract.source.duckdb)
    entries += [*_expiries(old.deleted(finished=False)), *(erasures if old.is_erasing() else [])]
    log_of(workspace, name).append(entries)
    partitions = {Partition(workspace, name, day): records[day] for day in days}
    imported = {partition: _import_partition(partition, old, record) for partition, record in partitions.items()}
    for partition, record in imported.items():
        if record and (was := partitions[partition]) and name in workspace.project.contracts:
            record = record.model_copy(update={"depends_on": _dependencies(partition, old, was)})
            save_record(workspace, name, partition.day, record)
    _mark_as_blocking(
        workspace, {incident_key("delivery", name, p.day) for p, r in imported.items() if r and r.trouble}
    )


def _mark_as_blocking(workspace: Workspace, keys: set[str]) -> None:
    blocking = {
        key: each.model_copy(update={"blocks": True}) for key, each in incidents(workspace).open.items() if key in keys
    }
    update_incidents(workspace, lambda now: now.model_copy(update={"open": now.open | blocking}))


def _expiries(days: dict[date | None, list[str]]) -> list[Expired]:
    return [Expired(day=day, versions=[] if day else checksums, reason="retention") for day, checksums in days.items()]


def _erasures(old: OldDataset, contract: StoredContract) -> Iterator[Erased]:
    """Version 1 didn't note the column's type, so it is taken to be that of the stored rows."""
    for stone in old.tombstones():
        name = contract.name_of(stone.column)
        column = contract.contract.by_name[name] if name else Column(name=stone.column, type="string")
        yield Erased(
            column=column.name,
            read_as=reading_of(column),
            tokens={column.sql_type: stone.token},
            **stone.model_dump(include={"who", "time", "reason"}),
        )


def _deliveries(old: OldDataset, day: date | None, record: OldRecord | None, duckdb: str | None) -> Iterator[Entry]:
    """Each file's present content comes last."""
    arrivals, seen = old.arrivals(day), record.seen if record else {}
    validated = {(file.name, file.sha256) for file in record.latest.files} if record else set()
    stored = {path.name[:64]: path.name[64:] for path in old.copies(day)}

    def recency(arrival: Arrival) -> tuple[bool, bool]:
        return seen.get(arrival.name) in (arrival.sha256, *arrival.rewritten_as), (
            arrival.name,
            arrival.sha256,
        ) in validated

    for arrival in sorted(arrivals, key=recency):
        path = Path(arrival.name)
        suffix = "".join(path.suffixes[-2:] if is_gzip(path) else path.suffixes[-1:]).lower()
        if duckdb and arrival.name.startswith(f"{duckdb}:"):
            suffix = ".parquet"
        yield Received(
            day=day,
            file=arrival.name,
            suffix=suffix if suffix in stored.values() else stored.get(arrival.sha256, suffix),
            version=seen[arrival.name] if recency(arrival)[0] else "",
            **arrival.model_dump(include={"name", "sha256", "time", "fresh_at", "note"}),
        )
        if arrival.erased_lines or arrival.rewritten_as:
            yield Redacted(day=day, sha256=arrival.sha256, lines=arrival.erased_lines, checksums=arrival.rewritten_as)


def _contract_of(workspace: Workspace, old: OldDataset, day: date | None, edition: Edition | None) -> Contract:
    """What the rows were validated under: today's contract, unless that was edited or removed after the last run."""
    table = workspace.project.tables.get(old.name)
    today = table.contract if table else None
    if table and today and (not edition or edition.origins == table.origins):
        return today
    rows = old.rows(day, edition.accepted) if edition else None
    if rows and edition and workspace.disk.checksum(rows) == edition.accepted:
        columns = [_column(name, dtype, today) for name, dtype in scan(rows).collect_schema().items()]
    else:
        columns = list(today.columns) if today else [Column(name=name, type="string") for name in _names(old, edition)]
    sources = read_approvals(workspace).tables.get(old.name, TableState()).sources
    source = keys_of(today.source) if today else {"files": sources[-1].rpartition("#")[0]} if sources else {}
    owner = today.owner if today else workspace.project.policy.owner
    return Contract.model_validate(
        {"dataset": old.name, "owner": owner, "source": source, "schema": list(map(keys_of, columns))}
    )


def _with_headers_of(edition: Edition, contract: Contract) -> Contract:
    """Version 1 ignored the signs in a header, and took `Price €` for `Price $`. Such a header becomes an alias."""
    columns = dict(contract.by_name)
    for cells in dict.fromkeys(tuple(file.header) for file in edition.files):
        found = match_header(cells, contract).names
        for cell, known in zip(cells, found, strict=True):
            name = None if known else contract.by_header.get(header_key(cell))
            if name and name not in found and cell not in columns[name].aliases:
                columns[name] = columns[name].model_copy(update={"aliases": (*columns[name].aliases, cell)})
    return Contract.model_validate(keys_of(contract) | {"schema": list(map(keys_of, columns.values()))})


def _names(old: OldDataset, edition: Edition | None) -> list[str]:
    return (
        list(edition.origins) if edition else list(dict.fromkeys(stone.column for stone in old.tombstones())) or ["id"]
    )


def _column(name: str, dtype: pl.DataType, today: Contract | None) -> Column:
    known = today.by_name.get(name) if today else None
    if known and dtype_of(known) == dtype:
        return known
    kind = (
        {"type": "decimal", "scale": dtype.scale}
        if isinstance(dtype, pl.Decimal)
        else {"type": _TYPES.get(type(dtype), "string")}
    )
    return Column.model_validate({"name": name, "aliases": known.aliases if known else (), **kind})


def _import_partition(partition: Partition, old: OldDataset, record: OldRecord | None) -> DayRecord | None:
    """None if it has no verdict, or one whose quarantine is damaged. The next run then validates its files afresh."""
    workspace, day = partition.workspace, partition.day
    for path in old.copies(day):
        workspace.disk.link(path, workspace.target("deliveries", *partition.subfolder, path.name))
    editions = [each for each in (record.latest, record.standing) if each] if record else []
    if not record or any(
        workspace.disk.checksum(old.rows(day, each.quarantine)) != each.quarantine for each in editions
    ):
        return None
    latest = _import_version(partition, old, record.latest, "quarantine")
    state = partition.state
    imported = DayRecord(
        latest=latest,
        published=record.standing and _import_version(partition, old, record.standing, "accepted"),
        copies={
            name: (state.latest[name].sha256, original)
            for name, original in record.copies.items()
            if name in state.latest
        },
        depends_on=record.depends_on,
        **{key: getattr(record, key) for key in ("verdict", "run_id", "seen", "unusable")},
    )
    save_record(workspace, old.name, day, imported)
    return imported


def _import_version(partition: Partition, old: OldDataset, edition: Edition, kind: Kind) -> PartitionVersion:
    """Its rows of this kind go into the cache. Accepted rows stay beside the verdict, where a rebuild finds them."""
    workspace, day, state = partition.workspace, partition.day, partition.state
    contract = with_ids(workspace, old.name, _with_headers_of(edition, _contract_of(workspace, old, day, edition)))
    quarantine, held = old.rows(day, edition.quarantine), None
    if scan(quarantine).select(pl.len()).collect().item():
        with workspace.disk.scratch() as folder:
            write_held_lines(quarantine, folder / "held")
            held = partition.attach(folder / "held")
    observed = {name: checksum for name, checksum in edition.observed.items() if old.rows(day, checksum).exists()}
    for checksum in observed.values():
        workspace.disk.link(old.rows(day, checksum), partition.attachments_folder / f"{checksum}.parquet")
    stored = save_contract(workspace, old.name, contract)
    corrected_until = max((correction.time for correction in corrections(partition)), default=None)
    version = PartitionVersion(
        files=[
            ValidatedFile(
                file=file.name,
                contract=stored,
                corrected_until=corrected_until,
                erased=len(state.erased_lines.get(file.sha256, ())),
                **dict(file),
            )
            for file in edition.files
        ],
        held=held,
        observed={contract.column_ids.get(name, name): checksum for name, checksum in observed.items()},
        rows=edition.rows,
    )
    checksum = edition.accepted if kind == "accepted" else edition.quarantine
    folder = partition.attachments_folder if kind == "accepted" else workspace.target("validated", *partition.subfolder)
    if old.rows(day, checksum).exists():
        target = folder / f"{cache_key(state, version, contract.contract, kind)}-{checksum}.parquet"
        workspace.disk.link(old.rows(day, checksum), target)
    return version


def _dependencies(partition: Partition, old: OldDataset, record: OldRecord) -> Dependencies:
    """Those that still hold get this version's form, so that the upgrade alone has no day run again."""
    then, workspace = record.depends_on, partition.workspace
    now = dependencies(partition, days=then.days)
    decided = [(c.file, c.sha256, c.line, c.action, c.values) for c in corrections(partition)]
    erased = [arrival.erased_lines for arrival in old.arrivals(partition.day) if arrival.erased_lines]

    def old_version(day: date) -> str:
        other, metadata = old.record(day), metadata_of(workspace, old.name, day)
        return digest(other and other.standing and other.standing.accepted, metadata and metadata.version)

    own = now.own if then.own == digest(partition.contract.rules_version, decided, erased) else ""
    days = {day: now.days[day] if version == old_version(day) else "" for day, version in then.days.items()}
    return then.model_copy(update={"own": own, "days": days})
