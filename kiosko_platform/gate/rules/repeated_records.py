"""Uniqueness without a key: a daily dataset's records that were delivered before, told by their event time and values.

Equal records are real often enough: two coffees at one till in one minute. So a record fails only if another day has
published it, or if its file repeats another file of the day, as a cumulative export does.
Records are compared on the columns that both files have, as an export may gain or lose one.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import date
from functools import cache, partial

import polars as pl

from kiosko_platform.contracts.contract import Contract
from kiosko_platform.gate.batches import Piece, corrected
from kiosko_platform.gate.inputs import Delivery, ValidationContext
from kiosko_platform.gate.prescan import Prescan
from kiosko_platform.gate.rules.rule_set import REPEAT
from kiosko_platform.gate.rules.uniqueness import DAY, HASHES, hashed, published_matches, published_near
from kiosko_platform.parallel import in_parallel
from kiosko_platform.readers.casting.values import typed
from kiosko_platform.readers.chunks import FAULT, LINE, Cells
from kiosko_platform.readers.header import match_header

_PLACE = ["chunk", LINE]


def repeated_records(contract: Contract, scanned: Prescan, context: ValidationContext) -> Iterator[pl.DataFrame]:
    """The `chunk` and `_line` of each such record, and why."""
    if not contract.daily or not (event := contract.event_column) or not scanned.pieces:
        return
    headers = {tuple(cells) for cells in scanned.headers.values() if cells}
    in_all = set(contract.by_name).intersection(*(match_header(cells, contract).names for cells in headers))
    columns = (event, *(name for name in contract.by_name if name != event and name in in_all))
    files = sorted(scanned.headers, key=lambda delivery: (delivery.unpublished_lines is None, delivery.arrival))
    ranks = {delivery: rank for rank, delivery in enumerate(files)}

    def hashed_records(compared: tuple[str, ...], read: Callable[[Piece], Cells]) -> pl.DataFrame:
        hashing = partial(_hashed_records, contract, compared, ranks, read)
        return pl.concat(in_parallel(hashing, enumerate(scanned.pieces)))

    @cache
    def records(compared: tuple[str, ...]) -> pl.DataFrame:
        return hashed_records(compared, lambda piece: corrected(piece.chunk, piece.delivery, list(contract.by_name))[0])

    matches = [
        published_matches(records(compared).lazy(), earlier, compared, context.published, "the same record")
        for compared, earlier in _published_records(contract, scanned, context, columns)
    ]
    if matches:
        yield pl.concat(matches).sort(DAY).unique(_PLACE, keep="first")
    if len(files) > 1:
        repeats = _repeated_from_other_files(records(columns), files)
        if any(delivery.corrections is not None for delivery in files):  # Another file repeats what was delivered.
            delivered = hashed_records(columns, lambda piece: piece.chunk(list(contract.by_name)))
            repeats = pl.concat([repeats, _repeated_as_delivered(delivered, records(columns), files)])
        yield repeats.unique(_PLACE, keep="first")


def _published_records(
    contract: Contract, scanned: Prescan, context: ValidationContext, columns: tuple[str, ...]
) -> Iterator[tuple[tuple[str, ...], pl.LazyFrame]]:
    """Other days' rows from today's span of time, with those of the columns that their files had."""
    event, times = columns[0], [keys[0] for _, keys in scanned.keys if keys]
    days_lacking: dict[frozenset[str], set[date]] = {frozenset(): set(context.published.values())}
    for layout, days in context.layouts.items():
        days_lacking.setdefault(frozenset(columns[1:]) - layout, set()).update(days)
    for lacking, days in days_lacking.items():
        files = {file: day for file, day in context.published.items() if day in days}
        if files and (earlier := published_near(times, columns, contract, files)) is not None:
            earlier = earlier.filter(True, *(pl.col(name).is_null() for name in lacking))
            if not earlier.select(event).head(1).collect().is_empty():
                yield tuple(name for name in columns if name not in lacking), earlier


def _hashed_records(
    contract: Contract,
    columns: Sequence[str],
    ranks: Mapping[Delivery, int],
    read: Callable[[Piece], Cells],
    numbered: tuple[int, Piece],
) -> pl.DataFrame:
    number, piece = numbered
    cells = read(piece)
    rows = typed(cells, contract.columns, contract.source).hstack([cells.text[LINE]])
    settled = piece.delivery.settled
    return rows.filter(cells.text[FAULT].is_null()).select(
        LINE,
        *hashed(columns),
        pl.col(columns[0]).to_physical().alias("time"),
        chunk=pl.lit(number, pl.UInt32),
        file=pl.lit(ranks[piece.delivery], pl.UInt32),
        settled=pl.lit(False) if settled is None else settled,
    )


def _repeated_as_delivered(delivered: pl.DataFrame, records: pl.DataFrame, files: Sequence[Delivery]) -> pl.DataFrame:
    """A record that was edited counts before its copies. One that was discarded keeps its place, but is no row now."""
    now = records.select(*_PLACE, now="high")
    rows = delivered.join(now, on=_PLACE, how="left", maintain_order="left")
    stands = (pl.col("settled") | (pl.col("now") != pl.col("high"))) & pl.col("now").is_not_null()
    return _repeated_from_other_files(rows.with_columns(settled=stands), files).join(now, on=_PLACE, how="semi")


def _repeated_from_other_files(records: pl.DataFrame, files: Sequence[Delivery]) -> pl.DataFrame:
    """Among files that repeat each other, a record counts as often as the file that has it most often says."""
    suspects = records.filter(pl.col("high").is_duplicated())
    series = _series_of_files(records, suspects, files)
    same = ["series", *HASHES]
    rows = suspects.with_columns(series=pl.lit(pl.Series(series)).gather("file"), times=pl.len().over("file", *HASHES))
    rows = rows.sort(~pl.col("settled"), "file", LINE).with_columns(first=pl.col("file").first().over(same))
    surplus = rows.filter(pl.int_range(pl.len()).over(same) >= pl.col("times").max().over(same))
    reasons = pl.Series([f"the same record is in {delivery.name}" for delivery in files])
    return surplus.select("chunk", LINE, pl.lit(reasons).gather("first").alias(REPEAT))


def _series_of_files(records: pl.DataFrame, suspects: pl.DataFrame, files: Sequence[Delivery]) -> list[int]:
    """For each file, the first of the files that it repeats, directly or through others. Else its own number."""
    # A record counts for the first file that has it and for the one before, as all pairs of files would be too many.
    shared, own = suspects.unique(["file", *HASHES]).sort("file"), pl.col("file")
    links = pl.concat(shared.select("file", *HASHES, first=each.over(HASHES)) for each in (own.min(), own.shift()))
    links = links.with_columns(is_first=pl.col("first") == own.min().over(HASHES)).filter(own != pl.col("first"))
    counted = links.unique().group_by("first", "file").agg(pl.len(), pl.col("is_first").any())
    # A file of one record must not join two others that share it by chance.
    pairs = counted.filter(pl.col("is_first") | (pl.col("len") > 1)).drop("is_first").sort("file", "first")
    series = list(range(len(files)))
    if pairs.is_empty():
        return series
    distinct = records.filter(pl.col("file").is_in([*pairs["first"], *pairs["file"]])).unique(["file", *HASHES])
    times = {file: rows["time"].sort() for (file,), rows in distinct.partition_by("file", as_dict=True).items()}
    for first, file, count in pairs.iter_rows():
        erased = min(files[first].erased, files[file].erased)
        if series[first] != series[file] and _repeats(times[first], times[file], count, erased):
            kept, merged = sorted((series[first], series[file]))
            series = [kept if each == merged else each for each in series]
    return series


def _repeats(one: pl.Series, other: pl.Series, shared: int, erased: int) -> bool:
    """Whether two files share more records than two stores would by chance, given their sorted event times.

    One has all records of the other, or they share several, and most of those from the time that both cover.
    The `erased` records of both may have been among those several.
    """
    if shared == min(len(one), len(other)):
        return True
    if shared + erased < 2 or one.max() is None or other.max() is None:
        return False
    within = (one.is_between(other.min(), other.max()).sum(), other.is_between(one.min(), one.max()).sum())
    return 2 * shared > max(within)
