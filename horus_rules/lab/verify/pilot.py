"""The pilot file: one deployment, its workload and its terms. docs/pilot.md explains each key."""

import re
import shlex
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, StringConstraints, model_validator

from horus_rules.errors import HorusError, InputError, did_you_mean
from horus_rules.lab.load import Workload
from horus_rules.lab.quality import Quality
from horus_rules.lab.statistics import MARGIN
from horus_rules.lab.verify import NOTEBOOK_NAME
from horus_rules.lab.verify.command import split
from horus_rules.lab.verify.pilot_agent import AgentTable
from horus_rules.lab.verify.records import Metric
from horus_rules.lang.declarations import AREAS
from horus_rules.masking import MASK
from horus_rules.toml_files import (
    Count,
    Duration,
    Key,
    LocalPath,
    Share,
    Table,
    mistake,
    read_toml,
    validated,
)
from horus_rules.units import SECOND

_SEE = "docs/pilot.md lists the keys."


def _words(value: object) -> object:
    """A command is one string, as in a shell, or a list of its words."""
    if isinstance(value, str):
        return split(value)
    if isinstance(value, list):
        return [str(word) if type(word) in (int, float) else word for word in value]
    return value


def _unmasked(words: tuple[str, ...]) -> tuple[str, ...]:
    if any(MASK in word for word in words):
        raise ValueError(f"a secret in it was masked as {MASK}. Put it back, or set it in the environment")
    return words


def _one_or_more(value: object) -> object:
    return value if isinstance(value, list | tuple) else [value]


def _as_text(value: object) -> object:
    return str(int(value) if isinstance(value, bool) else value) if isinstance(value, int | float) else value


def _devices(text: str) -> str:
    if not re.fullmatch(r"[\w-]+(,[\w-]+)*", plain := text.replace(" ", "")):
        raise ValueError('write GPUs as CUDA_VISIBLE_DEVICES takes them, such as "0,1"')
    return plain


def _pattern(text: str) -> str:
    try:
        return re.compile(text).pattern
    except re.error as error:
        raise ValueError(f"it is no regular expression ({error})") from None


def _area(name: str) -> str:
    if name not in AREAS:
        raise ValueError(f"`{name}` is not an area{did_you_mean(name, AREAS)}")
    return name


_Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
_Text = Annotated[str, BeforeValidator(_as_text)]
_Words = Annotated[tuple[str, ...], BeforeValidator(_words), AfterValidator(_unmasked)]
_Positive = Annotated[float, Field(gt=0, strict=True)]
_Whole = Annotated[int, Field(ge=0, strict=True)]
_Several = BeforeValidator(_one_or_more)


class ServerTable(Table):
    command: Annotated[_Words, Field(min_length=1)]
    engine: Literal["vllm", "sglang"] | None = None
    env: dict[str, _Text] = Field(default_factory=dict)
    gpus: Annotated[_Text, AfterValidator(_devices)] | None = None
    second_gpus: Annotated[_Text, AfterValidator(_devices)] | None = None
    shared_gpus: bool = False
    ignore_flags: Annotated[tuple[str, ...], _Several] = ()
    start_timeout: Duration = 1800 * SECOND
    timeout: Duration = 300 * SECOND

    @model_validator(mode="after")
    def _two_like_sets(self) -> Self:
        if self.second_gpus:
            first, second = (self.gpus or "").split(","), self.second_gpus.split(",")
            if not self.gpus or len(first) != len(second) or set(first) & set(second):
                raise ValueError("`second-gpus` needs `gpus`: as many, and none of the same")
        return self


class Baseline(Table):
    name: _Name
    kind: Literal["team", "engine", "vendor"] = "team"
    source: str | None = None


