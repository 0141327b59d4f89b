"""Make a day's rows from the record: its stored deliveries, their corrections, and the lines that were held.

Replay runs no check. So a rebuilt table has the rows that were published, whatever today's rules and references say.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TypeVar

import polars as pl

from kiosko_platform.contracts.column_types import schema_of
from kiosko_platform.contracts.contract import NUMBERS, Contract
from kiosko_platform.errors import UnfitError, UnreadableError
from kiosko_platform.gate.batches import corrected
from kiosko_platform.gate.inputs import Delivery
from kiosko_platform.gate.quarantine import FAILED_CHECKS, REASONS, delivered_numbers, quarantine_schema
from kiosko_platform.ingest.cache import CachedRows, Kind, cached, store_rows
from kiosko_platform.ingest.correcting import corrected_cells, corrections_by_line
from kiosko_platform.ingest.intake.receive import stored_copy
from kiosko_platform.parallel import in_parallel
from kiosko_platform.readers.casting.values import text_of, typed
from kiosko_platform.readers.chunks import FAULT, FILE, LINE, RECORD, Cells, Chunk
from kiosko_platform.readers.registry import open_content
from kiosko_platform.readers.whole_file import as_published
from kiosko_platform.record.contracts import StoredContract, keys_of
from kiosko_platform.record.corrections import corrections
from kiosko_platform.record.days import PartitionVersion, ValidatedFile
from kiosko_platform.record.partition import Partition
from kiosko_platform.storage.parquet import parquet_writer, scan

T = TypeVar("T")
LINE_COUNT = "_lines"
"""How many lines a held record takes. Those that a stray quote swallowed may yet become records of their own."""


def write_held_lines(quarantine: Path, out: Path) -> None:
    """The quarantine without its cells, which is what the record keeps of it."""
    lines = (1 + pl.col(RECORD).str.count_matches("\r\n?|\n").fill_null(0)).alias(LINE_COUNT)
    scan(quarantine).select(FILE, LINE, lines, FAILED_CHECKS, REASONS).sink_parquet(out, statistics=False)


def held_lines(partition: Partition, version: PartitionVersion, check: str | None = None) -> dict[str, pl.Series]:
    """Every line of the quarantined records, or of those that fail this check, by the name that their file had."""
    if not version.held:
        return {}
    lines = pl.int_ranges(LINE, pl.col(LINE) + pl.col(LINE_COUNT))
    fails = pl.col(FAILED_CHECKS).list.contains(check) if check else pl.lit(True)
    held = (
        scan(partition.attachment(version.held))
        .filter(fails)
        .select(FILE, lines)
        .explode(LINE)
        .cast({LINE: pl.UInt32})
        .collect()
    )
    return {str(name): own[LINE] for (name,), own in held.partition_by(FILE, as_dict=True).items()}


def published_marks(partition: Partition, file: ValidatedFile, reading: StoredContract) -> dict[str, str]:
    """The decimal mark that the file's published numbers were read with, by their columns' names in `reading`."""
    then, marks = partition.contract_of(file), {}
    for name, each in then.column_ids.items():
        if each in reading.names and then.contract.by_name[name].type in NUMBERS:
            marks[reading.names[each]] = then.contract.source.mark or ("," if each in file.decimal_commas else ".")
    return {name: mark for name, mark in marks.items() if reading.contract.by_name[name].type in NUMBERS}


def accepted_rows(partition: Partition, version: PartitionVersion) -> CachedRows:
    """The version's rows with today's columns. Raises UnfitError if one doesn't fit today's types."""
    if found := cached(partition, version, "accepted"):
        return found
    files = partition.live([*version.files, *version.kept])
    rows = partial(published_rows, partition, version, files)
    return _written(partition, version, "accepted", schema_of(partition.contract), rows)


def quarantined_rows(partition: Partition, version: PartitionVersion) -> CachedRows:
    if found := cached(partition, version, "quarantine"):
        return found
    rows = partial(_held_rows, partition, version)
    return _written(partition, version, "quarantine", quarantine_schema(partition.contract), rows)


def _written(
    partition: Partition,
    version: PartitionVersion,
    kind: Kind,
    schema: pl.Schema,
    rows: Callable[[], Iterator[pl.DataFrame]],
) -> CachedRows:
    extracting = replace(partition, workspace=partition.workspace.acting_as("extractor"))
    with partition.workspace.disk.lock(partition.dataset), partition.workspace.disk.scratch() as folder:
        with parquet_writer(folder / kind, schema) as write:
            for frame in rows():
                write(frame)
        return store_rows(extracting, version, kind, folder / kind)


def published_rows(
    partition: Partition, version: PartitionVersion, files: Sequence[ValidatedFile]
) -> Iterator[pl.DataFrame]:
    """The published rows of these files of the version, each with its `_line` and the `_file`'s place in the list."""
    held = held_lines(partition, version)
    kept = scan(partition.attachment(version.kept_lines)).collect() if version.kept_lines else None
    for place, file in enumerate(files):
        if kept is not None and file in version.kept:
            wanted = pl.col(LINE).is_in(kept.filter(pl.col(FILE) == version.kept.index(file))[LINE].implode())
        else:
            wanted = ~pl.col(LINE).is_in(held.get(file.name, pl.Series(dtype=pl.UInt32)).implode())
        count = 0
        for rows in _typed_rows(partition, version, file, wanted) if file.accepted else ():
            count += rows.height
            yield rows.with_columns(pl.lit(place, pl.UInt32).alias(FILE))
        erased_since = len(partition.state.erased_lines.get(file.sha256, ())) - file.erased
        if count > file.accepted or (count < file.accepted - erased_since and not version.drops_unfit_rows):
            raise UnfitError(
                f"{file.name} had {file.accepted:,} published rows, and now reads as {count:,}. Nothing changed. "
                "To validate it afresh: kiosko run --rejudge"
            )


