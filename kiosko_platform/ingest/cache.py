"""The accepted and the quarantined rows of each validation, as Parquet files in the warehouse.

The gate writes them as it validates. They are only a cache: `replay` makes them again from the record.
"""

import os
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

import polars as pl

from kiosko_platform.checksum import sha256_of
from kiosko_platform.contracts.contract import Contract
from kiosko_platform.contracts.declared import digest
from kiosko_platform.record.days import PartitionVersion
from kiosko_platform.record.partition import Partition
from kiosko_platform.record.state import PartitionState
from kiosko_platform.storage.key_sets import KeySets
from kiosko_platform.storage.parquet import scan

Kind = Literal["accepted", "quarantine"]


class CachedRows(NamedTuple):
    path: Path
    checksum: str


_last_found: dict[tuple[str, str], CachedRows] = {}
"""Each day that is validated looks for the rows of every other."""


def fingerprint(state: PartitionState, version: PartitionVersion) -> str:
    """Changes when the version's rows do: with its deliveries, their corrections, and what was taken out since."""
    files = [
        (file.file, file.sha256, file.contract, str(file.corrected_until), len(state.erased_lines.get(file.sha256, ())))
        for file in (*version.files, *version.kept)
        if state.is_live(file.file, file.sha256)
    ]
    return digest(files, version.held, version.kept_lines)


def cache_key(state: PartitionState, version: PartitionVersion, contract: Contract, kind: Kind) -> str:
    schema = [(column.name, column.type, column.scale) for column in contract.columns]
    return f"{kind}-{digest(fingerprint(state, version), schema)}"


def cached(partition: Partition, version: PartitionVersion, kind: Kind) -> CachedRows | None:
    """The rows, if they are stored and undamaged.

    Rows that an earlier release published are also kept beside the verdict, as this one may read their files otherwise.
    """
    key = cache_key(partition.state, version, partition.contract, kind)
    return _find(partition, _folder(partition), key) or _find(partition, partition.attachments_folder, key)


def _find(partition: Partition, folder: Path, key: str) -> CachedRows | None:
    checksum_of = partition.workspace.disk.checksum
    if (rows := _last_found.get((str(folder), key))) and checksum_of(rows.path) == rows.checksum:
        return rows
    with suppress(FileNotFoundError):
        for name in (name for name in os.listdir(folder) if name.startswith(key)):
            rows = CachedRows(folder / name, name[len(key) + 1 :].removesuffix(".parquet"))
            if checksum_of(rows.path) == rows.checksum:
                _last_found[str(folder), key] = rows
                return rows
    return None


def store_rows(partition: Partition, version: PartitionVersion, kind: Kind, finished: Path) -> CachedRows:
    key, checksum = cache_key(partition.state, version, partition.contract, kind), sha256_of(finished)
    path = partition.workspace.target("validated", *partition.subfolder, f"{key}-{checksum}.parquet")
    if partition.workspace.disk.checksum(path) != checksum:
        partition.workspace.disk.place(finished, path, checksum)
    for other in set(path.parent.glob(f"{key}-*")) - {path}:
        other.unlink()
    return CachedRows(path, checksum)


def remove_from(partition: Partition, rows: CachedRows, unwanted: pl.Series) -> None:
    """Take these rows out. The others stay, as a delivery that can no longer be read couldn't give them again."""
    if unwanted.any():
        with partition.workspace.disk.scratch() as folder:
            scan(rows.path).filter(~unwanted).sink_parquet(left := folder / "left", compression="lz4")
            checksum = sha256_of(left)
            path = rows.path.with_name(rows.path.name.replace(rows.checksum, checksum))
            partition.workspace.disk.place(left, path, checksum)
        rows.path.unlink()


def remove_unneeded_files(partition: Partition) -> None:
    """Delete the stored copies, rows and lines that the day's record doesn't need. The caller holds the lock."""
    record, state, needed = partition.record, partition.state, set[str]()
    versions: dict[Kind, PartitionVersion | None] = {
        "quarantine": record.latest if record else None,
        "accepted": record.published if record else None,
    }
    for kind, version in versions.items():
        if version:
            deliveries = (state.deliveries[f.file, f.sha256] for f in partition.live([*version.files, *version.kept]))
            needed |= {delivery.sha256 + delivery.suffix for delivery in deliveries}
            needed |= {*version.attachments, cache_key(state, version, partition.contract, kind)}
    copies = partition.workspace.target("deliveries", *partition.subfolder)
    for folder in (copies, _folder(partition), partition.attachments_folder):
        for path in folder.glob("*"):
            if not needed.intersection((path.name, path.stem, path.name.rpartition("-")[0])):
                path.unlink()
        with suppress(OSError):  # It goes only if it is empty.
            folder.rmdir()


def key_sets_of(dataset: Partition) -> KeySets:
    return KeySets(dataset.workspace.disk, dataset.workspace.target("validated", dataset.log.id, "keys"))


def _folder(partition: Partition) -> Path:
    return partition.workspace.path("validated", *partition.subfolder)
