"""The notebook's experiments and runs, and the progress of those under way."""

import time
from collections.abc import Iterator, Sequence

from horus_rules.lab.verify.notebook import Entry
from horus_rules.lab.verify.records import Run
from horus_rules.lab.verify.workspace import Live
from horus_rules.render.layout import Block, Grid, Heading, Paragraph
from horus_rules.units import counted, format_number, format_wait


def notebook_blocks(entries: Sequence[Entry], live: Live | None) -> Iterator[Block]:
    columns, rows = (
        ("#", "Began", "Result", "Ratio", "Pairs", "Change"),
        [entry_row(e, live) for e in entries],
    )
    yield Grid(columns, rows, "><<>><") if rows else Paragraph("The notebook is empty.")
    for each in live.each if live else ():
        yield Paragraph(progress(each), f"Experiment {each.experiment}")


def run_blocks(runs: Sequence[Run]) -> Iterator[Block]:
    yield Heading("Runs")
    yield Grid(
        ("#", "Run", "Status", "Began", "Took", "KV tokens", "Tokens/s"), [*map(_run_row, runs)], "><<<>>>"
    )


def queued_blocks(entry: Entry) -> Iterator[Block]:
    text = f"{entry.design.name}. `horus-rules notebook list` follows it."
    yield Paragraph(text, f"Experiment {entry.id} is queued", "bold")


def entry_row(entry: Entry, live: Live | None) -> list[str]:
    ratio, pairs = (
        f"x{entry.verdict.ratio:.3f}" if entry.verdict.ratio else "",
        str(entry.verdict.valid_pairs),
    )
    return [str(entry.id), _date(entry.created), standing(entry, live), ratio, pairs, entry.design.name]


def standing(entry: Entry, live: Live | None) -> str:
    """Its result or, until it has finished, its state."""
    if entry.state == "finished":
        return entry.verdict.result
    if entry.state != "started":
        return entry.state
    if live and entry.id in live.waiting:
        return "queued"
    return "running" if live and live.of(entry.id) else "stopped" if entry.stopped else "unfinished"


def progress(live: Live) -> str:
    done = f" {live.stage_done:.0%}" * bool(live.stage_done)
    if not live.run:
        return f"{live.stage}."
    left = f", about {format_wait(live.seconds_left)}" if live.seconds_left else ""
    return f"{live.stage}{done}. At most {counted(live.runs_left, 'run')} left{left}."


def run_line(run: Run) -> str:
    said = run.failure.splitlines()[0] if run.failure else run.status
    if run.status == "done" and run.served:
        said = f"{_rates(run)} tokens/s, " * bool(run.levels) + f"KV cache {run.kv_tokens:,} tokens"
    return f"Run {run.number}, {run.title_and_node} ({format_wait(run.seconds)}): {said}"


def _run_row(run: Run) -> list[str]:
    took, cache = format_wait(run.seconds) if run.ended else "", f"{run.kv_tokens:,}" if run.served else ""
    return [str(run.number), run.title_and_node, run.status, _date(run.started), took, cache, _rates(run)]


def _rates(run: Run) -> str:
    return " / ".join(format_number(level.whole_run or 0) for level in run.levels)


def _date(moment: float) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(moment))
