"""After a deletion: making everything that was derived from a dataset forget too."""

import shutil

from kiosko_platform.contracts.tables import quarantine_name
from kiosko_platform.errors import KioskoError
from kiosko_platform.governance.python_tables import drop_python_parts
from kiosko_platform.governance.serving import is_current, serve_all
from kiosko_platform.governance.views import View, plan_views
from kiosko_platform.warehouse.duckdb_views import refresh_warehouse_database
from kiosko_platform.warehouse.models import build, stale_days
from kiosko_platform.warehouse.store import Store
from kiosko_platform.warehouse.tables import drop, stamps


def views_of(store: Store, dataset: str) -> list[View]:
    names = {dataset, *(table.name for table in store.project.derived_from(dataset))}
    return [view for view in plan_views(store).values() if view.table.name in names]


def rederive(store: Store, dataset: str) -> list[str]:
    """Rebuild the models and the role views. Python assets can't be run here: returns their parts that are deleted."""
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
    serve_all(publisher, names)
    refresh_warehouse_database(publisher)
    views = [view.name for view in views_of(store, dataset)]
    return drop_python_parts(transformer, [*names, quarantine_name(dataset), *views])


def drop_abandoned_models(store: Store) -> None:
    """A model that was removed from the project would keep its data out of every deletion's reach."""
    for folder in store.path("tables").glob("*/"):
        stored = {} if folder.name in store.project.tables else stamps(store, folder.name)
        if stored and not any(stamp.contract_version for stamp in stored.values()):
            with store.disk.lock(folder.name):
                drop(store, folder.name, list(stored))
                shutil.rmtree(store.target("tables", folder.name))


def lagging(store: Store, dataset: str) -> list[str]:
    """The models and role views that are not made from what the dataset now holds."""
    models = [table.name for table in store.project.derived_from(dataset) if stale_days(store, table)]
    return models + [view.name for view in views_of(store, dataset) if not is_current(store, view)]
