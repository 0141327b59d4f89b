"""Parquet files and Polars frames. Typed values become text, so that they face the same rules as a CSV file's."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import polars as pl

from kiosko_platform.contracts.contract import Contract
from kiosko_platform.errors import UnreadableError
from kiosko_platform.readers.chunks import (
    LINE,
    Cells,
    Chunk,
    Reading,
    cells_of,
    is_day_before_month,
    number_text,
    shaped,
)
from kiosko_platform.readers.header import Header, accept_header, match_header

_CELLS_IN_A_CHUNK = 1_500_000


@contextmanager
def whole_parquet_required() -> Iterator[None]:
    try:
        yield
    except (pl.exceptions.PolarsError, pl.exceptions.PanicException):
        raise UnreadableError("is not a whole Parquet file. Have it sent again.") from None


def read_parquet(path: Path, contract: Contract, files: ExitStack) -> Reading:
    from kiosko_platform.readers.parquet_file import ParquetFile  # pyarrow is slow to import.

    file = ParquetFile(path, files)
    header = accept_header([match_header(file.names, contract)], contract)
    with whole_parquet_required():
        return _reading(file.rows([n for n, name in enumerate(header.names) if name]), header, contract, stored=True)


def read_frame(frame: pl.LazyFrame, contract: Contract) -> Reading:
    header = accept_header([match_header(frame.collect_schema().names(), contract)], contract)
    return _reading(frame, header, contract, stored=False)


def _reading(frame: pl.LazyFrame, header: Header, contract: Contract, stored: bool) -> Reading:
    """Rows count from line 1. An empty row of a `stored` file is no record, as in any other format."""
    schema = frame.collect_schema()
    text = {
        label: _cell(pl.nth(n), dtype, contract, label).alias(label)
        for n, (label, dtype) in enumerate(zip(header.labels, schema.dtypes(), strict=True))
    }
    height, step = frame.select(pl.len()).collect().item(), _CELLS_IN_A_CHUNK // len(schema)
    binary = [cell for cell, dtype in zip(text.values(), schema.dtypes(), strict=True) if dtype == pl.Binary]

    def chunks() -> Iterator[Chunk]:
        for start in range(0, height, step):
            if stored:  # Damage must show before any row is judged.
                _collected(frame.slice(start, step).with_columns(binary))
            yield partial(_read, frame.slice(start, step), start + 1, text, header if stored else None)

    return Reading(chunks(), header.cells, header.unknown)


def _collected(rows: pl.LazyFrame) -> pl.DataFrame:
    with whole_parquet_required():
        return rows.collect()


def _read(
    rows: pl.LazyFrame, line: int, text: dict[str, pl.Expr], header: Header | None, names: Sequence[str]
) -> Cells:
    whole = header and set(names) >= set(header.names) - {None}
    wanted = [cell for label, cell in text.items() if whole or label in names]
    cells = _collected(rows.select(*wanted, (pl.int_range(pl.len(), dtype=pl.UInt32) + line).alias(LINE)))
    return cells_of(cells, names, header) if header else Cells(shaped(cells, names))


def _cell(value: pl.Expr, dtype: pl.DataType, contract: Contract, name: str) -> pl.Expr:
    column = contract.by_name.get(name)
    if not column:  # Of an unknown column it only matters whether it makes a record non-empty.
        return value if dtype == pl.String else pl.when(value.is_not_null()).then(pl.lit("?"))
    text = as_text(value, dtype, month="%b" if is_day_before_month(column) else "%m")
    return number_text(text, contract, name) if dtype.is_float() or dtype.is_decimal() else text


def _with_text_keys(dtype: Any) -> Any:
    """JSON has no other keys. A map that has, as DuckDB's `histogram` of numbers does, becomes a list of entries."""
    if isinstance(dtype, pl.Map):
        value = _with_text_keys(dtype.value)
        return (
            pl.Map(pl.String, value)
            if dtype.key == pl.String
            else pl.List(pl.Struct({"key": dtype.key, "value": value}))
        )
    if isinstance(dtype, pl.Struct):
        return pl.Struct({field.name: _with_text_keys(field.dtype) for field in dtype.fields})
    return pl.List(_with_text_keys(dtype.inner)) if isinstance(dtype, pl.List) else dtype


def as_text(value: pl.Expr, dtype: pl.DataType, month: str = "%m") -> pl.Expr:
    if dtype.is_nested():
        value = value.cast(_with_text_keys(dtype))
        encoded = pl.struct(value.alias("v")).struct.json_encode().str.strip_prefix('{"v":').str.strip_suffix("}")
        return pl.when(value.is_not_null()).then(encoded)
    if isinstance(dtype, pl.Datetime | pl.Date):
        zoned = isinstance(dtype, pl.Datetime) and dtype.time_zone
        layout = f"%Y-{month}-%d" + ("T%H:%M:%S%.f" if dtype != pl.Date else "") + ("%:z" if zoned else "")
        # A database's "infinity" is a number that Polars panics on when it prints it.
        ticks = {"ms": 86_400_000, "us": 86_400_000_000}.get(getattr(dtype, "time_unit", ""), 1)
        sane = value.to_physical().abs() < (2**63 - 1 if getattr(dtype, "time_unit", "") == "ns" else 3_000_000 * ticks)
        return pl.when(~sane).then(pl.lit("infinity")).otherwise(pl.when(sane).then(value).dt.to_string(layout))
    if dtype == pl.Time:
        return value.dt.to_string("%H:%M:%S%.f")
    if dtype == pl.Duration:
        return value.dt.to_string("iso")
    return value.cast(pl.String).str.strip_suffix(".0") if dtype.is_float() else value.cast(pl.String)
