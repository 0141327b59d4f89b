"""After a deletion: making everything that was derived from a dataset forget too."""

import shutil
from collections.abc import Iterable
from datetime import date

from kiosko_platform.errors import KioskoError
from kiosko_platform.governance.serving import serve_all
from kiosko_platform.warehouse.duckdb_views import refresh_warehouse_database
from kiosko_platform.warehouse.models import build, stale_days
from kiosko_platform.warehouse.store import Store, part_name
from kiosko_platform.warehouse.tables import drop, stamps

UPSTREAM = "upstream.json"
"""In the folder of a Python asset's table: the assets that it is made from."""


def rederive(store: Store, dataset: str, days: Iterable[date | None] | None = None) -> None:
    """Rebuild the models and the role views, and delete what can't be rebuilt here."""
    transformer, publisher = store.acting_as("transformer"), store.acting_as("publisher")
    drop_abandoned_models(transformer)
    models = store.project.derived_from(dataset)
    for table in models:
        for day in stale_days(transformer, table):
            try:
                build(transformer, table, day)
            except KioskoError:
                with store.disk.lock(table.name):
                    drop(transformer, table.name, [day])
    names = {dataset, *(table.name for table in models)}
    _drop_python_tables(transformer, names | {f"raw_{dataset}", f"{dataset}_quarantine"}, days)
    serve_all(publisher, names)
    refresh_warehouse_database(publisher)


def drop_abandoned_models(store: Store) -> None:
    """A model that was removed from the project would keep its data out of every deletion's reach."""
    for folder in store.path("tables").glob("*/"):
        stored = {} if folder.name in store.project.tables else stamps(store, folder.name)
        if stored and not any(stamp.contract_version for stamp in stored.values()):
            with store.disk.lock(folder.name):
                drop(store, folder.name, list(stored))
                shutil.rmtree(store.target("tables", folder.name))


def _drop_python_tables(store: Store, names: set[str], days: Iterable[date | None] | None) -> None:
    root = store.target("tables")
    parts = None if days is None or None in (days := list(days)) else {"all", *map(part_name, days)}
    for path in root.rglob(UPSTREAM):
        name = path.parent.relative_to(root).as_posix()
        if name not in names and names.intersection(store.load(list[str], "tables", name, UPSTREAM) or ()):
            for file in path.parent.glob("*.parquet"):
                if parts is None or file.stem in parts:
                    file.unlink()
            _drop_python_tables(store, {name}, days)


def derived_is_current(store: Store, dataset: str) -> bool:
    return not any(stale_days(store, table) for table in store.project.derived_from(dataset))
