"""The report's sentences. Every format says these, so all say the same thing in the same words."""

import re
from collections.abc import Iterator
from typing import Any

from horus_rules.diagnose.costs.report import CostLedger
from horus_rules.diagnose.experiment import as_arguments
from horus_rules.diagnose.report import (
    Change,
    Evidence,
    Experiment,
    Finding,
    KernelTemplate,
    Patch,
    Remedy,
    Report,
    Trial,
)
from horus_rules.graph.vocabulary import ENGINE_NAMES
from horus_rules.render.layout import Row
from horus_rules.render.names import short_name
from horus_rules.units import counted, format_duration, format_moment, format_share, format_value

_WARNINGS, _WORTH_SAYING = 4, 0.05
_SHAPES = 3  # that a remedy names
_ANSWERS = {
    "same": "the answers stay the same",
    "rounding": "the answers differ by rounding only",
    "changed": "it changes the answers",
    "unknown": "",
}


def finding_rows(finding: Finding, report: Report, verbose: bool) -> list[Row]:
    """By default only the first finding has its evidence, and a second remedy."""
    first = finding.rule in report.top[:1]
    groups, remedies = (None, None) if verbose else (1, 2) if first else (0, 1)
    return [
        ("Bound", bound(finding, report)),
        *(("Tested", trial(each)) for each in finding.trials),
        ("Why", finding.message),
        *(("Explains", ", ".join(symptoms)) for symptoms in [_symptoms(finding, report)] if symptoms),
        *(("Evidence", evidence(each)) for each in finding.evidence[:groups]),
        *(
            ("Or" if index else "Remedy", remedy(each, report, verbose))
            for index, each in enumerate(finding.remedies[:remedies])
        ),
    ]


def trial(tested: Trial) -> str:
    """What was measured, beside what was predicted."""
    parts = [f"{tested.remedy or tested.name}, in experiment {tested.experiment}:"]
    if tested.ratio:
        predicted = f", against x{tested.ceiling:.2f} predicted at most" if tested.ceiling else ""
        parts.append(
            f"{measured(tested.ratio, tested.interval, tested.confidence, tested.pairs)}{predicted}."
        )
    remarks = {
        tested.reason: True,
        "The server did not show that the change took effect.": tested.result == "kept"
        and not tested.effect_shown,
        "That is above the bound.": tested.above_bound,
        "The finding's own metric did not move.": tested.metric_moved is False,
        "That was under another load.": tested.same_load is False,
    }
    return " ".join([*parts, *(remark for remark, holds in remarks.items() if holds)])


def measured(ratio: float, interval: tuple[float, float] | None, confidence: float | None, pairs: int) -> str:
    span = (
        f"{(confidence or 0) * 100:.4g}% interval {interval[0]:.3f} to {interval[1]:.3f}, "
        if interval
        else ""
    )
    return f"x{ratio:.3f} ({span}{counted(pairs, 'pair')})"


def _symptoms(finding: Finding, report: Report) -> list[str]:
    return [in_short(each) for each in report.superseded if finding.rule in each.by]


def bound(finding: Finding, report: Report) -> str:
    if finding.bound is None:
        size = "none can be given"
    else:
        size = format_share(finding.bound)
        size += f", so throughput x{finding.ceiling:.2f} at most" if finding.ceiling else ""
    ranks = ""
    if len(report.devices) > 1 and finding.ranks:
        everywhere = len(finding.ranks) == len(report.devices)
        ranks = (
            "; all ranks"
            if everywhere
            else f"; rank{'s' * (len(finding.ranks) > 1)} {', '.join(map(str, finding.ranks))}"
        )
    text = f"{size} ({finding.status}, {finding.basis}, {finding.confidence} confidence{ranks})"
    if (hidden := finding.off_path or 0) >= _WORTH_SAYING:
        text += f". {format_share(hidden)} of its kernels' time is off the critical path"
    return text


