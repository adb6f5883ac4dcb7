"""The verdict, as a pure function of an experiment's design and its runs."""

from typing import Any

from horus_rules.lab import quality, statistics
from horus_rules.lab.quality import Probe, Terms
from horus_rules.lab.statistics import Arm, Decision, Estimate
from horus_rules.lab.verify.cautions import cautions
from horus_rules.lab.verify.doubts import against_a_gain, against_a_refutation, rests_on_an_edge
from horus_rules.lab.verify.effect import effect_of, mechanism_of
from horus_rules.lab.verify.performance import arm_figures, broken_targets, score
from horus_rules.lab.verify.records import ARMS, Design, Metric, Run, finished
from horus_rules.lab.verify.validity import Pair, pairs_of
from horus_rules.lab.verify.verdict import ArmFigures, PairResult, Result, Verdict
from horus_rules.units import counted, format_share

_STATUS = {"kept": "VERDICT", "refuted": "REFUTED"}
_WINNERS: dict[str, Arm] = {"better": "candidate", "worse": "control"}

Conclusion = tuple[Result, str, str | None]  # with its reason, and what it awaits


def judge(design: Design, runs: list[Run], material: Terms) -> Verdict:
    pairs = pairs_of(design, runs)
    valid = [pair for pair in pairs if not pair.void]
    scores = _scores(valid, design, design.metric)
    decision = statistics.decide(scores, design.margin) if scores else None
    on_the_last = [pair for pair in valid if pair.control.machine.is_same(valid[-1].control.machine)]
    noise = statistics.noise([control for control, _ in _scores(on_the_last, design, design.metric)])
    probes = probes_of(runs, material)
    measured = Verdict(
        result="open",
        status="DRAFT",
        reason="",
        metric=design.metric,
        **(decision.model_dump(exclude={"pairs", "hopeless"}) if decision else {}),
        noise=noise,
        nodes=[*dict.fromkeys(filter(None, (pair.control.machine.node for pair in valid)))],
        pairs=[_shown(pair, design) for pair in pairs],
        whole_run=_estimate(valid, design, "whole-run"),
        steady=_estimate(valid, design, "steady"),
        arms=_arms(valid, design, runs),
        effect=effect_of(design, runs),
        mechanism=mechanism_of(design, runs, noise),
        gate=quality.judge(probes, material.quality) if probes else None,
    )
    result, reason, awaits = _conclude(measured, decision, design, runs, material)
    if result in _STATUS and unprofiled(design, runs):
        awaits = "mechanism"
    conclusion = {
        "result": result,
        "status": _STATUS.get(result, "DRAFT"),
        "reason": reason,
        "awaits": awaits,
    }
    verdict = measured.model_copy(update=conclusion | _against_the_bound(measured, design))
    return verdict.model_copy(update={"warnings": list(cautions(verdict, design, valid, runs))})


def probes_of(runs: list[Run], material: Terms) -> list[Probe]:
    return [run.probe for run in finished(runs) if run.probe and run.material == material.fingerprint]


def unprobed(runs: list[Run], material: Terms) -> list[Arm]:
    """The arms that the gate wants to hear from now."""
    return [arm for arm in ARMS if quality.is_wanted(arm, probes_of(runs, material))]


def unprofiled(design: Design, runs: list[Run]) -> list[Arm]:
    """A profiled run that failed is not tried again."""
    if not (design.claim and design.claim.watch):
        return []
    tried = {run.arm for run in runs if run.kind == "profiled" and run.status in ("done", "failed")}
    return [arm for arm in ARMS if arm not in tried and (arm == "candidate" or design.claim.before is None)]


