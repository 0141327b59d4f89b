"""Where the records of delimited text begin and end, and which of them Polars' CSV reader would get wrong.

A *plain* record has the right number of fields and is quoted as RFC 4180 says. Those go to `read_csv`, which reads
them exactly. The *odd* ones are cut out of the block and split by the regular expressions here.
"""

from dataclasses import dataclass

import polars as pl

from kiosko_platform.gate.formats.chunks import FAULT, LINE, RECORD, escaped

_QUOTED = '"(?:[^"]|"")*"'


@dataclass(frozen=True)
class Layout:
    """The whole records at the start of a block."""

    size: int
    lines: int
    plain: pl.Series | None = None
    """The line on which each plain record starts, counted from 0. None if every line is one."""
    odd: tuple[tuple[int, int, int], ...] = ()
    """The line, first byte and end of each odd record."""
    lone_returns: bool = False


class Grammar:
    def __init__(self, separator: str, width: int) -> None:
        self.separator, self.width = separator, width
        s = escaped(separator)
        # A quote opens a field only at its start, so the inch mark of `pizza 12"` is text.
        unquoted = f' *(?:[^" {s}][^{s}]*)?'
        plain = f'(?:{_QUOTED}|[^"{s}\\r\\n]*)'
        closed = f'(?: *{_QUOTED}(?:[^"{s}][^{s}]*)?|{unquoted})'
        sound = f"(?: *{_QUOTED} *|{unquoted})"
        self.plain = f"^{plain}(?:{s}{plain}){{{width - 1}}}(?:\\r\\n?|\\n)?$"
        self.closed = f"^{closed}(?:{s}{closed})*$"
        self.sound = f"^{sound}(?:{s}{sound})*$"
        self.field = f"(?: *{_QUOTED}[^{s}]*|[^{s}]*){s}"
        self.not_structure = bytes(set(range(256)) - set(f"{separator}\r\n".encode()))

    def survey(self, block: bytes, last: bool) -> Layout:
        """Lay out a block of whole lines. Unless it is the file's last, a record left open is not included."""
        lone_returns = b"\r" in block and block.count(b"\r") != block.count(b"\r\n")
        if b'"' not in block and not lone_returns:
            line = self.separator.encode() * (self.width - 1) + (b"\r\n" if b"\r" in block else b"\n")
            skeleton = block.translate(None, self.not_structure)
            count = len(skeleton) // len(line)
            if skeleton == line * count and block.endswith(b"\n"):
                return Layout(len(block), count)
        text = pl.Series([block]).cast(pl.String)
        lines = (
            text.str.extract_all(r"[^\r\n]*(?:\r\n?|\n)|[^\r\n]+")
            if lone_returns
            else text.str.split("\n", inclusive=True)
        )
        records = lines.explode().to_frame("text").filter(pl.col("text") != "").with_row_index("line")
        count = records.height
        if b'"' in block:
            records = records.with_columns(plain=pl.col("text").str.contains(self.plain))
            if not records.filter(~pl.col("plain"))["text"].str.contains(self.closed).all():
                records, count = self._join_quoted_lines(records, last)
        else:
            separators = pl.col("text").str.count_matches(self.separator, literal=True)
            records = records.with_columns(plain=separators == self.width - 1)
        size = pl.col("text").str.len_bytes()
        if lone_returns:  # Polars needs them replaced, which must not happen to those inside quotes.
            records = records.with_columns(pl.col("plain") & ~pl.col("text").str.contains('(?s)\r.*"'))
        records = records.select("line", "plain", start=size.cum_sum() - size, end=size.cum_sum())
        odd = tuple(records.filter(~pl.col("plain")).select("line", "start", "end").iter_rows())
        plain = None if records.height == count and not odd else records.filter("plain")["line"]
        return Layout(records["end"][-1] if records.height else 0, count, plain, odd, lone_returns)

    def _join_quoted_lines(self, lines: pl.DataFrame, last: bool) -> tuple[pl.DataFrame, int]:
        """Join lines into records, without a loop.

        A line ends inside quotes or not, depending on whether it began inside them. So it sets that state, keeps it or
        flips it, and the state after any line is the last one set, flipped as often as lines have flipped it since.
        """
        text, opens, stays = pl.col("text"), pl.col("opens"), pl.col("stays")
        flips = (opens & ~stays).cum_sum() % 2 == 1
        lines = lines.with_columns(
            opens=~text.str.contains(self.closed),
            stays=~('"' + text).str.contains(self.closed),
        ).with_columns(inside=pl.when(opens == stays).then(opens ^ flips).forward_fill().fill_null(False) ^ flips)
        lines = lines.with_columns(first=pl.when(~pl.col("inside").shift(fill_value=False)).then("line").forward_fill())
        if lines["inside"][-1] and not last:
            lines = lines.head(lines["first"][-1])
        spans = pl.col("inside") | (pl.col("first") != pl.col("line"))
        joined = lines.filter(spans).group_by(line="first").agg(text.str.join(""))
        joined = joined.with_columns(plain=text.str.contains(self.plain))
        return pl.concat([lines.filter(~spans).select(joined.columns), joined]).sort("line"), lines.height

    def split(self, records: pl.DataFrame, labels: list[str]) -> pl.DataFrame:
        """Split odd records, given as `_line` and `_record`, into cells, and say what is wrong with each."""
        record, fields = pl.col(RECORD), pl.col("__fields")
        cell = pl.element().str.strip_suffix(self.separator)
        inner = (
            cell.str.strip_chars(" ")
            .str.strip_prefix('"')
            .str.strip_suffix('"')
            .str.replace_all('""', '"', literal=True)
        )
        unquoted = pl.when(cell.str.contains(f"^ *{_QUOTED} *$")).then(inner).otherwise(cell)
        breaks = record.str.count_matches(r"\r\n?|\n")
        spread = (
            pl.when(breaks > 0).then(pl.format(", and runs to line {}", pl.col(LINE) + breaks)).otherwise(pl.lit(""))
        )
        fault = (
            pl.when(~record.str.contains(self.closed))
            .then(pl.format("a quote in the record that starts on line {} is never closed{}", LINE, spread))
            .when(~record.str.contains(self.sound))
            .then(pl.format("the record has text after a closing quote, or a quote that is never closed{}", spread))
            .when(fields.list.len() != self.width)
            .then(
                pl.format(f"the record has {{}} fields where the file has {self.width}{{}}", fields.list.len(), spread)
            )
        )
        return (
            records.lazy()
            .with_columns(record.str.strip_chars_end("\r\n"))
            .filter(~record.str.contains(f'^(?:\\s|\\x1a|{escaped(self.separator)}|"")*$'))
            .with_columns((record + self.separator).str.extract_all(self.field).alias("__fields"))
            .with_columns(fault.alias(FAULT), fields.list.head(self.width).list.eval(unquoted))
            .select(
                *(fields.list.get(n, null_on_oob=True).replace("", None).alias(name) for n, name in enumerate(labels)),
                LINE,
                FAULT,
                pl.when(pl.col(FAULT).is_not_null()).then(record).alias(RECORD),
            )
            .collect()
        )
