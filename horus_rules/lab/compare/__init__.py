"""Statistics for benchmark results that people already have. See docs/compare.md."""

from collections.abc import Sequence
from statistics import geometric_mean, median
from typing import Any

from horus_rules.errors import HorusError
from horus_rules.lab.compare import doubts
from horus_rules.lab.compare.matching import Group, by_load, by_workload, lengths
from horus_rules.lab.compare.ratios import more_runs, ratio_of
from horus_rules.lab.compare.report import Comparison, Figures, Matched, Side, Unmatched
from horus_rules.lab.compare.runs import Run, read_results

_LATENCIES = [f"{statistic}_{name}" for name in ("ttft", "tpot", "itl") for statistic in ("median", "p99")]
_LISTED = 5


def compare_results(
    control: str, candidate: str, gpus: tuple[int | None, int | None], margin: float
) -> Comparison:
    scale = _scale(*gpus)
    if not 0 <= margin <= 1:
        raise HorusError(f"The margin is a share from 0 to 1, such as 0.02, and not {margin}.")
    before, after = read_results(control), read_results(candidate)
    loads = by_load(before.runs, after.runs)
    groups = by_workload(loads)
    matched = [group for group in groups if group.is_matched]
    if not matched:
        raise HorusError(_nothing_in_common(groups))
    ratio, workloads = ratio_of(matched, scale), [_matched(group, scale, margin) for group in matched]
    outcome, confidence = ratio.judge(margin)
    withheld = list(doubts.reasons_to_withhold(outcome, loads, workloads, margin))
    per_gpu = gpus[0] is not None
    return Comparison(
        schema=1,
        outcome="undecided" if withheld else outcome,
        ratio=ratio.effect.ratio,
        interval=ratio.interval(confidence),
        confidence=confidence,
        margin=margin,
        per_gpu=per_gpu,
        method=ratio.method,
        withheld=withheld,
        more_runs=more_runs(ratio, matched, margin) if outcome == "undecided" and not withheld else None,
        control=Side(source=control, runs=len(before.measured), gpus=gpus[0]),
        candidate=Side(source=candidate, runs=len(after.measured), gpus=gpus[1]),
        workloads=workloads,
        unmatched=[_unmatched(group) for group in groups if not group.is_matched],
        warnings=[
            *doubts.warnings(matched, per_gpu),
            *(() if withheld else doubts.exceptions(outcome, workloads, margin)),
            *(f"Control: {warning}" for warning in before.warnings()),
            *(f"Candidate: {warning}" for warning in after.warnings()),
        ],
    )


def _scale(control_gpus: int | None, candidate_gpus: int | None) -> float:
    if control_gpus is None and candidate_gpus is None:
        return 1
    if control_gpus is None or candidate_gpus is None or min(control_gpus, candidate_gpus) < 1:
        raise HorusError("A ratio per GPU needs both --control-gpus and --candidate-gpus, each 1 or more.")
    return control_gpus / candidate_gpus


def _nothing_in_common(groups: Sequence[Group]) -> str:
    lines = ["The two sides have no workload in common. Run both with the same load, lengths and seed."]
    for number, side in enumerate(("control", "candidate")):
        names = [group.name for group in groups if group.sides[number]]
        lines += [f"  {side}: {name}" for name in names[:_LISTED]]
        lines += [f"  and {len(names) - _LISTED} more"] * (len(names) > _LISTED)
    return "\n".join(lines)


def _workload(group: Group) -> dict[str, Any]:
    return {"name": group.name, **group.load._asdict()}


def _matched(group: Group, scale: float, margin: float) -> Matched:
    ratio = ratio_of([group], scale)
    outcome, confidence = ratio.judge(margin)
    return Matched(
        **_workload(group),
        ratio=ratio.effect.ratio,
        interval=None if ratio.method == "single" else ratio.interval(confidence),
        outcome=outcome,
        control=_figures(group.control),
        candidate=_figures(group.candidate),
    )


def _unmatched(group: Group) -> Unmatched:
    files = [str(run.path) for run in group.runs]
    return Unmatched(**_workload(group), side="control" if group.control else "candidate", files=files)


def _figures(runs: Sequence[Run]) -> Figures:
    stated = {name: [value for run in runs if (value := getattr(run.result, name))] for name in _LATENCIES}
    input_tokens, output_tokens = lengths(runs)
    return Figures(
        files=[str(run.path) for run in runs],
        output_rate=geometric_mean(run.rate for run in runs),
        input_tokens=input_tokens or None,
        output_tokens=output_tokens or None,
        failed=sum(run.result.failed or 0 for run in runs),
        **{name: round(median(values)) if values else None for name, values in stated.items()},
    )
