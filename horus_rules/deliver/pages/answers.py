"""The five questions of the first page. Where there is no number, the answer says so."""

from collections.abc import Iterator
from dataclasses import dataclass

from horus_rules.deliver.contents import Bundle
from horus_rules.deliver.pages.quality import quality_answer
from horus_rules.deliver.pages.words import stated
from horus_rules.lab.statistics import Arm
from horus_rules.lab.verify.notebook import Entry
from horus_rules.lab.verify.performance import arm_figures
from horus_rules.lab.verify.records import Limits, Metric, finished
from horus_rules.lab.verify.verdict import ArmFigures, LevelFigures, Verdict
from horus_rules.render.bundle import Answer, Bar, Bars, Part, Tone
from horus_rules.render.layout import Code, Grid, Paragraph
from horus_rules.render.wording import measured
from horus_rules.units import counted, format_duration, format_number, format_share

_QUESTIONS = (
    "How many tokens a second for each GPU?",
    "Against which baseline?",
    "How was quality shown to hold?",
    "Are the latency targets still met?",
    "Did controls run at the same cache size, and how often?",
)
_NAMES: dict[Arm, str] = {"control": "Baseline", "candidate": "Final"}
_MOST_PAIRS_DRAWN, _NOTABLE = 10, 0.1

Said = tuple[str, Tone, list[Part]]


@dataclass(frozen=True)
class _Shown:
    """The figures of one experiment: both arms' if it is of the final command, and else the baseline's."""

    entry: Entry
    arms: dict[Arm, ArmFigures]
    starts: int  # of each arm

    @property
    def is_compared(self) -> bool:
        return len(self.arms) > 1

    @property
    def best(self) -> dict[str, LevelFigures]:
        return {_NAMES[arm]: figures.levels[figures.best] for arm, figures in self.arms.items()}


def five_answers(bundle: Bundle) -> list[Answer]:
    shown = _shown(bundle)
    nothing: Said = "No figure: no load was measured to its end", "doubt", []
    said = [
        _throughput(shown) if shown else nothing,
        _baseline(bundle, shown),
        quality_answer(bundle),
        _latency(shown) if shown else nothing,
        _controls(shown) if shown else nothing,
    ]
    return [Answer(question, *answer) for question, answer in zip(_QUESTIONS, said, strict=True)]


def _shown(bundle: Bundle) -> _Shown | None:
    if not (entry := bundle.reference):
        return None
    if arms := entry.verdict.arms:
        own: dict[Arm, ArmFigures] = arms if entry == bundle.final else {"control": arms["control"]}
        return _Shown(entry, own, entry.verdict.valid_pairs)
    last = [run for run in finished(bundle.runs[entry.id], arm="control") if run.levels][-1:]
    return _Shown(entry, {"control": arm_figures(last, [], entry.design)}, 1) if last else None


def _throughput(shown: _Shown) -> Said:
    verdict, best, has_gpus = shown.entry.verdict, shown.best, any(arm.gpus for arm in shown.arms.values())
    last = [*best.values()][-1]
    steady = f"{format_number(last.steady)} steady" if last.steady else "no steady figure"
    short = f"{_number(last.whole_run)} whole-run, {steady}"
    short += " (the baseline's)" * (not shown.is_compared) + " (on a CPU)" * (not has_gpus)
    rows = [
        ["Whole-run", *(_number(level.whole_run) for level in best.values())],
        ["Steady", *(_number(level.steady) for level in best.values())],
    ]
    columns = [f"Output tokens/s{' per GPU' * has_gpus}", *best]
    if shown.is_compared:
        columns.append("Ratio")
        rows = [[*rows[0], _ratio(verdict, "whole-run")], [*rows[1], _ratio(verdict, "steady")]]
    notes = " ".join(_notes_on_throughput(shown, has_gpus))
    parts: list[Part] = [Grid(columns, rows, "<".ljust(len(columns), ">")), Paragraph(notes)]
    pairs = [pair for pair in verdict.pairs if not pair.void] if shown.is_compared else []
    bars = [
        Bar(f"Pair {pair.number}, {name.lower()}", value, format_number(value), arm == "candidate")
        for pair in pairs
        for arm, name in _NAMES.items()
        if (value := getattr(pair, arm))
    ]
    if bars and len(pairs) <= _MOST_PAIRS_DRAWN:
        parts.append(Bars(f"Each start, {verdict.metric}", bars))
    return short, ("good" if verdict.result == "kept" else "doubt") if shown.is_compared else "plain", parts


