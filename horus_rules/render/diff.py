"""The result of `diff`, for people. What is within noise is left out unless they ask for it."""

from collections.abc import Callable, Iterator, Sequence

from horus_rules.diagnose.diff.report import Diff, KernelMove, Move, PhaseDiff, Side
from horus_rules.render.layout import Block, Bullets, Grid, Heading, Labelled, Paragraph
from horus_rules.render.names import short_name
from horus_rules.render.wording import briefly
from horus_rules.units import counted, format_duration, format_number, format_share, format_value

_ROWS, _FLAGS, _LONGEST_VALUE = 5, 12, 60
_LARGE = 0.05
_DRAFT = "DRAFT: this shows what moved, not why, nor that it would again. Only repeated runs give a verdict."


def diff_blocks(diff: Diff, verbose: bool) -> Iterator[Block]:
    yield Labelled([("A", _side(diff.a)), ("B", _side(diff.b))], "bold")
    yield Paragraph(_DRAFT)
    yield from _conditions(diff)
    if diff.overall and len(diff.phases) > 1:
        yield Heading("All steps")
        yield Paragraph(_overall(diff.overall))
    for phase in sorted(diff.phases, key=lambda each: -each.time.b * each.b_steps):
        yield from _phase(phase, verbose)
    for title, remark, moves in (
        ("Benchmark", "Means over each run's results.", diff.benchmarks),
        ("Load", "Means over the serving period, for one scheduler.", diff.load),
        (
            "Figures",
            "Counts grow with the length of a run.",
            [f for f in diff.figures if f.change or verbose],
        ),
    ):
        if moves:  # a change within noise is shown too, lest it be taken for none
            yield Heading(title, remark)
            yield from _table("", moves, None if verbose else 3 * _ROWS, True, _spaced)
    if diff.totals:
        yield Heading("Summaries", "The time of one run of each kernel or call.")
        yield from _table("", diff.totals, None if verbose else 2 * _ROWS, verbose, short_name)
    yield from _flags(diff, verbose)
    shared = [line for line in diff.a.warnings if line in diff.b.warnings]
    warnings = [f"Both: {line}" for line in (shared if verbose else briefly(shared))]
    for name, side in (("A", diff.a), ("B", diff.b)):
        own = [line for line in side.warnings if line not in shared]
        warnings += [f"{name}: {line}" for line in (own if verbose else briefly(own))]
    if warnings:
        yield Heading("Warnings")
        yield Bullets("!", warnings)


def _side(side: Side) -> str:
    files = f" ({counted(len(side.inputs), 'file')})" * (len(side.inputs) > 1)
    return side.path + files + "  SYNTHETIC" * side.synthetic


def _conditions(diff: Diff) -> Iterator[Block]:
    yield Heading("Like for like?")
    if diff.warnings:
        yield Bullets("!", diff.warnings)
    if same := [f"{each.name} ({each.a})" for each in diff.conditions if each.state == "same"]:
        yield Paragraph(", ".join(same) + ".", "Same", "green")
    traced = bool(diff.phases)
    if unknown := [
        c.name for c in diff.conditions if c.state == "unknown" and (traced or c.name != "profiler")
    ]:
        advice = "Folders from `horus-rules capture` say more."
        yield Paragraph(f"{', '.join(unknown)}. {advice}", "Cannot tell", "yellow")


def _overall(steps: Move) -> str:
    text = f"B's steps take {format_duration(steps.b)}, and would take {format_duration(steps.a)} at A's pace"
    if steps.outcome == "moved" and steps.change > 0:
        return f"{text}, which would save {format_share(steps.change / steps.b)} of B's time."
    return f"{text}: {_change(steps)}."


def _phase(phase: PhaseDiff, verbose: bool) -> Iterator[Block]:
    if phase.phase == "window":
        yield Heading("Focus window", "Less idle time that is no loss; a mean over ranks.")
    else:
        title = "Steps" if phase.phase == "other" else f"{phase.phase.capitalize()} steps"
        ranks = ", and over ranks" * bool(phase.ranks)
        yield Heading(
            title, f"Means for one step: of {phase.a_steps:,} in A and {phase.b_steps:,} in B{ranks}."
        )
    time = phase.time
    yield Paragraph(
        f"{format_duration(time.a)} to {format_duration(time.b)}: {_change(time)}.", "Time", "bold"
    )
    if phase.notes:
        yield Bullets("!", phase.notes)
    tested = time.noise is not None or phase.phase == "window"
    most = None if verbose else _ROWS if tested else 3
    # A few long pauses scatter too much to pass the test, yet may be all of the difference.
    large = [b for b in phase.buckets if verbose or b.outcome != "noise" or abs(b.change) > _LARGE * time.a]
    yield from _table("Bucket", large, most, with_noise=True)
    if time.outcome == "noise" and abs(time.change) > _LARGE * time.a:
        yield Paragraph("The steps vary too much to settle a change of this size. Trace more of them.")
    if len({each.outcome for each in phase.ranks}) > 1 or (verbose and phase.ranks):
        yield from _table("Compute by rank", phase.ranks, most, verbose)
    present = [each for each in phase.kernels if each.a_count and each.b_count]
    yield from _table("Kernel", present, most, verbose, short_name)
    yield from _presence(phase.kernels, verbose)


