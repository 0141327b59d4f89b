"""Keep every core busy in bounded memory."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

import polars as pl

T = TypeVar("T")
R = TypeVar("R")
WORKERS = min(pl.thread_pool_size(), 8) + 1


def in_parallel(work: Callable[[T], R], items: Iterable[T]) -> Iterator[R]:
    """Like `map`, in order, and only a few items ahead of the consumer."""
    items = iter(items)
    if len(first := list(islice(items, 2))) < 2:  # One item isn't worth a thread.
        yield from map(work, first)
        return
    with ThreadPoolExecutor(WORKERS) as pool:
        pending: deque[Future[R]] = deque(pool.submit(work, first.pop(0)) for _ in range(2))
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > WORKERS:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
