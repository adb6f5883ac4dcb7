"""The top of the first page: the result in a line, what was changed, and what to beware of."""

import time
from collections import Counter
from collections.abc import Iterator

from horus_rules.deliver.contents import Bundle
from horus_rules.deliver.headline import are_peers, standing
from horus_rules.deliver.pages.history import outcome_of
from horus_rules.deliver.pages.words import change_of, design_row, first_line, ratio_of
from horus_rules.graph.vocabulary import ENGINE_NAMES
from horus_rules.lab.verify.notebook import Entry
from horus_rules.lab.verify.records import Run
from horus_rules.render.bundle import Part, Tone
from horus_rules.render.layout import Paragraph
from horus_rules.units import counted, format_number

_DOUBTS_SHOWN = 3


def origin(bundle: Bundle) -> str:
    day = time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime(bundle.manifest.written))
    return f"Evidence bundle of {day}, by horus-rules {bundle.manifest.release}"


def title(bundle: Bundle) -> tuple[str, Tone]:
    final, campaign = bundle.final, bundle.campaign
    if not bundle.manifest.result.command:
        is_unfinished = campaign and campaign.stopped is None
        return "No change has been kept so far" if is_unfinished else "No change was kept", "plain"
    if final and final.verdict.result == "kept":
        gain = f"{final.verdict.ratio:.2f}× the baseline's throughput{_for_each_gpu(final)}"  # noqa: RUF001
        return f"{gain}, with answers no worse", "good"
    kept = counted(len(bundle.kept_attempts), "change")
    if final and final.verdict.result != "open":
        return f"{kept} passed alone, but the final command did not", "bad"
    return f"{kept} kept, but the final command is not confirmed", "doubt"


def tags(bundle: Bundle) -> list[str]:
    entry, campaign = bundle.final or bundle.reference or next(iter(bundle.entries), None), bundle.campaign
    engine = entry.design.engine if entry else campaign.engine if campaign else None
    runs = [run for run in (bundle.runs[entry.id] if entry else ()) if run.served]
    newest = max(runs, key=lambda run: (run.arm == "candidate") == bool(bundle.final), default=None)
    if not (newest and newest.served):
        return (
            [f"{ENGINE_NAMES[engine]} {(campaign and campaign.engine_version) or ''}".strip()]
            if engine
            else []
        )
    named = f"{ENGINE_NAMES[engine or '']} {newest.served.version or ''}".strip()
    return [*filter(None, [newest.served.model, named, _hardware(newest)])]


def summary(bundle: Bundle) -> Iterator[Part]:
    final, campaign = bundle.final, bundle.campaign
    if final and final.verdict.result == "kept":
        metric = f"{final.verdict.metric} output tokens a second{_for_each_gpu(final)}"
        yield Paragraph(f"{ratio_of(final)} in {metric}.", "Measured")
    if changes := [*map(change_of, bundle.kept_attempts)]:
        yield Paragraph(f"{'; '.join(changes)}.", "What changed")
    elif final:
        yield Paragraph(f"{design_row(final.design, 'Change')}.", "What changed")
    outcomes = [outcome_of(bundle, each) for each in campaign.attempts] if campaign else []
    outcomes = outcomes if campaign else [entry.verdict.result for entry in bundle.entries]
    tally = ", ".join(f"{count} {outcome}" for outcome, count in Counter(outcomes).most_common())
    text = f"{counted(len(outcomes), 'attempt' if campaign else 'experiment')}{f' ({tally})' * bool(tally)}"
    if campaign and campaign.starts:
        text += f", in {counted(campaign.starts, 'start')} of a server"
        text += f" and {format_number(campaign.gpu_hours)} GPU hours" * _has_gpus(bundle)
    stopped = f" {first_line(campaign.stopped)}" if campaign and campaign.stopped else ""
    yield Paragraph(f"{text}.{stopped}", "What was tried")


def cautions(bundle: Bundle) -> Iterator[str]:
    final, campaign, doubts = bundle.final, bundle.campaign, bundle.manifest.doubts
    if campaign and campaign.stopped is None:
        yield "`optimize` had not finished when this was written. Run it again to go on."
    if final and final.verdict.result != "kept":
        figure = f" It measured {ratio_of(final)}." * bool(final.verdict.ratio)
        result, reason = final.verdict.result, first_line(final.verdict.reason)
        yield f"The final command's experiment is `{result}`. {reason}{figure}"
    elif bundle.manifest.result.command and not final:
        yield (
            "The kept changes were not measured together against the baseline, so the whole has no ratio. "
            "Those of the separate experiments must not be multiplied."
        )
    yield from _of_other_gains(bundle) if not campaign else ()
    if final and (tries := [e for e in bundle.entries if _is_another_try(e, final)]):
        results = ", ".join(f"experiment {each.id} ({each.verdict.result})" for each in tries)
        yield f"The final command was also measured against this baseline and load in {results}."
    yield from final.verdict.warnings if final else ()
    yield from doubts[:_DOUBTS_SHOWN]
    if len(doubts) > _DOUBTS_SHOWN:
        yield f"`doubts` in bundle.json has {len(doubts) - _DOUBTS_SHOWN} more of these."


def _of_other_gains(bundle: Bundle) -> Iterator[str]:
    if not (final := bundle.final):
        return
    kept = [entry for entry in standing(bundle.entries) if entry.verdict.result == "kept"]
    if (peers := sum(are_peers(entry, final) for entry in kept)) > 1:
        yield (
            f"This is the largest of {peers} gains against this baseline, so its ratio may be a "
            "little high. Each was tested by itself, and they were not measured together."
        )
    if others := len(kept) - peers:
        yield f"This page leaves out {counted(others, 'gain')} with another baseline, load or targets."


def _is_another_try(entry: Entry, final: Entry) -> bool:
    """One that did not bear it out."""
    is_same = are_peers(entry, final) and entry.design.commands == final.design.commands
    has_run = entry.verdict.pairs or entry.verdict.result != "open"
    return bool(is_same and has_run and entry.id != final.id and entry.verdict.result != "kept")


def _for_each_gpu(final: Entry) -> str:
    """With fewer GPUs, a gain for each can be a loss for the server."""
    return " for each GPU" * (len({arm.gpus or 1 for arm in final.verdict.arms.values()}) > 1)


def _hardware(run: Run) -> str:
    if not (run.served and run.served.gpus):
        return "on a CPU" if run.served and run.served.gpus == 0 else ""
    names = ", ".join(dict.fromkeys(run.machine.gpus))
    return f"{run.served.gpus} × {names}" if names else counted(run.served.gpus, "GPU")  # noqa: RUF001


def _has_gpus(bundle: Bundle) -> bool:
    return any(run.served and run.served.gpus for runs in bundle.runs.values() for run in runs)
