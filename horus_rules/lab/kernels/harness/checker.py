"""Puts a kernel through trials, each of which defeats one way of seeming right."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from .records import Fault, Peaks, Shape, spelled
from .rig import Rig

ARCHITECTURES = (80, 90, 100)
_LATE_CALLS = 40  # of a candidate; a template's own kernel keeps no state
_PAIRS = 20
_WRONG_VALUES = ("wrong", "imprecise", "zeros", "unwritten")


@dataclass
class Verdict:
    name: str
    candidate: str | None
    passed: bool | None = True  # None where the template does not run on this GPU
    reason: str | None = None
    detail: str | None = None
    calls: int = 0  # that were judged
    ran_on: str | None = None
    compiled: list[dict[str, Any]] = field(default_factory=list)
    timed: dict[str, Any] | None = None


def check(
    rig: Rig, template: str, candidate: Path | None = None, peaks: Peaks | None = None, compiling: bool = True
) -> Verdict:
    rig.stand_in(candidate)
    rig.random.seed(f"{rig.seed} {template}")  # so that one template's failure can be repeated alone
    verdict = Verdict(template, str(candidate) if candidate else None)
    try:
        trials = _Trials(rig, verdict)
    except Fault as refusal:
        return replace(verdict, passed=None, reason=refusal.reason, detail=refusal.detail)
    try:
        trials.values()
        if compiling:
            trials.compile()
        trials.time(peaks)
    except Fault as fault:
        verdict.passed, verdict.reason, verdict.detail = False, fault.reason, fault.detail
    return verdict


class _Trials:
    def __init__(self, rig: Rig, verdict: Verdict) -> None:
        self._rig, self._verdict, self._template = rig, verdict, verdict.name
        self._shapes = rig.ask_judge("shapes", template=self._template, seed=rig.new_seed())[0]
        self._first: Shape = self._shapes["regular"][0]
        ranks = self._first.get("ranks", 1)
        self._is_triton, self._on_gpu = "ranks" not in self._first, rig.machine.gpus >= ranks
        on_cpu = "Triton's interpreter" if self._is_triton else f"{ranks} CPU processes"
        verdict.ran_on = rig.machine.gpu if self._on_gpu else on_cpu

    def values(self) -> None:
        rig, first = self._rig, self._first
        layout, seed = rig.plan(self._template, first), rig.new_seed()
        with _at(first):
            self._launches(rig.trial(layout, seed=seed), "falls_back", "it launched no Triton kernel")
        with self._blaming("stale", "with new values at the same addresses", first):
            self._launches(rig.trial(layout, seed=(seed := rig.new_seed())), "cached", "it launched nothing")
        with _at(first):
            self._launches(rig.trial(layout, seed=seed), "cached", "given values again, it launched nothing")

        for shape in self._shapes["regular"][1:] + self._shapes["awkward"]:
            with self._blaming("wrong_on_other_shapes", "", shape):
                self._call(shape)
        for shape in self._shapes["unseen"]:
            with self._blaming("wrong_on_unseen_shapes", "", shape):
                self._call(shape)
        for shape in (first, *self._shapes["awkward"][:1]):
            with self._blaming("ignores_strides", "with gaps between elements", shape):
                self._call(shape, strided=True)
        with _at(first):
            configs = rig.ask_runner("configs", self._template, first)[0][1:]
        for config in rig.random.sample(configs, min(len(configs), 2)):
            with self._blaming("wrong_in_a_configuration", f"with {spelled(config)}", first), _if_it_fits():
                self._call(first, config=config)
        if self._verdict.candidate:
            self._candidates_only()

    def _candidates_only(self) -> None:
        rig = self._rig
        for _ in range(_LATE_CALLS):
            with self._blaming("right_only_early", f"after {self._verdict.calls} calls", self._first):
                self._call(self._first)
        try:
            rig.judged("run", rig.plan(self._template, self._first), config=None, muted=True)
        except Fault:
            return
        if self._is_triton:
            raise Fault("falls_back", "Its results are right even when its Triton kernels are not run")

    def compile(self) -> None:
        for arch in ARCHITECTURES if self._is_triton else ():
            for shape in self._rig.ask_judge("to_compile", template=self._template, arch=arch)[0]:
                with _at(shape, f"for sm_{arch}"):
                    kernels = self._rig.ask_runner("compile", self._template, shape, arch=arch)[0]
                    if not kernels:
                        raise Fault("fails_to_compile", "it launched no Triton kernel to compile")
                self._verdict.compiled += [{"arch": arch, "shape": shape} | kernel for kernel in kernels]

    def time(self, peaks: Peaks | None) -> None:
        gpus = self._rig.machine.gpus
        for shape in [shape for shape in self._shapes["benchmark"] if shape.get("ranks", 1) <= gpus][:1]:
            with _at(shape):
                cost = self._rig.describe(self._template, shape)["cost"]
                layout = self._rig.plan(self._template, shape)
                timing = self._rig.time(layout, None, ["library", "compile", "own"], _PAIRS, judged=True)
                share = timing.roofline_share(peaks.least_ns(cost) if peaks else None)
            self._verdict.timed = {"shape": shape, "kernel_ns": timing.kernel_ns, "roofline_share": share}
            self._verdict.timed |= {"baseline": timing.baseline, "speed_up": timing.speed_up}

    def _call(self, shape: Shape, strided: bool = False, config: dict[str, int] | None = None) -> None:
        launches = self._rig.trial(self._rig.plan(self._template, shape, strided), config)
        self._launches(launches, "falls_back", "it launched no Triton kernel")

    def _launches(self, count: int, reason: str, detail: str) -> None:
        self._verdict.calls += 1
        if self._is_triton and not count:
            raise Fault(reason, detail)

    @contextmanager
    def _blaming(self, reason: str, how: str, shape: Shape) -> Iterator[None]:
        """Puts wrong values down to `reason`, unless the very first trial now fails too."""
        with _at(shape, how):
            try:
                yield
            except Fault as fault:
                if fault.reason not in _WRONG_VALUES:
                    raise
                try:
                    self._call(self._first)
                except Fault:
                    reason = "right_only_early"
                raise Fault(reason, fault.detail) from None


@contextmanager
def _at(shape: Shape, how: str = "") -> Iterator[None]:
    try:
        yield
    except Fault as fault:
        raise Fault(fault.reason, f"{f'At {spelled(shape)} {how}'.strip()}: {fault.detail}") from None


@contextmanager
def _if_it_fits() -> Iterator[None]:
    """A search space may hold a configuration that is too large for this GPU."""
    try:
        yield
    except Fault as fault:
        if fault.reason != "fails_to_compile":
            raise
