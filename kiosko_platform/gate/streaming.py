"""Keeping every core busy in bounded memory: chunks are worked on in threads, and written as they finish."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import islice
from pathlib import Path
from queue import Full, Queue
from typing import TypeVar

import polars as pl
from polars.io.plugins import register_io_source

T = TypeVar("T")
R = TypeVar("R")
Write = Callable[[pl.DataFrame], None]


def in_parallel(work: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """Like `map`, in order, and only a few items ahead of the consumer."""
    workers, items = min(pl.thread_pool_size(), 8) + 1, iter(items)
    if len(first := list(islice(items, 2))) < 2:  # One item isn't worth a thread.
        yield from map(work, first)
        return
    with ThreadPoolExecutor(workers) as pool:
        pending: deque[Future[R]] = deque(pool.submit(work, first.pop(0)) for _ in range(2))
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > workers:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()


def rows_in_a_group(columns: int) -> int:
    """A Parquet writer holds a whole row group in memory."""
    return min(1_800_000 // columns, 300_000)


@contextmanager
def parquet_writer(path: Path, schema: pl.Schema, statistics: bool = True) -> Iterator[Write]:
    """Write frames to one Parquet file as they come. `statistics` let readers skip row groups, and cost a tenth."""
    frames: Queue[pl.DataFrame | None] = Queue(2)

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
            yield lambda frame: put(frame) if frame.height else None
        finally:
            put(None)
            sink.result()
