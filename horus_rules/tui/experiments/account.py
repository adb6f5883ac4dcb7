"""One experiment: how it stands, its plot, its quality gate, and all that `notebook show` says of it."""

from collections.abc import Iterator, Sequence

from textual.content import Content

from horus_rules.diagnose.report import Report
from horus_rules.experiments import Entry, Live, Run
from horus_rules.lab.verify.performance import score
from horus_rules.lab.verify.records import finished
from horus_rules.lab.verify.verdict import PairResult
from horus_rules.render.experiments.notebook import progress
from horus_rules.render.experiments.verdict import unit, verdict_blocks
from horus_rules.render.layout import Heading, Labelled, Paragraph
from horus_rules.tui.experiments.blocks import drawn
from horus_rules.tui.experiments.follower import Reading
from horus_rules.tui.experiments.listing import MUTED, style_of, word
from horus_rules.tui.experiments.plot import Plot
from horus_rules.tui.status import badge
from horus_rules.tui.text import plain, prose
from horus_rules.tui.widgets.document import BLANK, Drawing, Part, labelled

_KEPT = "its finished runs are kept, and `r` goes on from them."
_NO_WORKER_YET = "waiting for a process to take it up. If none does, `r` starts another."
_BAR = 32


def account(entry: Entry, runs: Sequence[Run], reading: Reading, report: Report) -> Iterator[Part]:
    design, verdict = entry.design, entry.verdict
    is_running = reading.standing(entry) == "running"
    blocks = [each for each in verdict_blocks(entry) if each != Paragraph("")]
    facts = next(at for at, block in enumerate(blocks) if isinstance(block, Labelled))
    if entry.state == "finished":
        yield from drawn(each for each in blocks[:facts] if not isinstance(each, Heading))
    elif reading.live and is_running:
        yield _progress(reading.live.of(entry.id) or reading.live)
    else:
        yield _waiting(entry, reading)
    if pairs := [*verdict.pairs, *_half_done(entry, runs)]:
        ceiling = verdict.ceiling if verdict.arms else design.claim and design.claim.ceiling
        yield from [BLANK] * (not is_running)
        yield Plot(pairs, verdict, design.margin, ceiling or None)
    yield BLANK
    yield from labelled([*_so_far(entry), *_on_the_finding(entry, report)])
    yield from drawn([Heading("What it rests on"), *blocks[facts:]])


def plotted(entry: Entry) -> str:
    """What the plot's figures are."""
    return f"{entry.design.metric} output tokens/s {unit(entry.verdict)}" * bool(entry.verdict.arms)


def _waiting(entry: Entry, reading: Reading) -> Content:
    live, standing = reading.live, reading.standing(entry)
    is_stopping = bool(live and live.of(entry.id))
    said = {
        "queued": f"behind experiment {live.experiment}." if live else _NO_WORKER_YET,
        "cancelled": "its server is being stopped." if is_stopping else _KEPT,
        "stopped": f"{entry.stopped}\n{_KEPT.capitalize()}",
        "unfinished": f"no process is running it; {_KEPT}",
    }
    return plain(f"{standing.capitalize()}: ", f"bold {style_of(standing)}") + prose(said[standing])


def _progress(live: Live) -> Drawing:
    """Always two lines, so that the plot stays where it is."""
    stage, _, left = progress(live).partition(". ")

    def draw(width: int) -> Iterator[Content]:
        yield (plain("Running: ", "bold $text-primary") + plain(stage)).truncate(width, ellipsis=True)
        length = max(min(width - len(left) - 2, _BAR), 0)
        done = round(length * live.runs_made / max(live.runs_made + live.runs_left, 1))
        yield plain("━" * done, "$primary") + plain("┄" * (length - done), "$foreground 25%") + f"  {left}"

    return draw


def _half_done(entry: Entry, runs: Sequence[Run]) -> Iterator[PairResult]:
    """The runs that the verdict has no pair for yet."""
    design, rates = entry.design, {"control": None, "candidate": None}
    number = max((pair.number for pair in entry.verdict.pairs), default=0) + 1
    own = [run for run in finished([*runs], "timed") if run.pair == number - 1]
    if len(own) == 1:
        rate = {own[0].arm: score(own[0], design, design.metric)}
        yield PairResult.model_validate({"number": number, "void": None, **rates, **rate})


def _so_far(entry: Entry) -> Iterator[tuple[str, str | Content]]:
    verdict = entry.verdict
    if not verdict.gate:
        yield "Quality", plain("No server has answered the gate.", MUTED)
    elif verdict.gate.checks:
        checks = ", ".join(f"{check.name}: {check.outcome}" for check in verdict.gate.checks)
        yield "Quality", word(verdict.gate.outcome) + plain(f" ({checks})", MUTED)
    else:
        yield "Quality", word(verdict.gate.outcome) + prose(f". {verdict.gate.reason}")
    if entry.state != "finished":
        yield "So far", verdict.reason


def _on_the_finding(entry: Entry, report: Report) -> Iterator[tuple[str, str | Content]]:
    for finding in (*report.findings, *report.superseded, *report.suppressed):
        if entry.design.claim and entry.design.claim.rule == finding.rule:
            is_counted = any(trial.experiment == entry.id for trial in finding.trials)
            is_left_out = entry.state == "finished" and entry.verdict.status != "DRAFT" and not is_counted
            remark = " without this experiment: only the latest on the same deployment counts" * is_left_out
            yield "Finding", plain(f"{finding.rule} ") + badge(finding.status) + plain(remark, MUTED)