class LoadTable(Table):
    file: LocalPath | None = None
    requests: Annotated[tuple[Count, ...], _Several] = ()
    input_tokens: Count | None = None
    output_tokens: Count | None = None
    shared_prefix: _Whole = 0
    prefixes: Count = 1
    seed: _Whole = 0
    fixed_output: bool | None = None
    model: str | None = None
    concurrency: Annotated[tuple[Count, ...], _Several] = ()
    rate: Annotated[tuple[_Positive, ...], _Several] = ()
    warm_up: Count | None = None

    def levels(self) -> list[Workload]:
        """The lightest first."""
        loads: list[dict[str, Any]] = [{"concurrency": each} for each in self.concurrency]
        loads = loads + [{"rate": each} for each in self.rate] or [{}]
        counts = self.requests if len(self.requests) > 1 else (self.requests or (None,)) * len(loads)
        common = self.model_dump(exclude={"requests", "concurrency", "rate", "warm_up"})
        levels = [Workload(**common, **load, requests=n) for load, n in zip(loads, counts, strict=True)]
        return sorted(levels, key=lambda level: level.concurrency or level.rate or 0)

    @model_validator(mode="after")
    def _can_be_sent(self) -> Self:
        loads = self.concurrency or self.rate
        if self.concurrency and self.rate:
            raise ValueError("give `concurrency` or `rate`, not both")
        if len(set(loads)) < len(loads):
            raise ValueError("a level of load is given twice")
        if len(self.requests) > 1 and len(self.requests) != len(loads):
            raise ValueError("give one number of `requests`, or one for each level of load")
        try:
            self.levels()
        except HorusError as error:
            raise ValueError(str(error)) from None
        return self


class Targets(Table):
    ttft: Duration | None = None
    user_speed: _Positive | None = None  # tokens a second
    percentile: Annotated[float, Field(ge=50, le=100, strict=True)] = 90


class DecisionTable(Table):
    metric: Metric = "whole-run"
    margin: Annotated[Share, Field(gt=0, lt=1)] = MARGIN


class Budget(Table):
    pairs: Count = 6  # of one candidate
    runs: Count | None = None  # starts of a server, for all the candidates of one command
    gpu_hours: _Positive | None = None
    candidates: Count = 12  # that `optimize` may start a server for

    @property
    def has_limit(self) -> bool:
        return bool(self.runs or self.gpu_hours)


class OptimizeTable(Table):
    folder: Annotated[LocalPath, Field(validate_default=True)] = Path("horus-optimize")
    areas: Annotated[tuple[Annotated[str, AfterValidator(_area)], ...], _Several] = AREAS
    frozen: Annotated[tuple[_Name, ...], _Several] = ()
    trials: Count = 4
    kernel_python: LocalPath | None = None
    kernel_time: Duration = 300 * SECOND


class Candidate(Table):
    """A finding's remedy, a change of the user's own, or such a change made for a finding."""

    name: _Name | None = None
    finding: _Name | None = None
    remedy: _Name | None = None
    change: _Words = ()
    without: _Words = ()
    command: _Words = ()
    log: Annotated[str, AfterValidator(_pattern)] | None = None
    cache: Literal["auto", "equal", "own"] = "auto"

    @property
    def is_own(self) -> bool:
        return bool(self.change or self.without or self.command)

    @model_validator(mode="after")
    def _names_one_change(self) -> Self:
        if self.remedy and (self.is_own or not self.finding):
            raise ValueError("a remedy goes with its finding, and with no change of your own")
        return self

    def __str__(self) -> str:
        own = [shlex.join(self.change), *(f"without {flag}" for flag in self.without)]
        own = [*["another command"] * bool(self.command), *filter(None, own)]
        return self.name or ": ".join(filter(None, [self.finding, self.remedy or ", ".join(own)]))


class Pilot(Table):
    version: Literal[1]
    evidence: Annotated[tuple[LocalPath, ...], _Several] = ()
    rules: Annotated[tuple[LocalPath, ...], _Several] = ()
    notebook: Annotated[LocalPath, Field(validate_default=True)] = Path(NOTEBOOK_NAME)
    server: ServerTable
    baseline: Baseline
    workload: LoadTable = LoadTable()
    targets: Targets = Targets()
    quality: Quality = Quality.model_validate({})
    decision: DecisionTable = DecisionTable()
    budget: Budget = Budget()
    candidate: tuple[Candidate, ...] = ()
    optimize: OptimizeTable = Field(default_factory=dict, validate_default=True)
    agent: AgentTable | None = None
    _file: Path

    @property
    def file(self) -> Path:
        return self._file

    def mistake(self, key: Key, cause: str) -> InputError:
        name = ".".join(part for part in key if isinstance(part, str))
        return mistake(self._file, key, f"`{name}`: {cause}", _SEE)


def read_pilot(path: Path) -> Pilot:
    if not path.exists():
        raise InputError(path, "there is no such pilot file", "Write one with `horus-rules init CAPTURE`.")
    pilot = validated(Pilot, read_toml(path), path, _SEE)
    pilot._file = path
    return pilot
