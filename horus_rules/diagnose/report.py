"""The report of `check`, as JSON and in Python. Fields may be added; none may change. See docs/report.md."""

from typing import Any, Literal

from pydantic import Field

from horus_rules.diagnose.costs.report import CostLedger, Headline, Missing
from horus_rules.diagnose.frozen import Frozen
from horus_rules.diagnose.measures import (
    Benchmark,
    Device,
    Figure,
    Host,
    Input,
    Rewrite,
    Run,
    Server,
    Start,
    Total,
)
from horus_rules.graph.figures import AT_START_UP

Basis = Literal["measured", "inferred", "estimated"]
Cost = Literal["low", "medium", "high"]
Confidence = Literal["high", "medium", "low"]

LOST_NODES = (
    "a node has left the cluster, perhaps with some of the input, so --fail-above cannot pass. "
    "Bring it back, or name the nodes that are meant, as NODE:PATH."
)


class Metric(Frozen):
    value: bool | int | float | str
    unit: str | None
    definition: str
    basis: Basis


class Evidence(Frozen):
    """The events of one name that a finding rests on, on the rank with the largest bound."""

    collection: str
    name: str | None
    count: int
    time_ns: int
    longest_start_ns: int
    longest_ns: int
    where: str | None


class Search(Frozen):
    """A range, or else choices."""

    low: int | float | None = None
    high: int | float | None = None
    choices: list[bool | int | float | str] | None = None


class Change(Frozen):
    engine: str
    action: Literal["set", "unset"]
    flag: str
    value: bool | int | float | str | None
    spelling: str
    search: Search | None = None
    before: str | None = None  # how the server was given this flag, if it was


class Patch(Frozen):
    engine: str
    file: str
    old: str
    new: str


class KernelTemplate(Frozen):
    template: str
    arguments: dict[str, Any]


class Watch(Frozen):
    metric: str
    direction: str


class Remedy(Frozen):
    name: str
    changes: list[Change]
    patches: list[Patch]
    kernel: KernelTemplate | None
    advice: str | None
    watch: Watch | None
    risk: str | None
    cost: Cost
    cost_note: str | None
    rollback: str
    answers: Literal["same", "rounding", "changed", "unknown"]

    @property
    def is_of_flags(self) -> bool:
        return bool(self.changes) and not (self.patches or self.kernel)

    @property
    def is_for_start_up(self) -> bool:
        return self.watch is not None and self.watch.metric in AT_START_UP


class Trial(Frozen):
    """An experiment in the notebook, on this finding and this deployment."""

    experiment: int
    name: str
    remedy: str | None  # None for a change of the user's own
    result: str
    outcome: str
    reason: str
    ratio: float | None
    interval: tuple[float, float] | None
    confidence: float | None
    pairs: int
    ceiling: float | None  # the largest ratio that was predicted
    above_bound: bool
    effect_shown: bool
    metric_moved: bool | None
    same_load: bool | None  # None where the input has no client's figures


class Finding(Frozen):
    rule: str
    area: str
    title: str
    status: Literal["DRAFT", "VERDICT", "REFUTED"] = "DRAFT"
    message: str
    bound: float | None
    basis: Basis
    confidence: Confidence
    ranks: list[int]
    evidence: list[Evidence]
    remedies: list[Remedy]
    off_path: float | None = None  # the share of its kernels' time that is off their step's critical path
    supersedes: list[str] = Field(default_factory=list)  # rules whose findings are its symptoms
    trials: list[Trial] = Field(default_factory=list)

    @property
    def ceiling(self) -> float | None:
        return ceiling_of(self.bound)


class Superseded(Finding):
    by: list[str]


class Suppressed(Finding):
    reason: str


class Failure(Frozen):
    """A rule that could not be computed on this input."""

    rule: str
    area: str
    cause: str


class Cleared(Frozen):
    rule: str
    area: str
    message: str
    bound: float | None = None  # the largest device's
    applies: bool = True


class Need(Frozen):
    rule: str
    area: str
    kind: str  # of evidence
    missing: str
    how: str


class Experiment(Frozen):
    """How to test one remedy."""

    rule: str
    remedy: str
    control: str
    candidate: str
    metric: str
    stop: str
    rollback: str
    commands: list[str]


class Choices(Frozen):
    """What the settings changed."""

    file: str | None
    ignored: list[str]
    thresholds: dict[str, str]


class Report(Frozen):
    schema_version: Literal[1] = Field(default=1, alias="schema")
    inputs: list[Input]
    run: Run
    devices: list[Device]
    hosts: list[Host]
    servers: list[Server]
    runs: list[Start]
    benchmarks: list[Benchmark]
    figures: list[Figure]
    totals: list[Total]
    rewrites: list[Rewrite]
    metrics: dict[str, Metric]
    findings: list[Finding]
    cleared: list[Cleared]
    needs: list[Need]
    superseded: list[Superseded]
    suppressed: list[Suppressed]
    failed: list[Failure]
    top: list[str]  # the rules of the first three findings
    next_experiment: Experiment | None
    settings: Choices
    warnings: list[str]
    headline: Headline | None = None
    costs: CostLedger | None = None
    costs_need: list[Missing] = Field(default_factory=list)
    partial: list[str] = Field(default_factory=list)  # inputs that were cut short, and judged in part
    lost_nodes: list[str] = Field(default_factory=list)  # that left the cluster, perhaps with some inputs

    def above(self, limit: float) -> list[Finding]:
        """What `--fail-above` fails on. A symptom counts while one of its causes is reported."""
        reported = {finding.rule for finding in self.findings}
        while more := {each.rule for each in self.superseded if reported.intersection(each.by)} - reported:
            reported |= more
        counted = (*self.findings, *(each for each in self.superseded if each.rule in reported))
        return [finding for finding in counted if (finding.bound or 0) > limit]

    @property
    def is_judged(self) -> bool:
        """Whether any rule had what it needs."""
        return bool(self.findings or self.suppressed or any(each.applies for each in self.cleared))

    @property
    def gpu_names(self) -> list[str]:
        return sorted({device.name for device in self.devices if device.name})

    @property
    def is_empty(self) -> bool:
        return not (self.devices or self.is_judged)

    def doubt(self, named: str) -> str | None:
        """Why `--fail-above` cannot pass it, even with no bound above the limit."""
        if self.partial:
            cut = ", ".join(self.partial)
            return f"{cut}: only a part could be read, so --fail-above cannot pass it. Give the whole."
        if self.lost_nodes:
            return f"{named}: {LOST_NODES}"
        if self.is_empty:
            return f"{named}: the input is empty of anything to judge, so --fail-above cannot pass it."
        if self.failed:
            rules = ", ".join(each.rule for each in self.failed)
            return f"{rules} gave no answer, so --fail-above cannot pass. Mend or --ignore that."
        return None


def ceiling_of(bound: float | None) -> float | None:
    """The most that throughput can be multiplied by. Near the whole window that says nothing."""
    return None if bound is None or bound >= 0.99 else 1 / (1 - bound)
