"""Spreads work that holds the GIL over several processes, once there proves to be enough of it."""

import os
import signal
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import BrokenExecutor, Executor, Future
from itertools import islice
from typing import TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_WORTH_A_POOL = 8  # items; starting the workers takes as long as doing about this many
_MOST_WORKERS = 4  # beyond this, joining their results is the slower part


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def map_in_order(function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[tuple[Item, Result]]:
    """Each item with its result. Where processes cannot be had, the results are the same, and come later."""
    items = iter(items)
    first = list(islice(items, 2 * _WORTH_A_POOL))
    pool = _start_pool() if len(first) == 2 * _WORTH_A_POOL else None
    pending: deque[tuple[Item, Future[Result] | None]] = deque()

    def submit(item: Item) -> None:
        try:
            pending.append((item, pool.submit(function, item) if pool else None))
        except (BrokenExecutor, OSError):
            pending.append((item, None))

    # This process does the first few itself, while the workers start.
    pending.extend((item, None) for item in first[: _WORTH_A_POOL // 2])
    for item in first[_WORTH_A_POOL // 2 :]:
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
