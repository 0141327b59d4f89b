"""Markdown for the UI, in which users' text stays text."""

import base64
import re
from collections.abc import Iterable, Sequence

import dagster as dg


def escaped(text: object) -> str:
    # An underscore inside a word is no markup, and the asset lists show descriptions unrendered.
    return re.sub(r"([\\`*\[\]<>|~#&!]|(?<![^\W_])_|_(?![^\W_]))", r"\\\1", " ".join(str(text).split()))


def table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> dg.MetadataValue:
    lines = [headings, ["---"] * len(headings), *([escaped(cell) for cell in row] for row in rows)]
    return dg.MetadataValue.md("\n".join(f"| {' | '.join(line)} |" for line in lines))


def picture(title: str, png: bytes) -> dg.MetadataValue:
    return dg.MetadataValue.md(f"![{title}](data:image/png;base64,{base64.b64encode(png).decode()})")
