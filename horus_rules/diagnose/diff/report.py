"""The result of `diff`, as JSON and in Python. Fields may be added; none may change. See docs/diff.md."""

from typing import Literal

from pydantic import Field

from horus_rules.diagnose.frozen import Frozen
from horus_rules.diagnose.measures import Input

Outcome = Literal["moved", "appeared", "vanished", "noise", "untested"]


class Move(Frozen):
    """One quantity's mean in each run."""

    name: str
    unit: str
    a: float
    b: float
    noise: float | None  # the largest change that chance could explain; None with too few observations
    outcome: Outcome

    @property
    def change(self) -> float:
        return self.b - self.a


class KernelMove(Move):
    a_count: float  # runs in a step
    b_count: float


class PhaseDiff(Frozen):
    """Times are for one step on one rank. The phase `window` stands in where the runs share no phase."""

    phase: str
    a_steps: int  # those compared, on a rank
    b_steps: int
    sizes: Literal["matched", "different", "unknown"]
    time: Move
    buckets: list[Move]  # their changes add up to that of `time`
    kernels: list[KernelMove]
    ranks: list[Move]  # each rank's time in compute kernels and replays
    notes: list[str]


class Condition(Frozen):
    """Something that must be the same for the runs to be comparable."""

    name: str
    state: Literal["same", "differs", "unknown"]
    a: str | None
    b: str | None


class FlagChange(Frozen):
    name: str
    kind: Literal["requested", "effective"]
    a: str | None
    b: str | None


class Side(Frozen):
    path: str
    inputs: list[Input]
    synthetic: bool
    warnings: list[str]


class Diff(Frozen):
    schema_version: Literal[1] = Field(default=1, alias="schema")
    status: Literal["DRAFT"] = "DRAFT"
    a: Side
    b: Side
    conditions: list[Condition]
    overall: Move | None  # B's steps in all phases, at each run's time for a step
    phases: list[PhaseDiff]
    flags: list[FlagChange] | None  # None unless both runs state flags
    load: list[Move]
    benchmarks: list[Move]
    figures: list[Move]
    totals: list[Move]
    warnings: list[str]
