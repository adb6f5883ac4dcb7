"""Makes a capture, and keeps what it has and leaves no process behind however the run ends."""

import asyncio
import signal
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from horus_rules.errors import HorusError
from horus_rules.ingest.records.capture import warnings_of
from horus_rules.ingest.records.capture_files import Manifest, ServerEntry
from horus_rules.lab.capture import folder as folders
from horus_rules.lab.capture.causes import explain
from horus_rules.lab.capture.deployment import Deployment
from horus_rules.lab.capture.drive import Drive
from horus_rules.lab.capture.local import Local
from horus_rules.lab.capture.options import CaptureOptions
from horus_rules.lab.capture.processes import Family
from horus_rules.lab.capture.remote import Remote
from horus_rules.lab.capture.sending import SETTLE_S, RequestsFailed
from horus_rules.lab.capture.server import ServerError
from horus_rules.lab.capture.signals import holding_signals, until_a_signal
from horus_rules.lab.load import Plan, Summary, prepare, write_timings
from horus_rules.progress import Progress, untold

_SALVAGE_S = 30


@dataclass(frozen=True)
class CaptureResult:
    folder: Path
    manifest: Manifest
    summary: Summary | None  # of the measured load, if it began

    @property
    def warnings(self) -> list[str]:
        return warnings_of(self.manifest)


class CaptureError(HorusError):
    """The run failed. `result` has what was captured until then."""

    def __init__(self, message: str, result: CaptureResult) -> None:
        super().__init__(message)
        self.result = result


class CaptureInterrupted(KeyboardInterrupt):
    def __init__(self, signal_number: int, result: CaptureResult) -> None:
        super().__init__()
        self.signal_number, self.result = signal_number, result


def run_capture(options: CaptureOptions, progress: Progress | None = None) -> CaptureResult:
    """Runs its own event loop, so from asynchronous code call it in a thread."""
    with holding_signals() as signals, tempfile.TemporaryDirectory(prefix="horus-") as scratch:
        return capture_in(Path(scratch), Family(), options, progress or untold, signals)


def capture_in(
    scratch: Path,
    family: Family,
    options: CaptureOptions,
    progress: Progress,
    signals: list[int],
    plan: Plan | None = None,
) -> CaptureResult:
    """For a caller that holds the signals and keeps the private folder itself, and may have read the load."""
    try:
        plan, workload = plan or prepare(options.workload), options.workload.as_table()
        kind = Local if options.command else Remote if options.start else Deployment
        deployment = kind(options, scratch, family, Manifest(profiler=options.profiler, workload=workload))
        deployment.prepare()
        return _Capture(deployment, Drive(deployment, plan, progress), signals, progress).make()
    finally:
        family.end(hurried=lambda: len(signals) > 1)


class _Capture:
    def __init__(self, deployment: Deployment, drive: Drive, signals: list[int], progress: Progress) -> None:
        self._deployment, self._drive, self._signals, self._progress = deployment, drive, signals, progress
        self._manifest = deployment.manifest
        self._manifest.servers = [ServerEntry(folder=s.name, address=s.url) for s in deployment.servers]
        self._folder = folders.create(deployment.options.output)
        self._failure: HorusError | None = None

    def make(self) -> CaptureResult:
        try:
            folders.write_manifest(self._folder, self._manifest, self._deployment.masker())
            asyncio.run(self._run())
            self._deployment.family.end(hurried=lambda: len(self._signals) > 1)
            result = self._write()
        except OSError as error:
            place = error.filename or self._folder
            next_step = "Check that it and the temporary folder (TMPDIR) have room."
            raise HorusError(
                f"{place}: the capture cannot be written ({error.strerror}). {next_step}"
            ) from None
        if self._signals:
            raise CaptureInterrupted(self._signals[0], result)
        if self._failure:
            raise CaptureError(self._explained(self._failure), result)
        return result

    async def _run(self) -> None:
        try:
            try:
                await until_a_signal(self._drive.run(), self._signals)
            except HorusError as error:
                self._failure = error
            self._progress("Stopping", 0)
            await until_a_signal(self._gather(), self._signals, ignoring=len(self._signals))
            for server in self._deployment.servers:
                server.close_log()
        finally:
            await self._deployment.stop()

    async def _gather(self) -> None:
        if self._drive.stretch and (self._failure or self._signals):
            # Above all, a server that is not ours must not be left profiling.
            with suppress(TimeoutError):
                await asyncio.wait_for(self._drive.stretch.stop(), _SALVAGE_S)
            await asyncio.sleep(SETTLE_S)
        for server in self._deployment.servers:
            await self._deployment.gather(server)

    def _write(self) -> CaptureResult:
        deployment, manifest, folder, load = self._deployment, self._manifest, self._folder, self._drive.load
        self._progress("Writing the capture", 0)
        manifest.engine = deployment.engine.name if deployment.engine else None
        if manifest.measured:
            write_timings(load, folder / "client.jsonl")
        for server in deployment.servers:
            folders.store(deployment, server, folder, self._deployment.masker())
        if not (self._failure or self._signals):
            if self._drive.sources:
                folders.write_manifest(folder, manifest, self._deployment.masker())  # indexing takes a while
                self._progress("Indexing the engine's source", 0)
                folders.index_sources(deployment, self._drive.sources, folder)
            for server in deployment.servers:
                folders.list_gaps(deployment, server, folder)
            self._require_traces()

        if self._signals:
            manifest.cause = f"it was interrupted by {signal.Signals(self._signals[0]).name}"
        elif self._failure:
            manifest.cause = str(self._failure).rstrip(".")
        else:
            manifest.status, manifest.cause = "complete", None
        masked = folders.write_manifest(folder, manifest, self._deployment.masker())
        return CaptureResult(folder, masked, load.summary() if manifest.measured else None)

    def _require_traces(self) -> None:
        gaps = [gap for gap in self._manifest.missing if gap.what == "trace"]
        if gaps and self._deployment.started_by_us:
            servers = self._deployment.servers
            server = next((server for server in servers if server.name == gaps[0].server), servers[0])
            self._failure = ServerError(f"there is no trace: {gaps[0].why}", server)

    def _explained(self, failure: HorusError) -> str:
        masker, message = self._deployment.masker(), str(failure).rstrip(".") + "."
        if isinstance(failure, ServerError):
            message += explain(failure.server.log, masker)
        elif isinstance(failure, RequestsFailed):
            message += f" The server said: {failure.explanation}"
        return masker.text(f"{message}\nWhat was captured is in {self._folder}.")
