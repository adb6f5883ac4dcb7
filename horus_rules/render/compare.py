"""The result of `compare`, for people."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from horus_rules.lab.compare.report import Comparison, Matched, Side, Unmatched
from horus_rules.render.layout import Block, Bullets, Grid, Heading, Labelled, Paragraph
from horus_rules.units import counted, format_duration, format_number

_DRAFT = (
    "Nothing shows that these runs were controlled: a restart, a warm cache or another day can move "
    "throughput by more than repeats do. `horus-rules verify` gives a verdict."
)
_STYLES = {"better": "bold green", "worse": "bold red", "equivalent": "bold", "undecided": "bold yellow"}
_LATENCIES = {"p99_ttft": "p99 TTFT", "median_tpot": "Median TPOT", "p99_tpot": "p99 TPOT"}


def compare_blocks(result: Comparison) -> Iterator[Block]:
    yield Labelled([("Control", _side(result.control)), ("Candidate", _side(result.candidate))], "bold")
    yield Paragraph("")
    yield Paragraph(_headline(result), result.outcome.upper(), _STYLES[result.outcome])
    yield from map(Paragraph, result.withheld or _reading(result))
    yield Paragraph(_DRAFT, result.status)
    shared, names = _names(result.workloads)
    yield Heading("Output tokens a second" + " per GPU" * result.per_gpu, shared)
    yield _throughput(result, names)
    yield from _latencies(result.workloads, names)
    if result.unmatched:
        yield Heading("Left out", "The other side has no run of these workloads.")
        yield Labelled([(each.side.capitalize(), _unmatched(each)) for each in result.unmatched])
    if result.warnings:
        yield Heading("Warnings")
        yield Bullets("!", result.warnings)


def _side(side: Side) -> str:
    gpus = f" on {counted(side.gpus, 'GPU')}" if side.gpus else ""
    return f"{side.source} ({counted(side.runs, 'run')}{gpus})"


def _headline(result: Comparison) -> str:
    text = f"x{result.ratio:.3f} in output tokens a second{' per GPU' * result.per_gpu}"
    if result.method == "single":
        return f"{text}."
    return f"{text} ({result.confidence:.0%} interval {_interval(result.interval)})."


def _reading(result: Comparison) -> Iterator[str]:
    margin = f"{result.margin * 100:g}%"
    if result.method == "single":
        yield "One run on each side says nothing about noise. Run each at least three times."
    elif result.outcome == "equivalent":
        yield f"Any change is smaller than the margin of {margin}."
    elif result.more_runs:
        runs = counted(result.more_runs, "more run")
        yield f"It may be noise. About {runs} of each workload on each side would settle it."
    elif result.outcome == "undecided" and result.method == "workloads":
        yield "The workloads' ratios vary too much to tell. Repeat each, to tell noise from real differences."
    elif result.outcome == "undecided":
        yield f"The runs are too unlike for more of them to show a change of {margin}."


def _names(workloads: Sequence[Matched]) -> tuple[str, list[str]]:
    """What all of them have in common, and what is left of each."""
    parts = [each.name.split(", ") for each in workloads]
    shared = [part for part in parts[0] if all(part in others for others in parts)]
    return ", ".join(shared), [", ".join(part for part in own if part not in shared) for own in parts]


def _throughput(result: Comparison, names: Sequence[str]) -> Grid:
    rows = [
        (
            name,
            f"{len(each.control.files)}, {len(each.candidate.files)}",
            format_number(each.control.output_rate / (result.control.gpus or 1)),
            format_number(each.candidate.output_rate / (result.candidate.gpus or 1)),
            f"x{each.ratio:.3f}",
            _interval(each.interval) if each.interval else "",
        )
        for name, each in zip(names, result.workloads, strict=True)
    ]
    return _filled(("Workload", "Runs", "Control", "Candidate", "Ratio", "Interval"), rows)


def _latencies(workloads: Sequence[Matched], names: Sequence[str]) -> Iterator[Block]:
    rows = [
        (name, *(_change(getattr(each.control, key), getattr(each.candidate, key)) for key in _LATENCIES))
        for name, each in zip(names, workloads, strict=True)
    ]
    if any(any(row[1:]) for row in rows):
        yield Heading("Latency", "From control to candidate: medians over the runs, untested.")
        yield _filled(("Workload", *_LATENCIES.values()), rows)


def _filled(columns: Sequence[str], rows: Sequence[Sequence[str]]) -> Grid:
    """Without the columns that are empty."""
    kept = [number for number in range(len(columns)) if any(row[number] for row in rows)]
    align = "".join(">" if number else "<" for number in kept)
    return Grid([columns[number] for number in kept], [[row[n] for n in kept] for row in rows], align)


def _change(before: int | None, after: int | None) -> str:
    if not (before and after):
        return ""
    first, second = format_duration(before), format_duration(after)
    return f"{first.removesuffix(second[second.index(' ') :])} to {second}"


def _interval(interval: tuple[float, float]) -> str:
    return " to ".join(f"{end:.3f}" if end < 100 else f"{end:.3g}" for end in interval)


def _unmatched(workload: Unmatched) -> str:
    more = len(workload.files) - 1
    return f"{workload.name} ({Path(workload.files[0]).name}{f' and {more} more' * bool(more)})"