def in_short(finding: Finding) -> str:
    size = "(no bound)" if finding.bound is None else format_share(finding.bound)
    return f"{finding.rule} {size}" + f" {finding.status}" * (finding.status != "DRAFT")


def first_move(finding: Finding, report: Report) -> str:
    """A finding in one line, with the settings of its first remedy."""
    size = "no bound" if finding.bound is None else f"up to {format_share(finding.bound)}"
    kept = [each for each in finding.trials if each.result == "kept" and finding.status == "VERDICT"]
    if kept:
        best = max(kept, key=lambda each: each.ratio or 0)
        return (
            f"{finding.title} (VERDICT: x{best.ratio:.2f}). Apply the change of experiment {best.experiment}."
        )
    changes = _changes(finding.remedies[0], report) if finding.remedies else []
    return " ".join([f"{finding.title} ({size}, {finding.confidence} confidence).", *changes])


def set_aside(report: Report, verbose: bool) -> Iterator[Row]:
    """Findings that are not ranked. By default a symptom is named only under its cause."""
    for hidden in report.suppressed:
        along = ", ".join(in_short(each) for each in report.superseded if hidden.rule in each.by)
        more = f" {hidden.message}" * verbose + f" With it: {along}." * bool(along)
        yield in_short(hidden), f"Suppressed: {hidden.reason}{more}"
    for symptom in report.superseded if verbose else ():
        yield in_short(symptom), f"A symptom of {', '.join(symptom.by)}. {symptom.message}"


def choices(report: Report) -> str:
    """What the settings changed, if anything."""
    chosen = report.settings
    parts = [f"{name} = {value}" for name, value in chosen.thresholds.items()]
    if chosen.ignored:
        parts.append(f"{listed(chosen.ignored)} not run")
    return "; ".join(parts) + f" ({chosen.file})" * bool(chosen.file) if parts else ""


def listed(rules: list[str], most: int = 4) -> str:
    return ", ".join(rules) if len(rules) <= most else counted(len(rules), "rule")


def evidence(group: Evidence) -> str:
    name = short_name(group.name or "")
    is_a_word = not name or group.collection in ("gaps", "steps", "samples", "batches", "kv_allocations")
    what = f"{name} {group.collection}".strip() if is_a_word else f"x {name}"
    longest = f"the longest {format_duration(group.longest_ns)} at {format_moment(group.longest_start_ns)}"
    where = f", in {short_name(group.where)}" if group.where else ""
    return f"{group.count:,} {what}, {format_duration(group.time_ns)} in all; {longest}{where}"


def _change(change: Change) -> str:
    if change.action == "set" and change.before:
        return f"change `{change.before}` to `{change.spelling}`"
    return f"{'add' if change.action == 'set' else 'remove'} `{change.spelling}`"


def _changes(remedy: Remedy, report: Report) -> list[str]:
    parts = []
    for engine, name in ENGINE_NAMES.items():
        if changes := [_change(change) for change in remedy.changes if change.engine == engine]:
            text = ", ".join(changes)
            parts.append(f"{text[0].upper()}{text[1:]}." if report.run.engine else f"{name}: {text}.")
    return parts


def remedy(remedy: Remedy, report: Report, verbose: bool) -> str:
    parts = _changes(remedy, report)
    parts += (_search(change) for change in remedy.changes if change.search)
    parts += (f"Patch {ENGINE_NAMES[patch.engine]}'s {patch.file}." for patch in remedy.patches)
    if remedy.kernel:
        parts += [_kernel(remedy.kernel, verbose), _tune(remedy, report)]
    cost = "; ".join(filter(None, [f"{remedy.cost.capitalize()} cost", _ANSWERS[remedy.answers]])) + "."
    more = [remedy.cost_note, f"To undo: {remedy.rollback}"] if verbose else []
    risk = remedy.risk and f"Risk: {remedy.risk}"
    return " ".join(filter(None, [*dict.fromkeys(parts), remedy.advice, risk, cost, *more]))


