"""Pairs the two sides' runs by workload. Neither a file's name nor its result plays any part."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import NamedTuple

from horus_rules.lab.compare.runs import Run
from horus_rules.units import counted, format_number

_ALIKE = 1.1  # mean lengths further apart than this are different workloads
_AS_ONE = 1.01  # as the prompts of one fixed length are, from seed to seed


class Load(NamedTuple):
    """What a load generator was asked for, but for the lengths, which few of them write down."""

    model: str | None
    dataset: str | None
    concurrency: int | None
    request_rate: float | None
    burstiness: float | None
    prompts: int | None

    def describe(self) -> str:
        parts = [
            self.model,
            self.dataset,
            self.concurrency and f"{self.concurrency:,} at once",
            self.request_rate and f"{self.request_rate:g} a second",
            not (self.concurrency or self.request_rate) and "all at once",
            self.burstiness and f"burstiness {self.burstiness:g}",
            self.prompts and counted(self.prompts, "prompt"),
        ]
        return ", ".join(str(part) for part in parts if part)


@dataclass(frozen=True)
class Group:
    """The runs of one workload. A side that never ran it has none."""

    load: Load
    control: Sequence[Run]
    candidate: Sequence[Run]

    @property
    def runs(self) -> list[Run]:
        return [*self.control, *self.candidate]

    @property
    def is_matched(self) -> bool:
        return bool(self.control and self.candidate)

    @property
    def name(self) -> str:
        sizes = zip(lengths(self.control or self.candidate), ("in", "out"), strict=True)
        return ", ".join([self.load.describe(), *(f"{format_number(n)} {way}" for n, way in sizes if n)])

    def split(self, key: Callable[[Run], float]) -> list["Group"]:
        return [
            Group(self.load, *([run for run in side if key(run) == value] for side in self.sides))
            for value in sorted(set(map(key, self.runs)))
        ]

    @property
    def sides(self) -> tuple[Sequence[Run], Sequence[Run]]:
        return self.control, self.candidate


def lengths(runs: Sequence[Run]) -> tuple[float, float]:
    return fmean(run.lengths[0] for run in runs), fmean(run.lengths[1] for run in runs)


def by_load(control: Sequence[Run], candidate: Sequence[Run]) -> list[Group]:
    sides = (control, candidate)
    # The model may be the change itself, such as a quantised one, and few tools name their dataset.
    by_model = any(len({run.result.model for run in side} - {None}) > 1 for side in sides)
    by_dataset = all(any(run.result.dataset for run in side) for side in sides)
    found: defaultdict[Load, tuple[list[Run], list[Run]]] = defaultdict(lambda: ([], []))
    for number, side in enumerate(sides):
        for run in side:
            result = run.result
            load = Load(
                result.model if by_model else None,
                result.dataset if by_dataset else None,
                result.concurrency or None,
                result.request_rate or None,
                result.burstiness,
                result.prompts,
            )
            found[load][number].append(run)
    in_order = sorted(found, key=lambda load: [(part is None, part or 0) for part in load])
    return [Group(load, *found[load]) for load in in_order]


def by_workload(loads: Sequence[Group]) -> list[Group]:
    measured = [Group(g.load, *([run for run in side if run.rate] for side in g.sides)) for g in loads]
    return [
        group
        for load in measured
        for prompts in _by_length(load, 0)
        for replies in _by_length(prompts, 1)
        for group in _by_prompts(replies)
    ]


def _by_length(group: Group, which: int) -> list[Group]:
    """Cuts wherever the mean lengths, in order, leave a gap."""
    first_of: dict[float, float] = {}
    first = last = -1.0
    for length in sorted(run.lengths[which] for run in group.runs):
        first, last = length if length > last * _ALIKE else first, length
        first_of[length] = first
    return group.split(lambda run: first_of[run.lengths[which]])


def _by_prompts(group: Group) -> list[Group]:
    """Runs with just the same number of input tokens had the same prompts. With no such twins, all count."""
    control, candidate = ({run.lengths[0] for run in side} for side in group.sides)
    twins = sorted(control & candidate)

    def prompts_of(run: Run) -> float:
        own = run.lengths[0]  # which lacks the tokens of any request that failed
        return min(twins, key=lambda twin: abs(twin - own)) if run.result.failed else own

    if not twins:
        return [group]
    parts, every = group.split(prompts_of), control | candidate
    by_chance = not all(part.is_matched for part in parts) and max(every) <= min(every) * _AS_ONE
    return [group] if by_chance else parts
