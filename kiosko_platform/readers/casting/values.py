"""From text cells to typed values.

Each type has a quick reading for the usual spelling and a thorough one. The thorough one sees only the distinct texts
that the quick one left, so an untidy value costs nothing to its neighbours.
"""

import json
from collections.abc import Sequence

import polars as pl

from kiosko_platform.contracts.column_types import dtype_of
from kiosko_platform.contracts.contract import NUMBERS, TIMES, Column
from kiosko_platform.contracts.sources.source import SourceConfig
from kiosko_platform.readers.casting.numbers import number_advice, quick_numbers, read_numbers
from kiosko_platform.readers.casting.times import quick_times, read_times, time_advice
from kiosko_platform.readers.chunks import Cells

_TRUTHS = dict.fromkeys(("true", "t", "yes", "y", "1", "1.0"), True)
_TRUTHS |= dict.fromkeys(("false", "f", "no", "n", "0", "0.0"), False)
_FULL_WIDTH = {chr(ord(char) + 0xFEE0): char for char in "0123456789+-.,:/"}
_STANDS_FOR_MISSING = r"(?i)^(?:#?n/?a|n\.a\.|null|none|nil|\\N|-+|\?)$"


def text_of(name: str) -> str:
    """The name under which `typed` keeps a column's trimmed text, which is null where the value is missing."""
    return f"__text:{name}"


def typed(cells: Cells, columns: Sequence[Column], source: SourceConfig) -> pl.DataFrame:
    """Each column's values, null where missing or unreadable, and beside them their text.

    A value depends on its own text alone. What the rest of its file says is in that text: see `whole_file`.
    """
    text = cells.text[[column.name for column in columns]]
    if not cells.bare:
        text = text.select(pl.all().str.strip_chars())
        text = _composed(text.select(pl.when(pl.all().str.len_bytes() > 0).then(pl.all()).name.keep()))
    if source.null_values:
        text = text.select(pl.when(~pl.all().is_in(source.null_values)).then(pl.all()).name.keep())
    others = [column for column in columns if column.type != "string"]
    readings = [_quick(text[column.name], column, source).alias(column.name) for column in others]
    # Only a lazy query evaluates once what an expression uses twice.
    quick = text.lazy().with_columns(readings).collect(engine="in-memory") if others else text
    unusual = {c.name: _left_unread(quick[c.name], text[c.name]) for c in others if c.type != "boolean"}
    values = pl.DataFrame(_completed(quick[c.name], text[c.name], unusual.get(c.name), c, source) for c in columns)
    return values.hstack([text[column.name].alias(text_of(column.name)) for column in columns])


def read_values(text: pl.Series, column: Column, timezone: str = "UTC") -> pl.Series:
    """Values from elsewhere than a delivery, such as a reference table's, read as the column's type."""
    if text.dtype == dtype_of(column) and not column.is_text:
        return text.alias(column.name)
    cells = Cells(text.cast(pl.String).to_frame(column.name))
    return typed(cells, [column], SourceConfig(timezone=timezone, decimal_mark="."))[column.name]


def type_reason(column: Column, source: SourceConfig) -> pl.Expr:
    text = pl.col(text_of(column.name))
    kind = f"a decimal with at most {column.scale} places" if column.type == "decimal" else f"a {column.type}"
    plain = pl.lit(f"is not {kind}".replace("a integer", "an integer").replace("a json", "valid JSON"))
    if column.type == "decimal":
        has_more_places = text.str.contains(rf"^[-+]?[0-9]*[.,][0-9]{{{column.scale + 1},}}$")
        plain += pl.when(has_more_places).then(pl.lit(": to allow more, raise its scale")).otherwise(pl.lit(""))
    if column.type in NUMBERS:
        plain = pl.coalesce(number_advice(text, column, source), plain)
    elif column.type in TIMES:
        plain = pl.coalesce(time_advice(text, column, source), plain)
    missing = pl.lit("is required, but has a placeholder such as N/A")
    if column.nullable:
        missing = pl.lit("has a word for missing: list it under source.null_values")
    return pl.lit(f"{column.name} ") + pl.when(text.str.contains(_STANDS_FOR_MISSING)).then(missing).otherwise(plain)


def _composed(text: pl.DataFrame) -> pl.DataFrame:
    """Unicode form NFC. That is slow, so it is spent only on the cells that it could change."""
    sizes = text.select((pl.all().str.len_bytes() != pl.all().str.len_chars()).any()).row(0)
    for name in (name for name, wide in zip(text.columns, sizes, strict=True) if wide):
        if len(at := text[name].str.contains(r"[^\x00-\u02ff]").arg_true()):
            cells = text[name].gather(at).str.normalize("NFC")
            text = text.with_columns(text[name].clone().scatter(at, cells))
    return text


def _quick(text: pl.Series, column: Column, source: SourceConfig) -> pl.Expr:
    cell = pl.col(column.name)
    samples = sorted(filter(None, text.head(16).to_list()), key=len) or text.drop_nulls().head(1).to_list()
    if column.type in NUMBERS:
        return quick_numbers(cell, column, source.mark, samples)
    if column.type in TIMES:
        return quick_times(text, samples, column, source)
    if column.type == "boolean":
        return cell.str.to_lowercase().replace_strict(_TRUTHS, default=None, return_dtype=pl.Boolean)
    return pl.when(cell.str.json_path_match("$").is_not_null()).then(cell)


def _left_unread(values: pl.Series, text: pl.Series) -> pl.Series:
    """The distinct texts that the quick reading made nothing of."""
    return (
        text.clear()
        if values.null_count() == text.null_count()
        else text.filter(values.is_null()).drop_nulls().unique()
    )


def _completed(
    values: pl.Series, text: pl.Series, unusual: pl.Series | None, column: Column, source: SourceConfig
) -> pl.Series:
    if unusual is None or unusual.is_empty():
        return values
    # East Asian keyboards type digits and signs at full width.
    narrow = unusual.str.replace_many(_FULL_WIDTH)
    if column.type in NUMBERS:
        read = read_numbers(narrow, column, source)
    elif column.type in TIMES:
        read = read_times(narrow, column, source)
    else:
        read = pl.Series([cell if _is_json(cell) else None for cell in unusual], dtype=pl.String)
    if read.null_count() < len(read):
        values = values.fill_null(text.replace_strict(unusual, read, default=None, return_dtype=values.dtype))
    return values.alias(column.name)


def _is_json(text: str) -> bool:
    try:
        json.loads(text, parse_constant=int)  # NaN and Infinity are no JSON, and `int` refuses them.
    except (ValueError, RecursionError):
        return False
    return True
