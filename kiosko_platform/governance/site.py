"""The catalog page."""

from html import escape
from pathlib import Path

import polars as pl

from kiosko_platform.governance.catalog import Listing, catalog_entries
from kiosko_platform.warehouse.store import Store


def write_site(store: Store, listing: Listing, controls: pl.DataFrame) -> Path:
    items = "".join(f"<li>{escape(entry['table'])}</li>" for entry in catalog_entries(store, listing))
    store.disk.write(path := store.target("reports", "site", "index.html"), f"<ul>{items}</ul>".encode())
    return path