def _presence(kernels: Sequence[KernelMove], verbose: bool) -> Iterator[Block]:
    """Builds differ in their kernels' template arguments, which is worth less room than a new kernel."""
    come, gone = ([each for each in kernels if each.outcome == way] for way in ("appeared", "vanished"))
    variants = set() if verbose else {short_name(k.name) for k in come} & {short_name(k.name) for k in gone}
    rows = [
        (label, _kernels(own, None if verbose else 3))
        for label, listed in (("Appeared", come), ("Vanished", gone))
        if (own := [each for each in listed if short_name(each.name) not in variants])
    ]
    if variants:
        a, b = (sum(k.a + k.b for k in each if short_name(k.name) in variants) for each in (gone, come))
        times = f"{format_duration(a)} in A and {format_duration(b)} in B"
        rows.append(
            ("Variants", f"{counted(len(variants), 'kernel')} with other template arguments: {times}")
        )
    if rows:
        yield Labelled(rows)


def _kernels(kernels: Sequence[KernelMove], most: int | None) -> str:
    named = [
        f"{short_name(k.name)} ({format_number(k.a_count + k.b_count)} x, {format_duration(k.a + k.b)})"
        for k in kernels[:most]
    ]
    if rest := kernels[len(named) :]:
        named.append(f"and {len(rest):,} more ({format_duration(sum(k.a + k.b for k in rest))})")
    return ", ".join(named)


def _table(
    title: str,
    moves: Sequence[Move],
    most: int | None,
    with_noise: bool,
    name: Callable[[str], str] = str,
) -> Iterator[Block]:
    changed = [each for each in moves if with_noise or each.outcome != "noise"]
    rows = [
        (name(m.name), format_value(m.a, m.unit), format_value(m.b, m.unit), *_signed(m), _remark(m))
        for m in changed[:most]
    ]
    if rows:
        yield Grid((title, "A", "B", "Change", "", ""), rows, "<>>>><")
    if hidden := len(changed) - len(rows):
        yield Paragraph(f"{hidden:,} more; --verbose shows them.")


def _signed(move: Move) -> tuple[str, str]:
    sign, size = "-" if move.change < 0 else "+", abs(move.change)
    if not size:
        return "none", ""
    if move.unit == "share":
        return f"{sign}{format_number(size * 100)} points", ""
    if not (move.a and move.b):
        return sign + format_value(size, move.unit), ""
    ratio = (
        f"x{format_number(move.b / move.a)}" if move.b > 3 * move.a else sign + format_share(size / move.a)
    )
    return sign + format_value(size, move.unit), "" if "<" in ratio else ratio


def _remark(move: Move) -> str:
    remarks: list[str] = (
        []
        if move.outcome == "moved" or not move.change
        else ["within noise" if move.outcome == "noise" else move.outcome]
    )
    if isinstance(move, KernelMove) and abs(move.b_count - move.a_count) > 0.05 * move.a_count:
        remarks.append(f"{format_number(move.a_count)} to {format_number(move.b_count)} runs")
    return ", ".join(remarks)


def _change(move: Move) -> str:
    size = ", ".join(filter(None, _signed(move)))
    if move.noise is None:
        return f"{size}, untested"
    noise = format_value(move.noise, move.unit)
    return f"{size}, {'within' if move.outcome == 'noise' else 'beyond'} the noise of {noise}"


def _flags(diff: Diff, verbose: bool) -> Iterator[Block]:
    yield Heading("Flags")
    if not diff.flags:
        yield Paragraph("Not stated by both runs." if diff.flags is None else "None that both state differs.")
        return
    shown = diff.flags if verbose else diff.flags[:_FLAGS]
    rows = [(f.name, _setting(f.a, verbose), _setting(f.b, verbose), f.kind) for f in shown]
    yield Grid(("", "A", "B", ""), rows, "<<<>")
    if hidden := len(diff.flags) - len(shown):
        yield Paragraph(f"{hidden:,} more; --verbose shows them.")


def _setting(value: str | None, whole: bool) -> str:
    if value is None:
        return "(not set)"
    return value if whole or len(value) <= _LONGEST_VALUE else value[: _LONGEST_VALUE - 3] + "..."


def _spaced(name: str) -> str:
    return name.replace("_", " ")
