"""The ranking of a fleet, for a terminal and as Markdown."""

from collections.abc import Iterator

from horus_rules.diagnose.fleet_report import Deployment, Fleet, Lever
from horus_rules.render.layout import Block, Bullets, Grid, Heading, Labelled, Paragraph
from horus_rules.units import counted, format_share

_COLUMNS = ("", "Deployment", "GPUs", "Recoverable", "Share", "Basis", "Largest bound")
_UNIT = "Recoverable is in GPUs' worth of time: at 1.50, up to a GPU-hour and a half in each hour of serving."


def fleet_blocks(fleet: Fleet, verbose: bool) -> Iterator[Block]:
    if ranked := fleet.deployments:
        yield Labelled([*_totals(fleet)])
        yield Heading("By GPU time recoverable", "Bounds are ceilings, and overlapping ones count once.")
        yield Grid(_COLUMNS, [_row(place, each) for place, each in enumerate(ranked, 1)], "><>>><<")
        yield Paragraph(_UNIT)
    if caveats := [f"{each.name}: {' '.join(each.caveats)}" for each in ranked if each.caveats]:
        yield Heading("Ranked on part of the evidence")
        yield Bullets("?", caveats)
    if fleet.unread:
        yield Heading("Not read", "These are in no figure above." * bool(ranked))
        yield Bullets("x", [of_deployment(each.name, each.error) for each in fleet.unread])
    if fleet.warnings:
        yield Heading("Warnings")
        yield Bullets("!", fleet.warnings)
    for each in ranked * verbose:
        yield Heading(each.name, ", ".join(filter(None, [each.run.engine, each.run.model, *each.gpu_names])))
        yield Labelled(
            [(lever.rule, _described(lever)) for lever in each.findings] or [("", "No finding has a bound.")]
        )
        yield from [Bullets("!", each.warnings)] * bool(each.warnings)


def of_deployment(name: str, message: str) -> str:
    """Most messages already begin with its path."""
    return message if message.startswith((f"{name}:", f"{name}/")) else f"{name}: {message}"


def _totals(fleet: Fleet) -> Iterator[tuple[str, str]]:
    ranked = fleet.deployments
    gpus = sum(each.gpus for each in ranked)
    unread = f"; {len(fleet.unread):,} more not read" * bool(fleet.unread)
    yield "Fleet", f"{counted(len(ranked), 'deployment')} on {counted(gpus, 'GPU')}{unread}"
    measured, estimated = (
        sum(each.measured_gpus for each in ranked),
        sum(each.estimated_gpus for each in ranked),
    )
    by_models = f"; {estimated:,.2f} by estimated ones, which may be the same time" * bool(estimated)
    yield "Recoverable", f"{measured:,.2f} GPUs' worth by measured bounds{by_models}"
    if synthetic := sum(each.run.synthetic for each in ranked):
        yield "SYNTHETIC", f"{counted(synthetic, 'deployment')} from a simulation"


def _row(place: int, deployment: Deployment) -> list[str]:
    worth, gpus = deployment.recoverable_gpus, deployment.gpus
    largest = [f"{each.rule} {format_share(each.bound)}" for each in deployment.findings[:1]]
    return [
        str(place),
        deployment.name,
        f"{gpus:,}" + "?" * deployment.gpus_assumed,
        f"{worth:,.2f}",
        format_share(worth / gpus) if gpus else "",
        deployment.basis if worth else "",
        "".join(largest),
    ]


def _described(lever: Lever) -> str:
    return f"{format_share(lever.bound)} ({lever.basis}, {lever.confidence} confidence): {lever.title}"
