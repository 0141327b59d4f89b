"""Results on standard output. Users' text is printed as text, never as markup or terminal codes."""

import json
import re
import sys
from collections.abc import Iterable, Sequence
from typing import Any

import click

_COLOURS = {"PASS": "green", "FAIL": "bold red", "SKIP": "dim", "EXCEPTED": "yellow"}


def plain(value: object) -> str:
    return re.sub(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]", "\ufffd", "" if value is None else str(value))


def say(text: str, *, err: bool = False) -> None:
    click.echo(plain(text), err=err)


def print_json(value: Any) -> None:
    click.echo(json.dumps(value, indent=2, ensure_ascii=False, default=str))


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]], title: str | None = None) -> None:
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
    with console.capture() as captured:
        if title:
            console.print(Text(plain(title), style="bold"))
        console.print(table)
    click.echo("\n".join(line.rstrip() for line in captured.get().splitlines()))
