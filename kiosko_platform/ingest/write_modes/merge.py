"""`write_mode: merge`: the table holds each key's row with the highest sequence, unless that is a delete."""

from collections.abc import Collection, Container, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from datetime import date
from pathlib import Path

import polars as pl

from kiosko_platform.contracts.column_types import schema_of
from kiosko_platform.contracts.contract import Contract
from kiosko_platform.contracts.write_modes import DAY
from kiosko_platform.gate.inputs import CheckNote
from kiosko_platform.gate.verdict import Changes
from kiosko_platform.ingest.intake.erasure_matcher import ErasureMatcher
from kiosko_platform.ingest.intake.hours import hour_of_file
from kiosko_platform.ingest.replay import published_rows
from kiosko_platform.ingest.write_modes.combining import (
    Build,
    Combined,
    Outputs,
    PublishedDay,
    published_days,
    row_count,
)
from kiosko_platform.ingest.write_modes.interface import WriteMode
from kiosko_platform.ingest.write_modes.kept_rows import KeptRows, keep_unless_replaced, superseded_files
from kiosko_platform.ingest.write_modes.merge_files import MergeFiles, can_redo_last_day, key_hash
from kiosko_platform.ingest.write_modes.remains import Remains
from kiosko_platform.ingest.write_modes.versions import as_versions, resolve
from kiosko_platform.record.days import PartitionVersion
from kiosko_platform.record.entries import Received
from kiosko_platform.record.partition import Partition
from kiosko_platform.storage.parquet import rows_in_a_group, scan

SHARD_CELLS = 8_000_000
"""Versions are put in order in memory, about this many cells at a time."""


class Merge(WriteMode):
    skips_copies = False  # Their rows count once anyway, and a file may well undo another by repeating a third.

    def compares_with_other_days(self, contract: Contract) -> bool:
        return bool(contract.sequence_by)

    def sequence_of(self, partition: Partition, delivery: Received) -> tuple[float, ...]:
        if partition.contract.sequence_by:
            return ()
        state = partition.state
        last = state.latest[delivery.file]  # A content that came twice counts from the second time.
        arrival = last.time if last.sha256 == delivery.sha256 else delivery.time
        return hour_of_file(partition, state.names[delivery.file]), arrival.timestamp()

    def replaced_files(
        self, partition: Partition, present: Sequence[Received], vanished: Sequence[Received]
    ) -> tuple[set[str], list[CheckNote]]:
        """An extract replaces the files that its day had before the database, but for the rows that it keeps."""
        doubts = [] if partition.contract.sequence_by else list(_changes_back(partition, present, vanished))
        return {each.file for each in vanished if present and partition.contract.rows_move}, doubts

    def kept_rows(
        self,
        partition: Partition,
        before: PartitionVersion,
        inputs: Mapping[str, Received],
        present: Container[str],
        output: tuple[Path, Path],
    ) -> KeptRows | None:
        """A database overwrites a row that changes, so only earlier extracts have its last good and older versions.

        With no history, a row goes once a change of it is accepted. Otherwise each poll's extract would have to stay.
        """
        contract, day = partition.contract, partition.day
        if not contract.rows_move or not day or not (files := superseded_files(partition, before, inputs)):
            return None
        rows = (each.drop_nulls(contract.version_key) for each in published_rows(partition, before, files))
        if contract.history:
            return keep_unless_replaced(files, rows, scan(output[0]), [contract.version_key])
        later = [each.rows().drop(DAY) for each in published_days(partition) if each.day > day]
        return keep_unless_replaced(files, rows, pl.concat([scan(output[0]), *later]), contract.keys)

    def require_fit(self, day: PublishedDay) -> None:
        names = day.partition.contract.version_key
        if row_count(day.rows().filter(pl.any_horizontal(pl.col(names).is_null()))):
            raise day.unfit(f"lack {' or '.join(names)}")
        now = day.partition.contract_with_ids.version_key
        rekeyed = any(day.partition.contract_of(file).version_key != now for file in day.version.files if file.accepted)
        if rekeyed and day.version == day.record.latest:
            raise day.unfit(f"may repeat the same {' and '.join(names)}")  # Its validation has failed.

    def recipe(self, dataset: Partition) -> object:
        return Remains(dataset).version

    def before_expiry(self, dataset: Partition, days: Collection[date]) -> None:
        Remains(dataset).expire(days)

    def before_erasure(self, dataset: Partition, matcher: ErasureMatcher) -> None:
        Remains(dataset).remove_versions_of(matcher)

    def combine(self, build: Build) -> Combined:
        """A few later days change only their own keys. Anything else has all versions put in order again."""
        contract, remains = build.contract, Remains(build.dataset)
        if build.previous and not _can_continue(build, build.previous):
            build = replace(build, previous=None, applied=0, redone=None)
        rows = _rows_of(build) if build.previous else pl.concat([remains.rows().lazy(), _rows_of(build)])
        shards = _in_shards(as_versions(rows, contract), _shard_count(rows, contract), contract, build.outputs.table)
        changes = {each.day: Changes() for each in build.days[build.applied :]}
        redoable = [each.day for each in build.days[-1:] if _shard_count(each.rows(), contract) == 1]
        with ExitStack() as files:
            writers = MergeFiles(build, files)
            for versions in map(remains.without_removed, shards):
                if build.previous:
                    versions = pl.concat([*writers.copy_untouched(versions), versions], how="diagonal")
                resolved = resolve(versions, contract)
                writers.write(resolved)
                if redoable:
                    writers.write_state_before(redoable[0], versions)
                for counts in resolved.changes().to_dicts():
                    if (day := counts.pop(DAY)) in changes:
                        changes[day] += Changes(**counts)
        return Combined(changes)


