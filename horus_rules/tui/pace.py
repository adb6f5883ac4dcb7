"""Keeps the interpreter's own pauses out of the way of keys. These settings hold for the whole process."""

import gc
import sys
from collections.abc import Sequence
from pathlib import Path

from horus_rules.progress import Progress, untold
from horus_rules.tui.session import Session


class PacedSession(Session):
    def load(self, inputs: Sequence[Path] = (), progress: Progress = untold) -> None:
        # A repaint lets go of the interpreter many times, and each time waits this long to have it back.
        sys.setswitchinterval(0.0005)
        gc.disable()
        try:
            super().load(inputs, progress)
        finally:
            # What is loaded takes several keys' time to look through, so that is done once.
            gc.unfreeze()
            gc.collect()
            gc.freeze()
            gc.set_threshold(10_000)
            gc.enable()
