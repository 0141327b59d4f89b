"""The first reading of a day's files: whether each can be read, where its chunks are, and its keys."""

from collections import deque
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from itertools import accumulate
from pathlib import Path

import polars as pl

from kiosko_platform.contracts.contract import Contract
from kiosko_platform.errors import UnreadableError
from kiosko_platform.gate.batches import Piece, at_hand, corrected, in_memory, size_in_cells
from kiosko_platform.gate.inputs import Delivery
from kiosko_platform.gate.rules.uniqueness import NO_REPEATS, Keys, keys_in, keys_in_files
from kiosko_platform.parallel import in_parallel
from kiosko_platform.readers.casting.values import typed
from kiosko_platform.readers.chunks import FAULT, LINE, Cells, Chunk, Reading
from kiosko_platform.readers.registry import open_content
from kiosko_platform.readers.small_files import plain_files

_GROUP_BYTES = 4 << 20
KEPT_CELLS = 6_000_000
"""The first chunks are read whole and kept, up to about this size. So most days are parsed only once."""
_NEVER_KEPT_BYTES = 256 << 20
"""Keeping the start of a larger file would save a hundredth of the time, and add 50 MB to the peak of memory."""
_Key = tuple[str, ...]
_Found = list[tuple[Chunk, list[Keys]]]


@dataclass
class Prescan:
    pieces: deque[Piece] = field(default_factory=deque)
    keys: list[tuple[Delivery, list[Keys]]] = field(default_factory=list)
    headers: dict[Delivery, list[str]] = field(default_factory=dict)
    decimal_commas: dict[Delivery, set[str]] = field(default_factory=dict)
    unknown: dict[str, None] = field(default_factory=dict)
    unreadable: dict[str, str] = field(default_factory=dict)
    notes: dict[str, None] = field(default_factory=dict)
    kept_cells: int = 0

    def add(self, delivery: Delivery, reading: Reading, found: _Found) -> None:
        self.pieces += [Piece(delivery, chunk, NO_REPEATS, whole_file=len(found) == 1) for chunk, _ in found]
        self.keys += [(delivery, keys) for _, keys in found]
        self.headers[delivery] = reading.header
        self.decimal_commas[delivery] = reading.decimal_commas
        self.unknown |= dict.fromkeys(reading.unknown)
        self.notes |= dict.fromkeys(reading.notes)


def prescan(deliveries: Sequence[Delivery], contract: Contract, ranged: bool, files: ExitStack) -> Prescan:
    """A file is in it whole or not at all.

    `ranged` also finds the least and the greatest key of each chunk or, where there is no key, event time.
    """

    scanned, keys = Prescan(), _keys_to_read(contract, ranged)

    def look_over(delivery: Delivery) -> tuple[Reading, _Found] | str:
        try:
            reading = open_content(delivery.content, contract, files)
            keys_of = partial(_keys_of, scanned, delivery, contract, keys, ranged)
            return reading, list(in_parallel(keys_of, reading.chunks))
        except UnreadableError as error:
            return f"{delivery.name} {error}"

    for group in _groups(deliveries):
        together = _read_together(scanned, group, contract, keys, ranged)
        by_themselves = in_parallel(look_over, (each for each in group if each not in together))
        for delivery in group:
            if isinstance(found := together.get(delivery) or next(by_themselves), str):
                scanned.unreadable[delivery.name] = found
            else:
                scanned.add(delivery, *found)
    return scanned


def _groups(deliveries: Sequence[Delivery]) -> Iterator[list[Delivery]]:
    """In order. A large file is alone, as it keeps every core busy by itself."""
    group: list[Delivery] = []
    total = 0
    for delivery in deliveries:
        size = _size(delivery)
        if group and total + size > _GROUP_BYTES:
            yield group
            group, total = [], 0
        group.append(delivery)
        total += size
    yield group


def _size(delivery: Delivery) -> int:
    """A frame counts as a file that is large enough to be read alone."""
    path = delivery.content
    return path.stat().st_size if isinstance(path, Path) and path.is_file() else _GROUP_BYTES


def _keys_to_read(contract: Contract, ranged: bool) -> Sequence[_Key]:
    if contract.delivers == "changes":
        return [contract.version_key]
    return contract.keys or ([(contract.event_column,)] if ranged and contract.event_column else [])


def _read_together(
    scanned: Prescan, group: list[Delivery], contract: Contract, keys: Sequence[_Key], ranged: bool
) -> dict[Delivery, tuple[Reading, _Found]]:
    """Those of the files that can be read as one. They stay in memory."""
    by_path = {each.content: each for each in group if isinstance(each.content, Path) and each.corrections is None}
    if len(by_path) < 2 or scanned.kept_cells >= KEPT_CELLS:
        return {}
    found = {}
    for paths, heights, cells, reading in plain_files(list(by_path), contract):
        scanned.kept_cells += size_in_cells(cells, list(contract.by_name))
        values = _typed_keys(cells, contract, keys) if keys else pl.DataFrame()
        by_file = [keys_in_files(values, key, ranged, heights) for key in keys]
        for n, (path, start) in enumerate(zip(paths, accumulate(heights, initial=0), strict=False)):
            chunk = at_hand(cells._replace(text=cells.text.slice(start, heights[n])))
            found[by_path[path]] = reading, [(chunk, [each[n] for each in by_file])]
    return found


def _keys_of(
    scanned: Prescan, delivery: Delivery, contract: Contract, keys: Sequence[_Key], ranged: bool, chunk: Chunk
) -> tuple[Chunk, list[Keys]]:
    if not (names := _names_in(keys)):
        return chunk, []
    read = names if delivery.corrections is None else list(contract.by_name)  # One may fill an empty key.
    if scanned.kept_cells < KEPT_CELLS and _size(delivery) < _NEVER_KEPT_BYTES:
        chunk, size = in_memory(chunk, read := list(contract.by_name))
        scanned.kept_cells += size
    values = _typed_keys(corrected(chunk, delivery, read)[0], contract, keys)
    return chunk, [keys_in(values, key, ranged) for key in keys]


def _names_in(keys: Sequence[_Key]) -> list[str]:
    return list(dict.fromkeys(name for key in keys for name in key))


def _typed_keys(cells: Cells, contract: Contract, keys: Sequence[_Key]) -> pl.DataFrame:
    """Of the well-formed records, with their lines."""
    columns = [contract.by_name[name] for name in _names_in(keys)]
    values = typed(cells, columns, contract.source).hstack([cells.text[LINE]])
    return values.filter(cells.text[FAULT].is_null()) if cells.text[FAULT].count() else values
