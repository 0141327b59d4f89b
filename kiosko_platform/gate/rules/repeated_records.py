"""Uniqueness without a key: a daily dataset's records that were delivered before, told by their event time and values.

Equal records are real often enough: two coffees at one till in one minute. So a record fails only if another day has
published it, or if its file repeats another file of the day, as a cumulative export does.
Records are compared on the columns that both files have, as an export may gain or lose one.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cache, partial
from itertools import combinations_with_replacement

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

Layout = frozenset[str]
"""The columns that a file has."""
_PLACE = ["chunk", LINE]


def columns_had(header: Sequence[str], contract: Contract) -> Layout:
    """Only an optional column can be lacking. A JSON file also leaves out one that is missing in every record."""
    found = set(match_header(header, contract).names)
    return frozenset(column.name for column in contract.columns if column.name in found or not column.optional)


def repeated_records(contract: Contract, scanned: Prescan, context: ValidationContext) -> Iterator[pl.DataFrame]:
    """The `chunk` and `_line` of each such record, and why."""
    if contract.daily and contract.event_column and scanned.pieces:
        day = _Day(contract, scanned)
        if published := list(day.published_before(context)):
            yield pl.concat(published).sort(DAY).unique(_PLACE, keep="first")
        if len(day.files) > 1:
            yield pl.concat(day.repeated_among_files()).unique(_PLACE, keep="first")


class _Day:
    def __init__(self, contract: Contract, scanned: Prescan) -> None:
        self.contract, self.scanned, self.event = contract, scanned, str(contract.event_column)
        self.files = sorted(scanned.headers, key=lambda each: (each.unpublished_lines is None, each.arrival))
        layout_of = cache(partial(columns_had, contract=contract))
        self.layouts = [layout_of(tuple(scanned.headers[delivery])) for delivery in self.files]
        self._records: dict[Layout, pl.DataFrame] = {}

    def published_before(self, context: ValidationContext) -> Iterator[pl.DataFrame]:
        """Only the other days' rows from today's span of time are read."""
        every = frozenset(self.contract.by_name)
        times = [keys[0] for _, keys in self.scanned.keys if keys]
        for theirs, days in {**context.layouts, every: set(context.published.values())}.items():
            files = {file: day for file, day in context.published.items() if day in days}
            if (earlier := published_near(times, self._in_order(every), self.contract, files)) is None:
                continue
            earlier = earlier.filter(True, *(pl.col(name).is_null() for name in every - theirs))
            if earlier.select(self.event).head(1).collect().is_empty():
                continue
            for own in dict.fromkeys(self.layouts):
                ranks = [rank for rank, layout in enumerate(self.layouts) if layout == own]
                records = self.records(own & theirs).lazy().filter(pl.col("file").is_in(ranks))
                yield published_matches(records, earlier, self._in_order(own & theirs), files, "the same record")

    def repeated_among_files(self) -> Iterator[pl.DataFrame]:
        pairs = combinations_with_replacement(dict.fromkeys(self.layouts), 2)
        for shared in dict.fromkeys(one & other for one, other in pairs):
            repeats = _repeated_from_other_files(records := self.records(shared), self.files)
            if any(each.corrections is not None for each in self.files):  # Another file repeats what was delivered.
                delivered = self._hashed(shared, lambda piece: piece.chunk(list(self.contract.by_name)))
                repeats = pl.concat([repeats, _repeated_as_delivered(delivered, records, self.files)])
            found = repeats.select("file", "first").unique()
            counts = [self.layouts[file] & self.layouts[first] == shared for file, first in found.rows()]
            repeats = repeats.join(found.filter(counts), on=found.columns, how="semi", maintain_order="left")
            yield repeats.select(*_PLACE, REPEAT)

    def records(self, layout: Layout) -> pl.DataFrame:
        """As they were corrected, with hashes of these columns."""
        if layout not in self._records:
            names = list(self.contract.by_name)
            self._records[layout] = self._hashed(layout, lambda each: corrected(each.chunk, each.delivery, names)[0])
        return self._records[layout]

    def _hashed(self, layout: Layout, read: Callable[[Piece], Cells]) -> pl.DataFrame:
        ranks = {delivery: rank for rank, delivery in enumerate(self.files)}
        hashing = partial(_hashed_records, self.contract, self._in_order(layout), ranks, read)
        return pl.concat(in_parallel(hashing, enumerate(self.scanned.pieces)))

    def _in_order(self, layout: Layout) -> list[str]:
        return [self.event, *(name for name in self.contract.by_name if name in layout and name != self.event)]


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
    return surplus.select(*_PLACE, "file", "first", pl.lit(reasons).gather("first").alias(REPEAT))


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
