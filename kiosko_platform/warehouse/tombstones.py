"""People who were forgotten, remembered only by a keyed hash."""

import secrets
from datetime import datetime

import polars as pl
import polars_hash

from kiosko_platform.errors import KioskoError
from kiosko_platform.gate.fact import Fact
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
