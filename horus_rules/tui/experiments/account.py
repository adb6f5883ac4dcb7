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
from horus_rules.tui.experiments.listing import MUTED, word
from horus_rules.tui.experiments.plot import Plot
from horus_rules.tui.status import badge
from horus_rules.tui.text import plain, prose
from horus_rules.tui.widgets.document import BLANK, Drawing, Part, labelled

_KEPT = "Its finished runs are kept, and `r` goes on from them."


def account(entry: Entry, runs: Sequence[Run], reading: Reading, report: Report) -> Iterator[Part]:
    design, verdict = entry.design, entry.verdict
    blocks = [each for each in verdict_blocks(entry) if each != Paragraph("")]
    facts = next(at for at, block in enumerate(blocks) if isinstance(block, Labelled))
    if entry.state == "finished":
        yield from drawn(each for each in blocks[:facts] if not isinstance(each, Heading))
    elif reading.live and reading.is_running(entry):
        yield from (
            plain("Running: ", "bold $text-primary") + plain(progress(reading.live)),
            _bar(reading.live),
        )
    else:
        yield _waiting(entry, reading.live)
    if pairs := [*verdict.pairs, *_half_done(entry, runs)]:
        ceiling = verdict.ceiling if verdict.arms else design.claim and design.claim.ceiling
        yield from [BLANK] * (not reading.is_running(entry))
        yield Plot(pairs, verdict, design.margin, ceiling or None)
    yield BLANK
    yield from labelled([*_so_far(entry), *_on_the_finding(entry, report)])
    yield from drawn([Heading("What it rests on"), *blocks[facts:]])


def plotted(entry: Entry) -> str:
    """What the plot's figures are."""
    return f"{entry.design.metric} output tokens/s {unit(entry.verdict)}" * bool(entry.verdict.arms)


def _waiting(entry: Entry, live: Live | None) -> Content:
    if entry.state == "queued":
        wait = f"behind experiment {live.experiment}." if live else "a process is being started for it."
        return plain("Queued: ", "bold $text-primary") + plain(wait)
    if entry.state == "cancelled":
        doing = "Its server is being stopped. " * bool(live and live.experiment == entry.id)
        return plain("Cancelled. ", "bold") + prose(doing + _KEPT)
    if entry.stopped:
        return plain("Stopped: ", "bold $text-error") + prose(f"{entry.stopped}\n{_KEPT}")
    return plain("Unfinished: ", "bold $text-warning") + prose(f"no process is at work on it. {_KEPT}")


def _bar(live: Live) -> Drawing:
    def draw(width: int) -> Iterator[Content]:
        done = round(width * live.runs_made / max(live.runs_made + live.runs_left, 1))
        yield plain("━" * done, "$primary") + plain("┄" * (width - done), "$foreground 25%")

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
    if entry.state != "finished":
        yield "So far", verdict.reason
    if not verdict.gate:
        yield "Quality", plain("No server has answered the gate.", MUTED)
    elif verdict.gate.checks:
        checks = (plain(f"{check.name} ") + word(check.outcome) for check in verdict.gate.checks)
        yield "Quality", word(verdict.gate.outcome) + ": " + Content(", ").join(checks)
    else:
        yield "Quality", word(verdict.gate.outcome) + prose(f". {verdict.gate.reason}")


def _on_the_finding(entry: Entry, report: Report) -> Iterator[tuple[str, str | Content]]:
    for finding in (*report.findings, *report.superseded, *report.suppressed):
        if entry.design.claim and entry.design.claim.rule == finding.rule:
            is_counted = any(trial.experiment == entry.id for trial in finding.trials)
            is_left_out = entry.state == "finished" and entry.verdict.status != "DRAFT" and not is_counted
            remark = " without this experiment: only the latest on the same deployment counts" * is_left_out
            yield "Finding", plain(f"{finding.rule} ") + badge(finding.status) + plain(remark, MUTED)
