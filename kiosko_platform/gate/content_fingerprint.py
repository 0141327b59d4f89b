"""Recognising a file that was only saved again: packed, in another format, or with other line ends.

Where the contract has a key, uniqueness stops such a file's rows. Without one, nothing else would.
"""

from collections.abc import Generator, Hashable, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from typing import TypeVar

import polars as pl

from kiosko_platform.contracts.column_types import schema_of
from kiosko_platform.contracts.contract import Column, Contract
from kiosko_platform.errors import UnreadableError
from kiosko_platform.readers.casting.values import text_of, typed
from kiosko_platform.readers.chunks import FAULT
from kiosko_platform.readers.registry import Content, open_content

Name = TypeVar("Name", bound=Hashable)


def outline(content: Content, contract: Contract) -> str | None:
    """What files with the same records share, and few others: one column's count, and the first event time."""
    column = contract.by_name.get(contract.event_column or "", contract.columns[0])
    with suppress(UnreadableError):
        parts = [(rows[column.name].count(), rows[column.name].min()) for rows in _rows(content, contract, [column])]
        first = min((str(least) for count, least in parts if count and contract.event_column), default="")
        return f"{sum(count for count, _ in parts)} {first}"
    return None


def originals(files: Mapping[Name, tuple[Content, str | None]], contract: Contract) -> dict[Name, Name]:
    """For each file that has just the records of an earlier one, that one. Each is given with its outline."""
    alike: dict[str | None, list[Name]] = {}
    for name, (_, shape) in files.items():
        alike.setdefault(shape, []).append(name)
    found, first = {}, dict[tuple[int, int], Name]()
    for name in (name for shape, names in alike.items() if shape and len(names) > 1 for name in names):
        with suppress(UnreadableError):
            count, _ = records = _records(files[name][0], contract)
            if count and first.setdefault(records, name) != name:
                found[name] = first[records]
    return found


def have_same_records(one: Content, other: Content, contract: Contract) -> bool:
    return bool(originals({n: (each, outline(each, contract)) for n, each in enumerate((one, other))}, contract))


def first_versions(content: Content, contract: Contract) -> pl.LazyFrame:
    """The keys and sequences of a merged file's first records, of which a day with its copy must have some."""
    columns = [contract.by_name[name] for name in contract.version_key]
    with closing(_rows(content, contract, columns)) as parts:
        return next(parts, schema_of(contract).to_frame()).select(contract.version_key).head(20).lazy()


def have_other_keys(one: Content, other: Content, contract: Contract) -> bool:
    """Whether both files can be read and have keys, and none is in both."""
    key = contract.keys[0]

    def keys_of(content: Content) -> set[int]:
        parts = _rows(content, contract, [contract.by_name[name] for name in key])
        return {each for rows in parts for each in rows.select(key).drop_nulls().hash_rows()}

    with suppress(UnreadableError):
        own, others = keys_of(one), keys_of(other)
        return bool(own and others) and own.isdisjoint(others)
    return False


def mostly_overlap(one: Content, other: Content, contract: Contract) -> bool:
    """Whether half of the smaller file's keys, or without a key its records, are in both."""
    names = contract.version_key or (contract.keys[0] if contract.keys else tuple(contract.by_name))

    def hashes(content: Content) -> pl.Series:
        columns = [contract.by_name[name] for name in names]
        parts = (rows.select(names).hash_rows() for rows in _rows(content, contract, columns))
        return pl.concat([pl.Series(dtype=pl.UInt64), *parts]).unique()

    with suppress(UnreadableError):
        own, others = hashes(one), hashes(other)
        return 2 * own.is_in(others.implode()).sum() >= max(min(len(own), len(others)), 1)
    return False


def _records(content: Content, contract: Contract) -> tuple[int, int]:
    """The count and a hash of the well-formed records, whatever their order and spelling."""
    unread = [pl.when(pl.col(name).is_null()).then(text_of(name)) for name in contract.by_name]
    parts = [rows.select(*contract.by_name, *unread).hash_rows() for rows in _rows(content, contract, contract.columns)]
    return sum(map(len, parts)), sum(int(part.sum()) for part in parts) % 2**64


def _rows(content: Content, contract: Contract, columns: Sequence[Column]) -> Generator[pl.DataFrame, None, None]:
    with ExitStack() as files:
        for chunk in open_content(content, contract, files).chunks:
            cells = chunk([column.name for column in columns])
            yield typed(cells, columns, contract.source).filter(cells.text[FAULT].is_null())