def _notes_on_throughput(shown: _Shown, has_gpus: bool) -> Iterator[str]:
    entry = shown.entry
    if not has_gpus:
        yield "It ran on a CPU, so these are of the whole server and say nothing of a GPU."
    elif len(counts := [arm.gpus for arm in shown.arms.values()]) == len(set(counts)) > 1:
        yield f"The baseline has {counted(counts[0], 'GPU')}, and the final command {counts[1]}."
    yield "Whole-run counts the entire load, and steady leaves out its ramp and its drain."
    if lacking := [name.lower() for name, level in shown.best.items() if not level.steady]:
        whose = "The load" if len(lacking) == len(shown.arms) else f"For the {lacking[0]} the load"
        yield f"{whose} was too short to have a steady stretch in every run."
    if len(entry.design.workloads) > 1:
        levels = ", ".join(f"{name.lower()} at {_load(level)}" for name, level in shown.best.items())
        yield f"Each is at its best level of load inside the targets, or else its lightest: {levels}."
    if shown.is_compared:
        yield f"The {entry.verdict.metric} figure decided, in experiment {entry.id}."
    elif entry.verdict.arms:
        yield f"They are from {counted(shown.starts, 'start')} in experiment {entry.id}."
    else:
        yield f"They are from a single start in experiment {entry.id}, so their noise is unknown."


def _baseline(bundle: Bundle, shown: _Shown | None) -> Said:
    entry, campaign = shown.entry if shown else bundle.reference, bundle.campaign
    if not entry:
        parts: list[Part] = [Code(str(campaign.baseline))] if campaign else []
        return bundle.manifest.baseline.get("name") or "", "plain", parts
    design = entry.design
    return (
        design.baseline.get("name") or "",
        "plain",
        [
            Paragraph(
                f"{stated(design, 'Baseline').removeprefix(str(design.baseline.get('name')))[2:-1]}.",
                "Origin",
            ),
            Code(str(design.commands["control"])),
            Paragraph(f"{stated(design, 'Workload')}.", "Workload"),
        ],
    )


def _latency(shown: _Shown) -> Said:
    targets, best = shown.entry.design.targets, shown.best
    tail, last = f"p{targets.percentile:g}", [*best.values()][-1]
    limits = [_time(targets.ttft_ns), _number(targets.user_speed)]
    rows = [
        [f"First token, {tail}", *(_time(level.ttft_ns) for level in best.values())],
        [f"A user's tokens/s, {tail}", *(_number(level.user_speed) for level in best.values())],
    ]
    if not (targets.ttft_ns or targets.user_speed):
        note = Paragraph("The pilot file has no `[targets]`, so these figures decided nothing.")
        return (
            f"No targets were set{_losses(shown)}",
            "doubt",
            [Grid(["", *best], rows, "<" + ">" * len(best)), note],
        )
    rows = [[*row, limit] for row, limit in zip(rows, limits, strict=True)]
    parts: list[Part] = [Grid(["", *best, "Target"], rows, "<>" + ">" * len(best))]
    parts.append(Paragraph(f"Medians over {counted(shown.starts, 'start')}. A user's speed is 1 / TPOT."))
    missed, unknown = _against(last, targets)
    whose = "the final command" if shown.is_compared else "the baseline"
    if missed:
        if shown.is_compared and (
            too := [name for name in missed if name in _against(best["Baseline"], targets)[0]]
        ):
            parts.append(Paragraph(f"The baseline misses the target for {' and '.join(too)} too."))
        return f"No: {whose} misses {' and '.join(missed)}", "bad", parts
    if unknown:
        return f"No figure for {' or '.join(unknown)}", "doubt", parts
    both = "both" if targets.ttft_ns and targets.user_speed else "the one that was set"
    return (
        (f"Yes, {both}", "good", parts)
        if shown.is_compared
        else (f"The baseline meets {both}", "plain", parts)
    )