def _kernel(kernel: KernelTemplate, verbose: bool) -> str:
    """Shapes are spelled as `--shape` takes them, and what they have in common is said once."""
    common = dict(kernel.arguments)
    listed = common.pop("shapes", [{}])
    shapes = [
        common | (each if isinstance(each, dict) else {"shape": each})
        for each in (listed if isinstance(listed, list) else [listed])
    ] or [common]
    same = [name for name in shapes[0] if all(each.get(name) == shapes[0][name] for each in shapes)]
    texts = [_fields(each, [name for name in each if name not in same]) for each in shapes]
    if not verbose and len(texts) > _SHAPES + 1:
        texts[_SHAPES:] = [f"{len(texts) - _SHAPES} more"]
    at = " with ".join(filter(None, [_fields(shapes[0], same), ", ".join(filter(None, texts))]))
    return f"A kernel from the {kernel.template} template{f', at {at}' * bool(at)}."


def _fields(shape: dict[str, Any], names: list[str]) -> str:
    given = {name: shape[name] for name in names if shape[name] is not None}
    share = given.pop("share", None)
    text = " ".join(f"{name}={str(value).lower().removesuffix('.0')}" for name, value in given.items())
    return f"{text} ({format_value(share, 'share')})".strip() if share else text


def _tune(remedy: Remedy, report: Report) -> str:
    rule = next((each.rule for each in report.findings if any(remedy is own for own in each.remedies)), None)
    return f"Next: `horus-rules kernels tune {as_arguments(report.inputs)} --rule {rule}`." if rule else ""


def _search(change: Change) -> str:
    assert change.search
    low, high, choices = change.search.low, change.search.high, change.search.choices
    values = f"among {', '.join(map(str, choices))}" if choices else f"from {low} to {high}"
    return f"Search {change.flag} {values}."


def cost_totals(ledger: CostLedger) -> Iterator[Row]:
    """The sections that have a measurement, or else all."""
    totals = [(section.name, section.total) for section in ledger.sections if section.total]
    for name, total in [each for each in totals if each[1].measured_ns] or totals:
        times: dict[str, float | None] = {"floor": total.floor_ns, "estimate": total.estimate_ns}
        if reading := total.measured_ns:
            times[reading.basis] = reading.value
        if known := [f"{kind} {format_duration(time)}" for kind, time in times.items() if time is not None]:
            yield name.replace("_", " ").capitalize(), ", ".join(known)


def patch_text(patch: Patch) -> str:
    lines = [f"-{line}" for line in patch.old.splitlines()] + [f"+{line}" for line in patch.new.splitlines()]
    return "\n".join([f"# {ENGINE_NAMES[patch.engine]}: {patch.file}", *lines])


def experiment_rows(experiment: Experiment) -> list[Row]:
    return [
        ("Control", experiment.control),
        ("Candidate", experiment.candidate),
        ("Metric", experiment.metric),
        ("Stop", experiment.stop),
        ("Rollback", experiment.rollback),
    ]


def needs(report: Report) -> Iterator[str]:
    """What would let most rules answer comes first."""
    by_lack: dict[tuple[str, str], list[str]] = {}
    for need in report.needs:
        by_lack.setdefault((need.missing, need.how), []).append(need.rule)
    for (missing, how), rules in sorted(by_lack.items(), key=lambda item: -len(item[1])):
        yield f"{missing[:1].upper()}{missing[1:]} (for {listed(rules)}). {how}"


def briefly(warnings: list[str]) -> list[str]:
    """Each rank's file tends to have the same warnings, with other figures."""
    alike: dict[str, list[str]] = {}
    for warning in warnings:
        alike.setdefault(re.sub(r"^\S+: |[\d.,]+", "", warning), []).append(warning)
    lines = [
        first + f" Likewise in {counted(len(rest), 'more file')}." * bool(rest)
        for first, *rest in alike.values()
    ]
    return first_few(lines, _WARNINGS)


def first_few(lines: list[str], most: int) -> list[str]:
    hidden = len(lines) - most
    return [*lines[:most], f"{hidden} more; --verbose shows them."] if hidden > 1 else lines
