"""Find the records that must not be stored: those of erased people, and those whose day retention has deleted."""

import re
import secrets
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, suppress
from datetime import date
from functools import lru_cache
from pathlib import Path

import polars as pl

from kiosko_platform.checksum import sha256_of
from kiosko_platform.contracts.contract import Column
from kiosko_platform.contracts.declared import digest, header_key
from kiosko_platform.errors import KioskoError, UnreadableError
from kiosko_platform.readers.casting.values import read_values, typed
from kiosko_platform.readers.chunks import LINE, RECORD, Cells
from kiosko_platform.readers.csv.reader import SEPARATORS
from kiosko_platform.readers.header import match_header
from kiosko_platform.readers.registry import fitting_sheets, format_of, header_of, open_content
from kiosko_platform.readers.text import is_gzip
from kiosko_platform.record.contracts import StoredContract
from kiosko_platform.record.entries import Erased
from kiosko_platform.record.log import stored_states
from kiosko_platform.record.partition import Partition
from kiosko_platform.storage.tokens import hmac_hex
from kiosko_platform.storage.workspace import Workspace

_PIECES = (re.compile(r'[^,;\t|"{}]+'), re.compile(r"""[^\s,;|"'{}<>:]+"""))
_JSON_PAIR = re.compile(r'"([^"]*)"\s*:\s*"?([^",}]*)')
_SMALL_NUMBER = re.compile(r"\s*[-+]?[0-9]{1,6}(?:\.[0-9]*)?\s*")


Spans = list[tuple[int, int | None]]


@lru_cache(maxsize=2)
def _searched(_terms: str) -> dict[tuple[object, ...], Spans]:
    """An erasure asks six times about one content: the delivery and its copy, before, during and after."""
    return {}


def erasure_key(workspace: Workspace, create: bool = False, in_use: bool = False) -> str:
    """`in_use` says that the caller has stored hashes that were made with the key."""
    path = workspace.path("erasure_key")
    if not path.exists():
        if in_use or any(state.erasures for state in stored_states(workspace).values()):
            raise KioskoError(
                "data/keys/erasure.key is lost, so forgotten people could come back. Restore it from a backup."
            )
        if not create:
            return secrets.token_hex(32)
        workspace.disk.write(workspace.target("erasure_key"), secrets.token_hex(32).encode())
    return path.read_text()


def token_of(value: pl.Expr, key: str) -> pl.Expr:
    text = value.cast(pl.String)
    folded = pl.when(text.str.contains("@", literal=True)).then(text.str.to_lowercase()).otherwise(text)
    return hmac_hex(folded, key)


def matcher_for(partition: Partition, contract: StoredContract | None = None) -> "ErasureMatcher | None":
    """For all that was ever removed from the dataset, or None if nothing was. By default, by today's contract."""
    state = partition.log.state()
    expired = [day for day in state.expired if day] if partition.day else []
    if not (state.erasures or (expired and partition.contract.event_column) or partition.state.erased_lines):
        return None
    key = erasure_key(partition.workspace) if state.erasures else ""
    return ErasureMatcher(contract or partition.contract_with_ids, key, state.erasures, expired)


