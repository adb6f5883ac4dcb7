"""Servers that the user's own commands start, stop and fetch from: containers, clusters, other machines."""

import asyncio
import secrets
import shlex
import subprocess
import time
from contextlib import suppress

import psutil

from horus_rules.engines import recorder
from horus_rules.engines.serving import Engine, Launch, recognise
from horus_rules.errors import HorusError
from horus_rules.lab.capture.causes import how_it_ended
from horus_rules.lab.capture.deployment import Deployment
from horus_rules.lab.capture.nsight import remote_launcher
from horus_rules.lab.capture.server import Server, ServerError, is_loopback


class Remote(Deployment):
    started_by_us = True
    engine: Engine

    def prepare(self) -> None:
        words: list[str] = []
        with suppress(ValueError):
            words = shlex.split(self.options.start or "")
        if not (engine := self.engine or recognise(words)):
            raise HorusError("--start does not say which engine it runs. Give --engine vllm or sglang.")
        if self.options.profiler != "none" and not self.options.fetch:
            raise HorusError("The traces need a --fetch command. Give one, or use --profiler none.")
        self.engine, self.admin_key = engine, self.admin_key or secrets.token_hex()
        self.add_servers(list(self.options.addresses), self.options.api_key)
        self.manifest.command = words
        self._starts: dict[Server, subprocess.Popen[bytes]] = {}
        if not all(is_loopback(server.host) for server in self.servers):
            self.manifest.warnings.append(
                "A server was reached over the network, where its profiling routes were open during the run."
            )

    async def start(self) -> None:
        for server in self.servers:
            if await server.is_healthy(5):
                raise HorusError(f"{server.url} answers before --start has run. Stop it, or use --attach.")
        for server in self.servers:
            command = ["/bin/sh", "-c", self.options.start or ""]
            self._starts[server] = self.family.start(command, self.variables(server), server.log)

    def variables(self, server: Server) -> dict[str, str]:
        folder, plugin = self.remote_folder(server), self.scratch / "plugin"
        switches = self.engine.switches(self.launch(server))
        added = switches.environment | recorder.install(plugin, f"{folder}/recorder", {})
        added["PYTHONPATH"] = f"{folder}/plugin"
        self.manifest.added = [*switches.flags, *sorted(added)]
        return super().variables(server) | {
            "HORUS_FLAGS": " ".join(switches.flags),
            "HORUS_ENV": " ".join(f"{name}={value}" for name, value in added.items()),
            "HORUS_PLUGIN": str(plugin),
            "HORUS_NSYS": " ".join(remote_launcher(folder)) if self.options.profiler == "nsys" else "",
        }

    def check(self) -> None:
        for server, start in self._starts.items():
            if status := start.poll():
                raise ServerError(f"the --start command for {server.url} {how_it_ended(status)}", server)

    def processes(self, server: Server) -> list[psutil.Process]:
        return []

    def launch(self, server: Server) -> Launch:
        traces = f"{self.remote_folder(server)}/traces"
        return Launch(self.options.profiler, traces, self.admin_key or "", server.description.gpus != 0)

    async def gather(self, server: Server) -> None:
        if not self.options.fetch or server not in self._starts:
            return
        await self.fetch(server)
        # `nsys` goes on writing its report after the engine has answered.
        before, deadline = None, time.monotonic() + self.options.timeout
        while self.options.profiler == "nsys" and self.manifest.profiled and time.monotonic() < deadline:
            sizes = {path: path.stat().st_size for path in server.staging.rglob("*.sqlite")}
            if sizes and sizes == before:
                return
            before = sizes
            await asyncio.sleep(min(10, self.options.timeout / 10))
            await self.fetch(server)

    async def stop(self) -> None:
        for server in self._starts:
            if problem := await self.shell(self.options.stop or "", server):
                warning = f"The --stop command {problem}, so {server.url} may still be running."
                self.manifest.warnings.append(warning)