def _losses(shown: _Shown) -> str:
    """What a gain in throughput cost each user, where no target guards it."""
    levels, losses = [*shown.best.values()], []
    before, after = levels[0], levels[-1]
    if before.user_speed and after.user_speed and after.user_speed < before.user_speed * (1 - _NOTABLE):
        losses.append(f"a user's speed fell by {format_share(1 - after.user_speed / before.user_speed)}")
    if before.ttft_ns and after.ttft_ns and after.ttft_ns > before.ttft_ns * (1 + _NOTABLE):
        losses.append(f"the time to first token rose by {format_share(after.ttft_ns / before.ttft_ns - 1)}")
    return "".join(f"; {loss}" for loss in losses)


def _against(level: LevelFigures, targets: Limits) -> tuple[list[str], list[str]]:
    """The targets that it misses, and those that it has no figure for."""
    over: dict[str, float | None] = {}
    if targets.ttft_ns:
        over["the time to first token"] = level.ttft_ns and level.ttft_ns / targets.ttft_ns
    if targets.user_speed:
        over["a user's speed"] = level.user_speed and targets.user_speed / level.user_speed
    return [name for name, by in over.items() if by and by > 1], [name for name, by in over.items() if not by]


def _controls(shown: _Shown) -> Said:
    design, verdict = shown.entry.design, shown.entry.verdict
    sizes = [" or ".join(f"{size:,}" for size in arm.kv_tokens) for arm in shown.arms.values()]
    rows = [["KV cache, tokens", *sizes], ["Starts measured", *[str(shown.starts)] * len(sizes)]]
    if all(unpinned := [arm.unpinned_kv_tokens for arm in shown.arms.values()]):
        rows.insert(1, ["Left to itself", *(f"{size:,}" for size in unpinned)])
    notes = ["Each start was a new server, whose cache's size was read back from it."]
    if verdict.noise is not None:
        notes.append(f"The baseline varied by {format_share(verdict.noise)} from one start to another.")
    if void := len(verdict.pairs) - verdict.valid_pairs:
        notes.append(f"Left out as void: {counted(void, 'pair')}.")
    pairs = counted(shown.starts, "pair")
    answer: tuple[str, Tone] = f"Yes: {sizes[0]} tokens, in {pairs}", "good"
    if not shown.is_compared:
        answer = f"The baseline ran {counted(shown.starts, 'time')}, with {sizes[0]} tokens", "plain"
    elif sizes[0] != sizes[1] and design.own_cache:
        answer = f"No: its size is part of the change. {pairs}", "doubt"
        notes.append("Some or all of the gain may come from the cache's size.")
    elif sizes[0] != sizes[1] or " or " in sizes[0]:
        answer = f"Yes, to within a block in each of {pairs}", "good"
    return *answer, [Grid(["", *shown.best], rows, "<" + ">" * len(sizes)), Paragraph(" ".join(notes))]


def _ratio(verdict: Verdict, metric: Metric) -> str:
    if metric == verdict.metric and verdict.ratio:
        return measured(verdict.ratio, verdict.interval, verdict.confidence, verdict.valid_pairs)
    other = verdict.steady if metric == "steady" else verdict.whole_run
    return measured(other.ratio, other.interval, other.confidence, other.pairs) if other else "none"


def _load(level: LevelFigures) -> str:
    return f"{level.concurrency} at once" if level.concurrency else f"{level.rate:g} a second"


def _number(value: float | None) -> str:
    return "none" if value is None else format_number(value)


def _time(nanoseconds: int | None) -> str:
    return "none" if nanoseconds is None else format_duration(nanoseconds)
