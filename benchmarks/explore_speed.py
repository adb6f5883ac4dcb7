"""Times `horus-rules explore` on a million kernels in a pseudo-terminal, and prints a Markdown table."""

import argparse
import re
import sys
from collections import defaultdict
from dataclasses import dataclass
from functools import partial
from itertools import cycle
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from horus_rules.tui.screens import SCREENS

from .cases import CASES, cache_folder
from .measure import describe_cpu
from .terminal import Terminal, Timing

FIRST_PAINT, KEY = 1.0, 0.1  # the targets, in seconds
COLUMNS = ("Timed", "Count", "Median", "95th", "First frame", "CPU", "Bare app", "Ratio", "Target")
DOWN, UP, RIGHT, LEFT, PAGE_DOWN = "\x1b[B", "\x1b[A", "\x1b[C", "\x1b[D", "\x1b[6~"
ENTER, ESCAPE = "\r", "\x1b"
F_KEYS = ("\x1bOP", "\x1bOQ", "\x1bOR", "\x1bOS", "\x1b[15~", "\x1b[17~")  # an editor would take a digit
_PAINT, _LOADING, _VISIT = "First paint", "Help, while loading", "First visit to a screen"
_SWITCH = "Switching screens"
_BETWEEN_KEYS = 0.4  # seconds, while loading

# For each screen, what is timed on it and the keys.
KEYS: dict[str, dict[str, list[str]]] = {
    "overview": {"keys": [*"jjjjkkkk", "d", *"jjjjkkkk"]},
    "findings": {"keys": [*"jjkk", "a", *"j" * 12, *"k" * 12, "a", "r", "j", "k", "r"]},
    "walk": {
        "keys": ["~", *"jj", ENTER, *"jjjj", PAGE_DOWN, PAGE_DOWN, "G", "g", ENTER, *"jjj", ENTER, *"[[]]"]
    },
    "timeline": {
        "zoom": [*"+" * 20, *"-" * 20],
        "pan": [key for _ in range(5) for key in "++++LLHH"],
        "cursor": [*[RIGHT, "w", DOWN, LEFT, "b", UP] * 4, "0"],
        "evidence": ["f", *"n" * 10, *"N" * 10],
        "charts": [*"v" * 12],
    },
    "query": {"typing": [*"[k for k in kernels if k.duration > 50us]"]},
}


@dataclass(frozen=True)
class Row:
    title: str
    ours: list[Timing]
    peer: list[Timing]
    target: float | None

    @property
    def seconds(self) -> float:
        return _percentile(self.ours, 95)

    def cells(self) -> tuple[str, ...]:
        peer, cpu = _percentile(self.peer, 95), np.percentile([each.cpu_seconds for each in self.ours], 95)
        return (
            self.title,
            str(len(self.ours)),
            _ms(_percentile(self.ours, 50)),
            _ms(self.seconds),
            ""
            if self.title == _PAINT
            else _ms(float(np.percentile([t.first_seconds for t in self.ours], 95))),
            "" if self.title == _LOADING else _ms(float(cpu)),
            _ms(peer),
            f"{self.seconds / peer:.1f}x",
            _ms(self.target) if self.target else "",
        )


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.explore_speed", description=__doc__)
    parser.add_argument("--corpus", type=Path, default=Path("../shared/corpus"), help="default: %(default)s")
    parser.add_argument("--size", choices=("80x24", "160x48"), default="160x48", help="default: %(default)s")
    parser.add_argument("--cached", action="store_true", help="use your cache, and not an empty one")
    parser.add_argument("--slow", action="store_true", help="also list each key that missed the target")
    options = parser.parse_args()
    case = CASES["decode"]
    if not (source := options.corpus / case.source).is_file():
        parser.error(f"{source} is missing. The input is built from a real trace: give --corpus FOLDER")
    trace = case.prepare(options.corpus, cache_folder())
    width, height = map(int, options.size.split("x"))

    with TemporaryDirectory(dir=cache_folder()) as empty:
        environment = {} if options.cached else {"XDG_CACHE_HOME": empty}
        race = Race(trace.path, (width, height), environment, options.slow)
        rows = race.run()
    for cells in (COLUMNS, ("---",) * len(COLUMNS), *(row.cells() for row in rows)):
        print("|", " | ".join(cells), "|")
    print(f"\n{describe_cpu()}. {trace.kernels:,} kernels, {width} x {height} cells. {race.loading}")
    print("A key is timed to the last frame that it causes, background work included. From 95th on, each")
    print(
        "column is a 95th percentile. Bare app is a Textual app that only fills the screen with plain text."
    )
    misses = [row for row in rows if row.target and row.seconds > row.target]
    for row in misses:
        print(f"Missed: {row.title}, {_ms(row.seconds)}", file=sys.stderr)
    return 1 if misses else 0


