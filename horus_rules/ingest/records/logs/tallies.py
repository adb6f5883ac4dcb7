"""Events that either engine logs one by one while it serves, summed up as figures."""

import re
from collections import defaultdict
from statistics import fmean, median

from horus_rules.ingest.facts import Figure
from horus_rules.ingest.records.figures import stated
from horus_rules.ingest.records.logs.lines import Line, Source
from horus_rules.units import MS, SECOND

_N = r"(\d{1,9}(?:\.\d+)?)"
_GC = re.compile(rf"GC took {_N}ms|LONG GARBAGE COLLECTION DETECTED \|(.*?)\bDuration: {_N}s")
_COMPILED = re.compile(rf"took {_N} s to compile after serving started")
_BALANCE = re.compile(rf"(?:current_pass_|, )balancedness={_N}")


class Tallies:
    def __init__(self) -> None:
        self._pauses: dict[tuple[Source, str], list[float]] = defaultdict(list)
        self._compilations: dict[Source, list[float]] = defaultdict(list)
        self._balances: list[float] = []
        self._prefills: list[tuple[int, int]] = []

    def read(self, line: Line, serving: bool) -> None:
        if compiled := _COMPILED.search(line.message):
            self._compilations[line.source].append(float(compiled[1]) * SECOND)
        elif serving and (pause := _GC.match(line.message)):
            process = (pause[2] or "").partition("Generation")[0]
            length = float(pause[1]) * MS if pause[1] else float(pause[3]) * SECOND
            self._pauses[line.source, process].append(length)
        elif serving and (balance := _BALANCE.search(line.message)) and float(balance[1]):
            self._balances.append(float(balance[1]))

    def add_prefill(self, requests: int, tokens: int) -> None:
        self._prefills.append((requests, tokens))

    def figures(self) -> list[Figure]:
        """Ranks stall side by side, so times are those of the process that lost most."""
        found = stated(expert_balance=fmean(self._balances)) if self._balances else []
        if pauses := max(self._pauses.values(), key=sum, default=None):
            found += stated(gc_pauses=len(pauses), gc_pause_time=sum(pauses), longest_gc_pause=max(pauses))
        if stalls := max(self._compilations.values(), key=sum, default=None):
            found += stated(late_compile_stalls=len(stalls), late_compile_time=sum(stalls))
        if self._prefills:
            requests, tokens = zip(*self._prefills, strict=True)
            found += stated(
                prefill_batches=len(tokens),
                prefilled_tokens=sum(tokens),
                median_prefill_tokens=median(tokens),
                largest_prefill_tokens=max(tokens),
                median_prefill_requests=median(requests),
            )
        return found
