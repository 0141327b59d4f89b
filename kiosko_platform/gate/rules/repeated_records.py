"""Uniqueness without a key: a daily dataset's records that were delivered before, told by their event time and values.

Equal records are real often enough: two coffees at one till in one minute. So a record fails only if another day has
published it, or if its file repeats another file of the day, as a cumulative export does.
Records are compared on the columns that both files have, as an export may gain or lose one.
"""

from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial

import polars as pl

from kiosko_platform.contracts.contract import Contract
from kiosko_platform.gate.batches import Piece, corrected
from kiosko_platform.gate.inputs import Delivery, ValidationContext
from kiosko_platform.gate.prescan import Prescan
from kiosko_platform.gate.rules.record_hashes import RecordHasher, lacking_columns
from kiosko_platform.gate.rules.rule_set import REPEAT
from kiosko_platform.gate.rules.uniqueness import DAY, HASHES, hashed, published_matches, published_near
from kiosko_platform.parallel import in_parallel
from kiosko_platform.readers.casting.values import typed
from kiosko_platform.readers.chunks import FAULT, LINE, Cells

_PLACE = ["chunk", LINE]


def repeated_records(contract: Contract, scanned: Prescan, context: ValidationContext) -> Iterator[pl.DataFrame]:
    """The `chunk` and `_line` of each such record, and why."""
    if not contract.daily or not (event := contract.event_column) or not scanned.pieces:
        return
    columns = [event, *(name for name in contract.by_name if name != event)]
    earlier = published_near([keys[0] for _, keys in scanned.keys if keys], columns, contract, context.published)
    if earlier is not None and earlier.select(event).head(1).collect().is_empty():
        earlier = None
    if earlier is None and len(scanned.headers) < 2:
        return
    files = sorted(scanned.headers, key=lambda delivery: (delivery.unpublished_lines is None, delivery.arrival))
    lacks = cache(partial(lacking_columns, contract=contract))
    lacking = {delivery: lacks(tuple(scanned.headers[delivery])) for delivery in files}
    hasher = RecordHasher(columns, set(context.days_lacking).union(*lacking.values()))
    ranks = {delivery: rank for rank, delivery in enumerate(files)}

    def hashed_records(read: Callable[[Piece], Cells]) -> pl.DataFrame:
        def of_piece(numbered: tuple[int, Piece]) -> pl.DataFrame:
            number, piece = numbered
            hashes = hasher.hashes(lambda name: pl.lit(name in lacking[piece.delivery]))
            own = _hashed_records(contract, read(piece), hashes, piece.delivery)
            return own.with_columns(chunk=pl.lit(number, pl.UInt32), file=pl.lit(ranks[piece.delivery], pl.UInt32))

        return pl.concat(in_parallel(of_piece, enumerate(scanned.pieces)))

    records = hashed_records(lambda piece: corrected(piece.chunk, piece.delivery, list(contract.by_name))[0])
    if earlier is not None:
        yield _published_before(records, earlier, hasher, context)
    if len(files) > 1:
        records = hasher.completed(records)
        repeats = _repeated_from_other_files(records, files)
        if any(delivery.corrections is not None for delivery in files):  # Another file repeats what was delivered.
            delivered = hasher.completed(hashed_records(lambda piece: piece.chunk(list(contract.by_name))))
            repeats = pl.concat([repeats, _repeated_as_delivered(delivered, records, files)])
        yield repeats.unique(_PLACE, keep="first")


def _hashed_records(contract: Contract, cells: Cells, hashes: Sequence[pl.Expr], delivery: Delivery) -> pl.DataFrame:
    rows = typed(cells, contract.columns, contract.source).hstack([cells.text[LINE]])
    return rows.filter(cells.text[FAULT].is_null()).select(
        LINE,
        *hashes,
        time=pl.col(str(contract.event_column)).to_physical(),
        settled=pl.lit(False) if delivery.settled is None else delivery.settled,
    )


def _published_before(
    records: pl.DataFrame, earlier: pl.LazyFrame, hasher: RecordHasher, context: ValidationContext
) -> pl.DataFrame:
    def is_lacking(name: str) -> pl.Expr:
        days = context.days_lacking.get(name, ())
        return pl.col(DAY).is_in([file for file, day in context.published.items() if day in days])

    theirs = earlier.select(*hasher.hashes(is_lacking), DAY).filter(pl.col("high").is_in(records["high"].implode()))
    theirs = theirs.with_columns(file=pl.col(DAY).rank("dense") + records["file"].max())
    both = hasher.completed(pl.concat([records, theirs.collect()], how="diagonal_relaxed")).lazy()
    today = both.filter(pl.col(DAY).is_null()).select(*_PLACE, *hashed(HASHES))
    return published_matches(today, both.drop_nulls(DAY), HASHES, context.published, "the same record")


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
    return surplus.select(*_PLACE, pl.lit(reasons).gather("first").alias(REPEAT))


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