def _changes_back(
    partition: Partition, present: Sequence[Received], vanished: Sequence[Received]
) -> Iterator[CheckNote]:
    """A file that was renamed by copying looks just like a later one that undoes the changes since."""
    names, version = partition.state.names, partition.record and partition.record.published
    with_rows = {file.file for file in version.files if file.accepted} if version else set()
    gone = {each.sha256: each for each in vanished if each.file in with_rows}
    for new, old in ((each, gone[each.sha256]) for each in present if each.sha256 in gone):
        is_same_hour = hour_of_file(partition, names[new.file]) == hour_of_file(partition, names[old.file])
        if is_same_hour and any(old.time < each.time < new.time for each in (*present, *vanished)):
            text = (
                f"{names[new.file]} has the content of {names[old.file]}, which is gone, and undoes the changes since. "
                "If it is that file renamed, deliver the later ones again, under new names"
            )
            yield CheckNote("validity", text, True, "a file undoes the day's changes, and may only have been renamed")


def _can_continue(build: Build, previous: Outputs) -> bool:
    return _shard_count(_rows_of(build), build.contract) == 1 and (not build.redone or can_redo_last_day(previous))


def _rows_of(build: Build) -> pl.LazyFrame:
    """Those of the days that are yet to be applied."""
    none = pl.LazyFrame(schema={**schema_of(build.contract), DAY: pl.Date()})
    return pl.concat([none, *(each.rows() for each in build.days[build.applied :])])


def _shard_count(rows: pl.LazyFrame, contract: Contract) -> int:
    return 1 + row_count(rows) * len(contract.columns) // SHARD_CELLS


def _in_shards(versions: pl.LazyFrame, count: int, contract: Contract, beside: Path) -> Iterator[pl.DataFrame]:
    """Split the versions so that all of one key are in one frame."""
    if count == 1:
        yield versions.collect()
        return
    folder = beside.with_name("shards")
    shards = pl.PartitionBy(folder, key={"shard": key_hash(contract) % count}, include_key=False)
    group = max(rows_in_a_group(len(contract.columns)) * 4 // count, 1000)  # Each shard has one group in memory.
    versions.sink_parquet(shards, compression="lz4", statistics=False, row_group_size=group, mkdir=True)
    for shard in sorted(folder.glob("*/")):
        yield scan(*shard.iterdir()).collect()
