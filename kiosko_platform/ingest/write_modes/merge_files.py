"""Write a merged dataset's files, and read back from the previous ones the versions of the keys that have changed."""

from contextlib import ExitStack
from datetime import date

import polars as pl

from kiosko_platform.contracts.column_types import schema_of
from kiosko_platform.contracts.contract import Contract
from kiosko_platform.contracts.write_modes import DAY, VALID_FROM
from kiosko_platform.gate.rules.row_rules import DELETED
from kiosko_platform.ingest.write_modes.combining import Build, Outputs, row_count, sequence_type
from kiosko_platform.ingest.write_modes.versions import ORDER, SEQUENCE, Resolved
from kiosko_platform.storage.parquet import Write, parquet_writer, rows_in_a_group, scan

_TOUCHED = "__touched"
# What each row of the carried file is: a delete, a key of the last day, or a version that such a key had before it.
_KIND, _DELETE, _LAST_KEY, _BEFORE = "__kind", "delete", "last key", "before"


def key_hash(contract: Contract) -> pl.Expr:
    """Keys are picked by this. One that only shares a changed key's hash is resolved again, to the same rows.

    Polars counts a column's distinct values by its own hash. In a shard picked by that, it would find too few, and
    write the keys as a dictionary, which takes three times as long.
    """
    key = contract.primary_key
    return (pl.col(key[0]) if len(key) == 1 else pl.struct(key)).hash(seed=1)


def can_redo_last_day(previous: Outputs) -> bool:
    return row_count(scan(previous.carried).filter(pl.col(_KIND) == _LAST_KEY).head(1)) > 0


class MergeFiles:
    def __init__(self, build: Build, files: ExitStack) -> None:
        self._build, self._contract, outputs = build, build.contract, build.outputs
        of_a_version = {DAY: pl.Date(), SEQUENCE: sequence_type(self._contract), DELETED: pl.Boolean()}
        schema = pl.Schema({**schema_of(self._contract), **of_a_version, ORDER: pl.UInt32(), _KIND: pl.String()})
        self._nothing_carried = schema.to_frame()
        self._carried = files.enter_context(parquet_writer(outputs.carried, schema))
        self._table = files.enter_context(parquet_writer(outputs.table, build.table_schema))
        self._history = None
        if outputs.history:
            self._history = files.enter_context(parquet_writer(outputs.history, build.history_schema))

    def write(self, resolved: Resolved) -> None:
        self._table(resolved.current)
        if self._history:
            self._history(resolved.history)
        deletes = resolved.deletes(superseded_too=self._contract.history)
        self._carry(_DELETE, deletes.select(*self._contract.primary_key, SEQUENCE))

    def write_state_before(self, day: date, versions: pl.DataFrame) -> None:
        """Keep what it takes to apply the last day anew."""
        keys = versions.filter(pl.col(DAY) == day).select(self._contract.primary_key)
        self._carry(_LAST_KEY, keys)
        self._carry(_BEFORE, versions.filter((pl.col(DAY) < day) & self._among(keys)))

    def _carry(self, kind: str, rows: pl.DataFrame) -> None:
        self._carried(pl.concat([self._nothing_carried, rows.with_columns(pl.lit(kind).alias(_KIND))], how="diagonal"))

    def _among(self, *frames: pl.DataFrame) -> pl.Expr:
        hashes = pl.concat(rows.select(key_hash(self._contract)).to_series() for rows in frames)
        return key_hash(self._contract).is_in(hashes.implode())

    def copy_untouched(self, new: pl.DataFrame) -> list[pl.DataFrame]:
        """Write the previous rows of all other keys as they are, and return the earlier versions of these."""
        contract, previous = self._contract, self._build.previous
        assert previous
        carried, kind = scan(previous.carried), pl.col(_KIND)
        undone = carried.filter(kind != _DELETE).collect() if self._build.redone else self._nothing_carried
        touched = self._among(new, undone)
        deletes = _copy_except(carried.filter(kind == _DELETE), touched, self._carried)
        rows = _copy_except(scan(previous.table), touched, self._table)
        if previous.history and self._history:
            current = rows
            rows = _copy_except(scan(previous.history), touched, self._history)
            rows = rows.select(*contract.by_name, pl.col(VALID_FROM).alias(SEQUENCE))
            if self._build.with_day and contract.sequence_by:
                rows = rows.join(current.select(*contract.version_key, DAY), on=contract.version_key, how="left")
        elif contract.sequence_by or self._build.with_day:
            rows = rows.with_columns(pl.col(contract.sequence_by or DAY).alias(SEQUENCE))
        else:
            rows = rows.with_columns(pl.lit(date.min).alias(SEQUENCE))
        deletes = deletes.select(*contract.primary_key, SEQUENCE)
        stored = [self._as_earlier(rows, deleted=False), self._as_earlier(deletes, deleted=True)]
        before = undone.filter(kind == _BEFORE).drop(_KIND)
        return [before, *(each.filter(~self._among(undone)) for each in stored)]

    def _as_earlier(self, rows: pl.DataFrame, deleted: bool) -> pl.DataFrame:
        """Stored rows as versions that came before all new ones, on a day that is unknown unless it was stored."""
        day = pl.lit(date.min) if self._contract.sequence_by else pl.col(SEQUENCE)
        if DAY in rows.columns:
            day = pl.col(DAY).fill_null(date.min)
        return rows.with_columns(day.alias(DAY), pl.lit(deleted).alias(DELETED))


def _copy_except(rows: pl.LazyFrame, touched: pl.Expr, write: Write) -> pl.DataFrame:
    """Write the other rows, and return the touched ones."""
    schema = rows.collect_schema()
    found = [schema.to_frame()]
    for batch in rows.with_columns(touched.alias(_TOUCHED)).collect_batches(chunk_size=rows_in_a_group(len(schema))):
        is_touched, batch = batch[_TOUCHED], batch.drop(_TOUCHED)
        found.append(batch.filter(is_touched).rechunk())
        write(batch.filter(~is_touched))
    return pl.concat(found)
