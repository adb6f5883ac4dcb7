"""Turns a workload into the exact requests to send, so that every mistake shows before a server starts."""

from dataclasses import dataclass, replace

import numpy as np

from horus_rules.lab.load.prompts import look_alike, synthetic
from horus_rules.lab.load.workload import Conversation, Workload
from horus_rules.lab.load.workload_file import read_workload
from horus_rules.units import SECOND

DEFAULT_CONCURRENCY = 8
_PROMPTS, _ARRIVALS, _WARM_UP = range(3)  # independent random streams of one seed


@dataclass(frozen=True)
class Plan:
    workload: Workload
    conversations: tuple[Conversation, ...]
    concurrency: int | None  # None for open arrivals: then each conversation has one, in order from 0
    warnings: tuple[str, ...] = ()

    @property
    def requests(self) -> int:
        return sum(conversation.turns for conversation in self.conversations)

    def for_warm_up(self, requests: int) -> "Plan":
        """Other prompts of like lengths, which leave nothing in the prefix cache for this plan to hit."""
        random = np.random.default_rng([self.workload.seed, _WARM_UP])
        originals = np.linspace(0, len(self.conversations), requests, endpoint=False, dtype=int)
        conversations = tuple(look_alike(self.conversations[index], random) for index in originals)
        return Plan(self.workload, conversations, self.concurrency or DEFAULT_CONCURRENCY)


def prepare(workload: Workload) -> Plan:
    random = np.random.default_rng([workload.seed, _PROMPTS, *filter(None, [workload.draw])])
    if workload.file:
        conversations, warnings = read_workload(workload.file, workload, random)
    else:
        conversations, warnings = synthetic(workload, random), []

    if workload.rate:
        arrivals = _poisson(len(conversations), workload.rate, workload.seed)
    else:
        arrivals = [each.arrival for each in conversations if each.arrival is not None]
    if not arrivals:
        return Plan(workload, tuple(conversations), workload.concurrency or DEFAULT_CONCURRENCY, (*warnings,))
    first = min(arrivals)
    timed = [replace(each, arrival=time - first) for each, time in zip(conversations, arrivals, strict=True)]
    return Plan(workload, tuple(sorted(timed, key=lambda each: each.arrival or 0)), None, (*warnings,))


def _poisson(count: int, rate: float, seed: int) -> list[int]:
    """Stretched to last `count / rate` in all, as in `vllm bench serve`, so every seed offers one rate."""
    times = np.random.default_rng([seed, _ARRIVALS]).exponential(size=count).cumsum()
    return [round(time) for time in times / times[-1] * count / rate * SECOND]
