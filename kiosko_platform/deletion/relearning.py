"""What baselines learn from a day has its keys and values in it, so it is made again when rows are taken out.

The day's next validation would do that too, but its result counts only if it isn't rejected.
"""

from contextlib import suppress

import polars as pl

from kiosko_platform.errors import KioskoError
from kiosko_platform.gate.rules.baselines import observe, summarized
from kiosko_platform.ingest.cache import remove_unneeded_files
from kiosko_platform.ingest.replay import accepted_rows
from kiosko_platform.record.days import PartitionVersion, save_record
from kiosko_platform.record.partition import Partition
from kiosko_platform.storage.parquet import scan


def relearn(partition: Partition) -> None:
    """The caller holds the dataset's lock."""
    if not (record := partition.record):
        return
    latest, published = record.latest, record.published
    if published and _has_lost_records(partition, published):
        published = published.model_copy(update={"observed": _observe_rows_left(partition, published)})
    if record.latest == record.published and published:
        latest = published
    elif _has_lost_records(partition, latest):
        latest = latest.model_copy(update={"observed": {}})
    record = record.model_copy(update={"latest": latest, "published": published})
    save_record(partition.workspace, partition.dataset, partition.day, record)
    remove_unneeded_files(partition)


def _has_lost_records(partition: Partition, version: PartitionVersion) -> bool:
    erased = partition.state.erased_lines
    is_withdrawn = partition.live(version.files) != version.files
    return is_withdrawn or any(len(erased.get(file.sha256, ())) != file.erased for file in version.files)


def _observe_rows_left(partition: Partition, version: PartitionVersion) -> dict[str, str]:
    """If they can't be read now, the day teaches nothing."""
    found, ids = {}, partition.contract_with_ids.column_ids
    with suppress(KioskoError), partition.workspace.disk.scratch() as folder:
        for column in partition.contract.columns:
            if column.baseline and ids[column.name] in version.observed:
                rows = scan(accepted_rows(partition, version).path).select({column.baseline.by, column.name}).collect()
                seen = observe(pl.col(column.baseline.by), pl.col(column.name), pl.lit(True), rows)
                summarized([seen]).write_parquet(folder / "observed", compression="lz4")
                found[ids[column.name]] = partition.attach(folder / "observed")
    return found
