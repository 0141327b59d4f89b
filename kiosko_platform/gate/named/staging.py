"""Keep a day's rows on disk while its SQL checks run, then pass them on without those that the checks hold."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path
from uuid import uuid4

import polars as pl

from kiosko_platform.contracts.column_types import schema_of
from kiosko_platform.contracts.contract import Contract
from kiosko_platform.contracts.sql.dialect import quoted
from kiosko_platform.gate.batches import PIECE, Piece, corrected
from kiosko_platform.gate.inputs import ParquetTable
from kiosko_platform.gate.quarantine import FAILED_CHECKS, REASONS, quarantine_schema
from kiosko_platform.parallel import in_parallel
from kiosko_platform.readers.chunks import FILE, LINE
from kiosko_platform.storage.duckdb_views import read_files
from kiosko_platform.storage.parquet import Write, scan_parquet

_ORDER = "__order"


class StagedRows:
    """The rows that passed the row checks, each with its piece and line, and the rows that are held."""

    def __init__(self, contract: Contract, pieces: Sequence[Piece], folder: Path) -> None:
        self._contract, self.pieces, self.folder = contract, pieces, folder
        self.files = [piece.delivery.name for piece in pieces]
        self._names = list(contract.by_name)
        self._passed: list[Path] = []
        self._held: list[Path] = []
        self.add_passed(pl.DataFrame(schema={**schema_of(contract), LINE: pl.UInt32, PIECE: pl.UInt32}))
        self.add_held(quarantine_schema(contract).to_frame())

    def add_passed(self, rows: pl.DataFrame) -> None:
        self._passed.append(self._written(rows))

    def add_held(self, rows: pl.DataFrame) -> None:
        self._held.append(self._written(rows))

    def _written(self, rows: pl.DataFrame) -> Path:
        rows.write_parquet(path := self._new_path(), compression="lz4", statistics=False)
        return path

    def _new_path(self) -> Path:
        return self.folder / f"{uuid4().hex}.parquet"

    @property
    def identified_rows(self) -> str:
        return read_files(self._passed)

    @property
    def table(self) -> ParquetTable:
        """The rows that passed, as the contract's table would have them. In a merge, an exact repeat counts once."""
        select = "select distinct" if self._contract.delivers == "changes" else "select"
        return ParquetTable(
            f"{select} {', '.join(map(quoted, self._names))} from ({self.identified_rows})", self._passed
        )

    def add_table(self, rows: pl.LazyFrame) -> ParquetTable:
        rows.sink_parquet(path := self._new_path(), compression="lz4")
        return ParquetTable(read_files([path]), [path])

    def release(self, failing: pl.DataFrame, accept: Write, hold: Write) -> None:
        """`failing` has the piece, line, checks and reasons of each row that passed and is to be held all the same."""
        by_piece = {
            piece: rows for (piece,), rows in failing.sort(PIECE, LINE).partition_by(PIECE, as_dict=True).items()
        }
        for rows in in_parallel(partial(self._accepted, by_piece), self._passed):
            accept(rows)
        earlier, self._held = self._held, self._held[:1]
        for rows in in_parallel(self._as_delivered, by_piece.values()):
            self.add_held(rows)
        files = pl.Enum(list(dict.fromkeys(self.files)))
        order = pl.col(FILE).cast(files).to_physical().cast(pl.Int64) * 2**32 + pl.col(LINE)
        one, other = (scan_parquet(paths).with_columns(order.alias(_ORDER)) for paths in (earlier, self._held))
        for rows in one.merge_sorted(other, _ORDER).drop(_ORDER).collect_batches():
            hold(rows)

    def _accepted(self, by_piece: dict[int, pl.DataFrame], path: Path) -> pl.DataFrame:
        rows = scan_parquet(path).collect()
        if failing := [by_piece[piece] for piece in rows[PIECE].unique() if piece in by_piece]:
            place = pl.col(PIECE).cast(pl.Int64) * 2**32 + pl.col(LINE)
            rows = rows.filter(~place.is_in(pl.concat(failing).select(place).to_series().implode()))
        return rows[self._names]

    def _as_delivered(self, failing: pl.DataFrame) -> pl.DataFrame:
        """The quarantine keeps a row's text, so its part of the file is read once more."""
        piece = self.pieces[failing[PIECE][0]]
        text = corrected(piece.chunk, piece.delivery, self._names)[0].text
        held = text[text[LINE].search_sorted(failing[LINE])].hstack(failing[[FAILED_CHECKS, REASONS]])
        schema = quarantine_schema(self._contract)
        return held.with_columns(pl.lit(piece.delivery.name).alias(FILE)).select(schema.names()).cast(schema)
