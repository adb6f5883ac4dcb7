"""Groups the ledger's buckets, and draws them as a bar. Each group has a glyph, to read without colour."""

from dataclasses import dataclass
from itertools import accumulate

from rich.console import Console, ConsoleOptions, RenderResult
from rich.table import Table
from rich.text import Text

from horus_rules.diagnose.measures import Device
from horus_rules.units import format_share


@dataclass(frozen=True)
class Group:
    key: str  # its class in the HTML page
    name: str
    glyph: str
    ascii: str
    style: str


_MATMUL = Group("matmul", "matmul", "█", "#", "green")
_KERNELS = Group("kernels", "other kernels", "▓", "=", "cyan")
_REPLAY = Group("replay", "opaque replays", "▚", "R", "blue")
_COMM = Group("comm", "collectives", "▒", "x", "magenta")
_COPY = Group("copy", "copies", "▞", "c", "yellow")
_IDLE = Group("idle", "idle", "░", ".", "red")
_NO_LOSS = Group("no-loss", "idle, no loss", "·", "_", "dim")
GROUPS = (_MATMUL, _KERNELS, _REPLAY, _COMM, _COPY, _IDLE, _NO_LOSS)
_NAMED = {
    **dict.fromkeys(("gemm", "moe"), _MATMUL),
    **dict.fromkeys(("idle.no_requests", "idle.cut", "idle.profiler", "idle.setup"), _NO_LOSS),
    "replay": _REPLAY,
    "comm": _COMM,
    "copy": _COPY,
}
_WORTH_NAMING = 0.005
_EXTREMES = 4  # of many ranks, the least and the most busy


def group_of(bucket: str) -> Group:
    return _NAMED.get(bucket, _IDLE if bucket.startswith("idle.") else _KERNELS)


def times_by_group(device: Device) -> list[int]:
    return [sum(t for bucket, t in device.ledger_ns.items() if group_of(bucket) is group) for group in GROUPS]


def bar(device: Device, width: int, ascii_only: bool) -> Text:
    edges = [round(width * t / max(device.focus.window_ns, 1)) for t in accumulate(times_by_group(device))]
    cells = (end - start for start, end in zip([0, *edges], edges, strict=False))
    return Text.assemble(
        *(((g.ascii if ascii_only else g.glyph) * n, g.style) for g, n in zip(GROUPS, cells, strict=True))
    )


def shares(devices: list[Device]) -> list[tuple[Group, str, str]]:
    """For each group: its share, and its larger buckets, over all the devices."""
    window = max(sum(device.focus.window_ns for device in devices), 1)
    by_bucket: dict[str, float] = {}
    for device in devices:
        for bucket, time in device.ledger_ns.items():
            by_bucket[bucket] = by_bucket.get(bucket, 0) + time / window
    rows = []
    for group in GROUPS:
        if own := sorted(((s, b) for b, s in by_bucket.items() if group_of(b) is group), reverse=True):
            named = (f"{b.removeprefix('idle.')} {format_share(s)}" for s, b in own if s >= _WORTH_NAMING)
            detail = "" if group in (_REPLAY, _COMM, _COPY) else ", ".join(named)
            rows.append((group, format_share(round(sum(share for share, _ in own), 12)), detail))
    return rows


@dataclass(frozen=True)
class Ledger:
    """A block that each format draws its own way. A terminal has a bar for each rank, and their legend."""

    devices: list[Device]
    shows_every_rank: bool

    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        yield self._bars(options)
        legend = Table.grid(padding=(0, 2))
        legend.add_column(no_wrap=True)
        legend.add_column(justify="right", no_wrap=True)
        for group, share, detail in shares(self.devices):
            glyph = group.ascii if options.ascii_only else group.glyph
            legend.add_row(Text.assemble((glyph, group.style), f" {group.name}"), share, detail)
        yield legend

    def _bars(self, options: ConsoleOptions) -> Table:
        shown = devices = self.devices
        if len(devices) > 2 * _EXTREMES and not self.shows_every_rank:
            by_busy = sorted(devices, key=lambda device: device.focus.busy_share)
            shown = sorted(by_busy[:_EXTREMES] + by_busy[-_EXTREMES:], key=lambda device: device.rank)
        bars = Table.grid(padding=(0, 1))
        width = max(options.max_width - 21 - len(str(devices[-1].rank)), 10)
        for device in shown:
            busy = f"{format_share(device.focus.busy_share)} busy"
            bars.add_row(f"rank {device.rank}", bar(device, width, options.ascii_only), busy)
        if len(shown) < len(devices):
            note = f"The least and most busy of {len(devices)} ranks; --verbose shows all."
            bars.add_row("", Text(note, "dim"))
        return bars
