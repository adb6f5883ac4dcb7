"""A server that is a process of ours, on loopback."""

import asyncio
import os
import secrets
import shutil
import socket
import subprocess
from collections.abc import Mapping
from pathlib import Path

import psutil

from horus_rules.engines import recorder
from horus_rules.engines.serving import Engine, Launch, recognise
from horus_rules.engines.serving.arguments import given, width
from horus_rules.engines.serving.engine import LOOPBACK
from horus_rules.errors import HorusError
from horus_rules.lab.capture.causes import how_it_ended
from horus_rules.lab.capture.deployment import Deployment
from horus_rules.lab.capture.nsight import Session
from horus_rules.lab.capture.processes import listening
from horus_rules.lab.capture.server import Server, ServerError, is_loopback

RUN_ELSEWHERE = {"docker", "podman", "nerdctl", "kubectl", "srun", "sbatch", "ssh"}
_SHARED_VARIABLES = ("CUDA_VISIBLE_DEVICES", "NCCL_", "PYTORCH_", "TORCH_", "OMP_NUM_THREADS")
_RANGES, _NO_NVTX = "step ranges in the trace", "`nvtx` package is missing"
_OWN_RENDEZVOUS = {"GLOO_SOCKET_IFNAME": "lo", "NCCL_SOCKET_IFNAME": "lo"}


