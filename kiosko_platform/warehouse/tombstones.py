"""People who were forgotten, remembered only by a keyed hash, and finding their records by it."""

import secrets
from collections.abc import Sequence
from datetime import datetime
from pathlib import Path

import polars as pl
import polars_hash

from kiosko_platform.contracts.contract import Contract
from kiosko_platform.errors import KioskoError
from kiosko_platform.gate.formats.chunks import LINE, RECORD, Cells
from kiosko_platform.gate.formats.opening import read_text
from kiosko_platform.gate.values import typed
from kiosko_platform.gate.verdict import Fact
from kiosko_platform.warehouse.store import Store


class Tombstone(Fact):
    column: str
    token: str
    who: str
    time: datetime
    reason: str


def tombstones(store: Store, dataset: str) -> list[Tombstone]:
    return store.load(list[Tombstone], "records", "tombstones", f"{dataset}.json") or []


def erasure_key(store: Store, create: bool = False) -> str:
    path = store.path("erasure_key")
    if not path.exists():
        if any(store.path("records", "tombstones").glob("*.json")):
            raise KioskoError(
                "data/keys/erasure.key is lost, so forgotten people could come back. Restore it from a backup."
            )
        if not create:
            return secrets.token_hex(32)
        store.disk.write(store.target("erasure_key"), secrets.token_hex(32).encode())
    return path.read_text()


def hmac_hex(text: pl.Expr, key: str) -> pl.Expr:
    return polars_hash.CryptographicHashingNameSpace(text).hmac_sha256(key=key)


class Finder:
    """Tells which rows of a dataset hold a forgotten value."""

    def __init__(self, contract: Contract, key: str, stones: Sequence[Tombstone]) -> None:
        self.contract, self.key = contract, key
        self.tokens: dict[str, list[str]] = {}
        for stone in stones:
            if name := contract.by_header.get(stone.column):
                self.tokens.setdefault(name, []).append(stone.token)

    def token(self, value: pl.Expr) -> pl.Expr:
        text = value.cast(pl.String)
        folded = pl.when(text.str.contains("@", literal=True)).then(text.str.to_lowercase()).otherwise(text)
        return hmac_hex(folded, self.key)

    def in_values(self) -> pl.Expr:
        found = [self.token(pl.col(name)).is_in(tokens).fill_null(False) for name, tokens in self.tokens.items()]
        return pl.any_horizontal(False, *found)

    def in_text(self, text: pl.DataFrame) -> pl.Series:
        columns = [self.contract.by_name[name] for name in self.tokens if name in text.columns]
        if len(columns) < len(self.tokens) or not columns:
            return pl.repeat(False, text.height, eager=True)
        return typed(Cells(text), columns, self.contract.source).with_columns(__found=self.in_values())["__found"]

    def in_malformed(self, rows: pl.DataFrame) -> pl.DataFrame:
        """The `_line` of each malformed record, and the `at` of each of its lines, that has the value in any field."""
        lines = rows.select(LINE, __text=pl.col(RECORD).str.replace_all("\r\n?", "\n").str.split("\n")).drop_nulls()
        lines = lines.explode("__text").with_columns(__at=pl.col(LINE) + pl.int_range(pl.len()).over(LINE))
        fields = lines.with_columns(pl.col("__text").str.extract_all(r'[^,;\t|"{}]+')).explode("__text")
        fields = fields.with_columns(pl.col("__text").str.strip_chars(" :").alias(name) for name in self.tokens)
        return fields.filter(self.in_text(fields)).select(LINE, at="__at").unique()

    def spans_in(self, path: Path, also: Sequence[int] = ()) -> list[tuple[int, int | None]]:
        """The first line of each record to remove from a file, and the line after its last, or None at the end."""
        spans: list[tuple[int, int | None]] = []
        for text in read_text(path, self.contract):
            if text.height and spans and spans[-1][1] is None:
                spans[-1] = spans[-1][0], text[LINE][0]
            # Of a record that swallowed others, only the person's own lines go.
            spans += [(at, at + 1) for at in self.in_malformed(text)["at"].sort()]
            own = text.with_columns(__end=pl.col(LINE).shift(-1)).filter(
                (self.in_text(text) & text[RECORD].is_null()) | text[LINE].is_in(also)
            )
            spans += own.select(LINE, "__end").rows()
        return spans
