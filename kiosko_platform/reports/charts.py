"""PNG pictures, as the Dagster UI shows no other kind."""

import io
from collections.abc import Iterable, Sequence
from contextlib import suppress
from functools import cache

import polars as pl
from PIL import Image, ImageColor, ImageDraw, ImageFont

from kiosko_platform.contracts.sql.lineage import WHOLE_TABLE, ColumnRef
from kiosko_platform.reports.lineage import Lineage

_INK, _EDGE, _PAPER, _PLAIN, _PERSONAL = "#182226", "#b4bcbc", "#ffffff", "#0b5f8a", "#6d3bb0"
_STATUS = {"PASS": ("#2e8b57", "passed"), "EXCEPTED": ("#f5b42e", "excepted"), "FAIL": ("#b02a22", "failed")}
_MARGIN, _ROW, _CARD, _GAP, _MOST_COLUMNS = 12, 28, 310, 180, 60


@cache
def _font(size: int) -> ImageFont.FreeTypeFont | ImageFont.ImageFont:
    # Pillow's own font has no accented letters.
    for name in ("LiberationSans-Regular.ttf", "Arial.ttf", "DejaVuSans.ttf"):
        with suppress(OSError):
            return ImageFont.truetype(name, size, layout_engine=ImageFont.Layout.BASIC)
    return ImageFont.load_default(size)


@cache
def _palette() -> Image.Image:
    """A lineage picture's colours, each in 16 shades for smooth edges. With them its file is much smaller."""
    inks = [ImageColor.getrgb(colour) for colour in (_INK, _PLAIN, _PERSONAL)]
    shades = [255 - (255 - part) * n // 16 for ink in inks for n in range(1, 17) for part in ink]
    palette = Image.new("P", (1, 1))
    palette.putpalette([*ImageColor.getrgb(_PAPER), *ImageColor.getrgb(_EDGE), *shades])
    return palette


def _png(image: Image.Image) -> bytes:
    image.save(file := io.BytesIO(), "PNG", compress_level=3)
    return file.getvalue()


def _fitted(text: str, width: float) -> str:
    text = " ".join(text.split())[:80]
    while _font(14).getlength(text) > width:
        text = text[:-4] + "..."
    return text


def lineage_picture(lineage: Lineage) -> bytes:
    """Each column on the right, joined to its direct sources on the left."""
    table, columns, notes = lineage
    shown = dict(list(columns.items())[:_MOST_COLUMNS])
    groups: dict[str, dict[ColumnRef, None]] = {}
    for ref in [ref for sources in shown.values() for ref in sources][: 4 * _MOST_COLUMNS]:
        groups.setdefault(ref.table, {})[ref] = None
    more = [(f"and {len(columns) - len(shown)} more", "")] if len(columns) > len(shown) else []
    labels = [(name, notes.get(name, "")) for name in shown] + more
    rows = max(sum(len(refs) + 2 for refs in groups.values()) - 1, len(labels) + 1)
    image = Image.new("RGB", (2 * (_MARGIN + _CARD) + _GAP, 2 * _MARGIN + rows * _ROW), _PAPER)
    draw = ImageDraw.Draw(image)

    starts: dict[ColumnRef, int] = {}
    for n, (source, refs) in enumerate(groups.items()):
        names = [("(its rows)" if ref.column == WHOLE_TABLE else ref.column, "") for ref in refs]
        starts |= zip(refs, _card(draw, _MARGIN, len(starts) + 2 * n, source, names), strict=True)
    ends = dict(zip(shown, _card(draw, _MARGIN + _CARD + _GAP, 0, table, labels), strict=False))
    for colour, names_in in ((_PLAIN, shown.keys() - notes), (_PERSONAL, shown.keys() & notes)):
        if joins := [(starts[ref], ends[name]) for name in names_in for ref in shown[name] if ref in starts]:
            image.paste(colour, (_MARGIN + _CARD, 0), _arrows(joins, image.height))
    return _png(image.quantize(palette=_palette(), dither=Image.Dither.NONE))


def _card(draw: ImageDraw.ImageDraw, x: int, row: int, title: str, labels: Sequence[tuple[str, str]]) -> list[int]:
    """Draws a table with its columns and their notes, and returns the height at which each column stands."""
    top, right = _MARGIN + row * _ROW, x + _CARD
    draw.rounded_rectangle((x, top, right, top + (len(labels) + 1) * _ROW), 4, _PAPER, _EDGE)
    draw.rounded_rectangle((x, top, right, top + _ROW), 4, _INK, corners=(True, True, False, False))
    draw.text((x + 12, top + _ROW // 2), _fitted(title, _CARD - 24), _PAPER, _font(14), "lm")
    middles = [top + n * _ROW + _ROW * 3 // 2 for n in range(len(labels))]
    for y, (name, note) in zip(middles, labels, strict=True):
        draw.text((x + 12, y), _fitted(name, _CARD - (90 if note else 24)), _INK, _font(14), "lm")
        if note:
            draw.text((right - 12, y), note, _PERSONAL, _font(13), "rm")
    return middles


def _arrows(joins: Iterable[tuple[int, int]], height: int) -> Image.Image:
    """A mask for the gap between the cards. Pillow's lines are jagged, so they are drawn large and then shrunk."""
    scale = 3
    width, steps = _GAP * scale, [n / 32 for n in range(33)]
    draw = ImageDraw.Draw(mask := Image.new("L", (width, height * scale)))
    for start, end in ((start * scale, end * scale) for start, end in joins):
        draw.line([((width - 20) * t, start + (end - start) * t * t * (3 - 2 * t)) for t in steps], 255, 5)
        draw.polygon([(width, end), (width - 24, end - 12), (width - 24, end + 12)], 255)
    return mask.reduce(scale)


def status_chart(results: pl.DataFrame) -> bytes:
    """A bar for each domain, with its counts in words beside it."""
    domains = sorted(results.partition_by("domain", as_dict=True).items())
    image = Image.new("RGB", (900, 76 + 40 * len(domains)), _PAPER)
    draw = ImageDraw.Draw(image)
    draw.text((20, 30), "Control status by domain", _INK, _font(20), "lm")
    most, left, width = max((rows.height for _, rows in domains), default=1), 200, 420
    for n, ((domain,), rows) in enumerate(domains):
        x, y = float(left), 80 + 40 * n
        draw.text((20, y), _fitted(str(domain), left - 32), _INK, _font(14), "lm")
        counts = {look: count for status, look in _STATUS.items() if (count := rows.filter(status=status).height)}
        for (colour, _), count in counts.items():
            # One failure among hundreds must still show.
            draw.rectangle((x, y - 11, (x := x + max(4, width * count / most)), y + 11), colour)
        words = ", ".join(f"{count:,} {word}" for (_, word), count in counts.items())
        draw.text((x + 12, y), words, _INK, _font(14), "lm")
    return _png(image)
