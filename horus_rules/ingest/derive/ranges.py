"""Reads steps from the ranges that an engine or PyTorch's profiler puts around them."""

import re

import numpy as np

from horus_rules.engines.step_ranges import (
    BATCH_COLUMNS,
    DRAFTING,
    DRAFTING_AFTER,
    DRAFTING_BEFORE,
    ENGINE_DIALECTS,
    PYTORCH_DIALECT,
    Dialect,
)
from horus_rules.graph.intervals import EARLIEST, LATEST, reach_before
from horus_rules.graph.table import MISSING, Table, follow
from horus_rules.graph.vocabulary import SpanKind
from horus_rules.ingest.trace import Trace


class StepRanges:
    """Gives tables of `start`, `end` and the fields of a `Batch`. An empty step's phase is missing."""

    def __init__(self, trace: Trace) -> None:
        self._ranges = trace.spans.only("start", "end", "name", "host")[trace.spans.kind == SpanKind.RANGE]
        texts = trace.texts.all()
        self._names = {name: texts[name] for name in np.unique(self._ranges.name).tolist()}

    def of_engine(self, host: int) -> Table:
        found = [self._read(host, dialect) for dialect in ENGINE_DIALECTS]
        steps, *wrappers = [*filter(len, found)] or found[:1]
        for outer in wrappers:  # the range around a step may hold the KV lengths that its own lacks
            around = np.searchsorted(outer.start, steps.start, side="right") - 1
            lends = (follow(outer.end, around, EARLIEST) >= steps.end) & (steps.kv_tokens == MISSING)
            lends &= follow(outer.tokens, around) == steps.tokens
            for column in BATCH_COLUMNS:
                own = steps.columns[column]
                steps.columns[column] = np.where(lends & (own == MISSING), outer.columns[column][around], own)
        return self._with_drafting(host, steps)

    def of_pytorch(self, host: int) -> Table:
        return self._read(host, PYTORCH_DIALECT)

    def _read(self, host: int, dialect: Dialect) -> Table:
        named = ((name, text) for name, text in self._names.items() if text.startswith(dialect.prefix))
        batches = {name: batch for name, text in named if (batch := dialect.parse(text))}
        ranges = self._named(host, list(batches))
        ranges = ranges[ranges.end > reach_before(ranges.end)]  # one inside another is the same step
        position = np.searchsorted(list(batches), ranges.name)
        for column in BATCH_COLUMNS:
            values = (getattr(batch, column) for batch in batches.values())
            ranges.columns[column] = np.array([MISSING if v is None else v for v in values], np.int64)[
                position
            ]
        return ranges.only("start", "end", *BATCH_COLUMNS)

    def _with_drafting(self, host: int, steps: Table) -> Table:
        """Makes one step of a speculative iteration. A drafter's own passes may be named as steps are."""
        drafts = self._matching(host, DRAFTING)
        around = np.searchsorted(drafts.start, steps.start, side="right") - 1
        steps = steps[steps.end > follow(drafts.end, around, EARLIEST)]

        before, after = self._matching(host, DRAFTING_BEFORE), self._matching(host, DRAFTING_AFTER)
        opening = follow(before.start, np.searchsorted(before.start, steps.start) - 1, EARLIEST)
        steps.start = np.where(opening > reach_before(steps.end), opening, steps.start)
        next_start = np.append(steps.start[1:], LATEST)[: len(steps)]
        closing = follow(after.end, np.searchsorted(after.start, next_start) - 1, EARLIEST)
        steps.end = np.where(closing <= next_start, np.maximum(steps.end, closing), steps.end)
        return steps

    def _matching(self, host: int, pattern: re.Pattern[str]) -> Table:
        """One inside another is left out."""
        ranges = self._named(host, [name for name, text in self._names.items() if pattern.fullmatch(text)])
        return ranges[ranges.end > reach_before(ranges.end)]

    def _named(self, host: int, names: list[int]) -> Table:
        ranges = self._ranges[(self._ranges.host == host) & np.isin(self._ranges.name, names)]
        return ranges.sorted_by(ranges.start, -ranges.end)
