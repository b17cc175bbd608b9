"""Keep every core busy with many images, holding only a few at a time."""

import os
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TypeVar

from threadpoolctl import threadpool_limits

Item = TypeVar("Item")
Result = TypeVar("Result")
CORES = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
ONE, MANY = range(1, 2), range(CORES, CORES + 1)
"""How many threads call a runtime at once: one, or those of `in_threads`."""


def in_threads(work: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
    """Results in the items' order."""
    threads = CORES + 1
    waiting: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(threads) as pool, threadpool_limits(1):
        for item in items:
            waiting.append(pool.submit(work, item))
            if len(waiting) > 2 * threads:
                yield waiting.popleft().result()
        yield from (future.result() for future in waiting)
