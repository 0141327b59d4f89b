"""The asset `kiosko_status`: one place in the UI for all that is wrong or waiting."""

from collections.abc import Sequence
from datetime import date
from typing import Any

import dagster as dg

from kiosko_platform.contracts.declared import digest
from kiosko_platform.contracts.project import STATUS_TABLE
from kiosko_platform.defs.assets import markdown
from kiosko_platform.defs.assets.specs import owners
from kiosko_platform.defs.assets.steps import Context, step_asset
from kiosko_platform.pipeline.ignored_files import unread_files
from kiosko_platform.reports.approvals import waiting_approvals
from kiosko_platform.serving.table_status import table_currency
from kiosko_platform.sources.discovery import scan_landing
from kiosko_platform.storage.incidents import open_incidents
from kiosko_platform.storage.workspace import Workspace

_MOST_ROWS = 100


def status_asset(workspace: Workspace) -> dg.AssetsDefinition:
    spec = dg.AssetSpec(
        STATUS_TABLE,
        description="Open incidents, tables that aren't current, waiting approvals and ignored files. "
        "The alerts sensor keeps it up to date.",
        deps=["control_results"],
        group_name="governance",
        owners=owners(workspace.project.policy.owner),
    )
    return step_asset(spec, "steward", _materialize)


def _materialize(_context: Context, workspace: Workspace, _: date | None) -> list[Any]:
    return [dg.MaterializeResult(metadata=_metadata(workspace))]


def refresh_status(workspace: Workspace, instance: dg.DagsterInstance, key: dg.AssetKey) -> None:
    """Record the status, with no run, if it has changed."""
    metadata, latest = _metadata(workspace), instance.get_latest_materialization_event(key)
    shown = latest.asset_materialization.metadata if latest and latest.asset_materialization else {}
    if "version" not in shown or shown["version"].value != metadata["version"]:
        instance.report_runless_asset_event(dg.AssetMaterialization(key, metadata=metadata))


def _metadata(workspace: Workspace) -> dict[str, Any]:
    incidents = [
        (markdown.Link(each.title, each.link), "; ".join([each.summary, *each.causes]), each.owner or "")
        for each in open_incidents(workspace)
    ]
    currencies = (table_currency(workspace, table) for table in workspace.project.tables.values())
    behind = [(each.table_name, each.reason) for each in currencies if each.reason]
    approvals = [(each.what, each.command) for each in waiting_approvals(workspace)]
    lists = {
        "open incidents": _table(["incident", "what", "owner"], incidents),
        "tables not current": _table(["table", "why"], behind),
        "waiting approvals": _table(["what", "command"], approvals),
        "ignored files": _table(["file", "why"], list(unread_files(workspace, scan_landing(workspace)).items())),
    }
    return lists | {"incident count": len(incidents), "version": digest([each.value for each in lists.values()])}


def _table(headings: list[str], rows: Sequence[Sequence[object]]) -> dg.MetadataValue:
    if not rows:
        return dg.MetadataValue.text("None")
    more = [[f"and {len(rows) - _MOST_ROWS:,} more: see kiosko status"]] if len(rows) > _MOST_ROWS else []
    return markdown.table(headings, [*rows[:_MOST_ROWS], *more])
