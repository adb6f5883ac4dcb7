"""The top of the text report: what was read, and where the time went."""

from collections import Counter
from collections.abc import Callable, Iterator
from pathlib import Path

from horus_rules.diagnose.measures import Device, Focus, StepCounts, TraceTotals
from horus_rules.diagnose.report import Report
from horus_rules.graph.vocabulary import ENGINE_NAMES
from horus_rules.render.headline import headline_rows
from horus_rules.render.layout import Block, Heading, Labelled
from horus_rules.render.ledger import Ledger
from horus_rules.render.names import short_name
from horus_rules.render.servers import server_facts
from horus_rules.render.terminal import inert
from horus_rules.units import counted, format_duration, format_share, format_value

_RANKS_LISTED = 8
_STEP_FIGURES = {
    "step_time": "median",
    "busy_share": "busy",
    "matmul_share": "matrix multiplies",
    "replay_share": "in opaque replays",
}


def overview(report: Report, verbose: bool) -> Iterator[Block | Ledger]:
    serves = report.servers or any(any(device.steps.model_dump().values()) for device in report.devices)
    speeds = headline_rows(report.headline, verbose) if report.headline and serves else ()
    if rows := [*speeds, *_facts(report), *server_facts(report, verbose)]:
        yield Labelled(rows)
    if not report.devices:
        return
    several = len(report.devices) > 1
    yield Heading("Where the time went", "The shares are means over the ranks." if several else "")
    yield Ledger(report.devices, verbose)
    if top := _top_kernels(report.devices):
        yield Labelled([("Top kernels", top)])


def title_parts(report: Report) -> list[str]:
    """The input's name, then its engine and hardware."""
    captures = [Path(each.path).absolute().parent.name for each in report.inputs if each.kind == "capture"]
    names = captures or [Path(each.path).name for each in report.inputs]
    cards = Counter(device.name or "unnamed GPU" for device in report.devices)
    parts = [
        names[0] + (f" and {len(names) - 1} more" if len(names) > 1 else ""),
        " ".join(filter(None, [ENGINE_NAMES.get(report.run.engine or ""), report.run.version])),
        ", ".join(f"{count} x {name}" for name, count in cards.items()),
    ]
    return [inert(part) for part in parts if part]


def cautions(report: Report) -> list[str]:
    """They follow the title, since they bear on every figure below it."""
    return ["SYNTHETIC"] * report.run.synthetic + ["CUT SHORT"] * bool(report.partial)


def _facts(report: Report) -> Iterator[tuple[str, str]]:
    if devices := report.devices:
        whose = f" (rank {devices[0].rank})" if len({d.focus.reason for d in devices}) > 1 else ""
        yield "Focus", f"{_extent(devices, lambda d: d.focus)}: {devices[0].focus.reason}{whose}"
        kernels = _spread([device.trace.kernel_count for device in devices], "{:,}".format)
        whole = f"{_extent(devices, lambda d: d.trace)}, {kernels} kernels" + " a rank" * (len(devices) > 1)
        if any(device.trace.kernel_time_ns > 1.1 * device.trace.busy_ns for device in devices):
            added = _spread([device.trace.kernel_time_ns for device in devices], format_duration)
            whole += f", whose durations add to {added} because they overlap"
        yield "Whole trace", whole
        yield from _steps(devices[0].steps, report)
    elif report.hosts:
        host = report.hosts[0]
        yield "Focus", f"{format_duration(host.window_ns)} on the host, in {host.name or 'one process'}"
        yield from _steps(host.steps, report)
    if (first_use := report.metrics.get("first_use_share")) and float(first_use.value) >= 0.005:
        share = format_value(first_use.value, first_use.unit)
        yield "First use", f"{share} of the focus is kernels loading in the first steps, which is paid once"
    if transfers := [d.collectives.transfer_ns for d in devices if d.collectives.transfer_ns is not None]:
        times = [device.collectives.time_ns for device in devices]
        by_rank = (
            ", ".join(map(format_duration, times))
            if len(times) <= _RANKS_LISTED
            else _spread(times, format_duration)
        )
        transfer = _spread(transfers, format_duration)
        yield (
            "Collectives",
            f"{by_rank} by rank in the whole trace; {transfer} is transfer, and the rest waiting",
        )


def _extent(devices: list[Device], part: Callable[[Device], Focus | TraceTotals]) -> str:
    busy = {device.rank: part(device).busy_share for device in devices}
    least, most = format_share(min(busy.values())), format_share(max(busy.values()))
    shares = most if least == most else f"{least} (rank {min(busy, key=lambda rank: busy[rank])}) to {most}"
    return f"{_spread([part(device).window_ns for device in devices], format_duration)}, {shares} busy"


def _spread(values: list[int], show: Callable[[int], str]) -> str:
    return " to ".join(dict.fromkeys((show(min(values)), show(max(values)))))


def _steps(counts: StepCounts, report: Report) -> Iterator[tuple[str, str]]:
    for phase, count in counts.model_dump().items():
        metrics = ((report.metrics.get(f"{phase}_{name}"), words) for name, words in _STEP_FIGURES.items())
        figures = [f"{format_value(m.value, m.unit)} {words}" for m, words in metrics if m and m.value]
        if count:
            yield phase.capitalize(), ", ".join([counted(count, "step"), *figures])


def _top_kernels(devices: list[Device]) -> str:
    device = devices[0]
    top = [
        f"{short_name(k.name)} {format_share(k.time_ns / device.focus.window_ns)}"
        for k in device.top_kernels[:3]
    ]
    return ", ".join(top) + (f" (rank {device.rank})" if top and len(devices) > 1 else "")
