"""A progress bar on standard error, which appears only on a terminal and only once a load proves long."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager

from horus_rules.progress import Progress
from horus_rules.render.terminal import inert

_PATIENCE_SECONDS = 0.7


@contextmanager
def progress_bar() -> Iterator[Progress | None]:
    if not sys.stderr.isatty():
        yield None
        return

    from rich import progress
    from rich.console import Console

    columns = (progress.BarColumn(), progress.TaskProgressColumn(), progress.TimeElapsedColumn())
    label = progress.TextColumn("{task.description}", markup=False)
    bar = progress.Progress(
        *columns, label, console=Console(stderr=True), transient=True, redirect_stdout=False
    )
    task, began = bar.add_task("", total=1), time.monotonic()

    def update(stage: str, done: float) -> None:
        bar.update(task, description=inert(stage), completed=done)
        if time.monotonic() - began > _PATIENCE_SECONDS:
            bar.start()

    try:
        yield update
    finally:
        if bar.live.is_started:
            bar.stop()
