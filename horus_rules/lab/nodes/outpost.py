"""What lives on a node: it holds the GPUs, runs one errand at a time, and answers when it is asked."""

import io
import os
import queue
import shutil
import tarfile
import tempfile
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from horus_rules.lab.nodes.reaper import SERVERS, watch_over
from horus_rules.lab.verify import gpus
from horus_rules.lab.verify.bench import Bench
from horus_rules.lab.verify.command import SEARCH_PATH
from horus_rules.lab.verify.errands import await_free_gpus
from horus_rules.lab.verify.records import Run
from horus_rules.lab.verify.scratch import Scratch
from horus_rules.lab.verify.site import CALLED_OFF, Files, Ground, Hardware, hardware_for
from horus_rules.masking import Masker, secrets_in

_ANSWER_WITHIN_S, _LOG_EVERY_S = 0.5, 2
_LOG_BYTES, _PIECE_BYTES = 2**14, 16 * 2**20


@dataclass(frozen=True)
class Greeting:
    hardware: Hardware
    root: Path  # of its private folder
    search_path: str | None


@dataclass(frozen=True)
class News:
    stage: tuple[int, str, float] | None
    logs: dict[str, str]  # the ends of running servers', by their scratch folders' names
    ended: tuple[Run, Files] | None
    is_over: bool


class Outpost:
    def __init__(self) -> None:
        self._folder, self._held = Path(tempfile.mkdtemp(prefix="horus-node-")), ExitStack()
        self._held.enter_context(watch_over(self._folder))
        self._scratch, self._signals = Scratch(self._folder / SERVERS), list[int]()
        self._ended: queue.SimpleQueue[tuple[Run, Files] | None] = queue.SimpleQueue()
        self._outcome: Future[Any] | None = None
        self._stage: tuple[int, str, float] | None = None
        self._masker, self._logged_at = Masker(), 0.0

    def open(self, bench: Bench, node: str, patiently: bool) -> Greeting:
        """Raises `HorusError` if no server can run here."""
        bench.require_program(bench.control)
        hardware = hardware_for(bench, node)
        self._held.enter_context(gpus.reserved(hardware.gpus))
        if not bench.pilot.server.shared_gpus:
            await_free_gpus(hardware.gpus, patiently, Ground(self._scratch, []))
        return Greeting(hardware, self._folder, os.environ.get(SEARCH_PATH))

    def begin(self, errand: Callable[[Ground], object], secrets: list[str]) -> None:
        def tell(run: int, stage: str, done: float) -> None:
            self._stage = run, stage, done

        def work() -> None:
            try:
                outcome.set_result(errand(ground))
            except BaseException as error:
                outcome.set_exception(error)
            self._ended.put(None)

        outcome = self._outcome = Future()
        self._signals, self._stage, self._masker = [], None, Masker([*secrets, *secrets_in((), os.environ)])
        ground = Ground(self._scratch, self._signals, tell, lambda run, files: self._ended.put((run, files)))
        threading.Thread(target=work, daemon=True).start()

    def news(self, signals: list[int]) -> News:
        """At once when a run has ended."""
        self._signals[:] = signals
        try:
            ended = self._ended.get(timeout=_ANSWER_WITHIN_S)
        except queue.Empty:
            return News(self._stage, self._logs(), None, is_over=False)
        return News(None, {}, ended, is_over=ended is None)

    def result(self) -> Any:
        assert self._outcome
        return self._outcome.result()

    def unpack(self, content: bytes, folder: Path) -> None:
        with tarfile.open(fileobj=io.BytesIO(content)) as archive:
            archive.extraction_filter = getattr(tarfile, "tar_filter", None)  # from Python 3.11.4
            archive.extractall(folder)

    def pack(self, folder: Path) -> None:
        """For `piece`. The folder is then removed."""
        self._parcel = tempfile.TemporaryFile(dir=self._folder)  # noqa: SIM115
        with tarfile.open(fileobj=self._parcel, mode="w") as archive:
            for child in sorted(folder.glob("*")):
                archive.add(child, child.name)
        shutil.rmtree(folder, ignore_errors=True)
        self._parcel.seek(0)

    def piece(self) -> bytes:
        """Empty after the last."""
        if not (piece := self._parcel.read(_PIECE_BYTES)):
            self._parcel.close()
        return piece

    def close(self, patience: float) -> None:
        """An errand that does not stop in time is left to the reaper."""
        self._signals.append(CALLED_OFF)
        with suppress(TimeoutError):
            if self._outcome:
                self._outcome.exception(patience)
            shutil.rmtree(self._folder, ignore_errors=True)
        self._held.close()

    def _logs(self) -> dict[str, str]:
        if time.monotonic() < self._logged_at + _LOG_EVERY_S:
            return {}
        self._logged_at = time.monotonic()
        return {name: self._scratch.log(name, self._masker, _LOG_BYTES) for name in self._scratch.names()}
