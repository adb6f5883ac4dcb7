"""The run that is open, and the one thread that may put questions to it."""

import asyncio
import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager, redirect_stderr
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from horus_rules import api
from horus_rules.cancelling import cancellable
from horus_rules.diagnose.report import Report
from horus_rules.errors import HorusError
from horus_rules.progress import Progress, untold
from horus_rules.resources import RULES

if TYPE_CHECKING:
    from horus_rules.diagnose.loaded import LoadedRun

T = TypeVar("T")

_CHECKING = 0.95  # of the progress; the graph is then in the cache, and quick to open


class AbandonedError(HorusError):
    """A load or a question was given up, for another or because the user left."""


class Session:
    run: "LoadedRun"
    report: Report

    def __init__(self, inputs: Sequence[Path] = (), options: api.Options | None = None) -> None:
        self.inputs, self.options = list(inputs), options or api.Options()
        self.loads = 0
        self.rule_sources: list[Path] = []  # the user's own, those that they import included
        self._open = ExitStack()
        self._thread = ThreadPoolExecutor(1)  # the evaluator is not safe from two at once

    async def ask(self, question: Callable[[], T]) -> T:
        """Questions wait their turn. One that is cancelled is never put, or has its SQL stopped."""
        is_over = threading.Event()

        def require_wanted() -> None:
            if is_over.is_set():
                raise AbandonedError

        def answer() -> T:
            with cancellable(require_wanted):
                return question()

        try:
            return await asyncio.wrap_future(self._thread.submit(answer))
        finally:
            is_over.set()

    def load(self, inputs: Sequence[Path] = (), progress: Progress = untold) -> None:
        """Reads the inputs and the rules, afresh where they changed. On an error, what was open stays."""
        paths = list(inputs or self.inputs)
        options = self.options if paths == self.inputs else self._options_for(paths)
        watched = options | api.Options(progress=lambda stage, done: progress(stage, done * _CHECKING))
        with real_stderr(), ExitStack() as opening:
            report = api.check(*paths, **watched)
            progress("Opening the graph", _CHECKING)
            run = opening.enter_context(api.open_run(*paths, **options))
            read = (Path(module.scope.source.name) for module in run.analysis.program.modules)
            self.rule_sources = [path for path in read if not is_built_in(path)]
            progress("Opening the graph", 1)
            self.run, self.report, self.inputs, self.loads = run, report, paths, self.loads + 1
            self.options = options
            self._open.close()
            self._open = opening.pop_all()

    def _options_for(self, another: list[Path]) -> api.Options:
        """What the command line said of one run is not true of the next."""
        options = self.options.copy()
        if self.loads:
            options |= api.Options(
                window="auto", baseline=(), engine_source=None, run=None, gpu=None, notebook=None
            )
        return options | api.Options(notebook=options.get("notebook") or api.nearby_notebook(another))

    def add_rules(self, path: Path) -> None:
        self.options = self.options | api.Options(rules=[*api.as_paths(self.options.get("rules", ())), path])

    def close(self, patience: float | None = None) -> bool:
        """False if a question is still being answered after that many seconds."""
        closing = self._thread.submit(self._open.close)
        self._thread.shutdown(wait=False)
        return not wait([closing], patience).not_done


@contextmanager
def real_stderr() -> Iterator[None]:
    """Textual's has no file descriptor, without which the processes that read large traces cannot start."""
    with Path(os.devnull).open("w") as nowhere, redirect_stderr(nowhere):
        yield


def is_built_in(rule_file: Path) -> bool:
    return RULES.resolve() in rule_file.parents
