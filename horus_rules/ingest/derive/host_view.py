"""What the process behind a device was doing."""

from dataclasses import dataclass

import numpy as np

from horus_rules.graph.intervals import Coverage
from horus_rules.graph.table import MISSING, Array, Table
from horus_rules.graph.vocabulary import CallKind, PauseKind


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

    def held(self, start: Array, end: Array) -> Array:
        """Whether a recorded call or pause fills most of each stretch."""
        calls = self.own_calls[np.isin(self.calls.kind[self.own_calls], (CallKind.ALLOC, CallKind.COPY))]
        pauses = self.pauses[self.pauses.kind != PauseKind.NO_REQUESTS]
        stalls = Coverage.of(
            np.append(self.calls.start[calls], pauses.start), np.append(self.calls.end[calls], pauses.end)
        )
        held: Array = stalls.within(start, end) > (end - start) / 2
        return held