class ErasureMatcher:
    def __init__(
        self, contract: StoredContract, key: str, erasures: Sequence[Erased], expired: Sequence[date] = ()
    ) -> None:
        self.contract, self.key = contract.contract, key
        self._stored, self._removed = contract, (erasures, expired)
        days = [each for day in expired for each in self.contract.source.days_covered(day)]
        self.expired = days if self.contract.event_column else []
        self.readings: dict[tuple[str, str], tuple[Column, list[str]]] = {}
        """For each column and type that a value must be read as: how to read it, and the tokens to look for."""
        for erasure in erasures:
            if not (name := contract.name_of(erasure.column)):
                raise KioskoError(
                    f"Someone was erased from {self.contract.dataset} by the column {erasure.column}, and without it "
                    "they could come back. List it under the aliases of its new name, or keep it with optional: true."
                )
            then, now = Column.model_validate(erasure.read_as | {"name": name}), self.contract.by_name[name]
            for sql_type, column in {then.sql_type: then, now.sql_type: now}.items():
                if sql_type in erasure.tokens:
                    self.readings.setdefault((name, sql_type), (column, []))[1].append(erasure.tokens[sql_type])
        self.erased_by = list(dict.fromkeys(name for name, _ in self.readings))
        self.columns = list(
            dict.fromkeys([*self.erased_by, *([str(self.contract.event_column)] if self.expired else [])])
        )
        """All that it looks at."""

    def for_content(self, partition: Partition, sha256: str) -> "ErasureMatcher":
        """One that reads a delivery as it was validated, though the feed's encoding may have changed since."""
        return ErasureMatcher(partition.contract_for(sha256), self.key, *self._removed)

    def without_expired(self) -> "ErasureMatcher":
        return ErasureMatcher(self._stored, self.key, self._removed[0])

    def count_on(self, workbook: Path, titles: Iterable[str]) -> int:
        """The records to remove on those of these sheets that have the contract's columns."""
        count = 0
        for title in set(titles).intersection(fitting_sheets(workbook, self.contract)[0]):
            keys = self._stored.keys | {"source": self._stored.keys["source"] | {"sheet": title}}
            contract = StoredContract(keys=keys, column_ids=self._stored.column_ids)
            with suppress(UnreadableError):
                count += len(ErasureMatcher(contract, self.key, *self._removed).spans_in(workbook))
        return count

    def in_values(self, rows: pl.DataFrame) -> pl.Series:
        """For typed rows. Those of an older day may lack some columns."""
        return self._found(rows, lambda column: read_values(rows[column.name], column, self.contract.source.timezone))

    def matches(self) -> pl.Expr:
        """The same as an expression, for more rows than fit in memory."""
        rows = pl.struct(self.columns)
        return rows.map_batches(lambda each: self.in_values(each.struct.unnest()), pl.Boolean, is_elementwise=True)

    def in_text(self, text: pl.DataFrame) -> pl.Series:
        return self._found(text, lambda column: typed(Cells(text), [column], self.contract.source)[column.name])

    def _found(self, rows: pl.DataFrame, values_of: Callable[[Column], pl.Series]) -> pl.Series:
        found = pl.repeat(False, rows.height, eager=True)
        tests = [(column, token_of(pl.first(), self.key).is_in(tokens)) for column, tokens in self.readings.values()]
        if self.expired:
            event = self.contract.by_name[str(self.contract.event_column)]
            zone = self.contract.source.timezone
            day = pl.first().dt.convert_time_zone(zone).dt.date() if event.type == "timestamp" else pl.first()
            tests.append((event, day.is_in(self.expired)))
        for column, test in tests if rows.height else ():
            if column.name in rows.columns:
                found |= values_of(column).to_frame().select(test.fill_null(False)).to_series()
        return found

    def in_malformed(self, rows: pl.DataFrame, header: Sequence[str], also: Sequence[int] = ()) -> pl.DataFrame:
        """The `_line` of each malformed record with the value, and the `start` and `end` of what to remove from it."""
        text, names = pl.col("__text"), match_header(header, self.contract).names
        lines = rows.select(LINE, __text=pl.col(RECORD).str.replace_all("\r\n?", "\n").str.split("\n")).drop_nulls()
        lines = lines.explode("__text").with_columns(at=pl.col(LINE) + pl.int_range(pl.len()).over(LINE))
        found = pl.Series(also, dtype=pl.Int64)
        for name in self.erased_by:
            pieces = [(at, piece) for _, line, at in lines.rows() for piece in self._pieces(line, name, names)]
            frame = pl.DataFrame(pieces, schema={"__at": pl.Int64, name: pl.String}, orient="row")
            found.append(frame.filter(self.in_text(frame))["__at"])
        own = pl.col("at").is_in(found.implode())
        # A stray quote swallows other people's records, and then only the person's own lines go.
        is_full = text.str.count_matches(r"[,;\t|]") >= len(self.contract.columns) - 1
        swallows = (is_full.sum() > 1) | (text.str.count_matches('"').sum() % 2 == 1)
        start = pl.when(swallows).then("at").otherwise(LINE).over(LINE)
        end = pl.when(swallows).then("at").otherwise(pl.col("at").max()).over(LINE) + 1
        return lines.with_columns(start=start, end=end).filter(own).select(LINE, "start", "end").unique().sort("start")

    def _pieces(self, line: str, name: str, header: list[str | None]) -> set[str]:
        """What in a malformed line may be the column's value, which can have slid into any field.

        A small number could as well be someone else's quantity, so it counts only near the column's own place.
        """
        anywhere = {piece.strip(" :") for pattern in _PIECES for piece in pattern.findall(line)}
        if line.lstrip().startswith(("{", "[")):
            near = [
                text for key, text in _JSON_PAIR.findall(line) if self.contract.by_header.get(header_key(key)) == name
            ]
        elif name in header:
            fields = [field.strip(' "') for field in line.split(max(SEPARATORS, key=line.count))]
            place, shift = header.index(name), len(fields) - len(header)
            near = fields[max(place + min(shift, 0), 0) : place + max(shift, 0) + 1]
            if place == 0 or place == len(header) - 1:  # An outer column stays put, if it looks as if it did.
                outer = fields[-1 if place else 0]
                near = [outer] if _SMALL_NUMBER.fullmatch(outer) else near
        else:
            near = []
        return {*near, *(piece for piece in anywhere if not _SMALL_NUMBER.fullmatch(piece))}

    def spans_in(self, path: Path, also: Sequence[int] = ()) -> Spans:
        """The first line of each record to remove from a file, and the line after its last, or None at the end."""
        try:
            content = sha256_of(path), format_of(path), is_gzip(path)
        except OSError:  # Reading it will say why.
            return self._read_spans(path, also)
        known = _searched(digest(self.contract.rules_version, self.key, self.readings, self.expired))
        if (asked := (*content, *also)) not in known:
            known[asked] = self._read_spans(path, also)
        return known[asked]

    def _read_spans(self, path: Path, also: Sequence[int]) -> Spans:
        spans: Spans = []
        header: list[str] = []
        for text in self._texts(path):
            if text.height and spans and spans[-1][1] is None:
                spans[-1] = spans[-1][0], text[LINE][0]
            if text[RECORD].is_not_null().any():
                header = header or header_of(path, self.contract)
                spans += self.in_malformed(text, header, also).select("start", "end").rows()
            own = (self.in_text(text) | text[LINE].is_in(also)) & text[RECORD].is_null()
            spans += text.select(LINE, __end=pl.col(LINE).shift(-1)).filter(own).rows()
        return spans

    def _texts(self, path: Path) -> Iterator[pl.DataFrame]:
        if path.is_file() and not path.stat().st_size:
            return
        # With fewer columns, a record that is empty in those would be skipped, and removed with the one before it.
        names = list(self.contract.by_name)
        with ExitStack() as files:
            for chunk in open_content(path, self.contract, files).chunks:
                yield chunk(names).text
