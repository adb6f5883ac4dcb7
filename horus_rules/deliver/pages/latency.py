"""Whether the time to first token and a user's speed meet their targets."""

from horus_rules.deliver.pages.shown import Said, Shown, or_none
from horus_rules.lab.verify.records import Limits
from horus_rules.lab.verify.verdict import LevelFigures
from horus_rules.render.bundle import Part
from horus_rules.render.layout import Grid, Paragraph
from horus_rules.units import counted, format_duration, format_share

_NOTABLE = 0.1


def latency_answer(shown: Shown) -> Said:
    targets, best = shown.entry.design.targets, shown.best
    tail, last = f"p{targets.percentile:g}", [*best.values()][-1]
    limits = [_time(targets.ttft_ns), or_none(targets.user_speed)]
    rows = [
        [f"First token, {tail}", *(_time(level.ttft_ns) for level in best.values())],
        [f"A user's tokens/s, {tail}", *(or_none(level.user_speed) for level in best.values())],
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


def _losses(shown: Shown) -> str:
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


def _time(nanoseconds: int | None) -> str:
    return "none" if nanoseconds is None else format_duration(nanoseconds)
