"""Profiles a bounded, steady stretch of the measured load, on every server at once."""

import asyncio
import time
from contextlib import suppress

from horus_rules.ingest.records.capture_files import Period
from horus_rules.lab.capture.deployment import Deployment
from horus_rules.lab.capture.gil import GilSampler
from horus_rules.lab.capture.server import Server
from horus_rules.lab.load.plan import DEFAULT_CONCURRENCY, Plan
from horus_rules.units import SECOND, format_duration


class Stretch:
    def __init__(self, deployment: Deployment, plan: Plan) -> None:
        self._deployment, self._options, self._manifest = deployment, deployment.options, deployment.manifest
        self._profiling: list[Server] = []
        sampled = () if self._options.profiler == "nsys" else deployment.servers
        self._samplers = [GilSampler(deployment, server) for server in sampled]
        self._steady, self._load_ended = asyncio.Event(), asyncio.Event()
        self._steady_after, self._is_open = max(1, plan.requests // 5), not plan.concurrency
        # A load of one wave has no steady part, and would be over by the time that a request had ended.
        is_short = plan.requests < 2 * (plan.concurrency or DEFAULT_CONCURRENCY)
        self.from_the_start = self._options.profile_after == 0 or (
            self._options.profile_after is None and is_short
        )

    def on_progress(self, first_tokens: int, finished: int) -> None:
        # Open arrivals may come in one burst, which is nearly over once some of it has ended.
        requests = first_tokens if self._is_open else finished
        if requests >= self._steady_after and self._options.profile_after is None:
            self._steady.set()

    def on_load_end(self) -> None:
        self._load_ended.set()
        self._steady.set()

    async def follow_load(self) -> None:
        if not self.from_the_start:
            await _wait(self._steady, self._options.profile_after)
            if self._load_ended.is_set():
                what = "GIL samples" if self._options.profiler == "none" else "trace"
                self._deployment.lacks(what, "the load ended first; send more, or use --profile-after 0")
                return
            await self.start()
        await _wait(self._load_ended, self._options.profile_seconds)
        await self.stop()

    async def start(self) -> None:
        asked = time.time_ns()
        if self._options.profiler != "none":
            await asyncio.gather(*map(self._start_profiler, self._deployment.servers))
        if self._profiling:
            self._manifest.profiled = Period(now := time.time_ns(), now)
            self._manifest.paused.append(Period(asked, now))
        await asyncio.gather(*(sampler.start() for sampler in self._samplers))

    async def stop(self) -> None:
        """Does nothing the second time."""
        await asyncio.gather(*(sampler.stop() for sampler in self._samplers))
        if self._profiling:
            asked = time.time_ns()
            if self._manifest.profiled:
                self._manifest.profiled.end = asked
            await asyncio.gather(*map(self._stop_profiler, list(self._profiling)))
            self._manifest.paused.append(Period(asked, time.time_ns()))

    def warnings(self, load: Period) -> list[str]:
        if not (profiled := self._manifest.profiled):
            return []
        if profiled.start >= load.end:
            return ["The load ended as the profiler started, so the trace is of an idle server. Send more."]
        paused = sum(
            max(0, min(pause.end, load.end) - max(pause.start, load.start)) for pause in self._manifest.paused
        )
        if paused < SECOND // 10:
            return []
        share = f"{format_duration(paused)} of the load's {format_duration(load.end - load.start)}"
        return [
            f"The profiler took {share} to start and to write, which can hold requests up. "
            "For timings, use --profiler none."
        ]

    async def _start_profiler(self, server: Server) -> None:
        self._profiling.append(server)  # first, so that it is stopped even if we are interrupted here
        if problem := await self._deployment.start_profiler(server):
            self._profiling.remove(server)
            self._deployment.lacks("trace", problem, server)

    async def _stop_profiler(self, server: Server) -> None:
        self._profiling.remove(server)
        if problem := await self._deployment.stop_profiler(server):
            self._manifest.warnings.append(f"The profiler of {server.name} may not have stopped: {problem}.")


async def _wait(event: asyncio.Event, seconds: float | None) -> None:
    with suppress(TimeoutError):
        await asyncio.wait_for(event.wait(), seconds)
