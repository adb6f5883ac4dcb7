"""What the process behind a device was doing."""

from dataclasses import dataclass

import numpy as np

from horus_rules.graph.table import MISSING, Array, Table
from horus_rules.graph.vocabulary import PauseKind, Phase
from horus_rules.ingest.derive.stream import SILENCE
from horus_rules.units import SECOND


@dataclass
class HostView:
    calls: Table  # the whole trace's, since `launch` points into them
    own_calls: Array  # the ids of those on the threads that feed the device
    pauses: Table  # those that can hold these threads
    ranges: Table

    def paused(self, *kinds: PauseKind) -> Table:
        return self.pauses[np.isin(self.pauses.kind, kinds)]

    def seen_idle(self, start: Array, end: Array) -> Array:
        """Whether the engine says that it had nothing to run at some point of each stretch."""
        idle = np.append(
            self.paused(PauseKind.NO_REQUESTS).start, self.ranges.start[self.ranges.phase == MISSING]
        )
        idle.sort()
        seen: Array = np.searchsorted(idle, end) > np.searchsorted(idle, start)
        return seen


def unusually_long(wait: Array, next_phase: Array) -> Array:
    """Which waits before a step are far beyond the scheduler's usual time."""
    before_decode = wait[next_phase == Phase.DECODE]
    long: Array = wait >= max(SILENCE, 5 * np.median(before_decode) if len(before_decode) >= 3 else 0)
    return long


def looks_idle(wait: Array, next_phase: Array) -> Array:
    """Requests in flight would resume with decoding, and no server in health stalls for a second."""
    idle: Array = (unusually_long(wait, next_phase) & (next_phase == Phase.PREFILL)) | (wait >= SECOND)
    return idle
