"""Rename a project's assets for a host's code location, and move them from its default IO manager to Kiosko's."""

from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import dagster as dg

from kiosko_platform.defs.naming import PROJECT, Naming

_IO_MANAGER, _LINEAGE = "io_manager", "dagster/column_lineage"


def hosted(assets: Sequence[dg.AssetsDefinition], naming: Naming) -> list[dg.AssetsDefinition]:
    keys = {key: naming.key(key) for asset in assets for key in asset.keys}
    renamed = []
    for asset in assets:
        # Dagster has no public way to change the key or the op of an asset that is already defined.
        attributes: dict[str, Any] = asset.with_attributes(asset_key_replacements=keys).get_attributes_dict()
        if asset.is_executable:
            attributes["node_def"] = _node(asset.node_def, naming.name(asset.node_def.name), naming)
        checks = attributes["check_specs_by_output_name"]
        attributes["check_specs_by_output_name"] = {output: _check(keys, check) for output, check in checks.items()}
        renamed.append(type(asset)(**attributes).map_asset_specs(partial(_spec, keys, naming)))
    return renamed


def _node(node: Any, name: str, naming: Naming, *resources: str) -> dg.OpDefinition | dg.GraphDefinition:
    if isinstance(node, dg.GraphDefinition):
        # A graph's own output always has the default IO manager's key, which a job has only if some op asks for it.
        inner_nodes = [_node(inner, f"{name}_{inner.name}", naming, _IO_MANAGER) for inner in node.node_defs]
        # The inner ops get new names too, and the graph goes on knowing each by its old one.
        wiring = {call.alias or call.name: inputs for call, inputs in node.dependencies.items()}
        dependencies: Any = {
            dg.NodeInvocation(
                f"{name}_{inner.definition.name}", inner.name, inner.tags, inner.hook_defs, inner.retry_policy
            ): wiring.get(inner.name, {})
            for inner in node.nodes_in_topological_order  # A dynamic `map` must come before its `collect`.
        }
        return dg.GraphDefinition(
            name,
            description=node.description,
            node_defs=inner_nodes,
            dependencies=dependencies,
            input_mappings=node.input_mappings,
            output_mappings=node.output_mappings,
            config=node.config_mapping,
            tags=node.tags,
        )
    outs = {
        output: out._replace(io_manager_key=naming.name(_IO_MANAGER)) if out.io_manager_key == _IO_MANAGER else out
        for output, out in node.outs.items()
    }
    return dg.OpDefinition(
        node.compute_fn,
        name,
        ins=node.ins,
        outs=outs,
        description=node.description,
        config_schema=node.config_schema,
        required_resource_keys={
            naming.project_resource if key == PROJECT else key for key in (*node.required_resource_keys, *resources)
        },
        tags=node.tags,
        retry_policy=node.retry_policy,
        pool=node.pool,
    )


def _check(keys: Mapping[dg.AssetKey, dg.AssetKey], check: dg.AssetCheckSpec) -> dg.AssetCheckSpec:
    """Dagster renames the asset that it checks, but not the others that it waits for."""
    deps = [dep._replace(asset_key=keys.get(dep.asset_key, dep.asset_key)) for dep in check.additional_deps]
    return check._replace(additional_deps=deps)


def _spec(keys: Mapping[dg.AssetKey, dg.AssetKey], naming: Naming, spec: dg.AssetSpec) -> dg.AssetSpec:
    lineage = spec.metadata.get(_LINEAGE)
    lineage = lineage.value if isinstance(lineage, dg.MetadataValue) else lineage
    if lineage:
        deps = {
            column: [dg.TableColumnDep(keys.get(dep.asset_key, dep.asset_key), dep.column_name) for dep in sources]
            for column, sources in lineage.deps_by_column.items()
        }
        spec = spec.merge_attributes(metadata={_LINEAGE: dg.TableColumnLineage(deps)})
    return spec.replace_attributes(group_name=naming.name(spec.group_name or "default"))
