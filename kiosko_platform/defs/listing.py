"""Reading tables and their lineage back from asset specs, Kiosko's own and those that users add in Python."""

from collections.abc import Iterable
from typing import Any, cast

import dagster as dg

from kiosko_platform.contracts.extensions import extensions
from kiosko_platform.contracts.sql_lineage import Ref
from kiosko_platform.defs.specs import KIND, OWNER, table_specs
from kiosko_platform.governance.catalog import Kind, Listed, ListedColumn, Listing
from kiosko_platform.governance.views import plan_views
from kiosko_platform.warehouse.store import Store


def extension_assets(store: Store) -> list[dg.AssetsDefinition]:
    module = extensions(store.project.root)
    found = vars(module).values() if module else ()
    return list({id(each): each for each in found if isinstance(each, dg.AssetsDefinition)}.values())


def listing(store: Store, loaded: Iterable[dg.AssetSpec] = ()) -> Listing:
    """Kiosko's specs are made afresh, as protection may have risen since Dagster loaded its own."""
    others = [*loaded, *(spec for asset in extension_assets(store) for spec in asset.specs)]
    specs = [*table_specs(store).values(), *(spec for spec in others if KIND not in spec.tags)]
    return {table.name: table for spec in specs if (table := _listed(store, spec))}


def _value(spec: dg.AssetSpec, key: str) -> Any:
    value = spec.metadata.get(key)
    return value.value if isinstance(value, dg.MetadataValue) else value


def _listed(store: Store, spec: dg.AssetSpec) -> Listed | None:
    name, kind = spec.key.to_user_string(), cast(Kind, spec.tags.get(KIND, "python"))
    schema, lineage = _value(spec, "dagster/column_schema"), _value(spec, "dagster/column_lineage")
    if schema is None and lineage is None:
        return None
    deps = lineage.deps_by_column if lineage else {}
    table, view = store.project.tables.get(name), plan_views(store).get(name) if kind == "view" else None
    columns = {}
    for column in schema.columns if schema else map(dg.TableColumn, deps):
        own = table.columns[column.name] if table else None
        transformation = own.transformation if own else "as delivered" if kind in ("raw", "quarantine") else None
        if view:
            masks = view.columns[column.name].masks
            transformation = f"masked: {', '.join(map(str, masks))}" if masks else "copied"
        columns[column.name] = ListedColumn(
            column.name,
            column.type,
            own.description if own else column.description,
            tuple(sorted(Ref(dep.asset_key.to_user_string(), dep.column_name) for dep in deps.get(column.name, ()))),
            transformation,
            column.tags.get("classification"),
            column.tags.get("pii", "false").lower() != "false",
        )
    filters = sorted(table.trace.filters) if table and table.trace else []
    filters += [Ref(view.table.name, column) for column in view.rows] if view else []
    owner = _value(spec, OWNER) or next(iter(spec.owners), None)
    return Listed(name, kind, owner, table.declared.description if table else spec.description, columns, tuple(filters))
