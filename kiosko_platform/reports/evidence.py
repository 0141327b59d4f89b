"""The evidence bundle: what an independent reviewer needs, with no delivered value in it."""

import json
import shutil
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import Any

import polars as pl

from kiosko_platform.reports.catalog import Listing
from kiosko_platform.reports.check_results import result_history
from kiosko_platform.reports.controls import CONTROLS
from kiosko_platform.reports.lineage import direct_sources
from kiosko_platform.reports.spreadsheet import inert
from kiosko_platform.storage.audit import AuditLog
from kiosko_platform.storage.workspace import Workspace
from kiosko_platform.stored_model import StoredModel

CHART = "control-status.png"


class Counts(StoredModel):
    total: int
    passed: int
    excepted: int
    failed: int
    pass_rate: float | None


class ControlCounts(Counts):
    statement: str


class LogCheck(StoredModel):
    verified_entries: int
    problem: str | None


class Summary(Counts):
    """`governance-summary.json`."""

    as_of: str
    project_version: str
    by_control: dict[str, ControlCounts]
    by_domain: dict[str, Counts]
    exceptions: list[dict[str, Any]]
    audit_log: LogCheck


def _counts(results: pl.DataFrame) -> dict[str, Any]:
    passed, excepted, failed = (results.filter(status=status).height for status in ("PASS", "EXCEPTED", "FAIL"))
    rate = round(passed / results.height, 4) if results.height else None
    return {"total": results.height, "passed": passed, "excepted": excepted, "failed": failed, "pass_rate": rate}


def _has_chart(bundle: Path, summary: Summary) -> bool:
    """Whether the last bundle's chart shows the same counts."""
    with suppress(OSError, ValueError):
        earlier = Summary.model_validate_json((bundle / "governance-summary.json").read_bytes())
        return earlier.by_domain == summary.by_domain and (bundle / CHART).is_file()
    return False


def write_bundle(workspace: Workspace, listing: Listing, results: pl.DataFrame, as_of: datetime, out: Path) -> Summary:
    """Write the bundle, and return its summary."""
    log = AuditLog(workspace.disk)
    with workspace.disk.lock("kiosko.evidence"), workspace.disk.scratch() as folder:
        with workspace.disk.lock("kiosko.audit"):
            entries, problem = log.problem()
            (folder / "audit-events.jsonl").write_bytes(log.path.read_bytes() if log.path.exists() else b"")
        summary = Summary(
            as_of=as_of.isoformat(),
            project_version=workspace.project.version,
            **_counts(results),
            by_control={
                name: ControlCounts(statement=control.statement, **_counts(results.filter(control=name)))
                for name, control in CONTROLS.items()
            },
            by_domain={name: Counts(**_counts(results.filter(domain=name))) for name in sorted(set(results["domain"]))},
            exceptions=[exception.model_dump(mode="json") for exception in workspace.project.policy.exceptions],
            audit_log=LogCheck(verified_entries=entries, problem=problem),
        )
        for name, rows in (("control-results.csv", results), ("check-results.csv", result_history(workspace))):
            rows.select(inert(pl.col(column)).alias(column) for column in rows.columns).write_csv(folder / name)
        for name, content in (
            ("column-lineage.json", direct_sources(listing)),
            ("governance-summary.json", summary.model_dump()),
        ):
            (folder / name).write_text(json.dumps(content, indent=2) + "\n", encoding="utf-8")
        if not _has_chart(out, summary):
            from kiosko_platform.reports.charts import status_chart  # Pillow is slow to import, and so is drawing.

            (folder / CHART).write_bytes(status_chart(results))
        for path in sorted(folder.iterdir()):
            if out.is_relative_to(workspace.disk.data):
                workspace.disk.place(path, out / path.name)
            else:
                out.mkdir(parents=True, exist_ok=True)
                shutil.copyfile(path, out / path.name)
    return summary
