"""The client's clock, and a watch on whether the client itself keeps up."""

import asyncio
import time

from horus_rules.ingest.records.client import LATE, Run
from horus_rules.units import MS, SECOND

_TICK = 10 * MS
_CPU_WINDOW = 250 * MS
_SATURATED = 0.9


class Clock:
    """Nanoseconds since the epoch that never jump, even if the system's time is set meanwhile."""

    def __init__(self) -> None:
        self._offset = time.time_ns() - time.perf_counter_ns()

    def now(self) -> int:
        return time.perf_counter_ns() + self._offset

    async def sleep_until(self, moment: int) -> None:
        # In short stretches, because Linux lets a sleep run over by a thousandth of its length.
        while (left := moment - self.now()) > 0:
            await asyncio.sleep(min(left / SECOND, 0.5))


async def watch(run: Run, clock: Clock) -> None:
    """Until cancelled, adds up in `run` how long the event loop was late and how long its core was full."""
    window_start, cpu_before = clock.now(), time.thread_time_ns()
    while True:
        due = clock.now() + _TICK
        try:
            await asyncio.sleep(_TICK / SECOND)
        finally:
            run.end = now = clock.now()
            if now - due > LATE:
                run.stalled += now - due
            if (window := now - window_start) >= _CPU_WINDOW:
                cpu = time.thread_time_ns()
                if cpu - cpu_before > _SATURATED * window:
                    run.saturated += window
                window_start, cpu_before = now, cpu
