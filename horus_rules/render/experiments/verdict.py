"""A verdict, with all that it rests on."""

from collections.abc import Iterator

from horus_rules.lab.verify.notebook import Entry
from horus_rules.lab.verify.records import ARMS, Design
from horus_rules.lab.verify.verdict import Effect, LevelFigures, Mechanism, Verdict
from horus_rules.render.experiments.plan import design_rows, predicted
from horus_rules.render.layout import Block, Bullets, Code, Grid, Heading, Labelled, Paragraph, Row
from horus_rules.render.wording import measured
from horus_rules.units import format_duration, format_number, format_share, format_value

_STYLES = {"kept": "bold green", "open": "bold yellow"}
_COLUMNS = ("Tokens", "Steady", "Goodput", "TTFT p50", "p99", "TPOT p50", "p99", "ITL p99")
_READINGS = {True: "as the finding says", None: "which may be noise", False: "against the finding"}
_ALSO_NAMED = 4


def verdict_blocks(entry: Entry) -> Iterator[Block]:
    design, verdict = entry.design, entry.verdict
    reason, _, log = verdict.reason.partition("\n")
    yield Heading(f"Experiment {entry.id}", design.name)
    yield Paragraph(reason, headline(verdict), _STYLES.get(verdict.result, "bold red"))
    if log:
        yield Code(log)
    if entry.stopped:
        yield Paragraph(entry.stopped.splitlines()[0], "Stopped", "yellow")
    yield Paragraph("")
    yield Labelled([*design_rows(design), *_speed(verdict, design), *_proof(verdict, design)])
    if verdict.arms:
        best = " * marks an arm's best." * (len(design.workloads) > 1)
        yield Heading(
            "Each arm", f"Tokens/s and good requests/s {unit(verdict)}; medians of latencies.{best}"
        )
        yield _figures(verdict, design)
    if verdict.gate and verdict.gate.checks:
        yield Heading("Quality gate")
        yield Labelled([(check.name, f"{check.outcome}: {check.summary}") for check in verdict.gate.checks])
    void = [f"Pair {pair.number} is void: {pair.void}." for pair in verdict.pairs if pair.void]
    if void or verdict.warnings:
        yield Heading("Warnings")
        yield Bullets("!", [*void, *verdict.warnings])
    if verdict.result == "kept":
        yield Heading("The command to keep")
        yield Code(str(design.commands["candidate"]))


def headline(verdict: Verdict) -> str:
    named = {"kept": "VERDICT better, kept", "refuted": f"REFUTED {verdict.outcome}, not kept"}
    return named.get(verdict.result, f"{verdict.result.upper()}, not kept")


def unit(verdict: Verdict) -> str:
    return "per GPU" if any(arm.gpus for arm in verdict.arms.values()) else "of the server, on a CPU"


def _speed(verdict: Verdict, design: Design) -> Iterator[Row]:
    if not verdict.ratio:
        return
    best = ", at each run's best level" * (len(design.workloads) > 1)
    figure = measured(verdict.ratio, verdict.interval, verdict.confidence, verdict.valid_pairs)
    yield "Measured", f"{figure} in {verdict.metric} output tokens/s {unit(verdict)}{best}"
    if verdict.ceiling:
        yield "Predicted", predicted(design)
    label, other = (
        ("Whole-run", verdict.whole_run) if verdict.metric == "steady" else ("Steady", verdict.steady)
    )
    if other:
        yield label, measured(other.ratio, other.interval, other.confidence, other.pairs)
    if verdict.noise is not None:
        yield "Noise", f"{format_share(verdict.noise)} from one start of the control to another"


def _proof(verdict: Verdict, design: Design) -> Iterator[Row]:
    if verdict.arms:
        a, b = (" or ".join(f"{size:,}" for size in verdict.arms[arm].kv_tokens) for arm in ARMS)
        whose = "in both arms" if a == b else f"for the control and {b} for the candidate"
        own = ". Its size is part of the change" * design.own_cache
        yield "KV cache", f"{a} tokens {whose}, read back from each of {2 * verdict.valid_pairs} starts{own}"
    if verdict.nodes:
        moved = ", in turn. Both runs of each pair were on one" * (len(verdict.nodes) > 1)
        yield "Node", f"{' and '.join(verdict.nodes)}{moved}"
    if verdict.effect:
        yield "Effect", _effect(verdict.effect)
    if verdict.mechanism:
        yield "Mechanism", _mechanism(verdict.mechanism)
    if verdict.gate:
        yield "Answers", f"{verdict.gate.outcome}. {verdict.gate.reason}"


def _effect(effect: Effect) -> str:
    also = [f"`{name}`" for name in effect.also_changed]
    more = f" and {len(also) - _ALSO_NAMED} more" * (len(also) > _ALSO_NAMED)
    followed = f". The engine also changed {', '.join(also[:_ALSO_NAMED])}{more}" * bool(also)
    return "; ".join(effect.proofs) + followed


def _mechanism(found: Mechanism) -> str:
    if found.control is None or found.candidate is None:
        return f"not shown: a profiled run gives no `{found.metric}`"
    before, after = (format_value(value, found.unit) for value in (found.control, found.candidate))
    return f"`{found.metric}` went from {before} to {after} in profiled runs, {_READINGS[found.moved]}"


def _figures(verdict: Verdict, design: Design) -> Grid:
    has_targets, rows = bool(design.targets.ttft_ns or design.targets.user_speed), []
    for at in range(len(design.workloads)):
        for arm, figures in verdict.arms.items():
            level, name = figures.levels[at], str(arm)
            if len(figures.levels) > 1:
                name += f" at {level.concurrency or f'{level.rate:g}/s'}{' *' * (at == figures.best)}"
            rows.append([name, *_cells(level), *["met" if level.meets_targets else "missed"] * has_targets])
    columns = ["", *_COLUMNS, *["Targets"] * has_targets]
    return Grid(columns, rows, "<".ljust(len(columns), ">"))


def _cells(level: LevelFigures) -> Iterator[str]:
    for rate in (level.whole_run, level.steady, level.goodput):
        yield "-" if rate is None else format_number(rate)
    tails = (level.median_ttft_ns, level.p99_ttft_ns, level.median_tpot_ns, level.p99_tpot_ns)
    for time in (*tails, level.p99_itl_ns):
        yield "-" if time is None else format_duration(time)
