"""PNG pictures, as the Dagster UI shows no other kind."""

import io
from collections.abc import Mapping, Sequence
from functools import cache

import polars as pl
from PIL import Image, ImageDraw, ImageFont

from kiosko_platform.contracts.sql_lineage import Ref

_INK, _FAINT, _PAPER, _BOX = "#1f2937", "#94a3b8", "#ffffff", "#eef2ff"
_STATUS = {"PASS": "#15803d", "EXCEPTED": "#b45309", "FAIL": "#b91c1c"}
_ROW, _MOST_COLUMNS = 26, 60


@cache
def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    return ImageFont.load_default(size)


def _png(image: Image.Image) -> bytes:
    image.quantize(32, Image.Quantize.FASTOCTREE).save(file := io.BytesIO(), "PNG")
    return file.getvalue()


def _short(text: str, most: int = 38) -> str:
    return text if len(text) <= most else text[: most - 3] + "..."


def lineage_picture(table: str, columns: Mapping[str, Sequence[Ref]], notes: Mapping[str, str]) -> bytes:
    """Each column on the right, joined to its direct sources on the left. `notes` marks protected columns."""
    shown = dict(list(columns.items())[:_MOST_COLUMNS])
    groups: dict[str, dict[str, None]] = {}
    for ref in [ref for sources in shown.values() for ref in sources][: 4 * _MOST_COLUMNS]:
        groups.setdefault(ref.table, {})[ref.column] = None
    rows = max(sum(len(names) + 2 for names in groups.values()) - 1, len(shown) + 2)
    image = Image.new("RGB", (760, rows * _ROW + 20), _PAPER)
    draw = ImageDraw.Draw(image)

    def box(x: int, row: int, title: str, labels: Sequence[str]) -> list[int]:
        top = 10 + row * _ROW
        draw.rounded_rectangle((x, top, x + 280, top + (len(labels) + 1) * _ROW), 6, _BOX, _FAINT)
        draw.rounded_rectangle((x, top, x + 280, top + _ROW), 6, _INK, corners=(True, True, False, False))
        for n, text in enumerate([title, *labels]):
            draw.text((x + 10, top + n * _ROW + _ROW // 2), _short(text), _INK if n else _PAPER, _font(14), "lm")
        return [top + n * _ROW + _ROW * 3 // 2 for n in range(len(labels))]

    starts: dict[Ref, int] = {}
    row = 0
    for source, names in groups.items():
        starts |= dict(zip((Ref(source, name) for name in names), box(10, row, source, list(names)), strict=True))
        row += len(names) + 2
    labels = [f"{name}  ({notes[name]})" if name in notes else name for name in shown]
    more = [f"and {len(columns) - len(shown)} more"] * (len(columns) > len(shown))
    for name, end in zip(shown, box(470, 0, table, labels + more), strict=False):
        for start in (starts[ref] for ref in shown[name] if ref in starts):
            curve = [(290 + 180 * t, start + (end - start) * t * t * (3 - 2 * t)) for t in (n / 24 for n in range(25))]
            colour = _STATUS["FAIL"] if name in notes else "#4f46e5"
            draw.line(curve, colour, 2)
            draw.polygon([(470, end), (462, end - 4), (462, end + 4)], colour)
    return _png(image)


def status_chart(results: pl.DataFrame) -> bytes:
    """A bar for each domain, with its counts in words beside it."""
    domains = sorted(results.partition_by("domain", as_dict=True).items())
    image = Image.new("RGB", (900, 70 + 40 * len(domains)), _PAPER)
    draw = ImageDraw.Draw(image)
    draw.text((20, 28), "Control status by domain", _INK, _font(18), "lm")
    widest = max((rows.height for _, rows in domains), default=1)
    for n, ((domain,), rows) in enumerate(domains):
        x, y = 220.0, 74 + 40 * n
        draw.text((20, y), _short(str(domain), 26), _INK, _font(14), "lm")
        counts = {status: count for status in _STATUS if (count := rows.filter(status=status).height)}
        for status, count in counts.items():
            draw.rectangle((x, y - 12, (x := x + 420 * count / widest), y + 12), _STATUS[status], _PAPER)
        words = ", ".join(f"{count} {status.lower()}" for status, count in counts.items())
        draw.text((x + 10, y), words, _INK, _font(14), "lm")
    return _png(image)