def _typed_rows(
    partition: Partition, version: PartitionVersion, file: ValidatedFile, wanted: pl.Expr
) -> Iterator[pl.DataFrame]:
    reading = _reading(partition, version, file, wanted)
    for rows, unfit in _typed_chunks(partition, file, reading, wanted):
        if unfit.any() and not version.drops_unfit_rows:
            raise UnfitError(
                f"{file.name}: the contract's types no longer fit its published rows. Nothing changed. "
                "Undo that edit, or move such rows to quarantine with: kiosko run --rejudge"
            )
        yield rows.filter(~unfit)


def _reading(partition: Partition, version: PartitionVersion, file: ValidatedFile, wanted: pl.Expr) -> StoredContract:
    """The contract to read the file by: the one that it was validated under, with today's types.

    Text may get its type together with new source options, such as a decimal mark. They apply if the file fits them.
    """
    then, now = partition.contract_of(file), partition.contract_with_ids
    retyped = retyped_columns(then, now)
    if not retyped:
        return then
    columns = [
        now.contract.by_name[retyped[column.name]].model_copy(update={"name": column.name, "aliases": column.aliases})
        if column.name in retyped
        else column
        for column in then.contract.columns
    ]
    candidates = [
        StoredContract(
            keys=keys_of(then.contract)
            | {"schema": [keys_of(column) for column in columns], "source": keys_of(source)},
            column_ids=then.column_ids,
        )
        for source in (now.contract.source, then.contract.source)
    ]
    if candidates[0] != candidates[1] and any(then.contract.by_name[name].is_text for name in retyped):
        try:
            chunks = _typed_chunks(partition, file, candidates[0], wanted)
            if version.drops_unfit_rows or not any(unfit.any() for _, unfit in chunks):
                return candidates[0]
        except UnfitError:
            pass
    return candidates[1]


def retyped_columns(then: StoredContract, now: StoredContract) -> dict[str, str]:
    """The present name of each column whose type has changed, by the name that it had."""
    pairs = {name: now.names[each] for name, each in then.column_ids.items() if each in now.names}
    old, new = then.contract.by_name, now.contract.by_name
    return {a: b for a, b in pairs.items() if (old[a].type, old[a].scale) != (new[b].type, new[b].scale)}


def _typed_chunks(
    partition: Partition, file: ValidatedFile, reading: StoredContract, wanted: pl.Expr
) -> Iterator[tuple[pl.DataFrame, pl.Series]]:
    """Each chunk's wanted rows with today's columns, and which of them have a value that can't be read."""
    contract, now = reading.contract, partition.contract_with_ids
    shared = [name for name, each in reading.column_ids.items() if each in now.names]
    unreadable = [pl.col(name).is_null() & pl.col(text_of(name)).is_not_null() for name in shared]
    columns = _as_named_now(reading, now, schema_of(now.contract))
    marks = published_marks(partition, file, reading)

    def convert(cells: Cells) -> tuple[pl.DataFrame, pl.Series]:
        cells = cells._replace(text=as_published(cells.text, wanted, contract, marks))
        rows = typed(cells, contract.columns, contract.source).hstack(cells.text[[LINE, FAULT]]).filter(wanted)
        unfit = rows.select(pl.any_horizontal(pl.col(FAULT).is_not_null(), *unreadable)).to_series()
        return rows.select(LINE, *columns), unfit

    return _corrected_chunks(partition, file, reading, convert)


def _held_rows(partition: Partition, version: PartitionVersion) -> Iterator[pl.DataFrame]:
    if not version.held:
        return
    held = scan(partition.attachment(version.held)).collect().partition_by(FILE, as_dict=True)
    for file in partition.live(version.files):
        if (lines := held.get((file.name,))) is not None:
            reading = partition.contract_of(file)
            columns = _as_named_now(reading, partition.contract_with_ids, quarantine_schema(partition.contract))
            for text in _corrected_chunks(partition, file, reading, lambda cells: cells.text):
                text = text.with_columns(delivered_numbers(reading.contract))
                cells = text.select(pl.col(LINE).cast(pl.Int64), RECORD, *columns)
                yield cells.join(lines, on=LINE, maintain_order="left")


def _as_named_now(then: StoredContract, now: StoredContract, schema: pl.Schema) -> list[pl.Expr]:
    """A column that wasn't in the contract then has passed no check, so it is missing."""
    return [
        (pl.col(then.names[each]) if each in then.names else pl.lit(None, schema[name])).alias(name)
        for name, each in now.column_ids.items()
    ]


def _corrected_chunks(
    partition: Partition,
    file: ValidatedFile,
    reading: StoredContract,
    convert: Callable[[Cells], T],
) -> Iterator[T]:
    extracting = replace(partition, workspace=partition.workspace.acting_as("extractor"))
    path, contract = stored_copy(extracting, file.file, file.sha256), reading.contract
    applied = [each for each in corrections(partition) if file.corrected_until and each.time <= file.corrected_until]

    def read(delivery: Delivery, contract: Contract, chunk: Chunk) -> T:
        return convert(corrected(chunk, delivery, list(contract.by_name))[0])

    try:
        by_line = corrections_by_line(applied, reading, file.file, file.sha256, path)
        delivery = Delivery(file.name, path, file.arrival, corrections=corrected_cells(by_line, reading, path))
        with ExitStack() as opened:
            yield from in_parallel(partial(read, delivery, contract), open_content(path, contract, opened).chunks)
    except UnreadableError as error:
        advice = "To read it by today's contract: kiosko run --rejudge"
        raise UnfitError(f"{file.name} was published, and now {error} Nothing changed. {advice}") from None
