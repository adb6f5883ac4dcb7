"""The report of `check --fleet`. Fields may be added; none may change. See docs/cluster.md."""

from typing import Literal

from pydantic import Field, computed_field

from horus_rules.diagnose.frozen import Frozen
from horus_rules.diagnose.measures import Run
from horus_rules.diagnose.report import Basis, Confidence


class Recoverable(Frozen):
    """In GPUs' worth of time: 1.5 is a GPU-hour and a half in each hour of such serving."""

    gpus: int
    gpus_assumed: bool  # a server did not say, and was taken to have one
    measured_gpus: float  # by bounds that are measured or inferred
    estimated_gpus: float  # by bounds from a model, which may be the same time


class Lever(Frozen):
    """A finding, in short."""

    rule: str
    title: str
    bound: float
    basis: Basis
    confidence: Confidence


class Deployment(Recoverable):
    name: str
    run: Run
    gpu_names: list[str]
    findings: list[Lever]  # the largest bound first
    refuted: list[Lever]  # by the notebook: in no figure, though `--fail-above` counts them
    caveats: list[str]  # why its place may be wrong
    doubt: str | None  # why `--fail-above` cannot pass it
    warnings: list[str]

    @computed_field  # type: ignore[prop-decorator]
    @property
    def recoverable_gpus(self) -> float:
        return max(self.measured_gpus, self.estimated_gpus)

    @computed_field  # type: ignore[prop-decorator]
    @property
    def basis(self) -> Literal["measured", "estimated"]:
        return "estimated" if self.estimated_gpus > self.measured_gpus else "measured"


class Unread(Frozen):
    name: str
    error: str


class Fleet(Frozen):
    schema_version: Literal[1] = Field(default=1, alias="schema")
    deployments: list[Deployment]  # most recoverable first
    unread: list[Unread]
    lost_nodes: list[str]
    warnings: list[str]
