"""JSON Lines: one object to a line. Numbers keep their digits, as they never pass through a float."""

import json
from collections.abc import Iterator
from functools import partial
from typing import Any

import polars as pl

from kiosko_platform.contracts.contract import Contract
from kiosko_platform.errors import UnreadableError
from kiosko_platform.gate.formats.chunks import Chunk, Reading, cells_of, text_schema
from kiosko_platform.gate.formats.header import accept_header, match_header
from kiosko_platform.gate.formats.text import TextFile


class _Number(str):
    """A JSON number, as it was written."""


class JsonObject(list[tuple[str, Any]]):
    """A JSON object, with any repeated keys."""


decode = json.JSONDecoder(
    parse_float=_Number, parse_int=_Number, parse_constant=_Number, object_pairs_hook=JsonObject
).decode


def encode(value: Any) -> str:
    if isinstance(value, JsonObject):
        return "{" + ",".join(f"{encode(key)}:{encode(inner)}" for key, inner in value) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(encode, value)) + "]"
    return value if isinstance(value, _Number) else json.dumps(value, ensure_ascii=False)


def read_json_lines(file: TextFile, contract: Contract) -> Reading:
    reading = Reading(iter(()), [], [])
    reading.chunks = _Reader(contract, reading).chunks(file)
    return reading


class _Reader:
    """The header is every key that any record has, so it is whole only when the last chunk has been read."""

    def __init__(self, contract: Contract, reading: Reading) -> None:
        self.contract, self.reading = contract, reading
        self.names = list(contract.by_name)
        self.shapes: dict[tuple[str, ...], list[int] | None] = {}
        self.keys: dict[str, None] = {}

    def chunks(self, file: TextFile) -> Iterator[Chunk]:
        offset, line, header = file.start, 1, match_header([], self.contract)
        while offset < file.size:
            block = file.lines_at(offset, line)
            lines = block.splitlines()
            rows = [row for n, text in enumerate(lines, line) if (row := self.row(text.decode(), n))]
            cells = pl.DataFrame(rows, schema=text_schema(self.names), orient="row")
            yield partial(cells_of, cells, header=header)
            offset, line = offset + len(block), line + len(lines)
        if not self.keys:
            raise UnreadableError("is empty, or has no line that is a JSON object. Write one object to a line.")
        header = match_header(list(self.keys), self.contract)
        # Writers leave out null values, so a key that no record has is a missing column only if it can't be null.
        needed = [name for name in header.missing if not self.contract.by_name[name].nullable]
        if needed or not header.matches:
            accept_header([header], self.contract)
        self.reading.header, self.reading.unknown = header.cells, header.unknown

    def row(self, text: str, line: int) -> list[Any] | None:
        fault = "the record is not a JSON object"
        try:
            pairs = decode(text)
            if isinstance(pairs, JsonObject):
                if all(value is None or value == "" for _, value in pairs):
                    self.places(tuple(key for key, _ in pairs))
                    return None
                if (places := self.places(tuple(key for key, _ in pairs))) is not None:
                    cells = [
                        self.cell(pairs[n][1], name) if n >= 0 else None
                        for name, n in zip(self.names, places, strict=True)
                    ]
                    return [*cells, line, None, None]
                fault = "the record gives a column twice"
        except (ValueError, RecursionError):
            pass
        return [*[None] * len(self.names), line, fault, text] if text.strip() else None

    def places(self, keys: tuple[str, ...]) -> list[int] | None:
        """Where each of the contract's columns is among these keys, or None if one is there twice."""
        if keys not in self.shapes:
            self.keys |= dict.fromkeys(key.encode().decode() for key in keys)
            match_header(list(self.keys), self.contract)
            found = match_header(keys, self.contract).names
            twice = any(name and found.count(name) > 1 for name in found)
            self.shapes[keys] = None if twice else [found.index(name) if name in found else -1 for name in self.names]
        return self.shapes[keys]

    def cell(self, value: Any, name: str) -> str | None:
        if isinstance(value, _Number):
            comma = self.contract.source.decimal_mark == "," and not self.contract.by_name[name].is_text
            return value.replace(".", ",") if comma else str(value)
        text = value if value is None or isinstance(value, str) else encode(value)
        _ = text is None or text.isascii() or text.encode()  # Half of a surrogate pair is no text.
        return text