class Race:
    """Alternates the two apps, so that a change in the machine's load falls on both."""

    def __init__(self, trace: Path, size: tuple[int, int], environment: dict[str, str], tell: bool) -> None:
        self._trace, self._size, self._environment, self._tell = trace, size, environment, tell
        self._ours: dict[str, list[Timing]] = defaultdict(list)
        self._peers: dict[str, list[Timing]] = defaultdict(list)
        self.loading = ""

    def run(self) -> list[Row]:
        for _ in range(5):
            with self._bare() as peer:
                self._peers[_PAINT].append(peer.first_paint("Bare"))
            with self._explore() as ours:
                self._ours[_PAINT].append(ours.first_paint(self._trace.name))
        with self._bare() as peer:
            peer.first_paint("Bare")
            peer.settle()
            with self._explore() as ours:
                self._load(ours, peer)
                self._browse(ours, peer)
        every = [title for title in self._ours if title != _PAINT]
        self._ours["All keys"] = [timing for title in every for timing in self._ours[title]]
        self._peers["All keys"] = [timing for title in every for timing in self._peers[title]]
        targets = {_PAINT: FIRST_PAINT, _VISIT: None}
        return [Row(t, ours, self._peers[t], targets.get(t, KEY)) for t, ours in self._ours.items()]

    def _load(self, ours: Terminal, peer: Terminal) -> None:
        """Opens and closes the help. The bar paints too, so a key's frame is known by what it holds."""
        ours.first_paint(self._trace.name)
        for opening in cycle((True, False)):
            ours.listen(_BETWEEN_KEYS)
            if any(_is_loaded(frame.text) for frame in ours.frames):
                break
            timing = ours.press("?", partial(_answers_help, opening))
            if not _is_loaded(ours.frames[-1].text):
                self._count(_LOADING, "?", timing, peer)
        done = next(frame for frame in ours.frames if _is_loaded(frame.text))
        shares = {
            share
            for frame in ours.frames
            for share in re.findall(r"\d+%", frame.text)
            if frame.at.seconds < done.at.seconds
        }
        self.loading = f"Loading took {done.at.seconds:.1f} s, in which the bar showed {len(shares)} figures."
        ours.settle()
        ours.press(ESCAPE)

    def _browse(self, ours: Terminal, peer: Terminal) -> None:
        numbers = dict(zip(SCREENS, F_KEYS, strict=False))
        for key in [*numbers.values()][1:]:
            self._press(_VISIT, key, ours, peer)
        for key in [*numbers.values()] * 3:
            self._press(_SWITCH, key, ours, peer)
        for name, groups in KEYS.items():
            self._press(_SWITCH, numbers[name], ours, peer)
            for what, keys in groups.items():
                for key in keys:
                    self._press(f"{name.capitalize()}: {what}", key, ours, peer)

    def _press(self, title: str, key: str, ours: Terminal, peer: Terminal) -> None:
        self._count(title, key, ours.press(key), peer)

    def _count(self, title: str, key: str, timing: Timing | None, peer: Terminal) -> None:
        """A key that changes nothing, such as a zoom at its limit, paints nothing and is not counted."""
        if timing and (bare := peer.press("x")):
            self._ours[title].append(timing)
            self._peers[title].append(bare)
            if self._tell and timing.seconds > KEY:
                print(
                    f"{title}: {key!r} {_ms(timing.seconds)}, CPU {_ms(timing.cpu_seconds)}", file=sys.stderr
                )

    def _explore(self) -> Terminal:
        command = [sys.executable, "-m", "horus_rules", "explore", str(self._trace)]
        return Terminal(command, self._size, **self._environment)

    def _bare(self) -> Terminal:
        return Terminal([sys.executable, "-m", "benchmarks.bare_app"], self._size)


def _answers_help(opening: bool, text: str) -> bool:
    has_help = "esc closes" in text
    return _is_loaded(text) or (has_help if opening else "Quit" in text and not has_help)


def _is_loaded(text: str) -> bool:
    return "Timeline" in text


def _percentile(timings: list[Timing], percent: int) -> float:
    return float(np.percentile([each.seconds for each in timings], percent))


def _ms(seconds: float) -> str:
    return f"{seconds * 1000:,.0f} ms"


if __name__ == "__main__":
    sys.exit(main())
