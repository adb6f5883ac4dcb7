"""Runs a full-screen command in a pseudo-terminal, presses its keys and times its frames. Linux only."""

import fcntl
import os
import pty
import re
import select
import struct
import subprocess
import termios
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

# A terminal that offers synchronised output is told where each frame ends.
_QUESTION, _ANSWER, _FRAME_END = b"\x1b[?2026$p", b"\x1b[?2026;2$y", b"\x1b[?2026l"
_ESCAPE = re.compile(rb"\x1b(\[[0-?]*[ -/]*[@-~]|\].*?(\x07|\x1b\\))")
_QUIET = 0.12  # seconds without a frame or any work, after which a repaint is finished


@dataclass(frozen=True)
class Timing:
    seconds: float
    cpu_seconds: float  # of all the command's threads
    first_seconds: float = 0  # to the first frame after a key, where more follow


@dataclass(frozen=True)
class Frame:
    at: Timing  # since the command started
    text: str


class Terminal:
    def __init__(self, command: Sequence[str | Path], size: tuple[int, int], **environment: str) -> None:
        self._port, other_end = pty.openpty()
        fcntl.ioctl(other_end, termios.TIOCSWINSZ, struct.pack("4H", size[1], size[0], 0, 0))
        inherited = {k: v for k, v in os.environ.items() if k not in ("NO_COLOR", "COLUMNS", "LINES")}
        self._started, self._unread = time.perf_counter(), b""
        self._process = subprocess.Popen(
            command,
            stdin=other_end,
            stdout=other_end,
            stderr=other_end,
            env=inherited | {"TERM": "xterm-256color", "COLORTERM": "truecolor"} | environment,
            start_new_session=True,
        )
        os.close(other_end)
        self.frames: list[Frame] = []

    def __enter__(self) -> "Terminal":
        return self

    def __exit__(self, *error: object) -> None:
        self._process.terminate()
        self.hang_up()

    def hang_up(self) -> int:
        """Closes the terminal, and gives the command's exit code."""
        if self._port >= 0:
            os.close(self._port)
            self._port = -1
        return self._process.wait(60)

    def now(self) -> Timing:
        its_clock = ~self._process.pid << 3 | 2  # what clock_getcpuclockid gives
        return Timing(time.perf_counter() - self._started, time.clock_gettime(its_clock))

    def until(self, wanted: Callable[[str], object], patience: float = 600) -> Frame:
        """The next frame whose text is wanted."""
        deadline = time.perf_counter() + patience
        while time.perf_counter() < deadline:
            if found := [frame for frame in self.read(0.1) if wanted(frame.text)]:
                return found[0]
            if not self.frames and wanted(unmarked := _text(self._unread)):  # see `first_paint`
                return Frame(self.now(), unmarked)
        raise SystemExit(f"The screen did not show what was awaited. Its last frame:\n{self.frames[-1:]}")

    def press(self, key: str, until: Callable[[str], object] | None = None) -> Timing | None:
        """The time to the wanted frame, or else to the last before the command is idle, if it paints any."""
        pressed, seen = self.now(), len(self.frames)
        os.write(self._port, key.encode())
        if (last := self.until(until) if until else self.settle()) is None:
            return None
        first = last if until else self.frames[seen]
        seconds, first_seconds = (frame.at.seconds - pressed.seconds for frame in (last, first))
        return Timing(seconds, last.at.cpu_seconds - pressed.cpu_seconds, first_seconds)

    def leave(self, key: str) -> int:
        """Presses a key that ends the command, and gives its exit code."""
        os.write(self._port, key.encode())
        with suppress(SystemExit):  # which `read` raises once the command has ended
            self.listen(60)
        return self._process.wait(60)

    def listen(self, seconds: float) -> None:
        deadline = time.perf_counter() + seconds
        while (left := deadline - time.perf_counter()) > 0:
            self.read(left)

    def settle(self) -> Frame | None:
        last = None
        while True:
            before, frames = self.now(), self.read(_QUIET)
            last = frames[-1] if frames else last
            if not frames and self.now().cpu_seconds - before.cpu_seconds < _QUIET / 50:
                return last

    def read(self, patience: float) -> list[Frame]:
        """The frames that end next."""
        deadline = time.perf_counter() + patience
        while select.select([self._port], [], [], max(deadline - time.perf_counter(), 0))[0]:
            try:
                self._unread += os.read(self._port, 1 << 20)
            except OSError:
                raise SystemExit(f"The command ended:\n{_text(self._unread)[-2000:]}") from None
            at = self.now()
            if _QUESTION in self._unread:
                os.write(self._port, _ANSWER)
                self._unread = self._unread.replace(_QUESTION, b"")
            *whole, self._unread = self._unread.split(_FRAME_END)
            if frames := [Frame(at, _text(each)) for each in whole]:
                self.frames += frames
                return frames
        return []

    def first_paint(self, text: str) -> Timing:
        """It may come before the command has heard that frames are marked, so it is known by its text."""
        while text not in _text(self._unread):
            if frames := [frame for frame in self.read(0.002) if text in frame.text]:
                return frames[0].at
        return self.now()


def _text(output: bytes) -> str:
    return _ESCAPE.sub(b"", output).decode(errors="replace")
