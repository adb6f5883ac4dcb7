"""The text report: a screen or two by default, and everything with `--verbose`."""

import re
from collections.abc import Iterator

from rich.console import Console, RenderableType
from rich.padding import Padding
from rich.text import Text

from horus_rules.diagnose.report import Evidence, Finding, Remedy, Report
from horus_rules.render.layout import heading, labelled
from horus_rules.render.names import short_name
from horus_rules.render.overview import ENGINE_NAMES, overview
from horus_rules.render.terminal import inert
from horus_rules.units import counted, format_duration, format_moment, format_share, format_value

_FINDINGS, _WARNINGS = 3, 5


def print_report(report: Report, console: Console, verbose: bool) -> None:
    with console.capture() as captured:
        for part in (*overview(report, console, verbose), *_sections(report, verbose)):
            console.print(part)
    console.file.write("".join(line.rstrip() + "\n" for line in captured.get().splitlines()))


def _sections(report: Report, verbose: bool) -> Iterator[RenderableType]:
    cleared = [each for each in report.cleared if each.applies]
    judged = bool(report.findings or cleared)
    if judged:
        yield from _findings(report, verbose)
    if cleared:
        yield heading("Not a lever")
        if explained := [each for each in cleared if verbose or each.bound]:
            yield labelled(((each.rule, each.message) for each in explained), "green")
        if absent := [each.rule for each in cleared if each not in explained]:
            yield Text.assemble(("No sign of: ", "green"), f"{', '.join(absent)}.")
    if report.needs and (judged or verbose or report.servers):
        yield heading("Missing evidence")
        yield labelled(_needs(report), "yellow")
    if verbose and report.metrics:
        yield heading("Metrics")
        yield labelled(
            (name, f"{format_value(m.value, m.unit)} ({m.basis}). {m.definition}")
            for name, m in report.metrics.items()
        )
    if report.warnings:
        yield heading("Warnings")
        yield labelled(
            (("!", line) for line in (report.warnings if verbose else _briefly(report.warnings))), "yellow"
        )


def _briefly(warnings: list[str]) -> list[str]:
    """Each rank's file tends to have the same warnings, with other figures."""
    alike: dict[str, list[str]] = {}
    for warning in warnings:
        alike.setdefault(re.sub(r"^\S+: |[\d.,]+", "", warning), []).append(warning)
    lines = [
        first + f" Likewise in {counted(len(rest), 'more file')}." * bool(rest)
        for first, *rest in alike.values()
    ]
    hidden = len(lines) - _WARNINGS
    return [*lines[:_WARNINGS], f"{hidden} more; --verbose shows them."] if hidden > 1 else lines


def _findings(report: Report, verbose: bool) -> Iterator[RenderableType]:
    if not report.findings:
        yield heading("Findings")
        yield Text("None among the rules that could be judged." if report.needs else "None.")
        return
    yield heading(
        "Findings",
        "A bound is the most of the window that a change can save. Bounds overlap: do not add them.",
    )
    detailed = report.findings if verbose else report.findings[:_FINDINGS]
    for number, finding in enumerate(detailed, start=1):
        yield Text.assemble(
            "\n" * (number > 1), (f"{number}. {inert(finding.title)}", "bold"), (f"  {finding.rule}", "dim")
        )
        rows = [("Bound", _bound(finding, report)), ("Why", finding.message)]
        rows += [("Evidence", _evidence(each)) for each in finding.evidence[: None if verbose else 1]]
        rows += [("Remedy", _remedy(each, report)) for each in finding.remedies[: None if verbose else 2]]
        yield Padding(labelled(rows), (0, 0, 0, 3), expand=False)
    if rest := report.findings[len(detailed) :]:
        listed = ", ".join(
            f"{f.rule} {'(no bound)' if f.bound is None else format_share(f.bound)}" for f in rest
        )
        yield Text(f"\nAlso: {listed}. --verbose explains them.")


def _bound(finding: Finding, report: Report) -> str:
    if finding.bound is None:
        size = "none can be given"
    else:
        size = format_share(finding.bound)
        size += f", so throughput x{1 / (1 - finding.bound):.2f} at most" if finding.bound < 0.99 else ""
    ranks = ""
    if len(report.devices) > 1 and finding.ranks:
        everywhere = len(finding.ranks) == len(report.devices)
        ranks = (
            "; all ranks"
            if everywhere
            else f"; rank{'s' * (len(finding.ranks) > 1)} {', '.join(map(str, finding.ranks))}"
        )
    return f"{size} ({finding.status}, {finding.basis}, {finding.confidence} confidence{ranks})"


def _evidence(group: Evidence) -> str:
    name = short_name(group.name or "")
    is_a_word = not name or group.collection in ("gaps", "steps", "samples", "batches", "kv_allocations")
    what = f"{name} {group.collection}".strip() if is_a_word else f"x {name}"
    longest = f"the longest {format_duration(group.longest_ns)} at {format_moment(group.longest_start_ns)}"
    where = f", in {short_name(group.where)}" if group.where else ""
    return f"{group.count:,} {what}, {format_duration(group.time_ns)} in all; {longest}{where}"


def _remedy(remedy: Remedy, report: Report) -> str:
    parts = []
    for engine, name in ENGINE_NAMES.items():
        changes = [
            f"{'add' if change.action == 'set' else 'remove'} {change.spelling}"
            for change in remedy.changes
            if change.engine == engine
        ]
        if changes:
            text = ", ".join(changes)
            parts.append(f"{text[0].upper()}{text[1:]}." if report.run.engine else f"{name}: {text}.")
    if kernel := remedy.kernel:
        arguments = "; ".join(
            f"{name}: {format_value(value, None)}" for name, value in kernel.arguments.items()
        )
        parts.append(f"Kernel template {kernel.template}({arguments}).")
    return " ".join(filter(None, [*parts, remedy.advice, remedy.risk and f"Risk: {remedy.risk}"]))


def _needs(report: Report) -> Iterator[tuple[str, str]]:
    by_lack: dict[tuple[str, str], list[str]] = {}
    for need in report.needs:
        by_lack.setdefault((need.missing, need.how), []).append(need.rule)
    for (missing, how), rules in by_lack.items():
        blocked = ", ".join(rules) if len(rules) <= 4 else counted(len(rules), "rule")
        yield "?", f"{missing[:1].upper()}{missing[1:]} (for {blocked}). {how}"
