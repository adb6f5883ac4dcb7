"""`horus-rules explore`."""

import os
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Annotated

import typer

from horus_rules.cli.common import OUR_BUG, REPORT_IT, reporting_errors
from horus_rules.cli.option_groups import Checking, with_group
from horus_rules.errors import HorusError
from horus_rules.render.terminal import inert

_PATIENCE_SECONDS = 3
_HUNG_UP = 129  # as a shell reports SIGHUP


@with_group
def explore(
    inputs: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="[INPUT...]",
            readable=False,
            help="One run's files or folders. With none, choose among those nearby, or the demo.",
        ),
    ] = None,
    *,
    checking: Checking,
    pilot: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            readable=False,
            help="The pilot file for experiments. By default, one nearby whose evidence is the input.",
        ),
    ] = None,
) -> None:
    """Walk from a finding to its evidence, its flag's source line and an experiment, in the terminal."""
    with reporting_errors():
        if not _has_terminal():
            raise HorusError(
                "`explore` needs a terminal. Over SSH use `ssh -t`, in a container `-it`, "
                "and in a script `horus-rules check`."
            )
        if pilot and not inputs:
            from horus_rules.experiments import read_pilot

            inputs = [*read_pilot(pilot).evidence]
        chosen = checking.chosen(inputs or ())
    import asyncio

    from horus_rules.tui.app import Explorer
    from horus_rules.tui.pace import PacedSession

    app = Explorer(PacedSession(inputs or (), chosen))

    async def follow_experiments() -> None:
        # Importing it takes as long as all that comes before the first paint.
        follower = await asyncio.to_thread(import_module, "horus_rules.tui.experiments.follower")
        follower.follow(app, pilot, keeps_notebook=checking.notebook is not None)

    app.call_after_refresh(app.run_worker, follow_experiments)
    with _ending_with_the_terminal():
        app.run()
    is_idle = app.session.close(_PATIENCE_SECONDS)
    if app.bugs or app.return_code:
        print(*map(inert, "".join(dict.fromkeys(app.bugs)).splitlines()), sep="\n", file=sys.stderr)
        print(REPORT_IT, file=sys.stderr)
    code = OUR_BUG if app.bugs or app.return_code else 0
    if not is_idle:  # Python would wait for a query whose answer nobody wants
        sys.stderr.flush()
        _end_at_once(code)
    raise typer.Exit(code)


@contextmanager
def _ending_with_the_terminal() -> Iterator[None]:
    """Where a closed terminal sends no SIGHUP, Textual would spin on it for ever."""
    done = threading.Event()

    def watch() -> None:
        while not done.wait(1):
            if not _has_terminal():
                _end_at_once(_HUNG_UP)

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield
    finally:
        done.set()


def _end_at_once(code: int) -> None:
    try:
        from horus_rules.graph.store import remove_spill_folders

        remove_spill_folders()
    finally:
        os._exit(code)


def _has_terminal() -> bool:
    return sys.stdin.isatty() and sys.stdout.isatty()
