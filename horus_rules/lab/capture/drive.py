"""The run itself: start the servers, learn what they are, warm them up, and measure a load."""

import asyncio
import shutil
import time
from collections.abc import Callable
from pathlib import Path

import msgspec

from horus_rules.errors import HorusError
from horus_rules.ingest.records.capture_files import Flags, Period, ServerEntry
from horus_rules.lab.capture import locate
from horus_rules.lab.capture.deployment import Deployment
from horus_rules.lab.capture.monitor import Monitor
from horus_rules.lab.capture.sending import SETTLE_S, send, unless_it_dies
from horus_rules.lab.capture.server import Server
from horus_rules.lab.capture.stretch import Stretch
from horus_rules.lab.load import LoadResult, Plan
from horus_rules.lab.load.plan import DEFAULT_CONCURRENCY
from horus_rules.progress import Progress


class Drive:
    def __init__(self, deployment: Deployment, plan: Plan, progress: Progress) -> None:
        self._deployment, self._plan, self._progress = deployment, plan, progress
        self._options, self._manifest = deployment.options, deployment.manifest
        self.load = LoadResult()
        self.sources: dict[Server, Path] = {}
        self.stretch: Stretch | None = None

    async def run(self) -> None:
        deployment, monitor = self._deployment, Monitor(self._deployment)
        try:
            self._progress("Waiting for the server", 0)
            began = time.time_ns()
            await deployment.start()
            await deployment.wait_until_ready()
            if deployment.started_by_us:
                self._manifest.starting = Period(began, time.time_ns())
            await unless_it_dies(deployment, self._use_servers(monitor))
        finally:
            monitor.close()

    async def _use_servers(self, monitor: Monitor) -> None:
        for server in self._deployment.servers:
            await self._describe(server)
        await self._describe_deployment()
        concurrency = self._plan.concurrency or DEFAULT_CONCURRENCY
        requests = 2 * concurrency if self._options.warm_up is None else self._options.warm_up
        if requests:
            await self._send("Warming up", self._plan.for_warm_up(requests), LoadResult())
            await asyncio.sleep(SETTLE_S)
        await self._measure(monitor)

    async def _measure(self, monitor: Monitor) -> None:
        self.stretch = stretch = Stretch(self._deployment, self._plan)
        monitor.begin()
        if stretch.from_the_start:
            await stretch.start()
        await monitor.sample(required=True)
        sampling = asyncio.create_task(monitor.keep_sampling())
        profiling = asyncio.create_task(stretch.follow_load())
        try:
            await self._send("Measuring", self._plan, self.load, stretch.on_progress)
            stretch.on_load_end()
            sampling.cancel()
            await asyncio.sleep(SETTLE_S)
            await monitor.sample(required=True)
            self._progress("Waiting for the profiler", 0)
            await profiling
        finally:
            sampling.cancel()
            profiling.cancel()
            if self.load.run.start:
                self._manifest.measured = Period(self.load.run.start, self.load.run.end)
                self._manifest.warnings += stretch.warnings(self._manifest.measured)

    async def _send(
        self, stage: str, plan: Plan, result: LoadResult, tell: Callable[[int, int], None] = lambda *_: None
    ) -> None:
        def follow(first_tokens: int, finished: int) -> None:
            self._progress(stage, finished / plan.requests)
            tell(first_tokens, finished)

        await send(self._deployment, plan, result, follow)

    async def _describe(self, server: Server) -> None:
        deployment, engine = self._deployment, self._deployment.engine
        assert engine
        description = await deployment.describe(server)
        if description.effective:
            flags = Flags(
                engine=engine.name,
                engine_version=description.version,
                role=description.role,
                effective=description.effective,
            )
            (server.staging / "flags.json").write_bytes(msgspec.json.format(msgspec.json.encode(flags)))
        else:
            why = f"the server does not show them; {engine.how_to_show_flags}"
            deployment.lacks("effective flags or GPU count", why, server)
        if description.records_stacks and self._options.profiler == "torch":
            self._manifest.warnings.append("The server records Python stacks, which inflates its host gaps.")

        processes = deployment.processes(server)
        if config := locate.model_config(description, processes):
            shutil.copyfile(config, server.staging / "config.json")
        if self._options.source_index:
            source = self._options.engine_source or locate.engine_package(engine.name, processes)
            if source:
                self.sources[server], self._manifest.source = source, str(source.absolute())
            self._manifest.python = next((str(path) for path, _ in locate.interpreters(processes)), None)

    async def _describe_deployment(self) -> None:
        manifest, servers = self._manifest, self._deployment.servers
        described = [server.description for server in servers]
        manifest.servers = [
            ServerEntry(folder=s.name, address=s.url, role=s.description.role, gpus=s.description.gpus)
            for s in servers
        ]
        counts = [description.gpus for description in described if description.gpus is not None]
        manifest.gpus = sum(counts) if len(counts) == len(servers) else None
        manifest.engine_version, manifest.model = described[0].version, described[0].model
        if not manifest.model or manifest.model.startswith("/"):
            served = (await servers[0].document("/v1/models", self._options.timeout)).get("data") or [{}]
            manifest.model = served[0].get("id", manifest.model)
        if len({(description.version, description.model) for description in described}) > 1:
            manifest.warnings.append("The servers differ in their model or their engine's version.")
        if len(servers) > 1 and any(d.role for d in described) and not self._options.router:
            raise HorusError(
                "These are separate prefill and decode servers. Give their --router for the load."
            )
