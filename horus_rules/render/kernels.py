"""Shows the kernel templates, their checks, tunings and exported packages."""

import shlex
from collections.abc import Iterator, Sequence
from itertools import groupby
from pathlib import Path

from horus_rules.graph.vocabulary import ENGINE_NAMES
from horus_rules.lab.kernels.catalogue import Template
from horus_rules.lab.kernels.export import Package, rows_of
from horus_rules.lab.kernels.harness.checker import Verdict
from horus_rules.lab.kernels.harness.records import spelled
from horus_rules.lab.kernels.harness.search import Entry
from horus_rules.lab.kernels.seams import hooked_engines
from horus_rules.lab.kernels.tuning import Tuning, gpus_needed
from horus_rules.render import layout
from horus_rules.render.layout import Block, Code, Grid, Heading, Labelled, Paragraph, Row
from horus_rules.units import counted, format_duration, format_share

_OUTCOMES = {True: "passed", False: "FAILED", None: "not checked"}


def template_blocks(templates: Sequence[Template]) -> Iterator[Block]:
    for number, template in enumerate(templates, 1):
        hooks = " and ".join(ENGINE_NAMES[engine] for engine in hooked_engines(template.name))
        shape = f"{', '.join(template.required)}; by default {spelled(template.defaults)}"
        tiles = "tiles for each engine's own kernel" * (template.name == "moe_gemm")
        rows = [("Does", template.summary), ("Shape", shape), ("Hooks", hooks or tiles or "none")]
        yield layout.Entry(number, template.name, "", rows)


def check_blocks(verdicts: Sequence[Verdict], seed: int) -> Iterator[Block]:
    for number, verdict in enumerate(verdicts, 1):
        title = f"{verdict.candidate}, as {verdict.name}" if verdict.candidate else verdict.name
        yield layout.Entry(number, title, _OUTCOMES[verdict.passed], list(_checked(verdict)))
    passed = sum(bool(verdict.passed) for verdict in verdicts)
    again = "" if passed == len(verdicts) else f" `--seed {seed}` repeats these trials."
    untimed = "" if any(verdict.timed for verdict in verdicts) else " Nothing was timed."
    yield Paragraph("")
    yield Paragraph(f"{passed} of {len(verdicts)} passed.{untimed}{again}")


def _checked(verdict: Verdict) -> Iterator[Row]:
    if verdict.passed is None:
        yield "Refused", f"{verdict.detail}."
        return
    if not verdict.passed:
        yield "Fault", f"{verdict.reason}. {verdict.detail}."
    yield "Right", f"in {counted(verdict.calls, 'call')} on {verdict.ran_on}"
    for arch, found in groupby(verdict.compiled, lambda kernel: kernel["arch"]):
        kernels = list(found)
        registers, spilled = (
            max(kernel[key] for kernel in kernels) for key in ("registers", "spilled_bytes")
        )
        yield (
            f"sm_{arch}",
            f"up to {registers} registers, {f'{spilled} bytes SPILLED' if spilled else 'no spills'}",
        )
    if timed := verdict.timed:
        speed = _speed(timed["kernel_ns"], timed["speed_up"], timed["baseline"], timed["roofline_share"])
        yield "Timed", f"{speed} At {spelled(timed['shape'])}."


def tuning_blocks(tuning: Tuning, file: Path) -> Iterator[Block]:
    machine, needed = tuning.machine, gpus_needed(tuning)
    if machine.gpus < needed:
        have = (
            f"It takes {needed} GPUs and there are {machine.gpus}"
            if machine.gpus
            else "There is no NVIDIA GPU"
        )
        yield Paragraph(f"{have}, so {tuning.template} cannot be timed here. It would be tuned at:")
        rows = [(spelled(entry.shape), _share(entry)) for entry in tuning.entries]
        yield Grid(["shape", "of the window"], rows, "<>")
        yield Paragraph("`horus-rules kernels export` with the same inputs writes an untimed package.")
        return
    kernel = f"{tuning.candidate.file}, as {tuning.template}," if tuning.candidate else tuning.template
    yield Heading(f"{kernel} on {machine.gpu}", "under graph replay, with a cold L2")
    for number, entry in enumerate(tuning.entries, 1):
        tag = "faster" if entry in tuning.offered else "not offered"
        yield layout.Entry(number, spelled(entry.shape), tag, list(_tuned(entry)))
    yield Paragraph("")
    if not tuning.offered:
        yield Paragraph(
            f"No shape is faster than its baseline, so nothing is offered. The trials are in {file}."
        )
        return
    gain = (
        f"Estimated at most {format_share(tuning.most_gain - 1)} more throughput."
        if tuning.most_gain
        else None
    )
    yield Paragraph(gain or "Unknown, since no trace says how much time these shapes take.", "End to end")
    own = ["--candidate", tuning.candidate.file] if tuning.candidate else []
    yield Code(
        f"horus-rules kernels export {shlex.join(['--tuned', str(file), *own])} --output {tuning.template}"
    )


def _tuned(entry: Entry) -> Iterator[Row]:
    if result := entry.result:
        yield "Best", spelled(result.config)
        yield "Time", _speed(result.kernel_ns, result.speed_up, result.baseline, result.roofline_share)
    if entry.share:
        yield "Traced", f"{_share(entry)} of the window"
    left = f"; run it again to try the other {entry.untried}" if entry.untried else ""
    yield "Tried", counted(len(entry.trials), "configuration") + left
    for reason, trials in groupby(sorted(entry.trials, key=lambda t: t.reason or ""), lambda t: t.reason):
        if reason:
            first, *others = trials
            yield "Skipped", f"{len(others) + 1} {reason}, such as {spelled(first.config)}: {first.detail}"


def package_blocks(package: Package) -> Iterator[Block]:
    yield Paragraph(f"Wrote {package.name} to {package.folder}.")
    yield Grid(["shape", "configuration", "speed-up"], rows_of(package), "<<<")
    rows = [("Test", f"Run `python -m pytest` in {package.folder}")] * (not package.name.endswith(".json"))
    if not package.gpu:
        rows.append(
            ("Untimed", "It may be slower than what the engine runs. `kernels tune` times it on a GPU.")
        )
    if package.candidate:
        rows.append(("Kernel", f"a copy of {package.candidate}"))
    rows.append(("Replaces", package.replaces or "nothing, as it has no hook"))
    yield Paragraph("")
    yield Labelled(rows)
    if package.verify:
        yield Paragraph("")
        yield Paragraph("To measure it end to end, beside the pilot file that `horus-rules init` writes:")
        yield Code(package.verify)


def _speed(kernel_ns: float, speed_up: float, baseline: str, roofline: float | None) -> str:
    ceiling = f"{format_share(roofline)} of the roofline" if roofline else "This GPU's peaks are not known"
    return f"{format_duration(kernel_ns)}, {speed_up:.2f}x the speed of {baseline}. {ceiling}."


def _share(entry: Entry) -> str:
    return format_share(entry.share) if entry.share else "unknown"
