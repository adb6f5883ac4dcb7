"""Lets Ctrl-C end a run in good order."""

import asyncio
import signal
import threading
from collections.abc import Coroutine, Iterator
from contextlib import contextmanager, suppress


@contextmanager
def holding_signals(into: list[int] | None = None) -> Iterator[list[int]]:
    """Lists signals as they come, so that none can raise in the middle of ending a server."""
    received = [] if into is None else into
    wanted = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    before = {
        number: signal.signal(number, lambda number, _: received.append(number))
        for number in (wanted if threading.current_thread() is threading.main_thread() else ())
        if number != signal.SIGHUP or signal.getsignal(number) != signal.SIG_IGN  # under `nohup`
    }
    try:
        yield received
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)


async def until_a_signal(work: Coroutine[None, None, None], signals: list[int], ignoring: int = 0) -> None:
    """`ignoring` is the number of signals that were already acted on."""
    task = asyncio.create_task(work)
    while not task.done() and len(signals) == ignoring:
        await asyncio.wait([task], timeout=0.1)
    task.cancel()
    with suppress(asyncio.CancelledError):
        await task
