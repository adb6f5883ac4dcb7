"""Offers to write a pilot file for the run that is open."""

from collections.abc import Callable, Sequence
from pathlib import Path

from horus_rules.errors import HorusError
from horus_rules.tui.base import RunScreen
from horus_rules.tui.experiments.follower import follow
from horus_rules.tui.experiments.pilots import short, unused_name
from horus_rules.tui.session import real_stderr
from horus_rules.tui.widgets.prompt import Ask

_WHY = "An experiment needs a pilot file: the server's command, its workload and a budget."
_NO_COMMAND = (
    "What is open does not say how its server was started. Type that, as in `vllm serve MODEL -tp 2`."
)


def offer_a_pilot(screen: RunScreen, then: Callable[[Path], object]) -> None:
    follower, inputs = follow(screen.explorer), screen.session.inputs

    def ask_for_the_name(knows_command: bool) -> None:
        def named(name: str | None) -> None:
            if name:
                path = Path(name).expanduser()
                write(path, "") if knows_command else ask_for_the_command(path, _NO_COMMAND, "")

        others = ", ".join(map(short, follower.reading.passed_over))
        about = f"{_WHY}{f' Those nearby are of other runs ({others}).' * bool(others)} Write one as:"
        name = str(follower.pilot or unused_name())
        screen.app.push_screen(Ask("No pilot file for this run", about, name, _is_unused), named)

    def ask_for_the_command(path: Path, about: str, typed: str) -> None:
        question = Ask("The server's command", about, typed, _words)
        screen.app.push_screen(question, lambda line: write(path, line) if line else None)

    def write(path: Path, command: str) -> None:
        def init() -> Path:
            from horus_rules import experiments

            with real_stderr():
                return experiments.init(*inputs, command=_words(command), output=path)

        def written(path: Path) -> None:
            if not path.match("pilot*.toml") or path.resolve().parent != Path.cwd():  # it would not be found
                follower.pilot = path
            then(path)

        again = (lambda error: ask_for_the_command(path, str(error), command)) if command else None
        screen.work("pilot", init, written, again)

    screen.work("pilot", lambda: _knows_command(inputs), ask_for_the_name, evaluates=False)


def _knows_command(inputs: Sequence[Path]) -> bool:
    from horus_rules.lab.verify.evidence import manifest_of

    return bool((manifest := manifest_of(inputs)) and manifest.command)


def _is_unused(name: str) -> None:
    path = Path(name).expanduser()
    if path.exists() or not path.parent.is_dir():
        raise HorusError("Name a new file, in a folder that exists.")


def _words(command: str) -> list[str]:
    from horus_rules.lab.verify.command import split

    try:
        return split(command)
    except ValueError as error:
        raise HorusError(f"This cannot be run: {error}.") from None
