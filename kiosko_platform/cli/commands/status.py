"""`kiosko status`."""

from collections import defaultdict
from itertools import groupby
from pathlib import Path
from typing import TYPE_CHECKING

import click

from kiosko_platform.cli.options import json_option, project_option
from kiosko_platform.cli.printing import print_days, print_json, print_table, say

if TYPE_CHECKING:
    from kiosko_platform.reports.check_results import TableResult
    from kiosko_platform.storage.incidents import Incident

_LINES = 8


@click.command()
@json_option
@project_option
def status(as_json: bool, root: Path) -> None:
    """Show recent days, open incidents and what to do next.

    \b
    Example:
      kiosko status
    """
    from kiosko_platform.operations.status import days_text, project_status
    from kiosko_platform.pipeline.opening import open_workspace

    state = project_status(workspace := open_workspace(root))
    if as_json:
        print_json(state.model_dump(mode="json"))
        return
    if verdicts := [verdict for each in state.datasets for verdict in (*each.earlier[:_LINES], *each.recent)]:
        print_days(workspace, verdicts)
    for each in state.datasets:
        if more := each.earlier[_LINES:]:
            say(f"{each.dataset} has more days with a problem: {days_text(v.day for v in more)}. For all, add --json.")
    _print_named_checks(state.named_checks)
    if state.incidents:
        say("")
        _print_incidents(state.incidents)
    if behind := [(table.table_name, table.reason) for table in state.tables if table.reason and table.built_at]:
        say("")
        print_table(["table", "why"], behind, f"Tables that aren't current: {len(behind)}")
    if state.ignored_files:
        say("")
        files = list(state.ignored_files.items())
        print_table(["file", "why"], files[:_LINES], f"Files that aren't read: {len(files)}")
    if state.next or not state.incidents:
        say("\nNext:" if state.next else "\nNothing needs doing.")
    for step in state.next:
        say(f"  - {step}")


def _print_named_checks(results: list["TableResult"]) -> None:
    """Each on its table's last day. Those that pass share a line."""
    if rows := [(r.table, r.day, r.check, r.status, r.detail) for r in results if r.status != "PASS"]:
        say("")
        print_table(["of", "day", "check", "status", "detail"], rows, "Named checks")
    passing = groupby((result for result in results if result.status == "PASS"), lambda result: result.table)
    if names := [f"{table} ({', '.join(result.check for result in own)})" for table, own in passing]:
        say(f"\nNamed checks that pass: {', '.join(names)}")


def _print_incidents(incidents: list["Incident"]) -> None:
    """Of many, those of one table and kind share a line, so that none is left out."""
    from kiosko_platform.operations.status import days_text

    groups: dict[object, list[Incident]] = defaultdict(list)
    for n, each in enumerate(incidents):
        groups[(each.dataset, each.kind) if each.day and len(incidents) > _LINES else n].append(each)
    rows = []
    for group in groups.values():
        first, summaries = group[0], list(dict.fromkeys(each.summary for each in group))
        causes = list(dict.fromkeys(cause for each in group for cause in each.causes))
        what = "\n".join(["; ".join(_first(summaries, 3)), *_first(causes, _LINES)])
        rows.append((first.dataset, days_text(each.day for each in group), first.kind, what, first.owner))
    print_table(["of", "day", "kind", "what", "owner"], rows, f"Open incidents: {len(incidents)}")


def _first(texts: list[str], most: int) -> list[str]:
    return [*texts[:most], "..."] if len(texts) > most else texts
