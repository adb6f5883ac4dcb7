"""Samples each server's `/metrics`, and this machine's GPUs, for as long as the measured load runs."""

import asyncio
import re
import time
from pathlib import Path

import msgspec

from horus_rules.ingest.records.capture_files import METRICS, Dump, Header
from horus_rules.ingest.records.capture_nvml import Machine
from horus_rules.lab.capture.deployment import Deployment
from horus_rules.lab.capture.nvml import Gpus, NoNvmlError
from horus_rules.lab.capture.server import Server, is_loopback, refusal

EVERY_S = 1
_HELP = re.compile(r"^# HELP .*\n", re.MULTILINE)
_NVML = "NVML samples"


class Monitor:
    def __init__(self, deployment: Deployment) -> None:
        """Made before the servers start, to see what was on the GPUs without them."""
        self._deployment = deployment
        self._pids: dict[Server, set[int]] = {}
        self._gpus: Gpus | None = None
        self._earlier: list[int] | None = None
        try:
            self._gpus = Gpus()
        except NoNvmlError as error:
            deployment.lacks(_NVML, str(error))
            return
        if deployment.started_by_us and len(deployment.servers) == 1:
            self._earlier = [process.pid for gpu in self._gpus.sample(()) for process in gpu.processes]

    def begin(self) -> None:
        for server in self._deployment.servers if self._gpus else ():
            pids = {process.pid for process in self._deployment.processes(server)}
            if not pids and not (is_loopback(server.host) and self._earlier is not None):
                self._deployment.lacks(_NVML, "the server is no process of this machine", server)
            else:
                self._pids[server] = pids
                _append(server.staging / "nvml.jsonl", self._machine(server))

    async def keep_sampling(self) -> None:
        began = time.monotonic()
        while True:
            # A long load stays a small file.
            await asyncio.sleep(max(EVERY_S, (time.monotonic() - began) / 200))
            await self.sample()

    async def sample(self, required: bool = False) -> None:
        await asyncio.gather(*(self._scrape(server, required) for server in self._deployment.servers))
        for server, pids in self._pids.items():
            assert self._gpus
            _append(server.staging / "nvml.jsonl", *await asyncio.to_thread(self._gpus.sample, pids))

    def close(self) -> None:
        if self._gpus:
            self._gpus.close()

    async def _scrape(self, server: Server, required: bool) -> None:
        path = server.staging / "metrics.jsonl"
        status, text = await server.metrics(self._deployment.options.timeout)
        if status == 200:
            header = [] if path.exists() else [Header(format=METRICS)]
            _append(path, *header, Dump(time.time_ns(), _HELP.sub("", text)))
        elif required:
            what = "metrics from the load's end" if path.exists() else "metrics"
            hint = "; SGLang needs --enable-metrics" if status == 404 else ""
            self._deployment.lacks(what, refusal("/metrics", status, text) + hint, server)

    def _machine(self, server: Server) -> Machine:
        assert self._gpus
        options = self._deployment.options
        visible = options.environment.get("CUDA_VISIBLE_DEVICES", "") if options.command else ""
        return msgspec.structs.replace(
            self._gpus.machine(),
            server_gpus=server.description.gpus,
            server_is_here=bool(self._pids[server]),
            earlier_pids=self._earlier,
            order=[int(gpu) for gpu in visible.split(",") if gpu.isdecimal()],
        )


def _append(path: Path, *rows: msgspec.Struct) -> None:
    with path.open("ab") as file:
        file.write(msgspec.json.Encoder().encode_lines(rows))
