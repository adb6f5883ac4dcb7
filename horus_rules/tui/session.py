"""The run that is open, and the one thread that may put questions to it."""

import asyncio
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from horus_rules import api
from horus_rules.diagnose.report import Report

if TYPE_CHECKING:
    from horus_rules.diagnose.loaded import LoadedRun

T = TypeVar("T")

_CHECKING = 0.95  # of the progress; the graph is then in the cache, and quick to open


class Session:
    run: "LoadedRun"
    report: Report

    def __init__(self, inputs: Sequence[Path] = (), options: api.Options | None = None) -> None:
        self.inputs, self.options = list(inputs), options or api.Options()
        self.loads = 0
        self._open = ExitStack()
        self._thread = ThreadPoolExecutor(1)  # the evaluator is not safe from two at once

    async def ask(self, question: Callable[[], T]) -> T:
        """Questions wait their turn. One that is cancelled before its turn is never put."""
        return await asyncio.wrap_future(self._thread.submit(question))

    def load(self, progress: api.Progress = lambda stage, done: None) -> None:
        """Reads the inputs and the rules, afresh where they changed. On an error, what was open stays."""
        watched = self.options | api.Options(progress=lambda stage, done: progress(stage, done * _CHECKING))
        report = api.check(*self.inputs, **watched)
        progress("Opening the graph", _CHECKING)
        with ExitStack() as opening:
            self.run = opening.enter_context(api.open_run(*self.inputs, **self.options))
            self.report = report
            self._open.close()
            self._open = opening.pop_all()
        self.loads += 1

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)
        self._open.close()
