"""One start of one arm's server: read back, warmed up, measured, asked by the quality gate, and stopped."""

import asyncio
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from horus_rules.engines.controls import CONTROLS
from horus_rules.engines.flags import spell
from horus_rules.errors import HorusError
from horus_rules.ingest.records.capture_files import Manifest
from horus_rules.ingest.records.logs import reader as logs
from horus_rules.lab import quality
from horus_rules.lab.capture import CaptureOptions
from horus_rules.lab.capture.causes import explain
from horus_rules.lab.capture.local import Local
from horus_rules.lab.capture.ports import free_port
from horus_rules.lab.capture.processes import Family
from horus_rules.lab.capture.sending import SETTLE_S, RequestsFailed, send, unless_it_dies
from horus_rules.lab.capture.server import ServerError
from horus_rules.lab.load import LoadResult, Plan
from horus_rules.lab.load.plan import DEFAULT_CONCURRENCY
from horus_rules.lab.load.result import encode_timings
from horus_rules.lab.quality import Probe
from horus_rules.lab.verify.bench import Bench
from horus_rules.lab.verify.command import Command
from horus_rules.lab.verify.experiment import Experiment
from horus_rules.lab.verify.figures import level_of
from horus_rules.lab.verify.records import Level, Run, Served, Start
from horus_rules.progress import Progress
from horus_rules.units import SECOND

_RESET_TRIES = 20


def command_for(bench: Bench, command: Command, start: Start) -> Command:
    """With its pin and its GPUs."""
    server = bench.pilot.server
    added = [word for flag, value in start.pins.items() for word in spell(flag, value).split()]
    refused = CONTROLS[bench.engine.name].unpinnable if start.pins else ()
    if (visible := server.second_gpus if start.slot else bench.visible) is not None:
        added.append(f"CUDA_VISIBLE_DEVICES={visible}")
    if server.gpus:  # so that the numbers are those of `nvidia-smi`
        added.append("CUDA_DEVICE_ORDER=PCI_BUS_ID")
    return command.changed(bench.engine, added, refused)


def profiling(bench: Bench, command: Command, output: Path, source_index: bool) -> CaptureOptions:
    """A capture under the heaviest load, of the command as it would be deployed: with no pin."""
    load = {"workload": bench.plans[-1].workload, "warm_up": bench.pilot.workload.warm_up}
    start = Start(kind="profiled", arm="control")
    return _options(
        bench, command_for(bench, command, start), output=output, source_index=source_index, **load
    )


def _options(bench: Bench, command: Command, **more: Any) -> CaptureOptions:
    port = free_port()
    return CaptureOptions(
        command=command.on_port(port),
        environment=command.environment(bench.inherited),
        directory=bench.directory,
        addresses=[f"127.0.0.1:{port}"],
        engine=bench.engine.name,
        start_timeout=bench.pilot.server.start_timeout / SECOND,
        timeout=bench.pilot.server.timeout / SECOND,
        prefix="server.",
        **more,
    )


