"""Results on standard output. Users' text is printed as text, never as markup or terminal codes."""

import json
import re
import sys
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Any

import click

if TYPE_CHECKING:
    from kiosko_platform.gate.verdict import Verdict
    from kiosko_platform.storage.workspace import Workspace

_COLOURS = {"PASS": "green", "FAIL": "bold red", "SKIP": "dim", "WARN": "yellow", "EXCEPTED": "yellow"}


def plain(value: object) -> str:
    text = "" if value is None else re.sub(r"\r\n?", "\n", str(value))
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "\ufffd", text)


def say(text: str, *, err: bool = False) -> None:
    click.echo(plain(text), err=err)


def print_json(value: Any) -> None:
    click.echo(json.dumps(value, indent=2, ensure_ascii=False, default=str))


def print_days(workspace: "Workspace", verdicts: Sequence["Verdict"]) -> None:
    """A line for each verdict: its counts, its seven checks, and how its named checks went."""
    from kiosko_platform.storage.incidents import resolved_days

    resolved = {(name, day) for name in {each.dataset for each in verdicts} for day in resolved_days(workspace, name)}
    counts = [
        "rows",
        "accepted",
        "quarantined",
        *(["discarded"] if any(verdict.discarded for verdict in verdicts) else []),
    ]
    checks = ["complete", "unique", "valid", "consistent", "accurate", "fresh", "volume"]
    named = ["named"] if any(verdict.named_checks for verdict in verdicts) else []
    changes = ["changes"] if any(verdict.changes for verdict in verdicts) else []
    incident = ["incident"] if any((verdict.dataset, verdict.day) in resolved for verdict in verdicts) else []
    rows = [
        [
            verdict.dataset,
            verdict.day,
            *(getattr(verdict, count) for count in counts),
            *(f"{result.status} {result.failed_rows or ''}".strip() for result in verdict.checks),
            *(_named_checks(verdict) for _ in named),
            *([verdict.changes] if changes else []),
            *("resolved" if (verdict.dataset, verdict.day) in resolved else None for _ in incident),
        ]
        for verdict in verdicts
    ]
    figures = [count.replace("quarantined", "held") for count in counts]
    print_table(["dataset", "day", *figures, *checks, *named, *changes, *incident], rows, wrap=False)


def _named_checks(verdict: "Verdict") -> str:
    """The worst status, with the checks that fail or warn."""
    for status, results in (("FAIL", verdict.failures), ("WARN", verdict.warnings)):
        if names := [result.check for result in results if result in verdict.named_checks]:
            return f"{status} {', '.join(names)}"
    return min((result.status for result in verdict.named_checks), default="")  # PASS sorts before SKIP.


def print_table(
    headings: Sequence[str], rows: Iterable[Sequence[object]], title: str | None = None, wrap: bool = True
) -> None:
    from rich import box
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    rows = list(rows)
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    for n, heading in enumerate(headings):
        figures = all(isinstance(row[n], int | None) and not isinstance(row[n], bool) for row in rows)
        table.add_column(Text(plain(heading)), justify="right" if figures else "left", overflow="fold")
    for row in rows:
        table.add_row(*(Text(plain(cell), style=_COLOURS.get(str(cell).partition(" ")[0], "")) for cell in row))
    console = Console(width=None if sys.stdout.isatty() else 10_000, force_terminal=sys.stdout.isatty())
    if not wrap:  # A table that is too wide for the terminal reads better cut by it than squeezed.
        console.width = 10_000
    with console.capture() as captured:
        if title:
            console.print(Text(plain(title), style="bold"))
        console.print(table)
    click.echo("\n".join(line.rstrip() for line in captured.get().splitlines()))
