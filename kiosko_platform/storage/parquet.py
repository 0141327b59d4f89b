"""Read and write stored Parquet files."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from functools import partial
from math import ceil
from pathlib import Path
from queue import Full, Queue

import polars as pl
from polars.io.plugins import register_io_source

Write = Callable[[pl.DataFrame], None]

scan_parquet = partial(pl.scan_parquet, glob=False, hive_partitioning=False)
"""A path is only a path, even with brackets or an equals sign in it."""


def scan(*paths: Path) -> pl.LazyFrame:
    """Read several files as one frame. A column that some of them lack is missing there."""
    return pl.concat(map(scan_parquet, paths), how="diagonal_relaxed")


def scan_columns(paths: list[str], schema: pl.Schema, path_column: str | None = None) -> pl.LazyFrame:
    """Just these columns of many files, with one query."""
    return scan_parquet(
        paths, schema=schema, missing_columns="insert", extra_columns="ignore", include_file_paths=path_column
    )


def rows_in_a_group(columns: int) -> int:
    """A Parquet writer holds a whole row group in memory.

    It goes in steps, so that a model which adds a column mostly keeps its input's groups, and needn't cut them anew.
    """
    return 300_000 // ceil(columns / 8)


@contextmanager
def parquet_writer(path: Path, schema: pl.Schema, statistics: bool = True) -> Iterator[Write]:
    """Write the schema's columns of each frame. `statistics` let readers skip row groups, and cost a tenth."""
    frames: Queue[pl.DataFrame | None] = Queue(2)
    names = schema.names()

    def source(*_: object) -> Iterator[pl.DataFrame]:
        while (frame := frames.get()) is not None:
            yield frame

    def put(frame: pl.DataFrame | None) -> None:
        while not sink.done():  # A sink that failed takes no more.
            with suppress(Full):
                return frames.put(frame, timeout=0.05)
        return sink.result()

    with ThreadPoolExecutor(1) as thread, path.open("wb") as file:
        rows = register_io_source(source, schema=schema)
        group = rows_in_a_group(len(schema))
        sink = thread.submit(rows.sink_parquet, file, compression="lz4", row_group_size=group, statistics=statistics)
        try:
            yield lambda frame: put(frame[names]) if frame.height else None
        finally:
            put(None)
            sink.result()
