"""The servers under study. This class uses them as they run; its subclasses also start and stop them."""

import asyncio
import os
import shutil
import time
from contextlib import suppress
from pathlib import Path

import psutil

from horus_rules.engines.serving import ENGINES, Description, Engine, Launch
from horus_rules.errors import HorusError
from horus_rules.ingest.records.capture_files import Gap, Manifest
from horus_rules.lab.capture.options import CaptureOptions
from horus_rules.lab.capture.processes import Family, serving
from horus_rules.lab.capture.server import Server, ServerError, is_loopback, refusal
from horus_rules.lab.load.replica import base_url
from horus_rules.masking import Masker, secrets_in


class Deployment:
    started_by_us = False

    def __init__(self, options: CaptureOptions, scratch: Path, family: Family, manifest: Manifest) -> None:
        self.options, self.scratch, self.family, self.manifest = options, scratch, family, manifest
        self.engine: Engine | None = ENGINES.get(options.engine or "")
        self.admin_key = options.admin_key
        self.servers: list[Server] = []
        self._earlier_traces: set[Path] = set()

    def prepare(self) -> None:
        """Refuses what cannot work, before anything is started or written."""
        self.add_servers(list(self.options.attach), self.options.api_key)
        asyncio.run(self._identify())

    def add_servers(self, addresses: list[str], api_key: str | None) -> None:
        urls = [base_url(address) for address in addresses]
        if len(set(urls)) < len(urls):
            raise HorusError("An address is given twice, which would count its GPUs twice. Drop one.")
        self.servers = [Server(url, self.scratch / f"server-{n}", api_key) for n, url in enumerate(urls)]
        for server in self.servers:
            (server.staging / "traces").mkdir(parents=True)

    def lacks(self, what: str, why: str, server: Server | None = None) -> None:
        """The first reason stands."""
        name = server.name if server else None
        if not any(gap.what == what and gap.server in (name, None) for gap in self.manifest.missing):
            self.manifest.missing.append(Gap(what, why, name))

    def masker(self) -> Masker:
        keys = [self.admin_key, *(server.api_key for server in self.servers)]
        return Masker([*filter(None, keys), *secrets_in(self.manifest.command, self.options.environment)])

    async def start(self) -> None:
        """Returns without waiting for the servers."""

    async def _identify(self) -> None:
        for server in self.servers:
            status, text = await server.ask("/v1/models", min(self.options.timeout, 10))
            if status != 200:
                step = "Give its key with --api-key" if status in (401, 403) else "Check that it is up there"
                raise HorusError(f"{refusal(server.url + '/v1/models', status, text)}. {step}.")
            self.engine = self.engine or next((e for name, e in ENGINES.items() if f'"{name}"' in text), None)
        if not self.engine:
            raise HorusError("The server does not say which engine it is. Give --engine vllm or sglang.")
        with suppress(psutil.Error, IndexError):
            command = self.processes(self.servers[0])[0].cmdline()
            if len(self.servers) == 1 and self.engine.arguments(command) is not None:
                self.manifest.command, self.manifest.requested = command, self.engine.requested(command)

    async def wait_until_ready(self) -> None:
        deadline = time.monotonic() + self.options.start_timeout
        for server in self.servers:
            while not await server.is_healthy(min(30, self.options.start_timeout)):
                if time.monotonic() > deadline:
                    waited = f"{self.options.start_timeout:g} s ({self.options.prefix}start-timeout)"
                    raise ServerError(f"the server at {server.url} was not ready after {waited}", server)
                self.check()
                await asyncio.sleep(0.1)

    async def describe(self, server: Server) -> Description:
        assert self.engine
        timeout, routes = self.options.timeout, self.engine.info_routes
        server.description = self.engine.describe({r: await server.document(r, timeout) for r in routes})
        return server.description

    def check(self) -> None:
        """Raises `ServerError` if a server is known to have ended."""

    def processes(self, server: Server) -> list[psutil.Process]:
        """The server's own, oldest first, where they are on this machine."""
        found = serving(server.port) if is_loopback(server.host) else []
        with suppress(psutil.Error):
            # A tunnel listens here too, for a server that is elsewhere.
            if found and self.engine and self.engine.name in " ".join(found[0].cmdline()).lower():
                return found
        return []

    def launch(self, server: Server) -> Launch:
        traces = server.description.traces or str(server.staging / "traces")
        if not server.description.traces and not self.processes(server):
            traces = f"{self.remote_folder(server)}/traces"
        return Launch(self.options.profiler, traces, self.admin_key or "", server.description.gpus != 0)

    def remote_folder(self, server: Server) -> str:
        return f"{self.options.remote_folder.rstrip('/')}/{self.scratch.name}/{server.name}"

    async def start_profiler(self, server: Server) -> str:
        """Returns what went wrong, or nothing."""
        assert self.engine
        if not (self.started_by_us or self.options.fetch or self.processes(server)):
            return "the server would write it where capture cannot read; give a --fetch command"
        self._earlier_traces |= self._traces_beside(server)
        problem = await self._post(server, "/start_profile", self.engine.profile_request(self.launch(server)))
        hint = "" if self.started_by_us else f"; {self.engine.how_to_allow_profiling}"
        return problem and problem + hint

    async def stop_profiler(self, server: Server) -> str:
        return await self._post(server, "/stop_profile", {})

    async def gather(self, server: Server) -> None:
        """Brings the server's files into its staging folder."""
        if self.options.fetch:
            await self.fetch(server)
        elif self.manifest.profiled:
            for trace in self._traces_beside(server) - self._earlier_traces:
                shutil.copyfile(trace, server.staging / "traces" / trace.name)

    async def fetch(self, server: Server) -> None:
        into = self.scratch / "fetched"
        shutil.rmtree(into, ignore_errors=True)
        into.mkdir()
        if problem := await self.shell(self.options.fetch or "", server, HORUS_INTO=str(into)):
            self.manifest.warnings.append(f"The --fetch command for {server.name} {problem}.")
        for path in sorted(into.rglob("*")):
            name = path.relative_to(into)
            if path.is_file() and not path.is_symlink() and name.parts[0] != "plugin":
                (server.staging / name).parent.mkdir(parents=True, exist_ok=True)
                path.replace(server.staging / name)

    async def stop(self) -> None:
        """Stops what ending our own processes would not."""

    async def shell(self, command: str, server: Server, **variables: str) -> str:
        environment = self.variables(server) | variables
        log = self.scratch / "command.log"
        return await self.family.run(["/bin/sh", "-c", command], environment, log, self.options.start_timeout)

    def variables(self, server: Server) -> dict[str, str]:
        """The environment of the user's own commands."""
        return dict(os.environ) | {
            "HORUS_SERVER": str(self.servers.index(server)),
            "HORUS_ADDRESS": server.url,
            "HORUS_HOST": server.host,
            "HORUS_PORT": str(server.port),
            "HORUS_FOLDER": self.remote_folder(server),
        }

    async def _post(self, server: Server, route: str, body: object) -> str:
        status, text = await server.ask(route, self.options.timeout, body, self.admin_key)
        return "" if status == 200 else refusal(route, status, text)

    def _traces_beside(self, server: Server) -> set[Path]:
        folder = server.description.traces
        return set(Path(folder).glob("*.json*")) if folder and self.processes(server) else set()
