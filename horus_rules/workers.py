"""Spreads work over threads, or over processes if it holds the GIL, once there is enough of it."""

import os
import signal
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future, ThreadPoolExecutor
from itertools import islice
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_WORTH_THREADS = 200_000
_MOST_WORKERS = 4  # beyond this, joining their results is the slower part


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def on_threads(function: Callable[[Item], Result], items: Iterable[Item], size: int) -> list[Result]:
    """For NumPy's work, which needs no GIL. `size` is about how many values each item has."""
    if size < _WORTH_THREADS:
        return [*map(function, items)]
    with ThreadPoolExecutor(min(cores(), _MOST_WORKERS)) as pool:
        return [*pool.map(function, items)]


def map_in_order(
    function: Callable[[Item], Result], items: Iterable[Item], worth_a_pool: int = 16
) -> Iterator[tuple[Item, Result]]:
    """Each item with its result. Where processes cannot be had, the results are the same, and come later."""
    items = iter(items)
    first = list(islice(items, worth_a_pool))
    pool = _start_pool() if len(first) == worth_a_pool else None
    pending: deque[tuple[Item, Future[Result] | None]] = deque()

    def submit(item: Item) -> None:
        try:
            pending.append((item, pool.submit(function, item) if pool else None))
        except (BrokenExecutor, OSError):
            pending.append((item, None))

    # This process does the first few itself, while the workers start.
    pending.extend((item, None) for item in first[: worth_a_pool // 2])
    for item in first[worth_a_pool // 2 :]:
        submit(item)
    del first
    while pending:
        item, future = pending.popleft()
        for following in islice(items, 1):
            submit(following)
        try:
            result = future.result() if future else function(item)
        except BrokenExecutor:
            result = function(item)
        yield item, result


def _start_pool() -> Executor | None:
    if cores() < 2:
        return None
    # Unlike `multiprocessing`, loky neither forks our threads nor imports the caller's script again.
    from loky import get_reusable_executor

    try:
        pool: Executor = get_reusable_executor(
            min(cores(), _MOST_WORKERS), timeout=5, initializer=_leave_ctrl_c
        )
    except (OSError, NotImplementedError):  # no shared memory for semaphores
        return None
    return pool


def _leave_ctrl_c() -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent gets it too, and ends the workers