class Trial:
    """`run` and `files` grow as it goes, so they hold what there is however it ends."""

    def __init__(
        self, experiment: Experiment, run: Run, scratch: Path, family: Family, tell: Progress
    ) -> None:
        self.run, self.family, self._experiment, self._tell = run, family, experiment, tell
        self.files: dict[str, bytes] = {}
        self._controls = CONTROLS[experiment.design.engine]
        command = command_for(experiment.bench, experiment.commands[run.arm], run)
        options = _options(experiment.bench, command, profiler="none", recorder=False)
        self._deployment, self._timeout = Local(options, scratch, family, Manifest()), options.timeout
        self._deployment.prepare()
        (self._server,), self._masker = self._deployment.servers, self._deployment.masker()

    async def start(self) -> None:
        with self._noting_failure():
            self._tell("starting", 0)
            await self._deployment.start()
            exact = Command(
                words=self._deployment.words, env=self.run.command.env | self._deployment.variables_added
            )
            self._note(command=exact.masked(self._masker))
            await self._deployment.wait_until_ready()
            await unless_it_dies(self._deployment, self._read_back())

    async def measure(self, plans: Sequence[Plan], earlier: list[Probe]) -> None:
        with self._noting_failure():
            await unless_it_dies(self._deployment, self._measure(plans, earlier))
            self._note(status="done")

    @contextmanager
    def _noting_failure(self) -> Iterator[None]:
        try:
            yield
        except HorusError as error:
            text = f"{str(error)[0].upper()}{str(error)[1:].rstrip('.')}."
            if isinstance(error, ServerError | RequestsFailed):
                text += explain(self._server.log, self._masker)
            self._note(status="failed", failure=self._masker.text(text))

    async def _read_back(self) -> None:
        found = await self._deployment.describe(self._server)
        if not (cache := self._controls.cache(found.effective)):
            why = "so it cannot be pinned. A wrapper must pass its arguments and variables on to the engine"
            raise HorusError(f"The server does not show its KV cache's size, {why}.")
        served = Served(
            version=found.version,
            model=found.model,
            gpus=found.gpus,
            cache=cache,
            effective=self._masker.document(found.effective),
            requested=self._masker.document(self._logged_flags() | self._deployment.manifest.requested),
        )
        self._note(served=served)

    def _logged_flags(self) -> dict[str, str]:
        """Those that its log says it was given, which include a wrapper's own."""
        with suppress(HorusError, IndexError):
            return dict(logs.read(self._server.log)[-1].requested)
        return {}

    async def _measure(self, plans: Sequence[Plan], earlier: list[Probe]) -> None:
        bench = self._experiment.bench
        for number, plan in enumerate(plans, start=1):
            of = f" at level {number} of {len(plans)}" * (len(plans) > 1)
            requests = bench.pilot.workload.warm_up or 2 * (plan.concurrency or DEFAULT_CONCURRENCY)
            await self._send(f"warming up{of}", plan.for_warm_up(requests), LoadResult())
            self._note(levels=[*self.run.levels, await self._level(f"measuring{of}", plan, number)])
        if self.run.kind != "sizing" and quality.is_wanted(self.run.arm, earlier):
            await self._probe(earlier)

    async def _level(self, stage: str, plan: Plan, number: int) -> Level:
        was_reset, before, load = await self._reset_cache(), await self._hit_tokens(), LoadResult()
        try:
            await self._send(stage, plan, load)
        finally:
            self.files[f"client-{number}.jsonl"] = encode_timings(load)
        after = await self._hit_tokens()
        hits = None if before is None or after is None else after - before
        return level_of(load, self._experiment.design.targets, hits, was_reset)

    async def _send(self, stage: str, plan: Plan, result: LoadResult) -> None:
        await send(self._deployment, plan, result, lambda _, ended: self._tell(stage, ended / plan.requests))
        await asyncio.sleep(SETTLE_S)

    async def _reset_cache(self) -> bool:
        """An engine refuses while it still holds a request's blocks."""
        for _ in range(_RESET_TRIES):
            status, text = await self._server.ask(self._controls.reset_route, self._timeout, {})
            if status == 200 and not re.search(r'"success":\s*false', text):
                return True
            await asyncio.sleep(SETTLE_S)
        return False

    async def _hit_tokens(self) -> float | None:
        status, text = await self._server.metrics(self._timeout)
        counts = re.findall(rf"^{self._controls.hit_counter}(?:\{{.*\}})? (\S+)", text, re.MULTILINE)
        is_counting = status == 200 and f"\n{self._experiment.design.engine}:" in f"\n{text}"
        return (
            sum(map(float, counts)) if is_counting else None
        )  # a counter may appear only with its first hit

    async def _probe(self, earlier: list[Probe]) -> None:
        material, engine = self._experiment.bench.material, self._experiment.design.engine
        self._note(material=material.fingerprint)

        def tell(share: float) -> None:
            self._tell("scoring answers", share)

        try:
            tell(0)
            self._note(
                probe=await quality.probe(
                    self._server, engine, self.run.arm, material, earlier, self._timeout, tell
                )
            )
        except HorusError as error:  # the timings stand, unless the server has gone
            if not await self._server.is_healthy(min(self._timeout, 30)):
                await asyncio.sleep(SETTLE_S)
                raise ServerError(
                    "the server stopped answering while its answers were scored", self._server
                ) from None
            self._note(probe_failure=self._masker.text(str(error)))

    def _note(self, **fields: object) -> None:
        self.run = self.run.model_copy(update=fields)