def _conclude(
    verdict: Verdict, decision: Decision | None, design: Design, runs: list[Run], material: Terms
) -> Conclusion:
    for run in runs:
        if run.arm == "candidate" and run.status == "failed" and run.kind != "profiled":
            return "failed", run.failure or "", None
    if verdict.effect and verdict.effect.shown is False:
        return "no effect", f"The change did not take effect: {'; '.join(verdict.effect.proofs)}.", None
    if verdict.gate and verdict.gate.outcome == "fail":
        return "rejected", f"Its answers are worse. {verdict.gate.reason}", None
    winner, pairs = _WINNERS.get(verdict.outcome), counted(verdict.valid_pairs, "pair")
    if winner and rests_on_an_edge(design, [p for p in pairs_of(design, runs) if not p.void], winner):
        edge = f"The {winner} leads only by a level of load at the very edge of a target"
        return "open", f"{edge}. More pairs, or levels nearer to each other, may settle it.", "pairs"
    if winner == "candidate":
        return _if_faster(verdict, design, runs, material)
    if decision and decision.stops:
        return _if_not_faster(verdict, design)
    void = [pair.void for pair in verdict.pairs if pair.void]
    if len(void) > max(verdict.valid_pairs, 1):
        return "open", f"Most pairs are void. In the last, {void[-1]}. Mend that, and use --again.", None
    if not decision:
        return "open", "No pair of runs has been compared yet.", "pairs"
    more = counted(decision.more_pairs or 1, "more pair")
    return "open", f"Undecided after {pairs}. About {more} would settle it.", "pairs"


def _if_faster(verdict: Verdict, design: Design, runs: list[Run], material: Terms) -> Conclusion:
    if broken := list(broken_targets(verdict.arms["control"], verdict.arms["candidate"], design.targets)):
        return "rejected", f"It is faster, but {' and '.join(broken)}.", None
    if doubt := next(against_a_gain(verdict, design), None):
        return "open", doubt, None
    if verdict.gate and verdict.gate.outcome == "pass":
        return "kept", "It is faster, and its answers are no worse.", None
    for run in finished(runs, "scoring"):
        if run.probe_failure and run.material == material.fingerprint:
            return "open", f"It is faster, but its answers could not be scored. {run.probe_failure}", None
    reason = (
        f"It is faster, but its answers are not shown to hold. {verdict.gate.reason if verdict.gate else ''}"
    )
    return "open", reason.strip(), "answers" if unprobed(runs, material) else None


def _if_not_faster(verdict: Verdict, design: Design) -> Conclusion:
    if doubt := next(against_a_refutation(verdict, design), None):
        return "open", doubt, None
    found = "slower than" if verdict.outcome == "worse" else f"within {format_share(design.margin)} of"
    return "refuted", f"It is {found} the control on this workload.", None


def _scores(pairs: list[Pair], design: Design, metric: Metric) -> list[tuple[float, float]]:
    both = ((score(pair.control, design, metric), score(pair.candidate, design, metric)) for pair in pairs)
    return [(control, candidate) for control, candidate in both if control and candidate]


def _estimate(pairs: list[Pair], design: Design, metric: Metric) -> Estimate | None:
    return statistics.estimate(scores) if (scores := _scores(pairs, design, metric)) else None


def _shown(pair: Pair, design: Design) -> PairResult:
    control, candidate = (score(run, design, design.metric) for run in (pair.control, pair.candidate))
    return PairResult(number=pair.number + 1, control=control, candidate=candidate, void=pair.void)


def _arms(valid: list[Pair], design: Design, runs: list[Run]) -> dict[Arm, ArmFigures]:
    timed = {arm: [getattr(pair, arm) for pair in valid] for arm in ARMS}
    return {arm: arm_figures(timed[arm], finished(runs, "sizing", arm), design) for arm in ARMS if valid}


def _against_the_bound(verdict: Verdict, design: Design) -> dict[str, Any]:
    """A bound is of the same work on the same GPUs."""
    ceiling = design.claim.ceiling if design.claim else None
    if not ceiling or len({arm.gpus for arm in verdict.arms.values()}) > 1:
        return {}
    return {"ceiling": ceiling, "above_bound": verdict.outcome == "better" and (verdict.ratio or 0) > ceiling}
