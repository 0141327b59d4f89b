"""The rows of earlier deliveries that stay published beside those of a new one."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import compress
from typing import NamedTuple

import polars as pl

from kiosko_platform.contracts.contract import Contract
from kiosko_platform.gate.inputs import CheckNote
from kiosko_platform.readers.casting.values import typed
from kiosko_platform.readers.chunks import FILE, RECORD, Cells
from kiosko_platform.record.days import PartitionVersion, ValidatedFile
from kiosko_platform.record.entries import Received
from kiosko_platform.record.partition import Partition

_RECORDS = "__records"
_FIELD_AND_WORD = (r'[^,;|"\t\r\n]+', r'[^,;|"\s:{}\[\]]+')


class KeptRows(NamedTuple):
    files: list[ValidatedFile]
    rows: pl.DataFrame
    """Each with its `_line`, and its `_file`'s place in `files`."""
    note: CheckNote | None = None
    """What the verdict says about them."""


def superseded_files(
    partition: Partition, before: PartitionVersion, inputs: Mapping[str, Received]
) -> list[ValidatedFile]:
    """The deliveries that the day's rows came from until now, and that aren't among its new inputs."""
    return [
        file
        for file in partition.live([*before.files, *before.kept])
        if file.file not in inputs or inputs[file.file].sha256 != file.sha256
    ]


def keep_unless_replaced(
    files: list[ValidatedFile], rows: Iterable[pl.DataFrame], newer: pl.LazyFrame, keys: Sequence[tuple[str, ...]]
) -> KeptRows | None:
    """Keep those of these files' rows whose key no newer row has."""
    if not (parts := list(rows)) or (kept := without(pl.concat(parts), newer, keys)).is_empty():
        return None
    counts = dict(kept.group_by(FILE, maintain_order=True).len().rows())
    own = [files[place].model_copy(update={"accepted": count}) for place, count in counts.items()]
    places = pl.col(FILE).replace_strict(list(counts), list(range(len(counts))), return_dtype=pl.UInt32)
    return KeptRows(own, kept.with_columns(places))


def keys_in(text: pl.DataFrame, contract: Contract) -> pl.DataFrame:
    names = list(dict.fromkeys(name for key in contract.keys for name in key))
    return typed(Cells(text), [contract.by_name[name] for name in names], contract.source)[names]


def has_held_key(
    quarantine: pl.DataFrame, contract: Contract, table: Callable[[], pl.LazyFrame], accepted: pl.LazyFrame
) -> pl.Expr:
    """True for a row of the table whose key one of these records has, or has lost. `accepted` came with them.

    A malformed record may have its key in another field, or have swallowed other records. So any part of it counts.
    """
    parts = pl.concat(quarantine[RECORD].drop_nulls().str.extract_all(each) for each in _FIELD_AND_WORD)
    parts = parts.explode(empty_as_null=False).unique()
    held = keys_in(quarantine, contract)
    is_lost = held.select(pl.any_horizontal(pl.col(contract.keys[0]).is_null())).to_series()
    lost = _rows_of_lost_keys(quarantine.filter(is_lost, pl.col(RECORD).is_null()), contract, table, accepted)
    held = pl.concat([held, *(rows[held.columns] for rows in lost)])
    possible = keys_in(pl.DataFrame(dict.fromkeys(contract.by_name, parts)), contract)
    return pl.any_horizontal(
        pl.struct(key).is_in(held.select(key).drop_nulls().to_struct().implode())
        | pl.all_horizontal(pl.col(name).is_in(possible[name].drop_nulls().implode()) for name in key)
        for key in contract.keys
    ).fill_null(False)


def _rows_of_lost_keys(
    text: pl.DataFrame, contract: Contract, table: Callable[[], pl.LazyFrame], accepted: pl.LazyFrame
) -> Iterator[pl.DataFrame]:
    """A record whose key can't be read stands for the absent row that equals it in all else, unless more rows do."""
    key, records = contract.keys[0], typed(Cells(text), contract.columns, contract.source)
    for gaps, alike in records.group_by(pl.col(key).is_null().name.prefix("__")):
        if known := [name for name in contract.by_name if name not in compress(key, gaps)]:
            counts = alike.filter(pl.any_horizontal(pl.col(known).is_not_null())).group_by(known).len(_RECORDS)
            rows = without(table().join(counts.lazy(), on=known, nulls_equal=True).collect(), accepted, [key])
            yield rows.filter(pl.len().over(known) <= pl.col(_RECORDS))


def without(rows: pl.DataFrame, others: pl.LazyFrame, keys: Sequence[tuple[str, ...]]) -> pl.DataFrame:
    """The rows that share no key with any of the others."""
    left = rows.lazy()
    for key in keys:  # A join keeps its right side in memory, and the others may be millions.
        shared = others.select(key).join(rows.lazy().select(key), on=key, how="semi")
        left = left.join(shared, on=key, how="anti", maintain_order="left")
    return left.collect()
