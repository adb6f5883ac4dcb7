"""Tokens a second for each GPU, steady and whole-run."""

from collections.abc import Iterator

from horus_rules.deliver.pages.shown import NAMES, Said, Shown, or_none
from horus_rules.lab.verify.records import Metric
from horus_rules.lab.verify.verdict import LevelFigures, Verdict
from horus_rules.render.bundle import Bar, Bars, Part
from horus_rules.render.layout import Grid, Paragraph
from horus_rules.render.wording import measured
from horus_rules.units import counted, format_number

_MOST_PAIRS_DRAWN = 10


def throughput_answer(shown: Shown) -> Said:
    verdict, best, has_gpus = shown.entry.verdict, shown.best, any(arm.gpus for arm in shown.arms.values())
    last = [*best.values()][-1]
    steady = f"{format_number(last.steady)} steady" if last.steady else "no steady figure"
    short = f"{or_none(last.whole_run)} whole-run, {steady}"
    whose = ["the baseline's"] * (not shown.is_compared) + ["on a CPU"] * shown.is_on_a_cpu
    whose += ["not confirmed"] * (shown.is_compared and verdict.result != "kept")
    short += f" ({', '.join(whose)})" * bool(whose)
    rows = [
        ["Whole-run", *(or_none(level.whole_run) for level in best.values())],
        ["Steady", *(or_none(level.steady) for level in best.values())],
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
        for arm, name in NAMES.items()
        if (value := getattr(pair, arm))
    ]
    if bars and len(pairs) <= _MOST_PAIRS_DRAWN:
        parts.append(Bars(f"Each start, {verdict.metric}", bars))
    return short, ("good" if verdict.result == "kept" else "doubt") if shown.is_compared else "plain", parts


def _notes_on_throughput(shown: Shown, has_gpus: bool) -> Iterator[str]:
    entry = shown.entry
    if shown.is_on_a_cpu:
        yield "It ran on a CPU, so these are of the whole server and say nothing of a GPU."
    elif not has_gpus:
        yield "The server did not show how many GPUs it used, so these are of the whole server."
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
    elif shown.starts > 1:
        yield f"They are from {counted(shown.starts, 'start')} in experiment {entry.id}."
    else:
        yield f"They are from a single start in experiment {entry.id}, so their noise is unknown."


def _ratio(verdict: Verdict, metric: Metric) -> str:
    if metric == verdict.metric and verdict.ratio:
        return measured(verdict.ratio, verdict.interval, verdict.confidence, verdict.valid_pairs)
    other = verdict.steady if metric == "steady" else verdict.whole_run
    return measured(other.ratio, other.interval, other.confidence, other.pairs) if other else "none"


def _load(level: LevelFigures) -> str:
    return f"{level.concurrency} at once" if level.concurrency else f"{level.rate:g} a second"
