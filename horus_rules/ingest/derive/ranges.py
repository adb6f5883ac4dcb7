"""Reads steps from the ranges that an engine or PyTorch's profiler puts around them."""

import numpy as np

from horus_rules.engines.step_ranges import DRAFTING, ENGINE_DIALECTS, PYTORCH_DIALECT, Dialect
from horus_rules.graph.intervals import EARLIEST, reach_before
from horus_rules.graph.table import MISSING, Table, follow
from horus_rules.graph.vocabulary import SpanKind
from horus_rules.ingest.trace import Trace


class StepRanges:
    """Gives tables of `start`, `end`, `phase`, `running` and `tokens`. An empty step's phase is missing."""

    def __init__(self, trace: Trace) -> None:
        self._ranges = trace.spans.only("start", "end", "name", "host")[trace.spans.kind == SpanKind.RANGE]
        texts = trace.texts.all()
        self._names = {name: texts[name] for name in np.unique(self._ranges.name).tolist()}

    def of_engine(self, host: int) -> Table:
        found = [self._read(host, dialect) for dialect in ENGINE_DIALECTS]
        return self._with_drafting(host, next(filter(len, found), found[0]))

    def of_pytorch(self, host: int) -> Table:
        return self._read(host, PYTORCH_DIALECT)

    def _read(self, host: int, dialect: Dialect) -> Table:
        named = ((name, text) for name, text in self._names.items() if text.startswith(dialect.prefix))
        batches = {name: batch for name, text in named if (batch := dialect.parse(text))}
        ranges = self._named(host, list(batches))
        ranges = ranges[ranges.end > reach_before(ranges.end)]  # one inside another is the same step
        position = np.searchsorted(list(batches), ranges.name)
        for column in ("phase", "running", "tokens"):
            values = (getattr(batch, column) for batch in batches.values())
            ranges.columns[column] = np.array([MISSING if v is None else v for v in values], np.int64)[
                position
            ]
        return ranges.only("start", "end", "phase", "running", "tokens")

    def _with_drafting(self, host: int, steps: Table) -> Table:
        drafts = self._named(host, [name for name, text in self._names.items() if DRAFTING.fullmatch(text)])
        last_draft = follow(drafts.start, np.searchsorted(drafts.start, steps.start) - 1, EARLIEST)
        steps.start = np.where(last_draft > reach_before(steps.end), last_draft, steps.start)
        return steps

    def _named(self, host: int, names: list[int]) -> Table:
        ranges = self._ranges[(self._ranges.host == host) & np.isin(self._ranges.name, names)]
        return ranges.sorted_by(ranges.start, -ranges.end)
