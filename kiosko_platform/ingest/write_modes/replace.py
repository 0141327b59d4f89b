"""`write_mode: replace`: each day's delivery is a full dump, and the table holds the latest."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import date
from itertools import accumulate

import polars as pl

from kiosko_platform.contracts.column_types import schema_of
from kiosko_platform.contracts.contract import Contract
from kiosko_platform.contracts.sources.file_pattern import date_formats
from kiosko_platform.contracts.write_modes import DAY
from kiosko_platform.gate.inputs import CheckNote
from kiosko_platform.gate.verdict import Verdict
from kiosko_platform.ingest.replay import published_rows, quarantined_rows
from kiosko_platform.ingest.write_modes.combining import Build, Combined, PublishedDay, row_count
from kiosko_platform.ingest.write_modes.cut_files import CountedFile
from kiosko_platform.ingest.write_modes.dump_history import DumpHistory
from kiosko_platform.ingest.write_modes.kept_rows import has_held_key, without
from kiosko_platform.ingest.write_modes.senders import present_names, sender_of
from kiosko_platform.ingest.write_modes.snapshot import Snapshot
from kiosko_platform.readers.chunks import FILE, LINE
from kiosko_platform.record.days import PartitionVersion
from kiosko_platform.record.partition import Partition
from kiosko_platform.storage.parquet import rows_in_a_group, scan

_SOURCE = "__source"
"""A file's name without its day, which the same store's or system's file has on every day."""
_AS_OF = "__as_of"
_COMPARED_DUMPS = 4
"""So many earlier dumps are searched for a sender's last file. That spans a long weekend."""


class Replace(Snapshot):
    """Within a day it is a snapshot. From day to day, too, a bad or partial dump destroys no good row."""

    def compares_with_other_days(self, contract: Contract) -> bool:
        return False

    def displaced_files(self, partition: Partition, others: Mapping[date, PartitionVersion]) -> list[CountedFile]:
        """Each sender's last file, as one that was absent from the last dump still has its rows in the table."""
        earlier = sorted((day for day in others if partition.day and day < partition.day), reverse=True)
        found = dict[str, CountedFile]()
        for dump in [*map(partition.on, earlier[:_COMPARED_DUMPS])] or [partition]:
            files = {each.sender: each for each in super().displaced_files(dump, others)}
            if (names := present_names(files, found)) or not found:
                found |= {sender: each for sender, each in files.items() if sender not in (names or ())}
        return list(found.values())

    def refusal(self, contract: Contract, verdict: Verdict, replaces_rows: bool) -> CheckNote | None:
        """An earlier day may yet come, so it doesn't matter whether there is something to replace now."""
        return super().refusal(contract, verdict, replaces_rows=True)

    def require_fit(self, day: PublishedDay) -> None:
        key = day.partition.contract.primary_key
        if key and row_count(day.rows().select(key).drop_nulls().unique()) < row_count(day.rows()):
            raise day.unfit(f"lack or repeat {', '.join(key)}")

    def recipe(self, dataset: Partition) -> object:
        return len(dataset.log.state().expired), date_formats(dataset.contract.source.files or "")

    def combine(self, build: Build) -> Combined:
        contract, expired = build.contract, max(filter(None, build.dataset.log.state().expired), default=date.min)
        if build.previous and build.days[build.applied - 1].day < expired:
            build = replace(build, previous=None, applied=0, redone=None)
        previous = build.previous
        before, dump, history, changes = None, None, DumpHistory(build), {}
        if previous:
            last = build.days[build.applied - 1]
            dump = _Dump(last, scan(previous.carried).filter(pl.col(_AS_OF) == last.day).drop(_AS_OF).collect())
        # A dump from before one that has expired was superseded, and doesn't come back in its place.
        for day in (each for each in build.days[build.applied :] if each.day > expired):
            before, dump = dump, _Dump(day, _kept_rows(dump, day))
            if contract.history or (contract.primary_key and not _is_counted(build, before, dump)):
                counts = history.add(day.day, dump.rows(), before.rows() if before else None)
                changes[day.day] = counts.model_copy(update={"kept": dump.kept.height})
            else:
                history.skip()
        if build.outputs.history:
            history.write(build.outputs.history)
        kept = dump.kept if dump else _no_rows(contract)
        # The day before the last is carried too, so that the last can be applied anew.
        carried = [each.kept.with_columns(pl.lit(each.day.day).alias(_AS_OF)) for each in (before, dump) if each]
        pl.concat([kept.clear().with_columns(pl.lit(None, pl.Date).alias(_AS_OF)), *carried]).write_parquet(
            build.outputs.carried
        )
        if dump and kept.is_empty() and not build.with_day:
            return Combined(changes, same_as=dump.day.accepted)
        rows = (dump.rows() if dump else kept.lazy()).select(build.table_schema.names())
        rows.sink_parquet(build.outputs.table, compression="lz4", row_group_size=rows_in_a_group(len(contract.columns)))
        return Combined(changes, abandoned=_abandoned(kept, build))


