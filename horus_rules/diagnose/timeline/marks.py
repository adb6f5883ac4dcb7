"""Events that are picked out, such as a finding's evidence, to be visited in order of time."""

from collections.abc import Sequence

import numpy as np

from horus_rules.diagnose.browse.rows import Events
from horus_rules.diagnose.timeline.chart import Lane, Stretch
from horus_rules.diagnose.timeline.events import Event, event_of
from horus_rules.diagnose.timeline.kinds import KINDS
from horus_rules.diagnose.timeline.track import pieces
from horus_rules.graph.model import Graph
from horus_rules.graph.table import Table, concat, missing


class Marks(Lane):
    """Also a lane, which shows where they lie."""

    def __init__(self, graph: Graph, title: str, groups: Sequence[Events]) -> None:
        super().__init__("evidence", graph, self._pieces, title)
        self._groups = groups
        every = concat([_columns(number, group) for number, group in enumerate(groups)])
        self.every = every[np.argsort(every.start, kind="stable")]

    def __len__(self) -> int:
        return len(self.every)

    def longest(self, stretch: Stretch) -> int:
        """Of those that touch the stretch, if any do: a server's evidence outlasts its trace."""
        start, end = self.every.start, self.every.end
        touches = (end >= stretch[0]) & (start < stretch[1])
        return int(np.where(touches | ~touches.any(), end - start, -1).argmax())

    def after(self, moment: int) -> int:
        """The first that starts later, which may be one past the last."""
        return int(np.searchsorted(self.every.start, moment, side="right"))

    def mark(self, number: int) -> Event:
        group, own = self._groups[self.every.group[number]], self.every[number : number + 1]
        if group.rows is not None:
            return event_of(self.graph, group.rows.table, int(own.row[0]))
        return Event(None, number, "interval", group.title, int(own.start[0]), int(own.end[0]))

    def event(self, piece: int) -> Event:
        return self.mark(int(self.track.pieces.row[piece]))

    def _pieces(self) -> Table:
        start, end = self.every.start, self.every.end
        return pieces(start, np.maximum(end, start + 1), KINDS.index("evidence"), np.arange(len(self)))


def is_sampled(graph: Graph, events: Events) -> bool:
    """Whether they are samples, or intervals that a rule made of samples, which end as those do."""
    if events.rows is not None:
        return events.rows.table == "samples"
    return bool(np.isin(events.end, graph["samples"].end).all())


def _columns(number: int, events: Events) -> Table:
    count = len(events.start)
    return Table(
        start=events.start.astype(np.int64),
        end=events.end.astype(np.int64),
        row=missing(count) if events.rows is None else events.rows.ids,
        group=np.full(count, number, np.int16),
    )
