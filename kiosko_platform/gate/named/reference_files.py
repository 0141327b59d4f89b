"""A table for checks to read, from a file or frame that has no contract, as with `kiosko check --ref`."""

from collections.abc import Iterator

import polars as pl
from sqlglot import exp

from kiosko_platform.contracts.contract import Column, Contract
from kiosko_platform.contracts.declared import header_key
from kiosko_platform.contracts.sql.parsing import parse_query
from kiosko_platform.readers.casting.values import read_values


def names_in_checks(contract: Contract) -> list[str]:
    """Every name in the contract's checks that may be a column's."""
    names = (name for check in contract.checks for name in parse_query(check.sql).find_all(exp.Identifier))
    found = (name.name for name in names if not isinstance(name.parent, exp.Table))
    return list({header_key(name): name for name in found}.values())


def with_types(text: pl.DataFrame, contract: Contract) -> pl.DataFrame:
    """Each column has the first type that reads all its values, starting with that of the contract's own column."""
    return pl.DataFrame([_typed(values, contract) if values.dtype == pl.String else values for values in text])


def _typed(text: pl.Series, contract: Contract) -> pl.Series:
    readings = (read_values(text, column, contract.source.timezone) for column in _likely_columns(text, contract))
    return next((values for values in readings if values.null_count() == text.null_count()), text)


def _likely_columns(text: pl.Series, contract: Contract) -> Iterator[Column]:
    name = text.name
    if own := contract.by_header.get(header_key(name)):
        yield contract.by_name[own].model_copy(update={"name": name})
    if not text.str.contains("^0[0-9]+$").any():  # 007 is a code.
        yield Column(name=name, type="integer")
        yield from (Column(name=name, type="decimal", scale=scale) for scale in (2, 4, 9))
        yield Column(name=name, type="float")
    yield Column(name=name, type="boolean")
    yield Column(name=name, type="date")
    yield Column(name=name, type="timestamp")