@dataclass(frozen=True)
class _Dump:
    """The table as of one day."""

    day: PublishedDay
    kept: pl.DataFrame
    """The rows of earlier days that stay beside the day's own."""

    def rows(self) -> pl.LazyFrame:
        return pl.concat([self.day.rows(), self.kept.drop(_SOURCE).lazy()]) if self.kept.height else self.day.rows()

    @property
    def sources(self) -> set[str]:
        return _sources(self.day) | set(self.kept[_SOURCE].unique())

    def rows_with_source(self) -> pl.LazyFrame:
        partition, version, rows = self.day.partition, self.day.version, self.day.rows()
        files = partition.live([*version.files, *version.kept])
        sources = [sender_of(partition, file.file) for file in files]
        if sum(file.accepted for file in files) == row_count(rows):
            starts = accumulate((file.accepted for file in files), initial=0)
            parts = [
                rows.slice(start, file.accepted).with_columns(pl.lit(source).alias(_SOURCE))
                for file, source, start in zip(files, sources, starts, strict=False)
            ]
        else:  # Records were erased since the day was validated.
            source = pl.lit(pl.Series(sources)).gather(pl.col(FILE)).alias(_SOURCE)
            replayed = published_rows(partition, version, files)
            parts = [
                each.with_columns(pl.lit(self.day.day).alias(DAY), source).drop(FILE, LINE).lazy() for each in replayed
            ]
        return pl.concat([*parts, self.kept.lazy()])


def _abandoned(kept: pl.DataFrame, build: Build) -> list[date]:
    """The last days of the files that are more than late, as the last two dumps lack them."""
    if kept.is_empty() or len(build.days) < 2:
        return []
    absent = kept.filter(~pl.col(_SOURCE).is_in(_sources(build.days[-1])), pl.col(DAY) < build.days[-2].day)
    return absent.group_by(_SOURCE).agg(pl.col(DAY).max())[DAY].unique().sort().to_list()


def _is_counted(build: Build, before: _Dump | None, dump: _Dump) -> bool:
    """Whether the last build's counts stand. Kept rows may come from any earlier day, so there must be none."""
    dumps = [each for each in (before, dump) if each]
    counts = [build.counted.get(each.day.day) for each in dumps]
    return all(each.kept.is_empty() for each in dumps) and all(each and not each.kept for each in counts)


def _sources(day: PublishedDay) -> set[str]:
    files = day.partition.live([*day.version.files, *day.version.kept])
    return {sender_of(day.partition, file) for file in (*(each.file for each in files), *day.record.copies)}


def _no_rows(contract: Contract) -> pl.DataFrame:
    return pl.DataFrame(schema={**schema_of(contract), DAY: pl.Date(), _SOURCE: pl.String()})


def _kept_rows(before: _Dump | None, day: PublishedDay) -> pl.DataFrame:
    """A key keeps its last good row while its new row is held, or while its file hasn't come and no other has it."""
    contract, kept = day.partition.contract, _no_rows(day.partition.contract)
    if not before:
        return kept
    names = present_names(before.sources, _sources(day))
    if absent := _absent_sources(before, day, names):
        kept = before.rows_with_source().filter(pl.col(_SOURCE).is_in(absent)).collect()
    if not contract.keys:
        return kept
    files = kept.partition_by(_SOURCE)
    kept = pl.concat(
        [kept.clear(), *(own for own in files if without(own, day.rows(), contract.keys).height == own.height)]
    )
    if day.version.held:
        held = scan(quarantined_rows(day.partition, day.version).path).collect()
        is_held = has_held_key(held, contract, before.rows, day.rows())
        rows = before.rows_with_source().filter(is_held & ~pl.col(_SOURCE).is_in(kept[_SOURCE].unique().implode()))
        present = pl.col(_SOURCE).replace_strict(names or {}, default=min(_sources(day)), return_dtype=pl.String)
        rows = rows.with_columns(present)
        kept = pl.concat([kept, without(rows.collect(), day.rows(), contract.keys)])
    return kept


def _absent_sources(before: _Dump, day: PublishedDay, names: dict[str, str] | None) -> list[str]:
    """Where every name is new, the names say nothing about what is missing.

    With no key, nothing tells a renamed file from a new one, so then no name may be new. A file that can't be read
    shows that something is missing, and the keys then tell what.
    """
    if day.partition.contract.keys:
        names_tell = names is not None or bool(day.record.unusable)
    else:
        names_tell = len(names or ()) == len(_sources(day))
    return sorted(before.sources - set(names or ())) if names_tell else []