class Local(Deployment):
    started_by_us = True
    engine: Engine
    words: tuple[str, ...]  # this and the next are known once it is started
    variables_added: dict[str, str]
    _child: subprocess.Popen[bytes] | None = None
    _legacy = False
    _ready = False
    _names_steps = False

    def prepare(self) -> None:
        command, environment = list(self.options.command), self.options.environment
        if Path(command[0]).name in RUN_ELSEWHERE:
            raise HorusError(
                f"`{command[0]}` runs the server where capture cannot follow it. "
                "Use --start, --stop, --fetch and --address; docs/capture.md has recipes."
            )
        if not can_run(command[0], self.options.directory, environment):
            raise HorusError(
                f"`{command[0]}` is not a program that can be run. Check its name, and the PATH."
            )
        if not (engine := self.engine or recognise(command)):
            raise HorusError("The command does not say which engine it runs. Give --engine vllm or sglang.")
        self.engine, self._requested = engine, engine.requested(command)
        own_key = (given(self._requested, "api_key") or "").split(" ")[0] or environment.get("VLLM_API_KEY")
        self.add_servers([self._address()], self.options.api_key or own_key)
        self.admin_key = given(self._requested, "admin_api_key") or self.admin_key or secrets.token_hex()
        self._nsys = Session(self.family, self.scratch) if self.options.profiler == "nsys" else None
        self._refuse_what_is_not_local(self.servers[0])
        prefixes = engine.variable_prefixes + _SHARED_VARIABLES
        variables = {name: value for name, value in environment.items() if name.startswith(prefixes)}
        self.manifest.command, self.manifest.requested = command, self._requested | variables

    def _address(self) -> str:
        if self.options.addresses:
            return self.options.addresses[0]
        if "port" not in self._requested and self.engine.arguments(self.options.command) is None:
            raise HorusError("The command does not say where the server will listen. Give --address.")
        host = self._requested.get("host", LOOPBACK)
        return (
            f"{f'[{host}]' if ':' in host else host}:{self._requested.get('port', self.engine.default_port)}"
        )

    def _refuse_what_is_not_local(self, server: Server) -> None:
        for host in (self._requested.get("host", LOOPBACK), server.host):
            if not is_loopback(host):
                raise HorusError(
                    f"`{host}` would open the server and its profiling routes to the network. "
                    f"A server that capture starts listens on loopback only: drop --host, or use {LOOPBACK}."
                )
        if width(self._requested, "nnodes") > 1:
            raise HorusError("A server on several nodes needs --start and --stop; see docs/capture.md.")
        if self._requested.get("port", str(server.port)) != str(server.port):
            raise HorusError(f"--address names port {server.port}, and the command another. Drop one.")
        try:
            family = socket.AF_INET6 if ":" in server.host else socket.AF_INET
            socket.create_server((server.host, server.port), family=family).close()
        except OSError as error:
            raise HorusError(
                f"Port {server.port} cannot be used ({os.strerror(error.errno or 0)}). Choose another, or "
                "use --attach for a server that is already running."
            ) from None

    async def start(self) -> None:
        (server,) = self.servers
        switches = self.engine.switches(self.launch(server))
        flags = [*switches.flags, "--host", server.host, "--port", str(server.port)]
        added = _OWN_RENDEZVOUS | self.engine.loopback(self._requested, self.scratch) | switches.environment
        environment = self.options.environment
        if self.options.recorder:
            added |= recorder.install(self.scratch / "plugin", server.staging / "recorder", environment)
        self.manifest.added = [*flags, *sorted(added)]
        self.words, self.variables_added = (*self.options.command, *flags), added
        command = [*(self._nsys.launcher() if self._nsys else ()), *self.words]
        whole = {**environment, "PYTHONUNBUFFERED": "1", **added}
        self._child = self.family.start(command, whole, server.log, self.options.directory)

    async def wait_until_ready(self) -> None:
        (server,) = self.servers
        try:
            await super().wait_until_ready()
        except ServerError:
            if not await self._start_again_if_too_old():
                raise
            await super().wait_until_ready()
        sockets = listening(self.family.members())
        if not any(port == server.port for _, port in sockets):
            raise ServerError(f"what answers on port {server.port} is not the server that we started", server)
        public = {port: name for (host, port), name in sockets.items() if not is_loopback(host)}
        if server.port in public:
            raise ServerError(
                "the server listens beyond loopback, so the command must have dropped --host", server
            )
        if public:
            ports = ", ".join(f"{port} ({name})" for port, name in sorted(public.items()))
            self.manifest.warnings.append(f"Ports that no flag controls were open beyond loopback: {ports}.")
        self._ready = True

    async def _start_again_if_too_old(self) -> bool:
        (server,) = self.servers
        lines = server.log.read_text(errors="replace").splitlines()
        refused = any("unrecognized arguments" in line and self.engine.recent_flag in line for line in lines)
        if self._legacy or not refused:
            return False
        await self.stop()
        self._legacy = True
        server.log.unlink()
        await self.start()
        return True

    def check(self) -> None:
        status = self._child.poll() if self._child else None
        in_background = status == 0 and not self._nsys and self.family.members()
        if status is not None and not in_background:
            when = "during the run" if self._ready else "before it was ready"
            raise ServerError(f"the server {how_it_ended(status)} {when}", self.servers[0])

    def processes(self, server: Server) -> list[psutil.Process]:
        return self.family.members()

    def launch(self, server: Server) -> Launch:
        gpus, traces = server.description.gpus, str(server.staging / "traces")
        has_gpu = _has_nvidia_driver() if gpus is None and self._nsys else gpus != 0
        return Launch(self.options.profiler, traces, self.admin_key or "", has_gpu, self._legacy)

    async def start_profiler(self, server: Server) -> str:
        if not self._nsys:
            return await super().start_profiler(server)
        if problem := await self._nsys.start(self.options.timeout):
            return problem
        self._names_steps = self.engine.names_steps_on_request and not await super().start_profiler(server)
        if self.engine.names_steps_on_request and not self._names_steps:
            self.lacks(_RANGES, "the engine gives `nsys` none on this device or release")
        return ""

    async def stop_profiler(self, server: Server) -> str:
        if not self._nsys:
            return await super().stop_profiler(server)
        problem = await self._nsys.stop(self.options.timeout)
        if self._names_steps:
            await super().stop_profiler(server)
        return problem

    async def gather(self, server: Server) -> None:
        if self._nsys and self.manifest.profiled:
            target = server.staging / "traces" / "nsight.sqlite"
            if problem := await self._nsys.export(target, self.options.start_timeout):
                self.lacks("trace", problem, server)
            elif _NO_NVTX in server.log.read_text(errors="replace"):
                self.lacks(_RANGES, "the engine needs the `nvtx` package for them", server)
        elif self.manifest.profiled:
            await self._let_every_rank_write(server)

    async def _let_every_rank_write(self, server: Server) -> None:
        """Only the first rank of a server with replicas is sure to have finished when it answers."""
        before, ranks = None, server.description.gpus or 1
        for _ in range(60 if ranks > 1 else 0):
            sizes = {path: path.stat().st_size for path in (server.staging / "traces").glob("*.json*")}
            if sizes == before and len(sizes) >= ranks:
                return
            before = sizes
            await asyncio.sleep(0.5)

    async def stop(self) -> None:
        if self._nsys and self._child:
            await self._nsys.shut_down()


def can_run(program: str, directory: Path, environment: Mapping[str, str]) -> bool:
    located = str((directory / program).absolute()) if "/" in program else program
    return bool(shutil.which(located, path=environment.get("PATH")))


def _has_nvidia_driver() -> bool:
    return Path("/dev/nvidiactl").exists() or Path("/dev/dxg").exists()  # the second is WSL's
